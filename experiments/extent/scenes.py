"""Scenes for training, each of which shows one target in several poses, among other things."""

from typing import Any, TypeVar

import cv2
import numpy as np

from experiments.extent import figures
from experiments.extent.drift import POSES, Drift
from experiments.extent.figures import Actor
from experiments.extent.filming import Example, film, tint
from experiments.extent.things import SIDE, SIZE, Material, View, bounds

_IN_PLACE = {"annotated": 0.27, "followed": 0.1, "segment": 0.06, "anything": 0.04}
_PASTED = {"cut-out": 0.2, "jointed": 0.19, "supple": 0.1, "lump": 0.04}
_BORDER = cv2.BORDER_REFLECT
_PIXELS = np.dstack(np.meshgrid(np.arange(SIDE), np.arange(SIDE))).astype(np.float32)

Item = TypeVar("Item")


class Studio:
    """Draws groups of examples from the videos' material."""

    def __init__(self, videos: list[Material], random: np.random.Generator) -> None:
        self.videos, self.random = videos, random
        # Grey footage, of cells and flies, would otherwise be a third of all.
        colourful = np.array([each.backdrops[0].std(-1).mean() > 2 for each in videos])
        self.odds = (0.4 + colourful) * np.array([len(each.tracks) for each in videos]) ** 0.3

    def group(self) -> list[Example]:
        """One target's poses. Nothing hides it in the first."""
        random, kind = self.random, self._kind(_IN_PLACE | _PASTED)
        drift = Drift(random, min(random.uniform(0.05, 1.8), 1))
        actor, looks = self._actor(kind), tint(random)
        turn = 90 * int(random.integers(4))
        turn *= random.random() < 0.4 or kind in ("jointed", "supple")
        views = self._pose(actor, drift, turn, rigid=kind in ("annotated", "anything"))
        if kind in _PASTED:
            views = self._on_ground(views, actor, drift, turn, looks)
        covers = [np.zeros((SIDE, SIDE), np.uint8)] * POSES
        if random.random() < 0.3:
            twin = kind in _PASTED and random.random() < 0.4
            passer = self._neighbour(actor if twin else None, drift, turn, looks, nearest=0.35)
            for pose in range(1, POSES):
                views[pose] = views[pose]._replace(image=_paste(views[pose].image, passer[pose]))
                covers[pose] = passer[pose].mask
        shown, visible = zip(*map(_what_shows, views, covers), strict=True)
        return film(random, list(shown), list(visible))

    def _kind(self, shares: dict[str, float]) -> str:
        odds = np.array(list(shares.values()))
        return str(self.random.choice(list(shares), p=odds / odds.sum()))

    def _video(self) -> Material:
        return self.videos[self.random.choice(len(self.videos), p=self.odds / self.odds.sum())]

    def _pick(self, items: list[Item]) -> Item:
        return items[self.random.integers(len(items))]

    def _actor(self, kind: str) -> Actor:
        if kind in ("jointed", "supple", "lump"):
            return getattr(figures, kind)(self.random, self._backdrop())
        if kind == "anything":
            size = SIZE * np.exp(self.random.normal(0, 0.25) * np.array([1, -1]))
            view = View(self._backdrop(), np.r_[SIDE / 2, SIDE / 2, size])
            return lambda _: [view] * POSES
        tracks: list[list[View]] = []
        while not tracks:
            video, own = self._video(), kind
            if kind == "cut-out":
                own = self._kind({"outlined": 0.55, "followed": 0.2, "segment": 0.25})
            outlined = ([view for view in track if view.mask is not None] for track in video.tracks)
            tracks = {
                "annotated": video.tracks,
                "outlined": [track for track in outlined if track],
                "followed": video.followed,
                "segment": [[view] for view in video.segments],
            }[own]
        track = self._pick(tracks)
        return lambda _: [self._pick(track) for _ in range(POSES)]

    def _backdrop(self) -> np.ndarray:
        random, image = self.random, self._pick(self._video().backdrops)
        centre = random.uniform(0.15, 0.85, 2) * image.shape[1::-1]
        zoom = np.exp(random.normal(0, 0.5))
        matrix = cv2.getRotationMatrix2D(tuple(centre), random.normal(0, 30), zoom)
        matrix = matrix + np.c_[np.zeros((2, 2)), SIDE / 2 - centre]
        return cv2.transform(_affine(image, matrix, _BORDER), tint(random))

    def _pose(self, actor: Actor, drift: Drift, turn: float, rigid: bool = False) -> list[View]:
        """The actor at the middle and the usual size. A `rigid` one is only squeezed, since it has
        no mask from which to take a new box."""
        random, views = self.random, actor(drift)
        bend = random.random() ** 1.5
        spin = 120 if random.random() < 0.15 else 3 + 50 * bend**2
        angles = turn + (0 if rigid else spin) * drift()
        scales = np.exp((0.1 if rigid else 0.2) * bend * drift(2))
        scales[:, 0] *= self._pick([1, -1])
        scales[random.random(POSES) < 0.25 * bend, 0] *= -1
        if not rigid and random.random() < 0.5:
            ripples = bend * random.uniform(2, 8) * drift(9, 9, 2)
            views = list(map(_rippled, views, ripples))
        return [_warp(*each, rigid) for each in zip(views, angles, scales, strict=True)]

    def _on_ground(
        self, views: list[View], actor: Actor, drift: Drift, turn: float, looks: np.ndarray
    ) -> list[View]:
        """Pastes the target in front of other things, of which some may be its twins."""
        random, backdrop = self.random, self._backdrop()
        grounds = [self._backdrop() if random.random() < 0.25 else backdrop for _ in views]
        moves = random.uniform(0, 50) * drift(2)
        grounds = [_shift(*each, _BORDER) for each in zip(grounds, moves, strict=True)]
        for _ in range(self._pick([0, 1, 1, 2, 3])):
            twin = actor if random.random() < 0.35 else None
            grounds = list(map(_paste, grounds, self._neighbour(twin, drift, turn, looks, 0.45)))
        slant = random.normal(0, 0.7, 2) * (random.random() < 0.25)
        opacity = random.uniform(0.4, 1) if random.random() < 0.15 else 1
        pasted = []
        for ground, view in zip(grounds, views, strict=True):
            tinted = view._replace(image=cv2.transform(view.image, looks))
            pasted.append(view._replace(image=_paste(_shade(ground, view, slant), tinted, opacity)))
        if random.random() < 0.08:  # it has gone
            pasted[-1] = View(grounds[-1], views[-1].box, np.zeros_like(views[-1].mask))
        return pasted

    def _neighbour(
        self, twin: Actor | None, drift: Drift, turn: float, looks: np.ndarray, nearest: float
    ) -> list[View]:
        """Something that wanders beside the middle, at least about `nearest` sizes away."""
        random = self.random
        views = self._pose(twin or self._actor(self._kind(_PASTED)), drift, turn)
        colours = looks if twin or random.random() < 0.3 else tint(random)
        home = random.uniform(nearest, 1.3) * np.exp(2j * np.pi * random.random())
        moves = SIZE * (np.r_[home.real, home.imag] + random.uniform(0.05, 0.5) * drift(2))
        moves[0] *= max(1, 0.7 * SIZE / np.hypot(*moves[0]))  # users start on a clear target
        return [
            View(
                _shift(cv2.transform(view.image, colours), move), view.box, _shift(view.mask, move)
            )
            for view, move in zip(views, moves, strict=True)
        ]


