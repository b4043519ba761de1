"""What an input states reaches the results, and a run knows its input."""

import signal
import threading

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose

import trackjax
from tests.runner.test_toy import COUNT, VIDEO, registered  # noqa: F401 - a fixture
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.io.destination import LEDGER
from trackjax.io.frames import open_frames
from trackjax.io.runs.encoding import write_video
from trackjax.io.runs.results import tidy

CHANNELS = np.moveaxis(VIDEO[..., :2], -1, 1)


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def track(*arguments, out="run"):
    return main(["track", *arguments, "--preset=toy", f"--out={out}"])


def write_stack(resolution=(2, 2)):
    stated = {"axes": "TCYX", "finterval": 5, "tunit": "min", "unit": "um"}
    tifffile.imwrite("a.tif", CHANNELS, imagej=True, metadata=stated, resolution=resolution)


@pytest.mark.parametrize(
    ("resolution", "given", "interval", "um", "aspect"),
    [
        ((2, 2), {}, 300, 0.5, 1),
        ((1.5, 2), {}, 300, 0.5, 4 / 3),
        ((2, 2), {"frame_interval": 3600, "um_per_pixel": 0.01}, 3600, 0.01, 1),
        ((1.5, 2), {"fps": 10, "pixels_per_mm": 4}, 0.1, 250, 4 / 3),
    ],
)
def test_times_and_millimetres(resolution, given, interval, um, aspect):
    write_stack(resolution)
    flags = [f"--{name}={value}" for name, value in given.items()]
    assert track("a.tif", "--channel=1", "--overlay", *flags) == 0
    rows, summary = pd.read_csv("run/tracks.csv"), pd.read_csv("run/summary.csv")
    assert_allclose(rows["cy"], 44)
    assert_allclose(rows["time_s"], rows["frame"] * interval)
    assert_allclose(rows["cx_mm"], (12 + 2 * rows["frame"]) * aspect * um / 1000, 1e-3)
    assert_allclose(rows[["cy_mm", "height_mm"]].mean(), np.array([44, 16]) * um / 1000)
    speed = 78 * aspect * um / 1000 / (interval * (COUNT - 1))
    assert_allclose(summary["speed_mm_s"], speed, 1e-5)
    overlay = open_frames("run/overlay.mp4")
    assert (overlay.fps, overlay.pixel_aspect) == pytest.approx((given.get("fps", 25), aspect))
    tracks = trackjax.track("a.tif", preset="toy", channel=1, **given)
    assert_allclose(tracks.to_dataframe(), rows)
    assert_allclose(tracks.summary["speed_mm_s"], speed, 1e-5)


def test_a_turned_box_in_wide_pixels():
    box = {"cx": 3, "cy": 3, "width": 4, "height": 2, "angle_deg": [0, 90], "confidence": 1}
    rows = tidy(pd.DataFrame({"frame": 0, "time_s": 0, "id": 1, **box}), 1, pixel_aspect=2)
    assert rows.filter(like="_mm").to_numpy().tolist() == [[6, 3, 8, 2], [6, 3, 4, 4]]


def test_a_sweep_reads_the_channel_and_the_scale(tmp_path):
    write_stack()
    trackjax.sweep("track", "a.tif", {"gain": [1.0]}, "sweep", preset="toy", channel=1)
    (path,) = tmp_path.glob("sweep/runs/**/tracks.csv")
    assert_allclose(pd.read_csv(path)["cy_mm"], 0.022)


def test_another_channel_is_another_run(capsys):
    write_stack()
    assert [track("a.tif", *flag) for flag in ([], ["--channel=0"], ["--channel=1"])] == [1, 0, 1]
    first, second = capsys.readouterr().err.splitlines()
    assert "--channel=0 to 1" in first and "differs in channel" in second


