"""Discriminant detection: Eqs. 1-5 of Stamatescu et al., for one subtracker's window."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt8

from trackjax.cactus.histograms import Packed, masked_histograms, sum_of_lookups
from trackjax.filters.information import mutual_information
from trackjax.geometry.moments import TINY, normalise, power


class Detection(NamedTuple):
    image: Float[Array, "size size"]
    """The fused detection map, I_m, between 0 and 1."""
    target: Float[Array, "features bins"]
    """The object's measured distributions, F_m."""
    weights: Float[Array, " features"]
    """Each feature's share of the map, w_n: zero for all but the chosen ones."""


def quantise(
    responses: Float[Array, "height width features"], bins: int, knee: float | Float[Array, ""]
) -> UInt8[Array, "height width features"]:
    """Each response's bin. Half the bins lie within `knee` standard deviations of the mean.

    Band-pass responses have long tails, which equal bins would waste or cut off.
    """
    centred = responses - responses.mean((0, 1))
    spread = knee * jnp.sqrt((centred**2).mean((0, 1))) + 1e-6
    squashed = centred / (jnp.abs(centred) + spread)
    return jnp.clip((squashed + 1) * (bins / 2), 0, bins - 1).astype(jnp.uint8)


def with_floor(
    distribution: Float[Array, "... bins"], floor: float | Float[Array, ""]
) -> Float[Array, "... bins"]:
    """Mixes in a share `floor` of the uniform distribution, so that nothing is impossible."""
    return (1 - floor) * distribution + floor / distribution.shape[-1]


def object_probability(
    target: Float[Array, "... bins"], background: Float[Array, "... bins"]
) -> Float[Array, "... bins"]:
    """P(o | Z): the likelihood ratio F / B, normalised to lie between 0 and 1."""
    return target / (target + background)


def bhattacharyya(p: Float[Array, "... bins"], q: Float[Array, "... bins"]) -> Float[Array, "..."]:
    """Overlap of two distributions: 1 if equal, 0 if disjoint (Eq. 4)."""
    return jnp.sqrt(p * q).sum(-1)


def learn_target(
    learned: Float[Array, "... bins"],
    measured: Float[Array, "... bins"],
    memory: float | Float[Array, ""],
) -> Float[Array, "... bins"]:
    """Eq. 5 with forgetting. The plain product of the two collapses onto one bin."""
    return normalise(power(learned, memory) * power(measured, 1 - memory), -1)


def detect(
    window: Packed,
    mask: Float[Array, "size size"],
    visible: Bool[Array, "size size"],
    learned: Float[Array, "features bins"],
    chosen: int,
    floor: float | Float[Array, ""],
) -> Detection:
    """Fuses the `chosen` features that best tell `mask` from the rest of the window (Eq. 3).

    `mask` peaks at 1, and `visible` is false where the window leaves the frame.
    """
    features, bins = learned.shape
    counts = masked_histograms(window, mask, visible, bins)
    target, background = with_floor(normalise(jnp.stack(counts), -1), floor)
    information, best = jax.lax.top_k(mutual_information(target, background), min(chosen, features))
    weights = normalise(jnp.maximum(information, TINY) * bhattacharyya(target, learned)[best])
    tables = weights[:, None] * object_probability(target, background)[best]
    fused = sum_of_lookups(window, best, tables)
    return Detection(fused * visible, target, jnp.zeros(features).at[best].set(weights))
