"""Stable mechanisms, each with its cost."""
