import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from ctc_metrics import validate_sequence
from numpy.testing import assert_allclose, assert_array_equal

import trackjax
from tests import arena
from trackjax.analysis.exports import napari_layers, write_ctc
from trackjax.analysis.labels import LabelImages
from trackjax.cli.main import main
from trackjax.io.destination import LEDGER

pytestmark = pytest.mark.xdist_group("arena")
STORED = Path(__file__).parents[1] / "stored/v1/track-run"
# In a process of its own, since importing movement takes over warnings and starts a log at home.
LOAD = """
import numpy, movement.io
for name in ("new", "old"):
    poses = movement.io.load_dataset(f"{name}.csv", "DeepLabCut", fps=25)
    numpy.savez(name, position=poses.position.values, time=poses.time.values,
                individuals=poses.individuals.values, keypoints=poses.keypoints.values)
"""


def test_movement_loads_the_same_positions(run, tmp_path):
    shutil.copytree(STORED, "first")
    assert main(["export", "run", "--to=movement", "--out=new.csv"]) == 0
    assert main(["export", "first", "--to=movement", "--out=old.csv"]) == 0
    subprocess.run(
        [sys.executable, "-c", LOAD], env=os.environ | {"HOME": str(tmp_path)}, check=True
    )
    for name, folder in [("old", "first"), ("new", "run")]:
        poses, rows = np.load(f"{name}.npz"), pd.read_csv(f"{folder}/tracks.csv")
        assert poses["individuals"].tolist() == [f"id_{n}" for n in np.unique(rows["id"])]
        found = poses["position"][rows["frame"], :, :, rows["id"] - 1]
        assert_array_equal(found[..., 0], rows[["cx", "cy"]])
        assert_allclose(poses["time"][rows["frame"]], rows["time_s"], atol=1e-6)
        assert np.isfinite(poses["position"][:, 0, 0]).sum() == len(rows)
    assert poses["keypoints"].tolist() == ["centre", "head", "tail"]
    body = (found[..., 1] - found[..., 2]) @ [1, 1j]
    assert_allclose(
        body, rows["length_px"] * np.exp(1j * np.radians(rows["heading_deg"])), atol=0.01
    )


def test_the_challenge_s_validator_accepts_the_corrected_masks(run):
    assert main(["correct", "run", "mends.csv"]) == 0
    assert main(["export", "run", "--to=ctc", "--out=01_RES"]) == 0
    assert validate_sequence("01_RES", threads=1) == {"Valid": 1}
    last = arena.COUNT - 1  # a track with a gap goes on as its own daughter
    expected = [
        [1, 0, last, 0],
        [2, 0, last, 0],
        [3, 0, arena.BREAK - 2, 0],
        [4, arena.BREAK, last, 3],
    ]
    assert np.loadtxt("01_RES/res_track.txt").tolist() == expected
    for row in pd.read_csv("run/tracks.csv").query("~filled").itertuples():
        label = row.id + (row.id == 3 and row.frame >= arena.BREAK)
        pixels = np.argwhere(tifffile.imread(f"01_RES/mask{row.frame:03}.tif") == label)
        assert_allclose(pixels.mean(0) + 0.5, (row.cy, row.cx), atol=0.3)


def test_a_division_is_exported_as_one(tmp_path):
    images = np.uint16([[[0, 5, 0]], [[0, 0, 0]], [[8, 0, 9]]])
    write_ctc(tmp_path, lambda: [(n, images[n].copy) for n in range(3)], {8: 5, 9: 5})
    assert np.loadtxt(tmp_path / "res_track.txt").tolist() == [
        [1, 0, 0, 0],
        [2, 2, 2, 1],
        [3, 2, 2, 1],
    ]


def test_an_export_replaces_only_another_and_only_when_asked(run):
    export = ["export", "run", "--to=ctc", "--out=out"]
    assert [main(export), main(export), main([*export, "--overwrite"])] == [0, 1, 0]
    Path("out/notes.txt").write_text("mine")
    assert main([*export, "--overwrite"]) == 1 and Path("out/notes.txt").exists()
    assert main(["export", "run", "--to=movement", "--out=run/tracks.csv", "--overwrite"]) == 1


def test_an_export_leaves_hidden_files_and_removes_its_own_old_masks(run, tracked, monkeypatch):
    Path("out/.git").mkdir(parents=True)
    Path("out/.git/HEAD").write_text("mine")
    assert main(["export", "run", "--to=ctc", "--out=out"]) == 0
    trackjax.track(tracked / "scene", preset="told", frames=slice(5)).save("short")
    monkeypatch.chdir("out")
    assert main(["export", "../short", "--to=ctc", "--out=.", "--overwrite"]) == 0
    assert len(list(Path().glob("mask*"))) == 5 and Path(".git/HEAD").read_text() == "mine"


@pytest.mark.parametrize(
    ("layout", "out", "file"), [("ctc", "out", "out/mask003.tif"), ("movement", "a.csv", "a.csv")]
)
def test_an_export_keeps_an_edited_file_and_a_stranger_s(run, layout, out, file, capsys):
    export = ["export", "run", f"--to={layout}", f"--out={out}", "--overwrite"]
    ledger = Path(file).with_name(LEDGER)
    assert main(export) == 0
    ledger.unlink()  # as 0.3.0 left it
    assert main(export) == 0
    Path(file).write_text("mine")
    assert main(export) == 1 and "not as trackjax left it" in capsys.readouterr().err
    ledger.unlink()
    assert main(export) == 1 and "no record of writing it" in capsys.readouterr().err
    assert Path(file).read_text() == "mine"


def test_an_export_never_takes_the_place_of_another_run(run):
    shutil.copytree(run, "other")
    assert main(["export", "run", "--to=ctc", "--out=other", "--overwrite"]) == 1
    assert len(trackjax.Tracks.load("other")) > 0


def test_napari_s_layers_lie_on_each_other_and_make_no_image_unasked(run, final_rows):
    (stack, _, first), (data, _, second) = trackjax.Tracks.load(run).to_napari()
    assert (first, second, stack.shape) == (
        "labels",
        "tracks",
        (arena.COUNT, arena.SIDE, arena.SIDE),
    )
    for identity, frame, y, x in data[::20]:
        assert_allclose(np.argwhere(stack[int(frame)] == identity).mean(0), (y, x), atol=0.3)
    assert_array_equal(stack[2:4, 30:50], np.asarray(stack)[2:4, 30:50])

    labels = LabelImages({4: lambda: np.ones((2, 3)), 6: None}.items())
    rows = final_rows({1: {4: 0}, 2: {6: 0}}, parent=lambda rows: rows["id"] - 1)
    (stack, placed, _), (_, keywords, _) = napari_layers(rows, labels, range(4, 7, 2))
    assert (stack[0].sum(), placed["scale"][0], placed["translate"][0]) == (6, 2, 4)
    assert keywords["graph"] == {2: [1]}
