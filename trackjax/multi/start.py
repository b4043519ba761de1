"""What a calibration hands to `init`."""

from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike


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

    def unpadded(self, image: ArrayLike) -> np.ndarray:
        """The part of the background or the regions that the frames cover."""
        width, height = (None, None) if self.size is None else np.asarray(self.size)
        return np.asarray(image)[:height, :width]
