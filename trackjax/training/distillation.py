"""Teaches VGG-M's five convolutions from a ResNet-18.

Least squares fits a layer at a time from a few crops. Gradient descent then trains them together,
so that each learns what the next one needs.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.linalg
from jaxtyping import Array, Float, Int, UInt8

from trackjax.gated.vggm import MEAN_COLOUR, NEW_LAYERS, GatedVggM, Params
from trackjax.interface import LEAN
from trackjax.networks.convolution import patches
from trackjax.networks.resnet import IMAGENET_DEVIATION, IMAGENET_MEAN, run_resnet

# Each layer's stride, and the teacher's responses that it learns to give side by side.
_TARGETS = {
    "conv2": (2, ("layer2.0", "layer2.1")),
    "conv3": (1, ("layer3.0.inner", "layer3.0")),
    "conv4": (1, ("layer3.0", "layer3.1.inner")),
    "conv5": (1, ("layer3.0", "layer3.1")),
}
_LOSS_WEIGHTS = {"conv2": 0.25, "conv5": 1.0}
"""The layers whose responses go on to fc6, through the gate or directly."""
BATCH = 64
_FITTED_CROPS = 1536
_RIDGE = 3e-2
_RATE = 4e-4
_NETWORK = GatedVggM()

Images = UInt8[np.ndarray, "count 96 96 3"]
Responses = dict[str, Float[Array, "count side side channels"]]
_jit = functools.partial(jax.jit, compiler_options=LEAN)


class Student(NamedTuple):
    """The network, and what least squares found out about each layer."""

    params: Params
    gains: dict[str, Float[np.ndarray, " features"]]
    """A layer gives the teacher's responses times these, which have unit variance."""
    whitening: dict[str, Float[np.ndarray, "channels channels"]]
    """These decorrelate a layer's inputs. Descent is much faster on inputs that are."""


def fit(teacher: Params, crops: Images, key: Array) -> Student:
    """Copies conv1, and fits conv2 to conv5 in turn by ridge regression."""
    params = jax.eval_shape(_NETWORK.fresh, key) | _NETWORK.fresh(key, NEW_LAYERS)
    params["conv1"] = _copy_first_layer(teacher["conv1"])
    apply = _jit(_NETWORK.run, static_argnums=1, static_argnames="method")
    batches = _batches(crops[:_FITTED_CROPS])
    targets = [_consult(teacher, batch) for batch in batches]
    maps, below = [jnp.asarray(batch, float) for batch in batches], "conv1"
    gains, whitening = {}, {}
    for name, (stride, _) in _TARGETS.items():
        maps = [apply({below: params[below]}, below, batch, method="layer") for batch in maps]
        shape = params[name]["kernel"].shape
        windows = (_patches(batch, shape[0], stride, 1) for batch in maps)
        kernel, bias, gains[name] = _regress(zip(windows, (t[name] for t in targets), strict=True))
        params[name] = {"kernel": kernel.reshape(shape), "bias": bias}
        whitening[name], below = _whitening(maps), name
    return Student(params, gains, whitening)


