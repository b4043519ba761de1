"""The runner, run folders and sweeps, through trackers that are defined here."""

import dataclasses
import functools
import json
import os
import shutil
import subprocess
import sys
import threading
from typing import NamedTuple

import chex
import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import trackjax
from trackjax import settings, tracker
from trackjax.cli.main import main
from trackjax.errors import InputError, Unworkable
from trackjax.interface import Options, confirmed
from trackjax.io.frames import open_frames
from trackjax.io.runs import run_folder
from trackjax.io.runs.encoding import write_video
from trackjax.io.runs.results import append_mot
from trackjax.runner import record
from trackjax.runner.setup import load

# The toy: a slot for each colour channel, whose box moves towards that channel's bright pixels.


def brightness(image):
    return image / 255


@dataclasses.dataclass(frozen=True)
class Spec:
    side: int = 16
    features: object = brightness


class Hparams(NamedTuple):
    gain: float = 1.0


def init(spec, hparams, weights, key, frame, start):
    return jnp.zeros((3, 2))


def update(spec, hparams, weights, centres, frame):
    bright = spec.features(frame.image) > 0.5
    y, x = jnp.indices(bright.shape[:2]) + 0.5
    area = bright.sum((0, 1))
    measured = jnp.einsum("ayx,yxc->ca", jnp.stack([x, y]), bright) / jnp.maximum(area, 1)[:, None]
    centres += jnp.where(frame.index == 0, 1, hparams.gain) * (measured - centres)
    box = jnp.c_[centres, jnp.full((3, 2), spec.side), jnp.zeros(3)]
    labels = (bright * jnp.arange(1, 4)).max(-1)
    return centres, tracker.Output(box, jnp.ones(3), area > 0, jnp.arange(1, 4), labels=labels)


TOY = tracker.Tracker("track", "toy", Spec(), Hparams(), init, update)

COUNT = 40
TRUTH = pd.DataFrame(
    [(f, n + 1, 12 + 2 * f, 14 + 30 * n) for f in range(COUNT) for n in range(2)],
    columns=["frame", "id", "cx", "cy"],
).assign(width=16, height=16, angle_deg=0, confidence=1)
DISCS = np.zeros((COUNT, 60, 104), np.uint8)
for row in TRUTH.itertuples():
    y, x = np.indices(DISCS.shape[1:]) + 0.5
    DISCS[row.frame][np.hypot(x - row.cx, y - row.cy) < 8] = row.id
VIDEO = (DISCS[..., None] == [1, 2, 3]).astype(np.uint8) * 255


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    from trackjax import presets

    monkeypatch.setattr(presets, "TRACKERS", dict(presets.TRACKERS))
    monkeypatch.setattr(record, "CHECKPOINT_SECONDS", 0)
    tracker.register(TOY)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy") / "discs"
    for name in ("img1", "gt"):
        (folder / name).mkdir(parents=True)
    for index, image in enumerate(VIDEO, 1):
        cv2.imwrite(str(folder / f"img1/{index:06}.png"), image[..., ::-1])
    append_mot(folder / "gt/gt.txt", TRUTH)
    return folder


def variant(**fields):
    names = fields.keys() & vars(TOY.runtime).keys()
    runtime = tracker.Runtime(**{name: fields.pop(name) for name in names})
    tracker.register(dataclasses.replace(TOY, runtime=runtime, **fields))


def run(out, video=VIDEO, fail=(None, None), outputs=(), **options):
    """Tracks into a folder, with an error raised in place of one frame."""

    class Video(list):
        def __getitem__(self, index):
            if index == fail[0] and reading:
                raise fail[1]
            return super().__getitem__(index)

    reading = False
    source = open_frames(Video(video), 10)
    source.fingerprint = lambda: str(video[0].argmax())
    reading, setup = True, load(Options.of("track", preset="toy", **options))
    return record.record_run(out, setup, source, {"sequence": "a"}, record.Outputs(**dict(outputs)))


def assert_true(rows, count=COUNT):
    rows = rows if isinstance(rows, pd.DataFrame) else pd.read_csv(rows)
    names = ["frame", "id", "cx", "cy"]
    assert_allclose(rows[names], TRUTH[names][: 2 * count], atol=0.01)


