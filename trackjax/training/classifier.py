"""Training the classifier of proposals, one pass after another."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from trackjax.multi.examples.choice import choose
from trackjax.multi.examples.classifier import (
    Classifier,
    Judge,
    Pass,
    judge,
    resting_cues,
    standardise,
)
from trackjax.multi.examples.context import in_context
from trackjax.training.outline_truth import Labelled

_CHAINS, _PASSES, _STEPS, _BATCH = 2, 5, 2500, 512
_RATE, _DECAY = 6e-3, 0.1
_ROWS = 300_000
"""Drawn from all the videos, for each pass to learn from."""
_NOISE = 0.2
"""Added to the standardised cues, so that no verdict hangs on one video's exact values."""
_REAL_SHARE = 0.3
"""Of the rows that are drawn, if there are both real videos and rendered scenes."""
_RIGHT_SHARE = 0.25
"""Of a video's rows, however few of its proposals are right."""
_CLEAR, _PURE = 0.1, 4
"""A blob is ground if less than the first of it is objects. Its target is that share to the power
of the second, since painting out an animal with its bedding makes a false object."""
_WITHOUT_SAM = 0.25
"""The weight of a video's blobs alone, beside that of all its proposals."""


def train_classifier(real: list[Labelled], rendered: list[Labelled], seed: int = 0) -> Classifier:
    """Every real video weighs the same, and so does every rendered scene."""
    shares = [_REAL_SHARE / len(real) for _ in real]
    shares += [(1 - _REAL_SHARE) / len(rendered) for _ in rendered]
    videos = [*real, *rendered]
    for video, share in zip(videos[:], shares[:], strict=True):
        if not video.table.outlined.all():
            videos.append(video.only_blobs())
            shares.append(share * _WITHOUT_SAM)
    trained = [_fit_chain(videos, shares, seed + chain * _PASSES) for chain in range(_CHAINS)]
    rows, chances = [], trained[0][1]
    for number, video in enumerate([*real, *rendered]):
        if len(chosen := choose(video.table, chances[number][:, 0])):
            blobs = resting_cues(video.blobs, video.table.looks[chosen])
            # A box also holds ground, so it shows only where objects do not stay.
            sure = (number >= len(real)) | (video.resting < _CLEAR)
            rows.append((blobs[sure], video.resting[sure, None] ** _PURE, shares[number]))
    blob_cues, targets, weights = zip(*rows, strict=True)
    return Classifier([passes for passes, _ in trained], _fit(blob_cues, targets, weights, seed))


def _fit_chain(
    videos: list[Labelled], shares: list[float], seed: int
) -> tuple[list[Pass], list[np.ndarray]]:
    """The passes, and the last one's verdicts on each video."""
    cues, passes = [video.table.cues for video in videos], list[Pass]()
    for index in range(_PASSES):
        passes.append(_fit(cues, [video.targets for video in videos], shares, seed + index))
        chances = [judge(passes[-1], each) for each in cues]
        if len(passes) < _PASSES:
            cues = [in_context(v.table, each) for v, each in zip(videos, chances, strict=True)]
    return passes, chances


def _fit(cues: Any, targets: Any, shares: Any, seed: int) -> Pass:
    """Rows are drawn from each video by its share, with the right ones more often."""
    odds = []
    for each, share in zip(targets, shares, strict=True):
        right = each[:, 0] / (each[:, 0].sum() + 1)
        odds.append(share * (_RIGHT_SHARE * right + (1 - _RIGHT_SHARE) / (len(each) + 20)))
    random, total = np.random.default_rng(seed), sum(each.sum() for each in odds)
    counts = random.multinomial(_ROWS, np.concatenate(odds) / total)
    by_video = np.split(counts, np.cumsum([len(each) for each in odds])[:-1])
    rows, wanted = (
        np.concatenate(
            [each.repeat(n, 0) for each, n in zip(tables, by_video, strict=True)], dtype="f4"
        )
        for tables in (cues, targets)
    )
    scales = {"mean": rows.mean(0), "deviation": rows.std(0) + np.float32(1e-3)}
    layers = _descend(jax.random.key(seed), standardise(scales, rows), wanted)
    return scales | jax.tree.map(np.float16, jax.device_get(layers))  # for a smaller file


@jax.jit
def _descend(key: jax.Array, cues: jax.Array, targets: jax.Array) -> Pass:
    network, (start, order, blur) = Judge(targets.shape[-1]), jax.random.split(key, 3)
    optimiser = optax.adamw(optax.cosine_decay_schedule(_RATE, _STEPS), weight_decay=_DECAY)
    noise = _NOISE * jax.random.normal(blur, (_BATCH, cues.shape[1]))

    def loss(params: Pass, batch: jax.Array) -> jax.Array:
        log_odds = network.apply({"params": params}, cues[batch] + noise)
        return jnp.mean(optax.sigmoid_binary_cross_entropy(log_odds, targets[batch, None]))

    def step(state: tuple, batch: jax.Array) -> tuple[tuple, None]:
        params, moments = state
        updates, moments = optimiser.update(jax.grad(loss)(params, batch), moments, params)
        return (optax.apply_updates(params, updates), moments), None

    params = network.init(start, noise)["params"]
    batches = jax.random.randint(order, (_STEPS, _BATCH), 0, len(cues))
    return jax.lax.scan(step, (params, optimiser.init(params)), batches)[0][0]
