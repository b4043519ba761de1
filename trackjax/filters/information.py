"""How much a feature's response says about the class: object or local background."""

import math

import jax.numpy as jnp
from jax.scipy.special import entr
from jax.typing import ArrayLike
from jaxtyping import Array, Float


def entropy(distribution: Float[Array, "... bins"]) -> Float[Array, "..."]:
    """In bits, over the last axis. Empty bins count for nothing."""
    return entr(distribution).sum(-1) / math.log(2)


def mutual_information(
    foreground: Float[Array, "... bins"],
    background: Float[Array, "... bins"],
    prior: ArrayLike = 0.5,
) -> Float[Array, "..."]:
    """`MI(X; C)` in bits (Stamatescu et al., Eq. 2), as `H(X) - H(X | C)`.

    `foreground` and `background` are the response's distribution in each class, and each sums to 1
    over the last axis. `prior` is the probability of the foreground, and broadcasts over the rest.
    """
    prior = jnp.asarray(prior)
    conditional = prior * entropy(foreground) + (1 - prior) * entropy(background)
    return jnp.maximum(entropy(_marginal(foreground, background, prior)) - conditional, 0)


def symmetrical_uncertainty(
    foreground: Float[Array, "... bins"],
    background: Float[Array, "... bins"],
    prior: ArrayLike = 0.5,
) -> Float[Array, "..."]:
    """`2 MI(X; C) / (H(X) + H(C))`: 0 if they are independent, 1 if each fixes the other."""
    prior = jnp.asarray(prior)
    response = entropy(_marginal(foreground, background, prior))
    total = response + entropy(jnp.stack([prior, 1 - prior], -1))
    return 2 * mutual_information(foreground, background, prior) / jnp.where(total > 0, total, 1)


def _marginal(foreground: Array, background: Array, prior: Array) -> Array:
    return prior[..., None] * foreground + (1 - prior[..., None]) * background
