"""How well identities are kept, and what linking costs. Each study prints a table.

herd        20 rendered animals that differ slightly, tracked from their pictures alone
scaling     the linker alone, on a hundred thousand rows of that herd and on a million
detections  each sequence under the given folders that has det/det.txt, linked and causal
cells       each that has ctc/ST_SEG, from those masks with their labels shuffled, beside LapTrack
            (pip install laptrack)

Example: ./launch.sh experiments/linking.py data/mot data/mot-more --study=detections
"""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy
import tifffile
from absl import app, flags
from peak_memory import peak_mb

import trackjax
from trackjax.io.annotations import read_objects
from trackjax.io.runs.results import upright
from trackjax.io.scenes import herd_scene
from trackjax.metrics.many import score_many
from trackjax.multi.link.linker import link
from trackjax.multi.link.raw import DESCRIPTOR
from trackjax.multi.link.settings import Linking

_STUDY = flags.DEFINE_enum("study", "herd", ["herd", "scaling", "detections", "cells"], "Which.")
_LENGTH = flags.DEFINE_integer("length", 20_000, "The herd's frames.")
_SET = flags.DEFINE_multi_string("set", [], "NAME=VALUE changes a setting of track.")
_BLOCK = 20_000
_CONTACT = 16
"""In the scaling study, a tracklet ends where another animal comes within this many pixels."""

Results = Iterator[dict[str, Any]]


def track(source: Any, **options: Any) -> trackjax.Tracks:
    return trackjax.track(source, changes=dict(each.split("=") for each in _SET.value), **options)


