"""CACTuS-FL as published: a fixed grid of SEFs that compete to track everything, clutter too."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from trackjax.cactus import detection, histograms, sef
from trackjax.cactus.competition import compete
from trackjax.cactus.sef import Sef
from trackjax.filters.bank import FilterBank, respond
from trackjax.frame import Frame
from trackjax.geometry import windows
from trackjax.geometry.moments import moments, normalise, offsets, oriented_box


@dataclasses.dataclass(frozen=True)
class Spec:
    """What fixes the shapes of arrays. Lengths are in cells, which are `stride` pixels wide."""

    columns: int = 14
    """Subtrackers across the first frame."""
    rows: int = 8
    """Subtrackers down the first frame."""
    stride: int = 4
    """Pixels between the samples of a feature map."""
    max_speed: int = 4
    """The furthest that a subtracker moves in a frame."""
    shape_radius: int = 11
    """The furthest that a shape reaches from its centre."""
    bins: int = 16
    """Bins in each feature's histogram."""
    chosen_features: int = 6
    """How many features make up a detection map."""
    features: Callable[[FilterBank, Array, int], Array] = respond
    """Maps (bank, image, stride) to feature maps of shape (rows, columns, features)."""

    @property
    def window(self) -> int:
        """The side of the patch that one subtracker sees."""
        return 2 * (self.shape_radius + self.max_speed) + 1


class Hparams(NamedTuple):
    """Traced numbers. The paper gives none of them; docs/cactus.md says why each is there."""

    bin_knee: float = 1.0
    """Half of the bins lie within this many standard deviations of a feature's mean."""
    histogram_floor: float = 0.01
    """Share of each histogram that is spread evenly."""
    target_memory: float = 0.9
    """Power of the past in the learned target distribution."""
    first_shape_sigma: float = 5.0
    """Size of the round shape that every subtracker starts with."""
    acceleration_sigma: float = 0.5
    """The prior on change of velocity, A_0."""
    deformation_sigma: float = 0.6
    """The prior on change of shape, R_0."""
    unclaimed: float = 4e-5
    """The claim on each cell that belongs to no subtracker."""
    position_sharpness: float = 10.0
    """Power of the measured position."""
    velocity_floor: float = 0.001
    """Share of the velocity distribution that is spread evenly."""
    shape_memory: float = 0.76
    """Power of the predicted shape in the posterior."""
    shape_gain: float = 0.3
    """Power of the measured shape in the posterior."""
    shape_floor: float = 0.2
    """Added to the measured shape, whose peak is 1."""
    box_threshold: float = 0.3
    """Boxes come from the part of a shape above this share of its peak."""
    box_sigmas: float = 2.0
    """A box reaches this many standard deviations to each side."""


class Subtracker(NamedTuple):
    sef: Sef
    target: Float[Array, "features bins"]
    """The learned target distributions, F_s."""


class Output(NamedTuple):
    """One subtracker's result; `step` stacks them."""

    box: Float[Array, "5"]
    """cx, cy, width, height and degrees, in pixels."""
    confidence: Float[Array, ""]
    """The mean of the owned detection map under the learned shape."""
    mask: Float[Array, "extent extent"]
    """The learned shape with a peak of 1, in cells round the box's centre."""


def init(spec: Spec, hparams: Hparams, weights: FilterBank, key: Array, frame: Frame) -> Subtracker:
    """Subtrackers at rest on a regular grid. Nothing is random, so `key` is unused."""
    height, width, features = jax.eval_shape(lambda: observe(spec, hparams, weights, frame)).shape
    x = (2 * jnp.arange(spec.columns) + 1) * width // (2 * spec.columns)
    y = (2 * jnp.arange(spec.rows) + 1) * height // (2 * spec.rows)
    still = sef.gaussian(2 * spec.max_speed + 1, 1.0)
    shape = sef.gaussian(2 * spec.shape_radius + 1, hparams.first_shape_sigma)
    target = normalise(jnp.ones((features, spec.bins)), -1)
    centres = jnp.stack(jnp.meshgrid(x, y), -1).reshape(-1, 2)
    return jax.vmap(lambda centre: Subtracker(Sef(centre, still, still, shape), target))(centres)


