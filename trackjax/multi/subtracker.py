"""One subtracker's state, and how it moves and learns.

It is the parametric form of a Shape Estimating Filter: an ellipse with a velocity, an appearance,
and a mask that is learned on the ellipse's own lattice.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.geometry.ellipses import Ellipse, from_moments
from trackjax.multi import appearance
from trackjax.multi.appearance import Appearance
from trackjax.multi.scene import Sizes
from trackjax.multi.settings import Hparams

Tree = TypeVar("Tree")

LEAST_SIGMA = 0.5
FAINT = 0.05
"""Added to strengths before they are compared, so that two faint things are alike."""
UNKNOWN_KIND = 1.0
"""The squared log distance beyond which a large object belongs to no kind, and keeps its size."""


class Subtracker(NamedTuple):
    ellipse: Ellipse
    velocity: Float[Array, "2"]
    """Pixels in a usual frame interval."""
    doubt: Float[Array, ""]
    """How many pixels the predicted centre may be off by."""
    seen_size: Float[Array, "2"]
    """A running mean of the measured log size, which picks the kind."""
    usual_support: Float[Array, ""]
    """A running mean of its support, which is low for an object that is small or full of holes."""
    appearance: Appearance
    mask: Float[Array, "lattice lattice"]
    """How often each lattice point has been this object's: rows along the body, columns across."""
    serial: Int[Array, ""]
    """Counts births from 1. It is 0 in a free slot."""
    identity: Int[Array, ""]
    """Counts confirmed objects from 1. It is 0 until then."""
    age: Float[Array, ""]
    """Frames for which it has been seen."""
    unseen: Float[Array, ""]
    """Seconds since it was last seen."""
    crowded: Float[Array, ""]
    """Seconds for which it has seemed to be a duplicate of another."""
    distinct: Bool[Array, ""]
    """Whether it has had a region of foreground to itself, and so is no part of another object."""
    active: Bool[Array, ""]
    """Whether it competes. A lost one only waits for a newcomer to take its identity."""


class Measurement(NamedTuple):
    """What a subtracker found in one frame."""

    centre: Float[Array, "2"]
    covariance: Float[Array, "2 2"]
    support: Float[Array, ""]
    """The foreground under it, as a share of what it expects."""
    own: Float[Array, ""]
    """The share of that support which it owns."""
    oval: Bool[Array, ""]
    """Whether it has one solid oval to itself."""
    inside: Float[Array, ""]
    """The share of its body that is in the frame."""
    strength: Float[Array, ""]
    """The share of its uncontested foreground that differs strongly from the background."""
    appearance: Appearance
    mask: Float[Array, "lattice lattice"]
    strong: Int[Array, " points"]
    """1 at the lattice points that differ strongly from the background."""


def fit_ellipse(sizes: Sizes, centre: Array, covariance: Array, near: Array | float) -> Ellipse:
    """The ellipse of measured moments; in a scene of upright objects, an upright one."""
    covariance = covariance + LEAST_SIGMA**2 * jnp.eye(2)
    standing = Ellipse(centre, jnp.sqrt(jnp.diagonal(covariance))[::-1], jnp.float32(jnp.pi / 2))
    return choose(sizes.upright, standing, from_moments(centre, covariance, near))


def choose(condition: Array, first: Tree, second: Tree) -> Tree:
    """`jnp.where` over pytrees, with the condition on the leading axes."""

    def pick(one: Array, other: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, one.ndim)), one, other)

    return jax.tree.map(pick, first, second)


def newborn(hparams: Hparams, sizes: Sizes, lattice: int, ellipse: Ellipse) -> Subtracker:
    """A subtracker at rest on an ellipse, with no serial number yet."""
    size = _near_kind(hparams, sizes.nearest(ellipse)[0], jnp.log(ellipse.sigmas))
    sigmas = jnp.exp(size)
    zero = jnp.float32(0)
    return Subtracker(
        ellipse=ellipse._replace(sigmas=sigmas),
        velocity=jnp.zeros(2),
        doubt=hparams.search * jnp.sqrt(sigmas.prod()),
        seen_size=size,
        usual_support=jnp.float32(1),
        appearance=appearance.blank(),
        mask=jnp.zeros((lattice, lattice)),
        serial=jnp.int32(0),
        identity=jnp.int32(0),
        age=zero,
        unseen=zero,
        crowded=zero,
        distinct=jnp.bool_(False),
        active=jnp.bool_(True),
    )


