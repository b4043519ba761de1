"""One step of the CRBM's training in plain NumPy and SciPy, a filter at a time."""

import numpy as np
from scipy import ndimage, signal


def to_blocks(maps, pooling):
    """(count, rows, columns, units of a block)."""
    count, side, _ = maps.shape
    blocks = maps.reshape(count, side // pooling, pooling, side // pooling, pooling)
    return blocks.transpose(0, 1, 3, 2, 4).reshape(count, side // pooling, side // pooling, -1)


def to_maps(blocks, pooling):
    count, rows, _, _ = blocks.shape
    blocks = blocks.reshape(count, rows, rows, pooling, pooling).transpose(0, 1, 3, 2, 4)
    return blocks.reshape(count, rows * pooling, -1)


def correlate(image, kernel, side):
    return signal.fftconvolve(image, kernel[::-1, ::-1], "valid")[:side, :side]


def hidden_probabilities(filters, biases, visible, sigma, pooling):
    side = (len(visible) - filters.shape[-1] + 1) // pooling * pooling
    drive = np.stack([correlate(visible, each, side) for each in filters]) + biases[:, None, None]
    logits = to_blocks(drive / sigma**2, pooling)
    peak = np.maximum(logits.max(-1, keepdims=True), 0)
    odds = np.exp(logits - peak)
    return to_maps(odds / (odds.sum(-1, keepdims=True) + np.exp(-peak)), pooling)


def recentre(weights, limit):
    offset = np.array(ndimage.center_of_mass(weights**2)) - (len(weights) - 1) / 2
    shift = np.where(np.abs(offset) > limit, -np.sign(offset), 0)
    return ndimage.shift(weights, shift, order=0) if shift.any() else weights


def step(spec, hparams, state, patch, uniform):
    """`uniform(shape)` gives the random numbers that choose each block's unit."""
    filters, biases, velocities, taken = state
    progress, pooling = taken / spec.steps, spec.pooling
    cooled = min(progress / hparams.annealing, 1)
    sigma = hparams.first_sigma * (hparams.sigma / hparams.first_sigma) ** cooled

    visible = patch * hparams.input_variance**0.5
    hidden = hidden_probabilities(filters, biases, visible, sigma, pooling)
    bounds = to_blocks(hidden, pooling).cumsum(-1)
    unit = (bounds <= uniform(bounds.shape[:3])[..., None]).sum(-1, keepdims=True)
    on = to_maps(np.float32(unit == np.arange(pooling**2)), pooling)
    reconstruction = sum(signal.fftconvolve(*pair) for pair in zip(on, filters, strict=True))
    reconstruction = np.pad(reconstruction, (0, len(visible) - len(reconstruction)))
    negative = hidden_probabilities(filters, biases, reconstruction, sigma, pooling)

    before, after = (
        np.stack([correlate(image, each, spec.size) for each in maps]) / maps[0].size
        for image, maps in ((visible, hidden), (reconstruction, negative))
    )
    norms = np.linalg.norm(after - before, axis=(1, 2), keepdims=True)
    clipped = (after - before) * hparams.gradient_limit / np.maximum(norms, hparams.gradient_limit)
    active = hidden.mean((1, 2))
    gradients = (
        clipped + hparams.weight_decay * filters,
        negative.mean((1, 2)) - active + hparams.sparsity_gain * (active - hparams.sparsity),
    )
    momentum = hparams.first_momentum if progress < hparams.warm_up else hparams.momentum
    decay = hparams.final_rate + (1 - hparams.final_rate) * np.cos(np.pi / 2 * progress) ** 2
    rate = float(hparams.learning_rate * decay)
    velocities = [momentum * old + new for old, new in zip(velocities, gradients, strict=True)]
    filters = [recentre(each, hparams.off_centre) for each in filters - rate * velocities[0]]
    return np.stack(filters), biases - rate * velocities[1], velocities, taken + 1


def from_state(state):
    """The jitted training's state, as this module keeps it."""
    velocities = list(map(np.asarray, state.optimiser[0].trace))
    return *map(np.asarray, state.model), velocities, int(state.steps_taken)
