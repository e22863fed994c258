"""Spark as a source, over Spark Connect."""
