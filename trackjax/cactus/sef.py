"""The Shape Estimating Filter: one subtracker's position, velocity and shape, on grids.

This is a reconstruction of Wong and Kearney's filter; docs/methods/cactus.md gives the equations.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.cactus.settings import Hparams, Spec
from trackjax.errors import InputError
from trackjax.geometry import windows
from trackjax.geometry.moments import TINY, moments, normalise, offsets, oriented_box, power
from trackjax.geometry.slopes import ratio
from trackjax.output import Output, one_object
from trackjax.shapes import require_shape

Scalar = float | Float[Array, ""]

UNCLAIMED_POSITION = 1e-6
"""The claim on each position that belongs to no SEF."""
_CORE_SHARPNESS = 16
_LEAST_LIKELIHOOD = 1e-6  # above the FFT's rounding, which must not decide anything
_LEAST_PEAK = 1e-9  # likewise: a blank window's evidence is rounding, and has no peak to raise


class Sef(NamedTuple):
    """Each grid is a distribution, centred on `centre` (or, for velocity, on standing still)."""

    centre: Int[Array, "2"]
    position: Float[Array, "moves moves"]
    velocity: Float[Array, "moves moves"]
    shape: Float[Array, "extent extent"]

    @property
    def window(self) -> int:
        """The side of the patch that the shape can reach in one move."""
        return self.shape.shape[-1] + self.position.shape[-1] - 1


class Contest(NamedTuple):
    """One SEF's prediction, and its shares of what any others predict too."""

    predicted: Sef
    expected: Float[Array, "window window"]
    """The predicted image, I_p."""
    ownership: Float[Array, "window window"]
    """Its share of each cell, beta."""
    share: Float[Array, "moves moves"]
    """Its share of each position, C."""


def init(
    hparams: Hparams,
    centre: Any,
    shape_radius: int = Spec.shape_radius,
    max_speed: int = Spec.max_speed,
) -> Sef:
    """A SEF at rest, with a round shape, on the cell of a detection map that holds `centre` (x, y).

    Its shape may reach `shape_radius` cells from its centre, and it may move `max_speed` a frame.
    """
    require_shape("a SEF's centre", centre, 2)
    if min(shape_radius, max_speed) < 1:
        raise InputError("a SEF's shape_radius and max_speed must be at least 1")
    still = gaussian(2 * max_speed + 1, 1.0)
    shape = gaussian(2 * shape_radius + 1, hparams.first_shape_sigma)
    return Sef(jnp.asarray(centre).astype(jnp.int32), still, still, shape)


def step(hparams: Hparams, state: Sef, image: Float[Array, "rows columns"]) -> tuple[Sef, Output]:
    """Advances a lone SEF by one frame. `image` is a detection map: 1 on objects, and 0 off them.

    The output's box is in the map's cells. Its confidence is the mean of the map under the learned
    shape, and its mask is that shape with a peak of 1, round the box's centre.
    """
    require_shape("a lone SEF's centre", state.centre, 2)
    require_shape("a detection map", image, "rows", "columns")
    predicted = predict(state, hparams.acceleration_sigma, hparams.deformation_sigma)
    expected = predicted_image(predicted)
    ownership = expected / (expected + hparams.unclaimed)
    share = predicted.position / (predicted.position + UNCLAIMED_POSITION)
    contest = Contest(predicted, expected, ownership, share)
    return correct(hparams, state, contest, cut_window(state, image), image.shape)


def correct(
    hparams: Hparams,
    previous: Sef,
    contest: Contest,
    image: Float[Array, "window window"],
    grid: tuple[int, ...],
) -> tuple[Sef, Output]:
    """The posterior, given the detection map in the SEF's window. `grid` is the whole map's shape.

    The output is that of `step`.
    """
    predicted, _, ownership, share = contest
    moves, extent = len(predicted.position), len(predicted.shape)
    # A map of likelihood ratios is near one half where it knows nothing, which would drown objects.
    mean = image.sum() / in_frame(predicted.centre, len(image), grid).sum()
    excess = jax.nn.relu(image - hparams.evidence_offset * mean)
    evidence = ownership * power(excess, hparams.evidence_power)

    measured = measure_position(predicted, evidence, share, hparams.position_sharpness)
    position = normalise(measured * predicted.position) * in_frame(predicted.centre, moves, grid)
    move = peak_offset(position)
    velocity = update_velocity(previous, predicted, measured, hparams.velocity_floor)

    # One cut of both is quicker on a CPU than two.
    seen, owned = windows.cut(jnp.stack([evidence, ownership * image]), move + moves // 2, extent)
    shape = update_shape(
        predicted.shape, seen, hparams.shape_memory, hparams.shape_gain, hparams.shape_floor
    )
    middle, covariance = core_moments(shape, hparams.box_threshold)
    centre = predicted.centre + move
    box = oriented_box(centre + middle + 0.5, covariance, hparams.box_sigmas)
    confidence = (shape * owned).sum()

    # Keep the shape in the middle of its grid, or it drifts off an edge.
    last_cell = jnp.array(grid[::-1]) - 1
    drift = jnp.clip(centre + jnp.round(middle).astype(jnp.int32), 0, last_cell) - centre
    position = normalise(windows.recentre(position, move))
    shape = normalise(windows.recentre(shape, drift))
    output = one_object(box, confidence)._replace(mask=to_peak(shape))
    return Sef(centre + drift, position, velocity, shape), output


def cut_window(sef: Sef, image: Float[Array, "rows columns"]) -> Float[Array, "window window"]:
    """The part of a detection map that a SEF sees, with zeros beyond the map's edge."""
    padded = windows.pad(jnp.asarray(image, jnp.float32), sef.window)
    return windows.cut(padded, sef.centre, sef.window)


def in_frame(centre: Int[Array, "2"], size: int, grid: tuple[int, ...]) -> Bool[Array, "size size"]:
    """Which cells of the window round `centre` (x, y) lie in a map whose shape is `grid`."""
    x, y = centre[:, None] + offsets(size)
    return ((y >= 0) & (y < grid[0]))[:, None] & (x >= 0) & (x < grid[1])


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
    return convolve(predicted.shape, predicted.position, predicted.window)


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


def core_moments(
    shape: Float[Array, "extent extent"], threshold: Scalar
) -> tuple[Float[Array, "2"], Float[Array, "2 2"]]:
    """The mean (x, y) and covariance of the part of a shape above `threshold` times its peak."""
    # A steep slope, since a step would hide from the gradient that the core grows and shrinks.
    height = to_peak(shape) ** _CORE_SHARPNESS
    core = shape * ratio(height, height + threshold**_CORE_SHARPNESS + TINY)
    _, mean, covariance = moments(core, offsets(len(shape)), offsets(len(shape)))
    return mean, covariance + jnp.eye(2) / 12  # a cell is a square, not a point
