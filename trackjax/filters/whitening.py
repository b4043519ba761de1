"""What is done to an image before a bank is applied to it (Stamatescu et al., section 3.1)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, UInt8

from trackjax.filters.fourier import map_transform
from trackjax.shapes import require_shape

LUMA = (0.299, 0.587, 0.114)
"""The weights of red, green and blue in grey (ITU-R BT.601)."""
CUTOFF = 0.4
"""Where Olshausen and Field's gain rolls off, in cycles per pixel."""
MARGIN = 16
"""Pixels mirrored round the image, so that the FFT does not join opposite borders in an edge."""
RMS_FLOOR = 0.01
"""In grey levels of 255. It is below the noise of 8 bits, so only a blank image meets it."""
RGB_MEAN, RGB_DEVIATION = 118.380948, 61.896913
"""OverFeat's input scaling, which brings natural images to about unit variance."""


def whiten(grey: Float[Array, "height width"]) -> Float[Array, "height width"]:
    """Flattens a natural image's spectrum with the gain `f exp(-(f / 0.4)^4)`."""
    height, width = grey.shape
    rows, columns = (scipy.fft.next_fast_len(side + 2 * MARGIN, real=True) for side in grey.shape)
    padding = (MARGIN, rows - height - MARGIN), (MARGIN, columns - width - MARGIN)
    frequency = np.hypot(np.fft.rfftfreq(columns)[:, None], np.fft.fftfreq(rows))
    gain = jnp.asarray(frequency * np.exp(-((frequency / CUTOFF) ** 4)), jnp.float32)
    spectra = map_transform(jnp.fft.rfft, columns, jnp.pad(grey, padding, "symmetric"))
    spectra = map_transform(lambda x, g: jnp.fft.ifft(jnp.fft.fft(x) * g), rows, spectra.T, gain).T
    white = map_transform(lambda row: jnp.fft.irfft(row, columns), columns, spectra)
    return white[MARGIN : MARGIN + height, MARGIN : MARGIN + width]


def normalise(image: Float[Array, "height width"]) -> Float[Array, "height width"]:
    """Subtracts the mean and divides by the rms. A blank image gives zeros."""
    centred = image - image.mean()
    return centred / jnp.maximum(jnp.sqrt((centred**2).mean()), RMS_FLOOR)


@functools.partial(jax.jit, static_argnames="channels")
def preprocess(
    image: UInt8[Array, "height width 3"], channels: int = 1
) -> Float[Array, "height width channels"]:
    """An RGB image, from 0 to 255, as the input of a bank with this many `channels`.

    For a grey bank it is whitened and normalised, and for an RGB bank only rescaled.
    """
    require_shape("an RGB image", image, "height", "width", 3)
    if channels == 3:
        return (image.astype(jnp.float32) - RGB_MEAN) / RGB_DEVIATION
    # Whitening drops any offset, and without the first pixel a blank image is exactly zero.
    planes = [image[..., c].astype(jnp.float32) - image[0, 0, c] for c in range(3)]
    grey = LUMA[0] * planes[0] + LUMA[1] * planes[1] + LUMA[2] * planes[2]
    return normalise(whiten(grey))[..., None]
