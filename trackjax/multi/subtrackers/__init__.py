"""One subtracker for each object: its filter, its competition with the others, and its life."""
