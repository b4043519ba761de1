"""Boxes, moments and windows. Points are (x, y), with the image's corner at (0, 0)."""
