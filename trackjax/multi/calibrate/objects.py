"""Telling a video's objects from its background, before any network is trained."""

import dataclasses
import itertools

import cv2
import numpy as np
from jaxtyping import Bool

from trackjax.multi.calibrate import background as scene
from trackjax.multi.calibrate.background import Background
from trackjax.multi.calibrate.blobs import find_blobs
from trackjax.multi.calibrate.sampling import Samples

_MOST_CLUTTER = 0.27
"""Ground is plain if less than this share of it stands out."""
_CONFINED, _FLICKERING, _ROAMING = 4.0, 0.7, 0.25
"""A display stays within so many times its own area, and switches so often for each sample that
it is on. It is ignored if this share of the foreground is elsewhere."""
_THIN = 0.85
"""Its strokes are thinner than this share of what travels."""
_SLUGGISH, _STIRRING = 0.6, 0.25
"""Objects hardly move if this share of all change is at what stands out. Each such thing is then
one of them, if it changes by this share of what is usual for them."""


def separate(samples: Samples, threshold: float, moving_only: bool) -> Background:
    """The background, without what moves and, on plain ground, without what rests or stirs.

    Unless `moving_only`, what stands out on plain ground counts when nothing changes at all.
    """
    background = scene.estimate_background(*samples, threshold)
    if scene.clutter(background) > _MOST_CLUTTER:
        background = scene.repair_ghosts(dataclasses.replace(background, plain=False))
        return _without_displays(background)
    background = _without_displays(background)
    lifted = scene.lift_lingerers(background)
    resting = _stand_outs(background, moving_only)[..., None]
    return lifted.with_image(np.where(resting, background.ground, lifted.image))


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
    # An animal that paces on the spot also flickers, but it is as stout as those that travel.
    inwards = [cv2.distanceTransform(each.astype(np.uint8), cv2.DIST_L2, 3) for each in on]
    depth = np.zeros(count, np.float32)
    np.maximum.at(depth, places.ravel().astype(int), np.max(inwards, 0).ravel())
    displays &= depth < _THIN * depth[~confined].max()
    ignored = displays[places.astype(int)].view(np.uint8)
    ignored = cv2.resize(ignored, background.ignored.shape[::-1]) > 0
    return dataclasses.replace(background, ignored=ignored)


def _stand_outs(background: Background, moving_only: bool) -> Bool[np.ndarray, "height width"]:
    """What stands out and stirs, if most of the change is at such things, as when cells creep."""
    ground = background.ground
    still = Background(ground, background.image[None], background.threshold, background.ignored)
    blobs = [blob for blob in find_blobs(still, clear=0) if blob.fill > 0.5]
    mask, moved = np.zeros(ground.shape[:2], np.uint8), bool(find_blobs(background))
    if not blobs or (moving_only and not moved):
        return mask > 0
    # Noise is taken off, so that a still speck has no change at all.
    changes = cv2.subtract(background.differences.max(0), np.uint8(2 * background.noise) + 0 * mask)
    changes = changes * ~background.ignored
    change, mass = (
        np.array([image[blob.window][blob.mask].sum(dtype=float) for blob in blobs])
        for image in (changes, still.differences[0])
    )
    weights, sizes = change if moved else mass, np.sqrt([blob.area for blob in blobs])
    size, stirring = (
        np.quantile(values, 0.5, weights=weights + 1e-6, method="inverted_cdf")
        for values in (sizes, change / mass)
    )
    kept = (sizes > size / 3) & (change / mass >= _STIRRING * stirring * moved)
    for blob in itertools.compress(blobs, kept):
        mask[blob.window] |= blob.mask
    grown = cv2.dilate(mask, np.ones((3, 3)), iterations=int(size / 8) + 2)
    energy = (background.differences * background.foreground).sum(0, dtype=np.float32)
    near = cv2.dilate(grown, np.ones((3, 3)), iterations=int(size / 4)) > 0
    return (grown > 0) & (not moved or energy[near].sum() > _SLUGGISH * energy.sum())
