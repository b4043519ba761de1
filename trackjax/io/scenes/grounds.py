"""Random grounds, and things on them that are no objects: marks, droppings, clocks and cables."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import ArrayLike

from trackjax.io.scenes.scene import mottle

Nuisance = Callable[[np.ndarray, int, np.ndarray], None]
"""Draws on a picture, given the frame's index and the first object's x and y."""


def _point(random: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    return random.integers(picture.shape[1::-1])


def _shade(random: np.random.Generator, level: float, contrast: float) -> list[float]:
    return [float(np.clip(level + contrast * random.uniform(0.2, 1.3), 0, 255))] * 3


def _disc(
    picture: np.ndarray, middle: ArrayLike, radius: int, shade: list[float], rim: int
) -> None:
    cv2.circle(picture, np.asarray(middle).tolist(), radius, shade, rim)


def _line(
    picture: np.ndarray, start: np.ndarray, end: np.ndarray, shade: list[float], width: int
) -> None:
    cv2.line(picture, start.tolist(), end.tolist(), shade, width)


def _write(
    picture: np.ndarray, text: str, corner: np.ndarray, size: float, ink: list[float]
) -> None:
    letters = np.zeros(picture.shape[:2], np.uint8)
    cv2.putText(letters, text, corner.tolist(), 0, size, [255], 1 + int(size > 0.6))
    picture[letters > 127] = ink


def render_ground(
    random: np.random.Generator, shape: tuple[int, int], colour: np.ndarray, clutter: float
) -> np.ndarray:
    """Unevenly lit. With `clutter` near 1 it is a street or a cage, and near 0 a dish."""
    ground = np.full((*shape, 3), colour, np.float32)
    for _ in range(int(150 * clutter**2)):
        paint = (colour + random.normal(0, 60 * clutter) + random.normal(0, 12, 3)).tolist()
        corner, sides = _point(random, ground), np.exp(random.uniform(1, 5, 2)).astype(int)
        if random.random() < 0.5:
            rim = int(random.choice([-1, -1, 2]))
            cv2.rectangle(ground, corner.tolist(), (corner + sides).tolist(), paint, rim)
        else:
            cv2.fillPoly(
                ground, [(corner + sides * random.normal(size=(4, 2))).astype("i4")], paint
            )
    rough = mottle(random, *shape, 150)[..., None] > random.normal()
    for grain in (2, 6, 20):
        ground += (
            random.exponential(0.7 + 10 * clutter)
            * mottle(random, *shape, grain)[..., None]
            * (0.3 + rough)
        )
    return ground * (1 + random.exponential(0.04) * mottle(random, *shape, 250)[..., None])


def add_marks(
    random: np.random.Generator, ground: np.ndarray, contrast: float, length: float
) -> None:
    """Still things about as bold as objects of that `contrast` and `length`."""
    level, (height, width) = float(ground.mean()), ground.shape[:2]

    def shade() -> list[float]:
        return _shade(random, level, contrast * random.choice([1, 1, -0.5]))

    if random.random() < 0.35:
        radius = int(min(height, width) * random.uniform(0.42, 0.55))
        _disc(ground, (width // 2, height // 2), radius, shade(), int(random.integers(1, 6)))
    if random.random() < 0.35:  # walls, with dark corners
        inset = random.integers(0, width // 10, 2)
        far = np.array([width, height]) - inset
        cv2.rectangle(ground, inset.tolist(), far.tolist(), shade(), int(random.integers(2, 20)))
        for corner in (inset, far, (inset[0], far[1]))[: random.integers(4)]:
            _disc(ground, corner, int(length * random.uniform(0.2, 0.5)), shade(), -1)
    for _ in range(random.choice([0, 0, 1, 2, 4])):
        radii = np.maximum(
            length * random.uniform(0.1, 0.5) * np.array([1, random.uniform(0.6, 1)]), 1
        )
        turn = random.uniform(0, 180)
        cv2.ellipse(
            ground,
            _point(random, ground).tolist(),
            radii.astype(int).tolist(),
            turn,
            0,
            360,
            shade(),
            -1,
        )
    for _ in range(random.choice([0, 10, 60])):
        _disc(ground, _point(random, ground), int(random.integers(1, 4)), shade(), -1)
    if random.random() < 0.3:
        text = "".join(random.choice(list("ABCDEMXZ0123456789"), random.integers(1, 5)))
        _write(ground, text, _point(random, ground), random.uniform(0.5, 1.3), shade())


def choose_nuisances(
    random: np.random.Generator, ground: np.ndarray, contrast: float, length: float, frames: int
) -> list[Nuisance]:
    """Things that change. Each is in a few scenes."""
    level, corner = float(ground.mean()), _point(random, ground) // [2, 1]
    shade, ink = _shade(random, level, contrast), [255.0 * (level < 128)] * 3
    drops = [
        (_point(random, ground), random.integers(frames)) for _ in range(random.integers(2, 12))
    ]
    font, hook = random.uniform(0.4, 1.1), np.array([random.integers(ground.shape[1]), 0])
    share = random.uniform(0.2, 0.7)

    def clock(picture: np.ndarray, index: int, _: np.ndarray) -> None:
        text = f"00:{index // 5:02}:{index * 37 % 60:02}.{random.integers(1000):03}"
        _write(picture, text, corner, font, ink)

    def droppings(picture: np.ndarray, index: int, _: np.ndarray) -> None:
        for place, since in drops:
            if since <= index:
                _disc(picture, place, int(length / 14) + 1, shade, -1)

    def cable(picture: np.ndarray, _: int, end: np.ndarray) -> None:
        _line(picture, hook, end.astype(int), shade, int(length / 14) + 1)
        _disc(picture, (end + share * (hook - end)).astype(int), int(length / 6), shade, -1)

    def hand(picture: np.ndarray, index: int, _: np.ndarray) -> None:
        if index < frames // 7:
            palm = _point(random, picture) // 2
            _line(picture, hook, palm, shade, int(length))
            _disc(picture, palm, int(length * 0.8), shade, -1)

    def leaves(picture: np.ndarray, _: int, __: np.ndarray) -> None:
        bush = picture[corner[1] // 2 :, corner[0] :][: len(picture) // 3, : len(picture) // 2]
        bush += 40 * share * mottle(random, len(bush), bush.shape[1], 4)[..., None]

    def screen(picture: np.ndarray, _: int, __: np.ndarray) -> None:
        far = corner + int(length) * np.array([2, 1])
        cv2.rectangle(picture, corner, far, random.uniform(0, 255, 3).tolist(), -1)

    odds = {clock: 0.12, droppings: 0.2, cable: 0.1, hand: 0.1, leaves: 0.12, screen: 0.05}
    return [nuisance for nuisance, chance in odds.items() if random.random() < chance]
