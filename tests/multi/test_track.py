"""The default preset through the library and the command, on small scenes of one shape.

One detector is learned, briefly and from blobs, and serves the tests that are not about learning.
"""

import functools
import json
import shutil
import subprocess
import sys
from unittest import mock

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trackjax
from trackjax import tracker
from trackjax.cli.main import main
from trackjax.io.frames import open_frames
from trackjax.io.runs.encoding import write_video
from trackjax.multi.detector import footage, lanes, learning
from trackjax.multi.detector.files import PRETRAINED, load_detector
from trackjax.runner.run import Run

# Compiling takes longer than tracking, so these share a process.
pytestmark = [
    pytest.mark.xdist_group("small scenes"),
    pytest.mark.filterwarnings("ignore:the first"),
]

FRAMES, BRIEFLY = np.arange(120), {"outlines": "blobs", "steps": 100}
STEADY = {"moving_camera": False, "slots": 32, "detections": 32}
"""Lets a causal run share the program of one that looks ahead."""
RED, BLUE, GREEN = (200, 30, 30), (30, 40, 210), (20, 90, 20)


def line(start, end, first=0, last=119):
    return np.stack(
        [np.interp(FRAMES, [first, last], ends) for ends in zip(start, end, strict=True)], 1
    )


def render(*objects, view=None, cover=None):
    """Ellipses of 24x12 px with (colour, path) over textured ground, seen from the `view` path."""
    random = np.random.default_rng(0)
    ground = 170 + 90 * cv2.GaussianBlur(random.normal(size=(200, 320, 3)), None, 2.5)
    video = []
    for index in FRAMES:
        image = ground.copy()
        for colour, path in objects:
            cv2.ellipse(image, (tuple(path[index] - 0.5), (23, 11), 0), colour, cv2.FILLED)
        if cover:
            image[:, cover] = ground[:, cover]
        x, y = (0, 0) if view is None else view[index]
        image = cv2.warpAffine(image, np.array([[1.0, 0, -x], [0, 1, -y]]), (160, 120))
        video.append((image + random.normal(0, 1.5, image.shape)).clip(0, 255).astype(np.uint8))
    return np.stack(video)


def paths(tracks):
    return [
        rows.set_index("frame")[["cx", "cy"]] for _, rows in tracks.to_dataframe().groupby("id")
    ]


def assert_follows(tracks, *expected, within=3, rows=110):
    found = paths(tracks)
    assert len(found) == len(expected)
    for path in expected:
        nearest = min(found, key=lambda each: np.abs(each - path[each.index]).to_numpy().mean())
        assert len(nearest) >= rows
        assert_allclose(nearest, path[nearest.index], atol=within)


ACROSS, BACK = line((15, 55), (145, 55)), line((145, 60), (15, 60))
STOPS = line((20, 100), (120, 100), last=40)


@pytest.fixture(scope="module")
def street():
    return render((RED, ACROSS), (BLUE, BACK), (GREEN, STOPS))


@pytest.fixture(scope="module")
def tracks(street):
    return trackjax.track(street, fps=25, pixels_per_mm=10, changes=BRIEFLY)


@pytest.fixture(scope="module")
def detector(tracks, tmp_path_factory):
    path = tmp_path_factory.mktemp("learned") / "detector.safetensors"
    path.write_bytes(tracks.files[path.name])
    return path


@pytest.fixture
def track(detector, monkeypatch):
    """`trackjax.track` with the street's detector, and nothing to learn another with."""
    monkeypatch.delattr(learning, "learn")
    return functools.partial(trackjax.track, fps=25, detector=detector)


def test_objects_that_cross_or_stop_keep_their_identities(tracks):
    assert_follows(tracks, ACROSS, BACK, STOPS, within=5)
    assert tracks.info["causal"] is False


def test_a_second_video_of_a_similar_size_compiles_nothing(street, tracks, caplog):
    with jax.log_compiles():
        other = trackjax.track(street[:100, :116, :154], fps=25, changes=BRIEFLY)
    assert len(other) == 3
    assert not [line for line in caplog.messages if "XLA compilation" in line]