def predict(sizes: Sizes, tracked: Subtracker, frames: Array) -> Subtracker:
    """Moves on at constant velocity, growing or shrinking with the perspective."""
    move = tracked.velocity * frames * tracked.active
    growth = sizes.slope * move[1]
    centre, sigmas, angle = tracked.ellipse
    return tracked._replace(
        ellipse=Ellipse(centre + move, sigmas * jnp.exp(growth), angle),
        seen_size=tracked.seen_size + growth,
        doubt=tracked.doubt * jnp.sqrt(frames),
    )


def correct(
    hparams: Hparams,
    sizes: Sizes,
    predicted: Subtracker,
    measured: Measurement,
    frames: Array,
    seconds: Array,
) -> Subtracker:
    """Moves the prediction towards the measurement, as far as that can be trusted."""
    before = predicted.ellipse
    found = fit_ellipse(sizes, measured.centre, measured.covariance, before.angle)
    seen = predicted.active & (measured.support > hparams.visible_mass)
    rivalry = ((1 - measured.own) / hparams.overlap_doubt) ** 2
    # A part that is hidden or stuck on shifts the centre as much as it changes the extent.
    misfit = ((found.extent / before.extent - 1) / hparams.extent_doubt) ** 2
    settled = jnp.minimum(predicted.age / 3, 1)
    trust = seen / (1 + settled * (rivalry + misfit))
    alone = seen * measured.own**4

    def rate(time: float) -> Array:
        return jnp.maximum(1 - jnp.exp(-seconds / time), 1 / (predicted.age + 1))

    surprise = found.centre - before.centre
    centre = before.centre + trust * surprise
    velocity = predicted.velocity + trust * rate(hparams.velocity_time) * surprise / frames
    size = jnp.sqrt(before.sigmas.prod())
    doubt = jnp.where(
        seen,
        jnp.sqrt(0.7 * predicted.doubt**2 / frames + 0.3 * (surprise**2).sum()),
        predicted.doubt + 0.2 * jnp.linalg.norm(velocity),
    )

    size_gain = alone * rate(hparams.size_time)
    measured_size = jnp.log(found.sigmas)
    seen_size = predicted.seen_size + size_gain * (measured_size - predicted.seen_size)
    usual = Ellipse(centre, jnp.exp(seen_size), before.angle)
    kind, oddness = sizes.nearest(usual)
    unknown = (oddness > UNKNOWN_KIND) & (seen_size.sum() > kind.sum())
    wanted = jnp.where(
        unknown | measured.oval, measured_size, _near_kind(hparams, kind, measured_size)
    )
    sigmas = before.sigmas * (jnp.exp(wanted) / before.sigmas) ** size_gain
    angle = before.angle + hparams.turn_gain * trust.min() * (found.angle - before.angle)

    learning = jnp.where(predicted.age == 0, 1, alone * rate(hparams.appearance_time))
    look, mask, support = jax.tree.map(
        lambda old, new: old + learning * (new - old),
        (predicted.appearance, predicted.mask, predicted.usual_support),
        (measured.appearance, measured.mask, jnp.minimum(measured.support, 1)),
    )
    return predicted._replace(
        ellipse=Ellipse(centre, sigmas, angle),
        velocity=velocity,
        doubt=jnp.minimum(doubt, 1.5 * hparams.search * size),
        seen_size=seen_size,
        usual_support=support,
        appearance=look,
        mask=mask,
        age=predicted.age + seen,
        unseen=jnp.where(seen, 0, predicted.unseen + seconds),
    )


def _near_kind(hparams: Hparams, kind: Array, size: Array) -> Array:
    """A log size, drawn towards its kind's."""
    limit = jnp.log(hparams.size_range)
    return kind + jnp.clip((1 - hparams.size_pull) * (size - kind), -limit, limit)
