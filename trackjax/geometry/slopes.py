"""Operations whose plain derivatives are NaN, zero or slow where a tracker needs better."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Floats = Float[Array, "..."]
Margins = tuple[tuple[int, int], ...]


@jax.custom_jvp
def ratio(part: Floats, whole: Floats) -> Floats:
    """`part / whole`. JAX's own derivative squares `whole`, which overflows if that is tiny."""
    return part / whole


@ratio.defjvp
def _(values: tuple[Floats, Floats], changes: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    result = ratio(*values)
    return result, (changes[0] - result * changes[1]) / values[1]


def root(square: Floats) -> Floats:
    """The square root. At 0 and below it is 0, and so is its slope."""
    return jnp.where(square <= 0, 0, jnp.sqrt(jnp.where(square <= 0, 1, square)))


@jax.custom_jvp
def straight_through(value: Floats, smooth: Floats) -> Floats:
    """`value`, with the derivative of `smooth`, which `jit` drops unless that is asked for."""
    return value


@straight_through.defjvp
def _(values: tuple[Floats, Floats], changes: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return straight_through(*values), changes[1]


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def correlate(
    maps: Float[Array, "batch height width channels"],
    kernel: Float[Array, "size size channels features"],
    stride: int,
    margins: Margins,
) -> Float[Array, "batch rows columns features"]:
    """`lax.conv`, whose own gradient is very slow inside a scan on a CPU."""
    return correlate_plainly(maps, kernel, stride, margins)


@correlate.defjvp
def _(
    stride: int, margins: Margins, values: tuple[Floats, Floats], changes: tuple[Floats, Floats]
) -> tuple:
    def by_patches(maps: Floats, kernel: Floats) -> Floats:
        maps = jnp.pad(maps, ((0, 0), *margins, (0, 0)))
        for axis in (2, 1):
            ends = enumerate(range(maps.shape[axis] - len(kernel), maps.shape[axis]))
            shifts = [jax.lax.slice_in_dim(maps, at, end + 1, stride, axis) for at, end in ends]
            maps = jnp.concatenate(shifts, -1)
        return maps @ kernel.reshape(-1, kernel.shape[-1])

    plain = functools.partial(correlate_plainly, stride=stride, margins=margins)
    linear = functools.partial(jax.lax.platform_dependent, cpu=by_patches, default=plain)
    change = linear(changes[0], values[1]) + linear(values[0], changes[1])
    return correlate(*values, stride, margins), change


def correlate_plainly(maps: Floats, kernel: Floats, stride: int, margins: Margins) -> Floats:
    """`correlate`, with the gradient of `lax.conv` itself."""
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(maps, kernel, (stride,) * 2, margins, None, None, layout)
