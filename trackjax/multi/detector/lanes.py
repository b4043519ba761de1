"""Learning several detectors with one compiled step, and what is recorded of each."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from trackjax.multi.detector import learning
from trackjax.multi.detector.files import Learned
from trackjax.multi.detector.footage import Footage
from trackjax.multi.detector.network import Weights
from trackjax.multi.detector.pasting import Tiles
from trackjax.multi.detector.survey import survey_all
from trackjax.multi.settings import Hparams, Spec

_SAME = 0.6
"""The IoU at which a detection is of a marked object alone."""
_SLOPPINESS = 0.06
"""The sigma of the log of a drawn box's size."""


class Lane(NamedTuple):
    """One detector that is to be learned."""

    hparams: Hparams
    footage: Footage
    seed: int


def train(
    spec: Spec, start: Weights, lanes: list[Lane], together: bool | None = None
) -> list[Weights]:
    """Each lane's weights. They are trained `together`, under `vmap`, or else in turn.

    A CPU takes them in turn unless it is told, since it is slow at a batch of kernels. On an
    accelerator all the steps are one program, which the host does not hear from until it ends.
    """
    if together is None:
        together = len(lanes) > 1 and jax.default_backend() != "cpu"
    given = [
        (lane.hparams, start, lane.footage.data, jax.random.key(lane.seed % 2**32))
        for lane in lanes
    ]
    if jax.default_backend() != "cpu":
        batches = [given] if together else [[each] for each in given]
        return [weights for batch in batches for weights in in_one_program(spec, batch)]
    steps = spec.steps * (1 if together else len(lanes))
    with tqdm(total=steps, desc="learning", unit="step", disable=None, leave=False) as bar:

        def watch(loss: Any) -> None:
            jax.block_until_ready(loss)
            bar.update()

        learn = functools.partial(learning.learn, spec, watch=watch)
        if together:
            stacked = jax.tree.map(lambda *each: jnp.stack(each), *given)
            trained = learning.unstack(jax.vmap(learn)(*stacked))
        else:
            trained = [learn(*each) for each in given]
    return jax.device_get(trained)


def in_one_program(spec: Spec, lanes: list[tuple]) -> list[Weights]:
    """Learns from each lane's hparams, weights, training set and key."""
    anchored = any(hparams.mmd_weight for hparams, *_ in lanes)
    return jax.device_get(_learn_all(spec, anchored, lanes))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _learn_all(spec: Spec, anchored: bool, lanes: list[tuple]) -> list[Weights]:
    def learn(hparams: Hparams, *rest: Any) -> Weights:
        # A weight that is known to be 0 saves running the starting network too.
        hparams = hparams if anchored else hparams._replace(mmd_weight=0.0)
        return learning.learn(spec, hparams, *rest, scan=True)

    if len(lanes) == 1:  # so that its convolutions are the plain ones
        return [learn(*lanes[0])]
    return learning.unstack(jax.vmap(learn)(*jax.tree.map(lambda *each: jnp.stack(each), *lanes)))


def describe(spec: Spec, weights: Weights, footage: Footage, seed: int) -> Learned:
    """The weights, with all that a later run needs to know of their examples."""
    provenance = {
        "made_by": "track",
        "seed": seed,
        "skips": spec.skips,
        "examples": len(footage.looks),
        "object_size": round(float(4 * np.exp(np.median(footage.looks[:, 1]))), 1),
        "example_chance": round(footage.chance, 3),
        "box_growth": round(box_growth(spec, weights, footage), 3),
        "crowd": round(footage.crowd, 1),
        "upright": bool(footage.data.material.upright),
        "landmarks": footage.landmarks,
    }
    return Learned(weights, footage.looks, provenance)


def box_growth(spec: Spec, weights: Weights, footage: Footage) -> float:
    """How much larger the user draws boxes than the detector does, as far as the marks show it."""
    if not footage.boxed:
        return 1.0
    rows, areas = zip(*footage.boxed, strict=True)
    tiles: Any = Tiles._make(map(np.stack, zip(*rows, strict=True)))
    found = survey_all(spec, Hparams().trim, 1.0, weights, tiles, np.zeros_like(tiles.labels))
    ratios = []
    for marked, area, labels, bounds in zip(tiles.labels, areas, *found[:2], strict=True):
        label = np.bincount(labels[marked == 1], minlength=1).argmax()
        detected, meant = labels == label, marked == 1
        # A detection that takes in a neighbour says nothing of how boxes are drawn.
        if label and (detected & meant).sum() > _SAME * (detected | meant).sum():
            low, high = bounds[label - 1].reshape(2, 2)
            ratios.append(np.log(area / np.prod(high - low)) / 2)
    if len(ratios) < 2:  # one box may be a slip
        return 1.0
    usual, variance = np.median(ratios), (np.var(ratios) + _SLOPPINESS**2) / len(ratios)
    return float(np.exp(usual**3 / (usual**2 + variance)))
