"""Correlating a small image with many kernels, which may be nearly as large."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_einsum = functools.partial(jnp.einsum, precision="highest")


def correlate_each(
    image: Float[Array, "side side"], kernels: Float[Array, "count size size"], extent: int
) -> Float[Array, "count extent extent"]:
    """The first `extent` rows and columns of each valid correlation."""
    forms = {"cpu": by_spectra, "default": by_convolution}
    sized = {name: functools.partial(form, extent=extent) for name, form in forms.items()}
    return jax.lax.platform_dependent(image, kernels, **sized)


def by_convolution(
    image: Float[Array, "side side"], kernels: Float[Array, "count size size"], extent: int
) -> Float[Array, "count extent extent"]:
    """The plain form."""
    reach = extent + kernels.shape[-1] - 1
    used = image[None, None, :reach, :reach]
    return jax.lax.conv(used, kernels[:, None], (1, 1), "VALID", precision="highest")[0]


def by_spectra(
    image: Float[Array, "side side"], kernels: Float[Array, "count size size"], extent: int
) -> Float[Array, "count extent extent"]:
    """The CPU's form, whose cost hardly depends on the kernels' size.

    Along rows it is a product of spectra, and down columns a plain sum. Both are matrix products,
    which at these sizes beat FFTs, and round alike on every run. On a 16 px CRBM's correlations
    it is 15 times as fast as the plain form.
    """
    side, size = len(image), kernels.shape[-1]
    forward, inverse = _bases(side)
    real, imaginary = _einsum("xfc,yx->cfy", forward, image)
    # The image's rows under each row of a kernel, as the real form of a complex matrix.
    blocks = jnp.stack([jnp.stack([real, imaginary], 1), jnp.stack([imaginary, -real], 1)], 1)
    if size <= extent:
        under = jnp.stack([blocks[..., row : row + extent] for row in range(size)], 2)
        order = "fciey"
    else:
        under = jnp.stack([blocks[..., row : row + size] for row in range(extent)], 2)
        order = "feyci"
    spectra = _einsum("xfc,kix->fcik", forward[:size], kernels)
    products = _einsum(f"{order},fcik->feyk", under, spectra)
    return _einsum("feyk,xfe->kyx", products, inverse[:extent])


def _bases(side: int) -> tuple[np.ndarray, np.ndarray]:
    """`rfft` and `irfft` as arrays of shape (place, frequency, real or imaginary)."""
    spectra = np.fft.rfft(np.eye(side))
    unit = np.eye(spectra.shape[1])
    inverse = np.stack([np.fft.irfft(part * unit, side).T for part in (1, 1j)], -1)
    return np.stack([spectra.real, spectra.imag], -1).astype(np.float32), inverse.astype(np.float32)
