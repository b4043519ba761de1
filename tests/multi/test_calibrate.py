"""Backgrounds and examples, from rendered scenes that show the recipe's weak points."""

import cv2
import numpy as np
import pandas as pd
import pytest

from trackjax import InputError
from trackjax.interface import Options
from trackjax.io.frames import open_frames
from trackjax.multi import calibration, teaching
from trackjax.multi.examples import cues
from trackjax.multi.hints import read_hints
from trackjax.multi.scene.background import median
from trackjax.multi.settings import Spec
from trackjax.multi.study import with_frames

SPEC, GROUND = Spec(outlines="blobs"), 170


def film(places, count=72, retouch=lambda image, index: image):
    """Dark ovals of 24x12 px at `places(index)`, on plain ground."""
    random, video = np.random.default_rng(0), []
    for index in range(count):
        image = np.full((160, 200, 3), GROUND, np.float32)
        for place in places(index):
            cv2.ellipse(image, (place, (23, 11), 0), (60, 60, 60), cv2.FILLED)
        image = retouch(image, index) + random.normal(0, 1, (160, 200, 1))
        video.append(image.clip(0, 255).astype(np.uint8))
    return np.stack(video)


def walking(index):
    return [(20 + 2 * index, 100), (180 - 2 * index, 130)]


def discover(video, causal=False, **own):
    source, options = open_frames(video), Options(causal=causal, own=own)
    hints = read_hints(source, options)
    study = calibration._study(SPEC, source, options, hints)
    study = with_frames(study, source, sorted(set(hints.marks.frame)))
    return study, hints, teaching.gather_examples(SPEC, study, hints, 0)


def examine(video, **options):
    study, hints, found = discover(video, **options)
    looks = cues.describe(study.background, found.examples)
    return study, found.examples, teaching.empty_scene(SPEC, study, hints, looks).image


def assert_whole_ovals(found):
    assert len(found) >= 5
    assert [example.length for example in found] == pytest.approx([26] * len(found), abs=3)


