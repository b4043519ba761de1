"""`track` on a user's own detections, through the library and the command."""

import json

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trackjax
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.io.given.detections import read_detections
from trackjax.io.runs.encoding import write_video
from trackjax.multi.detector.blocks import to_canvas
from trackjax.multi.evidence import given, steady

pytestmark = pytest.mark.xdist_group("given")

GROUND = 128 + 300 * cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 300)), None, 3)
VIDEO = np.stack([np.dstack([GROUND[:64, :96].clip(0, 255).astype(np.uint8)] * 3)] * 24)
POINTS = pd.DataFrame(
    [(t, x, y) for t in range(24) for x, y in [(10 + 3 * t, 20), (85 - 3 * t, 44)]],
    columns=["frame", "x", "y"],
)
BOXES = POINTS.assign(x=POINTS["x"] - 5, y=POINTS["y"] - 4, width=10, height=8)


def dividing_cells():
    """Label images with shuffled numbers: a cell that divides in frame 12, another, and a crumb."""
    images, random = np.zeros((24, 64, 96), np.uint16), np.random.default_rng(0)
    for t, image in enumerate(images):
        cells = [(30, 9)] if t < 12 else [(35 - t, 6), (25 + t, 6)]
        cells += [(75, 7), *[(90, 2)] * (t == 5)]
        for (x, radius), label in zip(cells, random.permutation(900) + 1, strict=False):
            cv2.circle(image, (x, 32), radius, int(label), cv2.FILLED)
    return images


@pytest.mark.parametrize("causal", [False, True])
def test_masks_come_back_with_identities_and_otherwise_unchanged(causal):
    masks = dividing_cells()
    tracks = trackjax.track(VIDEO, detections=masks, divide=True, causal=causal)
    rows = tracks.to_dataframe()
    for frame, mask in enumerate(masks):
        pairs = np.unique([mask.ravel(), tracks.labels[frame].ravel()], axis=1)
        assert_array_equal(tracks.labels[frame] > 0, mask > 0)
        assert pairs.shape[1] == len(set(pairs[0])) == len(set(pairs[1]))
    mother, left, right = (tracks.labels[t][32, x] for t, x in [(0, 30), (23, 12), (23, 48)])
    parents = rows.groupby("id")["parent"].first()
    assert parents[parents > 0].to_dict() == {left: mother, right: mother}
    assert len(tracks) == 5


def test_boxes_without_scores_and_points_are_linked_as_they_are():
    rows = trackjax.track(VIDEO, detections=BOXES).to_dataframe()
    assert list(rows)[8:11] == ["confidence", "filled", "speed_px_s"]  # boxes have no shape
    assert rows["id"].tolist() == [1, 2] * 24
    assert_allclose(rows[["cx", "cy", "width", "height"]], POINTS.assign(w=10, h=8).iloc[:, 1:])
    rows = trackjax.track(VIDEO, detections=POINTS, object_size=6).to_dataframe()
    assert_allclose(rows[["id", "width"]], [[1, 6], [2, 6]] * 24)


def test_a_video_of_a_similar_size_compiles_nothing(caplog):
    first = trackjax.track(VIDEO, detections=BOXES).to_dataframe()
    with jax.log_compiles():
        second = trackjax.track(VIDEO[:, :57, :91], detections=BOXES).to_dataframe()
    assert_allclose(second[["id", "cx", "cy"]], first[["id", "cx", "cy"]])
    assert not [line for line in caplog.messages if "XLA compilation" in line]


def test_a_detector_whose_scores_are_all_low_is_followed_and_keeps_them():
    scores = np.tile([0.2, 0.18], 24)
    rows = trackjax.track(VIDEO, detections=BOXES.assign(score=scores)).to_dataframe()
    assert_allclose(rows["confidence"], scores, atol=1e-3)


