"""Scores `follow` on single objects of many-object sequences, each from its first box.

./launch.sh experiments/follow_objects.py DATASET --exclude=NAME --out=objects.csv \
    --peer_models=MODELS

A sequence gives up to eight objects that are annotated in 50 frames. MODELS holds the networks of
OpenCV's TrackerNano, which is left out without them. Run it again to resume.
"""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from absl import app, flags

import trackjax
from experiments.follow_clips import LEAST_FRAMES, Clip, load_clips
from experiments.follow_live import create_peer
from trackjax.cli.shared_flags import define_path
from trackjax.io.sequences import find_sequences
from trackjax.io.tables import read_table, write_table
from trackjax.metrics.one import score_one

OUT = define_path("out", None, "The CSV file to write, with a row for each run.", required=True)
PEER_MODELS = define_path("peer_models", None, "The folder of OpenCV's trackers' networks.")
PRESETS = flags.DEFINE_list("presets", ["default", "precise"], "The presets to run.")
EXCLUDED = flags.DEFINE_list("exclude", [], "Sequences to leave out.")
LEAST = flags.DEFINE_integer("least_frames", LEAST_FRAMES, "Frames that an object must be in.")


def follow_with_nano(clip: Clip) -> np.ndarray:
    nano, boxes = create_peer("nano", PEER_MODELS.value), [clip.truth[0]]
    first, *rest = (cv2.cvtColor(image, cv2.COLOR_RGB2BGR) for image in clip.images)
    nano.init(first, tuple(map(round, clip.truth[0])))
    for image in rest:
        found, box = nano.update(image)
        boxes.append(box if found else boxes[-1])
    return np.array(boxes, float)


def follow(name: str, clip: Clip) -> np.ndarray:
    if name == "nano":
        return follow_with_nano(clip)
    return trackjax.follow(iter(clip.images), box=clip.truth[0], preset=name).boxes


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one folder of annotated sequences")
    trackjax.enable_cache()
    out, keys = Path(OUT.value), ["tracker", "sequence", "object"]
    rows = read_table(out, keys).to_dict("records") if out.exists() else []
    done = {(row["tracker"], row["object"]) for row in rows}
    trackers = [*PRESETS.value, "nano"] if PEER_MODELS.value else PRESETS.value
    for sequence in find_sequences(argv[1]):
        if sequence.name in EXCLUDED.value:
            continue
        for label, clip in load_clips(sequence, LEAST.value):
            for name in (name for name in trackers if (name, label) not in done):
                auc = score_one(follow(name, clip), clip.truth)["auc"]
                rows.append(
                    {"tracker": name, "sequence": sequence.name, "object": label, "auc": auc}
                )
                write_table(out, pd.DataFrame(rows))
    if not rows:
        raise app.UsageError(f"no object is annotated in {LEAST.value} frames")
    table = pd.DataFrame(rows).pivot_table("auc", "sequence", "tracker", margins=True)
    print(table.drop(columns="All").round(3).to_string())


if __name__ == "__main__":
    app.run(main)
