"""Query objects: what is measured below the noise barrier."""
