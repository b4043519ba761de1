"""Contacts, bouts, latencies and bins, on a rendered scene whose truth is exact."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import trackjax
from tests.analysis.outlined import draw
from trackjax.analysis import blocks, labels, touches
from trackjax.analysis.measures import Conditions
from trackjax.analysis.report import report
from trackjax.analysis.rules import Rules
from trackjax.cli.main import main
from trackjax.io.runs.archive import Archive
from trackjax.runner.finished import Finished

FPS, COUNT, LENGTH = 25, 200, 24
# Each animal's height, and its place along x at some frames. 1 and 2 meet head to head, and 2 backs
# off. 3 runs into the tail of 4 and follows it. 5 passes 1 and 2 within a length, but untouched.
WALKS = {
    1: (20, {0: 20, 40: 80, 199: 80}),
    2: (20, {0: 164, 40: 104, 80: 104, 90: 119, 105: 119, 115: 134, 199: 134}),
    3: (60, {0: 15, 60: 105, 100: 145, 199: 145}),
    4: (60, {0: 69, 100: 169, 130: 214, 199: 214}),
    5: (34, {0: 15, 199: 214}),
}
CONTACTS = [[1, 2, 40, 80], [3, 4, 60, 100]]
BOUTS = [[1, 40, 199], [2, 40, 80], [2, 115, 199], [3, 100, 199], [4, 130, 199]]
ZONES = np.tile(np.repeat(np.uint8([1, 2, 3]), [60, 170, 10]), (80, 1))
ADDED = r"^(rows|filled_rows|duration_s|distance_.*|zone_\d_(s|rows|entries)|immobile.*|contact.*)$"


@pytest.fixture(scope="module")
def scene():
    images = np.zeros((COUNT, *ZONES.shape), np.int32)
    for frame, image in enumerate(images):
        for label, (y, keys) in WALKS.items():
            draw(
                image,
                label,
                np.interp(frame, *zip(*keys.items(), strict=True)) + 1j * y,
                LENGTH,
                10,
            )
    return images


def track(outlined, scene, **options):
    outlined(scene)
    return trackjax.track("video.tif", preset="outlined", fps=FPS, zones=ZONES, **options)


def tables_of(parts, archive=None, **conditions):
    kept = {}
    summary = report(
        parts,
        Conditions(**conditions),
        lambda rows: None,
        lambda name, rows: kept.setdefault(name, []).append(rows),
        archive,
    )
    return {name: pd.concat(each) for name, each in kept.items()} | {"summary": summary}


def test_contacts_and_bouts_begin_and_end_within_two_frames_and_bins_add_up(outlined, scene):
    tracks = track(outlined, scene, bin_seconds=1.5, pixels_per_mm=4)
    span, summary = ["first_frame", "last_frame"], tracks.summary.set_index("id")
    contacts, bouts = tracks.contacts, tracks.immobility.sort_values(["id", "first_frame"])
    assert contacts[["id", "other_id"]].to_numpy().tolist() == [[1, 2], [3, 4]]
    assert_allclose(contacts[span], np.array(CONTACTS)[:, 2:], atol=2)
    assert contacts[["part", "other_part"]].to_numpy().tolist() == [["head"] * 2, ["head", "tail"]]
    assert_allclose(contacts[["head_head_s", "head_tail_s"]], np.diag(contacts["duration_s"]))
    assert_allclose(summary["contact_s"], [*contacts["duration_s"].repeat(2), 0])
    assert summary["contacts"].tolist() == [1, 1, 1, 1, 0]
    assert bouts["id"].tolist() == [bout[0] for bout in BOUTS]
    assert_allclose(bouts[span], np.array(BOUTS)[:, 1:], atol=2)
    assert_allclose(summary["immobile_s"], [*bouts.groupby("id")["duration_s"].sum(), 0])

    assert_allclose(summary.loc[5].filter(like="latency").astype(float), [0, 45 / FPS, np.nan])
    bins, totals = tracks.bins, summary.filter(regex=ADDED)
    assert len(totals.columns) == 18
    assert_allclose(bins.groupby("id")[list(totals)].sum(), totals, atol=1e-4)
    own = bins[bins["id"] == 5]
    assert_allclose(own["start_s"], 1.5 * np.arange(6))
    assert_allclose(own["duration_s"], [1.5] * 5 + [0.46])
    assert_allclose(own["speed_mm_s"], FPS / 4, 0.02)


def test_a_finished_run_takes_other_thresholds_and_keeps_them(outlined, scene):
    outlined(scene)
    flags = ["--bin_seconds=2", "--immobile_seconds=0.5", "--immobile_speed=7.5mm/s"]
    flags += ["--contact_gap=1.5mm", "--pixels_per_mm=4", "--fps=25"]
    assert main(["track", "video.tif", "--preset=outlined", "--out=direct", *flags]) == 0
    assert main(["track", "video.tif", "--preset=outlined", "--out=run"]) == 0
    assert pd.read_csv("run/immobility.csv").empty and len(pd.read_csv("run/contacts.csv")) == 2
    assert main(["correct", "run", *flags]) == main(["correct", "run"]) == 0
    for name in ("summary.csv", "bins.csv", "contacts.csv", "immobility.csv"):
        assert Path("run", name).read_text() == Path("direct", name).read_text()
    tracks = trackjax.Tracks.load("run")
    assert len(tracks.immobility.query("id == 2")) == 3  # the short rest too
    assert tracks.summary["immobile_s"].iloc[4] == 199 / FPS  # at 25 px/s, under 30
    passing = tracks.contacts.query("other_id == 5")
    assert passing["id"].tolist() == [1, 1, 2]  # it starts beside 1, and passes it later
    assert passing["part"].iloc[1] == "body"

    Path("mends.csv").write_text("frame,id,other_id,action\n0,2,3,swap\n0,5,,delete\n")
    assert main(["correct", "run", "mends.csv"]) == 0
    pairs = pd.read_csv("run/contacts.csv")[["id", "other_id"]]
    assert pairs.to_numpy().tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--bin_seconds=5", "--bin_seconds needs times"),
        ("--bin_seconds=0 --fps=5", "above 0"),
        ("--bin_seconds=0.01 --fps=5", "less than the 0.2 s between frames"),
        ("--immobile_seconds=2", "needs times"),
        ("--immobile_speed=20 --fps=5", "with its unit"),
        ("--immobile_speed=2cm/s --fps=5", "needs --pixels_per_mm"),
        ("--contact_gap=-1px", "with its unit"),
        ("--zones=absent.png", "absent.png, which was given as --zones, does not exist"),
        ("--zone_name=1=rim", "only with --zones"),
        ("--zone_name=rim", "NUMBER=NAME"),
    ],
)
def test_what_cannot_be_measured_gives_one_error_and_changes_nothing(
    flag, message, outlined, scene, capsys
):
    outlined(scene[:6])
    command = ["track", "video.tif", "--preset=outlined"]
    trackjax.track("video.tif", preset="outlined").save("run")
    before = {path: path.read_bytes() for path in Path("run").glob("*.*")}
    for words in ([*command, "--out=new"], ["correct", "run"]):
        assert main([*words, *flag.split()]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
    assert before == {path: path.read_bytes() for path in Path("run").glob("*.*")}
    assert not Path("new").exists()


@pytest.mark.parametrize(("gap", "aspect"), [(None, 1), (0, 1), (3.5, 1), (4, 1.5)])
def test_touches_are_those_that_comparing_every_two_pixels_finds(gap, aspect):
    random = np.random.default_rng(0)
    images = np.zeros((6, 14, 18), np.uint8)
    for image, label in itertools.product(images, range(1, 6)):
        y, x = random.integers(-1, (14, 18))
        image[max(y, 0) : y + 3, max(x, 0) : x + 3] = label
    images[0, 6:8] = 1  # whose run of pixels goes on over a line's end
    runs = labels.encode(images, np.tile(np.arange(1, 6), (6, 1)), np.arange(6))
    found = touches.find_touches(runs, (18, 14), aspect, gap)
    expected = []
    for frame, image in enumerate(images):
        for one, other in itertools.combinations(np.setdiff1d(image, 0), 2):
            apart = np.abs(np.argwhere(image == one)[:, None] - np.argwhere(image == other))
            between = np.linalg.norm((apart - 1).clip(0) * (1, aspect), axis=-1).min()
            if between <= (1 if gap is None else gap):
                expected.append([frame, one, other])
    assert 5 < len(expected) < 50 and found.iloc[:, :3].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("kind", "count"), [("flicker", 1), ("apart", 2), ("hidden", 1), ("wells", 0)]
)
def test_a_contact_outlasts_flicker_and_hiding_but_not_a_parting_or_a_wall(final_rows, kind, count):
    away = range(10, 12 if kind == "flicker" else 16)
    images = np.tile(np.uint8([[1, 2, 0]]), (30, 1, 1))
    images[away, 0, 1] = 0
    runs = labels.encode(images, np.tile([1, 2], (30, 1)), np.arange(30))
    rows = final_rows({1: enumerate([0] * 30), 2: enumerate([1] * 30)})
    rows["filled"] = (rows["id"] == 2) & rows["frame"].isin(away) & (kind == "hidden")
    rows = rows.assign(outline=rows["id"], region=rows["id"] if kind == "wells" else 1)
    archive = Archive([rows], [runs], range(30), (3, 1), (3, 1))
    assert len(tables_of([rows], archive)["contacts.csv"]) == count


def test_no_table_depends_on_where_blocks_end(outlined, scene, monkeypatch):
    track(outlined, scene[:140]).save("run")
    archive = Finished.open(Path("run")).archive
    rows, runs = pd.concat(archive.rows), pd.concat(archive.outlines)
    rows = rows.query("id != 5 or frame < 20 or frame > 110")
    given = {"zones": ZONES, "rules": Rules(bin_seconds=0.7, immobile_seconds=0.4)}
    whole = tables_of([rows], archive, **given)
    assert (whole["bins.csv"].query("id == 5")["rows"] == 0).sum() == 4

    monkeypatch.setattr(blocks, "BLOCK_ROWS", 2500)
    outlines = blocks.Regrouped(part for _, part in runs.groupby("frame"))
    archive = Archive([], outlines, archive.frames, archive.size, archive.cover)
    parts = [part for _, part in rows.groupby(rows["frame"] // 23)]
    for name, table in tables_of([*parts, rows[:0]], archive, **given).items():
        ordered = (
            each.sort_values(list(table)[:3], ignore_index=True) for each in (table, whole[name])
        )
        pd.testing.assert_frame_equal(*ordered, check_dtype=False, atol=1e-5)


@pytest.mark.parametrize("frames", [[0], [1], [40], [40, 41], [98], [99], range(3, 97, 9)])
@pytest.mark.parametrize("speed", [0, 0.5, 2 + 2j])
def test_a_masks_jump_lengthens_no_path_and_enters_no_zone(final_rows, frames, speed):
    path = 20 + 20j + speed * np.arange(100.0) + 0j
    path[list(frames)] += 300
    zones = np.tile(np.repeat([1, 2], 290), (300, 1))
    summary = tables_of([final_rows({1: enumerate(path)})], zones=zones)["summary"].iloc[0]
    assert 95 * abs(speed) <= summary["distance_px"] <= 99 * abs(speed) + 1e-5
    assert summary["zone_2_entries"] == 0 and np.isnan(summary["zone_2_latency_s"])


def test_a_tail_that_often_joins_the_mask_adds_no_distance(final_rows):
    tail = np.random.default_rng(0).random(300) < 0.25
    rows = final_rows({1: enumerate(0.5 * np.arange(300) - 4 * tail)}, length_px=10 + 12 * tail)
    assert tables_of([rows])["summary"]["distance_px"].item() == pytest.approx(150, rel=0.05)


def test_jitter_neither_breaks_a_bout_nor_does_a_slow_walk_make_one(final_rows):
    random = np.random.default_rng(0)
    walked = np.cumsum(np.repeat([1.0, 0, 1.0, 0, 0.5], [30, 40, 1, 30, 60]) * 1.5)
    noise = ndimage.uniform_filter1d(random.normal(0, 0.15, (161, 2)), 2, 0) @ [1, 1j]
    bouts = tables_of([final_rows({1: enumerate(walked + noise)})])["immobility.csv"]
    assert_allclose(bouts[["first_frame", "last_frame"]], [[29, 69], [70, 100]], atol=2)
