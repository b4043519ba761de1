"""Pictures of objects seen from above, and pasting them at a pose."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from trackjax.io.scenes.scene import mottle

Colour = tuple[int, int, int]
_DETAIL = 8  # sprites are drawn this much larger and then shrunk, for smooth edges
_GLASS, _DARK, _LAMP = (40, 62, 84), (38, 30, 28), (255, 244, 190)


class _Canvas:
    """Draws in coordinates that run from -1 to 1 over the object, which faces +x."""

    def __init__(self, length: int, breadth: int) -> None:
        self.pixels = np.zeros((breadth * _DETAIL, length * _DETAIL, 4), np.float32)
        x, y = ((np.arange(side) + 0.5) / side * 2 - 1 for side in self.pixels.shape[1::-1])
        self._x, self._y = np.meshgrid(x, y)

    def blob(
        self, colour: Colour, x: float, y: float, rx: float, ry: float, squareness: float = 2
    ) -> None:
        """An ellipse, or with a higher `squareness` a rounded rectangle, and its mirror image."""
        along, across = np.abs(self._x - x) / rx, np.abs(np.abs(self._y) - y) / ry
        self.pixels[along**squareness + across**squareness <= 1] = (*colour, 1)


def _car(canvas: _Canvas, colour: Colour) -> None:
    canvas.blob(colour, 0, 0, 1, 1, 5)
    canvas.blob(_GLASS, -0.12, 0, 0.6, 0.8, 4)
    canvas.blob(colour, -0.18, 0, 0.32, 0.7, 6)
    canvas.blob(_LAMP, 0.88, 0.52, 0.07, 0.2)


def _bus(canvas: _Canvas, colour: Colour) -> None:
    canvas.blob(colour, 0, 0, 1, 1, 10)
    canvas.blob(_GLASS, 0.82, 0, 0.09, 0.82, 6)
    for x in (-0.65, -0.15, 0.35):
        canvas.blob((238, 238, 232), x, 0, 0.14, 0.5, 6)


def _walker(canvas: _Canvas, colour: Colour) -> None:
    canvas.blob((70, 56, 48), -0.5, 0, 0.5, 0.55, 3)
    canvas.blob(colour, 0.1, 0, 0.8, 1, 2.5)
    canvas.blob((226, 172, 136), 0.5, 0, 0.5, 0.36)
    canvas.blob(_DARK, 0.32, 0, 0.48, 0.38)


def _beetle(canvas: _Canvas, colour: Colour) -> None:
    canvas.blob(_DARK, 0.65, 0, 0.35, 0.55)
    canvas.blob(colour, -0.15, 0, 0.85, 1)
    canvas.blob(_DARK, -0.15, 0, 0.85, 0.06, 6)
    for x, y in ((-0.55, 0.38), (-0.1, 0.62), (0.28, 0.36)):
        canvas.blob(_DARK, x, y, 0.12, 0.17)


_KINDS: dict[str, Callable[[_Canvas, Colour], None]] = {
    "car": _car,
    "bus": _bus,
    "walker": _walker,
    "beetle": _beetle,
}


def make_sprite(
    kind: str, size: tuple[int, int], colour: Colour, random: np.random.Generator
) -> np.ndarray:
    """A textured RGBA float32 picture that fills `size`. Its colours are multiplied by alpha."""
    canvas = _Canvas(*size)
    _KINDS[kind](canvas, colour)
    sprite = cv2.resize(canvas.pixels, size, interpolation=cv2.INTER_AREA)
    sprite[..., :3] *= 1 + 0.05 * mottle(random, size[1], size[0], 2.5)[..., None]
    return sprite


def paste(picture: np.ndarray, sprite: np.ndarray, x: float, y: float, heading: float) -> None:
    """Lays the sprite on the picture, in place, with its centre at (x, y)."""
    reach = math.hypot(*sprite.shape[:2]) / 2 + 2
    left, top = max(0, int(x - reach)), max(0, int(y - reach))
    window = picture[top : max(0, int(y + reach)), left : max(0, int(x + reach))]
    if window.size == 0:
        return
    cos, sin = math.cos(heading), math.sin(heading)
    turn = np.array([[cos, -sin], [sin, cos]])
    # OpenCV puts whole numbers at the centres of pixels, and we put them at the corners.
    middle = np.array(sprite.shape[1::-1]) / 2 - 0.5
    shift = np.array([x - left, y - top]) - 0.5 - turn @ middle
    moved = cv2.warpAffine(sprite, np.column_stack([turn, shift]), window.shape[1::-1])
    window[:] = window * (1 - moved[..., 3:]) + moved[..., :3]
