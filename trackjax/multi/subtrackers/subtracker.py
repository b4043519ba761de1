"""One subtracker: a Kalman filter whose noise level is learned, a shape and an appearance.

The filter's covariance is kept in units of the measurement's variance, which is itself estimated
from the innovations. So the gains do not depend on it, and predictions are Student t.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.moments import TINY, power
from trackjax.geometry.slopes import root
from trackjax.multi.settings import Hparams
from trackjax.multi.subtrackers import appearance
from trackjax.multi.subtrackers.appearance import Appearance
from trackjax.multi.subtrackers.bodies import Body, determinant, mahalanobis

Tree = TypeVar("Tree")


class Habits(NamedTuple):
    """What the population has learned about its objects, and gives to newborns."""

    speed: Float[Array, ""]
    sigma: Float[Array, ""]
    appearance_sigmas: Float[Array, " features"]
    misses: Float[Array, ""]
    """The share of the established objects of one frame that are unseen in the next."""
    detections: Float[Array, ""]
    """The detections that these were learned from."""


class Subtracker(NamedTuple):
    body: Body
    velocity: Float[Array, "2"]
    """Pixels a frame."""
    uncertainty: Float[Array, "3"]
    """The variance of place, its covariance with velocity, and the variance of velocity."""
    sigma: Float[Array, ""]
    """Of a measured centre, in sizes. Its square is the unit of `uncertainty`."""
    full_size: Float[Array, ""]
    """The greatest size that it has had of late."""
    appearance: Appearance
    tracklet: Int[Array, ""]
    """Counts unbroken, unambiguous runs of detections from 1. It is 0 in a free slot."""
    identity: Int[Array, ""]
    """Counts confirmed objects from 1. It is 0 until then."""
    parent: Int[Array, ""]
    """The identity that divided to give this one, or 0."""
    region: Int[Array, ""]
    age: Float[Array, ""]
    """Frames in which it had a detection to itself."""
    support: Float[Array, ""]
    """The sum of those detections' scores."""
    unseen: Float[Array, ""]
    """Frames since it last had evidence."""
    shared: Float[Array, ""]
    """Frames for which it has been sharing a detection."""
    seeded: Bool[Array, ""]
    """Whether the user pointed it out."""
    anchor: Float[Array, "2"]
    """Where a seeded one was put, for as long as it stays there. Otherwise NaN."""


def choose(condition: Array, first: Tree, second: Tree) -> Tree:
    """`jnp.where` over pytrees, with the condition on the leading axes."""

    def pick(one: Array, other: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, one.ndim)), one, other)

    return jax.tree.map(pick, first, second)


