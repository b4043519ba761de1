"""The prompt encoder and the mask decoder, written for one prompt."""

from functools import partial
from typing import NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from trackjax.errors import InputError
from trackjax.networks.sam import layers
from trackjax.networks.sam.encoder import Embedding
from trackjax.networks.sam.layers import WIDTH, Dense, Mlp, Params, gelu, zeros
from trackjax.shapes import require_shape

_MASKS = 4
_HEADS = 8
_Norm = partial(nn.LayerNorm, epsilon=1e-5)

Tokens = Float[Array, "tokens 256"]
Cells = Float[Array, "cells 256"]


@jax.jit
def segment(
    params: Params,
    embedding: Embedding,
    points: Float[Array, "prompts n 2"],
    labels: Int[Array, "prompts n"],
) -> tuple[Float[Array, "prompts 4 side/4 side/4"], Float[Array, "prompts 4"]]:
    """Each prompt's four masks, as logits, and the IoU that the model predicts for each.

    Points are (x, y), with the first pixel's centre at (0.5, 0.5). A label is 1 on the object, 0
    off it, 2 and 3 at a box's top left and bottom right, and -1 for padding, which the model sees
    too. Mask 0 is for a prompt with one meaning; the others are three readings of a lone point.
    """
    require_prompts(points, labels)
    # One at a time, so that memory does not grow with the prompts.
    return jax.lax.map(lambda prompt: decode(params, embedding, *prompt)[:2], (points, labels))


def require_prompts(points: Float[Array, "prompts n 2"], labels: Int[Array, "prompts n"]) -> None:
    """Refuses prompts whose shapes are not those of `segment`."""
    require_shape("SAM's points", points, "prompts", "points", 2)
    require_shape("the labels of these points", labels, *points.shape[:2])
    if not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(f"the labels of SAM's points must be whole numbers, not {labels.dtype}")


class Decoded(NamedTuple):
    masks: Float[Array, "4 side/4 side/4"]
    ious: Float[Array, " 4"]
    mask_tokens: Float[Array, "4 256"]
    object_token: Float[Array, " 256"]


def decode(
    params: Params, embedding: Embedding, points: Float[Array, "n 2"], labels: Int[Array, " n"]
) -> Decoded:
    """`segment` for one prompt, with the tokens that the video model reads."""
    return cast(Decoded, Decoder().apply({"params": params["decoder"]}, embedding, points, labels))


class Decoder(nn.Module):
    @nn.compact
    def __call__(
        self, embedding: Embedding, points: Float[Array, "n 2"], labels: Int[Array, " n"]
    ) -> Decoded:
        def learned(name: str, rows: int = 1) -> Float[Array, "rows 256"]:
            return self.param(name, zeros, (rows, WIDTH))

        side = len(embedding.coarse)
        frequencies = self.param("positional_embedding", zeros, (2, WIDTH // 2))
        centres = np.indices((side, side), np.float32)[::-1].reshape(2, -1).T + 0.5
        places = _fourier(centres / side, frequencies)
        cells = embedding.coarse.reshape(-1, WIDTH) + learned("no_mask_embed")

        blank = learned("not_a_point_embed")
        marks = _fourier(points / (16 * side), frequencies) + learned("point_embed", 4)[labels]
        marks = jnp.where(labels[:, None] < 0, blank, marks)
        outputs = learned("obj_score_token"), learned("iou_token"), learned("mask_tokens", _MASKS)
        tokens = prompt = jnp.concatenate([*outputs, marks, blank])

        for index in range(2):
            block = TwoWayBlock(first=index == 0, name=f"layers_{index}")
            tokens, cells = block(tokens, cells, prompt, places)
        read = Attention(name="final_attn_token_to_image")(tokens + prompt, cells + places, cells)
        tokens = _Norm(name="layer_norm_final_attn")(tokens + read)

        # A transposed 2x2 convolution of stride 2 is a dense layer that gives a 2x2 window.
        def upscale(x: Array, skip: Array, name: str) -> Array:
            windows = Dense(4 * skip.shape[-1], name=name)(x)
            return layers.from_windows(windows.reshape(-1, 2, 2, skip.shape[-1])) + skip

        x = upscale(cells, embedding.middle, "upscale_conv1")
        x = gelu(nn.LayerNorm(1e-6, name="upscale_layer_norm")(x))
        x = gelu(upscale(x, embedding.fine, "upscale_conv2"))
        classifiers = [
            Mlp(WIDTH, x.shape[-1], 3, name=f"output_hypernetworks_mlps_{index}")(tokens[2 + index])
            for index in range(_MASKS)
        ]
        iou = nn.sigmoid(Mlp(WIDTH, _MASKS, 3, name="iou_prediction_head")(tokens[1]))
        masks = (x @ jnp.stack(classifiers, -1)).transpose(2, 0, 1)
        return Decoded(masks, iou, tokens[2 : 2 + _MASKS], tokens[0])


class TwoWayBlock(nn.Module):
    """The tokens read each other and then the image, and the image reads the tokens."""

    first: bool

    @nn.compact
    def __call__(
        self, tokens: Tokens, cells: Cells, prompt: Tokens, places: Cells
    ) -> tuple[Tokens, Cells]:
        among = Attention(WIDTH, name="self_attn")
        if self.first:
            tokens = among(tokens, tokens, tokens)
        else:
            tokens += among(tokens + prompt, tokens + prompt, tokens)
        tokens = _Norm(name="layer_norm1")(tokens)
        placed = cells + places
        tokens += Attention(name="cross_attn_token_to_image")(tokens + prompt, placed, cells)
        tokens = _Norm(name="layer_norm2")(tokens)
        tokens = _Norm(name="layer_norm3")(tokens + Mlp(8 * WIDTH, WIDTH, name="mlp")(tokens))
        cells += Attention(name="cross_attn_image_to_token")(placed, tokens + prompt, tokens)
        return tokens, _Norm(name="layer_norm4")(cells)


class Attention(nn.Module):
    inner: int = WIDTH // 2

    @nn.compact
    def __call__(
        self, query: Float[Array, "q 256"], key: Float[Array, "k 256"], value: Float[Array, "k 256"]
    ) -> Float[Array, "q 256"]:
        query = Dense(self.inner, name="q_proj")(query)
        key = Dense(self.inner, name="k_proj")(key)
        value = Dense(self.inner, name="v_proj")(value)
        return Dense(WIDTH, name="o_proj")(layers.attend(query, key, value, _HEADS))


def _fourier(
    places: Float[Array | np.ndarray, "n 2"], frequencies: Float[Array, "2 128"]
) -> Float[Array, "n 256"]:
    """Random Fourier features of places in the unit square."""
    angles = 2 * jnp.pi * jnp.matmul(2 * places - 1, frequencies, precision="highest")
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)
