"""Choosing the search region, and scoring boxes in it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.geometry.boxes import Box
from trackjax.single import heads
from trackjax.single.features import STRIDES, Pyramid, pixel_step
from trackjax.single.heads import Filters, Head, Lattice
from trackjax.single.settings import Hparams, Spec

_SEARCH_SPACING = 1.25  # pixels of the patch
# Steps whose multiples, modulo 1, cover a square evenly: the R2 sequence.
_EVEN_COVER = (0.7548777, 0.5698403)


class Peak(NamedTuple):
    box: Box
    score: Float[Array, ""]
    early_score: Float[Array, ""]
    """What layer 2 adds to the score."""


def choose_region(
    hparams: Hparams, box: Box, frames_lost: Int[Array, ""], frame_size: Float[Array, "2"]
) -> tuple[Float[Array, "2"], Float[Array, ""]]:
    """The centre of the next search region, and the score that will count as the target there.

    A lost target is sought in turn where it was last seen and at a spot in a widening square, so a
    lost frame costs what any other does.
    """
    reach = hparams.widening * frames_lost * jnp.sqrt(box[2:].prod())
    low, high = jnp.maximum(box[:2] - reach, 0), jnp.minimum(box[:2] + reach, frame_size)
    spot = low + (high - low) * (frames_lost // 2 * jnp.array(_EVEN_COVER) % 1)
    away = (frames_lost > 2) & (frames_lost % 2 == 1)
    needed = jnp.where(frames_lost > 0, hparams.regain_score, hparams.found_score)
    return jnp.where(away, spot, box[:2]), jnp.where(away, hparams.distant_score, needed)


def suits_fast_search(spec: Spec, hparams: Hparams, box: Box, move: Float[Array, "2"]) -> Array:
    """Whether the target moved little, and fits in the small region with its context."""
    scale = pixel_step(hparams, box)
    slow = jnp.abs(move / scale).max() < hparams.fast_search_reach * hparams.target_size
    return slow & (hparams.box_context * (box[2:] / scale).max() < spec.fast_search_size)


def locate(
    spec: Spec, hparams: Hparams, filters: Filters, pyramid: Pyramid, size: Float[Array, "2"]
) -> Peak:
    """The best box of this size in the patch, favouring its middle."""
    side = STRIDES["layer2"] * (pyramid["layer2"].shape[1] - 1) + 1
    lattice = heads.sliding_lattice(side, jnp.concatenate([jnp.zeros(2), size]), _SEARCH_SPACING)
    layers = _score(heads.location_head(spec, hparams), filters, pyramid, lattice)
    across, down = jnp.exp(
        -0.5 * (lattice.centres / (hparams.window_sigma * hparams.target_size)) ** 2
    )
    favoured = heads.total(layers) * down[:, None] * across
    # Two short searches, since XLA's argmax is slow on a CPU.
    row = favoured.max(1).argmax()
    column = favoured[row].argmax()
    centre = jnp.stack([lattice.centres[0, column], lattice.centres[1, row]])
    shares = {name: scores[row, column] for name, scores in layers.items()}
    return Peak(jnp.concatenate([centre, size]), heads.total(shares), shares["layer2"])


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
    growth = hparams.scale_gain * change.mean() + hparams.aspect_gain * (change - change.mean())
    return jnp.concatenate([(marginals * lattice.centres).sum(1), box[2:] * jnp.exp(growth)])


def _score(head: Head, filters: Filters, pyramid: Pyramid, lattice: Lattice) -> dict[str, Array]:
    lattices = jax.tree.map(lambda part: part[None], lattice)
    return {name: each[0] for name, each in heads.score(head, filters, pyramid, lattices).items()}
