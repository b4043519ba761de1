"""Groups of training patches, each of which shows one target in several poses."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import cv2
import jax
import numpy as np

from experiments.extent.figures import figure
from experiments.extent.things import SIDE, SIZE, Material, View, bounds
from trackjax.io.training_videos import cut_patch
from trackjax.single.features import pixel_step
from trackjax.single.settings import Hparams

PATCH, POSES = 97, 4
_KINDS = {"track": 0.3, "pasted": 0.22, "figure": 0.3, "segment": 0.13, "anything": 0.05}
_BORDER = cv2.BORDER_REFLECT
_pixel_step = jax.jit(lambda box: pixel_step(Hparams(), box))

Item = TypeVar("Item")


class Example(NamedTuple):
    """Boxes are in the patch's pixels, from its centre."""

    patch: np.ndarray
    rough: np.ndarray
    box: np.ndarray
    mask: np.ndarray
    """Blank if it is not known."""


class Studio:
    """Draws groups of examples from the videos' material."""

    def __init__(self, videos: list[Material], random: np.random.Generator) -> None:
        self.videos, self.random = videos, random
        # Grey footage, of cells and flies, would otherwise be a third of all.
        colourful = np.array([each.backdrops[0].std(-1).mean() > 2 for each in videos])
        self.odds = (0.4 + colourful) * np.array([len(each.tracks) for each in videos]) ** 0.3

    def group(self) -> list[Example]:
        random = self.random
        kind = random.choice(list(_KINDS), p=list(_KINDS.values()))
        pose, bend = self._target(kind), random.uniform(0, 1) ** 1.5
        upright = kind in ("track", "anything")
        turn = 90 * int(random.integers(4)) if random.random() < 0.4 or kind == "figure" else 0
        backdrop, tint, mirror = self._backdrop(), self._tint(), random.random() < 0.5
        looks, blur = self._tint(), random.uniform(0, 1) ** 2 * 3
        shadow = random.normal(0, 0.7, 2) * (random.random() < 0.3)
        examples = []
        for _ in range(POSES):
            angle = turn + (not upright) * random.normal(0, 3 + 50 * bend**2)
            mirrored = mirror ^ (random.random() < 0.25 * bend)
            view = self._warp(pose(bend), angle, bend * (0.1 if upright else 0.2), mirrored)
            if kind in ("pasted", "figure"):
                backdrop = self._backdrop() if random.random() < 0.25 else backdrop
                ground = self._shift(backdrop, random.normal(0, 40, 2), _BORDER)
                ground = self._clutter(ground, pose, turn, bend, looks)
                view = view._replace(image=_paste(_shade(ground, view, shadow), view, looks))
            if random.random() < 0.3:
                view = view._replace(image=self._clutter(view.image, None, turn, bend, looks))
            examples.append(self._frame(view, tint, blur * random.uniform(0.6, 1.4)))
        return examples

    def _video(self) -> Material:
        return self.videos[self.random.choice(len(self.videos), p=self.odds / self.odds.sum())]

    def _pick(self, items: list[Item]) -> Item:
        return items[self.random.integers(len(items))]

    def _target(self, kind: str) -> Callable[[float], View]:
        if kind == "figure":
            return figure(self.random, self._backdrop().astype(np.float32))
        if kind == "anything":
            size = SIZE * np.exp(self.random.normal(0, 0.25) * np.array([1, -1]))
            views = [View(self._backdrop(), np.r_[SIDE / 2, SIDE / 2, size], None)]
        else:
            views = []
        while not views:
            video = self._video()
            if kind == "segment" or (kind == "pasted" and self.random.random() < 0.3):
                views = [self._pick(video.segments)] if video.segments else []
            else:
                views = [
                    v for v in self._pick(video.tracks) if kind == "track" or v.mask is not None
                ]
        if kind == "pasted":
            views = [view._replace(box=bounds(view.mask)) for view in views]
        return lambda _: self._pick(views)._replace(annotated=kind == "track")

    def _backdrop(self) -> np.ndarray:
        random, image = self.random, self._pick(self._video().backdrops)
        centre = random.uniform(0.15, 0.85, 2) * image.shape[1::-1]
        matrix = cv2.getRotationMatrix2D(
            tuple(centre), random.normal(0, 30), np.exp(random.normal(0, 0.5))
        )
        matrix = matrix + np.c_[np.zeros((2, 2)), SIDE / 2 - centre]
        return cv2.transform(_affine(image, matrix, _BORDER), self._tint())

    def _tint(self) -> np.ndarray:
        """A matrix that changes colours, contrast and brightness."""
        random, matrix = self.random, np.eye(3)
        if random.random() < 0.5:
            matrix = matrix[random.permutation(3)] + random.normal(0, 0.08, (3, 3))
        saturation = 0 if random.random() < 0.08 else np.exp(random.normal(0.1, 0.4))
        gain = np.exp(random.normal(-0.1, 0.25)) * (-1 if random.random() < 0.07 else 1)
        matrix = gain * (saturation * matrix + (1 - saturation) * matrix.mean(0))
        return np.c_[matrix, 115 * (1 - matrix.sum(1)) + random.normal(0, 15)]

    def _shift(self, image: np.ndarray, move: np.ndarray, border: int) -> np.ndarray:
        return _affine(image, np.c_[np.eye(2), move.round()], border)

    def _warp(self, view: View, angle: float, squeeze: float, mirrored: bool) -> View:
        """Turns and squeezes a view, and brings its box to the middle at the usual size."""
        scales = np.exp(self.random.normal(0, squeeze, 2)) * [-1 if mirrored else 1, 1]
        linear = cv2.getRotationMatrix2D((0, 0), angle, SIZE / np.sqrt(view.box[2:].prod()))[:, :2]
        linear = linear * scales
        matrix = np.c_[linear, (SIDE - 1) / 2 - linear @ (view.box[:2] - 0.5)]
        mask, part = (None if m is None else _affine(m, matrix) for m in (view.mask, view.part))
        box = np.r_[SIDE / 2, SIDE / 2, np.abs(linear) @ view.box[2:]]
        if mask is not None and not view.annotated:
            box = bounds(mask if part is None else part)
        return View(_affine(view.image, matrix, cv2.BORDER_REPLICATE), box, mask, part)

    def _clutter(
        self,
        image: np.ndarray,
        twin: Callable[[float], View] | None,
        turn: float,
        bend: float,
        looks: np.ndarray,
    ) -> np.ndarray:
        """Pastes other things beside the middle, of which one may be the target's twin."""
        random = self.random
        for _ in range(random.choice([0, 1, 1, 2, 3]) if twin else 1):
            alike = twin is not None and random.random() < 0.25
            pose = twin if twin and alike else self._target(random.choice(["pasted", "figure"]))
            other = self._warp(pose(bend), turn + random.normal(0, 15), 0.3, random.random() < 0.5)
            move = random.uniform(0.5, 1.4) * SIZE * np.exp(2j * np.pi * random.random())
            pixels, mask = (
                self._shift(x, np.r_[move.real, move.imag], 0) for x in (other.image, other.mask)
            )
            image = _paste(image, View(pixels, other.box, mask), looks if alike else self._tint())
        return image

    def _frame(self, view: View, tint: np.ndarray, blur: float) -> Example:
        """Cuts the patch round a rough box, as the tracker would."""
        random, size = self.random, np.maximum(view.box[2:], 4)
        spread = np.exp(random.uniform(np.log(0.04), np.log(0.3)))
        growth = spread * (random.normal(0, 1) + random.normal(0, 1, 2))
        # A thin box errs by more than its own width suggests.
        move = 0.6 * spread * random.normal(0, 1, 2) * np.sqrt(size * np.sqrt(size.prod()))
        rough = np.r_[view.box[:2] + move, size * np.exp(growth.clip(-0.65, 0.65))]
        step = np.asarray(_pixel_step(rough), float)
        region = np.r_[rough[:2] + step * random.uniform(-8, 8, 2), step * PATCH]
        streak = np.ones(2) + (random.random() < 0.15) * random.uniform(0, 3, 2) ** 2 / 3
        across, down = np.hypot(0.3 * step, blur) * streak
        image = cv2.GaussianBlur(view.image, (0, 0), across, sigmaY=down)
        light = tint * np.exp(random.normal(0, 0.1)) + random.normal(0, 0.01, tint.shape)
        patch = cv2.transform(cut_patch(image, region, PATCH), light)
        grain = random.standard_normal((PATCH, PATCH, 1), np.float32) * random.uniform(0, 3)
        patch = (patch + grain).clip(0, 255).astype(np.uint8)
        mask = view.mask if view.part is None else view.part
        mask = np.zeros_like(patch[..., 0]) if mask is None else cut_patch(mask, region, PATCH)
        rough, box = (
            np.r_[box[:2] - region[:2], box[2:]] / np.tile(step, 2)
            for box in (rough, np.r_[view.box[:2], size])
        )
        return Example(patch, rough, box, mask)


def _affine(image: np.ndarray, matrix: np.ndarray, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    return cv2.warpAffine(image, matrix, (SIDE, SIDE), borderMode=border)


def _paste(ground: np.ndarray, view: View, tint: np.ndarray) -> np.ndarray:
    alpha = cv2.blur(view.mask, (3, 3)) / np.float32(255)
    return cv2.blendLinear(cv2.transform(view.image, tint), ground, alpha, 1 - alpha)


def _shade(ground: np.ndarray, view: View, slant: np.ndarray) -> np.ndarray:
    """A shadow cast from the object's foot, which is no part of it."""
    if not slant.any():
        return ground
    foot = view.box[1] + view.box[3] / 2
    matrix = np.array(
        [[1, slant[0], -slant[0] * foot], [0, slant[1] / 2, foot * (1 - slant[1] / 2)]]
    )
    return _paste(ground, View(ground, view.box, _affine(view.mask, matrix)), 0.55 * np.eye(3, 4))
