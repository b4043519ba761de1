"""The default preset of `track`: beside its peer, on altered footage, and without each ingredient.

Prints a table of MOTA / IDF1 at IoU 0.5 for each study. Scores are kept in DIR/scores.csv, and a
rerun does only those that are missing.

Example: ./launch.sh experiments/track_study.py data/mot --peer=out/peer --out=out/track-study
"""

import dataclasses
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from absl import app, flags

import trackjax
from trackjax.cli.shared_flags import define_path
from trackjax.filters.unlearned import random_bank
from trackjax.io.annotations import read_objects
from trackjax.io.checks import open_sequence
from trackjax.io.frames import resize
from trackjax.io.results import LENGTHS, upright
from trackjax.io.sequences import find_sequences
from trackjax.metrics.many import score_many

_OUT = define_path("out", None, "The folder for scores.csv.", required=True)
_PEER = define_path("peer", None, "The results of experiments/mog2_peer.py.")
_STUDIES = flags.DEFINE_list("studies", ["comparison", "robustness", "ablation"], "Which to run.")


@dataclasses.dataclass(frozen=True)
class Trial:
    """A change to the footage, to the tracker's options, or to neither."""

    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    recolour: Callable[[np.ndarray], np.ndarray] = np.asarray
    zoom: float = 1.0
    shake: float = 0.0
    """The standard deviation in pixels of each frame's own random shift."""
    step: int = 1


def changing(**changes: float) -> Trial:
    return Trial({"changes": changes})


STUDIES = {
    "comparison": {"default, looking ahead": Trial(), "default, causal": Trial({"causal": True})},
    "robustness": {
        "half size": Trial(zoom=0.5),
        "inverted": Trial(recolour=cv2.bitwise_not),
        "darkened to 35%": Trial(recolour=lambda image: cv2.convertScaleAbs(image, alpha=0.35)),
        "shaken by 3 px": Trial(shake=3),
        "every second frame dropped": Trial(step=2),
    },
    "ablation": {
        "no learned filters": changing(texture_weight=0),
        "random filters": Trial({"filters": random_bank(8)}),
        "no colour": changing(colour_weight=0),
        "no shadow model": changing(shadow_depth=0),
        "no ghost repair by outline": changing(ghost_ratio=1000),
        "no size prior": changing(size_pull=0, size_range=1000),
        "no hidden parts": changing(hidden_weight=0),
        "no splits": changing(split_area=0, split_prior=0),
        "no merges": changing(merge_area=0),
        "no coasting": changing(coast_time=1e-3),
        "no joins or filling": changing(longest_gap=0, colour_trust=0),
    },
}


class Altered:
    """Footage under a trial, made a frame at a time. It stands in for an array."""

    def __init__(self, images: list[np.ndarray], trial: Trial) -> None:
        self._images, self._trial = images[:: trial.step], trial
        self._shifts = np.random.default_rng(0).normal(0, trial.shake, (len(self._images), 2))
        self.shape = (len(self._images), *self[0].shape)

    def __getitem__(self, index: int) -> np.ndarray:
        image = resize(self._trial.recolour(self._images[index]), self._trial.zoom)
        if not self._trial.shake:
            return image
        move = np.c_[np.eye(2), self._shifts[index]]
        return cv2.warpAffine(image, move, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)

    def truth(self, original: pd.DataFrame) -> pd.DataFrame:
        truth = original[original["frame"] % self._trial.step == 0].copy()
        truth["frame"] //= self._trial.step
        truth[LENGTHS] *= self._trial.zoom
        truth[["cx", "cy"]] += self._shifts[truth["frame"]]
        return truth


def main(argv: list[str]) -> None:
    if len(argv) != 2 or not set(_STUDIES.value) <= set(STUDIES):
        raise app.UsageError(f"give one folder of sequences, and studies from {list(STUDIES)}")
    warnings.filterwarnings("ignore", "the first")
    path = Path(_OUT.value) / "scores.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    keys = ["study", "trial", "sequence"]
    done = set(pd.read_csv(path, dtype=str).set_index(keys).index) if path.exists() else set()

    def keep(key: tuple[str, ...], rows: pd.DataFrame, truth: pd.DataFrame) -> None:
        scores = score_many(upright(rows), truth)
        row = dict(zip(keys, key, strict=True)) | {n: scores[n] for n in ("mota", "idf1", "hota")}
        pd.DataFrame([row]).to_csv(path, mode="a", header=not path.exists(), index=False)

    for sequence in find_sequences(Path(argv[1])):
        if sequence.truth is None:
            raise app.UsageError(f"{sequence.name} has no truth")
        source, truth = open_sequence(sequence), read_objects(sequence.truth)
        images = [frame.image for frame in source.read()]
        key = ("comparison", "MOG2 with ByteTrack, causal", sequence.name)
        if _PEER.value and key not in done:
            keep(key, read_objects(Path(_PEER.value) / f"{sequence.name}.txt"), truth)
        for study in _STUDIES.value:
            for name, trial in STUDIES[study].items():
                if (key := (study, name, sequence.name)) not in done:
                    footage, fps = Altered(images, trial), source.fps and source.fps / trial.step
                    tracks = trackjax.track(footage, fps=fps, **trial.options)  # type: ignore[arg-type]
                    keep(key, tracks.to_dataframe(), footage.truth(truth))

    scores = pd.read_csv(path, dtype={"sequence": str})
    scores["both"] = scores["mota"].map("{:.2f}".format) + scores["idf1"].map(" / {:.2f}".format)
    for study, rows in scores.groupby("study", sort=False):
        table = rows.pivot_table("both", "trial", "sequence", "first", sort=False)
        means = rows.groupby("trial")[["mota", "idf1"]].mean().round(3).add_prefix("mean ")
        print(f"\n{study} (looking ahead, unless marked causal)\n{table.join(means).to_string()}")


if __name__ == "__main__":
    app.run(main)
