"""The default preset through the library and the command, on small scenes of one shape."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trackjax
from trackjax.cli.main import main
from trackjax.io.encoding import write_video
from trackjax.io.frames import open_frames

# Compiling takes longer than tracking, so these share a process.
pytestmark = [
    pytest.mark.xdist_group("small scenes"),
    pytest.mark.filterwarnings("ignore:the first"),
]

FRAMES = np.arange(120)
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
    return trackjax.track(street, fps=25, pixels_per_mm=10)


def test_objects_that_cross_or_stop_keep_their_identities(tracks):
    assert_follows(tracks, ACROSS, BACK, STOPS, within=5)
    assert tracks.info["causal"] is False


def test_summary_and_masks_describe_each_track(tracks):
    assert_allclose(sorted(tracks.summary["distance_mm"]), [10, 13, 13], atol=0.6)
    assert set(tracks.masks) == {1, 2, 3}
    for mask in tracks.masks.values():
        assert mask[6:10, 6:10].min() > 0.8
        assert mask[[0, -1]].max() < 0.2


def test_the_chunk_size_changes_nothing(street, tracks):
    chunked = trackjax.track(street, fps=25, pixels_per_mm=10, chunk_size=7)
    pd.testing.assert_frame_equal(chunked.to_dataframe(), tracks.to_dataframe(), check_exact=True)


def test_an_object_that_hides_is_filled_in_and_keeps_its_identity():
    video = render((RED, ACROSS), (BLUE, line((145, 20), (15, 100))), cover=slice(62, 98))
    tracks = trackjax.track(video, fps=25)
    assert len(tracks) == 2
    assert (tracks.summary["filled_rows"] > 5).all()
    assert trackjax.track(video, fps=12, causal=True).to_dataframe()["id"].nunique() == 2


def test_what_leaves_and_what_enters_are_different_objects():
    leaves, enters = line((60, 30), (200, 30), last=50), line((-40, 90), (120, 90), first=55)
    tracks = trackjax.track(render((RED, leaves), (RED, enters)), fps=25)
    assert_follows(tracks, leaves, enters, within=9, rows=30)


def test_a_late_starter_is_tracked_from_the_start_and_leaves_no_ghost():
    late = line((40, 40), (130, 80), first=90)
    assert_follows(trackjax.track(render((RED, late)), fps=25), late)


def test_hints_add_what_never_moves_and_leave_out_the_rest():
    still, mask = line((40, 20), (40, 20)), np.zeros((120, 160), bool)
    mask[10:65] = True
    video = render((RED, ACROSS), (BLUE, still), (GREEN, STOPS))
    tracks = trackjax.track(
        video, fps=25, mask=mask, boxes=[(27, 13, 26, 14)], object_size=24, objects=2
    )
    assert_follows(tracks, ACROSS, still)
    assert tracks.summary["distance_px"].min() == 0
    assert tracks.crossings.empty


def test_a_camera_that_pans_and_shakes_is_followed():
    view = line((10, 10), (130, 30)) + np.random.default_rng(1).normal(0, 1.5, (120, 2))
    walker = line((60, 50), (230, 110))
    tracks = trackjax.track(render((RED, walker), view=view), fps=25)
    assert_follows(tracks, walker - view)
    assert tracks.summary["distance_px"].item() == pytest.approx(180, abs=8)


def test_causal_rows_do_not_depend_on_later_frames(street):
    whole = trackjax.track(street, fps=25, causal=True).to_dataframe()
    read = []

    def camera():
        for image in street[:80]:
            read.append(image)
            yield image

    live = []
    for rows in trackjax.track_live(camera(), fps=25):
        assert (rows["frame"] >= len(read) - 3).all()
        live.append(rows)
    live = pd.concat(live, ignore_index=True)
    assert live["id"].nunique() == 3
    assert_allclose(live.to_numpy(float), whole[whole["frame"] < 80].to_numpy(float), atol=0.05)


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("count", [1, 30])
def test_a_blank_video_has_no_tracks_and_says_so(level, count):
    with pytest.warns(UserWarning, match="no tracks"):
        tracks = trackjax.track(np.full((count, 120, 160), level, np.uint8))
    assert tracks.to_dataframe().empty


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.slow
def test_an_unchanging_video_has_no_tracks(causal):
    with pytest.warns(UserWarning, match="no tracks"):
        assert not trackjax.track(render((RED, line((50, 50), (50, 50)))), fps=25, causal=causal)


def test_the_command_writes_every_output_in_source_frames(street, tmp_path, capsys):
    write_video(tmp_path / "=1+1 $x$.mp4", street, 25, crf=10)
    out = tmp_path / "run"
    command = [
        "track",
        str(tmp_path / "=1+1 $x$.mp4"),
        f"--out={out}",
        "--frames=10:",
        "--objects=3",
    ]
    assert main(command) == 0
    assert "3 tracks in 110 frames, looking ahead" in capsys.readouterr().out
    rows, facts = pd.read_csv(out / "tracks.csv"), json.loads((out / "run.json").read_text())
    assert ",".join(rows) == "frame,time_s,id,cx,cy,width,height,angle_deg,confidence,filled"
    assert rows.loc[0, ["frame", "time_s"]].tolist() == [10, 0.4]
    assert (out / "tracks.txt").read_text().startswith("11,1,")
    assert (facts["complete"], facts["causal"], facts["frames"]) == (True, False, [10, 120, 1])
    assert len(pd.read_csv(out / "crossings.csv")) == 1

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
        ("a.png --colour", "colour"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.mp4").write_text("some notes")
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


def test_objects_of_every_size_between_the_kinds_get_one_track_each():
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
