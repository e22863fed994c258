"""What the engines' SQL has in common."""
