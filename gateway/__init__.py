"""Everything between SQL text and a noisy answer."""
