"""The Shape Estimating Filter: one subtracker's position, velocity and shape, on grids.

This is a reconstruction of Wong and Kearney's filter; docs/methods/cactus.md gives the equations.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.geometry.moments import normalise, offsets, power

Scalar = float | Float[Array, ""]

_LEAST_LIKELIHOOD = 1e-6  # above the FFT's rounding, which must not decide anything
_LEAST_PEAK = 1e-9  # likewise: a blank window's evidence is rounding, and has no peak to raise


class Sef(NamedTuple):
    """Each grid is a distribution, centred on `centre` (or, for velocity, on standing still)."""

    centre: Int[Array, "2"]
    position: Float[Array, "moves moves"]
    velocity: Float[Array, "moves moves"]
    shape: Float[Array, "extent extent"]


def gaussian(size: int, sigma: Scalar) -> Float[Array, "size size"]:
    """A round Gaussian distribution on the middle cell."""
    profile = jnp.exp(-0.5 * (offsets(size) / sigma) ** 2)
    return normalise(profile[:, None] * profile)


def blur(grid: Float[Array, "size size"], sigma: Scalar) -> Float[Array, "size size"]:
    """Convolves a distribution with a Gaussian prior, one axis at a time."""
    cells = offsets(grid.shape[0])
    spread = jnp.exp(-0.5 * ((cells[:, None] - cells) / (sigma + 1e-6)) ** 2)
    return normalise(jnp.einsum("ai,ij,bj->ab", spread, grid, spread, precision="highest"))


def convolve(first: Float[Array, "a a"], second: Float[Array, "b b"], size: int) -> Array:
    """The middle `size` cells of the convolution of two centred, non-negative grids."""
    period = (first.shape[0] + second.shape[0] + size) // 2  # just enough to keep wrap-around out
    period += -period % 4
    spectra = [jnp.fft.rfft2(grid, (period, period)) for grid in (first, second)]
    full = jnp.fft.irfft2(spectra[0] * spectra[1], (period, period))
    start = first.shape[0] // 2 + second.shape[0] // 2 - size // 2
    return jnp.maximum(full[start : start + size, start : start + size], 0)


def correlate(image: Float[Array, "a a"], template: Float[Array, "b b"], size: int) -> Array:
    """How well an odd-sized template matches at each of the middle `size` offsets."""
    return convolve(image, template[::-1, ::-1], size)


def predict(sef: Sef, acceleration: Scalar, deformation: Scalar) -> Sef:
    """V_p = V_s * A_0, X_p = X_s * V_p and S_p = S_s * R_0."""
    velocity = blur(sef.velocity, acceleration)
    position = normalise(convolve(sef.position, velocity, velocity.shape[0]))
    return Sef(sef.centre, position, velocity, blur(sef.shape, deformation))


def predicted_image(predicted: Sef) -> Float[Array, "window window"]:
    """I_p = S_p * X_p: where the object's cells are expected."""
    window = predicted.shape.shape[0] + predicted.position.shape[0] - 1
    return convolve(predicted.shape, predicted.position, window)


def to_peak(grid: Float[Array, "size size"]) -> Float[Array, "size size"]:
    """Scales a grid so that its largest value is 1."""
    return grid / (grid.max() + _LEAST_PEAK)


def peak_offset(grid: Float[Array, "size size"]) -> Int[Array, "2"]:
    """The (x, y) of the largest cell, from the middle one."""
    row, column = jnp.unravel_index(grid.argmax(), grid.shape)
    return jnp.stack([column, row]).astype(jnp.int32) - grid.shape[0] // 2


def measure_position(
    predicted: Sef,
    evidence: Float[Array, "window window"],
    share: Float[Array, "moves moves"],
    sharpness: Scalar,
) -> Float[Array, "moves moves"]:
    """X_m: the match of the predicted shape with the evidence, times this SEF's `share`, C."""
    match = correlate(evidence, predicted.shape, predicted.position.shape[0])
    return normalise(share * power(to_peak(match), sharpness) + _LEAST_LIKELIHOOD)


def update_velocity(
    previous: Sef, predicted: Sef, measured_position: Float[Array, "moves moves"], floor: Scalar
) -> Float[Array, "moves moves"]:
    """V_s = V_m V_p, where V_m is the displacement from the last position to the measured one."""
    measured = correlate(measured_position, previous.position, predicted.velocity.shape[0])
    posterior = normalise((measured + _LEAST_LIKELIHOOD) * predicted.velocity)
    return (1 - floor) * posterior + floor / posterior.size


def update_shape(
    predicted: Float[Array, "extent extent"],
    measured: Float[Array, "extent extent"],
    memory: Scalar,
    gain: Scalar,
    floor: Scalar,
) -> Float[Array, "extent extent"]:
    """S_s = S_p^memory (S_m + floor)^gain. Without the floor, shapes shrink to points."""
    return normalise(power(predicted, memory) * power(to_peak(measured) + floor, gain))
