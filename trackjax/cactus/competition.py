"""How subtrackers divide the frame among themselves."""

from jaxtyping import Array, Float, Int

from trackjax.geometry.windows import sum_over_windows


def compete(
    claims: Float[Array, "count size size"],
    centres: Int[Array, "count 2"],
    grid: tuple[int, int],
    unclaimed: float | Float[Array, ""],
) -> Float[Array, "count size size"]:
    """Ownership, beta: each claim on a cell as a share of all the claims on it.

    `unclaimed` is a standing claim by nobody, so a cell's shares sum to less than 1.
    """
    return claims / (sum_over_windows(claims, centres, grid) + unclaimed)
