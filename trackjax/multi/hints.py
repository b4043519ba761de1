"""What the user knows of a video, checked against its frames."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from trackjax.errors import InputError
from trackjax.interface import Options
from trackjax.io.checks import require_positive
from trackjax.io.frames import FrameSource
from trackjax.io.given.drawings import with_own_drawings
from trackjax.io.given.marks import NO_MARKS, Marks, read_marks
from trackjax.io.given.masks import read_mask, read_regions
from trackjax.multi.detector.files import Learned, as_learned
from trackjax.multi.settings import MOST_SLOTS

_COUNTS = ("objects", "objects_per_region")


class Hints(NamedTuple):
    """Lengths are in source pixels."""

    object_size: float | None
    boxes: Float[np.ndarray, "count 4"]
    """x, y, width and height of objects in the first frame."""
    regions: Int[np.ndarray, "height width"]
    """Arenas from 1, and 0 where nothing is tracked. It is a single 1 if everything is."""
    detector: Learned | None
    marks: Marks = NO_MARKS
    """Those of this video, in any of its frames."""

    def regions_at(self, shape: tuple[int, ...]) -> Int[np.ndarray, "rows columns"]:
        return cv2.resize(self.regions, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def read_hints(source: FrameSource, options: Options) -> Hints:
    own = with_own_drawings(options.own, source.sequence)
    size, counts = own.get("object_size"), {name: own[name] for name in _COUNTS if name in own}
    require_positive(object_size=size, **counts)
    for name, count in counts.items():
        if options.causal:
            raise InputError("a count of objects needs to look ahead, which a causal run cannot")
        if count > MOST_SLOTS or count % 1:
            raise InputError(f"{name} must be a whole number up to {MOST_SLOTS}")
        if "divide" in own:
            raise InputError(f"--{name} fixes the number of objects, which --divide lets grow")
    if len(counts) > 1:
        raise InputError("give --objects or --objects_per_region, not both")
    if "objects_per_region" in own and "regions" not in own:
        raise InputError("--objects_per_region needs --regions")
    if "detections" in own and ("detector" in own or options.weights is not None):
        raise InputError(
            "--detections takes the place of a detector, so of --detector and --filters"
        )
    if "marks" in own and "detections" in own:
        raise InputError("--marks teaches a detector, and --detections takes the place of one")
    if "marks" in own and options.causal:
        raise InputError("--marks may be in any frame, and a causal run cannot look ahead to them")
    if size and not 2 <= size <= max(source.width, source.height):
        raise InputError(
            f"object_size must be from 2 pixels to the frame's {source.width}x{source.height}, "
            f"not {size:g}"
        )
    detector = as_learned(own["detector"]) if "detector" in own else None
    if detector and ((size and not detector.bare) or options.weights is not None):
        raise InputError(
            "--object_size and --filters are for learning a detector, not for --detector"
        )
    regions = (
        read_regions(own["regions"], source.width, source.height) if "regions" in own else [[1]]
    )
    if "mask" in own:
        regions = regions * read_mask(own["mask"], source.width, source.height)
        if not np.any(regions):
            raise InputError("the mask leaves nothing of the regions")
    boxes = own.get("boxes", np.zeros((0, 4)))
    marks = read_marks(own.get("marks", NO_MARKS), source)
    return Hints(size, boxes, np.array(regions, np.int32), detector, marks)
