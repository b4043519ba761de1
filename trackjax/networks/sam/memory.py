"""The memory encoder, and the attention through which a new image reads the memories."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from trackjax.networks.sam.layers import WIDTH, Dense, gelu, zeros

MEMORY_WIDTH = 64
MOST_MEMORIES = 7
POINTERS = 16
_PERIOD = 10_000.0
_Norm = partial(nn.LayerNorm, epsilon=1e-5)

Features = Float[Array, "side side 256"]


class Bank(NamedTuple):
    """What is remembered of one object: the first frame, and then later ones from the newest."""

    maps: Float[Array, "memories cells 64"]
    pointers: Float[Array, "16 256"]
    count: Int[Array, ""]  # type: ignore[assignment]  # hides tuple.count
    """How many frames have been remembered, with the first."""


class MemoryEncoder(nn.Module):
    @nn.compact
    def __call__(
        self, features: Features, mask: Float[Array, "16*side 16*side"]
    ) -> Float[Array, "cells 64"]:
        x = 20 * mask[..., None] - 10
        for index in range(4):
            x = Halving(name=f"layers_{index}")(x)
        x = Dense(WIDTH, name="final_conv")(x) + Dense(WIDTH, name="feature_projection")(features)
        x = Fuser(name="fuser")(x)
        return Dense(MEMORY_WIDTH, name="projection")(x).reshape(-1, MEMORY_WIDTH)


class Halving(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "side side c"]) -> Float[Array, "side/2 side/2 4*c"]:
        x = nn.Conv(4 * x.shape[-1], (3, 3), 2, padding=1, kernel_init=zeros, name="conv")(x)
        return gelu(nn.LayerNorm(1e-6, name="layer_norm")(x))


class Fuser(nn.Module):
    @nn.compact
    def __call__(self, x: Features) -> Features:
        for index in range(2):
            x = ConvNextBlock(name=f"layers_{index}")(x)
        return x


class ConvNextBlock(nn.Module):
    @nn.compact
    def __call__(self, x: Features) -> Features:
        y = nn.LayerNorm(1e-6, name="layer_norm")(Depthwise(name="depthwise_conv")(x))
        y = Dense(WIDTH, name="pointwise_conv2")(gelu(Dense(4 * WIDTH, name="pointwise_conv1")(y)))
        return x + self.param("scale", zeros, (WIDTH,)) * y


class Depthwise(nn.Module):
    """A 7x7 convolution of each channel, as a sum of shifts: XLA's own is very slow on a CPU."""

    @nn.compact
    def __call__(self, x: Features) -> Features:
        kernel, side = self.param("kernel", zeros, (7, 7, 1, WIDTH)), len(x)
        x = jnp.pad(x, ((3, 3), (3, 3), (0, 0)))
        terms = (x[i : i + side, j : j + side] * kernel[i, j] for i, j in np.ndindex(7, 7))
        return sum(terms, self.param("bias", zeros, (WIDTH,)))


class MemoryAttention(nn.Module):
    @nn.compact
    def __call__(self, features: Features, bank: Bank) -> Features:
        side, (memories, cells, _) = len(features), bank.maps.shape
        shape = (MOST_MEMORIES, 1, 1, MEMORY_WIDTH)
        ages = self.param("memory_temporal_positional_encoding", zeros, shape)[:, 0]
        map_places = _sine_places(side, MEMORY_WIDTH) + ages[np.arange(memories) - 1]
        delays = jnp.arange(POINTERS).at[0].set(bank.count) / (POINTERS - 1)
        angles = delays[:, None] * _frequencies(WIDTH // 4).repeat(2)
        project = Dense(MEMORY_WIDTH, name="temporal_positional_encoding_projection_layer")
        pointer_places = project(jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1))

        def tokens(*parts: Array) -> Float[Array, "tokens 64"]:
            return jnp.concatenate([part.reshape(-1, MEMORY_WIDTH) for part in parts])

        pieces = WIDTH // MEMORY_WIDTH  # a pointer is cut into tokens of a map's width
        values = tokens(bank.maps, bank.pointers)
        keys = values + tokens(map_places, pointer_places.repeat(pieces, 0))
        slots = np.r_[np.arange(memories).repeat(cells), np.arange(POINTERS).repeat(pieces)]
        x = features.reshape(cells, WIDTH) + 0.1 * _sine_places(side, WIDTH)
        for index in range(4):
            x = MemoryBlock(name=f"layers_{index}")(x, keys, values, slots < bank.count)
        return _Norm(name="layer_norm")(x).reshape(features.shape)


class MemoryBlock(nn.Module):
    @nn.compact
    def __call__(
        self,
        x: Float[Array, "cells 256"],
        keys: Float[Array, "tokens 64"],
        values: Float[Array, "tokens 64"],
        filled: Bool[Array, " tokens"],
    ) -> Float[Array, "cells 256"]:
        y = _Norm(name="layer_norm1")(x)
        x += RotaryAttention(name="self_attn")(y, y, y)
        read = RotaryAttention(POINTERS * WIDTH // MEMORY_WIDTH, name="cross_attn_image")
        x += read(_Norm(name="layer_norm2")(x), keys, values, filled)
        y = nn.relu(Dense(8 * WIDTH, name="linear1")(_Norm(name="layer_norm3")(x)))
        return x + Dense(WIDTH, name="linear2")(y)


class RotaryAttention(nn.Module):
    """One head, in which each cell's query and key are turned by its place (Su et al., 2021)."""

    unplaced: int = 0
    """How many of the last keys are of no cell."""

    @nn.compact
    def __call__(
        self,
        query: Float[Array, "cells 256"],
        key: Float[Array, "tokens c"],
        value: Float[Array, "tokens c"],
        filled: Bool[Array, " tokens"] | bool = True,
    ) -> Float[Array, "cells 256"]:
        cells, placed = len(query), len(key) - self.unplaced
        query = _rotate(Dense(WIDTH, name="q_proj")(query), cells) * WIDTH**-0.5
        key = Dense(WIDTH, name="k_proj")(key)
        key = jnp.concatenate([_rotate(key[:placed], cells), key[placed:]])
        weights = nn.softmax(query @ key.T + jnp.where(filled, 0, -1e9))
        # The weights add up to 1, so the values can be mixed while they are still narrow.
        return Dense(WIDTH, name="o_proj")(Dense(WIDTH, name="v_proj")(weights @ value))


def _rotate(x: Float[Array, "tokens 256"], cells: int) -> Float[Array, "tokens 256"]:
    side = round(cells**0.5)
    places = np.indices((side, side), np.float32)[::-1].reshape(2, -1).T
    angles = (places[..., None] * _frequencies(WIDTH // 4)).reshape(cells, -1)
    cos, sin = np.cos(angles), np.sin(angles)
    pairs = x.reshape(-1, cells, WIDTH // 2, 2)
    a, b = pairs[..., 0], pairs[..., 1]
    return jnp.stack([a * cos - b * sin, b * cos + a * sin], -1).reshape(x.shape)


def _sine_places(side: int, width: int) -> Float[np.ndarray, "cells width"]:
    places = (np.indices((side, side), np.float32).reshape(2, -1).T + 1) * (2 * np.pi / side)
    angles = places[..., None] * _frequencies(width // 4)
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(-1, width)


def _frequencies(count: int) -> Float[np.ndarray, " count"]:
    return _PERIOD ** -(np.arange(count, dtype=np.float32) / count)