def test_the_command_counts_objects_in_regions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "video.mp4", VIDEO, 10)
    BOXES.to_csv("boxes.csv", index=False)
    regions = np.full((64, 96), 255, np.uint8)
    regions[31:33] = 0
    cv2.imwrite("wells.png", regions)
    flags = ["--detections=boxes.csv", "--regions=wells.png", "--objects_per_region=1", "--out=run"]
    assert not main(["track", "video.mp4", *flags])
    rows = pd.read_csv("run/tracks.csv")
    assert list(rows)[9:12] == ["filled", "region", "reassigned"]
    assert (rows["region"] == 1 + (rows["cy"] > 32)).all()
    assert rows.groupby("region")["id"].nunique().tolist() == [1, 1]
    assert (rows.groupby("id")["region"].nunique() == 1).all()
    assert (tmp_path / "run/crossings.csv").exists()


def test_detections_are_swept_like_any_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "video.mp4", VIDEO, 10)
    BOXES.to_csv("both.csv", index=False)
    BOXES[::2].to_csv("one.csv", index=False)
    assert not main(
        ["sweep", "track", "video.mp4", "--vary=detections=both.csv,one.csv", "--out=s"]
    )
    assert pd.read_csv("s/results.csv").set_index("detections")["tracks"].to_dict() == {
        "both.csv": 2,
        "one.csv": 1,
    }


def test_the_stated_rate_changes_only_the_times():
    slow, fast = (
        trackjax.track(
            VIDEO, detections=BOXES.assign(score=np.linspace(0.5, 1, 48)), fps=fps
        ).to_dataframe()
        for fps in (1, 1000)
    )
    assert_allclose(slow.pop("time_s"), 1000 * fast.pop("time_s"))
    assert_allclose(1000 * slow.pop("speed_px_s"), fast.pop("speed_px_s"))
    pd.testing.assert_frame_equal(slow, fast)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objects_per_region": 1}, "needs --regions"),
        ({"objects": 2, "divide": True}, "fixes the number"),
        ({"objects": 2, "objects_per_region": 1}, "not both"),
        ({"regions": np.ones((9, 9))}, "is 9x9, but the frames are 96x64"),
        ({"detections": BOXES, "detector": "file"}, "takes the place of a detector"),
        ({"detections": np.ones((24, 9, 9), int)}, "9x9"),
        ({"detections": BOXES.assign(frame=99)}, "frame"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InputError, match=message):
        trackjax.track(VIDEO, **options)


def test_a_camera_that_jolts_turns_and_zooms_is_measured_and_a_still_one_is_left_still():
    shape, random = (120, 180), np.random.default_rng(1)
    nothing = given.from_boxes(np.zeros((0, 4)), np.zeros(0), shape, 64).on_canvas()

    def motion(*images):
        view = given.first_view(np.zeros((*nothing.labels.shape, 3)))
        for grey in images:
            image = to_canvas(np.dstack([np.uint8(grey.round().clip(0, 255))] * 3))
            view, evidence = OBSERVE(True, view, image, nothing)
        return evidence.motion

    def view(move):
        crop = move[:, :2], move[:, 2] + (move[:, :2] @ [-39.5, -39.5]) - 0.5
        return cv2.warpAffine(GROUND, np.column_stack(crop), shape[::-1]) + random.normal(
            0, 2, shape
        )

    still, moved = np.eye(2, 3), np.array([[1.02, -0.01, 14], [0.01, 1.02, -9]])
    assert_array_equal(motion(view(still), view(still)), still)
    corners = np.array([[0, 0, 1], [180, 120, 1]]).T
    assert_allclose(motion(view(still), view(moved)) @ corners, moved @ corners, atol=0.5)


def flowing_beads(ground, places, detected):
    """The camera's measured move, as blurred beads go 3 px to the right over a still ground."""
    y, x = np.indices(ground.shape)
    random, view = np.random.default_rng(0), given.first_view(np.zeros((*ground.shape, 3)))
    for shift in (0, 3):
        centres = np.add(places, [shift, 0])
        beads = sum(150 * np.exp(-((x - a) ** 2 + (y - b) ** 2) / 18) for a, b in centres)
        image = (ground + beads + random.normal(0, 2, ground.shape)).clip(0, 255).astype(np.uint8)
        bounds = np.c_[centres - 3, centres + 4][:detected]
        found = given.from_boxes(bounds, np.ones(len(bounds)), ground.shape, 64)
        view, evidence = OBSERVE(True, view, np.dstack([image] * 3), found)
    return evidence.motion


