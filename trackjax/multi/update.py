"""The half of a step that follows the evidence: predict, compete, correct, renew."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.branching import when
from trackjax.multi.evidence.record import Evidence
from trackjax.multi.settings import Hparams, Spec
from trackjax.multi.subtrackers import (
    appearance,
    bodies,
    competition,
    life_cycle,
    parts,
    subtracker,
)
from trackjax.multi.subtrackers.bodies import Body
from trackjax.multi.subtrackers.competition import NONE, Candidates, Owners
from trackjax.multi.subtrackers.life_cycle import Match, Population
from trackjax.multi.subtrackers.subtracker import Habits, Subtracker, choose, take
from trackjax.output import Output


def init(
    spec: Spec,
    hparams: Hparams,
    boxes: Float[Array, "count 4"] | None = None,
    regions: Int[Array, "height width"] | None = None,
) -> Population:
    """Free slots, after a seeded subtracker on each of the `boxes` (x, y, width, height)."""
    regions = jnp.ones((1, 1), int) if regions is None else jnp.asarray(regions, int)
    boxes = jnp.zeros((0, 4)) if boxes is None else jnp.asarray(boxes, jnp.float32)
    count, sigma = len(boxes), jnp.float32(hparams.least_sigma)
    habits = Habits(jnp.float32(0), sigma, jnp.ones(appearance.FEATURES), *jnp.zeros(2))

    def start(box: Array, number: Array) -> Subtracker:
        body, seeded, zero = bodies.from_box(box), number <= count, jnp.float32(0)
        region = bodies.look_up(regions, *body.centre)
        born = subtracker.newborn(
            hparams, habits, body, appearance.blank(spec.lattice), zero, region
        )
        return born._replace(
            tracklet=number * seeded,
            identity=number * seeded,
            age=zero,
            seeded=seeded,
            anchor=jnp.where(seeded, body.centre, jnp.nan),
        )

    boxes = jnp.concatenate([boxes, jnp.ones((max(spec.slots - count, 0), 4))])
    slots = jax.vmap(start)(boxes, jnp.arange(len(boxes)) + 1)
    used = jnp.int32(count)
    return Population(slots, habits, used, used, jnp.int32(0), jnp.zeros(2), regions)


def update(
    spec: Spec, hparams: Hparams, population: Population, evidence: Evidence
) -> tuple[Population, Output]:
    """Advances every subtracker by one frame.

    In the output's `info`, `label` is 1 more than the index of a slot's detection, `shared` says
    that it has only a part of that, and `clearance` is the distance to the nearest subtracker.
    """
    frame_size = evidence.frame_size
    motion = evidence.motion
    moved = (motion[:, :2] * frame_size / 2).sum(1) + motion[:, 2]
    shift = population.shift + frame_size / 2 - moved
    before = jax.vmap(subtracker.predict, (None, 0, None))(hparams, population.subtrackers, motion)

    evidence, found = _candidates(spec, hparams, evidence, before, population.regions, shift)
    claims, count = competition.claims(hparams, population.habits, before, found), len(found.score)
    won = competition.assign(claims, count, spec.rounds)
    certain = competition.certainty(claims, won, count) >= hparams.certainty
    won, shared, body, owners = _share(spec, hparams, evidence, before, found, won)
    match = Match(won != NONE, shared, certain, body, take(found, won))

    tracked, held = jax.vmap(life_cycle.advance, (None, 0, 0, 0, None))(
        hparams, population.subtrackers, before, match, evidence.usable
    )
    habits = _learn_habits(hparams, population.habits, before, tracked, match, evidence.usable)
    tracked = jax.vmap(life_cycle.retire, (None, 0, None))(hparams, tracked, frame_size)

    wanted = (found.score >= hparams.birth_score) & (found.score > 0)
    wanted &= competition.holders(won, count) == NONE
    # A slot that was freed just now waits a frame, so that `before` describes the same object.
    arrival = life_cycle.find_slots(before.tracklet == 0, wanted)
    born = arrival != NONE
    won = jnp.where(born, arrival, won)
    mine = take(found, won)
    tracked, body = jax.vmap(life_cycle.settle, (None, None, 0, 0, 0, 0))(
        hparams, habits, tracked, match, born, mine
    )

    after = population._replace(
        subtrackers=tracked, habits=habits, frames=population.frames + evidence.usable, shift=shift
    )
    near, apart = life_cycle.separations(body, body, (before.tracklet > 0) | born)
    now = _Now(body, mine, won, born, held, match.seen | born | held, near, apart)
    after = _number(spec, hparams, after, before, match, now, population.frames)
    output = _report(hparams, after, evidence, match, now, owners)
    return after, output._replace(full=wanted.sum() > born.sum())


class _Now(NamedTuple):
    """What each slot has in this frame, once the newcomers are placed."""

    body: Body
    detection: Candidates
    won: Int[Array, " slots"]
    """The index of that detection."""
    born: Bool[Array, " slots"]
    held: Bool[Array, " slots"]
    present: Bool[Array, " slots"]
    """Seen, born or held."""
    near: Int[Array, "slots neighbours"]
    apart: Float[Array, "slots neighbours"]
    """The distances to those nearest slots."""


def _learn_habits(
    hparams: Hparams,
    habits: Habits,
    before: Subtracker,
    tracked: Subtracker,
    match: Match,
    usable: Array,
) -> Habits:
    changes = match.detection.appearance.descriptor - before.appearance.descriptor
    clear = match.alone & match.certain & (before.age > 0)
    missed = (before.identity > 0) & (tracked.unseen == 1) & usable
    return subtracker.learn_habits(hparams, habits, tracked, changes, clear, missed)


def _number(
    spec: Spec,
    hparams: Hparams,
    population: Population,
    before: Subtracker,
    match: Match,
    now: _Now,
    earlier_frames: Array,
) -> Population:
    """Gives new tracklet ids where tracklets broke, and identities to the newly confirmed."""
    tracked, was_seen = population.subtrackers, life_cycle.was_seen(before)
    came_or_went = now.present != was_seen
    disturbed = ((now.apart < hparams.contact) & came_or_went[now.near]).any(1)
    unbroken = jax.vmap(life_cycle.is_unbroken)(before, match, now.held, disturbed)
    confirmed = jax.vmap(life_cycle.is_confirmed, (None, 0, 0, None))(
        hparams, tracked, now.detection.score, earlier_frames
    )
    named = now.present & (tracked.identity == 0) & confirmed
    if spec.divisions:
        mother = life_cycle.divide(hparams, before, now.body, match.alone, now.born)
        tracked = tracked._replace(parent=jnp.where(mother > 0, mother, tracked.parent))
        named, unbroken = named | (mother > 0), unbroken & (mother == 0)
        unbroken &= ~life_cycle.may_have_divided(
            hparams, before.body, was_seen, now.body, now.present
        )
    broken = now.present & ~unbroken
    tracklet, tracklets = life_cycle.number(tracked.tracklet, broken, population.tracklets)
    identity, identities = life_cycle.number(tracked.identity, named, population.identities)
    tracked = tracked._replace(tracklet=tracklet, identity=identity)
    return population._replace(subtrackers=tracked, tracklets=tracklets, identities=identities)


def _report(
    hparams: Hparams,
    population: Population,
    evidence: Evidence,
    match: Match,
    now: _Now,
    owners: Owners | None,
) -> Output:
    tracked, body, mine = population.subtrackers, now.body, now.detection
    others = (tracked.tracklet[now.near] > 0) & (now.near != jnp.arange(len(now.near))[:, None])
    far = jnp.maximum(hparams.contact, 1)
    info = {
        "label": now.won + 1,
        "region": tracked.region,
        "centroid": body.centre,
        "area": body.area,
        "shared": match.shared,
        "clearance": jnp.minimum(jnp.where(others, now.apart, jnp.inf).min(1), far),
        "seeded": tracked.seeded,
        "descriptor": choose(now.held, tracked.appearance.descriptor, mine.appearance.descriptor),
        "usable": evidence.usable,
        "change": jnp.float32(evidence.change),
        "unexplained": jnp.float32(evidence.unexplained),
        "saturated": evidence.detections.score[-1] >= hparams.birth_score,
    }
    owned = jnp.where(
        match.shared, jnp.minimum(body.area / mine.body.area, 1), match.seen | now.born
    )
    return Output(
        box=jax.vmap(bodies.to_box)(body),
        confidence=owned * mine.score,
        seen=now.present,
        identity=tracked.identity,
        tracklet=tracked.tracklet,
        parent=tracked.parent,
        mask=tracked.appearance.mask,
        labels=competition.paint(evidence, now.won, owners),
        pose=jnp.column_stack([jnp.eye(2), population.shift]),
        info=info,
    )


def _candidates(
    spec: Spec,
    hparams: Hparams,
    evidence: Evidence,
    predicted: Subtracker,
    regions: Array,
    shift: Array,
) -> tuple[Evidence, Candidates]:
    """The detections that are in a region, with parts made whole, and the evidence to match."""
    score, bounds, centroid, covariance, area = evidence.detections
    covariance += bodies.PIXEL_VARIANCE * jnp.eye(2)
    body = Body(centroid, covariance, jnp.maximum(area, 1), bounds)
    # Whatever the padding holds must not reach a sum as a NaN.
    body = choose(score > 0, body, jax.vmap(bodies.from_box)(jnp.ones_like(bounds)))
    region, index = bodies.look_up(regions, *(body.centre + shift).T), jnp.arange(len(score))
    score *= (region > 0) * evidence.usable
    if spec.redraw and spec.upright:
        whole = parts.find_wholes(hparams, predicted, body, score, region)
        body, score = parts.unite(body, whole), score * (whole == index)
        evidence = evidence._replace(
            wholes=jnp.append(0, whole + 1),
            detections=evidence.detections._replace(bounds=body.bounds),
        )
    looks = appearance.describe_all(spec.lattice, evidence, body, score > 0)
    return evidence, Candidates(body, looks, score, region)


def _share(
    spec: Spec,
    hparams: Hparams,
    evidence: Evidence,
    predicted: Subtracker,
    found: Candidates,
    won: Array,
) -> tuple[Array, Array, Body, Owners | None]:
    """Each slot's detection, whether it is shared, its body, and who owns the shared pixels."""
    if not spec.redraw:
        return won, jnp.zeros(len(won), bool), take(found.body, won), None
    joined, shared = competition.join(hparams, predicted, found, evidence, won)
    # Few slots share at once, so only so many pay for it. Whole groups beyond that do without.
    wanted = jnp.where(shared, joined, NONE)
    groups = jnp.zeros(len(found.score) + 1, int).at[wanted + 1].add(1)
    shared &= jax.lax.cumsum(groups, reverse=True)[wanted + 1] <= spec.sharers
    won = jnp.where(shared, joined, won)
    wanted, slots = jax.lax.top_k(jnp.where(shared, won, NONE), min(spec.sharers, len(won)))
    split = functools.partial(competition.share, spec, evidence, take(predicted.body, slots))
    nobody = competition.unshared(spec, len(slots))
    pieces, owners = when(shared.any(), lambda: split(wanted, slots), nobody)
    whole = take(found.body, won)
    own = jax.tree.map(lambda every, some: (0 * every).at[slots].set(some), whole, pieces)
    present = shared & (own.area > 0)
    return jnp.where(shared & ~present, NONE, won), present, choose(present, own, whole), owners
