import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import trackjax
from tests import arena
from trackjax.analysis.corrections import correct
from trackjax.analysis.gaps import LONGEST_GAP
from trackjax.cli.main import main
from trackjax.errors import InputError
from trackjax.io import destination
from trackjax.io.given.corrections import Correction, read_corrections
from trackjax.runner import correct as correcting
from trackjax.runner import review

pytestmark = pytest.mark.xdist_group("arena")
STORED = Path(__file__).parents[1] / "stored/v1/track-run"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_every_output_is_written_again_and_the_uncorrected_result_is_kept(run, tracked):
    assert main(["correct", "run", "--overlay", "--save_masks"]) == 0
    before = contents(run)
    assert all(
        before[name] == data
        for name, data in contents(tracked / "run").items()
        if name.stem != "run"
    )
    assert main(["correct", "run", "mends.csv"]) == 0
    after, tracks = contents(run), trackjax.Tracks.load(run)
    assert (
        trackjax.score(run, tracked / "scene")["idf1"]
        == 1
        > trackjax.score(tracked / "run", tracked / "scene")["idf1"]
    )
    assert tracks.summary["id"].tolist() == [1, 2, 3] and tracks.info["tracks"] == 3
    assert tracks.info["corrections"][0] == {
        "frame": arena.SWAP,
        "id": 1,
        "other_id": 2,
        "action": "swap",
    }
    for frame in (11, 40):
        assert (tracks.labels[frame] != arena.masks(frame) % 4).sum() < 5
    for name in map(Path, ["overlay.mp4", "trajectories.png", "masks/mask00040.tif"]):
        assert after[name] != before[name]
    for name, kept in correcting.UNCORRECTED.items():
        assert after[Path(kept)] == before[Path(name)]

    assert main(["correct", "run", "mends.csv"]) == 0
    assert contents(run) == after
    Path("none.csv").write_text("frame,id,other_id,action\n")
    assert main(["correct", "run", "none.csv"]) == 1
    assert main(["correct", "run", "none.csv", "--overwrite"]) == 0
    assert contents(run) == before


def test_units_and_zones_change_as_if_they_had_been_tracked_with(run, tracked, capsys):
    Image.fromarray(np.tile(np.uint8(np.arange(arena.SIDE) // 60), (arena.SIDE, 1))).save(
        "zones.png"
    )
    flags = ["--frame_interval=2", "--um_per_pixel=50", "--zones=zones.png"]
    track = ["track", str(tracked / "scene"), "--preset=told", *flags]
    assert main([*track, "--out=run"]) == 1
    assert "`trackjax correct` changes that" in capsys.readouterr().err
    assert main([*track, "--out=fresh"]) == main(["correct", "run", *flags]) == 0
    for name in ("tracks.csv", "summary.csv", "trajectories.png"):
        assert (run / name).read_bytes() == Path("fresh", name).read_bytes()

    Path("zones.png").rename("moved.png")
    assert (
        main(["correct", "run", "mends.csv"]) == main(["correct", "run", "--pixels_per_mm=10"]) == 0
    )
    first = pd.read_csv("run/summary.csv").iloc[0]
    assert (first["duration_s"], first["zone_1_entries"], first["zone_2_entries"]) == (94, 1, 1)
    assert first["zone_1_s"] == pytest.approx(60, abs=2)
    assert first["mean_area_mm2"] == pytest.approx(
        np.pi / 4 * arena.SCENE.sizes[0].prod() / 100, 0.01
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("24,1,9,swap", "line 3: there is no identity 9"),
        ("12,5,,delete", "line 3: there is no identity 5"),
        ("48,1,2,swap", "line 3: the run has no frame 48; it has 0 to 47"),
        ("24,1,2,swap,run-0123456789ab", "line 3: it was made for 'run-0123456789ab'"),
        ("24,1,2,swop", "line 3: 'swop' is no action"),
        ("24,1,,swap", "swap needs a second identity"),
        ("24.5,1,2,swap", "whole numbers"),
        ("5,1,2,join", "are both in frame 5"),
        ("40,3,,delete", "identity 3 has no rows from frame 40 on"),
        ("20,1,2,split", "identity 2 is in use"),
        ("30,4,3,parent", "only a run with --divide"),
    ],
)
def test_a_wrong_correction_gives_one_line_and_changes_nothing(run, line, cause, capsys):
    before = contents(run)
    Path("wrong.csv").write_text(f"frame,id,other_id,action,run\n10,5,,delete\n{line}\n")
    assert main(["correct", "run", "wrong.csv"]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message and contents(run) == before


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMine\r\n\r\nAction;Run;ID;Other ID;Frame\r\nDelete;RUN-1;3.0;;12\r\n;;;;\r\n",
        "# checked on Monday\n12\t3\t\tdelete\n",
        "action,id,frame,note\ndelete,3,12,a reflection\n",
    ],
)
def test_a_file_may_have_been_through_a_spreadsheet(text, tmp_path):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    assert list(read_corrections(tmp_path / "a.csv", "run-1").values()) == [(12, 3, 0, "delete")]