def assert_outlined(labels, expected):
    for identity in (1, 2):
        mine, true = labels == identity, expected == identity
        assert (mine & true).sum() / (mine | true).sum() > 0.85


@pytest.mark.parametrize("chunk_size", [None, 1, 7])
def test_it_streams_and_is_scored(scene, chunk_size):
    tracks = trackjax.track(iter(VIDEO), chunk_size, preset="toy", fps=10)
    assert_true(tracks.to_dataframe())
    assert tracks.to_dataframe()["time_s"].iloc[-1] == pytest.approx(3.9)
    assert trackjax.score(tracks, scene)["hota"] == pytest.approx(1)
    assert_array_equal(list(tracks.labels.values()), DISCS)


def test_it_runs_live_and_in_the_pure_form():
    assert_true(pd.concat(trackjax.track_live(iter(VIDEO), preset="toy")))
    preset = tracker.load_preset("toy", {"gain": 0.5})
    frames = tracker.read_frames(tracker.calibrate(*preset, VIDEO), VIDEO, slice(3))
    frames = frames._replace(valid=np.array([True, True, False]))
    state = tracker.init(*preset, None, None)

    def last_x(gain):
        return tracker.rollout(preset.spec, Hparams(gain), (), state, frames)[0][0, 0]

    assert jax.value_and_grad(last_x)(0.5) == pytest.approx((13, 2))
    assert tracker.rollout(*preset, state, frames)[1].seen.sum(1).tolist() == [2, 2, 0]


ABANDONED = """import trackjax
from tests.runner import test_toy
trackjax.tracker.register(test_toy.TOY)
live = trackjax.track_live(iter(test_toy.VIDEO), preset="toy")
print(len(next(live)))"""


@pytest.mark.slow
def test_a_live_run_that_is_abandoned_ends_in_silence():
    ended = subprocess.run([sys.executable, "-c", ABANDONED], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("2\n", "")


def test_the_commands_run_it_and_sweep_it(scene, tmp_path):
    assert main(["track", str(scene), "--preset=toy", f"--out={tmp_path}/run"]) == 0
    assert trackjax.score(tmp_path / "run", scene)["idf1"] == 1
    flags = ["--preset=toy", "--vary=gain=0.3,1", "--vary=side=10,16", f"--out={tmp_path}/sweep"]
    assert main(["sweep", "track", str(scene), *flags]) == 0
    assert pd.read_csv(tmp_path / "sweep/results.csv")["hota"].nunique() == 4
    best = (tmp_path / "sweep/best.flags").read_text().split()
    assert best == ["--preset=toy", "--set=gain=1.0", "--set=side=16"]


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path):
    masks = {"save_masks": True}
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, fail=(35, KeyboardInterrupt), outputs=masks)
    assert not list(tmp_path.glob("[!.]*"))
    for name in ("rows.npy", "labels.npy"):
        with (tmp_path / ".trackjax-work" / name).open("ab") as log:
            log.write(b"half a chunk")
    with pytest.raises(InputError, match="unfinished run that differs in settings"):
        run(tmp_path, changes={"gain": 0.5})
    spoiled = VIDEO.copy()
    spoiled[9, :, :, 0] = 0  # which is tracked already
    assert run(tmp_path, spoiled, outputs=masks)["complete"]
    assert_true(tmp_path / "tracks.csv")
    assert_array_equal(list(trackjax.Tracks.load(tmp_path).labels.values()), DISCS)


def test_work_that_other_code_began_is_done_again(tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, fail=(35, KeyboardInterrupt))
    monkeypatch.setattr(run_folder, "CODE", "edited")
    spoiled = VIDEO.copy()
    spoiled[9, :, :, 0] = 0
    run(tmp_path, spoiled)
    assert len(pd.read_csv(tmp_path / "tracks.csv")) == len(TRUTH) - 1


def test_an_edited_function_is_never_taken_for_the_old_one(scene, tmp_path):
    def define(source):
        exec(f"def level(): return {source}\ndef mine(image): return image / level()", names := {})
        return {"features": functools.wraps(trackjax.make_frame)(names["mine"])}

    def sweep(changes):
        options = {"preset": "toy", "changes": changes}
        return trackjax.sweep("track", scene, {"gain": [1]}, tmp_path / "sweep", **options)

    for _ in range(2):
        assert sweep(define(255)).table["hota"].item() == pytest.approx(1)
        run(tmp_path / "run", changes=define(255))
    with pytest.raises(InputError, match="differs in trials"):
        sweep(define(999))
    with pytest.raises(InputError, match="differs in stages"):
        run(tmp_path / "run", changes=define(999))
    assert not trackjax.track(VIDEO, preset="toy", changes=define(999))


