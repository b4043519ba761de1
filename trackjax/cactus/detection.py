"""Discriminant detection: Eqs. 1-5 of Stamatescu et al., for one subtracker's window."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.cactus import histograms, soft_bins
from trackjax.cactus.bit_counts import Packed
from trackjax.cactus.soft_bins import Places
from trackjax.filters.information import mutual_information
from trackjax.geometry.moments import TINY, normalise, power
from trackjax.geometry.slopes import root, straight_through


class Detection(NamedTuple):
    image: Float[Array, "size size"]
    """The fused detection map, I_m, between 0 and 1."""
    target: Float[Array, "features bins"]
    """The object's measured distributions, F_m."""
    weights: Float[Array, " features"]
    """Each feature's share of the map, w_n: zero for all but the chosen ones."""


def place_in_bins(
    responses: Float[Array, "height width features"], bins: int, knee: float | Float[Array, ""]
) -> Places:
    """Each response among the bins, half of which lie within `knee` deviations of the mean.

    Band-pass responses have long tails, which equal bins would waste or cut off.
    """
    centred = responses - responses.mean((0, 1))
    spread = knee * root((centred**2).mean((0, 1))) + 1e-6
    squashed = centred / (jnp.abs(centred) + spread)
    return jnp.clip((squashed + 1) * (bins / 2), 0, bins - 0.5)


def with_floor(
    distribution: Float[Array, "... bins"], floor: float | Float[Array, ""]
) -> Float[Array, "... bins"]:
    """Mixes in a share `floor` of the uniform distribution, so that nothing is impossible."""
    return (1 - floor) * distribution + floor / distribution.shape[-1]


def object_probability(
    target: Float[Array, "... bins"],
    background: Float[Array, "... bins"],
    saturation: float | Float[Array, ""],
) -> Float[Array, "... bins"]:
    """P(o | Z): F / (F + B) at a `saturation` of 1, and at 0 the ratio F / B over its greatest."""
    likelihood = target / (background + TINY)
    plain = likelihood / likelihood.max(-1, keepdims=True)
    return saturation * target / (target + background) + (1 - saturation) * plain


def bhattacharyya(p: Float[Array, "... bins"], q: Float[Array, "... bins"]) -> Float[Array, "..."]:
    """Overlap of two distributions: 1 if equal, 0 if disjoint (Eq. 4)."""
    return root(p * q).sum(-1)


def learn_target(
    learned: Float[Array, "... bins"],
    measured: Float[Array, "... bins"],
    memory: float | Float[Array, ""],
    tempering: float | Float[Array, ""],
) -> Float[Array, "... bins"]:
    """Eq. 5. Without `tempering` it is the plain product, which collapses onto one bin."""
    past, present = 1 - tempering * (1 - memory), 1 - tempering * memory
    return normalise(power(learned, past) * power(measured, present), -1)


def detect(
    window: Places,
    packed: Packed | None,
    mask: Float[Array, "size size"],
    visible: Bool[Array, "size size"],
    learned: Float[Array, "features bins"],
    chosen: int,
    floor: float | Float[Array, ""],
    saturation: float | Float[Array, ""],
) -> Detection:
    """Fuses the `chosen` features that best tell `mask` from the rest of the window (Eq. 3).

    `mask` peaks at 1, and `visible` is false where the window leaves the frame. Given the same
    window `packed`, the values are those of whole bins, and only the gradient that of soft ones.
    """
    features, bins = learned.shape
    counts = soft_bins.masked_histograms(window, mask, visible, bins)
    if packed is not None:
        whole = histograms.masked_histograms(window, packed, mask, visible, bins)
        counts = jax.tree.map(straight_through, whole, counts)
    target, background = (with_floor(normalise(side, -1), floor) for side in counts)
    information, best = jax.lax.top_k(mutual_information(target, background), min(chosen, features))
    weights = normalise(jnp.maximum(information, TINY) * bhattacharyya(target, learned)[best])
    tables = weights[:, None] * object_probability(target[best], background[best], saturation)
    fused = soft_bins.sum_of_lookups(window, best, tables)
    if packed is not None:
        fused = straight_through(histograms.sum_of_lookups(window, packed, best, tables), fused)
    return Detection(fused * visible, target, jnp.zeros(features).at[best].set(weights))
