"""A quick, rough measure of a video's objects, for a tracker that needs no more than that."""

import numpy as np

from trackjax.io.frames import FrameSource, resize
from trackjax.multi.calibrate import camera, sampling
from trackjax.multi.calibrate.blobs import find_blobs, typical_size
from trackjax.multi.calibrate.objects import separate
from trackjax.multi.settings import Spec

_PIXELS, _SAMPLES, _FEWEST_BLOBS = 80_000, 12, 6


def typical_length(source: FrameSource, frames: slice) -> int | None:
    """The longer side of a typical blob in source pixels, or None if too few can be told apart."""
    scale = sampling.scale_for(_PIXELS, source)
    images = [frame.image for frame in source.sample(_SAMPLES, frames, lambda i: resize(i, scale))]
    try:
        samples, overlapping = sampling.steady(images, Spec())
    except camera.TravellingCamera:
        return None
    blobs = find_blobs(separate(samples, Spec.threshold, moving_only=False))
    if len(blobs) < _FEWEST_BLOBS or not overlapping:
        return None
    least = typical_size(blobs) ** 2 / 4
    return round(np.median([max(blob.mask.shape) for blob in blobs if blob.area > least]) / scale)