def _rippled(view: View, ripple: np.ndarray) -> View:
    """Bent by a smooth field of moves, given on a coarse grid."""
    moves = cv2.resize(ripple.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)

    def bent(picture: Any) -> Any:
        if picture is None:
            return None
        return cv2.remap(picture, _PIXELS + moves, None, cv2.INTER_LINEAR, borderMode=_BORDER)

    return View(bent(view.image), view.box, bent(view.mask), bent(view.part))


def _warp(view: View, angle: float, scales: np.ndarray, rigid: bool) -> View:
    """Squeezes and turns a view, and brings its box to the middle at about the usual size."""
    size = view.box[2:] if rigid else np.maximum(view.box[2:], 0.35 * view.box[2:].max())
    linear = cv2.getRotationMatrix2D((0, 0), angle, SIZE / np.sqrt(size.prod()))[:, :2] * scales
    matrix = np.c_[linear, (SIDE - 1) / 2 - linear @ (view.box[:2] - 0.5)]
    mask, part = (None if each is None else _affine(each, matrix) for each in view[2:])
    box = np.r_[SIDE / 2, SIDE / 2, np.abs(linear) @ view.box[2:]]
    own = mask if part is None else part
    if not rigid and own is not None and (tight := bounds(own))[2:].all():
        box = tight
    return View(_affine(view.image, matrix, cv2.BORDER_REPLICATE), box, mask, part)


def _what_shows(view: View, cover: np.ndarray) -> tuple[View, float]:
    """The view with the mask of what shows of its target, and that as a share of the whole."""
    whole = view.mask if view.part is None else view.part
    known = whole is not None
    if not known:
        whole = cv2.ellipse(
            np.zeros_like(cover), (view.box[:2].tolist(), view.box[2:].tolist(), 0.0), [255], -1
        )
    shown = cv2.subtract(whole, cover)
    share = cv2.sumElems(shown)[0] / (cv2.sumElems(whole)[0] + 1)
    return View(view.image, view.box, shown * known), share


def _affine(image: np.ndarray, matrix: np.ndarray, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    return cv2.warpAffine(image, matrix, (SIDE, SIDE), borderMode=border)


def _shift(image: np.ndarray, move: np.ndarray, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    return _affine(image, np.c_[np.eye(2), move.round()], border)


def _paste(ground: np.ndarray, view: View, opacity: float = 1) -> np.ndarray:
    alpha = cv2.blur(view.mask, (3, 3)) * np.float32(opacity / 255)
    return cv2.blendLinear(view.image, ground, alpha, 1 - alpha)


def _shade(ground: np.ndarray, view: View, slant: np.ndarray) -> np.ndarray:
    """A shadow cast from the object's foot, which is no part of it."""
    if not slant.any():
        return ground
    foot = view.box[1] + view.box[3] / 2
    matrix = np.array(
        [[1, slant[0], -slant[0] * foot], [0, slant[1] / 2, foot * (1 - slant[1] / 2)]]
    )
    return _paste(ground, View(np.zeros_like(ground), view.box, _affine(view.mask, matrix)), 0.45)
