"""Files that earlier releases wrote, which every later one must open. Never write them again."""

import json
import lzma
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import trackjax
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.gated.vggm import GatedVggM
from trackjax.io.banks import load_bank
from trackjax.io.weights.vggm import load_vggm
from trackjax.metrics.scoring import score

STORED = Path(__file__).parent / "stored" / "v1"


def test_a_bank():
    filters = load_bank(STORED / "bank.safetensors").filters
    np.testing.assert_array_equal(filters, np.arange(96).reshape(2, 4, 4, 3))


def test_weights(tmp_path):
    path = tmp_path / "weights.safetensors"
    path.write_bytes(lzma.decompress((STORED / "weights.safetensors.xz").read_bytes()))
    layers = jax.tree.leaves(load_vggm(path, GatedVggM()))
    assert len(layers) == 18
    for layer in layers:
        np.testing.assert_array_equal(layer.ravel(), np.arange(layer.size) % 7 / 8)


def test_runs_are_scored():
    assert score(STORED / "track-run", STORED / "scene")["hota"] == pytest.approx(0.75952, abs=1e-5)
    assert score(STORED / "follow-run", STORED / "target")["auc"] == pytest.approx(
        0.84921, abs=1e-5
    )


def test_a_run_opens_whole():
    tracks = trackjax.Tracks.load(STORED / "track-run")
    pd.testing.assert_frame_equal(
        tracks.to_dataframe(), pd.read_csv(STORED / "track-run/tracks.csv")
    )
    assert len(tracks) == tracks.info["tracks"] == 2 and not tracks.labels
    assert tracks.files == {
        "trajectories.png": (STORED / "track-run/trajectories.png").read_bytes()
    }


def test_a_later_format_is_named(tmp_path, capsys):
    record = shutil.copytree(STORED / "track-run", tmp_path / "run") / "run.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"format_version": 2}))
    with pytest.raises(InputError, match="format version 2; upgrade"):
        score(record.parent, STORED / "scene")
    assert main(["track", str(STORED / "scene"), f"--out={record.parent}"]) == 1
    assert "format version 2; upgrade" in capsys.readouterr().err


def test_a_box_given_from_0_is_scored_against_truth_from_1(tmp_path):
    run = shutil.copytree(STORED / "follow-run", tmp_path / "run")
    boxes = np.loadtxt(run / "boxes.txt", delimiter=",")
    np.savetxt(run / "boxes.txt", boxes - [1, 1, 0, 0], "%.3f", ",")
    record = json.loads((run / "run.json").read_bytes()) | {"box_origin": 0.0}
    (run / "run.json").write_text(json.dumps(record))
    assert score(run, STORED / "target")["auc"] == pytest.approx(0.84921, abs=1e-5)
