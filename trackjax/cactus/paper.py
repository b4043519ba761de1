"""CACTuS-FL as published: a fixed grid of SEFs that compete to track everything, clutter too."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.cactus import bit_counts, detection, sef
from trackjax.cactus.competition import compete
from trackjax.cactus.sef import Sef
from trackjax.cactus.soft_bins import Places
from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank, respond
from trackjax.frame import Frame
from trackjax.geometry import windows
from trackjax.geometry.moments import TINY, moments, normalise, offsets, oriented_box, power
from trackjax.geometry.slopes import ratio
from trackjax.output import Output, numbered, one_object
from trackjax.settings import Amount, Auto, Part, Positive, Share, auto

MOST_SUBTRACKERS = 4096
USUAL_STRIDE, MOST_STRIDE = 4, 32
AS_WRITTEN = {
    "mask_lead": 0.0,
    "ratio_saturation": 0.0,
    "target_tempering": 0.0,
    "evidence_offset": 0.0,
    "evidence_power": 1.0,
}
"""The settings that restore Eqs. 1, 3 and 5, and take the detection map itself as the evidence."""
_CORE_SHARPNESS = 16


@dataclasses.dataclass(frozen=True)
class Spec:
    """What fixes the shapes of arrays. Lengths are in cells, which are `stride` pixels wide."""

    columns: Annotated[int, (1, 4096)] = 14
    """Subtrackers across the first frame."""
    rows: Annotated[int, (1, 4096)] = 8
    """Subtrackers down the first frame."""
    stride: Annotated[int, (1, MOST_STRIDE)] = auto(int)
    """Pixels between the samples of a feature map. Calibration fits it to the objects' size."""
    max_speed: Annotated[int, (1, 32)] = 4
    """The furthest that a subtracker moves in a frame."""
    shape_radius: Annotated[int, (4, 64)] = 11
    """The furthest that a shape reaches from its centre."""
    bins: Annotated[int, (4, 64)] = 16
    """Bins in each feature's histogram."""
    soft_bins: bool = False
    """Whether a response is shared between two bins. It is slower, and makes gradients exact."""
    chosen_features: Annotated[int, (1, 256)] = 6
    """How many features make up a detection map."""
    features: Callable[[FilterBank, Array, int], Array] = respond
    """Maps (bank, image, stride) to feature maps of shape (rows, columns, features)."""

    def __post_init__(self) -> None:
        if self.columns * self.rows > MOST_SUBTRACKERS:
            raise InputError(
                f"columns times rows is past the limit of {MOST_SUBTRACKERS} subtrackers"
            )

    @property
    def cell(self) -> int:
        """`stride`, which has its usual value without a calibration."""
        return USUAL_STRIDE if isinstance(self.stride, Auto) else self.stride

    @property
    def window(self) -> int:
        """The side of the patch that one subtracker sees."""
        return 2 * (self.shape_radius + self.max_speed) + 1


class Hparams(NamedTuple):
    """Traced numbers. The paper gives none; docs/methods/cactus.md says why each is there."""

    bin_knee: Amount = 1.0
    """Half of the bins lie within this many standard deviations of a feature's mean."""
    histogram_floor: Annotated[float, (1e-06, 0.999)] = 0.01
    """Share of each histogram that is spread evenly."""
    target_memory: Part = 0.9
    """Power of the past in the learned target distribution."""
    first_shape_sigma: Positive = 5.0
    """Size of the round shape that every subtracker starts with."""
    acceleration_sigma: Positive = 0.5
    """The prior on change of velocity, A_0."""
    deformation_sigma: Positive = 0.6
    """The prior on change of shape, R_0."""
    unclaimed: Annotated[float, (1e-12, 1)] = 4e-5
    """The claim on each cell that belongs to no subtracker."""
    position_sharpness: Amount = 10.0
    """Power of the measured position."""
    velocity_floor: Annotated[float, (1e-06, 0.999)] = 0.001
    """Share of the velocity distribution that is spread evenly."""
    shape_memory: Amount = 0.76
    """Power of the predicted shape in the posterior."""
    shape_gain: Amount = 0.3
    """Power of the measured shape in the posterior."""
    shape_floor: Positive = 0.2
    """Added to the measured shape, whose peak is 1."""
    box_threshold: Part = 0.3
    """Boxes come from the part of a shape above this share of its peak."""
    box_sigmas: Positive = 2.0
    """A box reaches this many standard deviations to each side."""
    mask_lead: Share = 1.0
    """Eq. 1's mask is the last frame's image at 0, as written, and the predicted image at 1."""
    ratio_saturation: Share = 1.0
    """Eq. 3's maps are F / B over its greatest at 0, as written, and F / (F + B) at 1."""
    target_tempering: Share = 1.0
    """Eq. 5 is a plain product at 0, as written, and has the powers of `target_memory` at 1."""
    evidence_offset: Share = 1.0
    """The share of the window's mean that is taken off the detection map."""
    evidence_power: Annotated[float, (1, 8)] = 2.0
    """Power of what is left, which is the evidence."""


class Subtracker(NamedTuple):
    sef: Sef
    target: Float[Array, "features bins"]
    """The learned target distributions, F_s."""


class Contest(NamedTuple):
    """One subtracker's prediction, and its shares of what the others predict too."""

    predicted: Sef
    ownership: Float[Array, "window window"]
    """Of each cell, beta."""
    share: Float[Array, "moves moves"]
    """Of each position, C."""


