"""The first three stages of ResNet-18 (He et al., 2016), with batch normalisation folded in."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from trackjax.gated.convolution import Conv, Maps

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)


class Block(nn.Module):
    """Two 3x3 convolutions and a shortcut. Gives both results before their ReLU."""

    features: int
    stride: int

    @nn.compact
    def __call__(self, maps: Maps) -> tuple[Maps, Maps]:
        inner = Conv(self.features, 3, self.stride, name="conv1")(maps)
        if self.stride > 1:
            maps = Conv(self.features, 1, self.stride, name="downsample")(maps)
        return inner, maps + Conv(self.features, 3, name="conv2")(nn.relu(inner))


class ResNet(nn.Module):
    """Maps RGB images, valued 0 to 255, to each block's responses before their ReLU.

    "layer2.1" is the second block of the second stage, and "layer2.1.inner" its first convolution.
    The stages have strides 4, 8 and 16, and cell i is centred on pixel i * stride.
    """

    @nn.compact
    def __call__(self, images: Maps) -> dict[str, Maps]:
        maps = (images - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_DEVIATION)
        maps = nn.relu(Conv(64, 7, 2, name="conv1")(maps))
        maps = nn.max_pool(maps, (3, 3), (2, 2), ((1, 1), (1, 1)))
        responses = {}
        for stage, features in enumerate((64, 128, 256), 1):
            for index in range(2):
                name = f"layer{stage}.{index}"
                block = Block(features, 2 if stage > 1 and index == 0 else 1, name=name)
                responses[f"{name}.inner"], responses[name] = block(maps)
                maps = nn.relu(responses[name])
        return responses


def run_resnet(params: dict[str, Any], images: Maps) -> dict[str, Maps]:
    """Applies `ResNet`. Under `jit`, blocks whose results are not used cost nothing."""
    responses: Any = ResNet().apply({"params": params}, images)
    return responses
