"""Engines that hold data: translate a tree, make each operation total there, run it."""