def test_a_plane_or_a_projection_is_tracked_and_is_part_of_the_run(tmp_path, capsys):
    volumes = np.stack([VIDEO[..., 1], np.zeros_like(VIDEO[..., 1])], 1)
    tifffile.imwrite("a.tif", volumes, imagej=True, metadata={"axes": "TZYX"})
    flags = [], ["--z=2"], ["--z=top"], ["--z=max", "--overlay"], ["--z=0"]
    assert [bool(track("a.tif", *flag)) for flag in flags] == [True, True, True, False, True]
    missing, absent, misspelt, other = capsys.readouterr().err.splitlines()
    assert "--z=0 to 1" in missing and "has no plane 2" in absent
    assert "from 0, or max" in misspelt and "differs in" in other
    assert_allclose(pd.read_csv("run/tracks.csv")["cy"], 44)
    assert main(["review", "run"]) == 0  # which opens the input again, at the same depth
    assert_allclose(trackjax.track("a.tif", preset="toy", z=0).to_dataframe()["cy"], 44)
    trackjax.sweep("track", "a.tif", {"gain": [1.0]}, "sweep", preset="toy", z=0)
    (path,) = tmp_path.glob("sweep/runs/**/tracks.csv")
    assert_allclose(pd.read_csv(path)["cy"], 44)


@pytest.mark.parametrize(
    "given", [{"fps": 1, "frame_interval": 1}, {"frame_interval": 0}, {"um_per_pixel": np.nan}]
)
def test_units_that_make_no_sense_are_refused(given):
    with pytest.raises(InputError, match=list(given)[-1]):
        trackjax.track(VIDEO, preset="toy", **given)


def test_parts_give_one_run(tmp_path):
    write_video(tmp_path / "1.mp4", VIDEO[:15], 10, crf=1)
    write_video(tmp_path / "2.mp4", VIDEO[15:], 10, crf=1)
    assert track("1.mp4", "2.mp4") == 0
    rows = pd.read_csv("run/tracks.csv").query("id == 1")
    assert_allclose(rows["time_s"], np.arange(COUNT) / 10)
    assert_allclose(rows["cx"], 12 + 2 * np.arange(COUNT), atol=0.5)


def test_another_recording_is_not_taken_for_a_finished_one(tmp_path, capsys):
    other = VIDEO.copy()
    other[1, 30, 50] = 255
    for folder, video in (("first", VIDEO), ("second", other)):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(f"{folder}/a.tif", video)
    tifffile.imwrite("b.tif", other)
    assert [track(path) for path in ("first/a.tif", "second/a.tif", "first/a.tif")] == [0, 1, 0]
    assert capsys.readouterr().err.count("\n") == 1

    record = tmp_path / "run/run.json"
    record.with_name(LEDGER).unlink()  # which 0.2.0 did not write
    assert track("second/a.tif", "--overwrite") == 0
    assert open_frames("b.tif").fingerprint() in record.read_text()


def test_a_run_into_its_own_frames_is_found_done(tmp_path, capsys):
    for index in [0, 1, 2, 5, 6]:
        cv2.imwrite(f"{index}.png", VIDEO[index])
    assert [track(".", "--overlay", "--save_masks", out=".") for _ in range(2)] == [0, 0]
    printed = capsys.readouterr()
    assert "5 frames, causal, already done" in printed.out
    assert [" skip 2 frames" in line for line in printed.err.splitlines()] == [True, True]


def test_a_camera_is_tracked_until_ctrl_c(camera, capsys):
    class Endless:
        def __len__(self):
            return 5000

        def __getitem__(self, index):
            if index == 20:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return VIDEO[index % COUNT, ..., ::-1]

    camera.images, camera.stamps = Endless(), [0] * 5000
    usual = signal.getsignal(signal.SIGINT)
    assert track("0") == 0
    rows = pd.read_csv("run/tracks.csv").query("id == 1")
    assert 20 <= len(rows) < 5000 and camera.released
    assert_allclose(rows[["time_s", "cx"]][:20], [(n / 10, 12 + 2 * n) for n in range(20)])
    assert signal.getsignal(signal.SIGINT) is usual
    assert [track("0"), track("0", "--overlay", out="other")] == [1, 1]
    assert "holds a finished run" in capsys.readouterr().err
    assert next(trackjax.track_live(0, preset="toy"))["cx"].tolist() == [12, 12]


@pytest.mark.slow
def test_a_camera_is_followed(camera):
    camera.images, camera.stamps = VIDEO[:8, ..., ::-1], [0] * 8
    assert main(["follow", "0", "--box=4,6,16,16", "--frames=:6", "--out=run"]) == 0
    rows = pd.read_csv("run/tracks.csv")
    assert_allclose(rows["time_s"], np.arange(6) / 10)
    assert_allclose(rows["cx"], 12 + 2 * np.arange(6), atol=2)