def test_rows_before_a_bad_frame_are_kept_and_marked(tmp_path):
    with pytest.raises(InputError, match="frame 20"):
        run(tmp_path, fail=(20, InputError("frame 20 is damaged")), outputs={"save_masks": True})
    assert_true(tmp_path / "tracks.partial.csv", 20)
    assert not (tmp_path / "tracks.csv").exists()
    with pytest.raises(InputError, match="no finished `track` run"):
        trackjax.Tracks.load(tmp_path)
    files = run(tmp_path)["files"]
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == sorted(files)
    assert "partial" not in str(files)


def test_a_finished_run_is_replaced_only_when_asked_and_on_success(tmp_path):
    run(tmp_path)
    assert run(tmp_path)["skipped"]
    for other in ({"changes": {"side": 2}}, {"video": VIDEO[::-1]}, {"frames": slice(9)}):
        with pytest.raises(InputError, match="--overwrite"):
            run(tmp_path, **other)
    overwrite = {"overwrite": True}
    with pytest.raises(InputError, match="damaged"):
        run(tmp_path, fail=(20, InputError("damaged")), outputs=overwrite)
    assert_true(tmp_path / "tracks.csv")
    (tmp_path / "notes.txt").write_text("mine")
    run(tmp_path, frames=slice(9), outputs=overwrite)
    assert_true(tmp_path / "tracks.csv", 9)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["tracks.csv", "run.json", "overlay.mp4", "masks"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_someone_elses_file_is_left_alone(tmp_path, name, overwrite):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        run(tmp_path, outputs={"overlay": True, "save_masks": True, "overwrite": overwrite})
    assert (tmp_path / name).read_text() == "mine"


def test_a_run_never_replaces_its_input(scene, tmp_path, capsys):
    flags = ["--preset=toy", f"--out={tmp_path}", "--overlay", "--save_masks", "--overwrite"]
    assert main(["track", str(scene), *flags]) == 0
    for name in ("overlay.mp4", "masks"):
        assert main(["track", str(tmp_path / name), *flags]) == 1
        assert "is an input" in capsys.readouterr().err


def test_a_sweep_keeps_what_was_edited_in_it(scene, tmp_path):
    def sweep():
        return trackjax.sweep("track", scene, {"gain": [1]}, tmp_path, **options)

    options = {"preset": "toy", "keep": True, "overwrite": True}
    sweep()
    sweep()
    (notes := tmp_path / "runs/0/discs/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt already exists"):
        sweep()
    assert notes.read_text() == "mine"


def test_a_second_writer_is_refused(tmp_path):
    first = run_folder.RunFolder(tmp_path, {"command": "track"}, [], False)
    with first, pytest.raises(InputError, match="another"):
        run(tmp_path)


def test_motchallenge_rows_count_from_one(tmp_path):
    box = {"cx": 3.0, "cy": 20.0, "width": 10.0, "height": 30.0, "angle_deg": 0.0}
    append_mot(tmp_path / "t.txt", pd.DataFrame([{"frame": 0, "id": 4, **box, "confidence": 0.5}]))
    assert (tmp_path / "t.txt").read_text() == "1,4,-1.0,6.0,10.0,30.0,0.5,-1,-1,-1\n"


@dataclasses.dataclass(frozen=True)
class AutoSpec(Spec):
    side: int = settings.auto(int)


class Calls(list):
    """A log that is no part of the fingerprint of a function that writes to it."""

    def __iter__(self):
        return iter(())


@pytest.fixture
def calibrations():
    calls = Calls()

    def calibrate(spec, hparams, weights, source, options, kept):
        calls.append((spec.side, hparams.gain, options.own.get("hint"), dict(kept)))
        if spec.side == 3:
            raise Unworkable("too small")
        spec = settings.resolve(spec, side=16)
        return tracker.Calibration(spec, facts={"seed": options.seed}, files={"model.bin": b"1"})

    variant(spec=AutoSpec(), calibrate=calibrate, calibrated_by=("side",), options={"hint": float})
    return calls


def test_calibration_is_kept_for_a_resumed_run_and_recorded_as_used(tmp_path, calibrations):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, fail=(0, KeyboardInterrupt), hint=2.0)
    made = run(tmp_path, hint=2.0)
    assert [call[-1] for call in calibrations[:]] == [{}, {"model.bin": b"1"}]
    assert (made["settings"]["side"], made["automatic"], made["hint"]) == (16, ["side"], 2)
    assert (tmp_path / "model.bin").read_bytes() == b"1" and made["calibration"] == {"seed": 0}
    assert run(tmp_path, hint=2.0)["skipped"]
    with pytest.raises(InputError, match="differs in hint"):
        run(tmp_path)
    forced = run(tmp_path / "forced", changes={"side": 7})
    assert (forced["settings"]["side"], forced["automatic"]) == (7, [])
    with pytest.raises(InputError, match="differs in settings"):
        run(tmp_path / "forced", changes={"side": "auto"})


