import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import trackjax
from experiments import measures as study
from tests import arena
from trackjax.analysis import blocks, heading, labels, shapes
from trackjax.analysis.measures import Conditions, measure
from trackjax.analysis.report import report
from trackjax.cli.main import main
from trackjax.io.given.masks import read_zones
from trackjax.io.scenes import herd_scene

pytestmark = pytest.mark.xdist_group("arena")


def summarise(rows, **conditions):
    found = []
    summary = report([rows], Conditions(**conditions), found.append)
    return pd.concat(found), summary.set_index("id")


def test_exact_motion_is_measured_with_no_masks_saved(run):
    assert main(["correct", "run", "mends.csv"]) == 0
    figures = study.against_exact(arena.SCENE, trackjax.Tracks.load(run))
    assert figures.pop("heading within 10") > 99  # all but the row that is missing
    assert abs(figures.pop("length")) < 4 and abs(figures.pop("a row's speed, median")) < 3
    assert max(map(abs, figures.values())) < 3
    rows = pd.read_csv("run/tracks.csv").query("id == 1")
    assert_allclose(
        rows["nearest_px"],
        np.linalg.norm(arena.POSES[:, 1:, :2] - arena.POSES[:, :1, :2], axis=2).min(1),
        atol=0.4,
    )
    assert set(rows["nearest_id"]) == {2, 3}


@pytest.mark.slow
def test_the_default_tracker_measures_exact_motion(request):
    scene = study.pacing(herd_scene(6, 300))
    figures = study.against_exact(scene, trackjax.track(list(scene.frames()), fps=scene.fps))
    assert figures["heading within 10"] > 95
    assert max(abs(figures[name]) for name in ("distance", "speed")) < 3
    reason = "outlines take in half a pixel of rim, so areas are about 14% too large"
    request.applymarker(pytest.mark.xfail(raises=AssertionError, reason=reason))
    assert abs(figures["area"]) < 3


@pytest.mark.parametrize("aspect", [1, 1.5])
def test_masks_are_measured_as_a_plain_loop_does(aspect):
    random = np.random.default_rng(0)
    slots = np.zeros((3, 20, 30), np.uint8)
    for image in slots[::2]:
        for slot in (1, 2):
            box = random.uniform(5, 15, 2).tolist(), (14, 5), random.uniform(0, 180)
            cv2.ellipse(image, box, slot, cv2.FILLED)
    images = random.integers(0, 60000, (3, 40, 60, 2), np.uint16)
    runs = labels.encode(slots, np.tile([7, 3], (3, 1)), np.array([4, 5, 6]))
    small = [shapes.shrink(image, (20, 30)) for image in images]
    table = shapes.measure_masks(runs, small, np.array([60.0, 40.0]), (60, 40), aspect)
    assert table[labels.KEY].to_numpy().tolist() == [[4, 3], [4, 7], [6, 3], [6, 7]]
    for row in table.itertuples():
        mask = (slots[row.frame - 4] == (1 if row.outline == 7 else 2)).repeat(2, 0).repeat(2, 1)
        points = np.argwhere(mask)[:, ::-1] + 0.5
        axis = np.linalg.eigh(np.cov((points * (aspect, 1)).T))[1][:, 1]
        assert_allclose([row.centroid_x, row.centroid_y], points.mean(0), 1e-6)
        assert row.area_px == pytest.approx(mask.sum() * aspect)
        assert abs(axis @ [np.cos(row.axis), np.sin(row.axis)]) > 0.9999
        assert_allclose(
            [row.intensity_0, row.intensity_1], images[row.frame - 4][mask].mean(0), 1e-6
        )


@pytest.mark.parametrize("kind", ["hyperstack", "folder", "colour"])
def test_every_channel_is_measured_in_its_own_values(kind, told, tmp_path):
    truth = np.stack([arena.masks(frame) for frame in range(3)])
    stack = np.stack([1000 * truth + 200, 50_000 - 7 * truth, truth], 1).astype(np.uint16)
    source = tmp_path / "a.tif"
    if kind == "hyperstack":
        tifffile.imwrite(source, stack, imagej=True, metadata={"axes": "TCYX"})
    elif kind == "folder":
        source = tmp_path
        for frame, channel in np.ndindex(3, 3):
            tifffile.imwrite(tmp_path / f"a_t{frame:03}_ch0{channel}.tif", stack[frame, channel])
    else:
        source = iter(np.moveaxis(stack, 1, -1))
    rows = trackjax.track(source, preset="told", channel=1).to_dataframe()
    expected = np.c_[1000 * rows["id"] + 200, 50_000 - 7 * rows["id"], rows["id"]]
    assert_array_equal(rows.filter(like="intensity"), expected)


def test_the_best_headings_are_those_that_trying_all_finds():
    random = np.random.default_rng(0)
    signs = 1 - 2 * (np.arange(2**8)[:, None] >> np.arange(8) & 1)
    for _ in range(20):
        own, coupling = random.normal(size=8), np.r_[0, 2 * random.normal(size=7)]
        best = signs[(signs @ own + (signs * np.roll(signs, 1, 1)) @ coupling).argmax()]
        assert_array_equal(
            np.sign(heading.carry(own, coupling) + heading.hindsight(own, coupling)), best
        )