def test_summary_and_masks_describe_each_track(tracks):
    assert_allclose(sorted(tracks.summary["distance_mm"]), [10, 13, 13], atol=0.6)
    assert set(tracks.masks) == {1, 2, 3}
    for mask in tracks.masks.values():
        assert mask[6:10, 6:10].min() > 0.8
        assert mask[[0, -1]].max() < 0.2


def test_each_pixel_of_an_object_has_its_identity(street, tracks):
    rows = tracks.to_dataframe()
    for frame in (5, 100):
        labels = tracks.labels[frame]
        assert labels.shape == (120, 160) and np.unique(labels).tolist() == [0, 1, 2, 3]
        for colour in (RED, BLUE, GREEN):
            body = np.abs(street[frame] - np.array(colour)).max(-1) < 15
            identity = np.bincount(labels[body]).argmax()
            outlined = labels == identity
            assert (outlined & body).sum() / (outlined | body).sum() > 0.75
            row = rows[(rows["frame"] == frame) & (rows["id"] == identity)]
            assert_allclose(row[["cy", "cx"]], [np.argwhere(outlined).mean(0) + 0.5], atol=1.5)


def test_a_saved_detector_gives_the_same_tracks_at_any_chunk_size(street, tracks, track):
    again = track(street, pixels_per_mm=10, chunk_size=7)
    pd.testing.assert_frame_equal(again.to_dataframe(), tracks.to_dataframe(), check_exact=True)


