"""What the tests of the readers share."""

import numpy as np

from trackjax.io.frames import open_frames

VOLUMES = np.random.default_rng(0).integers(0, 255, (6, 5, 2, 9, 11), np.uint8)
"""Time, depth, channel, height and width."""


def planes(source, **options):
    return np.stack([frame.image[..., 0] for frame in open_frames(source, **options).read()])


def times(source):
    return [frame.time for frame in source.read()]
