"""Subtrackers compete for detections, and then for the pixels of any that covers several."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.moments import normalise
from trackjax.geometry.slopes import ratio
from trackjax.multi.evidence.record import Evidence
from trackjax.multi.settings import Hparams, Spec
from trackjax.multi.subtrackers import appearance, subtracker
from trackjax.multi.subtrackers.bodies import (
    PIXEL_VARIANCE,
    Body,
    determinant,
    look_up,
    mahalanobis,
)
from trackjax.multi.subtrackers.subtracker import Habits, Subtracker

NONE = -1
"""In place of a detection's index."""
_GREY_LEVEL = 1 / 255
_FAINTEST = 60.0
"""The log of the faintest claim on a pixel, which must not underflow."""
_MOST_LOG_CLAIM = 15.0
"""Beyond this, float32 would lose the 1 in a sum of claims."""


class Candidates(NamedTuple):
    """A frame's detections, as subtrackers see them."""

    body: Body
    appearance: appearance.Appearance
    score: Float[Array, " detections"]
    region: Int[Array, " detections"]


class Owners(NamedTuple):
    """Who owns each cell of a lattice over the bounds of each sharer's detection."""

    detection: Int[Array, " sharers"]
    slot: Int[Array, "sharers side side"]


def claims(
    hparams: Hparams, habits: Habits, predicted: Subtracker, found: Candidates
) -> Float[Array, "slots detections"]:
    """The odds that each detection is each subtracker's, against that one is new and one unseen."""
    fit = jax.vmap(subtracker.log_likelihood, (None, 0, None))(hparams, predicted, found.body)
    unlike = appearance.distances(
        predicted.appearance.descriptor,
        found.appearance.descriptor,
        habits.appearance_sigmas + _GREY_LEVEL,
    )
    described = (predicted.age > 0)[:, None]
    unlike = hparams.appearance_weight * jnp.log1p(unlike / hparams.tails)
    # What comes out of hiding is a sliver, so it need only be more like its own than like others.
    least = jnp.where(described & (predicted.tracklet > 0)[:, None], unlike, unlike.max(0)).min(0)
    unlike -= jnp.minimum(subtracker.hidden(hparams, predicted), 1)[:, None] * least
    fit -= described * jnp.minimum(unlike, hparams.appearance_cap)
    prior = jnp.where(predicted.identity > 0, 1, hparams.newborn_weight) / (1 + predicted.unseen)
    # A miss and a birth together are as likely as the square of either.
    clutter = hparams.clutter + (hparams.miss_clutter * habits.misses) ** 2
    clutter = jnp.where(found.score < hparams.birth_score, hparams.weak_clutter, clutter)
    odds = jnp.exp(jnp.minimum(fit - jnp.log(clutter), _MOST_LOG_CLAIM))
    allowed = (predicted.tracklet > 0)[:, None] & (predicted.region[:, None] == found.region)
    # Until the object in a user's box has been detected there, nothing elsewhere can be it.
    strayed = sum((found.body.centre[:, at] - predicted.anchor[:, at, None]) ** 2 for at in (0, 1))
    reach = jnp.maximum(predicted.body.size[:, None], found.body.size) / 2
    allowed &= described | ~(strayed > reach**2)  # the others' anchors are NaN
    return jnp.where(allowed & (found.score > 0), odds * prior[:, None] * found.score, 0)


def assign(odds: Float[Array, "slots detections"], rounds: int) -> Int[Array, " slots"]:
    """Each subtracker's detection, by belief propagation over one-to-one assignments.

    In each round a claim is weakened by its subtracker's other claims and by its rivals' claims.
    """

    def others(values: Array, axis: int) -> Array:
        return 1 + jnp.maximum(values.sum(axis, keepdims=True) - values, 0)

    def compete(_: int, free: Array) -> Array:
        return 1 / others(odds / others(odds * free, 1), 0)

    belief = odds * jax.lax.fori_loop(0, rounds, compete, jnp.ones_like(odds))
    wanted = belief.argmax(1)
    best = belief.max(1)
    bid = best / (1 + belief.sum(1))
    asking = (wanted[:, None] == jnp.arange(odds.shape[1])) & (best > 1)[:, None]
    winner = jnp.where(asking, bid[:, None], -1).argmax(0)
    return jnp.where((best > 1) & (winner[wanted] == jnp.arange(len(odds))), wanted, NONE)


def certainty(odds: Float[Array, "slots detections"], won: Int[Array, " slots"]) -> Array:
    """Each pair's probability, against its exchanges with one other subtracker or detection."""
    matched = won != NONE
    crossed = odds[:, won] * matched
    own = jnp.where(matched, jnp.diagonal(crossed), 1)
    exchanges = jnp.maximum(crossed, 1) * jnp.maximum(crossed.T, 1) - 1
    exchanges = jnp.fill_diagonal(exchanges / own, 0, inplace=False)
    spare = (odds * ~taken(won, odds.shape[1])).sum(1)
    return matched * own / (own + exchanges.sum(1) + spare + 1)


