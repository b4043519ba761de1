"""CACTuS-FL as published: a fixed grid of SEFs that compete to track everything, clutter too."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.cactus import bit_counts, competition, detection, sef
from trackjax.cactus.sef import Contest, Sef
from trackjax.cactus.settings import AS_WRITTEN, Hparams, Spec
from trackjax.cactus.soft_bins import Places
from trackjax.filters.bank import FilterBank
from trackjax.frame import Frame
from trackjax.geometry import windows
from trackjax.geometry.moments import normalise
from trackjax.output import Output
from trackjax.shapes import require_shape

__all__ = ["AS_WRITTEN", "Hparams", "Spec", "init", "measure", "observe", "step", "update"]


class Subtracker(NamedTuple):
    """A SEF, and what it has learned of its object's features."""

    sef: Sef
    target: Float[Array, "features bins"]
    """The learned target distributions, F_s."""


def init(spec: Spec, hparams: Hparams, weights: FilterBank, key: Array, frame: Frame) -> Subtracker:
    """Subtrackers at rest on a regular grid. Nothing is random, so `key` is unused."""
    maps = jax.eval_shape(lambda: observe(spec, hparams, weights, frame))
    return on_a_grid(spec, hparams, maps.shape)


def on_a_grid(spec: Spec, hparams: Hparams, maps: tuple[int, ...]) -> Subtracker:
    """`init`, given the shape of the feature maps."""
    height, width, features = maps
    x = (2 * jnp.arange(spec.columns) + 1) * width // (2 * spec.columns)
    y = (2 * jnp.arange(spec.rows) + 1) * height // (2 * spec.rows)
    centres = jnp.stack(jnp.meshgrid(x, y), -1).reshape(-1, 2)
    sefs = competition.init(hparams, centres, spec.shape_radius, spec.max_speed)
    return Subtracker(sefs, normalise(jnp.ones((len(centres), features, spec.bins)), -1))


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
    """Measures, then corrects each subtracker in its own window. `binned` is from `observe`.

    The output is that of `sef.step`, with a slot for each subtracker and boxes in pixels.
    """
    contest, found = measure(spec, hparams, state, binned)
    sefs, output = competition.correct(hparams, state.sef, contest, found.image, binned.shape[:2])
    target = detection.learn_target(
        state.target, found.target, hparams.target_memory, hparams.target_tempering
    )
    to_pixels = jnp.array([spec.cell] * 4 + [1])
    return Subtracker(sefs, target), output._replace(box=output.box * to_pixels)


def measure(
    spec: Spec, hparams: Hparams, state: Subtracker, binned: Places
) -> tuple[Contest, detection.Detection]:
    """Predicts, competes, and makes each subtracker's detection map. `binned` is from `observe`."""
    require_shape("the feature maps", binned, "rows", "columns", state.target.shape[1])
    grid = (binned.shape[0], binned.shape[1])
    contest = competition.predict(hparams, state.sef, grid)
    padded = windows.pad(jnp.moveaxis(binned, -1, 0), spec.window)
    packed = bit_counts.pack_frame(binned.astype(jnp.uint8), spec.bins, spec.window)

    def detect(previous: Subtracker, expected: Array) -> detection.Detection:
        centre = previous.sef.centre
        last = jnp.pad(sef.to_peak(previous.sef.shape), spec.max_speed)
        return detection.detect(
            jnp.moveaxis(windows.cut(padded, centre, spec.window), 0, -1),
            None if spec.soft_bins else bit_counts.cut_window(packed, centre, spec.window),
            hparams.mask_lead * sef.to_peak(expected) + (1 - hparams.mask_lead) * last,
            sef.in_frame(centre, spec.window, grid),
            previous.target,
            spec.chosen_features,
            hparams.histogram_floor,
            hparams.ratio_saturation,
        )

    return contest, jax.vmap(detect)(state, contest.expected)