def init(spec: Spec, hparams: Hparams, weights: FilterBank, key: Array, frame: Frame) -> Subtracker:
    """Subtrackers at rest on a regular grid. Nothing is random, so `key` is unused."""
    maps = jax.eval_shape(lambda: observe(spec, hparams, weights, frame))
    return on_a_grid(spec, hparams, maps.shape)


def on_a_grid(spec: Spec, hparams: Hparams, maps: tuple[int, ...]) -> Subtracker:
    """`init`, given the shape of the feature maps."""
    height, width, features = maps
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


def observe(spec: Spec, hparams: Hparams, weights: FilterBank, frame: Frame) -> Places:
    """The work on the whole frame: feature maps, on the scale of the bins."""
    responses = spec.features(weights, frame.image, spec.cell)
    return detection.place_in_bins(responses, spec.bins, hparams.bin_knee)


def for_values_only(spec: Spec, binned: Places) -> Places:
    """All that `update` needs if no gradient is wanted. Bytes are much quicker to hand over."""
    return binned if spec.soft_bins else binned.astype(jnp.uint8)


def update(
    spec: Spec, hparams: Hparams, state: Subtracker, binned: Places
) -> tuple[Subtracker, Output]:
    """Measures, then corrects each subtracker in its own window.

    The confidence is the mean of the owned detection map under the learned shape. The mask is that
    shape with a peak of 1, in cells round the box's centre.
    """
    contest, found = measure(spec, hparams, state, binned)
    correct = jax.vmap(_correct, (None, None, None, 0, 0, 0))
    state, output = correct(spec, hparams, jnp.array(binned.shape[1::-1]), state, contest, found)
    return state, numbered(output)


def measure(
    spec: Spec, hparams: Hparams, state: Subtracker, binned: Places
) -> tuple[Contest, detection.Detection]:
    """Predicts, competes, and makes each subtracker's detection map."""
    grid = (binned.shape[0], binned.shape[1])
    predicted = jax.vmap(sef.predict, (0, None, None))(
        state.sef, hparams.acceleration_sigma, hparams.deformation_sigma
    )
    expected = jax.vmap(sef.predicted_image)(predicted)
    ownership = compete(expected, predicted.centre, grid, hparams.unclaimed)
    share = compete(predicted.position, predicted.centre, grid, 1e-6)
    padded = windows.pad(jnp.moveaxis(binned, -1, 0), spec.window)
    packed = bit_counts.pack_frame(binned.astype(jnp.uint8), spec.bins, spec.window)

    def detect(centre: Array, image: Array, shape: Array, target: Array) -> detection.Detection:
        last = jnp.pad(sef.to_peak(shape), spec.max_speed)
        return detection.detect(
            jnp.moveaxis(windows.cut(padded, centre, spec.window), 0, -1),
            None if spec.soft_bins else bit_counts.cut_window(packed, centre, spec.window),
            hparams.mask_lead * sef.to_peak(image) + (1 - hparams.mask_lead) * last,
            _in_frame(centre, spec.window, jnp.array(grid[::-1])),
            target,
            spec.chosen_features,
            hparams.histogram_floor,
            hparams.ratio_saturation,
        )

    found = jax.vmap(detect)(predicted.centre, expected, state.sef.shape, state.target)
    return Contest(predicted, ownership, share), found


def _correct(
    spec: Spec,
    hparams: Hparams,
    grid: Int[Array, "2"],
    previous: Subtracker,
    contest: Contest,
    found: detection.Detection,
) -> tuple[Subtracker, Output]:
    predicted, ownership, share = contest
    visible = _in_frame(predicted.centre, spec.window, grid)
    # The map is near one half where it knows nothing, which would drown the object.
    offset = hparams.evidence_offset * found.image.sum() / visible.sum()
    evidence = ownership * power(jax.nn.relu(found.image - offset), hparams.evidence_power)

    measured = sef.measure_position(predicted, evidence, share, hparams.position_sharpness)
    allowed = _in_frame(predicted.centre, measured.shape[0], grid)
    position = normalise(measured * predicted.position) * allowed
    move = sef.peak_offset(position)
    velocity = sef.update_velocity(previous.sef, predicted, measured, hparams.velocity_floor)

    extent = predicted.shape.shape[0]
    seen = windows.cut(evidence, move + spec.max_speed, extent)
    detected = windows.cut(ownership * found.image, move + spec.max_speed, extent)
    shape = sef.update_shape(
        predicted.shape, seen, hparams.shape_memory, hparams.shape_gain, hparams.shape_floor
    )
    # A steep slope, since a step would hide from the gradient that the core grows and shrinks.
    height = sef.to_peak(shape) ** _CORE_SHARPNESS
    core = shape * ratio(height, height + hparams.box_threshold**_CORE_SHARPNESS + TINY)
    _, mean, covariance = moments(core, offsets(extent), offsets(extent))
    centre = predicted.centre + move
    box = oriented_box(
        (centre + mean + 0.5) * spec.cell,
        (covariance + jnp.eye(2) / 12) * spec.cell**2,  # a cell is a square, not a point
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
    target = detection.learn_target(
        previous.target, found.target, hparams.target_memory, hparams.target_tempering
    )
    output = one_object(box, (shape * detected).sum())._replace(mask=sef.to_peak(posterior.shape))
    return Subtracker(posterior, target), output


def _in_frame(centre: Int[Array, "2"], size: int, grid: Int[Array, "2"]) -> Bool[Array, "_ _"]:
    cells = centre[:, None] + offsets(size)
    x, y = (cells >= 0) & (cells < grid[:, None])
    return y[:, None] & x
