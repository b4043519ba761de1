"""Whole sweeps, mostly of a small paper preset, which compiles quickest."""

import json
import os
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import trackjax
from tests.processes import run_as_two_processes
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.filters.bank import respond
from trackjax.io.banks import load_bank
from trackjax.io.scenes import swarm_scene, write_scene
from trackjax.metrics.scoring import score
from trackjax.multi.detector import learning
from trackjax.sweeps import run, trackers
from trackjax.sweeps.folder import SweepFolder

SMALL = {"columns": 3, "rows": 3, "stride": 2, "shape_radius": 5}
VARY = {"shape_gain": "lin:0.1:0.9:5"}
FLAGS = [*(f"--set={n}={v}" for n, v in SMALL.items()), "--preset=paper", "--tune==1+1"]
FLAGS += ["--vary=shape_gain=lin:0.1:0.9:5"]
TOLERANCE = 0.02
"""Of a score from 0 to 1, as docs/guides/sweeps.md states."""
together = pytest.mark.xdist_group("sweeps")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed, name in enumerate(["=1+1", "007"]):
        write_scene(swarm_scene(4, 24, 64, seed), folder / name)
    return folder


def sweep(data, vary=VARY, out=None, **options):
    options = {"preset": "paper", "changes": SMALL, "tune": ["=1+1"]} | options
    return trackjax.sweep("track", data, vary, out, **options)


