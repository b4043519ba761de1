"""From a frame to evidence: the camera's pose, the light, and the detector. It keeps no state."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trackjax.branching import one_of, stored, when
from trackjax.frame import Frame
from trackjax.geometry.pooling import box_mean, pool
from trackjax.geometry.slopes import straight_through
from trackjax.multi.detector.blocks import SIDE, Blocks, Size, grid_of, shown
from trackjax.multi.detector.network import Weights, choose_network, make_inputs
from trackjax.multi.evidence import camera, light, packed
from trackjax.multi.evidence.attention import CELL, FAINTEST, Cells, budgets, urgency
from trackjax.multi.evidence.instances import find_instances
from trackjax.multi.evidence.packed import Packed
from trackjax.multi.evidence.record import Alignment, Detections, Evidence
from trackjax.multi.evidence.registration import sample
from trackjax.multi.evidence.view import KEY_INTERVAL, View, on_canvas, seen_from
from trackjax.multi.settings import Hparams, Spec

_FLAT = 4.0
"""A frame whose pixels are all within this many grey levels shows nothing."""

Found = tuple[Array, Array, Detections]
"""The foreground's probability, each pixel's label, and the detections."""


class _Scene(NamedTuple):
    image: Packed
    background: Packed
    level: Float[Array, ""]
    """The background's mean."""
    size: Size
    exact: Float[Array, "3 height width"] | None = None
    """The background before it was rounded, which only a gradient reads."""


def detect(spec: Spec, hparams: Hparams, weights: Weights, image: Any, background: Any) -> Found:
    """What the detector finds in the whole of an RGB uint8 image, which has that background."""
    height, width = image.shape[:2]
    level, size = jnp.mean(background, dtype=float), jnp.array([width, height])
    scene = _Scene(packed.pack(image), packed.pack(background), level, size)
    every = Blocks.every(grid_of(image.shape))
    foreground, labels, found = _detect(spec, hparams, weights, scene, every)
    return foreground[:height, :width], labels[:height, :width], found


def look(spec: Spec, hparams: Hparams, weights: Weights, view: View, frame: Frame) -> Evidence:
    """Finds a frame's objects, by comparing it with the view of the last key frame."""
    image = stored(on_canvas(packed.pack(frame.image), view.pixels.shape))
    expected, exact, pose = view.pixels, view.background, view.pose
    if spec.moving_camera:
        elapsed = (frame.index - 1) % KEY_INTERVAL + 1
        guesses = jnp.stack([pose, pose + elapsed * view.velocity])
        greys = packed.grey(image), packed.grey(expected)
        pose = camera.locate(*greys, view.known, guesses, view.size)
        expected = stored(jnp.where(shown(image.shape, view.size), seen_from(view, pose), -1))
        places = camera.places(camera.inverse(jax.lax.stop_gradient(pose)), image.shape)
        exact = jax.vmap(sample, (0, None, None))(exact, *places)
    known = expected >= 0
    ground = stored(jnp.where(known, expected, image))
    gains = light.measure_gains(image, ground, view.hidden, view.gains, view.size)
    lit = light.relight(image, gains)
    expected = stored(jnp.where(known, expected, lit))
    change = pool(packed.difference(lit, expected), CELL) / (3 * weights.contrast)
    change = jax.lax.stop_gradient(change)
    disturbed = (change > 0.5).sum() * CELL**2 >= hparams.disturbance * view.size.prod()
    usable = ~disturbed & ~_is_blank(image, ground, known, view.size)

    level = jax.lax.cond(view.level > 0, lambda: view.level, lambda: _mean(image, view.size))
    scene = _Scene(lit, expected, level, view.size, exact * known)
    run = functools.partial(_detect, spec, hparams, weights, scene)
    urgent = _urgency(change, view)
    needed = (urgent > 1).sum() * usable
    needed = jnp.where(frame.index % _full_interval(spec) == 0, urgent.size, needed)
    counts = budgets(spec.blocks, urgent.size)

    def in_blocks(count: int) -> Found:
        every = Blocks.every(grid_of(image.shape))
        return run(Blocks.highest(urgent, count) if count < urgent.size else every)

    ways = [functools.partial(in_blocks, count) for count in counts]
    foreground, labels, found = one_of((needed > jnp.array(counts[:-1])).sum(), ways)
    own = slice(frame.image.shape[0]), slice(frame.image.shape[1])
    return Evidence(
        packed.unpack(lit[own]),
        foreground[own],
        labels[own],
        found._replace(score=found.score * usable),
        jnp.eye(2, 3),
        usable,
        *_account(change * usable, labels),
        view.size,
        Alignment(pose - camera.turned(view.origin, pose[2]), gains, jnp.array(image.shape)),
    )


def _detect(spec: Spec, hparams: Hparams, weights: Weights, scene: _Scene, blocks: Blocks) -> Found:
    """In some blocks of a frame."""
    image, background, level, size, exact = scene
    blocks = blocks.within(size)
    seen, behind = (packed.to_planes(blocks.cut(each)) for each in (image, background))
    if exact is not None:
        behind = straight_through(behind, jax.vmap(blocks.cut)(exact))
    x, y = blocks.pixels()
    inputs = make_inputs(seen, behind, level, weights.contrast)
    inputs *= ((x < size[0]) & (y < size[1]))[..., None]
    maps: Any = choose_network(spec).apply({"params": weights.params}, inputs, blocks)[0]
    trim: Any = jnp.minimum(hparams.trim, weights.edge)
    return find_instances(maps, blocks, size, spec.detections, hparams._replace(trim=trim))


def _urgency(change: Cells, view: View) -> Array:
    """An object that rests may be in the background too, so its blocks are urgent though alike.

    Those of an object that has only just come go after the urgent ones, since it may have left.
    """
    urgent = jnp.maximum(urgency(change), jnp.minimum(view.occupied, 2))
    return jnp.where(shown(urgent.shape, view.size, SIDE), urgent, -1)


def _full_interval(spec: Spec) -> int:
    """In whole key intervals if it is that long, so that the view learns what is found."""
    return spec.full_interval // KEY_INTERVAL * KEY_INTERVAL or spec.full_interval


def is_flat(image: Packed, size: Size) -> Bool[Array, ""]:
    """Whether the width and height of `size` show nothing."""
    planes, inside = packed.to_planes(image), shown(image.shape, size)
    return planes.max(where=inside, initial=0) - planes.min(where=inside, initial=255) < _FLAT


def _is_blank(image: Packed, ground: Packed, known: Array, size: Size) -> Bool[Array, ""]:
    """Whether the frame is flat, unless the empty scene is just like it."""

    def check() -> Array:
        usual = packed.difference(image, ground).sum() < 3 * _FLAT * size.prod()
        return is_flat(image, size) & ~(known.any() & usual)

    # Nearly every frame is cleared by its first column.
    green = jnp.where(jnp.arange(len(image)) < size[1], image[:, 0], image[0, 0]) >> 8 & 255
    return when(jnp.ptp(green) < _FLAT, check, jnp.bool_(False))


def _mean(image: Packed, size: Size) -> Array:
    return packed.grey(image).sum() / size.prod()


def _account(change: Cells, labels: Array) -> tuple[Array, Array]:
    """`Evidence.change` and `unexplained`, from cells that are wider than a tail or a leg."""
    clear = jnp.clip(change - FAINTEST, 0, 1)
    near = box_mean(pool((labels > 0).astype(float), CELL), 1) > 0
    return clear.sum(), (clear * ~near).sum()