OBSERVE = jax.jit(given.observe, static_argnums=0)
BEADS = [(x, y) for x in range(12, 170, 22) for y in range(12, 120, 24)]
GROUNDS = {
    "plain": np.full((120, 180), 20.0),
    "shaded": 90 - np.hypot(*(np.indices((120, 180)).T - [60, 90]).T) ** 2 / 200,
    "faint": GROUND[:120, :180] / 8,
}


@pytest.mark.parametrize("ground", GROUNDS)
@pytest.mark.parametrize(("beads", "detected"), [(40, 40), (40, 37), (2, 0)])
def test_halos_and_undetected_objects_are_no_move_of_the_camera(ground, beads, detected):
    assert_array_equal(flowing_beads(GROUNDS[ground], BEADS[:beads], detected), np.eye(2, 3))


@pytest.mark.parametrize("causal", [False, True])
def test_a_steady_animal_of_low_score_is_kept_and_false_alarms_are_counted(causal):
    animals = BOXES.assign(score=np.tile([0.95, 0.3], 24))
    parts = animals[::2].assign(width=5, score=0.3)
    alarms = pd.DataFrame({"frame": [3, 9], "x": [5, 80], "y": [52, 2], "score": 0.3})
    table = pd.concat([parts, animals, alarms.assign(width=10, height=8)])
    left_out = 26 + 16 * causal  # a causal run must first see that it is steady
    with pytest.warns(UserWarning, match=f"{left_out} of the 74 detections are in no track"):
        rows = trackjax.track(VIDEO, detections=table, causal=causal).to_dataframe()
    assert_allclose(rows.groupby("id")["confidence"].agg(["min", "max"]), [[0.95] * 2, [0.3] * 2])


def test_only_the_tracked_frames_count_towards_what_is_left_out():
    mask = np.zeros((64, 96), np.uint8)
    mask[:32] = 255
    with pytest.warns(UserWarning, match="5 of the 10 detections are in no track"):
        trackjax.track(VIDEO, detections=BOXES, mask=mask, frames=slice(4, 14, 2))


def test_a_chain_survives_a_missed_frame_but_not_a_flicker():
    def chains(frames):
        places = np.c_[frames, 0 * frames]
        return set(steady.find_chains(frames, places, np.full(len(frames), 10), causal=False))

    assert chains(np.delete(np.arange(40), [7, 20, 21])) == {1}
    assert chains(np.arange(0, 40, 2)) == {0}


def test_stray_pixels_are_left_out_but_a_tiny_object_that_lasts_is_not():
    masks = dividing_cells()
    masks[:, 5, 5] = 1000
    for frame in range(0, 24, 4):
        masks[frame, 60, 4 * frame] = 1001
    with pytest.warns(UserWarning, match="left out 6 stray specks"):
        tracks = trackjax.track(VIDEO, detections=masks, divide=True)
    for frame, mask in enumerate(masks):
        assert_array_equal(tracks.labels[frame] > 0, (mask > 0) & (mask != 1001))


@pytest.fixture
def run_fault(shared_data, tmp_path, monkeypatch):
    """Runs the command in a folder of inputs, and gives the summary and the notes."""

    def run(folder, arguments):
        monkeypatch.chdir(shared_data / "faults" / folder)
        assert not main(["track", *arguments.split(), f"--out={tmp_path}"])
        notes = json.loads((tmp_path / "run.json").read_text())["notes"]
        return pd.read_csv(tmp_path / "summary.csv"), notes

    return run


@pytest.mark.parametrize("detections", ["masks.tif", "points.csv"])
def test_beads_in_a_flow_travel(run_fault, detections):
    summary, _ = run_fault("flowing-beads", f"beads.tif --detections={detections} --fps=1")
    assert_allclose(summary["distance_px"], [58] * 8, atol=0.5)


def test_a_mouse_on_a_plain_floor_crosses_both_zones(run_fault):
    arguments = "mouse.mp4 --detections=mouse_boxes.csv --zones=smooth_zones.png"
    summary, _ = run_fault("zones", arguments)
    assert_allclose(summary[["distance_px", "zone_100_rows", "zone_200_rows"]], [[198, 39, 61]])


