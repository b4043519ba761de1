"""Subtrackers compete for detections, and then for the pixels of any that covers several."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.branching import stored
from trackjax.geometry.moments import normalise
from trackjax.geometry.neighbours import nearest
from trackjax.geometry.slopes import ratio
from trackjax.multi.evidence.record import Evidence
from trackjax.multi.settings import Hparams, Spec
from trackjax.multi.subtrackers import appearance, subtracker
from trackjax.multi.subtrackers.bodies import (
    PIXEL_VARIANCE,
    Body,
    determinant,
    from_box,
    look_up,
    mahalanobis,
)
from trackjax.multi.subtrackers.subtracker import Habits, Subtracker, take

NONE = -1
"""In place of a detection's index."""
_GREY_LEVEL = 1 / 255
_FAINTEST = 60.0
"""The log of the faintest claim on a pixel, which must not underflow."""
_UNLIKE = 1e4
"""More than any appearance differs from another."""
_MOST_LOG_CLAIM = 15.0
"""Beyond this, float32 would lose the 1 in a sum of claims."""
NEAR = 16
"""An object is compared with so many of its neighbours, so that a crowd's work is linear."""


class Candidates(NamedTuple):
    """A frame's detections, as subtrackers see them."""

    body: Body
    appearance: appearance.Appearance
    score: Float[Array, " detections"]
    region: Int[Array, " detections"]


class Claims(NamedTuple):
    """Each subtracker's claims on the detections that are nearest to it."""

    detection: Int[Array, "slots near"]
    odds: Float[Array, "slots near"]
    """That the detection is the subtracker's, against that one is new and the other unseen."""


class Owners(NamedTuple):
    """Who owns each cell of a lattice over the bounds of each sharer's detection."""

    detection: Int[Array, " sharers"]
    slot: Int[Array, "sharers side side"]


def claims(hparams: Hparams, habits: Habits, predicted: Subtracker, found: Candidates) -> Claims:
    """Weighs each detection that is near a subtracker, by its place, shape and appearance."""
    near = nearest(predicted.body.centre, found.body.centre, found.score > 0, NEAR)
    body, score, region, descriptor = stored(
        take((found.body, found.score, found.region, found.appearance.descriptor), near)
    )
    fit = jax.vmap(subtracker.log_likelihood, (None, 0, 0))(hparams, predicted, body)
    sigmas = habits.appearance_sigmas + _GREY_LEVEL
    unlike = appearance.distances(predicted.appearance.descriptor, descriptor, sigmas)
    unlike = stored(hparams.appearance_weight * jnp.log1p(unlike / hparams.tails))
    described, alive = (predicted.age > 0)[:, None], (predicted.tracklet > 0)[:, None]
    # What comes out of hiding is a sliver, so it need only be more like its own than like others.
    rivals = jnp.where(described & alive, unlike, _UNLIKE)
    least = jnp.full(len(found.score), _UNLIKE).at[near].min(rivals)[near]
    unlike -= jnp.minimum(subtracker.hidden(hparams, predicted), 1)[:, None] * least
    fit -= jnp.where(described & alive, jnp.minimum(unlike, hparams.appearance_cap), 0)
    prior = jnp.where(predicted.identity > 0, 1, hparams.newborn_weight) / (1 + predicted.unseen)
    # A miss and a birth together are as likely as the square of either.
    clutter = hparams.clutter + (hparams.miss_clutter * habits.misses) ** 2
    clutter = jnp.where(score < hparams.birth_score, hparams.weak_clutter, clutter)
    odds = jnp.exp(jnp.minimum(fit - jnp.log(clutter), _MOST_LOG_CLAIM))
    allowed = alive & (predicted.region[:, None] == region) & (score > 0)
    # Until the object in a user's box has been detected there, nothing elsewhere can be it.
    strayed = sum((body.centre[..., at] - predicted.anchor[:, at, None]) ** 2 for at in (0, 1))
    reach = jnp.maximum(predicted.body.size[:, None], body.size) / 2
    allowed &= described | ~(strayed > reach**2)  # the others' anchors are NaN
    return Claims(near, stored(jnp.where(allowed, odds * prior[:, None] * score, 0)))


def assign(claims: Claims, detections: int, rounds: int) -> Int[Array, " slots"]:
    """Each subtracker's detection, by belief propagation over one-to-one assignments.

    In each of the `rounds`, a claim is weakened by its subtracker's other claims and by its rivals'
    claims. `detections` is how many there are.
    """
    near, odds = claims

    def compete(_: int, free: Array) -> Array:
        own = odds * free
        asked = stored(odds / (1 + jnp.maximum(own.sum(1, keepdims=True) - own, 0)))
        return 1 / (1 + jnp.maximum(jnp.zeros(detections).at[near].add(asked)[near] - asked, 0))

    belief = odds * jax.lax.fori_loop(0, rounds, compete, jnp.ones_like(odds))
    wanted, best, slot = pick(near, belief.argmax(1)), belief.max(1), jnp.arange(len(odds))
    bid = jnp.where(best > 1, best / (1 + belief.sum(1)), -1)
    highest = (best > 1) & (bid == jnp.full(detections, -1.0).at[wanted].max(bid)[wanted])
    winner = jnp.full(detections, len(slot)).at[wanted].min(jnp.where(highest, slot, len(slot)))
    return jnp.where(winner[wanted] == slot, wanted, NONE)


