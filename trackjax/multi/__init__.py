"""The default preset: one subtracker for each real object, and none for clutter."""