def test_a_sweep_shares_calibrations_and_a_failed_setting_spoils_no_other(scene, calibrations):
    vary = [{"side": ["auto", 3], "gain": [1, 0.5, 1e9]}, {"hint": [1, 2]}]
    table = trackjax.sweep("track", scene, vary, preset="toy").table
    assert table["status"].tolist() == ["ok", "ok", "diverged", *["too small"] * 3, "ok", "ok"]
    assert table["hota"][0] == pytest.approx(1) and table["hota"][1] < 0.9
    called = [("auto", 1, None), ("auto", 1, 1), ("auto", 1, 2), (3, 1, None)]
    assert [call[:3] for call in calibrations[:]] == called


class State(NamedTuple):
    view: jax.Array
    centres: jax.Array


def test_a_state_grows_and_an_observer_keeps_its_own_across_a_resume(scene, tmp_path):
    def observe(spec, hparams, weights, count, frame):
        return count + 1, (frame, count)

    def limited(spec, hparams, weights, state, evidence):
        (frame, count), slots = evidence, len(state.centres)
        centres, output = update(spec, hparams, (), jnp.resize(state.centres, (3, 2)), frame)
        output = jax.tree.map(lambda leaf: leaf[:slots], output._replace(labels=None))
        output = output._replace(confidence=output.confidence * count / 100, full=slots < 2)
        return state._replace(centres=centres[:slots]), output

    variant(
        init=lambda *_: State(jnp.int32(0), jnp.zeros((1, 2))),
        observe=observe,
        update=limited,
        enlarge=lambda state: state._replace(centres=jnp.tile(state.centres, (2, 1))),
    )
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, fail=(35, KeyboardInterrupt))
    run(tmp_path)
    assert_true(rows := pd.read_csv(tmp_path / "tracks.csv"))
    assert_allclose(rows["confidence"], rows["frame"] / 100)
    table = trackjax.sweep("track", scene, {"gain": [1, 0.5]}, preset="toy").table
    assert table["tracks"].tolist() == [2, 2] and table["hota"][0] == pytest.approx(1)
    with pytest.raises(InputError, match="gives no masks"):
        run(tmp_path / "masks", outputs={"save_masks": True})


def swap(raw, linking, calibration, options):
    """Swaps the identities, and drops frame 5."""
    blocks = (confirmed(rows.assign(id=-rows["id"] % 3)).query("frame != 5") for rows in raw)
    return tracker.Linked(blocks, files={"notes.csv": pd.DataFrame({"text": ["=1+1"]})})


SWAPPED = (3 - DISCS) % 3 * (np.arange(COUNT) != 5)[:, None, None]


def test_masks_take_the_final_identities_and_the_sources_size(tmp_path):
    padded = functools.partial(np.pad, pad_width=[(0, 10), (0, 4), (0, 0)])
    variant(link=swap, calibrate=lambda *_: tracker.Calibration(scale=0.5, prepare=padded))
    run(tmp_path, frames=slice(1, None, 2), outputs={"save_masks": True, "overlay": True})
    paths = sorted((tmp_path / "masks").iterdir())
    assert [path.name for path in paths] == [f"mask{n:05}.tif" for n in range(1, COUNT, 2)]
    first = tifffile.imread(paths[0])
    assert first.dtype == np.uint16 and not tifffile.imread(paths[2]).any()
    assert_outlined(first, SWAPPED[1])
    drawn = next(open_frames(tmp_path / "overlay.mp4").read()).image
    ink = np.abs(drawn.astype(int) - VIDEO[1]).max(-1)
    assert ink[51, 21] < 70 < ink[44, 21]  # no box's corner, but an outline


