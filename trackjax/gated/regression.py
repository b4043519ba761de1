"""MDNet's box regression: from conv3 of a crop to the shift and stretch that make its box fit."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trackjax.geometry.boxes import Box, Boxes

Conv3 = Float[Array, "boxes 5 5 512"]
_LARGEST_CORRECTION = 0.25  # of a side; examples lie no farther from the target
_dot = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


class Regressor(NamedTuple):
    """A linear map to a shift, in sides of the box, and the logarithm of a stretch."""

    kernel: Float[Array, "12800 4"]
    bias: Float[Array, "4"]


def fit(conv3: Conv3, boxes: Boxes, target: Box, ridge: float) -> Regressor:
    """Ridge regression, with `ridge` relative to the features' mean squared distance."""
    x = conv3.reshape(len(boxes), -1).astype(jnp.float32)
    y = jnp.concatenate([target[:2] - boxes[:, :2], jnp.log(target[2:] / boxes[:, 2:])], 1)
    y = y.at[:, :2].divide(boxes[:, 2:])
    centred = x - x.mean(0)
    gram = _dot(centred, centred.T)
    gram += (ridge * gram.diagonal().mean() + 1e-3) * jnp.eye(len(x))
    kernel = _dot(centred.T, jnp.linalg.solve(gram, y - y.mean(0)))
    return Regressor(kernel, y.mean(0) - _dot(x.mean(0), kernel))


def correct(regressor: Regressor, conv3: Conv3, boxes: Boxes) -> Boxes:
    """The boxes, each moved and stretched towards the target."""
    x = conv3.reshape(len(boxes), -1).astype(jnp.float32)
    y = (_dot(x, regressor.kernel) + regressor.bias).clip(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)
    sides = boxes[:, 2:]
    return jnp.concatenate([boxes[:, :2] + sides * y[:, :2], sides * jnp.exp(y[:, 2:])], 1)
