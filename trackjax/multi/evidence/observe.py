"""From a frame to evidence: the camera's move, the light, the detector, and the background."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from trackjax.branching import either, when
from trackjax.frame import Frame
from trackjax.geometry.pooling import box_mean, pool
from trackjax.multi.detector.blocks import Blocks, grid_of
from trackjax.multi.detector.network import Detector, Weights, make_inputs
from trackjax.multi.evidence import camera
from trackjax.multi.evidence.attention import CELL, FAINTEST, urgency
from trackjax.multi.evidence.instances import find_instances
from trackjax.multi.evidence.light import Gains, Planes, even_light, relight
from trackjax.multi.evidence.record import Detections, Evidence
from trackjax.multi.settings import Hparams, Spec

_SLACK = 0.03
"""The background follows a camera that has strayed by this share of the frame."""
_FLAT = 4.0
"""A frame whose pixels are all within this many grey levels shows nothing."""


class View(NamedTuple):
    """What `observe` remembers."""

    background: Planes
    known: Bool[Array, "height width"]
    """False where a moving camera has not looked yet, and everywhere before the first frame."""
    foreground: Float[Array, "height width"]
    """That of the last frame."""
    gains: Gains
    pose: camera.Pose


def first_view(image: UInt8[Array, "height width 3"], known: bool | Array = True) -> View:
    """A view whose background is the image or, if that is not `known`, the first usable frame."""
    shape = image.shape[:2]
    seen, foreground = jnp.full(shape, known), jnp.zeros(shape)
    return View(to_planes(image), seen, foreground, even_light(shape), jnp.zeros(3))


def detect(
    spec: Spec,
    hparams: Hparams,
    weights: Weights,
    image: Planes,
    background: Planes,
    blocks: Blocks | None = None,
) -> tuple[Array, Array, Detections]:
    """The foreground, labels and detections of an image, in some of its blocks or in all."""
    shape = image.shape[1:]
    blocks = blocks or Blocks.every(grid_of(shape))
    seen, behind = (jax.vmap(blocks.cut)(each) for each in (image, background))
    inputs = make_inputs(seen, behind, background.mean(), weights.contrast)
    x, y = blocks.pixels()
    inputs *= ((x < shape[1]) & (y < shape[0]))[..., None]
    maps: Any = Detector(spec.skips).apply({"params": weights.params}, inputs, blocks)[0]
    trim: Any = jnp.minimum(hparams.trim, weights.edge)
    return find_instances(maps, blocks, shape, spec.detections, hparams._replace(trim=trim))


def observe(
    spec: Spec, hparams: Hparams, weights: Weights, view: View, frame: Frame
) -> tuple[View, Evidence]:
    """Finds a frame's objects, and learns the background round them."""
    pixels = frame.image
    image, moved, motion = to_planes(pixels), view, jnp.eye(3)
    expected, known = view.background, view.known
    if spec.moving_camera:
        pose = camera.locate(image.mean(0), expected.mean(0), known, view.pose)
        pose = jnp.where(known.any(), pose, view.pose)
        now, back = (camera.as_matrix(p, known.shape) for p in (pose, camera.inverse(view.pose)))
        moved = _follow_pan(view._replace(pose=pose))
        motion = jnp.matmul(now, back, precision="highest")
        planes = jnp.concatenate([moved.background, moved.known[None]])
        planes, inside = camera.align(planes, camera.inverse(moved.pose))
        expected, known = planes[:3], inside & (planes[3] > 0.99)
    lit, gains = relight(image, jnp.where(known, expected, image), view.foreground, view.gains)
    expected = jnp.where(known, expected, lit)
    change = sum(jnp.abs(lit - expected)) / (3 * weights.contrast)
    blank = jnp.ptp(pixels) < _FLAT
    blank &= ~when(blank, lambda: known.any() & (jnp.abs(image - expected).mean() < _FLAT), blank)
    usable = ~blank & ((change > 0.5).mean() < hparams.disturbance)

    look = functools.partial(detect, spec, hparams, weights, lit, expected)
    if spec.blocks < math.prod(grid_of(known.shape)):
        urgent = urgency(jax.lax.stop_gradient(jnp.maximum(change, view.foreground > 0.5)))
        crowded = ((urgent > 1).sum() > spec.blocks) & usable
        everywhere = crowded | (frame.index % spec.full_interval == 0)
        found = either(everywhere, look, lambda: look(Blocks.highest(urgent, spec.blocks)))
    else:
        found = look()
    foreground, labels, detections = found
    # Only away from objects, so that one which stops is never learned.
    rate = (box_mean(foreground, 3) < 0.03) / hparams.background_time
    lesson, visible = lit, jnp.ones_like(known)
    if spec.moving_camera:
        planes, visible = camera.align(jnp.concatenate([lit, rate[None]]), moved.pose)
        lesson, rate = planes[:3], planes[3]
    rate = jnp.where(moved.known, rate, 1) * visible
    background = moved.background + rate * (lesson - moved.background)
    learned = View(background, moved.known | visible, foreground, gains, moved.pose)
    view = jax.tree.map(lambda new, old: jnp.where(usable, new, old), learned, view)
    detections = detections._replace(score=detections.score * usable)
    motion = jnp.where(usable, motion, jnp.eye(3))[:2]
    seen = jnp.stack(list(lit), -1).astype(jnp.uint8)
    amounts = _account(change * usable, labels)
    return view, Evidence(seen, foreground, labels, detections, motion, usable, *amounts)


def _account(change: Float[Array, "height width"], labels: Array) -> tuple[Array, Array]:
    """`Evidence.change` and `unexplained`, from cells that are wider than a tail or a leg."""
    clear = jnp.clip(pool(jax.lax.stop_gradient(change), CELL) - FAINTEST, 0, 1)
    near = box_mean(pool((labels > 0).astype(float), CELL), 1) > 0
    return clear.sum(), (clear * ~near).sum()


def to_planes(image: UInt8[Array | np.ndarray, "height width 3"]) -> Planes:
    # After a transpose, XLA would keep the colours innermost, and copy them at every branch.
    return jnp.stack([image[..., colour] for colour in range(3)]).astype(jnp.float32)


def _follow_pan(view: View) -> View:
    """Slides the background by whole pixels, which blurs nothing, to keep the frame on it."""
    offset, slack = view.pose[:2], _SLACK * max(view.known.shape)
    slide = -jnp.round(offset - jnp.clip(offset, -slack, slack)).astype(int)
    cos, sin = jnp.cos(view.pose[2]), jnp.sin(view.pose[2])
    turned = jnp.stack([cos * slide[0] - sin * slide[1], sin * slide[0] + cos * slide[1], 0])
    background, known = _shift(view.background, slide), _shift(view.known, slide)
    return view._replace(background=background, known=known, pose=view.pose + turned)


def _shift(image: Array, offset: Int[Array, "2"]) -> Array:
    height, width = image.shape[-2:]
    x, y = jnp.arange(width) + offset[0], jnp.arange(height)[:, None] + offset[1]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return jnp.roll(image, -offset[::-1], (-2, -1)) * inside