def test_a_users_own_masks_come_back_unchanged_and_are_saved_and_loaded(tmp_path):
    def labelled(spec, hparams, weights, state, frame):
        state, output = update(spec, hparams, weights, state, frame)
        return state, output._replace(info={"label": frame.extras}, mask=jnp.ones((3, 2, 2)))

    given = tracker.Calibration(
        scale=0.5,
        extras=lambda frame: np.arange(1, 4) * (1000 * frame + 1),
        source_labels=lambda frame: DISCS[frame].astype(int) * (1000 * frame + 1),
    )
    variant(update=labelled, link=swap, calibrate=lambda *_: given)
    tracks = trackjax.track(VIDEO, preset="toy", frames=slice(2, None), fps=10, pixels_per_mm=2)
    tracks.save(tmp_path)
    loaded = trackjax.Tracks.load(tmp_path)
    for each in (tracks, loaded):
        assert list(each.labels) == list(range(2, COUNT))
        assert_array_equal(list(each.labels.values()), SWAPPED[2:])
    for get in (trackjax.Tracks.to_dataframe, lambda t: t.summary, lambda t: t.files["notes.csv"]):
        pd.testing.assert_frame_equal(get(loaded), get(tracks), check_dtype=False)
    chex.assert_trees_all_equal(loaded.masks, tracks.masks)
    assert json.loads(json.dumps(tracks.info)).items() <= loaded.info.items()
    with pytest.raises(InputError, match="--overwrite"):
        trackjax.track(VIDEO[:3], preset="toy").save(tmp_path)


@pytest.fixture
def data_set(tmp_path):
    (tmp_path / "set").mkdir()
    for name in "abcd":
        write_video(tmp_path / f"set/{name}.mp4", iter(VIDEO), 10)
    return ["track", str(tmp_path / "set"), "--preset=toy", f"--out={tmp_path}/out"]


def finished_runs(folder):
    records = sorted(folder.glob("out/*/run.json"))
    return "".join(path.parent.name for path in records if json.loads(path.read_text())["complete"])


@pytest.mark.parametrize("at_once", [1, 2])
def test_damaged_videos_do_not_stop_the_others(data_set, tmp_path, capsys, monkeypatch, at_once):
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: 2)
    variant(at_once=at_once)
    for name in "ac":
        (tmp_path / f"set/{name}.mp4").write_bytes(b"junk")
    assert main(data_set) == 1
    assert capsys.readouterr().err.splitlines()[-1] == "trackjax: 2 of 4 sequences failed: a, c"
    assert finished_runs(tmp_path) == "bd"


def test_an_edited_summary_of_a_data_set_is_kept(data_set, tmp_path, capsys):
    assert main(data_set) == 0
    summary = tmp_path / "out/summary.csv"
    summary.write_text(edited := summary.read_text().replace("\n", ",treated\n"))
    for command in ([*data_set, "--overwrite"], ["correct", f"{tmp_path}/out/a", "--fps=5"]):
        assert main(command) == 1 and summary.read_text() == edited
        assert "summary.csv already exists" in capsys.readouterr().err
    summary.rename(tmp_path / "mine.csv")
    assert main(data_set) == 0 and len(pd.read_csv(summary)) == 8


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_in_latin_1_are_read_as_such(scene, tmp_path, capsys):
    name = os.fsdecode("caf\xe9".encode("latin-1"))
    videos, out = tmp_path / "videos", tmp_path / name
    for each in ("a", name, "z"):
        shutil.copytree(scene, videos / each)
    assert main(["track", str(videos), "--preset=toy", f"--out={out}", "--overlay"]) == 0
    assert "caf\xe9: 2 tracks" in capsys.readouterr().out
    assert set(pd.read_csv(out / "summary.csv")["sequence"]) == {"a", "caf\xe9", "z"}
    assert main(["review", str(out / "caf\xe9")]) == main(["correct", str(out), "--fps=5"]) == 0
    assert main(["score", str(out), str(videos), f"--out={tmp_path}/report"]) == 0
    scores = pd.read_csv(tmp_path / "report/scores.csv").set_index(["tracker", "sequence"])
    assert scores.loc[("caf\xe9", "caf\xe9"), "idf1"] == 1
    swept = trackjax.sweep("track", videos / name, {"gain": [1]}, out / "sweep", preset="toy")
    assert swept.table["sequence"].tolist() == ["caf\xe9"]


