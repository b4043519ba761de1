"""Trains the classifier that chooses `track`'s examples. This makes the weights that ship.

It learns from annotated sequences and from rendered scenes. Each one's proposals and cues are kept
in --keep, so that training again is quick. The first time takes about half an hour on one core.

With --folds it also trains a classifier without each source, for scoring that source's sequences.
A source is the start of a name, up to the first dash. --same joins several.

    ./launch.sh experiments/train_classifier.py data/mot --keep=out/cues --out=mine.safetensors
"""

import functools
from pathlib import Path

import numpy as np
from absl import app, flags
from tqdm import tqdm

from trackjax.cli.shared_flags import define_path
from trackjax.io.scenes.menagerie import HARD_KINDS, KINDS
from trackjax.io.sequences import gather_sequences
from trackjax.io.weights.sam import load_sam
from trackjax.multi.examples.choice import choose
from trackjax.multi.examples.classifier import Classifier, classify, save_classifier
from trackjax.training.classifier import train_classifier
from trackjax.training.outline_truth import Labelled, kept, label_rendered, label_sequence

_OUT = define_path("out", None, "The file to write.", required=True)
_KEEP = define_path("keep", None, "The folder for the proposals and their cues.", required=True)
_FOLDS = define_path("folds", None, "A folder for the classifiers that each leave out a source.")
_SAME = flags.DEFINE_multi_string("same", [], "Sources that count as one, as A,B. May repeat.")
_ROUNDS = flags.DEFINE_integer("rounds", 11, "Rounds of 39 rendered scenes.", lower_bound=1)
_SEEDS = 2
"""Each sequence is outlined under so many seeds."""
_RIGHT = 0.55
"""The IoU with a true box above which an example is counted as right."""


def source_of(name: str) -> str:
    start = name.split("-")[0]
    groups = (each.split(",") for each in _SAME.value)
    return next((group[0] for group in groups if start in group), start)


def purity(classifier: Classifier, videos: list[Labelled]) -> float:
    """The share of the chosen examples that are right."""
    right = [
        video.overlap[choose(video.table, classify(classifier, video.table)[:, 0])] > _RIGHT
        for video in videos
    ]
    return float(np.mean([each.sum() / max(len(each), 1) for each in right]))


def main(argv: list[str]) -> None:
    sequences, folder, sam = gather_sequences(argv[1:]), Path(_KEEP.value), load_sam()
    if unlabelled := [sequence.name for sequence in sequences if not sequence.truth]:
        raise app.UsageError(f"{unlabelled[0]} has no truth")
    real = {
        each.name: [
            kept(
                folder / f"{each.name}-{seed}.npz",
                functools.partial(label_sequence, each, sam, seed),
            )
            for seed in range(_SEEDS)
        ]
        for each in tqdm(sequences, "sequences", disable=None)
    }
    rendered = [
        kept(folder / f"{name}-{seed}.npz", functools.partial(label_rendered, sam, seed, kinds))
        for name, kinds, each in [("rendered", KINDS, 2), ("hard", HARD_KINDS, 1)]
        for seed in tqdm(range(each * _ROUNDS.value * len(kinds)), f"{name} scenes", disable=None)
    ]

    def train(path: Path, held_out: list[str]) -> Classifier:
        names = [name for name in real if name not in held_out]
        classifier = train_classifier([video for name in names for video in real[name]], rendered)
        about = {"sequences": names, "held_out": held_out, "rendered": len(rendered)}
        save_classifier(path, classifier, {"made_by": "train_classifier.py", **about})
        return classifier

    train(Path(_OUT.value), [])
    print(f"wrote {_OUT.value}", flush=True)
    for source in sorted(set(map(source_of, real))) if _FOLDS.value else ():
        held_out = [name for name in real if source_of(name) == source]
        classifier = train(Path(_FOLDS.value, f"{source}.safetensors"), held_out)
        for name in held_out:
            print(
                f"{name}: {purity(classifier, real[name]):.2f} of its examples are right",
                flush=True,
            )


if __name__ == "__main__":
    app.run(main)