def test_a_faint_animal_is_tracked(run_fault):
    summary, _ = run_fault("low-score", "video.mp4 --detections=boxes.csv")
    assert_allclose(summary["distance_px"], [198, 198], atol=0.5)


def test_strays_among_dividing_cells_make_no_tracks(run_fault):
    summary, notes = run_fault(
        "stray-pixels", "cells.tif --detections=masks-with-strays.tif --divide"
    )
    assert (len(summary), notes) == (8, ["left out 49 stray specks of under 9 pixels"])


def test_the_move_of_a_travelling_camera_is_still_taken_out(shared_data):
    folder = shared_data / "mot-moving/ETH-Sunnyday"
    video = open_frames(folder / "video.mp4")
    found, moved = read_detections(folder / "det/det.txt", video), []
    view = given.first_view(np.zeros((120, 160, 3)))
    for frame in video.read(slice(41)):
        now = found[frame.index]
        boxes = given.from_boxes(now.boxes * 160 / video.width, now.scores, (120, 160), 64)
        view, evidence = OBSERVE(True, view, cv2.resize(frame.image, (160, 120)), boxes)
        moved.append((evidence.motion != np.eye(2, 3)).any())
    assert np.mean(moved) > 2 / 3


def painted(masks):
    """A video whose frames say which they are, and a model that gives each one's `masks`."""
    video, calls = VIDEO.copy(), []
    video[:, 0, 0, 0] = range(len(video))

    def model(image):
        calls.append(int(image[0, 0, 0]))
        return masks[calls[-1]]

    return video, model, calls


CORNERS = np.c_[BOXES[["x", "y"]], BOXES[["x", "y"]] + [10, 8], np.tile([0.6, 0.9], 24)]


@pytest.mark.parametrize("form", ["rows", "pair", "labels"])
def test_a_function_gives_what_its_stored_results_do(form):
    each, stored = CORNERS.reshape(24, 2, 5), BOXES.assign(score=CORNERS[:, 4])
    if form == "pair":
        each = [(rows[:, :4], rows[:, 4]) for rows in each]
    if form == "labels":
        each = stored = dividing_cells()
    video, model, calls = painted(each)
    options = {"divide": form == "labels"}
    found, expected = (trackjax.track(video, detections=d, **options) for d in (model, stored))
    pd.testing.assert_frame_equal(found.to_dataframe(), expected.to_dataframe())
    assert calls == list(range(24)) and len(found) >= 2


@pytest.mark.parametrize("opened", [iter, np.asarray])
def test_a_live_function_sees_each_frame_once_and_a_stream_does_not_lag(opened):
    video, model, calls = painted([None] * 3 + list(CORNERS.reshape(24, 2, 5)[3:]))
    live = trackjax.track_live(opened(video), detections=model, changes={"detections": 32})
    first = next(live)
    assert first["frame"].tolist() == [3, 3]
    if opened is iter:  # a recording is read a chunk ahead, since no one waits on its frames
        assert len(calls) < 10
    rows = pd.concat([first, *live])
    assert calls == list(range(24)) and rows["id"].nunique() == 2
    assert_allclose(rows.sort_values(["frame", "cy"])["confidence"], [0.6, 0.9] * 21, atol=1e-3)


def test_a_function_gives_label_images_for_a_stream():
    masks = dividing_cells()
    video, model, _ = painted(masks)
    tracks = trackjax.track(iter(video), detections=model, divide=True, changes={"detections": 32})
    assert_array_equal([labels > 0 for labels in tracks.labels.values()], masks > 0)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([], "found nothing in any frame"),
        ({"boxes": 1}, "frame 0, .* a dict that is not rows of"),
        (np.ones((32, 48)), r"an array \(32, 48\), not .* label image \(64, 96\)"),
        (np.full((64, 96), 0.5), "not of whole numbers"),
        ([[30, 20, 10, 8]], "not left, top, right and bottom"),
        ([[0.1, 0.1, 0.3, 0.3]], "fractions of the picture"),
        ([[1, 1, 9, 9, 80]], "a score that is not from 0 to 1"),
    ],
)
def test_a_function_that_gives_something_else_is_refused(result, message):
    with pytest.raises(InputError, match=message):
        trackjax.track(VIDEO, detections=lambda image: result)
