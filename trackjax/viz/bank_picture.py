"""A picture of a filter bank."""

import math

import cv2
import numpy as np
from jaxtyping import UInt8

from trackjax.filters.bank import FilterBank

_TILE, _GAP = 64, 2


def draw_bank(bank: FilterBank, columns: int = 6) -> UInt8[np.ndarray, "height width 3"]:
    """The filters in reading order. Zero is mid grey, and each filter has its own contrast."""
    filters = np.asarray(bank.filters)
    count, size = filters.shape[:2]
    peaks = np.abs(filters).max((1, 2, 3), keepdims=True)
    shades = np.round(127.5 + 127.5 * filters / np.where(peaks > 0, peaks, 1))
    zoom, columns = max(1, _TILE // size), min(columns, count)
    side = size * zoom
    pitch, rows = side + _GAP, math.ceil(count / columns)
    picture = np.full((rows * pitch + _GAP, columns * pitch + _GAP, 3), 255, np.uint8)
    for index, shade in enumerate(shades):
        top, left = (_GAP + pitch * place for place in divmod(index, columns))
        picture[top : top + side, left : left + side] = shade.repeat(zoom, 0).repeat(zoom, 1)
    return picture


def bank_png(bank: FilterBank) -> bytes:
    """`draw_bank`, as the bytes of a PNG file."""
    return cv2.imencode(".png", cv2.cvtColor(draw_bank(bank), cv2.COLOR_RGB2BGR))[1].tobytes()
