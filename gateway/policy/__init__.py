"""The owner's policy: what exists, who is protected, and what is public about it."""
