"""The patches that a CRBM learns from. They are cut once, in NumPy, from frames of any size."""

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter

from trackjax.errors import InputError
from trackjax.shapes import require_shape


def draw_patches(
    random: np.random.Generator, image: Float[np.ndarray, "height width"], count: int, side: int
) -> Float[np.ndarray, "count side side"]:
    """`count` random squares of a pre-processed grey image, of `side` pixels; none if it is blank.

    Each has zero mean and unit rms. A place is drawn in proportion to its patch's rms, so that the
    noise of an empty sky is seldom raised to full contrast.
    """
    require_shape("a pre-processed grey image", image, "height", "width")
    if min(image.shape) < side:
        raise InputError(f"an image of shape {image.shape} is smaller than a patch of {side} px")
    windows = sliding_window_view(image, (side, side))
    rows, columns = windows.shape[:2]
    power = uniform_filter(np.square(image, dtype=float), side, origin=-(side // 2))
    rms = np.sqrt(power[:rows, :columns].clip(0)).ravel()
    if not rms.any():
        return np.empty((0, side, side), image.dtype)
    patches = windows[np.divmod(random.choice(rms.size, count, p=rms / rms.sum()), columns)]
    patches = patches[patches.std((1, 2)) > 0]
    return (patches - patches.mean((1, 2), keepdims=True)) / patches.std((1, 2), keepdims=True)
