"""The default preset's `init` and `step`: observe, predict, compete, measure, update, renew."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.filters.bank import FilterBank
from trackjax.frame import Frame
from trackjax.geometry.ellipses import Ellipse, from_moments
from trackjax.geometry.moments import covariance_of, oriented_box
from trackjax.geometry.pooling import pool
from trackjax.multi import (
    appearance,
    births,
    camera,
    life_cycle,
    splits,
    subtracker,
    wholes,
)
from trackjax.multi.background import Background
from trackjax.multi.life_cycle import Population
from trackjax.multi.measure import measure, nearest_rivals
from trackjax.multi.observe import Evidence, View
from trackjax.multi.scene import Scene, Sizes, one_kind, pace
from trackjax.multi.settings import MOST_SLOTS, Hparams, Spec
from trackjax.multi.subtracker import Measurement, Subtracker
from trackjax.output import Output


class State(NamedTuple):
    scene: Scene
    view: tuple[Scene, View]
    population: Population


def init(
    spec: Spec,
    hparams: Hparams,
    weights: FilterBank,
    key: Array,
    frame: Frame,
    scene: Scene | None = None,
    background: Background | None = None,
) -> State:
    """An empty array of subtrackers. Nothing is random, so `key` is unused.

    A survey gives `scene` and `background`. Without them, the frame is the background, and objects
    are taken to be about four cells wide and of ordinary contrast.
    """
    everywhere = jnp.ones(frame.image.shape[:2], bool)
    if scene is None:
        sizes = one_kind(8 * spec.cell)
        contrast, noise, interval = jnp.array([80.0, 2.0, jnp.nan])
        scene = Scene(sizes, contrast, noise, jnp.array([0.0, 255.0]), interval, everywhere)
    if background is None:
        image = frame.image.transpose(2, 0, 1).astype(jnp.float32)
        variance = everywhere * scene.noise**2
        background = Background(image, variance, everywhere, 0 * pool(variance, spec.cell))
    view = View(background, jnp.zeros(3), jnp.zeros(2), jnp.float32(jnp.nan))
    unit = Ellipse(jnp.zeros(2), jnp.ones(2), jnp.float32(0))
    free = subtracker.newborn(hparams, scene.sizes, spec.lattice, unit)
    free = free._replace(active=jnp.bool_(False))
    slots = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (spec.slots, *leaf.shape)), free)
    return State(scene, (scene, view), Population(slots, jnp.int32(0), jnp.int32(0)))


def plant(spec: Spec, hparams: Hparams, state: State, boxes: Float[Array, "count 4"]) -> State:
    """Starts a subtracker on each box (x, y, width, height). There must be slots for them."""
    sizes = state.scene.sizes

    def start(box: Array) -> Subtracker:
        covariance = jnp.diag((box[2:] / (2 * sizes.reach[::-1])) ** 2)
        ellipse = subtracker.fit_ellipse(sizes, box[:2] + box[2:] / 2, covariance, 0.0)
        born = subtracker.newborn(hparams, sizes, spec.lattice, ellipse)
        born = born._replace(ellipse=ellipse, seen_size=jnp.log(ellipse.sigmas))
        return born._replace(doubt=jnp.float32(0), distinct=jnp.bool_(True))

    newcomers, wanted = jax.vmap(start)(boxes), jnp.ones(len(boxes), bool)
    return state._replace(population=life_cycle.admit(state.population, newcomers, wanted)[0])


def turn_round(population: Population) -> Population:
    """The confirmed subtrackers that were run backwards to a frame, ready to start on it."""
    tracked = population.subtrackers
    centres = tracked.ellipse.centre + tracked.velocity
    tracked = tracked._replace(
        velocity=-tracked.velocity, ellipse=tracked.ellipse._replace(centre=centres)
    )
    kept = tracked.active & (tracked.identity > 0) & (tracked.unseen == 0)
    return population._replace(subtrackers=life_cycle.vacate(tracked, ~kept))


def enlarge(state: State) -> State:
    """The same state with twice the slots, up to `MOST_SLOTS`."""
    tracked = state.population.subtrackers
    zeros = jnp.zeros_like(tracked.serial)
    free = tracked._replace(serial=zeros, identity=zeros, active=zeros > 0)
    tracked = jax.tree.map(lambda *parts: jnp.concatenate(parts)[:MOST_SLOTS], tracked, free)
    return state._replace(population=state.population._replace(subtrackers=tracked))


def update(
    spec: Spec, hparams: Hparams, scene: Scene, population: Population, evidence: Evidence
) -> tuple[Population, Output]:
    """Everything that depends on the subtrackers."""
    sizes, frames = scene.sizes, evidence.frames
    predicted = jax.vmap(subtracker.predict, (None, 0, None))(sizes, population.subtrackers, frames)
    measured, sampled = measure(spec, hparams, sizes, predicted, evidence)
    tracked = jax.vmap(subtracker.correct, (None, None, 0, 0, None, None))(
        hparams, sizes, predicted, measured, frames, frames * pace(scene)
    )
    doubled = life_cycle.fragments(hparams, sizes, tracked, measured, nearest_rivals(tracked, 2))
    tracked, halves, split = splits.split(hparams, sizes, tracked, measured, sampled)
    tracked = wholes.reunite(hparams, sizes, tracked, evidence, spec.cell)
    tracked = life_cycle.retire(hparams, tracked, measured, doubled, frames * pace(scene))
    split &= tracked.active
    population = life_cycle.confirm(
        hparams, sizes, population._replace(subtrackers=tracked), pace(scene)
    )
    population, _ = life_cycle.admit(population, halves, split)
    regions, born = births.unexplained_regions(
        hparams, sizes, population.subtrackers, evidence, spec.cell
    )
    newborn = jax.vmap(subtracker.newborn, (None, None, None, 0))(
        hparams, sizes, spec.lattice, regions
    )
    population, full = life_cycle.admit(population, newborn, born)
    return population, _report(hparams, sizes, population.subtrackers, measured, evidence, full)


def _presence(tracked: Subtracker, measured: Measurement) -> Array:
    return jnp.minimum(measured.support / (tracked.usual_support + 1e-6), 1)


def _report(
    hparams: Hparams,
    sizes: Sizes,
    tracked: Subtracker,
    measured: Measurement,
    evidence: Evidence,
    full: Array,
) -> Output:
    shape, pose = evidence.codes.shape, evidence.pose

    def box(subtracker: Subtracker, measured: Measurement) -> Array:
        ellipse = subtracker.ellipse
        # Animals change shape from frame to frame; the strides of upright walkers are noise.
        clear = measured.own**2 * _presence(subtracker, measured) * (subtracker.age > 0)
        fresh = hparams.box_freshness * clear * ~sizes.upright
        x, y = ellipse.centre - evidence.origin
        centre = jnp.stack(camera.to_frame(pose, x, y, shape))
        blend = from_moments(
            centre, (1 - fresh) * ellipse.covariance + fresh * measured.covariance, ellipse.angle
        )
        reach = jnp.where(
            jnp.abs(blend.angle - ellipse.angle) < jnp.pi / 4, sizes.reach, sizes.reach[::-1]
        )
        covariance = covariance_of(blend.sigmas * reach, blend.angle + pose[2])
        return oriented_box(centre, covariance, hparams.box_margin)

    familiar = jax.vmap(appearance.familiarity, (None, 0, 0))(
        hparams, tracked.appearance, measured.appearance
    )
    found = _presence(tracked, measured) * measured.own * familiar
    return Output(
        box=jax.vmap(box)(tracked, measured),
        confidence=jnp.where(tracked.age == 0, 0.5, found),
        seen=tracked.active & (tracked.unseen == 0),
        identity=tracked.identity,
        tracklet=tracked.serial,
        mask=tracked.mask[..., ::-1],
        pose=jnp.eye(2, 3).at[:, 2].set(evidence.origin - pose[:2]),
        full=full,
        info={
            "signature": jax.vmap(appearance.signature)(measured.appearance),
            "understood": evidence.understood,
        },
    )
