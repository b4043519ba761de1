"""The review page, used to the end of each job."""

import json
import os
import shutil
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

import trackjax
from experiments import review_page as study
from tests import arena
from tests.analysis.browser import Page
from tests.analysis.outlined import draw
from trackjax.analysis.corrections import correct
from trackjax.cli.main import main
from trackjax.io.given.corrections import read_corrections
from trackjax.io.runs.encoding import write_video
from trackjax.runner import review
from trackjax.runner.finished import Finished
from trackjax.viz.review import review_page

pytestmark = pytest.mark.xdist_group("arena")
SWAP = f"Swap 1 and 2 from frame {arena.SWAP}"


@pytest.fixture(scope="module")
def chromium():
    if not (os.environ.get("TRACKJAX_NEEDS_BROWSER") or shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromium-driver")
    with study.open_browser() as driver:
        yield driver


@pytest.fixture
def opened(chromium, tmp_path, monkeypatch):
    """Reviews a run and opens its page, for a user who has not been there before."""
    downloads = tmp_path / "home/Downloads"
    downloads.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(downloads.parent))
    monkeypatch.chdir(tmp_path)
    allowed = {"behavior": "allow", "downloadPath": str(downloads)}
    chromium.execute_cdp_cmd("Browser.setDownloadBehavior", allowed)

    def open_page(run, write=True):
        assert not write or main(["review", str(run)]) == 0
        return Page(chromium, downloads, run)

    yield open_page
    chromium.execute_script("if (location.protocol === 'file:') localStorage.clear()")
    chromium.get("about:blank")
    assert not chromium.get_log("browser")


def amend_record(run, **fields):
    """As a later release's `track` would have written it, which the ledger need not know."""
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | fields))
    (run / ".trackjax-written").unlink()


def animals(frame, *numbers):
    return [arena.POSES[frame, number, :2] for number in numbers]


def test_planted_mistakes_are_mended_from_the_keyboard(opened, run, tracked):
    run = run.rename("<b> it's $a")
    page = opened(run)
    assert page.text("h1") == run.name and not page.all("b")
    assert page.text("#moments").split("\n")[::2] == ["contact 1, 2", "break 3, 4", "brief 5"]
    page.press("j")
    assert "Both are in frame 0" in page.text("#message")
    page.press(Keys.RIGHT, Keys.RIGHT, "s")
    assert page.decisions() == [f"Swap 1 and 2 from frame {arena.SWAP + 1}"]
    page.press("u", Keys.LEFT, Keys.DOWN, "j")
    assert page.text("h2") == "These two tracks are now joined, as 3."
    page.press(Keys.HOME, "s")
    assert page.text("#progress") == "2 of 3 moments decided · not applied"
    page.save_and_run()

    page.reload()  # `correct` has brought the page up to date
    assert page.text("#progress") == "2 of 3 moments decided"
    assert page.text("[aria-selected=true]").startswith("brief 5")
    page.press("d")
    assert "Delete all of …" in page.text("#actions") and "deleted" in page.text("h2")
    page.save_and_run()
    assert trackjax.score(run, tracked / "scene")["idf1"] == 1


def test_a_swap_is_made_at_a_frame_that_no_moment_lists(opened, run):
    page, before = opened(run), pd.read_csv(run / "tracks.csv")
    page.go_to(3)
    page.press("+")
    page.click(*animals(3, 0, 2))
    page.press("s")
    assert page.decisions() == ["Swap 1 and 3 from frame 3"]
    page.save_and_run()
    first = pd.read_csv(run / "tracks.csv").query("id == 1").set_index("frame")["cx"]
    was = before.set_index(["id", "frame"])["cx"]
    assert first[[2, 3, 20]].tolist() == [was[1, 2], was[3, 3], was[3, 20]]


def test_a_reload_half_way_loses_nothing_whether_or_not_it_was_saved(opened, run, tracked):
    page = opened(run)
    page.press("s")
    assert page.save().name == "corrections.csv" and "Saved" not in page.text("main")
    page.press("n", "j")
    page.reload()
    assert page.decisions() == [SWAP, "Join 4 to 3"] and "restored" in page.text("#message")
    page.press("d")
    page.save_and_run()
    assert trackjax.score(run, tracked / "scene")["idf1"] == 1


