"""Jointed figures of random build and colouring, which bend as no annotated video shows."""

from collections.abc import Callable

import cv2
import numpy as np

from experiments.extent.things import SIDE, View, bounds


def figure(random: np.random.Generator, texture: np.ndarray) -> Callable[[float], View]:
    """One figure, as a function from how far it is bent to a view of it."""
    length, girth = random.uniform(10, 50), random.uniform(12, 30)
    limbs = random.choice([0, 1, 2, 4, 4, 4, 5])
    roots = np.resize([-0.5, 0.5], limbs) * length
    angles = (roots < 0) * np.pi + random.normal(0, random.uniform(0.2, 1.3), limbs)
    reaches = random.uniform(8, 24) * random.uniform(0.8, 1.2, limbs)
    widths = girth * random.uniform(0.15, 0.5) * random.uniform(0.8, 1.2, limbs)
    head = girth * random.uniform(0.3, 0.6) * (random.random() < 0.7)
    boxy, head_only = random.random() < 0.3, head > 7 and random.random() < 0.25
    palette = random.uniform(0, 1, (random.integers(1, 5), 1)) ** 1.3 * 255
    palette = palette + random.normal(0, random.uniform(0, 70), (len(palette), 3))
    colours = palette[random.integers(len(palette), size=7)].clip(0, 255).tolist()
    grain = ((texture - cv2.mean(texture)[:3]) * random.uniform(0.3, 1.4)).astype(np.float32)

    def view(bend: float) -> View:
        paint, head_mask = np.zeros((SIDE, SIDE, 4), np.uint8), np.zeros((SIDE, SIDE), np.uint8)

        def stroke(start: complex, end: complex, width: float, part: int) -> None:
            cv2.line(paint, _pixel(start), _pixel(end), [*colours[part], 255], max(int(width), 2))

        for limb, (root, angle, reach) in enumerate(zip(roots, angles, reaches, strict=True)):
            turns = angle + np.cumsum(random.normal(0, 0.1 + bend, 2))
            knee, foot = root + np.cumsum(reach * np.exp(1j * turns))
            stroke(root, knee, widths[limb], limb % 2)
            stroke(knee, foot, 0.8 * widths[limb], 2 + limb % 2)
        for part, end in ((4, -length / 2), (5, length / 2)):
            stroke(0, end, girth, part)
            if boxy:
                corner = 1.5 * end + 0.5j * girth
                cv2.rectangle(
                    paint, _pixel(-0.5j * girth), _pixel(corner), [*colours[part], 255], -1
                )
        if head:
            neck = length / 2 + (girth / 2 + 0.6 * head) * np.exp(0.5j * random.normal(0, bend))
            stroke(neck, neck + 0.3 * head, 2 * head, 6)
            cv2.line(head_mask, _pixel(neck), _pixel(neck + 0.3 * head), 255, int(2 * head))
        image = cv2.add(cv2.cvtColor(paint, cv2.COLOR_RGBA2RGB), grain, dtype=cv2.CV_8U)
        mask = np.ascontiguousarray(paint[..., 3])
        return View(
            image, bounds(head_mask if head_only else mask), mask, head_mask if head_only else None
        )

    return view


def _pixel(point: complex) -> tuple[int, int]:
    return round(SIDE / 2 + point.real), round(SIDE / 2 + point.imag)
