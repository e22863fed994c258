"""Data files, whichever engine loads them: finding them, and learning what form they have."""