def certainty(claims: Claims, won: Int[Array, " slots"], detections: int) -> Array:
    """Each pair's probability, against its exchanges with one other subtracker or detection."""
    (near, odds), matched = claims, won != NONE
    mine = near == won[:, None]
    own = jnp.where(matched, (odds * mine).sum(1), 1)
    rival = holders(won, detections)[near]
    held = (rival != NONE) & ~mine
    # A rival takes this one's detection, and this one goes unseen or takes the rival's.
    wishes = (jnp.maximum(odds, 1) - 1) * ~mine
    losses = jnp.zeros(detections).at[near].add(wishes / own[:, None])[won]
    back = (odds[rival] * (near[rival] == won[:, None, None])).sum(2)
    swaps = (held * wishes * jnp.maximum(back, 1) / own[rival]).sum(1)
    spare = (odds * (rival == NONE)).sum(1)
    return matched * own / (own + losses + swaps + spare + 1)


def holders(won: Int[Array, " slots"], detections: int) -> Int[Array, " detections"]:
    """The last slot that has each detection, or NONE."""
    return jnp.full(detections + 1, NONE).at[won + 1].max(jnp.arange(len(won)))[1:]


def pick(values: Array, column: Int[Array, " rows"]) -> Array:
    """One value of each row."""
    return jnp.take_along_axis(values, column[:, None], 1, mode="clip")[:, 0]


def join(
    hparams: Hparams, predicted: Subtracker, found: Candidates, evidence: Evidence, won: Array
) -> tuple[Int[Array, " slots"], Bool[Array, " slots"]]:
    """Lets losers into the detection that they lie in, if it is large enough to hold them too.

    Returns each subtracker's detection, and whether it shares it. None shares for longer than it
    has been seen alone, so that the parts of one object do not stay apart for good.
    """
    under = appearance.labels_at(evidence, *predicted.body.centre.T) - 1
    guest = (won == NONE) & (predicted.identity > 0) & (predicted.unseen <= hparams.share_unseen)
    guest &= (predicted.shared < predicted.age) & (found.region[under] == predicted.region)
    wanted = jnp.where(guest, under, won)
    area, none = predicted.body.area, jnp.zeros(len(found.score) + 1)
    group = none.at[wanted + 1]
    count, total, unconfirmed = (
        group.add(each)[wanted + 1] for each in (1.0, area, 1.0 * (predicted.identity == 0))
    )
    largest = group.max(area)[wanted + 1]
    roomy = found.body.area[wanted] - largest > hparams.share_area * (total - largest)
    sharing = (wanted != NONE) & (count > 1) & roomy & (unconfirmed == 0)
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
    x, y = stored((points[:, 0], points[:, 1]))
    inside = appearance.labels_at(evidence, x, y) == won[:, None] + 1
    mass = stored(inside * look_up(evidence.foreground, x, y))
    together = won[:, None] == won

    def claim(centre: Array, covariance: Array) -> Array:
        distance = mahalanobis(covariance[:, None], x - centre[:, :1], y - centre[:, 1:])
        height = predicted.area / jnp.sqrt(determinant(covariance))
        return height[:, None] * jnp.exp(-jnp.minimum(distance / 2, _FAINTEST))

    def moments(weights: Array) -> tuple[Array, Array]:
        weights = normalise(weights, 1)
        centre = jnp.stack([(weights * each).sum(1) for each in (x, y)], 1)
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


def unshared(spec: Spec, sharers: int) -> tuple[Body, Owners]:
    """What stands for the results of `share` in a frame in which nothing is shared."""
    side = 2 * spec.lattice
    parts = jax.vmap(from_box)(jnp.ones((sharers, 4)))
    return parts, Owners(jnp.full(sharers, NONE, int), jnp.zeros((sharers, side, side), int))


def paint(evidence: Evidence, won: Int[Array, " slots"], owners: Owners | None) -> Array:
    """The label image of 1 more than the slot that owns each pixel, or 0."""
    labels, count = evidence.labels, len(evidence.detections.score)

    def by_label(detections: Array) -> Array:
        """For each pixel, 1 more than the place of its detection among these, or 0."""
        places = (jnp.arange(len(detections)) + 1) * (detections != NONE)
        table = jnp.zeros(count + 1, int).at[detections + 1].max(places).astype(jnp.int16)
        if evidence.wholes is not None:
            table = stored(table[evidence.wholes])
        return _entries(table, labels)

    whole = by_label(won)
    if owners is None:
        return whole

    def with_parts() -> Array:
        (height, width), side = labels.shape, owners.slot.shape[1]
        left, top, right, bottom = evidence.detections.bounds[owners.detection].T

        def cells(low: Array, high: Array, length: int) -> Array:
            """For each sharer, the cell of its lattice that each row or column is in."""
            place = (jnp.arange(length) + 0.5 - low[:, None]) / jnp.maximum(high - low, 1)[:, None]
            return stored(jnp.clip(place * side, 0, side - 1).astype(int))

        sharer = stored(by_label(owners.detection)).astype(int) - 1
        row = _entries(cells(top, bottom, height), sharer * height + jnp.arange(height)[:, None])
        column = _entries(cells(left, right, width), sharer * width + jnp.arange(width))
        owner = _entries(stored(jnp.int16(owners.slot + 1)), (sharer * side + row) * side + column)
        return jnp.where(sharer == NONE, whole, owner)

    return jax.lax.cond((owners.detection != NONE).any(), with_parts, lambda: whole)


def _entries(table: Array, places: Array) -> Array:
    """Those at some places in the flattened table, or the nearest at its ends."""
    return table.ravel().at[places].get(mode="clip", wrap_negative_indices=False)