@pytest.fixture(scope="module")
def swept(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("swept")
    return sweep(data, out=out, keep=True), out


def assert_same_scores(table, expected):
    assert table[["setting", "status"]].equals(expected[["setting", "status"]])
    scores = ["hota", "idf1", "recall", "paper_recall", "paper_motp"]
    np.testing.assert_allclose(table[scores], expected[scores], atol=TOLERANCE)


@together
def test_the_table_is_tidy_and_the_best_flags_repeat_its_run(data, swept, tmp_path):
    result, out = swept
    table = pd.read_csv(out / "results.csv", dtype={"sequence": str})
    assert table.columns[:5].tolist() == ["setting", "shape_gain", "sequence", "split", "status"]
    assert table["shape_gain"].tolist() == np.repeat([0.1, 0.3, 0.5, 0.7, 0.9], 2).tolist()
    assert table["sequence"].tolist() == ["007", "'=1+1"] * 5
    assert table["split"].tolist() == ["report", "tune"] * 5
    tuning = table[table["split"] == "tune"]
    assert tuning["paper_recall_auc"].nunique() > 1
    best = tuning.loc[tuning["paper_recall_auc"].idxmax()]
    assert result.best == {"shape_gain": best["shape_gain"]}
    assert (out / "sweep.png").stat().st_size > 10_000

    flags = f"--flagfile={out}/best.flags"
    assert main(["track", str(data / "=1+1"), flags, f"--out={tmp_path}"]) == 0
    alone = score(tmp_path, data / "=1+1")
    kept = score(out / "runs" / str(best["setting"]), data)["sequences"]["=1+1"]
    for key in ("hota", "idf1", "recall", "motp"):
        assert best[key] == pytest.approx(kept[key]) == pytest.approx(alone[key], abs=0.05)


@together
def test_a_finished_sweep_is_read_back_and_never_replaced(data, swept, monkeypatch):
    result, out = swept
    monkeypatch.delattr(trackers.TrackerSweep, "run")
    pd.testing.assert_frame_equal(sweep(data, out=out, keep=True).table, result.table)
    with pytest.raises(InputError, match="finished run that differs in varied"):
        sweep(data, {"shape_gain": [0.1]}, out, keep=True)
    (out / "runs/mine").mkdir()
    with pytest.raises(InputError, match="mine already exists"):
        sweep(data, out=out, overwrite=True)
    (out / "runs/mine").rmdir()


@together
def test_an_interrupted_sweep_repeats_no_row_and_loses_none(data, swept, tmp_path, monkeypatch):
    added, add = [], SweepFolder.add

    def interrupt_the_third(self, settings, sequence, rows):
        if len(added) == 2 and added.append(None) is None:
            raise KeyboardInterrupt
        add(self, settings, sequence, rows)
        added.append([(setting, sequence) for setting in settings])

    monkeypatch.setattr(SweepFolder, "add", interrupt_the_third)
    with pytest.raises(KeyboardInterrupt):
        sweep(data, out=tmp_path, batch=3)
    assert not (tmp_path / "results.csv").exists()
    assert len(pd.read_csv(tmp_path / "results.partial.csv")) == 5
    assert not json.loads((tmp_path / "run.json").read_text())["complete"]
    with pytest.raises(InputError, match="unfinished run that differs in set"):
        sweep(data, out=tmp_path, changes=SMALL | {"shape_floor": 0.1})
    assert_same_scores(sweep(data, out=tmp_path, batch=3).table, swept[0].table)
    assert [len(batch) for batch in added if batch] == [3, 2, 3, 2]
    assert not (tmp_path / "results.partial.csv").exists()


@together
def test_a_sweep_traces_once_and_halves_batches_that_do_not_fit(data, swept, monkeypatch):
    traces, widths, run_lanes = [], [], trackers._run_lanes

    def counted(bank, image, stride):
        traces.append(None)
        return respond(bank, image, stride)

    def run_under_a_cap(runs, batch):
        widths.append(batch.width)
        return run_lanes(runs, batch._replace(most_bytes=1) if batch.width > 3 else batch)

    table = sweep(data, changes=SMALL | {"features": counted}).table
    assert len(traces) == 2  # `init` asks for the maps' shape, and `step` makes them
    assert_same_scores(table, swept[0].table)
    monkeypatch.setattr(trackers, "_run_lanes", run_under_a_cap)
    assert_same_scores(sweep(data).table, swept[0].table)
    assert widths == [5, 3, 3, 3, 3] and 1e8 < run.memory_budget() < 1e13


def command(data, out):
    return [sys.executable, "-m", "trackjax", "sweep", "track", data, *FLAGS, f"--out={out}"]


@together
def test_eight_devices_give_the_same_table(data, swept, tmp_path):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    subprocess.run(command(data, tmp_path), env=environment, check=True)
    assert_same_scores(pd.read_csv(tmp_path / "results.csv"), swept[0].table)


@together
def test_two_processes_give_the_same_table_and_only_the_first_writes(data, swept, tmp_path):
    outs = [tmp_path / "first", tmp_path / "second"]
    printed = run_as_two_processes(command(data, out) for out in outs)
    assert_same_scores(pd.read_csv(outs[0] / "results.csv"), swept[0].table)
    assert "best: shape_gain" in printed[0] and "best" not in printed[1]
    assert not outs[1].exists()


@pytest.mark.slow
def test_banks_of_several_sizes_and_seeds_equal_those_trained_alone(data, tmp_path):
    common = [str(data), "--set=steps=30", "--set=count=4", "--set=patch_size=24"]
    vary = ["--vary=size=4,6", "--vary=seed=0,1", "--vary=input_variance=0.1,0.2"]
    assert main(["sweep", "learn-filters", *common, *vary, f"--out={tmp_path}/s"]) == 0
    table = pd.read_csv(tmp_path / "s/results.csv")
    assert table["reconstruction_error"].nunique() > 5
    best = table.groupby(["size", "input_variance"])["reconstruction_error"].mean().idxmin()
    row = table.set_index(["size", "input_variance", "seed"]).loc[(*best, 1)]
    flags = [f"--flagfile={tmp_path}/s/best.flags", "--seed=1", f"--out={tmp_path}/alone.bank"]
    assert main(["learn-filters", str(data), *flags]) == 0
    banks = [tmp_path / "alone.bank", tmp_path / f"s/runs/{row['setting']}/bank.safetensors"]
    np.testing.assert_allclose(*(load_bank(path).filters for path in banks), atol=1e-3)


def test_the_trackers_settings_share_one_detector(data, quick_learning, monkeypatch):
    learn = mock.Mock(wraps=learning.learn)
    monkeypatch.setattr(learning, "learn", learn)
    vary = {"birth_score": [0.2, 1.0], "smoothing": [0, 0.1]}
    table = trackjax.sweep("track", data / "007", vary).table
    assert learn.call_count == 1 and (table["status"] == "ok").all()
    assert (table["recall"] > 0.5).tolist() == [True, True, False, False]


@pytest.mark.slow
def test_the_default_preset_scores_as_its_single_runs_do(shared_data, tmp_path):
    flies, detector = shared_data / "mot/flies-3", tmp_path / "detector.safetensors"
    assert main(["track", str(flies), f"--out={tmp_path}"]) == 0
    vary = [{"gate": [2.3]}, {"vote_reach": [0.4]}, {"smoothing": [0]}]
    table = trackjax.sweep("track", flies, vary, detector=detector).table
    assert table["gate"].tolist() == [2.3, 2.6, 2.6] and table["hota"].nunique() == 3
    for row, (name, (value,)) in enumerate(change.popitem() for change in vary):
        tracks = trackjax.track(flies, changes={name: value}, detector=detector)
        alone = trackjax.score(tracks, flies)
        for key in ("mota", "recall", "motp"):
            assert table.loc[row, key] == pytest.approx(alone[key], abs=0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "nothing to sweep"),
        (["--vary=gaet=1,2"], "unknown setting 'gaet'; near ones: gate"),
        (["--vary=gate"], "--vary takes NAME=VALUE"),
        (["--vary=gate=1,2", "--vary=gate=3"], "twice"),
        (["--vary=gate=1,2", "--set=gate=3"], "gate is both set and varied"),
        (["--vary=filters=crbm4", "--filters=crbm8"], "filters is both set and varied"),
        (["--vary=certainty=0.5,2"], "certainty must be from"),
        (["--vary=filters=crbm4,crbm5"], "crbm5: no such file"),
        (["--vary=gate=1,2", "--weights=w"], "--weights is not a flag of track"),
        (["--vary=gate=1,2", "--tune=008"], "cannot tune on '008'"),
        (["--vary=gate=1,2", "--metric=auc"], "unknown metric"),
        (["--vary=gate=1,2", "--frames=90:"], "select nothing"),
        (["--vary=gate=lin:1:2", "--random=10001"], "limit of 10,000"),
    ],
)
def test_mistakes_are_refused_before_any_work(data, tmp_path, capsys, flags, message):
    assert main(["sweep", "track", str(data), *flags, f"--out={tmp_path}/out"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_truth_that_cannot_be_scored_is_refused_before_any_work(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    (copy / "007/gt/gt.txt").write_text("1,1,oops\n")
    with pytest.raises(InputError, match=r"gt\.txt"):
        sweep(copy, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
