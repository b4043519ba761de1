"""What either preset says about one frame."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float


class Estimate(NamedTuple):
    """Where the target is. While it is lost, the box keeps its size and stays in the frame."""

    box: Float[Array, "4"]
    """x, y, width and height."""
    confidence: Float[Array, ""]
    """From 0 to 1."""
    found: Bool[Array, ""]
