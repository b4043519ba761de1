"""The image encoder: Hiera (Ryali et al., 2023) under a feature pyramid."""

from functools import partial
from typing import NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from trackjax.errors import InputError
from trackjax.networks.sam import layers
from trackjax.networks.sam.layers import WIDTH, Dense, Mlp, Params, zeros
from trackjax.shapes import require_shape

_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_HEAD_WIDTH = 96
# The window of each block in each stage; None is the whole image.
_WINDOWS = ((8,), (8, 4), (4, 14, None, 14, None, 14, None), (14, 7))
_LEVEL_WIDTHS = (32, 64, WIDTH, WIDTH)
_Norm = partial(nn.LayerNorm, epsilon=1e-6)


class Embedding(NamedTuple):
    """An image's features at strides 4, 8 and 16."""

    fine: Float[Array, "side/4 side/4 32"]
    middle: Float[Array, "side/8 side/8 64"]
    coarse: Float[Array, "side/16 side/16 256"]


@jax.jit
def embed(params: Params, image: Real[Array, "side side 3"]) -> Embedding:
    """All the work that prompts share, for a square RGB image of bytes or of floats from 0 to 1.

    Its side must be a multiple of 32. `segment_image` takes any shape.
    """
    require_shape("the image that SAM embeds", image, "side", "side", 3)
    if len(image) % 32:
        raise InputError(f"SAM embeds a square whose side is a multiple of 32, not {len(image)}")
    pixels = (to_shares(image) - _MEAN) / _STD
    return cast(Embedding, Encoder().apply({"params": params["encoder"]}, pixels))


def to_shares(image: Real[Array, "..."]) -> Float[Array, "..."]:
    """Bytes as floats from 0 to 1. Floats stay as they are."""
    if image.dtype == jnp.uint8:
        return image / 255
    if not jnp.issubdtype(image.dtype, jnp.floating):
        raise InputError(f"SAM takes bytes, or floats from 0 to 1, not {image.dtype}")
    return image.astype(jnp.float32)


class Encoder(nn.Module):
    @nn.compact
    def __call__(self, image: Float[Array, "side side 3"]) -> Embedding:
        x = nn.Conv(_HEAD_WIDTH, (7, 7), 4, padding=3, kernel_init=zeros, name="projection")(image)
        resize = _bicubic(7, len(x))
        across_image = self.param("pos_embed", zeros, (7, 7, _HEAD_WIDTH))
        across_window = self.param("pos_embed_window", zeros, (8, 8, _HEAD_WIDTH))
        x += jnp.einsum("yi,xj,ijc->yxc", resize, resize, across_image)
        x += jnp.tile(across_window, (len(x) // 8, len(x) // 8, 1))

        levels, index = [], 0
        for stage, windows in enumerate(_WINDOWS):
            for window in windows:
                x = Block(_HEAD_WIDTH * 2**stage, window or len(x), name=f"blocks_{index}")(x)
                index += 1
            levels.append(Dense(_LEVEL_WIDTHS[stage], name=f"convs_{3 - stage}")(x))

        fine, middle, coarse, top = levels
        coarse += top.repeat(2, 0).repeat(2, 1) + self.param("no_memory", zeros, (1, WIDTH))
        return Embedding(fine, middle, coarse)


class Block(nn.Module):
    """A transformer block. One that widens its input also halves its side."""

    width: int
    window: int

    @nn.compact
    def __call__(self, x: Float[Array, "side side c"]) -> Float[Array, "out out width"]:
        normed = _Norm(name="layer_norm1")(x)
        if x.shape[-1] != self.width:
            x = _pool(Dense(self.width, name="proj")(normed))
        x += WindowAttention(self.width, self.window, name="attn")(normed)
        mlp = Mlp(4 * self.width, self.width, activation=layers.gelu, name="mlp")
        return x + mlp(_Norm(name="layer_norm2")(x))


class WindowAttention(nn.Module):
    width: int
    window: int

    @nn.compact
    def __call__(self, x: Float[Array, "side side c"]) -> Float[Array, "out out width"]:
        # The model pads with zeros and then projects. This order is the same, and far less work.
        project = Dense(3 * self.width, name="qkv")
        padding = (0, -len(x) % self.window, 0)
        blank = project(jnp.zeros(x.shape[-1]))
        qkv = jax.lax.pad(project(x) - blank, 0.0, (padding, padding, (0, 0, 0))) + blank
        query, key, value = jnp.split(layers.to_windows(qkv, self.window), 3, -1)
        side = len(x)
        if x.shape[-1] != self.width:
            query, side = _pool(query), side // 2
        q, k, v = (part.reshape(len(part), -1, self.width) for part in (query, key, value))
        mixed = layers.attend(q, k, v, self.width // _HEAD_WIDTH).reshape(query.shape)
        return Dense(self.width, name="proj")(layers.from_windows(mixed)[:side, :side])


def _pool(x: Float[Array, "... side side c"]) -> Float[Array, "... side/2 side/2 c"]:
    rows = jnp.maximum(x[..., ::2, :, :], x[..., 1::2, :, :])
    return jnp.maximum(rows[..., ::2, :], rows[..., 1::2, :])


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's resampling. Keys' kernel has a = -3/4 there, but -1/2 in `jax.image.resize`."""
    taps = np.arange(-2, old + 2)
    d = np.abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - taps)
    near, far = (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2
    weights = np.select([d < 1, d < 2], [near, far])
    return (weights @ np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)
