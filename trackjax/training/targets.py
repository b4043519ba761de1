"""Two views of a target to pre-train on: an annotated object, a box on anything, or a cut-out."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from trackjax.gated.pretraining import PATCH_CONTEXT
from trackjax.io.training_videos import Patches

Patch = UInt8[np.ndarray, "size size 3"]
_CORNERS = 9


def draw_targets(
    videos: Sequence[Patches], count: int, made_up: float, random: np.random.Generator
) -> tuple[UInt8[np.ndarray, "count 2 size size 3"], Bool[np.ndarray, " count"]]:
    """Each target's views, and whether it is an object, with an outline that fits its box.

    Of the share that is `made_up`, half are boxes on anything, and half are cut out and pasted.
    """
    kinds = random.choice(3, count, p=[1 - made_up, made_up / 2, made_up / 2])
    targets = []
    for kind in kinds:
        views = (_annotated, _anything, _pasted)[kind](videos, random)
        # Shuffled colours keep the network from learning these few scenes by heart.
        pair = np.stack([_degrade(view, random) for view in views])[..., random.permutation(3)]
        targets.append(pair[:, :, :: random.choice([1, -1])])
    return np.stack(targets), kinds != 1


def _annotated(videos: Sequence[Patches], random: np.random.Generator) -> list[Patch]:
    video = videos[int(random.integers(len(videos)))]
    frames = random.choice(video.objects[random.integers(len(video.objects))], 2)
    return [_warp(video[frame], _distortion(0.08, random)) for frame in frames]


def _anything(videos: Sequence[Patches], random: np.random.Generator) -> list[Patch]:
    patch = _scenery(videos, random)
    return [_warp(patch, _distortion(0.2, random)) for _ in range(2)]


def _pasted(videos: Sequence[Patches], random: np.random.Generator) -> list[Patch]:
    """A polygon of one scene, which turns and bends, over another scene, which moves."""
    texture, ground = _scenery(videos, random), _scenery(videos, random)
    side = len(texture) / PATCH_CONTEXT
    angles = (np.arange(_CORNERS) + random.random(_CORNERS)) * 2 * np.pi / _CORNERS
    outline = np.c_[np.cos(angles), np.sin(angles)] * random.uniform(0.25, 0.6, (_CORNERS, 1))
    views = []
    for _ in range(2):
        turn = _distortion(0.35, random)
        corners = (outline + random.normal(0, 0.04, outline.shape)) @ turn.T
        extent = np.ptp(corners, axis=0)
        middle = corners.min(0) + extent / 2
        mask = np.zeros(texture.shape[:2], np.float32)
        pixels = (corners - middle) / extent * side + len(mask) / 2
        cv2.fillPoly(mask, [pixels.astype(np.int32)], (1,))
        cv2.blur(mask, (3, 3), mask)
        front = _warp(texture, turn / extent[:, None], -middle / extent * side)
        back = _warp(ground, np.eye(2), random.normal(0, side, 2))
        views.append(cv2.blendLinear(front, back, mask, 1 - mask))
    return views


def _scenery(videos: Sequence[Patches], random: np.random.Generator) -> Patch:
    video = videos[int(random.integers(len(videos)))]
    return video[random.choice(video.scenery)]


def _distortion(angle_sigma: float, random: np.random.Generator) -> Float[np.ndarray, "2 2"]:
    angle = random.normal(0, angle_sigma)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return turn + random.normal(0, angle_sigma / 4, (2, 2))


def _warp(patch: Patch, matrix: np.ndarray, shift: np.ndarray | float = 0.0) -> Patch:
    middle = np.full(2, (len(patch) - 1) / 2)
    affine = np.c_[matrix, middle + shift - matrix @ middle]
    return cv2.warpAffine(patch, affine, patch.shape[:2], borderMode=cv2.BORDER_REFLECT)


def _degrade(patch: Patch, random: np.random.Generator) -> Patch:
    """Blur along each axis, as from motion or a small target, and a change of light."""
    blurred = cv2.blur(patch, random.choice([1, 1, 1, 3, 5], 2).tolist())
    return cv2.addWeighted(blurred, random.lognormal(0, 0.2), blurred, 0, random.normal(0, 10))