def turning(final_rows):
    """An animal whose ends look alike, which walks a circle, rests for long, and walks on."""
    angle = 0.1 * np.r_[np.arange(70), np.full(150, 70), np.arange(70, 100)]
    rows = final_rows({1: enumerate(100 + 30 * np.exp(1j * angle))}, length_px=20.0, elongation=0.7)
    rows = rows.assign(
        centroid_x=rows["cx"], centroid_y=rows["cy"], **dict.fromkeys(shapes.CUES, 0.0)
    )
    return rows.assign(axis=angle % np.pi - np.pi / 2), np.degrees(angle) + 90


@pytest.mark.parametrize("causal", [False, True])
def test_a_heading_goes_round_the_circle_and_lasts_through_a_rest(final_rows, causal):
    rows, expected = turning(final_rows)
    parts = [part for _, part in rows.groupby(rows["frame"] // 9)]
    whole, pieces = (
        pd.concat(measure(each, Conditions(causal=causal))) for each in ([rows], parts)
    )
    pd.testing.assert_frame_equal(whole, pieces)
    assert study.turn(whole["heading_deg"], expected)[1:].max() < 0.1
    assert whole["heading_deg"].isna().sum() == causal  # nothing has moved in the first frame
    assert_allclose(whole["speed_px_s"][2:69], 30, 1e-3)


def test_jitter_adds_no_distance_and_turning_back_loses_none(final_rows):
    jitter = np.random.default_rng(0).normal(0, 0.15, (2, 401, 2)) @ [1, 1j]
    pace = 0.5 * np.abs((np.arange(401) + 20) % 40 - 20)
    _, summary = summarise(
        final_rows({1: enumerate(50 + jitter[0]), 2: enumerate(pace + 0.3 * jitter[1])})
    )
    assert_allclose(summary["distance_px"], [0, 200], 0.01)


def test_speed_is_over_the_scene_and_never_across_a_gap(final_rows):
    rows = final_rows({1: {0: 5, 1: 5, 2: 5, 7: 90}}, shift_x=lambda rows: 3.0 * rows["frame"])
    rows, _ = summarise(rows, pixels_per_mm=2)
    assert_allclose(rows[["speed_px_s", "speed_mm_s"]], [[30, 15]] * 3 + [[np.nan] * 2])


def test_a_neighbour_is_in_the_same_region(final_rows):
    rows = final_rows(
        {1: {0: 0, 1: 0}, 2: {0: 3}, 3: {0: 30 + 40j}}, region=lambda rows: rows["id"] % 2
    )
    rows, summary = summarise(rows)
    assert summary["region"].to_dict() == {1: 1, 2: 0, 3: 1}
    assert rows["nearest_id"].tolist() == [3, 0, 1, 0]
    assert_allclose(rows["nearest_px"], [50, np.nan, 50, np.nan])


def test_time_in_zones_and_entries_that_jitter_does_not_add_to(final_rows):
    zones = np.tile(np.repeat([3, 0, 8], 20), (10, 1))
    path = [10, 15, 25, 39.8, 40.2, 39.8, 40.2, 50, 30, 50, 10]
    rows, summary = summarise(final_rows({1: enumerate(path)}), zones=zones)
    assert rows["zone"].tolist() == [3, 3, 0, 0, 8, 0, 8, 8, 0, 8, 3]
    expected = {"3_s": 0.2, "3_rows": 3, "3_entries": 1, "8_s": 0.4, "8_rows": 4, "8_entries": 2}
    expected |= {"3_latency_s": 0, "8_latency_s": 0.4}
    assert summary.filter(like="zone").loc[1].to_dict() == {
        f"zone_{n}": v for n, v in expected.items()
    }


def test_a_zone_is_a_paint_however_many_areas_it_has():
    zones = np.ones((40, 60), np.uint8)
    zones[5:15, 5:15] = zones[25:35, 40:50] = 7
    assert_array_equal(read_zones(zones, 60, 40), zones)
    colours = np.zeros((40, 60, 3), np.uint8)
    colours[zones == 7], colours[18:22, 20:30] = (200, 0, 0), (0, 0, 200)
    assert_array_equal(read_zones(colours, 60, 40), (zones == 7) + 2 * (colours[..., 2] > 0))


def test_blocks_do_not_depend_on_how_rows_came_and_are_joined_across_their_edges(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    rows = pd.DataFrame({"frame": np.arange(60) // 3, "outline": np.arange(60) % 3})
    others = rows.assign(value=np.arange(60.0)).query("frame < 5 or frame > 11")

    def parts(table, frames):
        return [part for _, part in table.groupby(table["frame"] // frames)]

    for frames in (1, 4, 20):
        regrouped = list(blocks.regroup(parts(rows, frames)))
        assert list(map(len, regrouped)) == [9] * 6 + [6]
        found = pd.concat(blocks.joined(regrouped[::2], parts(others, frames), labels.KEY))
        assert_array_equal(found, pd.concat(regrouped[::2]).merge(others, "left"))
