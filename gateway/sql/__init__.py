"""From SQL text to a typed tree."""
