"""The video model, for one object: `prompt` and `start_bank`, then `recall` and `remember`.

A frame in which the object is hidden is not to be remembered, so the model's embeddings for such
frames are not used.
"""

from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.networks.sam.decoder import Decoded, decode
from trackjax.networks.sam.encoder import Embedding
from trackjax.networks.sam.layers import WIDTH, Mlp, Params
from trackjax.networks.sam.memory import POINTERS, Bank, Features, MemoryAttention, MemoryEncoder


class Outline(NamedTuple):
    """One reading of the object in an image, or several along a first axis."""

    logits: Float[Array, "*readings side/4 side/4"]
    iou: Float[Array, "*readings"]
    """What the model predicts for the mask's IoU with the true one."""
    pointer: Float[Array, "*readings 256"]
    presence: Float[Array, "*readings"]
    """The log-odds that the object is in view: the occlusion score."""

    def pick(self, index: Any) -> "Outline":
        return Outline(*(part[index] for part in self))


def prompt(params: Params, embedding: Embedding, corners: Float[Array, "2 2"]) -> Outline:
    """Four readings of the object in a box, of which the model's own choice is the first."""
    return _outline(params, decode(params, embedding, corners, jnp.array([2, 3])))


def recall(params: Params, embedding: Embedding, bank: Bank) -> Outline:
    """Three readings of the remembered object. The model's own choice has the highest `iou`."""
    coarse = _apply(MemoryAttention(), params["attention"], _features(params, embedding), bank)
    decoded = decode(params, embedding._replace(coarse=coarse), jnp.zeros((1, 2)), jnp.array([-1]))
    return _outline(params, decoded).pick(slice(1, None))


def start_bank(params: Params, embedding: Embedding, outline: Outline, memories: int) -> Bank:
    """Remembers the first frame for good, with room for the maps of `memories` frames in all."""
    maps = _encode(params, embedding, (_enlarge(outline.logits) > 0).astype(float))
    return Bank(
        maps[None].repeat(memories, 0), jnp.tile(outline.pointer, (POINTERS, 1)), jnp.int32(1)
    )


def remember(params: Params, embedding: Embedding, outline: Outline, bank: Bank) -> Bank:
    """Adds a later frame, and drops the oldest."""

    def push(rows: Array, new: Array) -> Array:
        return jnp.concatenate([rows[:1], new[None], rows[1:-1]])

    maps = _encode(params, embedding, nn.sigmoid(_enlarge(outline.logits)))
    return Bank(push(bank.maps, maps), push(bank.pointers, outline.pointer), bank.count + 1)


def _outline(params: Params, decoded: Decoded) -> Outline:
    heads = params["object"]
    pointers = _apply(Mlp(WIDTH, WIDTH, 3), heads["object_pointer_proj"], decoded.mask_tokens)
    presence = _apply(Mlp(WIDTH, 1, 3), heads["pred_obj_score_head"], decoded.object_token)
    return Outline(decoded.masks, decoded.ious, pointers, presence.repeat(len(pointers)))


def _encode(params: Params, embedding: Embedding, mask: Array) -> Float[Array, "cells 64"]:
    return _apply(MemoryEncoder(), params["memory"], _features(params, embedding), mask)


def _features(params: Params, embedding: Embedding) -> Features:
    """Without the mark by which `embed` says that there is no memory."""
    return embedding.coarse - params["encoder"]["no_memory"]


def _enlarge(logits: Float[Array, "side/4 side/4"]) -> Float[Array, "side side"]:
    return jax.image.resize(logits, (4 * len(logits),) * 2, "bilinear")


def _apply(module: nn.Module, params: Params, *inputs: Any) -> Array:
    return cast(Array, module.apply({"params": params}, *inputs))
