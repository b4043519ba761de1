"""How well identities are kept, and what linking costs. Each study prints a table.

herd          20 rendered animals that differ slightly, with identification and without
scaling       the linker alone, on a hundred thousand rows of that herd and on a million
detections    each sequence under the given folders that has det/det.txt, linked and causal
cells         each that has ctc/ST_SEG, from those masks with their labels shuffled, beside LapTrack
              (pip install laptrack)

The others track each labelled sequence under two seeds, keep its raw rows in --keep, and link
those again and again. What is fitted is scored only on sources that the fit did not see.

passes        the mean HOTA without each of the linker's passes
weights       the same with other weights of the costs, and with those that each fold chooses
false_tracks  fits the weights of whole tracks, and writes each fold's to --folds

Example: ./launch.sh experiments/linking.py data/mot data/mot-more --study=detections
"""

import dataclasses
import itertools
import json
import pickle
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
import tifffile
from absl import app, flags
from held_out import classifier_without, settings_without
from peak_memory import peak_mb

import trackjax
from trackjax import tracker
from trackjax.cli.shared_flags import define_path
from trackjax.columns import BOX
from trackjax.io.annotations import read_objects
from trackjax.io.runs.results import upright
from trackjax.io.scenes import herd_scene
from trackjax.metrics.hota import count_hota, hota_scores
from trackjax.metrics.many import score_many
from trackjax.metrics.pairing import assign, box_iou, pair
from trackjax.multi.link import false_tracks as weighing
from trackjax.multi.link import stage
from trackjax.multi.link.linker import join, link
from trackjax.multi.link.raw import CENTROID, DESCRIPTOR
from trackjax.multi.link.settings import Linking

_STUDIES = ["herd", "scaling", "detections", "cells", "passes", "weights", "false_tracks"]
_STUDY = flags.DEFINE_enum("study", "herd", _STUDIES, "Which.")
_KEEP = define_path("keep", "out/linking", "The folder for raw rows.")
_FOLDS = define_path("folds", None, "The file for each fold's weights of false tracks.")
_DIVIDING = flags.DEFINE_list("dividing", "HeLa-01,SIM-02,bacteria-colony", "Those that divide.")
_LENGTH = flags.DEFINE_integer("length", 20_000, "The herd's frames.")
_SET = flags.DEFINE_multi_string("set", [], "NAME=VALUE changes a setting of track.")
_BLOCK = 20_000
_CONTACT = 16
"""In the scaling study, a tracklet ends where another animal comes within this many pixels."""
_SEEDS = 2
_PASSES = {
    "none": {},
    "rounds": {"link_rounds": 1},
    "identification": {"least_recognised": 2},
    "weighing whole tracks": {"most_suspicion": 1000},
}
"""The settings that leave out each."""
_TRIALS = {
    "motion_weight": (0.8, 1.25),
    "gap_weight": (0.7,),
    "area_weight": (2.0,),
    "appearance_trust": (0.6, 1.4),
}
"""The weights that are tried, one at a time, while the others are 1."""
_ON_OBJECT, _LEAST_ROWS, _RIDGE = 0.3, 5, 0.01
"""The IoU above which a row is true, the fewest rows of a track to learn from, and a penalty."""

Results = Iterator[dict[str, Any]]


def given_settings() -> dict[str, str]:
    return dict(each.split("=") for each in _SET.value)


def track(source: Any, **options: Any) -> trackjax.Tracks:
    return trackjax.track(source, changes=given_settings(), **options)


