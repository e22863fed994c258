"""The one place where private data is read: charge, then look, add noise, store, and only then give out."""