def test_an_interrupted_run_learns_once_and_a_seed_decides_every_byte(
    street, tracks, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    np.save(video := tmp_path / "street.npy", street)
    command = ["track", str(video), "--fps=25", "--pixels_per_mm=10", f"--out={tmp_path}/run"]
    command += ["--save_masks", *(f"--set={name}={value}" for name, value in BRIEFLY.items())]
    with monkeypatch.context() as patch:
        patch.setattr(Run, "add", interrupt)
        assert main(command) == 130
    with monkeypatch.context() as patch:
        patch.delattr(learning, "learn")
        assert main(command) == 0
    saved = trackjax.Tracks.load(tmp_path / "run")
    for name in ("detector.safetensors", "examples.png"):
        assert saved.files[name] == tracks.files[name]
    assert cv2.imread(str(tmp_path / "run/examples.png")).std() > 20
    pd.testing.assert_frame_equal(saved.to_dataframe(), tracks.to_dataframe(), atol=1e-3)
    assert_array_equal(list(saved.labels.values()), list(tracks.labels.values()))

    preset = tracker.load_preset("default", BRIEFLY | {"steps": 2, "self_training": 0})
    first, second = (tracker.calibrate(*preset, street, seed=seed).weights for seed in (0, 1))
    assert not np.array_equal(*(each.params["heads"]["kernel"] for each in (first, second)))


def test_an_object_that_hides_is_filled_in_and_keeps_its_identity(track):
    video = render((RED, ACROSS), (BLUE, line((145, 20), (15, 100))), cover=slice(62, 98))
    tracks = track(video)
    assert len(tracks) == 2
    assert (tracks.summary["filled_rows"] > 5).all()
    assert len(track(video, causal=True, changes=STEADY)) == 2


def test_what_leaves_and_what_enters_are_different_objects(track):
    leaves, enters = line((60, 30), (200, 30), last=50), line((-40, 90), (120, 90), first=55)
    tracks = track(render((RED, leaves), (RED, enters)))
    assert_follows(tracks, leaves.clip(0, 160), enters.clip(0, 160), within=7, rows=30)


def test_a_late_starter_is_tracked_from_the_start_and_leaves_no_ghost(track):
    late = line((40, 40), (130, 80), first=90)
    assert_follows(track(render((RED, late))), late)


def test_hints_add_what_never_moves_and_leave_out_the_rest(track):
    still, mask = line((40, 20), (40, 20)), np.zeros((120, 160), bool)
    mask[10:65] = True
    video = render((RED, ACROSS), (BLUE, still), (GREEN, STOPS))
    tracks = track(video, mask=mask, boxes=[(27, 13, 26, 14)], objects=2)
    assert_follows(tracks, ACROSS, still)
    assert tracks.summary["distance_px"].min() == 0
    assert tracks.crossings.empty


@pytest.mark.parametrize("causal", [False, True])
def test_a_box_is_tracked_even_if_nothing_is_detected_in_it(street, track, causal):
    tracks = track(street, boxes=[(120, 10, 20, 16)], causal=causal, changes=STEADY)
    marked = [path for path in paths(tracks) if np.allclose(path, (130, 18), atol=2)]
    assert [len(path) for path in marked] == [120] and len(tracks) == 4


def test_a_camera_that_pans_and_shakes_is_followed(track):
    view = line((10, 10), (130, 30)) + np.random.default_rng(1).normal(0, 1.5, (120, 2))
    walker = line((60, 50), (230, 110))
    tracks = track(render((RED, walker), view=view))
    assert_follows(tracks, walker - view)
    assert tracks.summary["distance_px"].item() == pytest.approx(180, abs=8)


def test_a_stream_pauses_once_to_learn_and_its_rows_do_not_depend_on_later_frames(street):
    options = {"fps": 25, "changes": BRIEFLY | STEADY, "scale": 1.0}
    whole = trackjax.track(street, causal=True, **options).to_dataframe()
    read = []

    def camera():
        for image in street[:80]:
            read.append(image)
            yield image

    live = []
    for rows in trackjax.track_live(camera(), **options):
        assert (rows["frame"] >= len(read) - 3).all()
        live.append(rows)
    live = pd.concat(live, ignore_index=True)
    assert live["id"].nunique() == 3 and live["frame"].min() == 30
    assert_allclose(live.to_numpy(float), whole[whole["frame"] < 80].to_numpy(float), atol=0.05)


def test_with_a_detector_a_camera_is_tracked_from_its_first_frame(street, detector, track, camera):
    camera.images, camera.stamps = street[..., ::-1], [0] * 120
    live = pd.concat(trackjax.track_live(0, detector=detector, changes=STEADY), ignore_index=True)
    tracks = track(street, fps=10, causal=True, changes=STEADY)
    assert tracks.info["warm_up_frames"] == 0 and live["frame"].min() == 0
    assert len(tracks) == 3
    assert_allclose(live.to_numpy(float), tracks.to_dataframe().to_numpy(float), atol=0.05)


@pytest.mark.xfail(
    raises=AssertionError, reason="on some processors, two frames of the crossing are 5.8 px off"
)
def test_a_causal_run_stays_on_objects_that_cross(street, track):
    assert_follows(
        track(street, fps=10, causal=True, changes=STEADY), ACROSS, BACK, STOPS, within=5
    )


def test_the_command_learns_from_a_camera_and_tracks_it(street, camera):
    camera.images, camera.stamps = street[..., ::-1], [0] * 120
    flags = [f"--set={name}={value}" for name, value in (BRIEFLY | STEADY).items()]
    assert main(["track", "0", "--frames=:50", "--causal", "--scale=1", *flags, "--out=run"]) == 0
    tracks = trackjax.Tracks.load("run")
    assert_follows(tracks, ACROSS, BACK, STOPS, rows=20)
    assert "detector.safetensors" in tracks.files and camera.released


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("level", "count"), [(0, 1), (255, 40)])
def test_a_blank_video_has_no_tracks_and_says_so(level, count, causal):
    with pytest.warns(UserWarning, match="no examples were found"):
        tracks = trackjax.track(np.full((count, 120, 160), level, np.uint8), causal=causal)
    assert tracks.to_dataframe().empty and tracks.contacts.empty and tracks.immobility.empty
    assert list(tracks.files) == ["archive.zip", "immobility.csv", "contacts.csv"]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 5), (8, 1, 300), (8, 12, 12), (1, 48, 48)])
