"""The camera's motion between two frames, by phase correlation (Kuglin and Hines, 1975)."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, UInt8

from trackjax.single.peaks import summit

Spectrum = Complex[Array, "rows columns"]
_COLUMNS, _ROWS = 128, 80
_PEAK_SIGMA = 1.0  # cells; finer detail is mostly aliasing and noise


def phase_spectrum(
    image: UInt8[Array, "height width 3"], frame_size: Float[Array, "2"]
) -> Spectrum:
    """The phases of a grey thumbnail of the image's first `frame_size` columns and rows."""

    def lines(count: int, length: Array) -> Array:
        return ((jnp.arange(count) + 0.5) * length / count).astype(int)

    samples = image[lines(2 * _ROWS, frame_size[1])][:, lines(2 * _COLUMNS, frame_size[0])]
    red, green, blue = (samples[..., channel].astype(float) for channel in range(3))
    grey = red + green + blue
    grey = grey[::2, ::2] + grey[::2, 1::2] + grey[1::2, ::2] + grey[1::2, 1::2]
    taper = np.sqrt(np.outer(np.hanning(_ROWS), np.hanning(_COLUMNS)))
    spectrum = jnp.fft.rfft2((grey - grey.mean()) * taper)
    return spectrum / jnp.sqrt(spectrum.real**2 + spectrum.imag**2 + 1)


def measure_shift(
    before: Spectrum, after: Spectrum, frame_size: Float[Array, "2"]
) -> tuple[Float[Array, "2"], Float[Array, ""]]:
    """How far the scene moved, in pixels, and the share of its detail that moved so."""
    frequencies = np.hypot(np.fft.fftfreq(_ROWS)[:, None], np.fft.rfftfreq(_COLUMNS))
    low_pass = 2 * np.pi * _PEAK_SIGMA**2 * np.exp(-2 * (np.pi * _PEAK_SIGMA * frequencies) ** 2)
    correlation = jnp.fft.fftshift(jnp.fft.irfft2(after * before.conj() * low_pass))
    place, agreement = summit(correlation)
    return (place / jnp.array([_COLUMNS, _ROWS]) - 0.5) * frame_size, agreement
