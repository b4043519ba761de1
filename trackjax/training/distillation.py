"""Teaches VGG-M's five convolutions from a ResNet-18, one layer at a time, by least squares.

A closed form needs a few thousand crops where gradient descent would need millions.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, UInt8

from trackjax.gated.vggm import MEAN_COLOUR, NEW_LAYERS, GatedVggM, Params
from trackjax.networks.convolution import patches
from trackjax.networks.resnet import IMAGENET_DEVIATION, IMAGENET_MEAN, run_resnet

# Each layer's stride, and the teacher's responses that it learns to give side by side.
_TARGETS = {
    "conv2": (2, ("layer2.0", "layer2.1")),
    "conv3": (1, ("layer3.0.inner", "layer3.0")),
    "conv4": (1, ("layer3.0", "layer3.1.inner")),
    "conv5": (1, ("layer3.0", "layer3.1")),
}
_BATCH = 32


def distil(
    teacher: Params, crops: UInt8[np.ndarray, "count 96 96 3"], key: Array, ridge: float = 1e-2
) -> Iterator[tuple[str, float, Params]]:
    """After each layer, yields its name, the share of variance it explains, and the parameters.

    Until the last, the layers not yet taught are only shapes.
    """
    network = GatedVggM()
    params = jax.eval_shape(network.fresh, key) | network.fresh(key, NEW_LAYERS)
    params["conv1"] = _copy_first_layer(teacher["conv1"])
    apply = jax.jit(network.run, static_argnums=1, static_argnames="method")
    batches = [crops[i : i + _BATCH] for i in range(0, len(crops), _BATCH)]
    targets = [_consult(teacher, batch) for batch in batches]
    maps, below = (jnp.asarray(batch, float) for batch in batches), "conv1"
    for name, (stride, _) in _TARGETS.items():
        outputs = [apply({below: params[below]}, below, batch, method="layer") for batch in maps]
        shape = params[name]["kernel"].shape
        windows = (_patches(batch, shape[0], stride, 1) for batch in outputs)
        pairs = zip(windows, (each[name] for each in targets), strict=True)
        kernel, bias, explained = _regress(pairs, ridge)
        params = params | {name: {"kernel": kernel.reshape(shape), "bias": bias}}
        yield name, explained, params
        maps, below = (batch for batch in outputs), name


_patches = jax.jit(patches, static_argnums=(1, 2, 3))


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


@jax.jit
def _consult(teacher: Params, crops: Array) -> dict[str, Array]:
    # With one pixel dropped, the teacher's cell i + 1 has the centre of the student's cell i.
    responses = run_resnet(teacher, crops[:, 1:, 1:].astype(float))
    targets = {}
    for name, (stride, sources) in _TARGETS.items():
        cells = slice(1, 1 + 5 * stride)
        targets[name] = jnp.concatenate([responses[s][:, cells, cells] for s in sources], -1)
    return targets


def _regress(
    pairs: Iterator[tuple[Array, Array]], ridge: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Ridge regression with an intercept, with each output rescaled to unit variance."""
    totals: list = [0.0] * 6
    for pair in pairs:
        x, y = (np.asarray(side).reshape(-1, side.shape[-1]) for side in pair)
        for i, term in enumerate((len(x), x.sum(0), y.sum(0), x.T @ x, x.T @ y, (y**2).sum(0))):
            totals[i] += term
    mean_x, mean_y, xx, xy, yy = (np.float64(total) / totals[0] for total in totals[1:])
    xx -= np.outer(mean_x, mean_x)
    xy -= np.outer(mean_x, mean_y)
    xx[np.diag_indices_from(xx)] += ridge * xx.diagonal().mean() + 1e-6
    kernel = scipy.linalg.solve(xx, xy, assume_a="pos")
    explained = (kernel * xy).sum(0)
    scale = (explained + 0.01 * explained.mean() + 1e-6) ** -0.5
    bias = mean_y - mean_x @ kernel
    share = float(explained.sum() / (yy - mean_y**2).sum())
    return (kernel * scale).astype(np.float32), (bias * scale).astype(np.float32), share