def take(tree: Tree, index: Array) -> Tree:
    """Indexes every leaf's first axis."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def newborn(
    hparams: Hparams, habits: Habits, body: Body, looks: Appearance, score: Array, region: Array
) -> Subtracker:
    """A subtracker at rest on a detection, with no tracklet id yet."""
    sigma = jnp.hypot(habits.sigma, hparams.least_sigma)
    speed_variance = (habits.speed**2 + hparams.search**2) / sigma**2
    zero, none = jnp.float32(0), jnp.int32(0)
    return Subtracker(
        body=body,
        velocity=jnp.zeros(2),
        uncertainty=jnp.stack([1, 0, speed_variance]),
        sigma=habits.sigma,
        full_size=body.size,
        appearance=looks,
        tracklet=none,
        identity=none,
        parent=none,
        region=region,
        age=zero + 1,
        support=score,
        unseen=zero,
        shared=zero,
        seeded=jnp.bool_(False),
        anchor=jnp.full(2, jnp.nan, jnp.float32),
    )


def predict(hparams: Hparams, tracked: Subtracker, motion: Float[Array, "2 3"]) -> Subtracker:
    """Moves on by a frame at constant velocity, and with the camera."""

    def carried(point: Array) -> Array:
        return (motion[:, :2] * point).sum(1) + motion[:, 2]

    centre = tracked.body.centre
    loose = jnp.isnan(tracked.anchor)  # a NaN in a product would spoil the motion's gradient
    place, both, speed = tracked.uncertainty
    place += 2 * both + speed + hparams.wander**2
    return tracked._replace(
        body=tracked.body.moved(carried(centre + tracked.velocity) - centre),
        uncertainty=jnp.stack([place, both + speed, speed + hparams.acceleration**2]),
        anchor=jnp.where(loose, jnp.nan, carried(jnp.where(loose, 0, tracked.anchor))),
    )


def spread(hparams: Hparams, predicted: Subtracker) -> Float[Array, "*batch"]:
    """The sigma of the next measured centre, in sizes."""
    sigma = jnp.hypot(predicted.sigma, hparams.least_sigma)
    variance = sigma**2 * (predicted.uncertainty[..., 0] + 1)
    return jnp.sqrt(variance + hidden(hparams, predicted) ** 2)


def hidden(hparams: Hparams, predicted: Subtracker) -> Float[Array, "*batch"]:
    """The further sigma of one that dwindled and vanished, as if going behind something."""
    lacking = jnp.maximum(predicted.full_size / predicted.body.size - 1, 0)
    return (predicted.unseen > 0) * hparams.hiding * lacking


def log_likelihood(hparams: Hparams, predicted: Subtracker, found: Body) -> Float[Array, " found"]:
    """Of each body's place, as a density per squared size, and of its shape, relative to the best.

    It is minus infinity beyond the gate.
    """
    own, sigma = predicted.body, spread(hparams, predicted)
    x, y = (found.centre - own.centre).T
    # Errors are larger along a body than across it.
    metric = own.size**2 / 2 * jnp.eye(2) + 8 * own.covariance
    place = mahalanobis(metric, x, y)
    mean = determinant((own.covariance + found.covariance) / 2)
    apart = mean / jnp.sqrt(determinant(own.covariance) * determinant(found.covariance))
    # For small changes, this is the sum of the squared changes of the two log extents.
    shape = 2 * jnp.log(jnp.maximum(apart, 1))

    def student(variance: Array, shape_variance: Array | float) -> Array:
        tails = hparams.tails
        misfit = (1 + place / variance / tails) * (1 + shape / shape_variance / tails)
        return power(misfit, -tails / 2 - 1) / (2 * jnp.pi * variance)

    steady = student(sigma**2, hparams.shape_sigma**2 + hidden(hparams, predicted) ** 2)
    darting = student(sigma**2 + hparams.dart_sigma**2, hparams.dart_sigma**2)
    density = jnp.log(steady + hparams.dart_share * (darting - steady) + TINY)
    return jnp.where(jnp.hypot(x, y) < hparams.gate * (1 + sigma) * own.size, density, -jnp.inf)


def correct(
    hparams: Hparams,
    predicted: Subtracker,
    found: Body,
    looks: Appearance,
    score: Float[Array, ""],
    alone: Bool[Array, ""],
) -> Subtracker:
    """Takes in a measurement. One that is not `alone` teaches it no size and no appearance."""
    own = predicted.body
    place, both, speed = predicted.uncertainty
    innovation = found.centre - own.centre
    error = (innovation**2).mean() / own.size**2 / (place + 1)
    # What no noise explains was a dart, which it must follow at once.
    excess = jnp.maximum(error / (predicted.sigma**2 + hparams.least_sigma**2) - hparams.gate**2, 0)
    place += excess * (place + 1)
    variance = place + 1
    centre = own.centre + place / variance * innovation

    def gain(time: float) -> Array:
        return alone * jnp.maximum(1 - jnp.exp(-1 / time), 1 / (predicted.age + 1))

    shape_gain, slow_gain = gain(hparams.size_time), gain(hparams.appearance_time)
    body = found.moved(centre - found.centre)._replace(
        covariance=own.covariance + shape_gain * (found.covariance - own.covariance),
        area=own.area + shape_gain * (found.area - own.area),
    )
    stays = jnp.linalg.norm(centre - predicted.anchor) < own.size / 2
    return predicted._replace(
        body=body,
        velocity=predicted.velocity + both / variance * innovation,
        uncertainty=jnp.stack([place, both, speed * variance - both**2]) / variance,
        sigma=root(predicted.sigma**2 + slow_gain * (error - predicted.sigma**2)),
        full_size=jnp.maximum(body.size, predicted.full_size * jnp.exp(-1 / hparams.scene_time)),
        appearance=appearance.learn(predicted.appearance, looks, slow_gain),
        age=predicted.age + alone,
        support=predicted.support + alone * score,
        unseen=jnp.float32(0),
        shared=jnp.where(alone, 0, predicted.shared + 1),
        anchor=jnp.where(stays, predicted.anchor, jnp.nan),
    )


def learn_habits(
    hparams: Hparams,
    habits: Habits,
    tracked: Subtracker,
    changes: Array,
    clear: Array,
    missed: Array,
) -> Habits:
    """Running means over the `clear` subtrackers, whose descriptors were wrong by `changes`."""
    count = jnp.minimum(habits.detections, hparams.scene_time) + clear.sum()
    watched = clear.sum() + missed.sum()
    speeds = root((tracked.velocity**2).sum(1)) / tracked.body.size

    def mean(old: Array, new: Array) -> Array:
        return old + choose(clear, new - old, jnp.zeros_like(new)).sum(0) / jnp.maximum(count, 1)

    return Habits(
        mean(habits.speed, speeds),
        mean(habits.sigma, tracked.sigma),
        mean(habits.appearance_sigmas, jnp.abs(changes)),
        (habits.misses * hparams.scene_time + missed.sum()) / (hparams.scene_time + watched),
        count,
    )
