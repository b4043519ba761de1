"""What a calibration hands to `init`."""

from typing import NamedTuple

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
