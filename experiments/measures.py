"""How close the measures come to exact motion, and the heading to real animals' travel.

  experiments/measures.py [SEQUENCE...]

It tracks two rendered scenes with the default settings: animals that wander, and then, with the
same detector, animals that walk back and forth without turning. Each SEQUENCE is a MOTChallenge
one, of animals that travel head first.
"""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from absl import app, flags

import trackjax
from trackjax.io.annotations import read_objects
from trackjax.io.runs.results import MEASURES
from trackjax.io.scenes import Scene, herd_scene
from trackjax.runner.tables import write_files

SEED = flags.DEFINE_integer("seed", 0, "Of the scenes and of learning.")
RENDERED = flags.DEFINE_bool("rendered", True, "Whether to track the rendered scenes.")
DETECTOR = flags.DEFINE_string("detector", None, "An earlier run's, for the sequences.")


def pacing(scene: Scene) -> Scene:
    """Each animal shuttles along a line of its own, and backs half as fast as it advances."""
    count = len(scene.labels)
    strides = np.linspace(1, 2.5, count) * scene.sizes[:, 0]
    starts = 40 + 60j + 100 * (np.arange(count) % 3 + 1j * (np.arange(count) // 3))
    headings = np.linspace(0.1, 1.4, count)
    periods = 3 * np.round(strides / 2)

    def motion() -> Iterator[np.ndarray]:
        for frame in itertools.count():
            phase = frame % periods / periods
            places = starts + strides * np.minimum(3 * phase, 1.5 - 1.5 * phase) * np.exp(
                1j * headings
            )
            yield np.c_[places.real, places.imag, headings]

    return dataclasses.replace(scene, name="pacing", motion=motion)


def pair(rows: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Each true row with the nearest tracked one, whose columns are empty if none is near."""
    both = truth.merge(rows, "left", "frame", suffixes=("_true", ""))
    both["apart"] = np.hypot(both["cx"] - both["cx_true"], both["cy"] - both["cy_true"])
    both = both.sort_values("apart").drop_duplicates(["frame", "id_true"])
    both.loc[both["apart"] > both["length"] / 2, rows.columns.intersection(MEASURES)] = np.nan
    return both.sort_values(["id_true", "frame"])


def turn(first: pd.Series, second: pd.Series) -> pd.Series:
    return ((first - second + 180) % 360 - 180).abs()


def against_exact(scene: Scene, tracks: trackjax.Tracks) -> dict[str, float]:
    """In per cent. An error is that of a track's mean or total, in the worst track."""
    poses = np.array(list(itertools.islice(scene.motion(), scene.length)))
    steps = np.linalg.norm(np.diff(poses[..., :2], axis=0), axis=2)
    padded = np.pad(steps, [(1, 1), (0, 0)], "edge")
    truth = scene.truth().assign(
        heading=np.degrees(poses[..., 2]).ravel(),
        speed=((padded[1:] + padded[:-1]) / 2 * scene.fps).ravel(),
        step=np.pad(steps, [(1, 0), (0, 0)]).ravel(),
        area=np.tile(np.pi / 4 * scene.sizes.prod(1), scene.length),
        length=np.tile(scene.sizes[:, 0], scene.length),
    )
    both = pair(tracks.to_dataframe(), truth)
    means = both.groupby("id_true").mean(numeric_only=True)
    # By the animal that each track is mostly on, since in an overlap the nearest may be another.
    animals = both.groupby("id")["id_true"].agg(lambda each: each.mode()[0])
    rows = tracks.to_dataframe()[["frame", "id"]].join(animals, "id", "inner")
    steps = truth.set_index(["frame", "id"])["step"]
    travelled = rows.join(steps, ["frame", "id_true"]).groupby("id")["step"].sum()
    ratios = {
        "distance": (tracks.summary.set_index("id")["distance_px"] / travelled).dropna(),
        "speed": means["speed_px_s"] / means["speed"],
        "area": means["area_px"] / means["area"],
        "length": means["length_px"] / means["length"],
    }
    errors = {name: 100 * max(each - 1, key=abs) for name, each in ratios.items()}
    moving = both[both["speed"] > 0]
    return {
        "heading within 10": 100 * (turn(both["heading_deg"], both["heading"]) <= 10).mean(),
        **errors,
        "a row's speed, median": 100 * (moving["speed_px_s"] / moving["speed"] - 1).abs().median(),
        "a row's area, median": 100 * (both["area_px"] / both["area"] - 1).abs().median(),
    }


def against_travel(truth: pd.DataFrame, rows: pd.DataFrame) -> dict[str, float]:
    """Over the rows whose true box has moved over a tenth of its length since the frame before."""
    truth = truth.assign(length=truth[["width", "height"]].max(axis=1)).sort_values("frame")
    moves = truth.groupby("id")[["frame", "cx", "cy"]].diff()
    truth["travel"] = np.degrees(np.arctan2(moves["cy"], moves["cx"]))
    far = (np.hypot(moves["cx"], moves["cy"]) > truth["length"] / 10) & (moves["frame"] == 1)
    own = rows.groupby("id")[["cx", "cy"]].diff()
    both = pair(rows.assign(moved=np.hypot(own["cx"], own["cy"])), truth[far])
    agreed = both["moved"] > both["length"] / 10  # a true box may jump while its animal rests
    within = turn(both["heading_deg"], both["travel"]) <= 90
    return {
        "rows": len(both),
        "heading within 90 of travel": 100 * within.mean(),
        "rows where the track moved as far": agreed.sum(),
        "within 90 in those": 100 * within[agreed].mean(),
    }


def show(name: str, figures: dict[str, float]) -> None:
    print(f"{name}:", ", ".join(f"{key} {value:.4g}" for key, value in figures.items()), flush=True)


def main(arguments: list[str]) -> None:
    trackjax.enable_cache()
    herd, detector = herd_scene(6, 300, seed=SEED.value), None
    with tempfile.TemporaryDirectory() as folder:
        for scene in (herd, pacing(herd)) if RENDERED.value else ():
            frames = list(scene.frames())
            tracks = trackjax.track(frames, fps=scene.fps, seed=SEED.value, detector=detector)
            show(f"{scene.name} (synthetic)", against_exact(scene, tracks))
            if detector is None:
                detector = Path(folder, "detector.safetensors")
                write_files(Path(folder), tracks.files)
    for path in arguments[1:]:
        rows = trackjax.track(path, seed=SEED.value, detector=DETECTOR.value).to_dataframe()
        show(path, against_travel(read_objects(f"{path}/gt/gt.txt"), rows))


if __name__ == "__main__":
    app.run(main)
