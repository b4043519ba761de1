"""Where to look, and what the heads see there."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.gated.boxes import Box
from trackjax.gated.default import heads
from trackjax.gated.default.features import Pyramid
from trackjax.gated.default.heads import Filters, Head, Lattice
from trackjax.gated.default.settings import Hparams, Spec

_SEARCH_SPACING = 1.25  # pixels of the patch
# Steps whose multiples, modulo 1, cover a square evenly: the R2 sequence.
_EVEN_COVER = (0.7548777, 0.5698403)


def plan(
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


def locate(
    spec: Spec, hparams: Hparams, filters: Filters, pyramid: Pyramid, size: Float[Array, "2"]
) -> tuple[Box, Float[Array, ""]]:
    """The best box of this size in the patch, favouring its middle, and that box's score."""
    lattice = heads.sliding_lattice(spec, jnp.concatenate([jnp.zeros(2), size]), _SEARCH_SPACING)
    scores = _score(heads.location_head(spec, hparams), filters, pyramid, lattice).ravel()
    boxes = lattice.boxes().reshape(-1, 4)
    distances = jnp.square(boxes[:, :2] / (hparams.window_sigma * hparams.target_size)).sum(1)
    best = jnp.argmax(scores * jnp.exp(-0.5 * distances))
    return boxes[best], scores[best]


def refine(spec: Spec, hparams: Hparams, filters: Filters, pyramid: Pyramid, box: Box) -> Box:
    """Moves each side of the box towards the softmax mean of the box head's predictions."""
    lattice = heads.warped_lattice(box, jnp.linspace(-0.15, 0.15, 9), jnp.linspace(-0.2, 0.2, 9))
    scores = _score(heads.box_head(spec, hparams), filters, pyramid, lattice)
    belief = jax.nn.softmax(scores / hparams.box_temperature, (0, 1))
    marginals = jnp.stack([belief.sum(0), belief.sum(1)])
    change = (marginals * jnp.log(lattice.sizes / box[2:, None])).sum(1)
    growth = hparams.scale_gain * change.mean() + hparams.aspect_gain * (change - change.mean())
    return jnp.concatenate([(marginals * lattice.centres).sum(1), box[2:] * jnp.exp(growth)])


def _score(head: Head, filters: Filters, pyramid: Pyramid, lattice: Lattice) -> Array:
    lattices = jax.tree.map(lambda part: part[None], lattice)
    return heads.total(heads.score(head, filters, pyramid, lattices))[0]
