"""Animals that differ slightly, and walk over each other: a test of keeping identities."""

from collections.abc import Iterator

import cv2
import numpy as np

from trackjax.io.scenes.scene import Poses, Scene, mottle
from trackjax.io.scenes.sprites import paste

_LENGTH, _BREADTH, _MARGIN = 24, 10, 16
_DETAIL = 4


def herd_scene(count: int = 20, length: int = 20_000, size: int = 320, seed: int = 0) -> Scene:
    """Grey animals of about 24x10 pixels, that walk, rest and turn with no regard for the others.

    They differ by 4% in length and breadth, and by blotches of 8 grey levels, in noise of 3.
    """
    random = np.random.default_rng(seed)
    floor = 190 + 5 * mottle(random, size, size, 40) + 2 * mottle(random, size, size, 2)
    sizes = np.array([_LENGTH, _BREADTH]) * np.exp(0.04 * random.standard_normal((count, 2)))
    shape = (_BREADTH + 4, _LENGTH + 6)

    def sprite(sides: np.ndarray) -> np.ndarray:
        y, x = (np.indices([side * _DETAIL for side in shape]) + 0.5) / _DETAIL
        along, across = (2 * x - shape[1]) / sides[0], (2 * y - shape[0]) / sides[1]
        grey = 75 - 15 * along + 8 * mottle(random, len(x), len(x.T), 6 * _DETAIL)
        pixels = np.dstack([grey, grey, grey, x**0]) * (along**2 + across**2 < 1)[..., None]
        return cv2.resize(pixels.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)

    sprites, ground = [sprite(sides) for sides in sizes], np.dstack([floor] * 3)

    def paint(index: int, poses: Poses) -> np.ndarray:
        picture = ground.copy()
        for each, pose in zip(sprites, poses.tolist(), strict=True):
            paste(picture, each, *pose)
        return picture

    def motion() -> Iterator[Poses]:
        walk = np.random.default_rng([seed, 2])
        places = walk.uniform(_MARGIN, size - _MARGIN, (count, 2))
        heading, urge = walk.uniform(-np.pi, np.pi, count), walk.standard_normal(count)
        while True:
            yield np.column_stack([places, heading])
            urge = 0.98 * urge + 0.2 * walk.standard_normal(count)
            inwards = (places.clip(2 * _MARGIN, size - 2 * _MARGIN) - places) @ [1, 1j]
            speed = np.maximum(1.2 + urge, 0)
            turn = np.angle(inwards * np.exp(-1j * heading)) * np.minimum(abs(inwards) / 60, 0.2)
            heading = heading + turn + 0.1 * np.sqrt(speed) * walk.standard_normal(count)
            places = places + speed[:, None] * np.c_[np.cos(heading), np.sin(heading)]
            places = places.clip(_MARGIN, size - _MARGIN)

    return Scene(
        "herd", size, size, 25.0, length, ["animal"] * count, sizes, motion, paint, 3.0, seed
    )
