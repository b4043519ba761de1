"""From a frame to evidence: the camera's move, the light, the detector, and the background."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from trackjax.geometry.pooling import box_mean
from trackjax.multi.detector.network import Detector, Weights
from trackjax.multi.evidence import camera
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
    return View(_planes(image), seen, foreground, even_light(shape), jnp.zeros(3))


def detect(
    spec: Spec, hparams: Hparams, weights: Weights, image: Array, background: Array
) -> tuple[Array, Array, Detections]:
    """The foreground, labels and detections of an image against its background, channels last."""
    given = image[None].astype(float), background[None].astype(float), weights.contrast
    maps, _ = Detector(spec.skips, scanned=True).apply({"params": weights.params}, *given)
    return find_instances(jax.tree.map(lambda each: each[0], maps), spec.detections, hparams)


def observe(
    spec: Spec, hparams: Hparams, weights: Weights, view: View, pixels: UInt8[Array, "h w 3"]
) -> tuple[View, Evidence]:
    """Finds a frame's objects, and learns the background round them."""
    image, moved, motion = _planes(pixels), view, jnp.eye(3)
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
    change = lit - expected
    blank = (jnp.ptp(pixels) < _FLAT) & ~(known.any() & (jnp.abs(image - expected).mean() < _FLAT))
    changed = (sum(jnp.abs(change)) > 1.5 * weights.contrast).mean()
    usable = ~blank & (changed < hparams.disturbance)

    seen, behind = (jnp.moveaxis(each, 0, -1) for each in (lit, expected))
    foreground, labels, detections = detect(spec, hparams, weights, seen, behind)
    # Only away from objects, so that one which stops is never learned.
    rate = (box_mean(foreground, 3) < 0.03) / hparams.background_time
    lesson, visible = jnp.concatenate([lit, rate[None]]), jnp.ones_like(known)
    if spec.moving_camera:
        lesson, visible = camera.align(lesson, moved.pose)
    rate = jnp.where(moved.known, lesson[3], 1) * visible
    background = moved.background + rate * (lesson[:3] - moved.background)
    learned = View(background, moved.known | visible, foreground, gains, moved.pose)
    view = jax.tree.map(lambda new, old: jnp.where(usable, new, old), learned, view)
    detections = detections._replace(score=detections.score * usable)
    motion = jnp.where(usable, motion, jnp.eye(3))[:2]
    return view, Evidence(seen.astype(jnp.uint8), foreground, labels, detections, motion, usable)


def _planes(image: UInt8[Array, "height width 3"]) -> Planes:
    return jnp.moveaxis(image, -1, 0).astype(jnp.float32)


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
