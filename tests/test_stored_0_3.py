"""A run of 0.3.0 on a rendered scene, with its detector and archive. Never write it again.

It was made by these commands, after which only `input_path` in run.json was changed:

    trackjax track scene --out=run --set=outlines=blobs --set=steps=10 --save_masks --objects=3 \\
        --pixels_per_mm=4
    trackjax correct run corrections.csv    # 20,1,2,swap
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import trackjax
from trackjax.cli.main import main
from trackjax.io import destination

STORED = Path(__file__).parent / "stored" / "v0.3.0"


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def assert_same_table(path, stored):
    """Later releases may add columns."""
    expected = pd.read_csv(STORED / "run" / stored)
    pd.testing.assert_frame_equal(pd.read_csv(path)[expected.columns], expected, atol=1e-3)


def test_the_run_opens_whole():
    tracks = trackjax.Tracks.load("run")
    pd.testing.assert_frame_equal(tracks.to_dataframe(), pd.read_csv("run/tracks.csv"))
    assert len(tracks) == 3 and list(tracks.labels) == list(range(40))
    assert {"archive.zip", "detector.safetensors", "crossings.csv"} < tracks.files.keys()
    assert trackjax.score("run", "scene")["recall"] == pytest.approx(119 / 120)


def test_its_detector_tracks_and_outlives_the_run_that_it_replaces():
    detector = "run/detector.safetensors"
    for _ in range(2):
        assert main(["track", "scene", f"--detector={detector}", "--out=run", "--overwrite"]) == 0
        assert Path(detector).read_bytes() == (STORED / detector).read_bytes()
    assert trackjax.score("run", "scene")["idf1"] > 0.95 and not Path("run/masks").exists()


def test_it_is_reviewed():
    assert main(["review", "run"]) == 0
    page, record = Path("run/review.html").read_text(), json.loads(Path("run/run.json").read_text())
    assert '"corrections":[{"frame":20,"id":1,"other_id":2,"action":"swap"}]' in page
    assert record["archive_id"] in page and "review.html" in record["files"]


def test_its_archive_gives_the_same_results_again_and_the_uncorrected_ones():
    assert main(["correct", "run"]) == 0
    for name in ("tracks.csv", "summary.csv"):
        assert_same_table(f"run/{name}", name)
    for frame, labels in trackjax.Tracks.load(STORED / "run").labels.items():
        np.testing.assert_array_equal(tifffile.imread(f"run/masks/mask{frame:05}.tif"), labels)
    Path("none.csv").write_text("frame,id,other_id,action\n")
    assert main(["correct", "run", "none.csv", "--overwrite"]) == 0
    assert_same_table("run/tracks.csv", "tracks.uncorrected.csv")
    assert trackjax.score("run", "scene")["idf1"] > 0.99


def test_a_kill_while_its_files_are_replaced_leaves_them_its_own(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(destination, "commit", interrupt)
        assert main(["correct", "run", "--fps=5"]) == 130
    assert main(["correct", "run", "--fps=5"]) == 0
    assert pd.read_csv("run/tracks.csv")["time_s"].max() == pytest.approx(39 / 5)


def test_what_it_does_not_list_is_not_its_own():
    for name in ("masks/notes.txt", "overlay.mp4"):
        Path("run", name).write_text("mine")
        assert main(["correct", "run", "--overlay", "--overwrite"]) == 1
        assert Path("run", name).read_text() == "mine"
        Path("run", name).unlink()


def test_it_is_exported():
    assert main(["export", "run", "--to=ctc", "--out=ctc"]) == 0
    for frame, labels in trackjax.Tracks.load("run").labels.items():
        np.testing.assert_array_equal(tifffile.imread(f"ctc/mask{frame:03}.tif") > 0, labels > 0)
    assert main(["export", "run", "--to=movement", "--out=poses.csv"]) == 0
    poses, rows = pd.read_csv("poses.csv", header=[1, 2, 3]), pd.read_csv("run/tracks.csv")
    for identity, own in rows.groupby("id"):
        np.testing.assert_allclose(poses[f"id_{identity}", "centre", "x"][own["frame"]], own["cx"])


def test_correct_gives_it_the_later_tables():
    assert main(["correct", "run", "--bin_seconds=0.5", "--um_per_pixel=250"]) == 0
    tracks = trackjax.Tracks.load("run")
    assert {"contacts.csv", "immobility.csv", "occupancy.png"} < tracks.files.keys()
    earlier = pd.read_csv(STORED / "run/summary.csv")["distance_mm"]
    np.testing.assert_allclose(tracks.bins.groupby("id")["distance_um"].sum(), 1000 * earlier, 1e-5)
