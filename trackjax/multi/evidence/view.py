"""What the detector compares frames with, and how that follows the scene in key frames."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from trackjax.branching import stored
from trackjax.geometry.pooling import box_mean, pool
from trackjax.multi.detector.blocks import SIDE, Size, grid_of, shown
from trackjax.multi.evidence import camera, light, packed
from trackjax.multi.evidence.attention import CELL, highest_in_blocks
from trackjax.multi.evidence.packed import Packed
from trackjax.multi.evidence.record import Evidence
from trackjax.multi.evidence.registration import corners, sample
from trackjax.multi.settings import Hparams, Spec

KEY_INTERVAL = 10
"""The view changes only after frames whose index is a multiple of this."""
_SLACK = 0.03
"""The background follows a camera that has strayed by this share of the frame."""
_UNKNOWN = -1
"""In place of a pixel that a moving camera has not seen yet, or that no frame has shown."""


class View(NamedTuple):
    """The scene as of the last key frame, on a canvas of whole blocks."""

    background: Float[Array, "3 height width"]
    pixels: Packed
    """The background, rounded. It is negative where it is not known."""
    level: Float[Array, ""]
    """Its mean."""
    size: Size
    gains: light.Gains
    hidden: Bool[Array, "rows columns"]
    """The cells of the gains that objects were in."""
    occupied: Int[Array, "blocks_down blocks_across"]
    """For how many key frames each block has had an object."""
    pose: camera.Pose
    velocity: Float[Array, "3"]
    """The pose's mean change in a frame, since the key frame before."""
    origin: Float[Array, "3"]
    """Where the background's corner is in the scene, as a pose."""

    @property
    def known(self) -> Bool[Array, "height width"]:
        return self.pixels >= 0


def first_view(
    image: UInt8[Array, "height width 3"], known: bool | Array = True, size: Size | None = None
) -> View:
    """A view whose background is the image or, if that is not `known`, the first usable key frame.

    `size` is the width and height of the image without its padding, if it has any.
    """
    size = jnp.array(image.shape[1::-1]) if size is None else size
    grid = grid_of(image.shape)
    pixels = on_canvas(packed.pack(image), (grid[0] * SIDE, grid[1] * SIDE))
    background, gains = packed.to_planes(pixels), light.even_light(pixels.shape)
    rounded = _rounded(background, shown(pixels.shape, size) & known)
    empty = jnp.zeros(gains.shape[1:], bool), jnp.zeros(grid, int)
    return View(background, *rounded, size, gains, *empty, *jnp.zeros((3, 3)))


def on_canvas(plane: Array, shape: tuple[int, ...]) -> Array:
    """The plane with zeros below it and to its right, up to a shape."""
    return jnp.pad(plane, [(0, full - own) for full, own in zip(shape, plane.shape, strict=True)])


def seen_from(view: View, pose: camera.Pose) -> Packed:
    """`View.pixels` as a camera at that pose sees them."""
    height, width = view.pixels.shape
    x, y = camera.places(camera.inverse(pose), (height, width))
    around = [(stored(pixel), weight) for pixel, weight in corners(view.pixels, x, y)]
    planes = [
        sum((packed.colours(pixel)[colour] * weight for pixel, weight in around), jnp.float32(0))
        for colour in range(3)
    ]
    known = sum((pixel >= 0) * weight for pixel, weight in around) > 0.99
    known &= (x > 0) & (x < width) & (y > 0) & (y < height)
    return jnp.where(known, packed.from_planes(planes), _UNKNOWN)


def learn(spec: Spec, hparams: Hparams, view: View, evidence: Evidence) -> View:
    """The view after a key frame, which changes nothing unless it is usable."""
    assert evidence.alignment is not None
    shape, moved = view.pixels.shape, view
    foreground = on_canvas(evidence.foreground, shape)
    image = packed.to_planes(stored(on_canvas(packed.pack(evidence.image), shape)))
    # Only away from objects, so that one which stops is never learned.
    rate = jnp.minimum(KEY_INTERVAL / hparams.background_time, 1) * (box_mean(foreground, 3) < 0.03)
    visible = shown(shape, view.size)
    if spec.moving_camera:
        pose = evidence.alignment.pose + camera.turned(view.origin, evidence.alignment.pose[2])
        moved = _follow_pan(view._replace(pose=pose, velocity=(pose - view.pose) / KEY_INTERVAL))
        x, y = camera.places(moved.pose, shape)
        visible = (x > 0) & (x < view.size[0]) & (y > 0) & (y < view.size[1])
        x, y = jnp.minimum(x, view.size[0] - 0.5), jnp.minimum(y, view.size[1] - 0.5)
        image = jnp.stack([sample(plane, x, y) for plane in stored(image)])
        rate = sample(stored(rate), x, y)
    rate = stored(jnp.where(moved.known, rate, 1) * visible)
    background = stored(moved.background + rate * (image - moved.background))
    pixels, level = _rounded(background, moved.known | visible)
    occupied = highest_in_blocks(pool(1.0 * (foreground > 0.5), CELL)) > 1 / 8
    learned = moved._replace(
        background=background,
        pixels=pixels,
        level=level,
        gains=evidence.alignment.gains,
        hidden=light.hidden_by(foreground),
        occupied=(view.occupied + 1) * occupied,
    )
    return jax.tree.map(lambda new, old: jnp.where(evidence.usable, new, old), learned, view)


def _rounded(background: Array, known: Array) -> tuple[Packed, Array]:
    """`View.pixels` and `View.level`."""
    pixels = jnp.where(known, packed.from_planes(background), _UNKNOWN)
    return pixels, (packed.grey(pixels) * known).sum() / jnp.maximum(known.sum(), 1)


def _follow_pan(view: View) -> View:
    """Slides the background by whole pixels, which blurs nothing, to keep the frame on it."""
    offset, slack = view.pose[:2], _SLACK * view.size.max()
    slide = -jnp.round(offset - jnp.clip(offset, -slack, slack)).astype(int)
    height, width = view.pixels.shape
    x, y = jnp.arange(width) + slide[0], jnp.arange(height)[:, None] + slide[1]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    step = jnp.append(slide, 0.0)
    return view._replace(
        background=jnp.roll(view.background, -slide[::-1], (1, 2)),
        pixels=jnp.where(inside, jnp.roll(view.pixels, -slide[::-1], (0, 1)), _UNKNOWN),
        pose=view.pose + camera.turned(step, view.pose[2]),
        origin=view.origin + step,
    )
