"""Random species of cells, animals, walkers and vehicles, each drawn in any number of poses."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from trackjax.io.scenes.scene import mottle

SIDE, BODY = 128, 60
"""In pixels: the side of a figure, and about the length of its body."""
UPRIGHT = ("walker", "vehicle")
CLOTHED = (*UPRIGHT, "patchwork")
"""Species whose individuals each have a build and colours of their own."""


class Figure:
    """One pose, facing +x. Places are x + iy, and a body reaches from about -1 to 1."""

    def __init__(self) -> None:
        self.pixels = np.zeros((SIDE, SIDE, 4), np.float32)
        """Colours that are multiplied by their opacity, and the opacity."""
        self.body = np.zeros((SIDE, SIDE), np.uint8)
        """What a person would outline: not a thin tail, fine legs or a halo."""

    def shape(
        self, points: np.ndarray, colour: np.ndarray, opacity: float = 1, body: bool = True
    ) -> None:
        corners = np.round(SIDE / 2 + BODY / 2 * np.c_[points.real, points.imag]).astype(np.int32)
        cv2.fillPoly(self.pixels, [corners], [*(colour * opacity), opacity])
        if body:
            cv2.fillPoly(self.body, [corners], [1])

    def oval(self, centre: complex, along: complex, across: float, *paint: object) -> None:
        turns = np.linspace(0, 2 * np.pi, 24)
        outline = along * (np.cos(turns) + 1j * across / abs(along) * np.sin(turns))
        self.shape(centre + outline, *paint)  # type: ignore[arg-type]

    def limb(self, spine: np.ndarray, radii: np.ndarray | float, *paint: object) -> None:
        normals = 1j * np.exp(1j * np.angle(np.gradient(spine))) * radii
        self.shape(np.r_[spine + normals, (spine - normals)[::-1]], *paint)  # type: ignore[arg-type]


class Coat(NamedTuple):
    build: np.ndarray
    """Four shares that a species has in common."""
    colours: np.ndarray
    """Three colours of one individual."""


def _curve(random: np.random.Generator, start: complex, reach: complex, bend: float) -> np.ndarray:
    along = np.linspace(0, 1, 14)
    turn = bend * (random.normal() * along + 0.5 * np.sin(6 * along + random.uniform(0, 7)))
    return start + np.cumsum(np.exp(1j * turn)) * reach / len(along)


def _rod(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    radius, half = 0.2 + 0.2 * coat.build[0], random.uniform(0.35, 0.9)
    turns = np.linspace(-0.5, 0.5, 10) * np.pi
    end = half + radius * np.exp(1j * turns)
    figure.shape(np.r_[end, -end], coat.colours[0])


def _oval(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    figure.oval(0, 1, 0.35 + 0.65 * coat.build[0], coat.colours[0])


def _nucleus(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    figure.oval(0, 1, random.uniform(0.6, 1), coat.colours[0], min(0.2 + 2 * coat.build[2], 1))
    for _ in range(int(8 * coat.build[1])):
        place = complex(*random.uniform(-0.45, 0.45, 2))
        figure.oval(place, *[random.uniform(0.06, 0.22)] * 2, coat.colours[1])


def _spread_cell(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    turns = np.linspace(0, 2 * np.pi, 40)
    lobes = sum(
        random.normal(0, 0.3 / n) * np.cos(n * turns + random.uniform(0, 7)) for n in (2, 3, 5)
    )
    outline = np.exp(lobes * (0.4 + coat.build[0]) + 1j * turns)
    figure.shape(outline, coat.colours[0], 0.25 + 0.6 * coat.build[1])
    figure.oval(0.1, random.uniform(0.35, 0.6), 0.4, coat.colours[1])
    figure.oval(0.1, 0.3, 0.25, coat.colours[0])


def _rodent(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    hunched, nod = random.uniform(0.7, 1), np.exp(1j * random.normal(0, 0.4))
    tail = _curve(random, -0.8 * hunched, -0.8 - 0.6 * coat.build[0], 0.6)
    tail_colour = coat.colours[int(coat.build[1] > 0.5)]
    figure.limb(tail, np.linspace(0.08, 0.03, len(tail)), tail_colour, 0.9, False)
    figure.oval(-0.25 * hunched, 0.7 * hunched, 0.42 / hunched**0.5, coat.colours[0])
    figure.oval(0.2 * hunched + 0.3 * nod, 0.5 * nod, 0.27, coat.colours[2 * (coat.build[2] > 0.8)])
    for side in (-1j, 1j):
        figure.oval(0.2 * hunched + (0.4 + 0.22 * side) * nod, 0.1, 0.1, coat.colours[1])


def _insect(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    for root in (0.1, 0.3, 0.5):
        for side in (-1, 1):
            reach = (0.5 + 0.4 * coat.build[0]) * np.exp(1j * side * (2.6 - 3.5 * root))
            figure.limb(
                _curve(random, root, reach, 0.5),
                0.025,
                coat.colours[0],
                0.2 + 0.5 * coat.build[2],
                False,
            )
    for side in (-1, 1) if coat.build[1] > 0.25 else ():
        turn = np.exp(1j * side * abs(random.normal(0.15, 0.15)))
        figure.oval(
            0.2 - 0.75 * turn, 0.75 * turn, 0.27, coat.colours[0], 0.1 + 0.3 * coat.build[3]
        )
    figure.oval(-0.25, 0.45, 0.22 + 0.15 * coat.build[2], coat.colours[:2].mean(0))
    figure.oval(0.3, 0.35, 0.15 + 0.15 * coat.build[3], coat.colours[0])
    figure.oval(0.75, 0.17, 0.23, coat.colours[0])


def _spider(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    for turn in np.linspace(0.45, 2.6, 4):
        for side in (-1, 1):
            leg = _curve(random, 0.1, (0.7 + 0.4 * coat.build[0]) * np.exp(1j * side * turn), 0.4)
            figure.limb(leg, 0.03 + 0.03 * coat.build[1], coat.colours[0], 0.9)
    figure.oval(-0.35, 0.4, 0.27, coat.colours[1])
    figure.oval(0.2, 0.3, 0.24, coat.colours[0])


def _fish(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    spine = _curve(random, 1.3, -2.8, 0.35)
    along = np.linspace(0, 1, len(spine))
    radii = 0.04 + (0.12 + 0.16 * coat.build[0]) * (1 - along) ** (0.7 + 2 * coat.build[1])
    for end in range(len(spine), 2, -1):  # it fades towards the tail
        opacity = (0.06 + 0.6 * coat.build[2] ** 2) ** along[end - 1]
        figure.limb(spine[:end], radii[:end], coat.colours[0], opacity)
    figure.oval(spine[1], 0.4, radii[0], coat.colours[0])
    for side in (-1j, 1j):
        figure.oval(spine[0] + 0.7 * side * radii[0], 0.08, 0.06, coat.colours[1])


def _worm(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    spine = _curve(random, 0, 3, 0.6 + 1.2 * coat.build[0])
    radii = (0.05 + 0.12 * coat.build[1]) * np.sin(np.linspace(0.3, 2.85, len(spine))) ** 0.5
    figure.limb(spine - spine.mean(), radii, coat.colours[0])


def _walker(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    top, trousers, extra = coat.colours
    skin = np.array([190.0, 150, 130]) * (0.35 + 0.65 * coat.build[3])
    side_on = coat.build[0] > 0.4
    girth = (0.16 if side_on else 0.21) + 0.06 * coat.build[1]
    stride = random.uniform(0, 0.5) if side_on else random.uniform(0, 0.1)
    for side in (-1, 1):
        hip = side * (0.03 if side_on else 0.1)
        foot = hip + side * stride + 1j * random.uniform(0.88, 0.96)
        knee = (hip + foot) / 2 + side_on * random.uniform(0, 0.12)
        figure.limb(np.array([hip, knee, foot]), np.array([0.14, 0.095, 0.06]), trousers)
        figure.oval(foot + 0.05 * side_on, 0.07 + 0.05 * side_on, 0.05, extra / 2)
        shoulder = side * girth * (not side_on) - 0.6j
        hand = shoulder + side * (0.06 + 0.6 * stride) + 1j * random.uniform(0.45, 0.7)
        figure.limb(np.linspace(shoulder, hand, 3), 0.065, top * random.uniform(0.7, 1.1))
        figure.oval(hand, 0.04, 0.05, skin)
    hem = 0.5 * coat.build[2] ** 3
    figure.limb(np.array([-0.72j, -0.6j, -0.2j, hem * 1j]), girth * np.r_[0.5, 1.1, 1, 1.05], top)
    figure.oval(-0.83j, 0.1, 0.14, skin)
    figure.oval(-0.89j - 0.02 * side_on, 0.11, 0.06 + 0.08 * coat.build[1], extra / 3)
    if extra[0] > 100:  # a bag
        figure.oval(-girth - 1j * (0.8 * coat.build[1] - 0.3), 0.11, 0.2, extra)


def _vehicle(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    side_on = coat.build[1] > 0.6
    height = 0.33 + 0.15 * coat.build[0] if side_on else 0.7 + 0.4 * coat.build[0]
    roof = 0.35 + 0.45 * coat.build[2] if side_on else 0.68

    def part(points: list[complex]) -> np.ndarray:
        outline = np.r_[points, -np.conj(points)[::-1]]
        return outline.real + 1j * outline.imag * height

    paint, dark = coat.colours[0], np.full(3, 20.0)
    glass = dark + coat.colours[1].mean() * random.uniform(0.1, 0.6)
    figure.shape(part([0.92 + 0.4j, 0.92 + 0.9j]), dark)
    figure.shape(part([roof - 0.9j, roof + 0.2 - 0.15j, 1 + 0j, 1 + 0.6j]), paint)
    figure.shape(part([roof - 0.9j, roof - 0.7j]), np.minimum(paint + 70 * coat.build[3], 255))
    figure.shape(part([roof - 0.08 - 0.66j, roof + 0.08 - 0.2j]), glass)
    figure.shape(part([0.45 + 0.25j, 0.45 + 0.45j]), paint / 2 if side_on else dark)
    for side in (-1, 1):
        figure.oval(0.68 * side + 0.72j * height, 0.2, 0.2, dark)
        figure.oval(0.8 * side + 0.2j * height, 0.13, 0.07, coat.colours[2] / 2 + 120)


def _patchwork(random: np.random.Generator, figure: Figure, coat: Coat) -> None:
    """Anything of several colours from above, whose bands and spots are no objects."""
    turns = np.linspace(0, 2 * np.pi, 40)
    breadth, squareness = 0.3 + 0.6 * coat.build[0], 2 + 6 * coat.build[1] ** 2
    x, y = np.cos(turns), np.sin(turns)
    outline = (x + 1j * breadth * y) / np.linalg.norm([x, y], squareness, axis=0)
    figure.shape(outline, coat.colours[0])
    if (front := outline.real > 1.6 * coat.build[2] - 0.4).any():
        figure.shape(outline[front], coat.colours[1])
    for _ in range(random.integers(4)):
        along = random.uniform(0.08, 0.4)
        place = random.uniform(-0.8, 0.8) * (1 - along)
        patch = along * outline.real + 1j * random.uniform(0.4, 0.85) * outline.imag
        figure.shape(place + patch, coat.colours[random.integers(1, 3)])


Draw = Callable[[np.random.Generator, Figure, Coat], None]
SPECIES: dict[str, Draw] = {
    draw.__name__[1:]: draw
    for draw in (
        _rod,
        _oval,
        _nucleus,
        _spread_cell,
        _rodent,
        _insect,
        _spider,
        _fish,
        _worm,
        _walker,
        _vehicle,
        _patchwork,
    )
}


def draw_figure(
    random: np.random.Generator, species: str, coat: Coat, grain: float, halo: np.ndarray
) -> Figure:
    """A new pose, with a texture of that `grain` and a `halo` of that colour and opacity."""
    figure = Figure()
    SPECIES[species](random, figure, coat)
    texture = mottle(random, SIDE, SIDE, 3 + 10 * coat.build[3])[..., None]
    figure.pixels[..., :3] += grain * texture * figure.pixels[..., 3:]
    if species in CLOTHED:  # lit from one side, with folds
        slope = random.normal(0, 0.8) * np.linspace(-1, 1, SIDE)
        folds = random.uniform(0, 0.3) * mottle(random, SIDE, SIDE, 5)
        figure.pixels[..., :3] *= np.exp(slope + folds)[..., None]
    if halo[3]:
        glow = cv2.GaussianBlur(figure.body.astype(np.float32), (0, 0), 4)[..., None]
        behind = np.minimum(3 * glow, 1) * (1 - figure.pixels[..., 3:])
        figure.pixels += behind * halo[3] * np.append(halo[:3], 1)
    return figure