def scores(rows: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    found = score_many(upright(rows), upright(truth))
    return {"identities": rows["id"].nunique(), "hota": found["hota"], "idf1": found["idf1"]}


class Scan(NamedTuple):
    """A video's raw rows, in source pixels, and what else linking and scoring them needs."""

    name: str
    raw: list[pd.DataFrame]
    frame_size: tuple[int, int]
    divide: bool
    box_growth: float
    truth: pd.DataFrame

    @property
    def source(self) -> str:
        """The name of the fold that leaves it out."""
        return Path(classifier_without(self.name)).stem or self.name

    def link(self, **changes: Any) -> pd.DataFrame:
        rows = pd.concat(link(self.raw, Linking(**changes), self.frame_size, self.divide).rows)
        rows[["width", "height"]] *= self.box_growth
        return upright(rows)

    def hota(self, **changes: Any) -> float:
        pairing = pair(self.link(**changes), self.truth)
        boxes = len(pairing.truth_id) + len(pairing.result_id)
        return hota_scores(count_hota(pairing), boxes)["hota"]


def scan(name: str, seed: int, source: Any, truth: pd.DataFrame) -> Scan:
    """Tracks a video, unless its raw rows are kept already."""
    path, divide = Path(_KEEP.value, f"{name}-{seed}.pickle"), name in _DIVIDING.value

    def keep(raw: Iterable[pd.DataFrame], linking: Any, calibration: Any, options: Any) -> Any:
        blocks, scale = [block.copy() for block in raw], calibration.scale
        for block in blocks:
            block[CENTROID] /= scale
            block["area"] /= scale**2
        regions = calibration.start.unpadded(calibration.start.regions)
        size = tuple(np.round(np.divide(regions.shape[::-1], scale)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps((blocks, size, calibration.facts.get("box_growth") or 1)))
        return stage.link(raw, linking, calibration, options)

    if not path.exists():
        tracker.variant("keeping", link=keep)
        changes = {"classifier": classifier_without(name)} | given_settings()
        trackjax.track(source, preset="keeping", seed=seed, divide=divide, changes=changes)
    raw, size, growth = pickle.loads(path.read_bytes())
    return Scan(name, raw, size, divide, growth, truth)


def scans(folders: list[Path]) -> list[Scan]:
    found = []
    for sequence in having(folders, "gt/gt.txt"):
        truth = read_objects(sequence / "gt/gt.txt")
        found += [scan(sequence.name, seed, sequence, truth) for seed in range(_SEEDS)]
    return found


def held_out_hota(video: Scan, changes: Mapping[str, Any]) -> float:
    fold = settings_without(video.name)
    del fold["classifier"]
    return video.hota(**fold | dict(changes))


def herd(_: list[Path]) -> Results:
    scene = herd_scene(length=_LENGTH.value)
    video = scan(f"herd{scene.length}", 0, scene.frames(), scene.truth())
    for name, changes in _PASSES.items():
        yield {"left_out": name} | scores(video.link(**changes), video.truth)


def passes(folders: list[Path]) -> Results:
    videos = scans(folders)
    for name, changes in _PASSES.items() if videos else ():
        yield {"left_out": name, "hota": np.mean([held_out_hota(v, changes) for v in videos])}


def weights(folders: list[Path]) -> Results:
    if not (videos := scans(folders)):
        return
    ones = dict.fromkeys(_TRIALS, 1.0)
    trials = {"all 1": ones}
    for name, values in _TRIALS.items():
        trials |= {f"{name}={value}": ones | {name: value} for value in values}
    hota = pd.DataFrame(
        {name: [held_out_hota(video, trials[name]) for video in videos] for name in trials},
        [video.source for video in videos],
    )
    for name in trials:
        yield {"weights": name, "hota": hota[name].mean()}
    if hota.index.nunique() > 1:
        best = {source: hota.drop(source).mean().idxmax() for source in hota.index}
        chosen = [row[best[source]] for source, row in hota.iterrows()]
        yield {"weights": "each fold's choice", "hota": np.mean(chosen)}


def labelled_tracks(video: Scan) -> pd.DataFrame:
    """The cues of the solver's tracks, the share of each that is false, and its importance."""
    joined = join(video.raw, Linking(), video.frame_size, video.divide)
    if joined is None:
        return pd.DataFrame()
    rows = upright(pd.concat(video.raw).query("tracklet > 0"))
    boxes, true_boxes = rows[BOX].to_numpy(float), upright(video.truth)[BOX].to_numpy(float)
    false, truths_in = np.ones(len(rows)), video.truth.groupby("frame").indices
    for frame, here in rows.groupby("frame").indices.items():
        iou = box_iou(boxes[here], true_boxes[truths_in.get(frame, [])])
        false[here[assign(iou * (iou > _ON_OBJECT))[0]]] = 0
    tracks, counts = joined.tracks, joined.tracks.summary.rows
    track = tracks.track[np.searchsorted(joined.ids, rows["tracklet"])]
    table = weighing.cues(tracks).assign(false=np.bincount(track, false) / counts)
    # Long tracks matter more than short ones, and crowded videos more than sparse ones, but mildly.
    table = table.assign(importance=np.sqrt(counts / counts.sum()))[counts >= _LEAST_ROWS]
    return table.assign(importance=table["importance"] / np.sqrt(table["importance"].sum()))


def fit_false_tracks(table: pd.DataFrame) -> dict[str, float]:
    """A logistic regression in which every cue can only count against a track."""
    cues = table.drop(columns=["false", "importance"]).assign(most_suspicion=-1.0)
    values, false, importance = (each.to_numpy() for each in (cues, table.false, table.importance))

    def loss(fitted: np.ndarray) -> float:
        log_odds = values @ fitted
        misfit = np.logaddexp(0, log_odds) - false * log_odds
        return importance @ misfit + _RIDGE * (fitted[:-1] ** 2).sum()

    count = len(cues.columns)
    best = scipy.optimize.minimize(loss, np.zeros(count), bounds=[(0, None)] * count)
    return dict(zip(cues.columns, best.x.round(2).tolist(), strict=True))


def false_tracks(folders: list[Path]) -> Results:
    if not (videos := scans(folders)):
        return
    table = pd.concat(map(labelled_tracks, videos), keys=[video.source for video in videos])
    yield {"left_out": "none"} | fit_false_tracks(table)
    sources = table.index.unique(0)
    folds = {each: fit_false_tracks(table.drop(each)) for each in sources if len(sources) > 1}
    if _FOLDS.value:
        Path(_FOLDS.value).write_text(json.dumps(folds, indent=1) + "\n")
    for source, fitted in folds.items():
        yield {"left_out": source} | fitted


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
    studies = herd, scaling, detections, cells, passes, weights, false_tracks
    study = {each.__name__: each for each in studies}[_STUDY.value]
    table = pd.DataFrame(study(list(map(Path, argv[1:]))))
    if table.empty:
        raise app.UsageError("give folders of sequences that have what this study needs")
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    app.run(main)
