"""Names that the tables of boxes share."""

BOX = ["cx", "cy", "width", "height", "angle_deg"]
SHIFT = ["shift_x", "shift_y"]
"""Added to a point of a frame, these give its place in the scene. Users' tables lack them."""
POOLED = "(all)"
"""The sequence or class of a row that stands for all of them."""
CENTROID = ["centroid_x", "centroid_y"]
"""A mask's centre of mass, in source pixels."""
