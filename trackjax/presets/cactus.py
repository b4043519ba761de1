"""`track --preset=paper`."""

from typing import Any

from trackjax.cactus import paper
from trackjax.filters.bank import FilterBank
from trackjax.interface import Tracker


def _load_bank(spec: paper.Spec, given: Any) -> FilterBank:
    from trackjax.io.banks import choose_bank

    return choose_bank(given or "crbm16")


PAPER = Tracker(
    "track",
    "paper",
    paper.Spec(),
    paper.Hparams(),
    init=lambda spec, hparams, bank, key, frame, _: paper.init(spec, hparams, bank, key, frame),
    observe=lambda spec, hparams, bank, _, frame: (None, paper.observe(spec, hparams, bank, frame)),
    update=lambda spec, hparams, _, state, binned: paper.update(spec, hparams, state, binned),
    load_weights=_load_bank,
    metric="paper_recall_auc",  # since it reports clutter too, by design
)
