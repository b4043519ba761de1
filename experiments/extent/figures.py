"""Figures of random build and colouring, which bend as no annotated video shows.

Each function draws one build, and returns a function that poses it.
"""

from collections.abc import Callable

import cv2
import numpy as np

from experiments.extent.drift import Drift, log_uniform
from experiments.extent.things import SIDE, View, bounds

Actor = Callable[[Drift], list[View]]
_JOINTS = 14


def jointed(random: np.random.Generator, texture: np.ndarray) -> Actor:
    """A body with limbs and a head. The target is all of it, or now and then its head."""
    length, girth = random.uniform(10, 50), random.uniform(10, 30)
    limbs = random.choice([0, 1, 2, 4, 4, 4, 4, 5])
    roots = np.resize([-0.5, 0.5], limbs) * length
    angles = (roots < 0) * np.pi + random.normal(0, random.uniform(0.2, 1.3), limbs)
    reaches = random.uniform(8, 26) * random.uniform(0.8, 1.2, limbs)
    widths = girth * random.uniform(0.15, 0.55) * random.uniform(0.8, 1.2, limbs)
    head = girth * random.uniform(0.3, 0.6) * (random.random() < 0.75)
    boxy, head_only = random.random() < 0.3, head > 7 and random.random() < 0.3
    colours, grain = _skin(random, texture)
    bend = 0.1 + random.uniform(0, 1) ** 1.5

    def view(joints: np.ndarray) -> View:
        paint, head_mask = np.zeros((SIDE, SIDE, 4), np.uint8), np.zeros((SIDE, SIDE), np.uint8)
        for limb, (root, angle, reach) in enumerate(zip(roots, angles, reaches, strict=True)):
            turns = angle + np.cumsum(bend * joints[limb])
            knee, foot = root + np.cumsum(reach * np.exp(1j * turns))
            _stroke(paint, root, knee, widths[limb], colours[limb % 2])
            _stroke(paint, knee, foot, 0.8 * widths[limb], colours[2 + limb % 2])
        for colour, end in ((colours[4], -length / 2), (colours[5], length / 2)):
            _stroke(paint, 0, end, girth, colour)
            if boxy:
                corner = 1.5 * end + 0.5j * girth
                cv2.rectangle(paint, _pixel(-0.5j * girth), _pixel(corner), colour, -1)
        if head:
            neck = length / 2 + (girth / 2 + 0.6 * head) * np.exp(0.5j * bend * joints[-1, 0])
            _stroke(paint, neck, neck + 0.3 * head, 2 * head, colours[6])
            _stroke(head_mask, neck, neck + 0.3 * head, 2 * head, [255])
            hair = neck + 0.5 * head * np.exp(1j * bend * joints[-1, 1])
            _stroke(paint, hair, hair, 1.1 * head, colours[7])
        return _finish(paint, grain, head_mask if head_only else None)

    return lambda drift: [view(joints) for joints in drift(limbs + 1, 2)]


def supple(random: np.random.Generator, texture: np.ndarray) -> Actor:
    """A body that bends along its length, from a thread to a slug, and may trail a tail."""
    length = random.uniform(70, 120)
    along = np.linspace(0, 1, _JOINTS)
    profile = np.interp(along, np.linspace(0, 1, 5), random.uniform(0.25, 1, 5))
    girth = length * log_uniform(random, 0.04, 0.5)
    widths = girth * profile / profile.max()
    body = _JOINTS
    if girth > 20 and random.random() < 0.4:
        body = int(random.integers(7, 11))
        widths[body:] = random.uniform(2, 4)
    body_only = body < _JOINTS and random.random() < 0.6
    waves = np.cos(np.pi * np.outer([1, 2, 3], along)) * random.uniform(0.1, 0.9, (3, 1))
    colours, grain = _skin(random, texture)
    bands = np.sort(random.integers(random.integers(1, 4), size=_JOINTS))

    def view(bends: np.ndarray) -> View:
        paint, body_mask = np.zeros((SIDE, SIDE, 4), np.uint8), np.zeros((SIDE, SIDE), np.uint8)
        points = np.cumsum(np.r_[0, np.exp(1j * bends @ waves)]) * length / _JOINTS
        points -= points.mean()
        for joint in reversed(range(_JOINTS)):
            start, end = points[joint : joint + 2]
            _stroke(paint, start, end, widths[joint], colours[bands[joint]])
            if joint < body:
                _stroke(body_mask, start, end, widths[joint], [255])
        return _finish(paint, grain, body_mask if body_only else None)

    return lambda drift: [view(bends) for bends in drift(len(waves))]


def lump(random: np.random.Generator, texture: np.ndarray) -> Actor:
    """A round or cornered piece of a picture, whose outline wobbles."""
    corners = random.choice([4, 4, 5, 7, 24, 24])
    directions = np.exp(2j * np.pi * (np.arange(corners) + 0.5) / corners)
    orders = np.arange(2, 6)[:, None]
    harmonics = np.concatenate([(directions**orders).real, (directions**orders).imag])
    build = random.normal(0, random.uniform(0, 0.15), len(harmonics))
    wobble, stretch = random.uniform(0, 0.08), log_uniform(random, 1, 1.8)

    def view(change: np.ndarray) -> View:
        points = 32 * directions * np.exp((build + wobble * change) @ harmonics)
        points = stretch * points.real + 1j * points.imag / stretch
        mask = np.zeros((SIDE, SIDE), np.uint8)
        cv2.fillPoly(mask, [np.array([_pixel(point) for point in points])], [255])
        return View(texture, bounds(mask), mask)

    return lambda drift: [view(change) for change in drift(len(harmonics))]


def _skin(random: np.random.Generator, texture: np.ndarray) -> tuple[list[list], np.ndarray]:
    """Opaque colours for eight parts, and a grain to lay over them."""
    palette = random.uniform(0, 1, (random.integers(1, 5), 1)) ** 1.3 * 255
    palette = palette + random.normal(0, random.uniform(0, 70), (len(palette), 3))
    colours = palette[random.integers(len(palette), size=8)].clip(0, 255).tolist()
    mean = cv2.mean(texture)[:3]
    grain = cv2.transform(
        texture.astype(np.float32), random.uniform(0.2, 1.4) * np.c_[np.eye(3), -np.r_[mean]]
    )
    return [[*colour, 255] for colour in colours], grain


def _finish(paint: np.ndarray, grain: np.ndarray, part: np.ndarray | None) -> View:
    image = cv2.add(cv2.cvtColor(paint, cv2.COLOR_RGBA2RGB), grain, dtype=cv2.CV_8U)
    mask = cv2.extractChannel(paint, 3)
    # The colours spread past the outline, so that resampling gives it no dark rim.
    image = cv2.copyTo(image, mask, cv2.dilate(cv2.copyTo(image, mask), np.ones((5, 5))))
    return View(image, bounds(mask if part is None else part), mask, part)


def _stroke(paint: np.ndarray, start: complex, end: complex, width: float, colour: list) -> None:
    cv2.line(paint, _pixel(start), _pixel(end), colour, max(int(width), 2))


def _pixel(point: complex) -> tuple[int, int]:
    return round(SIDE / 2 + point.real), round(SIDE / 2 + point.imag)
