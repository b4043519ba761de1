"""Banks that learned nothing, to show what learning buys."""

import jax.numpy as jnp
import numpy as np

from trackjax.filters.bank import FilterBank, unit_norm


def random_bank(size: int = 16, seed: int = 0) -> FilterBank:
    """24 grey filters of white noise."""
    noise = np.random.default_rng(seed).normal(0, 1 / size, (24, size, size, 1))
    return FilterBank(jnp.asarray(noise, jnp.float32))


def gabor_bank(size: int = 16) -> FilterBank:
    """24 grey Gabor filters: six directions and two wavelengths, each even and odd."""
    y, x = np.indices((size, size)) - (size - 1) / 2
    angles = np.pi * np.arange(6)[:, None, None] / 6
    along, envelope = x * np.cos(angles) + y * np.sin(angles), np.exp(-8 * (x**2 + y**2) / size**2)
    waves = [
        wave(2 * np.pi * along * cycles / size) for cycles in (1.5, 3) for wave in (np.cos, np.sin)
    ]
    filters = envelope * np.concatenate(waves)
    filters -= envelope * filters.sum((1, 2), keepdims=True) / envelope.sum()
    return unit_norm(FilterBank(jnp.asarray(filters[..., None], jnp.float32)))