def step(
    spec: Spec, hparams: Hparams, weights: FilterBank, state: Subtracker, frame: Frame
) -> tuple[Subtracker, Output]:
    """Advances every subtracker by one frame."""
    return update(spec, hparams, state, observe(spec, hparams, weights, frame))


def observe(
    spec: Spec, hparams: Hparams, weights: FilterBank, frame: Frame
) -> UInt8[Array, "height width features"]:
    """The work on the whole frame: feature maps, as bin numbers."""
    responses = spec.features(weights, frame.image, spec.stride)
    return detection.quantise(responses, spec.bins, hparams.bin_knee)


def update(
    spec: Spec, hparams: Hparams, state: Subtracker, binned: UInt8[Array, "height width features"]
) -> tuple[Subtracker, Output]:
    """Predicts, competes, then measures and corrects each subtracker in its own window."""
    grid = (binned.shape[0], binned.shape[1])
    predicted = jax.vmap(sef.predict, (0, None, None))(
        state.sef, hparams.acceleration_sigma, hparams.deformation_sigma
    )
    expected = jax.vmap(sef.predicted_image)(predicted)
    ownership = compete(expected, predicted.centre, grid, hparams.unclaimed)
    share = compete(predicted.position, predicted.centre, grid, 1e-6)
    correct = jax.vmap(_correct, (None, None, None, None, 0, 0, 0, 0, 0))
    packed = histograms.pack_frame(binned, spec.bins, spec.window)
    size = jnp.array(grid[::-1])
    return correct(spec, hparams, packed, size, state, predicted, expected, ownership, share)


def _correct(
    spec: Spec,
    hparams: Hparams,
    packed: histograms.Packed,
    grid: Int[Array, "2"],
    previous: Subtracker,
    predicted: Sef,
    expected: Float[Array, "window window"],
    ownership: Float[Array, "window window"],
    share: Float[Array, "moves moves"],
) -> tuple[Subtracker, Output]:
    visible = _in_frame(predicted.centre, spec.window, grid)
    found = detection.detect(
        histograms.cut_window(packed, predicted.centre, spec.window),
        sef.to_peak(expected),
        visible,
        previous.target,
        spec.chosen_features,
        hparams.histogram_floor,
    )
    # The map is near one half where it knows nothing, which would drown the object.
    evidence = ownership * jnp.maximum(found.image - found.image.sum() / visible.sum(), 0) ** 2

    measured = sef.measure_position(predicted, evidence, share, hparams.position_sharpness)
    allowed = _in_frame(predicted.centre, measured.shape[0], grid)
    position = normalise(measured * predicted.position) * allowed
    move = sef.peak_offset(position)
    velocity = sef.update_velocity(previous.sef, predicted, measured, hparams.velocity_floor)

    extent = predicted.shape.shape[0]
    seen, detected = windows.cut(
        jnp.stack([evidence, ownership * found.image]), move + spec.max_speed, extent
    )
    shape = sef.update_shape(
        predicted.shape, seen, hparams.shape_memory, hparams.shape_gain, hparams.shape_floor
    )
    core = jnp.where(sef.to_peak(shape) > hparams.box_threshold, shape, 0)
    _, mean, covariance = moments(core, offsets(extent), offsets(extent))
    centre = predicted.centre + move
    box = oriented_box(
        (centre + mean + 0.5) * spec.stride,
        (covariance + jnp.eye(2) / 12) * spec.stride**2,  # a cell is a square, not a point
        hparams.box_sigmas,
    )

    # Keep the shape in the middle of its grid, or it drifts off an edge.
    drift = jnp.clip(centre + jnp.round(mean).astype(jnp.int32), 0, grid - 1) - centre
    posterior = Sef(
        centre + drift,
        normalise(windows.recentre(position, move)),
        velocity,
        normalise(windows.recentre(shape, drift)),
    )
    target = detection.learn_target(previous.target, found.target, hparams.target_memory)
    return Subtracker(posterior, target), Output(
        box, (shape * detected).sum(), sef.to_peak(posterior.shape)
    )


def _in_frame(centre: Int[Array, "2"], size: int, grid: Int[Array, "2"]) -> Bool[Array, "_ _"]:
    cells = centre[:, None] + offsets(size)
    x, y = (cells >= 0) & (cells < grid[:, None])
    return y[:, None] & x
