"""Many SEFs, which divide a detection map among themselves. Their arrays share a first axis."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from trackjax.cactus import sef
from trackjax.cactus.sef import Contest, Sef
from trackjax.cactus.settings import Hparams, Spec
from trackjax.geometry.windows import sum_over_windows
from trackjax.output import Output, numbered
from trackjax.shapes import require_shape


def init(
    hparams: Hparams,
    centres: Any,
    shape_radius: int = Spec.shape_radius,
    max_speed: int = Spec.max_speed,
) -> Sef:
    """`sef.init` at each (x, y) of `centres`."""
    require_shape("the SEFs' centres", centres, "count", 2)
    start = jax.vmap(sef.init, (None, 0, None, None))
    return start(hparams, jnp.asarray(centres), shape_radius, max_speed)


def step(hparams: Hparams, state: Sef, image: Float[Array, "rows columns"]) -> tuple[Sef, Output]:
    """`sef.step` of all the SEFs on one detection map, of which each sees only its own share."""
    require_shape("the SEFs' centres", state.centre, "count", 2)
    require_shape("a detection map", image, "rows", "columns")
    images = jax.vmap(sef.cut_window, (0, None))(state, image)
    return correct(hparams, state, predict(hparams, state, image.shape), images, image.shape)


def predict(hparams: Hparams, state: Sef, grid: tuple[int, ...]) -> Contest:
    """Each SEF's prediction, and its shares of a detection map whose shape is `grid`."""
    predicted = jax.vmap(sef.predict, (0, None, None))(
        state, hparams.acceleration_sigma, hparams.deformation_sigma
    )
    expected = jax.vmap(sef.predicted_image)(predicted)
    ownership = compete(expected, predicted.centre, grid, hparams.unclaimed)
    share = compete(predicted.position, predicted.centre, grid, sef.UNCLAIMED_POSITION)
    return Contest(predicted, expected, ownership, share)


def correct(
    hparams: Hparams,
    state: Sef,
    contest: Contest,
    images: Float[Array, "count window window"],
    grid: tuple[int, ...],
) -> tuple[Sef, Output]:
    """`sef.correct` of each SEF, given the detection map in each one's window."""
    correct_each = jax.vmap(sef.correct, (None, 0, 0, 0, None))
    state, output = correct_each(hparams, state, contest, images, grid)
    return state, numbered(output)


def compete(
    claims: Float[Array, "count size size"],
    centres: Int[Array, "count 2"],
    grid: tuple[int, ...],
    unclaimed: float | Float[Array, ""],
) -> Float[Array, "count size size"]:
    """Ownership, beta: each claim on a cell as a share of all the claims on it.

    `claims` are windows round the cells `centres` (x, y) of a map whose shape is `grid`.
    `unclaimed` is a standing claim by nobody, so a cell's shares sum to less than 1.
    """
    require_shape("the claims", claims, "count", "size", "size")
    require_shape("the claims' centres", centres, len(claims), 2)
    return claims / (sum_over_windows(claims, centres, (grid[0], grid[1])) + unclaimed)
