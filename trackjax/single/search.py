"""Scoring boxes in a search region."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from trackjax.geometry.boxes import Box
from trackjax.single import heads
from trackjax.single.features import STRIDES, Pyramid, pixel_step
from trackjax.single.heads import Filters, Head, Lattice
from trackjax.single.settings import Hparams, Spec

_SEARCH_SPACING = 1.25  # pixels of the patch


class Peak(NamedTuple):
    box: Box
    score: Float[Array, ""]
    early_score: Float[Array, ""]
    """What layer 2 adds to the score."""
    merit: Float[Array, ""]
    """The score, less what the jump to it costs."""


def suits_fast_search(spec: Spec, hparams: Hparams, box: Box, move: Float[Array, "2"]) -> Array:
    """Whether the target moved little, and fits in the small region with its context."""
    scale = pixel_step(hparams, box)
    slow = jnp.abs(move / scale).max() < hparams.fast_search_reach * hparams.target_size
    return slow & (hparams.box_context * (box[2:] / scale).max() < spec.fast_search_size)


def locate(
    spec: Spec,
    hparams: Hparams,
    filters: Filters,
    pyramid: Pyramid,
    expected: Box,
    habit: ArrayLike,
) -> Peak:
    """The best box of the expected size.

    `habit`, from 0 to 1, is the belief that the target has stayed put or kept its course.
    """
    side, size = STRIDES["layer2"] * (pyramid["layer2"].shape[1] - 1) + 1, expected[2:]
    lattice = heads.sliding_lattice(side, expected.at[:2].set(0), _SEARCH_SPACING)
    layers = _score(heads.location_head(spec, hparams), filters, pyramid, lattice)

    def near(place: Array, sigma: float) -> Array:
        offsets = (lattice.centres - place[:, None]) / (sigma * hparams.target_size)
        across, down = jnp.exp(-0.5 * offsets**2)
        return down[:, None] * across

    # A peak off the target's path is more likely a neighbour, unless nothing is on it.
    middle = jnp.zeros(2)
    jump = 1 - jnp.maximum(*(near(place, hparams.jump_sigma) for place in (middle, expected[:2])))
    favoured = (
        heads.total(layers) * near(middle, hparams.window_sigma) - habit * hparams.jump_cost * jump
    )
    # Two short searches, since XLA's argmax is slow on a CPU.
    row = favoured.max(1).argmax()
    column = favoured[row].argmax()
    centre = jnp.stack([lattice.centres[0, column], lattice.centres[1, row]])
    shares = {name: scores[row, column] for name, scores in layers.items()}
    return Peak(
        jnp.concatenate([centre, size]),
        heads.total(shares),
        shares["layer2"],
        favoured[row, column],
    )


def support(spec: Spec, hparams: Hparams, filters: Filters, pyramid: Pyramid, box: Box) -> Array:
    """The location head's best score for this box, give or take a fifth of its size."""
    lattice = heads.warped_lattice(box, jnp.linspace(-0.2, 0.2, 5), jnp.zeros(1))
    return heads.total(_score(heads.location_head(spec, hparams), filters, pyramid, lattice)).max()


def refine(spec: Spec, hparams: Hparams, filters: Filters, pyramid: Pyramid, box: Box) -> Box:
    """Moves each side of the box towards the softmax mean of the box head's predictions."""
    if not spec.refine:
        return box
    lattice = heads.warped_lattice(box, jnp.linspace(-0.15, 0.15, 9), jnp.linspace(-0.2, 0.2, 9))
    scores = heads.total(_score(heads.box_head(spec, hparams), filters, pyramid, lattice))
    belief = jax.nn.softmax(scores / hparams.box_temperature, (0, 1))
    marginals = jnp.stack([belief.sum(0), belief.sum(1)])
    change = (marginals * jnp.log(lattice.sizes / box[2:, None])).sum(1)
    size = resized(box[2:], change, hparams.scale_gain, hparams.aspect_gain)
    return jnp.concatenate([(marginals * lattice.centres).sum(1), size])


def resized(
    size: Array, log_change: Array, scale_share: ArrayLike, aspect_share: ArrayLike
) -> Array:
    """A size after shares of a change of its scale and of its aspect."""
    scale = log_change.mean()
    return size * jnp.exp(scale_share * scale + aspect_share * (log_change - scale))


def freedom(hparams: Hparams) -> Float[Array, "2"]:
    """The shares of other changes of scale and aspect that the box head's gains allow."""
    return jnp.minimum(4 * jnp.array([hparams.scale_gain, hparams.aspect_gain]), 1)


def _score(head: Head, filters: Filters, pyramid: Pyramid, lattice: Lattice) -> dict[str, Array]:
    lattices = jax.tree.map(lambda part: part[None], lattice)
    return {name: each[0] for name, each in heads.score(head, filters, pyramid, lattices).items()}