def test_a_saved_file_is_loaded_and_one_applied_elsewhere_is_taken_up(opened, run):
    page = opened(run)
    page.press(Keys.END, "d")
    Path("other.csv").write_text("frame,id,other_id,action,run\n24,1,2,swap,run-0\n")
    assert "Line 2: it was made for another run" in page.load("other.csv")
    Path("swap.csv").write_text(f"\ufeffAction;ID;Other ID;Frame\r\nSwap;1;2;{arena.SWAP}\r\n")
    assert "kept 1 more" in page.load("swap.csv")
    assert page.decisions() == [SWAP, "Delete 5 from frame 10"]

    Path("join.csv").write_text(f"frame,id,other_id,action\n{arena.BREAK},3,4,join\n")
    assert main(["correct", "run", "join.csv"]) == 0
    page.reload()
    assert page.decisions() == ["Join 4 to 3 (applied)", SWAP, "Delete 5 from frame 10"]


def test_an_applied_decision_is_undone_and_later_ones_keep_their_objects(opened, run):
    lines = [
        "frame,id,other_id,action",
        "24,1,2,swap",
        "40,1,,delete",
        "8,3,9,split",
        "9,9,,delete",
    ]
    Path("earlier.csv").write_text("\n".join([*lines, "30,9,4,join"]))
    assert main(["correct", "run", "earlier.csv"]) == 0
    page = opened(run)
    page.undo(3)
    page.undo(0)
    kept = ["Delete 2 from frame 40", "Split 3 at frame 8 (applied)", "Join 4 to 9 (applied)"]
    assert page.decisions() == kept
    page.undo(1)
    assert page.decisions() == [kept[0], "Join 4 to 3"]
    page.press("r")
    assert page.decisions() == kept
    assert page.save_and_run()[-1] == "--overwrite"
    lasts = pd.read_csv(run / "tracks.csv").groupby("id")["frame"].max()
    assert lasts.to_dict() == {1: 47, 2: 39, 3: 7, 5: 12, 9: 47}


def test_accept_is_for_the_open_moment_alone_and_pausing_moves_no_decision(opened, run):
    page = opened(run)
    page.wait(lambda: page.text("#shown") != f"Frame {arena.SWAP}")
    page.press(" ")
    assert SWAP in page.text("#actions")
    page.press("1")
    assert "Swap 3 and 2" in page.text("#actions")
    ActionChains(page.driver).double_click(page.find("[data-key=a]")).perform()
    assert page.decisions() == [f"Accept 1 and 2 at frame {arena.SWAP}"]
    assert page.text("#progress").startswith("1 of 3")
    assert page.text("[aria-selected=true]").startswith("break")


@pytest.fixture
def colony(outlined):
    """Cell 1 divides at frame 8, unseen. Cell 3 is said to divide at frame 5, and does not."""
    labels = np.zeros((16, 64, 96), np.int32)
    for frame, image in enumerate(labels):
        draw(image, 1, 30 - 8 * (frame >= 8) + 16j, 14, 8)
        draw(image, 2 * (frame >= 8), 38 + 16j, 14, 8)
        draw(image, 3 if frame < 5 else 5, 60 + 44j, 14, 8)
        draw(image, 4 * (5 <= frame < 12), 76 + 44j, 10, 8)
    outlined(labels, {4: 3, 5: 3})
    assert main(["track", "video.tif", "--preset=outlined", "--out=run"]) == 0
    return Path("run")


def test_a_missed_division_is_one_action_and_a_false_one_has_its_no(opened, colony):
    page = opened(colony)
    (division,) = [each for each in page.all("#moments li") if "division" in each.text]
    division.click()
    assert page.text("h2") == "Does 3 divide into 4 and 5?"
    page.press("k")
    assert page.text("h2") == "This division has been taken away."
    page.go_to(10)
    page.click((22, 16), (38, 16))
    page.press("v")
    page.reload()
    assert page.decisions() == ["No division: 5 continues 3", "Divide 1 into 6 and 2 at frame 8"]
    page.press("u", "r")
    page.save_and_run()
    lineage = pd.read_csv("run/lineage.csv").set_index("id")[
        ["parent", "first_frame", "last_frame"]
    ]
    assert dict(zip(lineage.index, lineage.to_numpy().tolist(), strict=True)) == {
        1: [0, 0, 7],
        2: [1, 8, 15],
        3: [0, 0, 15],
        4: [0, 5, 11],
        6: [1, 8, 15],
    }