def scores(rows: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    found = score_many(upright(rows), upright(truth))
    return {"identities": rows["id"].nunique(), "hota": found["hota"], "idf1": found["idf1"]}


def herd(_: list[Path]) -> Results:
    scene = herd_scene(length=_LENGTH.value)
    tracks = track(scene.frames())
    about = {"frames": scene.length, "tracklets": tracks.info["linking"]["tracklets"]}
    yield about | scores(tracks.to_dataframe(), scene.truth())


@dataclasses.dataclass
class HerdRows:
    """Raw rows, made a block at a time from the herd's truth, with noisy descriptors."""

    truth: pd.DataFrame

    def __iter__(self) -> Iterator[pd.DataFrame]:
        random = np.random.default_rng(0)
        looks = random.normal(size=(self.truth["id"].max() + 1, len(DESCRIPTOR)))
        for start in range(0, len(self.truth), _BLOCK):
            rows = self.truth.iloc[start : start + _BLOCK]
            described = pd.DataFrame(random.normal(looks[rows["id"]], 2), rows.index, DESCRIPTOR)
            rows = rows.join(described).assign(id=rows["tracklet"], region=1, confidence=0.8)
            rows = rows.assign(centroid_0=rows["cx"], centroid_1=rows["cy"], clearance=1.0)
            rows = rows.assign(area=rows["width"] * rows["height"], shared=False, seeded=False)
            rows = rows.assign(time_s=0.0, shift_x=0.0, shift_y=0.0, label=0, parent=0)
            clock = rows.drop_duplicates("frame").assign(id=0, tracklet=0)
            yield pd.concat([clock, rows]).sort_values("frame", kind="stable", ignore_index=True)


def scaling(_: list[Path]) -> Results:
    for length in (5_000, 50_000):
        scene = herd_scene(length=length)
        truth = scene.truth()
        places = np.c_[truth[["cx", "cy"]], truth["frame"] * 2.0 * _CONTACT]
        touching = pd.Series(scipy.spatial.KDTree(places).query(places, [2])[0][:, 0] < _CONTACT)
        breaks = (touching != touching.groupby(truth["id"]).shift()).groupby(truth["id"]).cumsum()
        truth["tracklet"] = truth.groupby([breaks, "id"], sort=False).ngroup() + 1
        began = time.process_time()
        linked = link(HerdRows(truth), Linking(), (scene.width, scene.height))
        identities = max(block["id"].max() for block in linked.rows)
        yield {
            "rows": len(truth),
            "tracklets": truth["tracklet"].max(),
            "identities": identities,
            "cpu_seconds": time.process_time() - began,
            "peak_mb": peak_mb(),
        }


def having(folders: list[Path], name: str) -> list[Path]:
    return sorted(path.parents[1] for folder in folders for path in folder.glob(f"**/{name}"))


def detections(folders: list[Path]) -> Results:
    for causal, sequence in itertools.product([False, True], having(folders, "det/det.txt")):
        rows = track(sequence, detections=sequence / "det/det.txt", causal=causal).to_dataframe()
        truth = read_objects(sequence / "gt/gt.txt")
        yield {"sequence": sequence.name, "causal": causal} | scores(rows, truth)


def links(identities: pd.Series, parents: Mapping[Any, int]) -> set[tuple[int, int]]:
    """Pairs of places in a table of masks, which is in order of time, that follow each other."""
    lives = identities.groupby(identities).indices
    pairs = {pair for life in lives.values() for pair in itertools.pairwise(life)}
    born = (each for each in lives if parents.get(each) in lives)
    return pairs | {(lives[parents[each]][-1], lives[each][0]) for each in born}


def laptrack_links(masks: pd.DataFrame, size: float) -> set[tuple[int, int]]:
    """As the threshold pipeline links: boxes' centres, within 1.5 sizes and 5 frames."""
    from laptrack import LapTrack

    reach, frames = (1.5 * size) ** 2, [rows for _, rows in masks.groupby("frame")]
    graph = LapTrack(
        cutoff=reach,
        gap_closing_cutoff=reach,
        gap_closing_max_frame_count=5,
        splitting_cutoff=reach,
    ).predict([rows[["x", "y"]].to_numpy() for rows in frames])
    places = ([frames[frame].index[place] for frame, place in edge] for edge in graph.edges)
    return {(min(pair), max(pair)) for pair in places}


def cells(folders: list[Path]) -> Results:
    for sequence in having(folders, "ctc/ST_SEG"):
        images = [tifffile.imread(path) for path in sorted(sequence.glob("ctc/ST_SEG/*.tif"))]
        random = np.random.default_rng(0)
        shuffled = [np.r_[0, random.permutation(each.max()) + 1][each] for each in images]
        tracks, records = track(sequence, detections=shuffled, divide=True), []
        for frame, image in enumerate(images):
            ours = tracks.labels[frame]
            for label, at in enumerate(scipy.ndimage.find_objects(image), 1):
                if at:
                    y, x = ((span.start + span.stop) / 2 for span in at)
                    records.append((frame, label, ours[at][image[at] == label][0], x, y))
        masks = pd.DataFrame(records, columns=["frame", "true", "ours", "x", "y"])
        lineage = np.loadtxt(sequence / "ctc/TRA/man_track.txt", int)
        right = links(masks["true"], dict(lineage[:, [0, 3]]))
        boxes = read_objects(sequence / "gt/gt.txt").query("scored")
        parents = tracks.to_dataframe().groupby("id")["parent"].first().to_dict()
        for name, found in {
            "trackjax": links(masks["ours"], parents),
            "LapTrack": laptrack_links(masks, np.sqrt(boxes["width"] * boxes["height"]).median()),
        }.items():
            errors = {"wrong": len(found - right), "missing": len(right - found)}
            yield {"sequence": sequence.name, "linker": name, "true_links": len(right)} | errors


def main(argv: list[str]) -> None:
    trackjax.enable_cache()
    study = {each.__name__: each for each in (herd, scaling, detections, cells)}[_STUDY.value]
    table = pd.DataFrame(study(list(map(Path, argv[1:]))))
    if table.empty:
        raise app.UsageError("give folders of sequences that have what this study needs")
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    app.run(main)
