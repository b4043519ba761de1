import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from trackjax.analysis.summary import Summary
from trackjax.multi.link.crossings import Crossings
from trackjax.multi.link.gaps import link_rows
from trackjax.multi.link.joins import fit_to_count, join_pieces
from trackjax.multi.link.pieces import SIGNATURE, find_pieces
from trackjax.multi.link.settings import Linking

RATE = 10.0


def walk(serial, frames, x=0.0, speed=2.0, y=50.0, colour=1.0, **columns):
    frames = np.array(frames)
    rows = {"frame": frames, "time_s": frames / RATE, "id": serial, "serial": serial}
    rows |= {"cx": x + speed * frames, "cy": y, "width": 10.0, "height": 20.0, "angle_deg": 0.0}
    rows |= {"confidence": 1.0, "shift_x": 0.0, "shift_y": 0.0} | dict.fromkeys(SIGNATURE, colour)
    return pd.DataFrame(rows | columns)


def link(*walks, block=1000, objects=None):
    count = max(each["frame"].max() for each in walks) + 1
    raw = pd.concat([walk(0, range(count)), *walks]).sort_values("frame", kind="stable")
    blocks = [rows for _, rows in raw.groupby(raw["frame"] // block)]
    pieces = join_pieces(find_pieces(blocks, Linking(), RATE), Linking(), RATE, count)
    pieces = fit_to_count(pieces, objects) if objects else pieces
    return pd.concat(link_rows(blocks, pieces, 4 * RATE), ignore_index=True), pieces


@pytest.mark.parametrize("block", [7, 50, 1000])
def test_a_broken_track_is_joined_and_filled_whatever_the_blocks(block):
    rows, _ = link(walk(1, range(140)), walk(2, range(160, 300)), block=block)
    assert rows["frame"].tolist() == list(range(300))
    assert set(rows["id"]) == {1}
    assert rows.loc[rows["filled"], "frame"].tolist() == list(range(140, 160))
    assert_allclose(rows[["cx", "time_s"]], rows[["frame"]].to_numpy() * [2, 1 / RATE])


@pytest.mark.parametrize(
    "later",
    [walk(2, range(45, 90), y=200.0), walk(2, range(45, 90), colour=6.0), walk(2, range(99, 130))],
    ids=["far", "unlike", "late"],
)
def test_another_object_gets_another_identity(later):
    rows, _ = link(walk(1, range(40)), later)
    assert set(rows["id"]) == {1, 2}
    assert not rows["filled"].any()


def test_a_swap_at_a_crossing_is_undone():
    dark, pale = walk(1, range(60)), walk(2, range(60), x=120, speed=-2, colour=5.0)
    for rows, other in ((dark, 2), (pale, 1)):
        rows.loc[30:, ["id", "serial"]] = other
        rows.loc[28:32, "confidence"] = 0.4
    rows, _ = link(dark, pale)
    assert_allclose(rows.loc[rows["id"] == 1, "cx"], 2 * np.arange(60))


def test_flickers_are_dropped():
    rows, _ = link(
        walk(1, range(60)), walk(2, range(5, 9), y=300.0), walk(3, range(20), y=500.0, id=0)
    )
    assert set(rows["cy"]) == {50}


def test_a_turning_box_is_filled_the_short_way_round():
    before = walk(1, range(20), angle_deg=40.0)
    after = walk(2, range(22, 40), angle_deg=-44.0, width=20.0, height=10.0)
    rows, _ = link(before, after)
    assert_allclose(rows.loc[20:21, ["width", "height", "angle_deg"]], [[10, 20, 42], [10, 20, 44]])


@pytest.mark.parametrize(("objects", "identities"), [(1, 1), (2, 2), (3, 3), (4, 3)])
def test_a_count_gives_that_many_identities(objects, identities):
    walks = walk(1, range(200)), walk(2, range(50), y=200.0), walk(3, range(120, 200), y=400.0)
    rows, pieces = link(*walks, objects=objects)
    assert rows["id"].nunique() == identities
    assert not rows.duplicated(["frame", "id"]).any()
    assert (rows["cy"] == 50).sum() == 200
    reassigned = Crossings(1).table(pieces)[["first_frame", "last_frame", "id"]]
    assert reassigned.to_numpy().tolist() == ([[49, 120, 2]] if objects == 2 else [])


def test_doubtful_contacts_are_listed():
    first, second = walk(1, range(60)), walk(2, range(60), x=120, speed=-2)
    first.loc[29:31, "confidence"] = 0.4
    rows, pieces = link(first, second, objects=2)
    crossings = Crossings(1)
    crossings.add(rows[rows["frame"] < 30])
    crossings.add(rows[rows["frame"] >= 30])
    assert crossings.table(pieces).to_numpy().tolist() == [[29, 31, 1, 2, "contact"]]


def test_jitter_and_panning_add_no_distance():
    jitter = np.random.default_rng(0).normal(0, 0.3, 101)
    summary = Summary()
    summary.add(walk(1, range(101), speed=3.0))
    summary.add(walk(2, range(101), x=jitter, speed=0.0))
    summary.add(walk(3, range(101), speed=3.0, shift_x=-3.0 * np.arange(101)))
    table = summary.table(pixels_per_mm=5)[["duration_s", "distance_mm", "speed_mm_s"]]
    assert_allclose(table, [[10, 60, 6], [10, 0, 0], [10, 0, 0]])
