"""The frames that the head learns from: augmentations of the first, and a ring of later ones."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Bool, Float, Int

from trackjax.branching import Tree
from trackjax.geometry.boxes import Boxes
from trackjax.networks.convolution import Maps
from trackjax.single.features import Pyramid
from trackjax.single.heads import LOCATION_LAYERS
from trackjax.single.settings import Hparams, Spec

# Each is mirrored or not, and has a share of `augmentation_angle`, a blur and a shift.
_AUGMENTATIONS = (
    (False, 0.0, 0.0, (0, 0)),
    (True, 0.0, 0.0, (4, -4)),
    (False, 0.3, 0.0, (-6, 2)),
    (False, -0.3, 1.5, (2, 6)),
    (False, 1.0, 0.0, (-2, -6)),
    (False, -1.0, 0.0, (8, 8)),
)
AUGMENTATION_COUNT = len(_AUGMENTATIONS)


class Samples(NamedTuple):
    """The feature maps that the head learns from, and the target's box in each."""

    pyramid: Pyramid
    boxes: Boxes


class Memory(NamedTuple):
    """The first frame's augmentations, and then a slot for each later frame."""

    samples: Samples
    recency: Float[Array, " later"]
    """The weight of each later frame; 0 for an empty slot."""
    written: Int[Array, ""]


def augment(
    hparams: Hparams, patch: Float[Array, "size size 3"], size: Float[Array, "2"]
) -> tuple[Maps, Boxes]:
    """Augmented copies of a patch whose middle holds a target of this size, and their boxes."""
    middle = (len(patch) - 1) / 2
    pixels = jnp.arange(len(patch)) - middle

    def warp(mirror: Array, turn: Array, blur: Array, shift: Array) -> Array:
        x, y = jnp.meshgrid(jnp.where(mirror, -1, 1) * (pixels - shift[0]), pixels - shift[1])
        cos, sin = jnp.cos(turn), jnp.sin(turn)
        source = [cos * y - sin * x + middle, cos * x + sin * y + middle]
        planes = jax.vmap(lambda plane: map_coordinates(plane, source, 1, "nearest"), 2)(patch)
        smooth = jax.nn.softmax(-0.5 * ((pixels[:, None] - pixels) / (blur + 1e-3)) ** 2)
        return (smooth @ planes @ smooth.T).transpose(1, 2, 0)

    mirrors, turns, blurs, shifts = (
        jnp.array(column) for column in zip(*_AUGMENTATIONS, strict=True)
    )
    angles = turns * jnp.radians(hparams.augmentation_angle)
    # The bounds of the turned ellipse in the box, since objects do not fill their box's corners.
    sizes = jnp.hypot(jnp.cos(angles)[:, None] * size, jnp.sin(angles)[:, None] * size[::-1])
    return jax.vmap(warp)(mirrors, angles, blurs, shifts), jnp.concatenate([shifts, sizes], 1)


def take_samples(pyramid: Pyramid, boxes: Boxes) -> Samples:
    """What the location head keeps of some patches, with a box in each."""
    return Samples({name: pyramid[name] for name in LOCATION_LAYERS}, boxes)


def start_memory(spec: Spec, samples: Samples) -> Memory:
    """Holds the first frame's augmentations, with empty slots after them."""
    return Memory(add_slots(spec, samples), jnp.zeros(spec.memory_size), jnp.int32(0))


def add_slots(spec: Spec, first: Tree) -> Tree:
    """Arrays with a row for each augmentation, lengthened to one for each of the memory's maps."""
    return jax.tree.map(
        lambda rows: jnp.concatenate([rows, rows[:1].repeat(spec.memory_size, 0)]), first
    )


def fill_slot(memory: Memory, stored: Tree, new: Tree, wanted: Bool[Array, ""]) -> Tree:
    """Such arrays, with the oldest frame's row replaced if that is wanted."""
    row = AUGMENTATION_COUNT + memory.written % len(memory.recency)
    return jax.tree.map(
        lambda rows, one: rows.at[row].set(jnp.where(wanted, one[0], rows[row])), stored, new
    )


def remember(
    hparams: Hparams,
    memory: Memory,
    samples: Samples,
    wanted: Bool[Array, ""],
    quality: Array,
) -> Memory:
    """Puts a frame in the place of the oldest if it is wanted, with `quality` as its weight."""
    slot = memory.written % len(memory.recency)
    recency = (memory.recency * hparams.memory_decay).at[slot].set(quality)
    return Memory(
        fill_slot(memory, memory.samples, samples, wanted),
        jnp.where(wanted, recency, memory.recency),
        memory.written + wanted,
    )


def shares(memory: Memory, anchor: float) -> Float[Array, " maps"]:
    """Each map's weight in the loss. The first frame keeps at least the share `anchor`."""
    # Until there are three later frames, they do not get their whole share.
    later = (1 - anchor) * memory.recency / jnp.maximum(memory.recency.sum(), 3)
    return jnp.concatenate(
        [jnp.full(AUGMENTATION_COUNT, (1 - later.sum()) / AUGMENTATION_COUNT), later]
    )
