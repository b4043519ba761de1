"""The location head: a linear filter over a grid of bins, which scores a lattice of boxes at once.

Coordinates here are pixels of the patch, measured from its centre.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.geometry.boxes import Box
from trackjax.single.features import STRIDES, Pyramid
from trackjax.single.settings import Hparams, Spec

Filters = dict[str, Float[Array, "channels bins bins"]]
Scores = Float[Array, "maps rows columns"]
LOCATION_LAYERS = ("layer2", "layer3")


class Lattice(NamedTuple):
    """Intervals along x and along y. Any pair of them is a box."""

    centres: Float[Array, "... 2 count"]
    sizes: Float[Array, "... 2 count"]

    def boxes(self) -> Float[Array, "rows columns 4"]:
        """Every pair."""
        return jnp.stack([*jnp.meshgrid(*self.centres), *jnp.meshgrid(*self.sizes)], -1)


class TrainingTargets(NamedTuple):
    """The boxes of one map that a head trains on, and the score wanted of each."""

    lattice: Lattice
    labels: Float[Array, "... rows columns"]


class Head(NamedTuple):
    """A head's layers, training targets and loss."""

    layers: tuple[str, ...]
    bins: int
    context: float
    ridge: float
    anchor: float
    targets: Callable[[Box], TrainingTargets]
    emphasis: Callable[[Scores, Scores], Scores]
    """The weight of each error, given the labels and the present scores."""
    loss: Callable[[Scores, Scores], Scores]


def location_head(spec: Spec, hparams: Hparams) -> Head:
    """Peaks where the target is, among boxes of one size all over the patch."""

    def targets(box: Box) -> TrainingTargets:
        lattice = sliding_lattice(spec.patch_size, box, 4)
        # Halfway to round: coarse maps cannot fit a peak as narrow as a thin box.
        sigma = hparams.label_sigma * jnp.sqrt(box[2:] * jnp.sqrt(box[2:].prod()))
        offsets = (lattice.boxes()[..., :2] - box[:2]) / sigma
        return TrainingTargets(lattice, jnp.exp(-0.5 * jnp.square(offsets).sum(-1)))

    def emphasis(labels: Scores, scores: Scores) -> Scores:
        easy = (labels < 0.05) & (scores < 0)
        return jnp.where(easy, hparams.easy_weight, 1 + hparams.label_boost * labels)

    return Head(
        layers=LOCATION_LAYERS,
        bins=spec.location_bins,
        context=hparams.location_context,
        ridge=hparams.location_ridge,
        anchor=hparams.location_anchor,
        targets=targets,
        emphasis=emphasis,
        loss=spec.loss,
    )


def sliding_lattice(side: int, box: Box, spacing: float) -> Lattice:
    """Boxes of one size across a patch, `spacing` apart, of which `box` is one."""
    reach = int((side // 2 - 8) / spacing)
    phase = box[:2] - spacing * jnp.round(box[:2] / spacing)
    centres = phase[:, None] + spacing * jnp.arange(-reach, reach + 1)
    return Lattice(centres, jnp.broadcast_to(box[2:, None], centres.shape))


def score(head: Head, filters: Filters, pyramid: Pyramid, lattices: Lattice) -> dict[str, Scores]:
    """Each layer's share of the score of every box, with one lattice for each map.

    Pooling is separable and the head is linear, so the head is applied to the map first.
    """
    shares = {}
    for name in (name for name in head.layers if name in pyramid):
        maps, cells, _, channels = pyramid[name].shape
        pooling = _pooling(head, lattices, cells, STRIDES[name])
        pooling = pooling.reshape(*pooling.shape[:3], -1)
        # Plain products, since einsum would transpose the maps themselves.
        responses = pyramid[name].reshape(-1, channels) @ (
            filters[name].reshape(channels, -1) / head.bins
        )
        responses = responses.reshape(maps, cells, cells, head.bins, head.bins).swapaxes(2, 3)
        rows = pooling[:, 1] @ responses.reshape(maps, cells * head.bins, -1)
        shares[name] = rows @ pooling[:, 0].mT
    return shares


def total(shares: dict[str, Scores]) -> Scores:
    """The score itself."""
    return jax.tree.reduce(jnp.add, shares)


def _pooling(
    head: Head, lattices: Lattice, cells: int, stride: int
) -> Float[Array, "maps 2 count cells bins"]:
    """Weights that average the bilinearly interpolated map over each bin of each interval."""
    centres, sizes = (part[..., None, None] / stride for part in lattices)
    edges = centres + head.context * sizes * jnp.linspace(-0.5, 0.5, head.bins + 1)
    reach = jnp.clip(edges - (jnp.arange(cells) - (cells - 1) / 2)[:, None], -1, 1)
    return jnp.diff(reach - reach * jnp.abs(reach) / 2) * head.bins / (head.context * sizes)
