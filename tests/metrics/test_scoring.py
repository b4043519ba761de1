import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.reference.toolkits import got10k_curves, spoil, trackeval_scores
from trackjax.errors import InputError
from trackjax.io.annotations import read_objects
from trackjax.io.runs.results import append_tracks, tidy
from trackjax.metrics.many import score_many
from trackjax.metrics.report import format_scores
from trackjax.metrics.scoring import score, score_several

TRUTH = "".join(f"{frame},1,{10 * frame},11,20,20,1,-1,-1,-1\n" for frame in range(1, 7))
INFO = "[Sequence]\nseqLength=6\nimWidth=280\nimHeight=160"
TARGET = "".join(f"{30 * frame},11,20,20\n" for frame in range(1, 7))
HEADER = "frame,time_s,id,cx,cy,width,height,angle_deg,confidence\n"
PERFECT = 20 / 21


@pytest.fixture(autouse=True)
def put(tmp_path, monkeypatch):
    """Writes files into the working folder, which has a sequence of each kind."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    write({"mot/a/gt/gt.txt": TRUTH, "mot/a/seqinfo.ini": INFO})
    write({"otb/Jogging-1/groundtruth_rect.txt": TARGET})
    return write


def record(**changes):
    usual = {"complete": True, "command": "track", "frames": [0, 6, 1], "causal": True}
    return json.dumps(usual | {"preset": "paper", "synthetic": False} | changes)


def lines(text, part):
    return "".join(text.splitlines(keepends=True)[part])


@pytest.mark.parametrize("result", ["run", "run/tracks.txt", "runs", "files", "files/a.txt"])
@pytest.mark.parametrize("truth", ["mot", "mot/a", "mot/a/gt/gt.txt"])
def test_every_way_to_name_a_result_and_a_truth(put, result, truth):
    half = lines(TRUTH, slice(3))
    put({"run/tracks.txt": half, "runs/a/tracks.txt": half, "files/a.txt": half})
    scores = score(result, truth)
    assert (scores["recall"], scores["precision"], scores["mota"]) == (0.5, 1, 0.5)
    assert list(scores.get("sequences", [])) == (["a"] if truth == "mot" else [])


def test_a_run_is_not_confused_with_the_truth_inside_it(put):
    put({"run/tracks.txt": lines(TRUTH, slice(3)), "run/scene/gt/gt.txt": TRUTH})
    assert score("run", "run/scene")["recall"] == 0.5


def test_a_data_set_pools_as_trackeval_does(shared_data, tmp_path):
    folder, pairs = shared_data / "formats/mot/mot17", {}
    for name, length in [("MOT17-02-FRCNN", 600), ("MOT17-13-FRCNN", 750)]:
        truth = folder / name / "gt/gt.txt"
        pairs[name] = (spoil(truth, tmp_path / f"{name}.txt", 1), truth, length)
    ours = score(tmp_path, folder)
    for name, theirs in trackeval_scores(tmp_path, pairs, "MOT17").items():
        part = ours["sequences"].get(name, ours)
        assert {key: part[key] for key in theirs} == pytest.approx(theirs)


def test_mdnet_scores_its_published_figures(shared_data):
    results, truths = shared_data / "sot/published/MDNet", shared_data / "sot/dev"
    scores = score(results, truths)
    assert (round(scores["auc"], 3), round(scores["precision"], 3)) == (0.673, 0.962)
    assert len(scores["sequences"]) == 9
    for name, part in scores["sequences"].items():
        text = (truths / name / "groundtruth_rect.txt").read_text().replace(",", " ")
        truth = np.loadtxt(text.splitlines())
        boxes = np.loadtxt(results / f"{name}.txt", delimiter=",")
        success, precision = got10k_curves(np.r_[truth[:1], boxes[1:]], truth)
        assert (part["auc"], part["precision"]) == pytest.approx((success.mean(), precision[20]))


def test_a_partial_run_is_scored_on_its_frames_and_says_so(put):
    put({"run/tracks.txt": lines(TRUTH, slice(1, 4, 2))})
    put({"run/run.json": record(frames=[1, 6, 2], causal=False, synthetic=True)})
    scores = score("run", "mot/a")
    assert (scores["recall"], scores["frames"]) == (2 / 3, [1, 6, 2])
    text = format_scores(scores)
    assert "frames 1:6:2 only, of 6" in text
    assert text.count("looked ahead") == text.count("SYNTHETIC") == 2
    assert "motionless grid" in text
    assert score("run", "mot/a", frames=slice(2, -1))["frames"] == [3, 5, 2]
    with pytest.raises(InputError, match="no frame of a to score"):
        score("run", "mot/a", frames=slice(0, None, 2))


def test_oriented_truth_takes_the_oriented_boxes(put):
    corners = ",".join(f"BoundingBox_{axis}{corner}" for corner in "1234" for axis in "XY")
    rows = "0,0,0,8,6,5,10,-3,4,Car\n0,50,50,60,50,60,60,50,60,Person\n"
    put({"T.csv": f"Frame,{corners},ObjectType\n{rows}"})
    put({"run/tracks.csv": HEADER + "0,,1,2.5,5,10,5,36.87,1", "run/tracks.txt": TRUTH})
    scores = score("run", "T.csv")
    assert (scores["recall"], scores["motp"]) == pytest.approx((0.5, 1), abs=1e-4)
    assert {name: c["recall_auc"] for name, c in scores["paper"]["classes"].items()} == {
        "Car": 6,
        "Person": 0,
    }
    assert scores["idf1"] is scores["paper"]["id_recall"] is None
    assert "no identities" in format_scores(scores)
    assert score("run", "mot/a")["mota"] == 1


def test_an_empty_result_scores_zero_beside_the_grid(put):
    put({"empty.txt": ""})
    scores = score("empty.txt", "mot/a")
    assert scores["recall"] == scores["paper"]["recall_auc"] == 0
    # The true boxes cover 11 x 10 and 19 x 10 of a 20 x 20 grid box by turns.
    assert scores["grid"]["recall"] == [1, 1, 0.5, 0.5, 0, 0]
    assert scores["grid"]["motp"][2] == pytest.approx(190 / 610)


@pytest.mark.parametrize(
    ("files", "truth", "message"),
    [
        ({"r/run.json": record(complete=False)}, "mot/a", "incomplete run"),
        ({"r/a/run.json": record(complete=False), "r/a/tracks.txt": ""}, "mot", "incomplete run"),
        ({"r/run.json": "{", "r/tracks.txt": ""}, "mot/a", "run.json is damaged"),
        ({"r/run.json": record(), "r/tracks.txt": ""}, "otb", "is a `track` run"),
        ({"r/a.txt": TRUTH, "mot/b/gt/gt.txt": TRUTH}, "mot", "no result for b"),
        ({"r/a.txt": TRUTH, "r/a/tracks.txt": TRUTH}, "mot", "both results for a"),
        ({"r/other.txt": TRUTH}, "mot/a", "has no tracks.txt"),
        ({"r": "7,1,5,5,5,5"}, "mot/a", "spans 7 frames, but a has 6"),
        ({"r": TRUTH, "gt.txt": ""}, "gt.txt", "no box to score"),
        ({"r": TRUTH, "clip/video.mp4": ""}, "clip", "no annotations"),
        ({"r": TRUTH}, ".", "mixes sequences"),
        ({"r": lines(TARGET, slice(5))}, "otb", "has 5 rows, but .* has 6"),
        ({"r": TARGET + "1,1,1,1"}, "otb", "has 7 rows, but .* has 6"),
        ({"r": ""}, "otb", "has 0 rows"),
        ({}, "otb", "r does not exist"),
    ],
)
def test_faults_are_named(put, files, truth, message):
    put(files)
    with pytest.raises(InputError, match=message):
        score("r", truth)


@pytest.mark.parametrize("name", ["jogging_1.txt", "Jogging.1.txt", "Jogging-1/boxes.txt"])
def test_spellings_of_a_sequence_name(put, name):
    put({f"r/{name}": TARGET})
    assert score("r", "otb")["auc"] == pytest.approx(PERFECT)


def test_one_target_on_some_frames(put):
    put({"run/boxes.txt": lines(TARGET, slice(2, 5)), "all.txt": TARGET})
    put({"run/run.json": record(command="follow", frames=[2, 5, 1]), "few.txt": "1,1,1,1\n" * 2})
    assert score("run", "otb")["auc"] == pytest.approx(PERFECT)
    assert score("all.txt", "otb", frames=slice(2, 4))["auc"] == pytest.approx(PERFECT)
    assert score("few.txt", "otb", frames=slice(2, 4))["precision"] == 0.5


@pytest.mark.parametrize("absent", ["0,0,0,0", "nan,nan,nan,nan"])
@pytest.mark.parametrize(("name", "share"), [("groundtruth_rect", 6 / 7), ("groundtruth", 1)])
def test_otb_counts_absent_frames_and_vot_leaves_them_out(put, absent, name, share):
    put({f"s/{name}.txt": TARGET + absent, "r.txt": TARGET + "50,50,9,9"})
    scores = score("r.txt", "s")
    assert (scores["auc"], scores["precision"]) == pytest.approx((PERFECT * share, share))


def test_results_of_one_name_are_told_apart(put):
    put({"x/r.txt": TARGET, "y/r.txt": TARGET})
    assert [s["name"] for s in score_several(["x/r.txt", "y/r.txt"], "otb")] == [
        "x/r.txt",
        "y/r.txt",
    ]


def test_a_run_scores_the_same_by_its_folder_its_files_and_its_table(put):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"frame": range(6), "time_s": 0, "id": 1, "cx": np.arange(19, 70, 10)})
    rows = tidy(
        rows.assign(cy=20, width=27, height=8, angle_deg=random.uniform(35, 55, 6), confidence=1)
    )
    put({"run/run.json": record()})
    append_tracks(Path("run"), rows)
    each = [score(result, "mot/a") for result in ("run", "run/tracks.txt", "run/tracks.csv")]
    each.append(score_many(rows, read_objects("mot/a/gt/gt.txt")))
    assert [scores["mota"] for scores in each] == [1] * 4
    assert [scores["motp"] for scores in each] == pytest.approx([each[0]["motp"]] * 4, abs=1e-3)


@pytest.mark.parametrize(
    ("labelled", "mota", "note"),
    [
        ([0, 2, 4], 1, "one frame in 2, .* --frames=0:5:2"),
        ([0, 2, 5], 1, "only 3 separate frames"),
        ([0, 1, 2, 3], 0.5, r"count as false \(2\); .* --frames=0:4"),
    ],
)
def test_truth_for_some_frames_only(put, labelled, mota, note):
    put({"r.txt": TRUTH, "mot/a/gt/gt.txt": "\n".join(TRUTH.split()[i] for i in labelled)})
    scores = score("r.txt", "mot/a")
    assert scores["mota"] == mota
    assert re.search(note, scores["notes"][0])


def test_a_user_s_second_class_is_scored(shared_data):
    folder = shared_data / "awkward/two-classes"
    assert score(folder / "result.txt", folder / "gt.txt")["recall"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("name", "part"), [("Tiger1", slice(5, 12)), ("Board", slice(11)), ("Twinnings", slice(11))]
)
def test_published_otb_results_line_up_with_their_truth(put, name, part):
    truth = "".join(f"{30 * frame},11,20,20\n" for frame in range(12))
    put({f"{name}/groundtruth_rect.txt": truth, "short.txt": lines(truth, part), "all.txt": truth})
    for result, frames in [("short.txt", [part.start or 0, part.stop, 1]), ("all.txt", [0, 12, 1])]:
        scores = score(result, name)
        assert (scores["auc"], scores["frames"]) == (pytest.approx(PERFECT), frames)