@pytest.mark.parametrize("beside", [False, True], ids=["in the page", "beside it"])
def test_the_frame_shown_is_the_frame_named(opened, beside, monkeypatch):
    with av.open("video.mp4", "w") as container:  # whose frames come at uneven times
        stream = container.add_stream("libx264", 30, width=study.WIDTH, height=study.HEIGHT)
        for index, image in enumerate(study.numbered_frames(200, 2)):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = 3 + index + index // 7, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    study.write_run(Path("run"), Path("video.mp4"), range(5, 200, 3), 2)
    monkeypatch.setattr(review, "MOST_EMBEDDED", 0 if beside else review.MOST_EMBEDDED)
    page = opened("run")
    assert Path("run/review.mp4").exists() == beside
    for frame in (197, 5, 77, 80, 83, 155):
        page.go_to(frame)
        assert study.number_shown(page.driver) == frame
    page.press(*[Keys.LEFT] * 5)
    study.wait_for_frame(page.driver, 140)
    assert study.number_shown(page.driver) == 140
    page.find("#timeline").click()  # in its middle
    study.wait_for_frame(page.driver, 101)
    assert study.number_shown(page.driver) == 101


def test_a_frame_is_not_drawn_before_the_video_has_given_it(opened):
    """Now and then a browser says that it has arrived while it still holds the frame before."""
    write_video(Path("video.mp4"), study.numbered_frames(60, 1), 25)
    study.write_run(Path("run"), Path("video.mp4"), range(60), 1)
    page = opened("run")
    page.go_to(3)
    too_early = """
        const [{ video }, done] = [player.film, arguments[0]];
        player.go(50);
        queueMicrotask(() => video.dispatchEvent(new Event("seeked")));
        setTimeout(done);
    """
    page.driver.execute_async_script(too_early)
    study.wait_for_frame(page.driver, 50)
    assert study.number_shown(page.driver) == 50


def test_a_page_without_its_video_says_so_and_a_second_review_reuses_it(opened, run, monkeypatch):
    monkeypatch.setattr(review, "MOST_EMBEDDED", 0)
    assert main(["review", "run"]) == main(["correct", "run", "mends.csv"]) == 0
    monkeypatch.setattr(Finished, "video", None)
    assert main(["review", "run"]) == 0 and "review.mp4" not in trackjax.Tracks.load(run).files
    Path("sent").mkdir()
    shutil.copy(run / "review.html", "sent")
    page = opened("sent", write=False)
    assert "review.mp4 is not beside the page" in page.text("#message")
    assert "review.mp4" in page.driver.get_log("browser")[0]["message"]


def test_doubts_lead_to_their_frames_and_examples_are_marked(opened, run, capsys):
    doubts = ["The count <i>changes</i> often.", "Few examples were found."]
    examples = {"example_boxes": [[7, 30, 30, 24.5, 18], [40, 20, 40, 30, 20]]}
    earlier = {"frame": [2], "box": [[5, 6, 0, 0]], "wanted": [True]}
    fields = {"calibration": examples, "marks": earlier, "detector": None, "sequence": "=a, b"}
    amend_record(run, doubts=doubts, doubt_frames=[[31, 4], []], **fields)
    page = opened(run)
    printed = capsys.readouterr().out.splitlines()
    assert printed[:2] == [f"doubt: {doubts[0]} (see frames 31, 4)", f"doubt: {doubts[1]}"]
    assert [each.text for each in page.all("#doubts p")] == [
        f"{doubts[0]} See frames 31, 4.",
        doubts[1],
    ]
    page.find("#doubts a").click()
    study.wait_for_frame(page.driver, 31)

    page.press("o")
    page.all("#examples button")[1].click()
    page.go_to(7)
    page.click((40, 40))
    saved = page.save()
    assert saved.read_text().splitlines() == [
        "frame,x,y,width,height,label,sequence",
        """2,5,6,,,object,"'=a, b\"""",
        """40,20,40,30,20,other,"'=a, b\"""",
        """7,30,30,24.5,18,other,"'=a, b\"""",
    ]
    page.press("u", "u")
    assert page.load(saved) == "Loaded 3 marks from marks.csv."
    assert page.save().read_text() == saved.read_text()


