"""What a calibration hands to `init`."""

from typing import NamedTuple, Self

import numpy as np
from jax.typing import ArrayLike

from trackjax.multi.detector.blocks import canvas_of, to_canvas


class Start(NamedTuple):
    """All at the working resolution."""

    background: ArrayLike
    known: ArrayLike
    """False if the first frame is to serve as the background."""
    boxes: ArrayLike
    """x, y, width and height of the objects that the user marked."""
    regions: ArrayLike
    """A label image, 0 where nothing is tracked."""
    size: ArrayLike | None = None
    """The frames' width and height, if they and these images are padded to a canvas."""

    @classmethod
    def on_canvas(
        cls, background: np.ndarray, known: bool, boxes: np.ndarray, regions: np.ndarray
    ) -> Self:
        """With both images padded. The `regions` have the frames' own size."""
        size = np.array(regions.shape[::-1], np.int32)
        spare = np.subtract(canvas_of(regions.shape), regions.shape)
        regions = np.pad(regions, [(0, spare[0]), (0, spare[1])], "edge")
        return cls(to_canvas(background), np.bool_(known), np.float32(boxes), regions, size)

    def unpadded(self, image: ArrayLike) -> np.ndarray:
        """The part of the background or the regions that the frames cover."""
        width, height = (None, None) if self.size is None else np.asarray(self.size)
        return np.asarray(image)[:height, :width]
