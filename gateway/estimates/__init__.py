"""From noisy totals to the values that analysts asked for, each with its margin. Nothing here is private."""
