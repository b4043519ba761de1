"""VGG-M with a gate from an early layer to conv5 (Kokul et al.)."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.networks.convolution import Conv, Maps, max_pool
from trackjax.settings import require_one_of
from trackjax.shapes import require_shape

CROP_SIZE = 96
CROP_CONTEXT = 1.3
"""A crop covers this many times its box."""
MEAN_COLOUR = (122.8, 114.9, 101.6)
GATE_SOURCES = ("none", "conv1", "conv2", "conv3", "conv4")
CONV_LAYERS = ("conv1", "conv2", "conv3", "conv4", "conv5")
NEW_LAYERS = ("gate", "fc6", "fc7", "fc8")
"""Those that do not come from ImageNet."""
LAYERS = CONV_LAYERS + NEW_LAYERS
FROZEN_LAYERS = CONV_LAYERS[:3]

Params = dict[str, Any]
Crops = Float[Array, "batch 96 96 3"]
Trunk = dict[str, Float[Array, "batch 5 5 _"]]
"""What the frozen layers hand on: conv3, and the gate's source if that is earlier."""
Pooled = Float[Array, "batch 2048"]


class Activations(NamedTuple):
    """The two layers at which the discrepancy is measured."""

    fc7: Float[Array, "batch 512"]
    fc8: Float[Array, "batch 2"]
    """Logits of background and target."""

    @property
    def score(self) -> Float[Array, " batch"]:
        """Log-odds that each crop is the target."""
        return self.fc8[..., 1] - self.fc8[..., 0]


def gate(features: int, size: int) -> Conv:
    """The layer whose output is added to a late map. It starts at zero, and so changes nothing."""
    return Conv(features, size, kernel_init=nn.initializers.zeros)


def normalise_locally(maps: Maps) -> Maps:
    """Local response normalisation: x / (2 + 1e-4 * the sum of five channels' squares) ** 0.75."""
    squares = jnp.pad(maps**2, ((0, 0), (0, 0), (0, 0), (2, 2)))
    total = sum(squares[..., i : i + maps.shape[-1]] for i in range(5))
    root = jax.lax.rsqrt(2 + 1e-4 * total)
    return maps * root * jnp.sqrt(root)


def pool(maps: Maps) -> Maps:
    """3x3 maxima at stride 2, rounding the size up."""
    extra = (0, 1 - maps.shape[1] % 2)
    return max_pool(jnp.pad(maps, ((0, 0), extra, extra, (0, 0)), constant_values=-jnp.inf))


class GatedVggM(nn.Module):
    """Scores 96x96 RGB crops, valued 0 to 255, as target or background."""

    gate_source: str = "conv2"
    """The layer that feeds the gate: one of `GATE_SOURCES`."""
    gate_size: int = 3
    """The side of the gate's kernel."""

    def __post_init__(self) -> None:
        require_one_of(self, gate_source=GATE_SOURCES, gate_size=(1, 3, 5))
        super().__post_init__()

    def setup(self) -> None:
        self.conv1 = Conv(96, 7, stride=2, padding=0)
        self.conv2 = Conv(256, 5, stride=2, padding=1)
        self.conv3, self.conv4, self.conv5 = Conv(512, 3), Conv(512, 3), Conv(512, 3)
        self.gate = gate(512, self.gate_size)
        self.fc6 = nn.Dense(512, kernel_init=nn.initializers.he_normal())
        self.fc7 = nn.Dense(512, kernel_init=nn.initializers.he_normal())
        self.fc8 = nn.Dense(2, kernel_init=nn.initializers.normal(0.01))

    def __call__(self, crops: Crops) -> Activations:
        return self.head(self.trunk(self.stem(crops)))

    def layer(self, name: str, maps: Maps) -> Maps:
        """One of conv1 to conv4 with its ReLU, and any normalisation and pooling."""
        if name == "conv1":
            maps = maps - jnp.array(MEAN_COLOUR)
        maps = nn.relu(getattr(self, name)(maps))
        return pool(normalise_locally(maps)) if name in ("conv1", "conv2") else maps

    def stem(self, crops: Crops) -> dict[str, Maps]:
        """conv1 and conv2, each pooled to 5x5."""
        require_shape("the gated VGG-M's crops", crops, "batch", CROP_SIZE, CROP_SIZE, 3)
        conv1 = self.layer("conv1", crops)
        return {"conv1": pool(pool(conv1[:, :-1, :-1])), "conv2": self.layer("conv2", conv1)}

    def trunk(self, stem: dict[str, Maps]) -> Trunk:
        """The rest of the layers that stay frozen online."""
        maps = {**stem, "conv3": self.layer("conv3", stem["conv2"])}
        return {name: maps[name] for name in maps if name in ("conv3", self.gate_source)}

    def head(self, trunk: Trunk) -> Activations:
        """The layers that adapt online."""
        return self.classify(self.pool5(trunk))

    def pool5(self, trunk: Trunk) -> Pooled:
        """Their convolutions: conv4, conv5 and the gate."""
        maps = {**trunk, "conv4": self.layer("conv4", trunk["conv3"])}
        conv5 = self.conv5(maps["conv4"])
        if self.gate_source != "none":
            conv5 += self.gate(maps[self.gate_source])
        return pool(nn.relu(conv5)).reshape(len(conv5), -1)

    def classify(self, pool5: Pooled) -> Activations:
        """Their dense layers, which cost a thirtieth as much."""
        fc7 = nn.relu(self.fc7(nn.relu(self.fc6(pool5))))
        return Activations(fc7, self.fc8(fc7))

    @nn.nowrap
    def run(self, params: Params, *inputs: Any, method: str = "__call__") -> Any:
        """Applies the network, or the named part of it."""
        return self.apply({"params": params}, *inputs, method=method)

    @nn.nowrap
    def fresh(self, key: Array, names: tuple[str, ...] = LAYERS) -> Params:
        """Untrained parameters for the named layers."""
        return _initialise(self, key, names)


@functools.partial(jax.jit, static_argnums=(0, 2))  # so that the other layers are never drawn
def _initialise(network: GatedVggM, key: Array, names: tuple[str, ...]) -> Params:
    params = network.init(key, jnp.zeros((1, CROP_SIZE, CROP_SIZE, 3)))["params"]
    return {name: layer for name, layer in params.items() if name in names}
