"""`track --preset=paper`."""

from typing import Any

import numpy as np
from jaxtyping import Array

from trackjax import settings
from trackjax.cactus import paper
from trackjax.cactus.settings import MOST_STRIDE, USUAL_STRIDE
from trackjax.filters.bank import FilterBank
from trackjax.frame import Frame
from trackjax.interface import Calibration, Options, Runtime, Tracker
from trackjax.output import Output


def _load_bank(spec: paper.Spec, given: Any) -> FilterBank:
    from trackjax.io.banks import choose_bank

    return choose_bank(given or "crbm16")


def _calibrate(
    spec: paper.Spec, _: Any, bank: FilterBank, source: Any, options: Options, kept: Any
) -> Calibration:
    """Raises the stride until a shape's grid is as long as a typical object.

    It never lowers it: for small objects that tracked no better, and took longer.
    """
    from trackjax.presets.object_length import typical_length

    scale, stride, length = options.scale or 1.0, spec.cell, None
    if isinstance(spec.stride, settings.Auto) and source.rereadable and not options.causal:
        length = typical_length(source, options.frames)
    if length:
        cells = 2 * spec.shape_radius + 1
        stride = int(np.clip(round(scale * length / cells), USUAL_STRIDE, MOST_STRIDE))
    spec = settings.resolve(spec, stride=stride)
    return Calibration(spec, scale=scale, facts={"object_size": length})


def _observe(
    spec: paper.Spec, hparams: paper.Hparams, bank: FilterBank, _: None, frame: Frame
) -> tuple[None, Array]:
    return None, paper.for_values_only(spec, paper.observe(spec, hparams, bank, frame))


class _Paper(Tracker):
    def step(
        self, spec: Any, hparams: Any, weights: Any, state: Any, frame: Frame
    ) -> tuple[Any, Output]:
        """In one piece, since the bytes that `_observe` hands on would stop a gradient."""
        if self.observe is not _observe:
            return super().step(spec, hparams, weights, state, frame)
        binned = paper.observe(spec, hparams, weights, frame)
        return self.update(spec, hparams, weights, state, binned)


PAPER = _Paper(
    "track",
    "paper",
    paper.Spec(),
    paper.Hparams(),
    init=lambda spec, hparams, bank, key, frame, _: paper.init(spec, hparams, bank, key, frame),
    observe=_observe,
    update=lambda spec, hparams, _, state, binned: paper.update(spec, hparams, state, binned),
    load_weights=_load_bank,
    calibrate=_calibrate,
    runtime=Runtime(
        calibrated_by=("stride", "shape_radius"),
        looks_ahead=True,
        metric="paper_recall_auc",  # since it reports clutter too, by design
    ),
)
