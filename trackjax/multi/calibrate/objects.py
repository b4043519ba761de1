"""Telling a video's objects from its background, before any network is trained."""

import dataclasses

import cv2
import numpy as np

from trackjax.multi.calibrate import background as scene
from trackjax.multi.calibrate.background import Background
from trackjax.multi.calibrate.blobs import find_blobs, typical_size
from trackjax.multi.calibrate.sampling import Samples

_MOST_CLUTTER = 0.27
"""Ground is plain if less than this share of it stands out."""
_CONFINED, _FLICKERING, _ROAMING = 4.0, 0.7, 0.25
"""A display stays within so many times its own area, and switches so often for each sample that
it is on. It is ignored if this share of the foreground is elsewhere."""


def separate(
    samples: Samples, threshold: float, ignored: np.ndarray, moving_only: bool
) -> Background:
    """The background, without what moves and, on plain ground, without what rests or stirs.

    Unless `moving_only`, what stands out on plain ground counts when nothing changes at all.
    """
    background = scene.estimate_background(*samples, threshold, ignored)
    if scene.clutter(background) > _MOST_CLUTTER:
        background = scene.repair_ghosts(dataclasses.replace(background, plain=False))
        return _without_displays(background)
    return _lift_stand_outs(scene.lift_lingerers(_without_displays(background)), moving_only)


def _without_displays(background: Background) -> Background:
    """Ignores what flickers in one place while other things travel, such as a burnt-in clock."""
    on = background.differences[:, ::2, ::2] > max(background.limit, 0.3 * background.contrast)
    time_on, switches = on.sum(0, dtype=np.uint8), (on[1:] != on[:-1]).sum(0, dtype=np.uint8)
    reach = max(on.shape[1:]) // 50 * 2 + 1
    ever_on = cv2.dilate(np.minimum(time_on, 1), np.ones((reach, reach)))
    count, places = cv2.connectedComponents(ever_on)
    tallies = time_on > 0, time_on, switches
    visited, shown, switched = (np.bincount(places.ravel(), t.ravel(), count) for t in tallies)
    confined = visited * len(on) < _CONFINED * shown
    displays = confined & (switched > _FLICKERING * shown)
    if not displays.any() or shown[~confined].sum() < _ROAMING * shown.sum():
        return background
    ignored = displays[places.astype(int)].view(np.uint8)
    ignored = cv2.resize(ignored, background.ignored.shape[::-1]) > 0
    return dataclasses.replace(background, ignored=background.ignored | ignored)


def _lift_stand_outs(background: Background, moving_only: bool) -> Background:
    """Takes stand-outs for objects if most change is at their edges, as when cells hardly move."""
    ground = scene.smooth_ground(background.image)
    still = Background(ground, background.image[None], background.threshold, background.ignored)
    stand_outs = [each for each in find_blobs(still) if each.fill > 0.5]
    changes = (background.differences * background.foreground).sum(0, dtype=np.float32) ** 2
    if not stand_outs or (moving_only and not find_blobs(background)):
        return background
    size, mask = typical_size(stand_outs), np.zeros(changes.shape, np.uint8)
    for blob in stand_outs:
        mask[blob.window] |= blob.mask & (blob.area > size**2 / 9)
    mask = cv2.dilate(mask, np.ones((3, 3)), iterations=int(size / 8) + 2) > 0
    if find_blobs(background) and changes[mask].sum() < 0.7 * changes.sum():
        return background
    return background.with_image(np.where(mask[..., None], ground, background.image))