def descend(
    teacher: Params,
    student: Student,
    crops: Images,
    steps: int,
    batches: Iterable[Int[np.ndarray, " batch"]],
) -> Student:
    """Trains conv2 to conv5 with Adam, for `steps` batches of indices into `crops`."""
    targets = _targets(teacher, crops)
    optimizer = optax.adam(optax.warmup_cosine_decay_schedule(0, _RATE, steps // 20, steps + 1))

    def moved(student: Student, moves: Params) -> Student:
        layers = {
            name: {
                "kernel": student.params[name]["kernel"] + student.whitening[name] @ move["kernel"],
                "bias": student.params[name]["bias"] + move["bias"],
            }
            for name, move in moves.items()
        }
        return student._replace(params=student.params | layers)

    @functools.partial(_jit, donate_argnums=(1, 2))
    def step(
        student: Student, moves: Params, state: optax.OptState, crops: Array, wanted: Responses
    ) -> tuple[Params, optax.OptState]:
        def loss(moves: Params) -> Array:
            errors = _errors(moved(student, moves), crops, wanted)
            return sum((w * errors[name] for name, w in _LOSS_WEIGHTS.items()), jnp.zeros(()))

        updates, state = optimizer.update(jax.grad(loss)(moves), state)
        return optax.apply_updates(moves, updates), state

    student = jax.device_put(student)
    moves = jax.tree.map(jnp.zeros_like, {name: student.params[name] for name in _TARGETS})
    state = optimizer.init(moves)
    for batch in batches:
        wanted = {name: maps[batch] for name, maps in targets.items()}
        moves, state = jax.block_until_ready(step(student, moves, state, crops[batch], wanted))
    return moved(student, moves)


def explained(teacher: Params, student: Student, crops: Images) -> dict[str, float]:
    """The share of the variance of the teacher's rectified responses that conv2 and conv5 give."""
    targets = _targets(teacher, crops)
    errors = _jit(_errors)(student, crops, targets)
    rectified = {name: maps.clip(0) * student.gains[name] for name, maps in targets.items()}
    variances = {name: maps.var((0, 1, 2)).mean() + 1e-9 for name, maps in rectified.items()}
    return {name: round(1 - float(errors[name] / variances[name]), 3) for name in targets}


def _errors(student: Student, crops: Array, wanted: Responses) -> dict[str, Array]:
    _, seen = _NETWORK.apply(
        {"params": student.params}, crops.astype(float), capture_intermediates=True
    )
    errors = {}
    for name, target in wanted.items():
        (response,), target = seen["intermediates"][name]["__call__"], target * student.gains[name]
        # A ReLU follows, so one negative response is as good as another (Heo et al., 2019).
        errors[name] = jnp.square(jnp.where(target > 0, response - target, response.clip(0))).mean()
    return errors


def _targets(teacher: Params, crops: Images) -> dict[str, np.ndarray]:
    """Kept in float16, since the teacher costs about as much as a step."""
    answers = (_consult(teacher, batch) for batch in _batches(crops))
    kept = [{name: np.float16(each[name]) for name in _LOSS_WEIGHTS} for each in answers]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *kept)


def _whitening(maps: list[Array]) -> np.ndarray:
    cells = (np.asarray(batch).reshape(-1, batch.shape[-1]) for batch in maps)
    values, vectors = np.linalg.eigh(np.mean([x.T @ x / len(x) for x in cells], 0))
    return vectors * (values + _RIDGE * values.mean() + 1e-6) ** -0.5 @ vectors.T


def _batches(crops: Images) -> list[Images]:
    return [crops[i : i + BATCH] for i in range(0, len(crops), BATCH)]


_patches = _jit(patches, static_argnums=(1, 2, 3))


def _copy_first_layer(layer: Params) -> Params:
    """The teacher's 64 filters, and the negatives of its 32 strongest, for pixels of 0 to 255."""
    kernel = layer["kernel"] / np.array(IMAGENET_DEVIATION, np.float32)[:, None]
    shift = np.subtract(MEAN_COLOUR, IMAGENET_MEAN, dtype=np.float32)
    bias = layer["bias"] + shift @ kernel.sum((0, 1))
    strongest = np.argsort(-np.square(kernel).sum((0, 1, 2)))[:32]
    gain = 4  # keeps the weights in float16's normal range, and makes up for the normalisation
    return {
        "kernel": gain * np.concatenate([kernel, -kernel[..., strongest]], -1),
        "bias": gain * np.concatenate([bias, np.zeros(32, np.float32)]),
    }


@_jit
def _consult(teacher: Params, crops: Array) -> dict[str, Array]:
    # With one pixel dropped, the teacher's cell i + 1 has the centre of the student's cell i.
    responses = run_resnet(teacher, crops[:, 1:, 1:].astype(float))
    targets = {}
    for name, (stride, sources) in _TARGETS.items():
        cells = slice(1, 1 + 5 * stride)
        targets[name] = jnp.concatenate([responses[s][:, cells, cells] for s in sources], -1)
    return targets


def _regress(pairs: Iterator[tuple[Array, Array]]) -> list[np.ndarray]:
    """Ridge regression's kernel and bias, and the gains in them that give unit variance."""
    totals: list = [0.0] * 5
    for pair in pairs:
        x, y = (np.asarray(side).reshape(-1, side.shape[-1]) for side in pair)
        for i, term in enumerate((len(x), x.sum(0), y.sum(0), x.T @ x, x.T @ y)):
            totals[i] += term
    mean_x, mean_y, xx, xy = (np.float64(total) / totals[0] for total in totals[1:])
    xx -= np.outer(mean_x, mean_x)
    xy -= np.outer(mean_x, mean_y)
    xx[np.diag_indices_from(xx)] += _RIDGE * xx.diagonal().mean() + 1e-6
    kernel = scipy.linalg.solve(xx, xy, assume_a="pos")
    variance = (kernel * xy).sum(0)
    gains = (variance + 0.01 * variance.mean() + 1e-6) ** -0.5
    bias = mean_y - mean_x @ kernel
    return [part.astype(np.float32) for part in (kernel * gains, bias * gains, gains)]