def test_an_interruption_stops_the_videos_that_run_beside_it(data_set, tmp_path, monkeypatch):
    def add(run, *_):
        if run.source.files[0].stem == "a":
            assert begun.wait(60)
            raise KeyboardInterrupt
        begun.set()
        assert events[0].wait(60)

    def note_event(*given):
        events.append(given[-1])
        return scan(*given)

    begun, events, scan = threading.Event(), [], record._scan
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: 2)
    with monkeypatch.context() as patch:
        patch.setattr(record, "_scan", note_event)
        patch.setattr(record.Run, "add", add)
        variant(at_once=2)
        assert (main(data_set), finished_runs(tmp_path)) == (130, "")
    assert (main(data_set), finished_runs(tmp_path)) == (0, "abcd")


def test_a_job_s_tasks_share_a_data_set_out(data_set, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "3")
    for task, expected in enumerate(["ad", "abd", "abcd"]):
        monkeypatch.setenv("SLURM_PROCID", str(task))
        assert (main(data_set), finished_runs(tmp_path)) == (0, expected)


@pytest.mark.parametrize("name", ["checkpoint.npz", "rows.npy", "labels.npy"])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:60] + bytes(9) + data[69:]]
)
def test_a_damaged_checkpoint_is_named_and_can_be_overwritten(tmp_path, name, damage):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, fail=(35, KeyboardInterrupt))
    path = tmp_path / ".trackjax-work" / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="is damaged; pass --overwrite"):
        run(tmp_path)
    run(tmp_path, outputs={"overwrite": True})
    assert_true(tmp_path / "tracks.csv")


def test_opencv_running_out_of_memory_gives_one_line(data_set, monkeypatch, capsys):
    monkeypatch.setattr(record, "calibrate", lambda *_: cv2.resize(VIDEO[0], (2**30, 2**28)))
    assert main(data_set) == 1
    assert capsys.readouterr().err.startswith("trackjax: out of memory")


def test_its_masks_are_scored_as_cells(tmp_path):
    pytest.importorskip("ctc_metrics")
    (truth := tmp_path / "01_GT/TRA").mkdir(parents=True)
    (truth / "man_track.txt").write_text(f"1 0 {COUNT - 1} 0\n2 0 {COUNT - 1} 0\n")
    for index, image in enumerate(DISCS):
        tifffile.imwrite(truth / f"man_track{index:03}.tif", image)
    run(tmp_path / "run", outputs={"save_masks": True}, frames=slice(5, None, 2))
    for result in (tmp_path / "run", trackjax.track(VIDEO, preset="toy")):
        assert trackjax.score(result, truth)["tra"] == 1


def test_a_variant_changes_one_stage_and_leaves_its_base_alone():
    def shifted(*arguments):
        state, output = update(*arguments)
        return state, output._replace(box=output.box.at[:, 0].add(3))

    tracker.variant("shifted", "toy", update=shifted)
    step, frame = jax.jit(tracker.step, static_argnums=0), trackjax.make_frame(VIDEO[0])
    for name, shift in [("toy", 0), ("shifted", 3), ("toy", 0)]:
        preset = tracker.load_preset(name, {"side": 10})
        assert step(*preset, jnp.zeros((3, 2)), frame)[1].box[0, 0] == 12 + shift
        rows = trackjax.track(VIDEO, preset=name).to_dataframe()
        assert_true(rows.assign(cx=rows["cx"] - shift))
    with pytest.raises(InputError, match="a tracker has no 'updat'"):
        tracker.variant("other", "toy", updat=shifted)
    with pytest.raises(InputError, match="a name of its own"):
        tracker.variant("toy", "toy", update=shifted)