def taken(won: Int[Array, " slots"], detections: int) -> Bool[Array, " detections"]:
    return (won[:, None] == jnp.arange(detections)).any(0)


def join(
    hparams: Hparams, predicted: Subtracker, found: Candidates, labels: Array, won: Array
) -> tuple[Int[Array, " slots"], Bool[Array, " slots"]]:
    """Lets losers into the detection that they lie in, if it is large enough to hold them too.

    Returns each subtracker's detection, and whether it shares it. None shares for longer than it
    has been seen alone, so that the parts of one object do not stay apart for good.
    """
    under = look_up(labels, *predicted.body.centre.T) - 1
    guest = (won == NONE) & (predicted.identity > 0) & (predicted.unseen <= hparams.share_unseen)
    guest &= (predicted.shared < predicted.age) & (found.region[under] == predicted.region)
    wanted = jnp.where(guest, under, won)
    together = (wanted[:, None] == wanted) & (wanted != NONE)
    areas = together * predicted.body.area
    largest = areas.max(1)
    roomy = found.body.area[wanted] - largest > hparams.share_area * (areas.sum(1) - largest)
    established = ~(together & (predicted.identity == 0)).any(1)
    sharing = (together.sum(1) > 1) & roomy & established
    return jnp.where(sharing, wanted, won), sharing


def share(
    spec: Spec, evidence: Evidence, predicted: Body, won: Int[Array, " sharers"], slots: Array
) -> tuple[Body, Owners]:
    """Each sharer's part of its detection, by expectation-maximisation over the foreground."""
    side = 2 * spec.lattice
    bounds = evidence.detections.bounds[won]
    cell = (bounds[:, 2:] - bounds[:, :2]) / side
    places = jnp.indices((side, side))[::-1].reshape(2, -1) + 0.5
    points = bounds[:, :2, None] + cell[..., None] * places
    x, y = points[:, 0], points[:, 1]
    mass = (look_up(evidence.labels, x, y) == won[:, None] + 1) * look_up(evidence.foreground, x, y)
    together = won[:, None] == won

    def claim(centre: Array, covariance: Array) -> Array:
        distance = mahalanobis(covariance[:, None], x - centre[:, :1], y - centre[:, 1:])
        height = predicted.area / jnp.sqrt(determinant(covariance))
        return height[:, None] * jnp.exp(-jnp.minimum(distance / 2, _FAINTEST))

    def moments(weights: Array) -> tuple[Array, Array]:
        weights = normalise(weights, 1)
        centre = (weights[:, None] * points).sum(2)
        dx, dy = x - centre[:, :1], y - centre[:, 1:]
        xx, xy, yy = ((weights * each).sum(1) for each in (dx * dx, dx * dy, dy * dy))
        covariance = jnp.stack([xx, xy, xy, yy], 1).reshape(-1, 2, 2)
        return centre, covariance + PIXEL_VARIANCE * jnp.eye(2)

    def refine(_: int, fitted: tuple[Array, Array]) -> tuple[Array, Array]:
        own = claim(*fitted)
        centre, covariance = moments(ratio(mass * own, together @ own))
        return centre, (covariance + predicted.covariance) / 2

    final = claim(*jax.lax.fori_loop(0, spec.rounds, refine, predicted[:2]))
    owner = slots[jnp.where(together[..., None], final, -1).argmax(1)]
    mine = (owner == slots[:, None]) & (mass > 0)
    low = jnp.where(mine[:, None], points, jnp.inf).min(2) - cell / 2
    high = jnp.where(mine[:, None], points, -jnp.inf).max(2) + cell / 2
    parts = Body(*moments(mass * mine), mine.sum(1) * cell.prod(1), jnp.hstack([low, high]))
    return parts, Owners(won, owner.reshape(-1, side, side))


def paint(evidence: Evidence, won: Int[Array, " slots"], owners: Owners | None) -> Array:
    """The label image of 1 more than the slot that owns each pixel, or 0."""
    labels, count = evidence.labels, len(evidence.detections.score)

    def by_label(detections: Array) -> Array:
        places = (jnp.arange(len(detections)) + 1) * (detections != NONE)
        table = jnp.zeros(count + 1, int).at[detections + 1].max(places).astype(jnp.int16)
        return table.at[labels].get(mode="clip", wrap_negative_indices=False)

    whole = by_label(won)
    if owners is None:
        return whole

    def with_parts() -> Array:
        sharer, side = by_label(owners.detection) - 1, owners.slot.shape[1]
        bounds = evidence.detections.bounds[owners.detection]
        left, top, right, bottom = (edge[sharer] for edge in bounds.T)
        y, x = jnp.indices(labels.shape) + 0.5
        row, column = (
            jnp.clip((place - low) / jnp.maximum(high - low, 1) * side, 0, side - 1).astype(int)
            for place, low, high in [(y, top, bottom), (x, left, right)]
        )
        return jnp.where(sharer == NONE, whole, jnp.int16(owners.slot + 1)[sharer, row, column])

    return jax.lax.cond((owners.detection != NONE).any(), with_parts, lambda: whole)
