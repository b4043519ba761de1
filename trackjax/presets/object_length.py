"""A quick, rough measure of a video's objects, for a tracker that needs no more than that."""

import numpy as np

from trackjax.io.frames import FrameSource, resize
from trackjax.multi.examples.blobs import find_blobs
from trackjax.multi.scene import camera, sampling
from trackjax.multi.scene.background import estimate_background
from trackjax.multi.settings import Spec

_PIXELS, _SAMPLES, _FEWEST_BLOBS, _MOST_BLOBS = 80_000, 12, 6, 300


def typical_length(source: FrameSource, frames: slice) -> int | None:
    """The longer side of a typical moving blob in source pixels, or None if there are too few."""
    scale = sampling.scale_for(_PIXELS, source)
    drawn = source.sample(_SAMPLES, frames, lambda image: resize(image, scale))
    try:
        samples, overlapping = sampling.steady(drawn, Spec())
    except camera.TravellingCamera:
        return None
    scene = estimate_background(samples.images, samples.valid, Spec.threshold)
    blobs = [
        blob
        for sample, mask in enumerate(scene.foreground)
        for blob in find_blobs(sample, mask, scene.differences[sample], _MOST_BLOBS)
    ]
    if len(blobs) < _FEWEST_BLOBS or not overlapping:
        return None
    # Specks are many, but hold little of the area.
    areas = np.array([blob.area for blob in blobs])
    least = np.quantile(areas, 0.5, weights=areas, method="inverted_cdf") / 8
    return round(np.median([max(blob.mask.shape) for blob in blobs if blob.area > least]) / scale)
