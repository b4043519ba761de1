"""What the docs' commands must leave behind, and what their examples must compute."""

import json
import re
from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd

import trackjax
from trackjax.io.banks import load_bank
from trackjax.io.frames import open_frames

OBJECTS, FRAMES, SIDE = 3, 110, 176
"""Of the scene that stands in for every video."""
BOX = (120, 80, 40, 90)


def check_output(command, out):
    """`out` is a command's --out."""
    files = [path for path in [out, *out.rglob("[!.]*")] if path.is_file()]
    assert files and all(path.stat().st_size for path in files if path.suffix != ".txt")
    if command in ("track", "follow", "demo"):
        records = [path for path in files if path.name == "run.json"]
        assert records
        for path in records:
            check_run(path.parent, json.loads(path.read_text()))
    elif command in ("learn-filters", "select-filters"):
        assert np.std(load_bank(out).filters, axis=(1, 2, 3)).min() > 0
    elif command == "score":
        scores = pd.read_csv(out / "scores.csv").filter(["auc", "hota"])
        assert scores.size and scores.gt(0.3).all(axis=None)
    elif command == "sweep":
        table = pd.read_csv(out / "results.csv")
        assert table["setting"].nunique() > 1 and (table["status"] == "ok").all()
    elif command == "pick":
        assert cv2.imread(str(out)).std() > 10


def check_run(folder, record):
    assert record["complete"] and all((folder / name).exists() for name in record["files"])
    if record["command"] == "follow":
        boxes = np.loadtxt(folder / "boxes.txt", delimiter=",")
        assert boxes.shape == (record["frame_count"], 4) and np.isfinite(boxes).all()
    elif record["command"] == "track":
        assert pd.read_csv(folder / "tracks.csv")["id"].nunique() == record["tracks"] > 0
    if "overlay.mp4" in record["files"]:
        assert len(list(open_frames(folder / "overlay.mp4").read())) == record["frame_count"]


def near_first_box(box):
    """The first box is on the ground, which does not move."""
    return np.allclose(box, BOX, atol=6)


def has_the_objects(rows):
    return rows.groupby("frame").size().median() == OBJECTS


def scores_differ(table, column):
    return (table["status"] == "ok").all() and table[column].nunique() > 1


def follows_for_got10k(tracker, images):
    tracker.init(images[0], BOX)
    return near_first_box(tracker.update(images[1]))


def is_a_gradient(tree):
    leaves = jax.tree.leaves(tree)
    return all(np.isfinite(leaf).all() for leaf in leaves) and any(map(np.any, leaves))


def is_corrected(run):
    """The guides' corrections give part of a track the identity 99."""
    return 99 in pd.read_csv(f"{run}/tracks.csv")["id"].to_numpy()


def is_a_figure(name):
    return Path(name).stat().st_size > 10_000


GUIDES = {
    "first-video": lambda: has_the_objects(pd.read_csv("run/tracks.csv").dropna(subset="cx_mm")),
    "animals": lambda: is_corrected("mice/trial1") and is_a_figure("animals.png"),
    "cells": lambda: is_corrected("colony") and is_a_figure("cells.png"),
    "review": lambda: is_corrected("run") and Path("run/bins.csv").exists(),
    "wrong-results": lambda: has_the_objects(pd.read_csv("run-marked/tracks.csv")),
}
"""By page, a test of the files that a guide leaves."""


def weights_of(tracks):
    Path("used.safetensors").write_bytes(tracks.files["detector.safetensors"])
    return trackjax.load_weights("used.safetensors")


def tracks_with(tracks, weights):
    same = jax.tree.all(jax.tree.map(np.array_equal, weights_of(tracks), weights))
    return same and has_the_objects(tracks.to_dataframe())


def is_own(tracks):
    return "Conv_0" in weights_of(tracks).params


EXAMPLES = {
    "README-0": lambda v: has_the_objects(v.tracks.to_dataframe()) and near_first_box(v.boxes[1]),
    "follow-0": lambda v: v.result.boxes.shape == (FRAMES, 4) and near_first_box(v.result[1]),
    "follow-1": lambda v: v.ok and near_first_box(v.box) and v.follower.mask is None,
    "follow-2": lambda v: np.allclose(np.ravel(v.output.box)[:4], (140, 125, 40, 90), atol=6),
    "follow-3": lambda v: follows_for_got10k(v.TrackJax(), v.images),
    "formats-0": lambda v: has_the_objects(v.rows),
    "detections-0": lambda v: has_the_objects(v.tracks.to_dataframe()),
    "gradients-0": lambda v: v.losses[-1] < v.losses[0] / 2 and tracks_with(v.tracks, v.trained),
    "gradients-1": lambda v: is_a_gradient(v.by_setting) and is_a_gradient(v.by_filter),
    "inputs-0": lambda v: v.index == 108 and v.small[0].image.shape == (SIDE // 4, SIDE // 4, 3),
    "library-0": lambda v: has_the_objects(v.rows) and v.speeds.min() > 0 and v.mask.max() > 0.5,
    "library-1": lambda v: np.allclose(v.distances.sum(), v.tracks.summary["distance_px"]),
    "library-2": lambda v: trackjax.score(v.tracks, "MOT15/train/TUD-Campus")["hota"] > 0.5,
    "library-3": lambda v: v.rows["frame"].tolist() == [FRAMES - 1] * OBJECTS,
    "library-4": lambda v: np.median(v.outputs.seen.sum(1)) == OBJECTS,
    "library-5": lambda v: v.output.seen.any() and np.isfinite(v.output.box).all(),
    "library-6": lambda v: tracks_with(v.tracks, v.weights),
    "own-tracker-0": lambda v: has_the_objects(v.tracks.to_dataframe()) and is_own(v.tracks),
    "own-tracker-1": lambda v: tracks_with(v.tracks, v.weights),
    "own-tracker-2": lambda v: v.rows.loc[~v.rows["filled"], "cx"].min() > SIDE / 2 - 3,
    "own-tracker-3": lambda v: len(v.rows) == FRAMES and scores_differ(v.swept.table, "hota"),
    "linking-0": lambda v: v.printed.splitlines() == ["[88, 40]", "[40, 88]"],
    "parts-0": lambda v: v.maps.shape == (SIDE // 2, SIDE // 2, 24) and v.edges.std() > 0,
    "parts-1": lambda v: v.info.error[-100:].mean() < 0.9 * v.info.error[:10].mean(),
    "parts-2": lambda v: np.allclose(v.output.box, [58, 20, 13, 8, 0], atol=1),
    "parts-3": lambda v: np.abs(v.centres - v.paths).max() < 1.5,
    "parts-4": lambda v: jax.jit(v.loss)(v.params) < 0.9 * jax.jit(v.loss)(v.pretrained),
    "parts-5": lambda v: (
        v.mask.shape == (120, SIDE) and v.mask[30:90, 40:100].sum() > 0.8 * v.mask.sum() > 0
    ),
    "sweeps-0": lambda v: scores_differ(v.swept.table, "paper_recall"),
    "sweeps-1": lambda v: scores_differ(v.swept.table, "paper_recall"),
    "sweeps-2": lambda v: re.search(r"0\.0001 +DragonBaby +0\.[3-9]", v.printed),
}
"""By page and number, a test of the variables that an example leaves, and of what it `printed`."""