def test_a_failure_changes_nothing_and_a_kill_is_mended_by_running_again(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = contents(run)
    with monkeypatch.context() as patch:
        patch.setattr(correcting, "plot_paths", interrupt)
        assert main(["correct", "run", "mends.csv"]) == 130
    assert contents(run) == before
    with monkeypatch.context() as patch:
        patch.setattr(destination, "commit", interrupt)
        assert main(["correct", "run", "mends.csv"]) == 130
    assert not json.loads((run / "run.json").read_text())["complete"]
    assert main(["correct", "run"]) == 0 and len(trackjax.Tracks.load(run)) == 3


@pytest.mark.parametrize("name", ["masks/mask00003.tif", "masks/mask00099.tif", "summary.csv"])
def test_a_file_that_the_user_edited_or_added_is_never_replaced(run, tracked, name, capsys):
    assert main(["correct", "run", "--save_masks"]) == 0
    (run / name).write_text("mine")
    before = contents(run)
    track = ["track", str(tracked / "scene"), "--preset=told", "--out=run"]
    for command in (["correct", "run", "mends.csv"], track):
        assert main([*command, "--overwrite"]) == 1
        (message,) = capsys.readouterr().err.splitlines()
        assert name in message and contents(run) == before
    (run / name).rename("mine")
    (run / "masks/.notes").write_text("mine")
    assert main(["correct", "run", "mends.csv"]) == 0
    assert (run / "masks/.notes").exists() and len(trackjax.Tracks.load(run).labels) == arena.COUNT


def test_a_page_to_send_to_others_names_no_folder_but_the_run_s_own(run, tracked):
    assert main(["review", str(run)]) == 0
    page = (run / "review.html").read_text()
    assert '"name":"run"' in page
    assert run.parent.name not in page and tracked.name not in page


def test_a_page_that_cannot_take_new_corrections_is_removed(run, monkeypatch):
    monkeypatch.setattr(review, "review_page", lambda *_: "as 0.3.0 wrote it")
    assert main(["review", "run"]) == main(["correct", "run", "mends.csv"]) == 0
    assert not (run / "review.html").exists()


def test_tracking_again_never_loses_corrections_unasked(run, tracked, capsys):
    track = ["track", str(tracked / "scene"), "--preset=told", "--out=run"]
    assert main(["correct", "run", "mends.csv"]) == main(track) == 0
    assert main([*track, "--save_masks"]) == 1
    assert "has corrections" in capsys.readouterr().err and len(trackjax.Tracks.load(run)) == 3


def test_a_video_that_moved_is_asked_for_and_checked(tracked, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trackjax.track(shutil.copy(tracked / "scene/video.mp4", "a.mp4"), preset="told").save("run")
    Path("a.mp4").rename("b.mp4")
    assert main(["review", "run"]) == 1
    assert "give its path as --video" in capsys.readouterr().err
    assert main(["review", "run", f"--video={STORED.parent}/scene"]) == 1
    assert "is not the video" in capsys.readouterr().err
    assert main(["review", "run", "--video=b.mp4"]) == 0


def test_a_damaged_archive_and_a_run_of_the_first_release_are_explained(run, capsys):
    data = (run / "archive.zip").read_bytes()
    (run / "archive.zip").write_bytes(data[:500] + bytes(9) + data[509:])
    shutil.copytree(STORED, "old")
    for name, cause in [
        ("run", "archive.zip is missing, damaged"),
        ("old", "0.2.0"),
        ("none", "no finished"),
    ]:
        for command in (["correct"], ["review"], ["export", "--to=ctc", "--out=ctc"]):
            assert main([*command, name]) == 1
            assert cause in capsys.readouterr().err
    assert contents(Path("old")) == contents(STORED) and not Path("none").exists()


def corrected(rows, *corrections, frames_at_once=2):
    blocks = [part for _, part in rows.groupby(rows["frame"] // frames_at_once)]
    named = {str(each): Correction(*each) for each in corrections}
    return pd.concat(correct(blocks, range(rows["frame"].max() + 1), named), ignore_index=True)


def test_a_filled_gap_follows_its_new_ends(final_rows):
    crossing = {1: enumerate(np.linspace(0, 60j, 7)), 2: enumerate(np.linspace(60j, 0, 7))}
    rows = final_rows(crossing, filled=lambda rows: rows["frame"].between(2, 4))
    swapped = corrected(rows, (3, 1, 2, "swap"), frames_at_once=3)
    assert_allclose(swapped.query("id == 1")["cy"], [0, 10, 10, 10, 10, 10, 0])
    split = corrected(rows, (3, 1, 7, "split"), frames_at_once=3).groupby("id")["frame"].agg(list)
    assert split.to_dict() == {1: [0, 1, 2], 2: list(range(7)), 7: [3, 4, 5, 6]}


@pytest.mark.parametrize("frames_at_once", [1, 3, 20])
def test_a_gap_that_a_join_closes_is_filled_in_the_scene(final_rows, frames_at_once):
    """The camera is knocked in frame 3, which only another object's row shows."""
    paths = {1: {0: 0, 1: 10}, 2: {5: 50, 6: 60, 9: 90}, 3: {3: 99j}}
    rows = final_rows(paths, shift_x=lambda rows: 7.0 * (rows["frame"] == 3), area_px=80.0)
    joined = corrected(rows, (5, 1, 2, "join"), (0, 1, 3, "swap"), frames_at_once=frames_at_once)
    assert joined["frame"].is_monotonic_increasing and joined.dtypes.equals(rows.dtypes)
    track = joined.query("id == 3")
    assert track["frame"].tolist() == [0, 1, 2, 3, 4, 5, 6, 9]
    assert_allclose(track["cx"], [0, 10, 20, 23, 40, 50, 60, 90])
    assert_allclose(track["time_s"], track["frame"] / 10)
    filled = track[track["filled"]]
    assert filled["frame"].tolist() == [2, 3, 4] and (filled["width"] == 10).all()
    assert filled["area_px"].isna().all() and not filled["confidence"].any()


def test_a_join_invents_no_path_over_a_very_long_gap(final_rows):
    for last, count in [(LONGEST_GAP + 1, LONGEST_GAP + 2), (LONGEST_GAP + 2, 2)]:
        assert len(corrected(final_rows({1: {0: 0}, 2: {last: 9}}), (last, 1, 2, "join"))) == count


@pytest.mark.parametrize(
    ("corrections", "parents"),
    [
        ([(1, 1, 2, "swap")], {1: 0, 2: 0, 3: 2, 4: 2, 5: 0}),
        ([(4, 1, 3, "join")], {1: 0, 2: 0, 4: 0, 5: 0}),
        ([(0, 1, 0, "delete")], {2: 0, 3: 0, 4: 0, 5: 0}),
        ([(4, 3, 5, "swap")], {1: 0, 2: 0, 3: 0, 4: 1, 5: 1}),
        ([(4, 5, 2, "parent"), (4, 4, 0, "parent")], {1: 0, 2: 0, 3: 1, 4: 0, 5: 2}),
        ([(2, 1, 9, "split")], {1: 0, 2: 0, 3: 9, 4: 9, 5: 0, 9: 0}),
    ],
)
def test_daughters_stay_with_the_cell_that_divided(final_rows, corrections, parents):
    paths = {n: dict.fromkeys(range(4) if n < 3 else range(4, 7), n) for n in range(1, 6)}
    rows = final_rows(paths, parent=lambda rows: rows["id"].isin([3, 4]) * 1)
    assert corrected(rows, *corrections).groupby("id")["parent"].max().to_dict() == parents
    with pytest.raises(InputError, match="3 has not ended when 4 begins"):
        corrected(rows, (4, 4, 3, "parent"))


def test_no_correction_takes_an_identity_out_of_its_region(final_rows):
    rows = final_rows({1: {0: 0, 1: 0}, 2: {0: 9, 1: 9}}, region=lambda rows: rows["id"])
    with pytest.raises(InputError, match="different regions"):
        corrected(rows, (1, 1, 2, "swap"))


def test_a_folder_of_videos_has_one_table_which_corrections_reach(run, tracked, capsys):
    Path("videos").mkdir()
    for name in ("007", "=1+1"):
        shutil.copy(tracked / "scene/video.mp4", f"videos/{name}.mp4")
    track = ["track", "videos", "--preset=told"]
    assert main([*track, "--out=run"]) == 1
    assert "summary.csv already exists" in capsys.readouterr().err
    assert main([*track, "--out=all"]) == main(["correct", "all/007", "mends.csv"]) == 0
    assert main(["correct", "all", "--pixels_per_mm=2"]) == 0
    table = pd.read_csv("all/summary.csv", dtype={"sequence": str})
    assert table["sequence"].tolist() == ["007"] * 3 + ["'=1+1"] * 5
    assert_array_equal(table[:3].drop(columns="sequence"), pd.read_csv("all/007/summary.csv"))
    assert_allclose(table["distance_mm"], table["distance_px"] / 2, atol=1e-5)
