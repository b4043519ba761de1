"""Oriented boxes in a form that can be averaged, whichever way they are turned."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from trackjax.columns import BOX

Upright = Float[np.ndarray, "rows 5"]
"""The ellipse in each box: its centre, the logs of its bounds' sides, and its correlation."""


def to_upright(rows: pd.DataFrame) -> Upright:
    cx, cy, width, height, degrees = rows[BOX].to_numpy(float).T
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    wide, high = np.hypot(width * cos, height * sin), np.hypot(width * sin, height * cos)
    correlation = (width**2 - height**2) * cos * sin / (wide * high)
    return np.c_[cx, cy, np.log(wide), np.log(high), correlation]


def to_oriented(upright: Upright) -> Float[np.ndarray, "rows 5"]:
    """Boxes whose angles are within 45 degrees of 0."""
    wide, high = np.exp(upright[:, 2:4].T)
    half, mixed = (wide**2 - high**2) / 2, upright[:, 4] * wide * high
    sign = np.where(half < 0, -1, 1)
    mean, radius = (wide**2 + high**2) / 2, sign * np.hypot(half, mixed)
    sides = np.sqrt(np.maximum([mean + radius, mean - radius], 0))
    return np.c_[upright[:, :2], sides.T, np.degrees(np.arctan2(sign * mixed, abs(half)) / 2)]