def test_the_median_is_that_of_the_valid_values():
    random = np.random.default_rng(0)
    values, valid = random.integers(256, size=(9, 50), dtype=np.uint8), random.random((9, 50)) < 0.7
    expected = [np.sort(v[ok])[ok.sum() // 2] for v, ok in zip(values.T, valid.T, strict=True)]
    assert median(values, valid).tolist() == expected
    assert np.array_equal(median(values), np.median(values, 0))


@pytest.mark.parametrize(
    "places",
    [
        lambda index: [(50 + 6 * max(index - 56, 0), 50)],
        lambda index: [*walking(index), (100, 40)],
        lambda index: [(x + index / 36, y) for x in (40, 100, 160) for y in (40, 110)],
        lambda index: [(x, y) for x in (30, 75, 120, 165) for y in (30, 80, 130)],
        pytest.param(
            lambda index: [(40, 40), (100, 110)],
            marks=pytest.mark.xfail(
                reason="under three things that never move are taken for spots"
            ),
        ),
    ],
    ids=[
        "rests for most of the video",
        "rests while others walk",
        "hardly move",
        "many never move",
        "two never move",
    ],
)
def test_objects_that_rest_are_not_left_in_the_background(places):
    _, found, background = examine(film(places))
    assert_whole_ovals(found)
    assert background.min() > GROUND - 20


def test_a_visitor_between_the_samples_is_found():
    _, found, _ = examine(film(lambda i: [(20 * i - 6080, 80)] if 306 <= i <= 312 else [], 700))
    assert_whole_ovals(found)


@pytest.mark.xfail(reason="a pair that keeps its pose in every frame is taken for a second kind")
def test_pairs_that_touch_are_not_examples():
    def places(index):
        return [(20 + 2 * index, 60), (37 + 2 * index, 68), (180 - 2 * index, 130)]

    assert max(example.area for example in examine(film(places))[1]) < 330


def test_a_clock_dark_frames_and_a_lamp_give_no_examples():
    def retouch(image, index):
        digits = f"{37 * index % 1000:03}"
        image = cv2.putText(np.uint8(image), digits, (10, 30), 0, 0.9, (40,) * 3, 3)
        return image * (index > 5) * np.linspace(1, 1 + 0.4 * (index > 40), 200)[:, None]

    _, found, _ = examine(film(walking, retouch=retouch))
    assert_whole_ovals(found)
    assert min(example.corner[1] for example in found) > 80


def test_an_animal_that_paces_on_the_spot_is_no_clock():
    video = film(lambda index: [*walking(index), (100, 40 + 14 * np.sin(1.3 * index))])
    assert any(example.corner[1] < 60 for example in examine(video)[1])


def test_what_a_mask_leaves_out_is_not_taught_as_background():
    study, _, found = discover(film(walking), mask=np.arange(160)[:, None] > np.full(200, 115))
    assert (study.background.foreground & ~found.rejected)[:, 100].any(1).all()


def test_hints_choose_the_examples():
    def retouch(image, index):
        image[20:50, 20:30] = 240
        return cv2.circle(image, (20 + 2 * index, 70), 5, (60, 60, 60), cv2.FILLED)

    video = film(walking, retouch=retouch)
    assert max(example.length for example in examine(video, object_size=12)[1]) < 15
    mask = np.arange(160)[:, None] > np.full(200, 115)
    assert min(example.corner[1] for example in examine(video, mask=mask)[1]) > 115
    _, found, background = examine(video, boxes=np.array([[20.0, 20, 10, 30]]))
    assert (found[0].corner, found[0].area) == ((20, 20), 300)
    assert background.max() < GROUND + 20


def test_a_stream_is_watched_until_something_moves_and_no_longer():
    video = film(lambda index: walking(index - 60) if index >= 60 else [], 140)
    study, found, _ = examine(iter(video), causal=True)
    assert_whole_ovals(found)
    assert 60 < study.warm_up < 120
    assert [frame.index for frame in study.remaining] == list(range(study.warm_up, 140))


def test_without_examples_the_message_says_whether_anything_changed():
    def speck(image, index):
        image[80, 20 + 2 * index] = 0
        return image

    still, moving = (examine(film(lambda _: [], **given)) for given in ({}, {"retouch": speck}))
    assert still[1] == []
    assert "0 of 36 sampled frames differ" in calibration.why_no_examples(still[0])
    assert "48 of 48 sampled frames differ" in calibration.why_no_examples(moving[0])


def test_a_camera_that_zooms_is_refused():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(160, 200, 3)), None, 2)
    ground = (128 + 300 * noise).clip(0, 255).astype(np.uint8)
    zooms = (cv2.getRotationMatrix2D((100, 80), 0, 1 + index / 100) for index in range(72))
    with pytest.raises(InputError, match="--detections"):
        examine(np.stack([cv2.warpAffine(ground, zoom, (200, 160)) for zoom in zooms]))


@pytest.mark.parametrize("name", ["ETH-Sunnyday", "KITTI-raw-0001"])
def test_a_camera_that_travels_is_refused(shared_data, name):
    with pytest.raises(InputError, match="--detections"):
        examine(shared_data / "mot-moving" / name / "video.mp4")


def marks(*rows):
    return pd.DataFrame(rows, columns=["frame", "x", "y", "width", "height", "label"])


def with_beads(image, index):
    for y in (30, 60):
        cv2.circle(image, (20 + 2 * index, y), 4, (60, 60, 60), cv2.FILLED)
    return image


def test_marks_set_the_size_and_two_sizes_give_both_kinds():
    video = film(walking, retouch=with_beads)
    bead, oval = (10, 40, 30, 0, 0, "object"), (30, 68, 94, 25, 13, "object")

    def kinds(*rows):
        return {example.length > 16 for example in examine(video, marks=marks(*rows))[1]}

    assert (kinds(bead), kinds(oval), kinds(bead, oval)) == ({False}, {True}, {False, True})


def test_what_is_like_a_mark_of_something_else_is_rejected():
    study, _, found = discover(
        film(walking, retouch=with_beads), marks=marks((10, 40, 30, 0, 0, "other"))
    )
    assert_whole_ovals(found.examples)
    shown = sorted({example.sample for example in found.examples})
    x = 20 + 2 * study.origins[shown, 0].astype(int)
    assert found.rejected[shown, 60, x].all()


@pytest.mark.parametrize("box", [(100, 60, 0, 0), (90, 50, 20, 20)])
def test_a_mark_on_nothing_is_refused(box):
    with pytest.raises(InputError, match=f"the mark at {box[0]},{box[1]} in frame 5 is on nothing"):
        examine(film(walking), marks=marks((5, *box, "object")))
