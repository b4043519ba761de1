"""Scoring boxes in a search region."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from trackjax.geometry.boxes import Box, placed
from trackjax.single import heads
from trackjax.single.features import Pyramid
from trackjax.single.heads import Filters, Head, Lattice
from trackjax.single.peaks import local_maxima
from trackjax.single.settings import Hparams, Spec

_SEARCH_SPACING = 2.0  # pixels of the patch
_PEAK_GAP = 0.4  # the least distance between two peaks, in boxes


def peak_count(spec: Spec) -> int:
    """One for the target, one for each distractor, and one for a newcomer."""
    return spec.distractors + 2


def locate(
    spec: Spec, hparams: Hparams, filters: list[Filters], pyramid: Pyramid, size: Float[Array, "2"]
) -> tuple[Float[Array, "peaks 2"], Float[Array, "filters peaks"]]:
    """The highest peaks under any of these location filters, among boxes of this size.

    Gives their centres, and each one's score under each of the filters.
    """
    head, middle = heads.location_head(spec, hparams), jnp.concatenate([jnp.zeros(2), size])
    lattice = heads.sliding_lattice(spec.patch_size, middle, _SEARCH_SPACING)
    scores = jnp.stack([_score(head, each, pyramid, lattice) for each in filters])
    gap = _PEAK_GAP * size / _SEARCH_SPACING
    cells, heights = local_maxima(scores.max(0), peak_count(spec), gap)
    columns, rows = cells.round().astype(int).T
    centres = lattice.centres[:, 0] + _SEARCH_SPACING * cells
    return centres, jnp.minimum(scores[:, rows, columns], heights)


def support(spec: Spec, hparams: Hparams, filters: Filters, pyramid: Pyramid, box: Box) -> Array:
    """The location head's best score for this box, give or take a fifth of its size."""
    lattice = heads.warped_lattice(box, jnp.linspace(-0.2, 0.2, 5), jnp.zeros(1))
    return _score(heads.location_head(spec, hparams), filters, pyramid, lattice).max()


def refine(
    spec: Spec, hparams: Hparams, filters: Filters, pyramid: Pyramid, box: Box, elapsed: ArrayLike
) -> Box:
    """Moves each side of the box towards the softmax mean of the box head's predictions.

    Its size changes as far as it would have in the `elapsed` frames since it was last refined.
    """
    if not spec.refine:
        return box
    unit = jnp.asarray(heads.UNIT_BOX)
    window = jax.vmap(heads.box_window)(pyramid, box[None])
    lattice = heads.warped_lattice(unit, jnp.linspace(-0.15, 0.15, 9), jnp.linspace(-0.2, 0.2, 9))
    scores = _score(heads.box_head(spec, hparams), filters, window, lattice)
    belief = jax.nn.softmax(scores / hparams.box_temperature, (0, 1))
    marginals = jnp.stack([belief.sum(0), belief.sum(1)])
    change = (marginals * jnp.log(lattice.sizes / unit[2:, None])).sum(1)
    shares = 1 - (1 - jnp.array([hparams.scale_gain, hparams.aspect_gain])) ** elapsed
    centre, size = (marginals * lattice.centres).sum(1), resized(unit[2:], change, *shares)
    return placed(jnp.concatenate([centre, size]), box[:2], box[2:] / unit[2:])


def resized(
    size: Array, log_change: Array, scale_share: ArrayLike, aspect_share: ArrayLike
) -> Array:
    """A size after shares of a change of its scale and of its aspect."""
    scale = log_change.mean()
    return size * jnp.exp(scale_share * scale + aspect_share * (log_change - scale))


def freedom(hparams: Hparams) -> Float[Array, "2"]:
    """The shares of other changes of scale and aspect that the box head's gains allow."""
    return jnp.minimum(4 * jnp.array([hparams.scale_gain, hparams.aspect_gain]), 1)


def _score(head: Head, filters: Filters, pyramid: Pyramid, lattice: Lattice) -> Array:
    lattices = jax.tree.map(lambda part: part[None], lattice)
    return heads.total(heads.score(head, filters, pyramid, lattices))[0]