def test_the_least_of_videos_calibrates(shape, marked, causal):
    video = np.full(shape, 200, np.uint8)
    for index, image in enumerate(video):
        image[shape[1] // 3 :, index : index + shape[2] // 3][: shape[1] // 3 + 1] = 30
    preset = tracker.load_preset("default", BRIEFLY | {"steps": 0})
    boxes = [(0, 0, 1 + shape[2] // 3, 1 + shape[1] // 3)] if marked else None
    calibration = tracker.calibrate(*preset, video, boxes=boxes, causal=causal)
    assert min(calibration.start.background.shape) >= 1 and len(calibration.start.boxes) <= marked
    assert calibration.files or "no examples were found" in calibration.notes[0]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.slow
def test_an_unchanging_video_has_no_tracks(causal):
    with pytest.warns(UserWarning, match="no examples were found"):
        assert not trackjax.track(render(), fps=25, causal=causal)


def test_the_command_writes_every_output_in_source_frames(street, detector, tmp_path, capsys):
    write_video(tmp_path / "=1+1 $x$.mp4", street, 25, crf=10)
    out = tmp_path / "run"
    command = ["track", str(tmp_path / "=1+1 $x$.mp4"), f"--out={out}", "--frames=10:"]
    command += ["--objects=3", f"--detector={detector}"]
    assert main(command) == 0
    assert "3 tracks in 110 frames, looking ahead" in capsys.readouterr().out
    rows, facts = pd.read_csv(out / "tracks.csv"), json.loads((out / "run.json").read_text())
    columns = "frame,time_s,id,cx,cy,width,height,angle_deg,confidence,filled,reassigned"
    columns += ",centroid_x,centroid_y,area_px,length_px,heading_deg,speed_px_s,nearest_px"
    assert ",".join(rows) == f"{columns},nearest_id,intensity_0,intensity_1,intensity_2"
    assert rows.loc[0, ["frame", "time_s"]].tolist() == [10, 0.4]
    assert (out / "tracks.txt").read_text().startswith("11,1,")
    assert (facts["complete"], facts["causal"], facts["frames"]) == (True, False, [10, 120, 1])
    crossings = pd.read_csv(out / "crossings.csv")
    assert len(crossings.groupby(["id", "other_id"])) == 1
    assert crossings["first_frame"].min() >= 48 and crossings["last_frame"].max() <= 72

    assert main(["correct", str(out)]) == 0
    assert pd.read_csv(out / "crossings.csv").equals(crossings)

    before = (out / "tracks.csv").stat().st_mtime_ns
    assert main([*command, "--overlay"]) == 0
    assert len(list(open_frames(out / "overlay.mp4").read())) == 110
    assert main([*command, "--set=gate=2"]) == 1
    assert (out / "tracks.csv").stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.mp4", "does not exist"),
        ("notes.mp4", "not a video"),
        ("empty", "empty"),
        ("a.png --set=gat=1", "near ones: gate"),
        ("a.png --set=gate=wide", "finite number"),
        ("a.png --set=slots=99999", "from 1 to 4096"),
        ("a.png --preset=paper --set=columns=100 --set=rows=100", "limit of 4096"),
        ("a.png --preset=best", "unknown preset"),
        ("a.png --scale=0", "above 0"),
        ("a.png --frames=5", "A:B"),
        ("a.png --objects=2 --causal", "look ahead"),
        ("a.png --objects=2 --preset=paper", "takes no objects"),
        ("a.png --mask=small.png", "the mask is 8x8"),
        ("a.png --mask=a.png", "all black"),
        ("a.png --box=500,0,10,10", "off the frame"),
        ("a.png --set=outlines=yolo", "sam"),
        ("a.png --detector=notes.mp4", "notes.mp4"),
        ("a.png --detector=empty", "is a folder"),
        ("a.png --detector=real.safetensors --object_size=9", "not for --detector"),
        ("a.png --colour", "colour"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.mp4").write_text("some notes")
    (tmp_path / "real.safetensors").write_bytes(PRETRAINED.read_bytes())
    cv2.imwrite("a.png", np.zeros((40, 40), np.uint8))
    cv2.imwrite("small.png", np.ones((8, 8), np.uint8))
    assert main(["track", *arguments.split(), "--out=run"]) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert not (tmp_path / "run").exists()


def test_importing_and_asking_for_help_load_nothing_heavy():
    script = (
        "import sys, trackjax.cli.main as cli\n"
        "[cli.main([name, '--help']) for name in cli.COMMANDS]\n"
        "assert not {'jax', 'pandas', 'cv2'} & set(sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    )
    assert "--object_size" in printed.stdout


@pytest.mark.slow
@pytest.mark.xfail(
    raises=AssertionError,
    reason="under some seeds, an object that touches its own ghost is taught as background",
    strict=False,
)
def test_objects_that_differ_threefold_get_one_track_each():
    lengths = [15, 19, 22, 24, 24, 24, 26, 31, 36, 42]
    walks = [
        line((30 + 30 * n, 25 + 52 * (n % 3)), (30 + 30 * n, 70 + 52 * (n % 3))) for n in range(10)
    ]
    video = np.random.default_rng(0).normal(200, 2, (120, 200, 330)).astype(np.uint8)
    for index, image in enumerate(video):
        for length, walk in zip(lengths, walks, strict=True):
            cv2.ellipse(
                image, (tuple(walk[index] - 0.5), (0.55 * length, length), 0), 60, cv2.FILLED
            )
    tracks = trackjax.track(video, fps=25)
    assert_follows(tracks, *walks)
    heights = tracks.to_dataframe().groupby("id")[["cx", "height"]].median().sort_values("cx")
    assert_allclose(heights["height"], lengths, rtol=0.25)


def test_one_detector_is_learned_from_all_the_videos_and_only_once(street, tmp_path, monkeypatch):
    (videos := tmp_path / "videos").mkdir()
    write_video(videos / "a.mp4", iter(street), 25)
    write_video(videos / "b.mp4", iter(render((BLUE, ACROSS))), 25)
    command = ["track", str(videos), f"--out={tmp_path}/out", "--one_detector", "--set=steps=0"]
    command += ["--set=outlines=blobs"]
    monkeypatch.setattr(footage, "pool", pool := mock.Mock(wraps=footage.pool))
    assert main(command) == 0
    shutil.copy(videos / "b.mp4", videos / "c.mp4")
    assert main(command) == 0
    ((videos,),) = (call.args for call in pool.call_args_list)
    sprites = [each.data.material.sprites.pixels for each in (*videos, pool(videos))]
    assert_array_equal([sprites[2][0], sprites[2][1]], [sprites[0][0], sprites[1][1]])
    detectors = [path.read_bytes() for path in tmp_path.glob("out/*/detector.safetensors")]
    assert len(detectors) == 4 and len(set(detectors)) == 1
    assert pd.read_csv(tmp_path / "out/summary.csv")["sequence"].tolist()[-2:] == ["b", "c"]
    assert main([*command, "--seed=1"]) == 1


def test_a_good_run_has_no_doubt_and_a_detector_of_other_things_raises_one(tracks, street, track):
    assert tracks.info["doubts"] == []
    faint = np.uint8(170 + (street - 170.0) / 6)
    with pytest.warns(UserWarning, match="learned on things much bolder or fainter"):
        assert len(track(faint).info["doubts"]) >= 1


def test_a_detector_never_takes_frames_past_the_limit_or_caps_another_crowd(detector):
    preset, frames = tracker.load_preset("default"), np.zeros((2, 2160, 3840), np.uint8)
    calibration = tracker.calibrate(*preset, frames, detector=detector, causal=True)
    assert 2_000_000 < calibration.start.size.prod() <= 2_105_000
    assert calibration.spec.detections > 1000


def test_marks_adapt_a_given_detector_in_fewer_steps(street, detector, monkeypatch):
    monkeypatch.setattr(lanes, "train", train := mock.Mock(wraps=lanes.train))
    marks = pd.DataFrame({"frame": [0], "x": 15, "y": 55, "label": "object"})
    tracks = trackjax.track(street, detector=detector, marks=marks, changes=BRIEFLY)
    spec, start = train.call_args.args[:2]
    assert (
        spec.steps == BRIEFLY["steps"] / 4 and start.scale == load_detector(detector).weights.scale
    )
    assert tracks.files["detector.safetensors"] != detector.read_bytes()
    assert_follows(tracks, ACROSS, BACK, STOPS, within=5)


@pytest.mark.slow
@pytest.mark.scores
def test_one_mark_removes_the_track_of_a_reflection():
    animal, reflection = line((20, 40), (140, 40)), line((20, 95), (140, 95))
    video = render(((40, 40, 40), animal), ((115, 115, 115), reflection))
    assert_follows(trackjax.track(video), animal, reflection)
    marks = pd.DataFrame({"frame": [60], "x": 80, "y": 95, "label": "other"})
    assert_follows(trackjax.track(video, marks=marks), animal)
