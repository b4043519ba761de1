"""The work on the whole frame, which knows nothing of the subtrackers."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from trackjax.filters.bank import FilterBank
from trackjax.frame import Frame
from trackjax.geometry.pooling import gradients, pool
from trackjax.multi import appearance, background, camera
from trackjax.multi.background import Background
from trackjax.multi.scene import Scene, pace
from trackjax.multi.settings import Hparams, Spec

OCCUPIED = 0.3
"""A cell belongs to a region if this share of it is foreground."""
_MOST_CHANGE = 0.5
"""A frame is not understood if more than this share of it is foreground."""
_STRONG = 0.6
"""A pixel is strong if it differs by this share of the objects' contrast."""
_SLACK = 0.03
"""The background follows a camera that has strayed by this share of the frame."""
_MISALIGNMENT = 0.15
"""The error in pixels that a moving camera adds to every edge."""
_LONGEST_SKIP = 8.0


class View(NamedTuple):
    """What `observe` remembers."""

    background: Background
    pose: camera.Pose
    origin: Float[Array, "2"]
    """Where the background's corner is in the scene, which a pan moves."""
    time: Float[Array, ""]


class Evidence(NamedTuple):
    """One frame, on the background's pixels."""

    codes: Int[Array, "height width"]
    """Four values packed in one, so that sampling is one gather; see `sample`."""
    textures: Int[Array, "rows columns"]
    cells: Float[Array, "rows columns"]
    """The share of each cell that is foreground."""
    frames: Float[Array, ""]
    """Usual intervals since the last frame: more than 1 if frames were dropped."""
    understood: Bool[Array, ""]
    """False if the background does not describe the frame. Then nothing is foreground."""
    pose: camera.Pose
    origin: Float[Array, "2"]


class Samples(NamedTuple):
    foreground: Array
    visible: Array
    strong: Array
    colour: Array
    texture: Array


def sample(evidence: Evidence, cell: int, x: Array, y: Array) -> Samples:
    """The evidence at points of the scene."""
    height, width = evidence.codes.shape
    column, row = (
        jnp.floor(v - o).astype(int) for v, o in zip((x, y), evidence.origin, strict=True)
    )
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    codes = evidence.codes.ravel().at[row * width + column].get(mode="clip") * inside
    place = jax.lax.div(row, cell) * evidence.textures.shape[1] + jax.lax.div(column, cell)
    textures = evidence.textures.ravel().at[place].get(mode="clip")
    return Samples(codes & 1, (codes >> 1) & 1, (codes >> 2) & 1, codes >> 3, textures)


def find_textures(spec: Spec, weights: FilterBank, pixels: Array) -> Int[Array, "rows columns"]:
    """Each cell's strongest feature."""
    return appearance.texture_bins(spec.features(weights, pixels, spec.cell))


def observe(
    spec: Spec,
    hparams: Hparams,
    weights: FilterBank,
    scene: Scene,
    view: View,
    frame: Frame,
    textures: Array | None = None,
) -> tuple[View, Evidence]:
    """Aligns the frame, finds its foreground and appearance bins, and learns the background.

    A fixed camera's `textures` need no state, and so may have been found already.
    """
    image = frame.image.transpose(2, 0, 1).astype(jnp.float32)
    visible, region = jnp.ones_like(scene.region), scene.region
    variance, pixels = view.background.variance, frame.image
    if spec.moving_camera:
        model = view.background
        pose = camera.locate(image.mean(0), model.image.mean(0), model.known, view.pose)
        moved = _follow_pan(view._replace(pose=pose))
        image, visible = camera.align(image, moved.pose)
        pixels = image.transpose(1, 2, 0).astype(jnp.uint8)
        region = _shift(region, moved.origin.astype(int), region.all())
        slopes = gradients(moved.background.image.mean(0))
        edges = slopes[0] ** 2 + slopes[1] ** 2
        variance = moved.background.variance + _MISALIGNMENT**2 * edges
    else:
        moved = view
    model = moved.background
    usable = visible & model.known
    image = background.match_light(image, model.image, usable & region, scene.noise)
    changed = background.differs(hparams, image, model.image, variance, scene.contrast)
    crowded = background.crowding(changed & usable, spec.cell)
    foreground = crowded > hparams.vote
    understood = ((foreground | ~visible) & region).sum() <= _MOST_CHANGE * region.sum()
    if spec.moving_camera:
        # A misplaced background shows at its edges, however plain the rest of it is.
        understood &= (edges * foreground).sum() <= _MOST_CHANGE * (edges * usable).sum()

    elapsed = jnp.nan_to_num((frame.time - view.time) / scene.interval, nan=1.0)
    frames = jnp.clip(elapsed, 0.25, _LONGEST_SKIP)
    seconds = frames * pace(scene)

    def learned() -> View:
        seen = image, visible, crowded, spec.cell, scene.noise, seconds
        return moved._replace(background=background.learn(hparams, model, *seen))

    # A flash or a jolt must not spoil the background.
    view = jax.lax.cond(understood, learned, lambda: view)

    foreground &= region & understood
    change = (image - moved.background.image) ** 2
    strong = change[0] + change[1] + change[2] > 3 * (_STRONG * scene.contrast) ** 2
    textures = find_textures(spec, weights, pixels) if textures is None else textures
    codes = (
        foreground.astype(int)
        | (visible.astype(int) << 1)
        | (strong.astype(int) << 2)
        | (appearance.colour_bins(image, scene.levels) << 3)
    )
    cells = pool(foreground.astype(jnp.float32), spec.cell)
    evidence = Evidence(codes, textures, cells, frames, understood, view.pose, view.origin)
    return view._replace(time=frame.time), evidence


def _follow_pan(view: View) -> View:
    """Slides the background by whole pixels, which blurs nothing, to keep the frame on it."""
    model, offset = view.background, view.pose[:2]
    slack = _SLACK * max(model.known.shape)
    slide = -jnp.round(offset - jnp.clip(offset, -slack, slack)).astype(int)
    model = model._replace(
        image=_shift(model.image, slide, 0.0),
        variance=_shift(model.variance, slide, model.variance.min()),
        known=_shift(model.known, slide, False),
    )
    cos, sin = jnp.cos(view.pose[2]), jnp.sin(view.pose[2])
    turned = jnp.stack([cos * slide[0] - sin * slide[1], sin * slide[0] + cos * slide[1], 0])
    return View(model, view.pose + turned, view.origin + slide, view.time)


def _shift(image: Array, offset: Int[Array, "2"], fill: Array | float) -> Array:
    height, width = image.shape[-2:]
    x, y = jnp.arange(width) + offset[0], jnp.arange(height)[:, None] + offset[1]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return jnp.where(inside, jnp.roll(image, -offset[::-1], (-2, -1)), fill)
