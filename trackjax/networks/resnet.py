"""The first three stages of ResNet-18 (He et al., 2016), with batch normalisation folded in."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from trackjax.networks.convolution import Conv, Maps, max_pool
from trackjax.networks.tiles import TiledConv, is_transformed, restore, transform

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)


def _is_tiled(features: int, stride: int) -> bool:
    """Which layers take Winograd's form. In wider ones, its larger kernel costs what it saves."""
    return stride == 1 and features <= 128


class Block(nn.Module):
    """Two 3x3 convolutions and a shortcut. Gives both results before their ReLU."""

    features: int
    stride: int

    @nn.compact
    def __call__(self, maps: Maps) -> tuple[Maps, Maps]:
        inner = self._convolution("conv1", self.stride)(maps)
        if self.stride > 1:
            maps = Conv(self.features, 1, self.stride, name="downsample")(maps)
        return inner, maps + self._convolution("conv2", 1)(nn.relu(inner))

    @nn.nowrap
    def _convolution(self, name: str, stride: int) -> nn.Module:
        if _is_tiled(self.features, stride):
            return TiledConv(self.features, name=name)
        return Conv(self.features, 3, stride, name=name)


class ResNet(nn.Module):
    """Maps RGB images, valued 0 to 255, to each block's responses before their ReLU.

    "layer2.1" is the second block of the second stage, and "layer2.1.inner" its first convolution.
    The stages have strides 4, 8 and 16, and cell i is centred on pixel i * stride.
    """

    @nn.compact
    def __call__(self, images: Maps) -> dict[str, Maps]:
        maps = (images - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_DEVIATION)
        maps = nn.relu(Conv(64, 7, 2, name="conv1")(maps))
        maps = max_pool(jnp.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)]))
        responses = {}
        for stage, features in enumerate((64, 128, 256), 1):
            for index in range(2):
                name = f"layer{stage}.{index}"
                block = Block(features, 2 if stage > 1 and index == 0 else 1, name=name)
                responses[f"{name}.inner"], responses[name] = block(maps)
                maps = nn.relu(responses[name])
        return responses


def transform_kernels(params: dict[str, Any]) -> dict[str, Any]:
    """Parameters that give the same maps sooner on a CPU, since no pass has to transform them."""

    def transformed(leaf: Any) -> Any:
        if leaf.shape[:2] != (3, 3):
            return leaf
        channels, features = leaf.shape[2:]
        stride = 2 if features > channels else 1
        return transform(leaf) if _is_tiled(features, stride) else leaf

    return jax.tree.map(transformed, params)


def restore_kernels(params: dict[str, Any]) -> dict[str, Any]:
    """Undoes `transform_kernels`. Plain parameters stay as they are."""
    return jax.tree.map(lambda leaf: restore(leaf) if is_transformed(leaf) else leaf, params)


def run_resnet(params: dict[str, Any], images: Maps) -> dict[str, Maps]:
    """Applies `ResNet`. Under `jit`, blocks whose results are not used cost nothing."""
    responses: Any = ResNet().apply({"params": params}, images)
    return responses
