"""Nearby look-alikes, which are tracked too and compete with the target for the peaks.

A peak that a distractor was heading for is explained by it, and so is no evidence of the target.
KeepTrack (Mayer et al., 2021) and the SEFs of CACTuS-FL share the idea. Lengths are in the image's
pixels.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.geometry.boxes import Box
from trackjax.single.settings import Hparams, Spec

Centres = Float[Array, "count 2"]
_UNEXPLAINED = 0.05  # the affinity at which a peak is as likely to be something new
_VELOCITY_GAIN = 0.6
_STRONG = 0.15  # the score of a distractor that could be taken for the target


class Distractors(NamedTuple):
    """A slot for each. One whose score is 0 is empty."""

    centres: Centres
    velocities: Centres
    scores: Float[Array, " count"]
    """What the location head gives each."""


def no_distractors(spec: Spec) -> Distractors:
    """Empty slots."""
    places = jnp.zeros((spec.distractors, 2))
    return Distractors(places, places, jnp.zeros(spec.distractors))


def coast(distractors: Distractors, camera: Float[Array, "2"]) -> Distractors:
    """Moves each to where it is expected in the next frame, after this move of the scene."""
    return distractors._replace(centres=distractors.centres + camera + distractors.velocities)


def affinity(centres: Centres, place: Float[Array, "2"], sigma: Float[Array, "2"]) -> Array:
    """A Gaussian of each centre's distance from a place, which is 1 at the place itself."""
    return jnp.exp(-0.5 * jnp.square((centres - place) / sigma).sum(-1))


def explained(
    distractors: Distractors, peaks: Centres, expected: Float[Array, "2"], sigma: Float[Array, "2"]
) -> Float[Array, " count"]:
    """How much of each peak's score is a distractor's, given where the target is `expected`.

    A distractor claims its nearest peak, as far as it is nearer to that than the target is. So it
    takes nothing while the two overlap.
    """
    theirs = _affinities(distractors, peaks, sigma)
    ours = affinity(peaks, expected, sigma)
    claims = jax.nn.relu(theirs - ours) / (theirs + ours + _UNEXPLAINED)
    nearest = theirs == theirs.max(1, keepdims=True)
    return (distractors.scores[:, None] * claims * nearest).max(0, initial=0)


def crowding(distractors: Distractors, box: Box) -> Float[Array, ""]:
    """From 0 if no look-alike is near the box, to 1 if a strong one is on it."""
    strengths = jnp.minimum(distractors.scores / _STRONG, 1)
    return (strengths * affinity(distractors.centres, box[:2], box[2:])).max(initial=0)


def update(
    hparams: Hparams,
    distractors: Distractors,
    peaks: Centres,
    scores: Float[Array, " count"],
    sigma: Float[Array, "2"],
    elapsed: Int[Array, ""],
    target_score: Float[Array, ""],
) -> Distractors:
    """The strongest of these peaks, and of the distractors that had none.

    The target's own peak must score 0, and `elapsed` frames have passed since the last update.
    A peak above `target_score`, which is 0 if the target is lost, might be the target's own.
    So it starts no distractor, and strengthens none.
    """
    if not len(distractors.scores):
        return distractors
    strong = scores > hparams.distractor_score
    affinities = _affinities(distractors, peaks, sigma) * strong * (distractors.scores[:, None] > 0)
    matches = (affinities == affinities.max(0)) & (affinities == affinities.max(1, keepdims=True))
    matches &= affinities > _UNEXPLAINED

    # Each peak takes on the history of the distractor that it matches.
    before = jax.tree.map(lambda values: matches.T.astype(float) @ values, distractors)
    gain = _VELOCITY_GAIN / elapsed * matches.any(0)[:, None]
    velocities = before.velocities + gain * (peaks - before.centres)
    strengths = jnp.where(scores < target_score, scores, jnp.minimum(scores, before.scores))
    seen = Distractors(peaks, velocities, strengths * strong)
    hidden = distractors._replace(
        scores=distractors.scores * hparams.distractor_decay * ~matches.any(1)
    )
    every = jax.tree.map(lambda *both: jnp.concatenate(both), seen, hidden)
    _, strongest = jax.lax.top_k(every.scores, len(distractors.scores))
    return jax.tree.map(lambda values: values[strongest], every)


def _affinities(
    distractors: Distractors, peaks: Centres, sigma: Float[Array, "2"]
) -> Float[Array, "distractors peaks"]:
    return affinity(peaks, distractors.centres[:, None], sigma)