def test_marks_on_an_empty_run_are_learned_from(opened):
    """The objects never move, and the ground is not plain, so only marks can show them."""
    patches = np.random.default_rng(0).integers(120, 250, (16, 20, 1), np.uint8)
    image = cv2.resize(patches.repeat(3, 2), (160, 128))
    for centre in [(40, 40), (110, 80)]:
        cv2.ellipse(image, (centre, (24, 12), 0), (50, 50, 50), cv2.FILLED)
    write_video(Path("still life.mp4"), [image] * 20, 25)
    quick = ["--set=outlines=blobs", "--set=steps=0"]
    assert main(["track", "still life.mp4", "--out=run", "--frames=2:", *quick]) == 0
    assert pd.read_csv("run/tracks.csv").empty
    page = opened("run")
    assert "found nothing" in page.text("#message")
    page.drag((27, 33), (53, 47))
    page.go_to(12)
    page.click((110, 80))
    page.press("o")
    page.click((20, 110))
    page.reload()
    words = page.save_and_run()
    assert words[0] == "track" and words[2].endswith("Downloads/marks.csv")

    record = json.loads(Path("run-marked/run.json").read_text())
    assert record["marks"]["frame"] == [2, 12, 12] and record["frames"] == [2, 20, 1]
    assert record["marks"]["wanted"] == [True, True, False] and record["settings"]["steps"] == 0
    boxes = [[27, 33, 26, 14], [110, 80, 0, 0], [20, 110, 0, 0]]
    assert_allclose(record["marks"]["box"], boxes, atol=0.7)
    rows = pd.read_csv("run-marked/tracks.csv")
    on_the_marked_object = (
        np.hypot(rows["cx"].to_numpy(float) - 40, rows["cy"].to_numpy(float) - 40) < 5
    )
    assert on_the_marked_object.sum() >= 15


def test_with_500_moments_the_page_and_the_command_agree_on_any_keys(opened, run):
    finished = Finished.open(run)
    data = review.gather(finished, 3)
    data |= {"moments": (data["moments"] * 167)[:500], "name": "</script><!--<b>$data"}
    review.footage.write_footage(Path("a.mp4"), finished.video().read(), finished.archive.size)
    Path("review.html").write_text(review_page(data, [], Path("a.mp4").read_bytes()), "utf-8")
    page = opened(".", write=False)
    assert page.text("h1") == data["name"]
    page.press(Keys.END, Keys.UP)
    selected = page.find("#moments [aria-selected=true]")
    assert selected == page.all("#moments li")[498] and 0 < selected.rect["y"] < 720
    assert page.text("h2") == "Does each of 1 and 2 stay on its own object?"

    keys = [*"asssjjjxx12", *[Keys.UP, Keys.LEFT, Keys.RIGHT] * 2]
    page.press(Keys.HOME, *"xj", Keys.DOWN, *"jx", Keys.HOME, "s")
    page.press(*np.random.default_rng(0).choice(keys, 30), Keys.HOME, "e")
    page.undo(3)
    corrections = read_corrections(page.save(), data["id"])
    assert {each.action for each in corrections.values()} >= {"swap", "join", "split", "delete"}
    rows = pd.concat(correct(finished.archive.rows, finished.archive.frames, corrections))
    before = pd.concat(finished.archive.rows)[["id", "frame", "tracklet"]]
    script = "return arguments[0].map(([tracked, frame]) => identities.now({ tracked, frame }))"
    shown = before.assign(id=page.driver.execute_script(script, before.to_numpy().tolist()))
    written = rows.loc[~rows["filled"], list(before)]
    assert sorted(shown.query("id > 0").to_numpy().tolist()) == sorted(written.to_numpy().tolist())
