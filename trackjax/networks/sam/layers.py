"""What the encoder and the decoder share. Layers keep the names of the published weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

Params = dict[str, Any]
WIDTH = 256

# The weights are always loaded, and Flax traces every initialiser to check its shape.
zeros = nn.initializers.zeros
gelu = partial(nn.gelu, approximate=False)


class Dense(nn.Module):
    """Multiplies in the type of its kernel, and adds up in float32."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... features"]:
        kernel = self.param("kernel", zeros, (x.shape[-1], self.features))
        product = jnp.dot(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)
        return product + self.param("bias", zeros, (self.features,))


class Mlp(nn.Module):
    hidden: int
    outputs: int
    depth: int = 2
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        x = self.activation(Dense(self.hidden, name="proj_in")(x))
        for index in range(self.depth - 2):
            x = self.activation(Dense(self.hidden, name=f"layers_{index}")(x))
        return Dense(self.outputs, name="proj_out")(x)


def attend(
    query: Float[Array, "*batch queries width"],
    key: Float[Array, "*batch keys width"],
    value: Float[Array, "*batch keys width"],
    heads: int,
) -> Float[Array, "*batch queries width"]:
    """Multi-head attention, with the heads as a leading axis, where a CPU multiplies fastest."""
    q, k, v = (x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3) for x in (query, key, value))
    weights = nn.softmax(jnp.einsum("...qc,...kc->...qk", q * q.shape[-1] ** -0.5, k))
    return (weights @ v).swapaxes(-2, -3).reshape(query.shape)


def to_windows(x: Float[Array, "side side c"], size: int) -> Float[Array, "windows size size c"]:
    count = len(x) // size
    return x.reshape(count, size, count, size, -1).swapaxes(1, 2).reshape(count**2, size, size, -1)


def from_windows(x: Float[Array, "windows size size c"]) -> Float[Array, "side side c"]:
    count, size = round(len(x) ** 0.5), x.shape[1]
    x = x.reshape(count, count, size, size, -1).swapaxes(1, 2)
    return x.reshape(count * size, count * size, -1)
