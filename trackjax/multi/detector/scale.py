"""The resolution at which the detector works."""

import numpy as np

from trackjax.io.frames import FrameSource
from trackjax.multi.detector.footage import packing
from trackjax.multi.detector.network import OBJECT_SIZE
from trackjax.multi.examples.example import Example
from trackjax.multi.scene.background import Background
from trackjax.multi.scene.sampling import MOST_PIXELS

_LONGEST = 52
"""Working pixels along a long example, beyond which the network could not see it whole."""
_NEAREST = 1.4
"""The largest upright example has at most this many times the detector's size."""
_PACKED = 13
"""Working pixels across an example that others surround, to tell it from them."""
_ENLARGED_PIXELS = 300_000
"""Small objects are enlarged, by at most two, until the frame has this many pixels."""


def limit_scale(scale: float, source: FrameSource) -> float:
    """The scale, or less if the frames would be past the limit."""
    return min(scale, float(np.sqrt(MOST_PIXELS / (source.width * source.height))))


def round_scale(scale: float, source: FrameSource) -> float:
    """Working pixels in a source pixel, in steps, so that similar videos share a program."""
    most = np.clip(np.sqrt(_ENLARGED_PIXELS / (source.width * source.height)), 1, 2)
    return float(np.float32(limit_scale(min(2 ** (round(4 * np.log2(scale)) / 4), most), source)))


def working_scale(background: Background, examples: list[Example], upright: bool) -> float:
    """The scale that gives the examples the detector's size.

    It is less if they are very long, and more if they are narrow and packed together.
    """
    measures = np.log([[np.sqrt(example.area), example.length] for example in examples])
    # Between the small and the large, so that both are in reach when kinds differ.
    (small, _), (large, long) = np.exp(np.quantile(measures, [0.1, 0.9], axis=0))
    size = np.sqrt(small * large)
    if upright:  # far ones are outlined more often, but near ones must be seen whole
        size = max(size, np.exp(measures[:, 0].max()) / _NEAREST)
    packed = np.median([packing(background, each) * each.length / each.area for each in examples])
    return float(max(min(OBJECT_SIZE / size, _LONGEST / long), _PACKED * packed))
