"""Cutting a search region from the frame, and describing it."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.frame import Frame
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import Box, crop, placed, within
from trackjax.single.colour import Histograms, add_colour
from trackjax.single.features import Pyramid, blank_pyramid, join, run_backbone
from trackjax.single.settings import Hparams, Spec

_TAPS = 4


class Example(NamedTuple):
    """What a full search saw, which the tracker may learn from."""

    pyramid: Pyramid
    patch: Float[Array, "size size 3"]
    region: Float[Array, "4"]
    """The patch's centre in the image, and the image's pixels to one of its own along x and y."""

    def to_patch(self, box: Box) -> Box:
        """A box of the image, in the patch's pixels and from its centre."""
        return within(box, self.region[:2], self.region[2:])

    def to_image(self, box: Box) -> Box:
        """Undoes `to_patch`."""
        return placed(box, self.region[:2], self.region[2:])


def no_example(spec: Spec) -> Example:
    """Zeros in the shapes of an example."""
    side = spec.patch_size
    return Example(blank_pyramid(side), jnp.zeros((side, side, 3)), jnp.ones(4))


def cut(frame: Frame, centre: Array, scale: Array, size: int) -> Float[Array, "size size 3"]:
    """A patch of `size` pixels a side round `centre`, with `scale` image pixels to each."""
    return crop(frame.image, jnp.concatenate([centre, scale * size]), size, _TAPS)


def describe(
    spec: Spec, hparams: Hparams, weights: Params, patches: Array, colours: Histograms
) -> Pyramid:
    """The maps that a search reads, for a batch of patches and the target's colours."""
    pyramid = join(spec, weights, run_backbone(weights, patches))
    return add_colour(pyramid, patches, colours, hparams.colour_gain)
