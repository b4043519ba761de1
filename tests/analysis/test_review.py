"""The doubtful moments, and their page in a real browser, opened from the disk."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import trackjax
from tests import arena
from trackjax.analysis.corrections import correct
from trackjax.analysis.moments import find_moments
from trackjax.cli.main import main
from trackjax.io.corrections import read_corrections
from trackjax.runner.finished import Finished
from trackjax.runner.review import gather
from trackjax.viz.review import review_page

pytestmark = pytest.mark.xdist_group("arena")
QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking"
QUIET += " disable-component-update disable-sync disable-dev-shm-usage window-size=1280,800"


@pytest.fixture(scope="module")
def chromium():
    if not (os.environ.get("TRACKJAX_NEEDS_BROWSER") or shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in QUIET.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver") or "chromedriver")
    with webdriver.Chrome(options, service) as driver:
        yield driver


class Page:
    def __init__(self, driver, path):
        self.driver, self.saved = driver, Path("corrections.csv").absolute()
        downloads = {"behavior": "allow", "downloadPath": str(self.saved.parent)}
        driver.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        driver.get(Path(path).absolute().as_uri())

    def press(self, *keys):
        self.driver.find_element("tag name", "body").send_keys(*keys)

    def text(self, selector):
        return self.driver.find_element("css selector", selector).text

    def save(self):
        self.saved.unlink(missing_ok=True)
        self.press("w")
        WebDriverWait(self.driver, 60, 0.05).until(
            lambda _: self.saved.exists() and self.saved.stat().st_size
        )
        assert not self.driver.get_log("browser")  # no error, and nothing refused
        return self.saved


def test_planted_mistakes_are_mended_from_the_keyboard(chromium, run, tracked):
    run = run.rename("<b>")
    assert main(["review", str(run)]) == 0
    page = Page(chromium, run / "review.html")
    assert page.text("h1") == "<b>" and not chromium.find_elements("tag name", "b")
    assert page.text("#moments").split("\n")[::2] == ["contact 1, 2", "break 3, 4", "brief 5"]
    grey = "return byId('clip').getContext('2d').getImageData(3, 3, 1, 1).data[1]"
    WebDriverWait(chromium, 60, 0.05).until(lambda _: 170 < chromium.execute_script(grey) < 210)

    page.press("j")
    assert "Both are in frame 0" in page.text("#message")
    page.press(Keys.RIGHT, Keys.RIGHT, "s")
    assert page.text("#corrections") == f"Swap 1 and 2 from frame {arena.SWAP + 1}"
    page.press("u", Keys.LEFT, Keys.DOWN, "j", Keys.HOME, "s")
    assert page.text("#progress") == "2 of 3 moments decided · not saved"
    assert main(["correct", str(run), str(page.save())]) == 0

    assert main(["review", str(run)]) == 0  # which goes on from there
    page = Page(chromium, run / "review.html")
    assert page.text("#progress") == "2 of 3 moments decided"
    page.press(Keys.END, "d")
    assert main(["correct", str(run), str(page.save())]) == 0
    assert trackjax.score(run, tracked / "scene")["idf1"] == 1


def test_with_500_moments_the_page_and_the_command_agree_on_any_keys(chromium, run):
    finished = Finished.open(run)
    data = gather(finished, 3, None)
    data |= {"moments": (data["moments"] * 167)[:500], "name": "</script><!--<b>$data"}
    Path("many.html").write_text(review_page(data), "utf-8")
    page = Page(chromium, "many.html")
    assert page.text("h1") == data["name"]
    page.press(Keys.END, Keys.UP)
    selected = chromium.find_element("css selector", "#moments [aria-selected=true]")
    assert selected == chromium.find_elements("css selector", "#moments li")[498]
    assert (
        0 < selected.rect["y"] < 800
        and page.text("h2") == "Does each of 1 and 2 stay on its own object?"
    )

    keys = [*"asssjjjxx12", *[Keys.UP, Keys.LEFT, Keys.RIGHT] * 2]
    page.press(
        Keys.HOME,
        *"xj",
        Keys.DOWN,
        *"jxs",
        *np.random.default_rng(0).choice(keys, 30),
        Keys.HOME,
        "e",
    )
    corrections = read_corrections(page.save(), data["id"])
    assert {each.action for each in corrections.values()} >= {"swap", "join", "split", "delete"}
    rows = pd.concat(correct(finished.archive.rows, finished.archive.frames, corrections))
    before = pd.concat(finished.archive.rows)[["id", "frame", "tracklet"]]
    script = "return arguments[0].map(([id, frame]) => identities.now(id, frame))"
    shown = before.assign(id=chromium.execute_script(script, before.to_numpy().tolist())).query(
        "id > 0"
    )
    assert sorted(shown.to_numpy().tolist()) == sorted(rows[list(before)].to_numpy().tolist())


def test_each_kind_of_doubt_is_found_whatever_the_blocks(final_rows):
    def walk(start, frames, speed=1):
        return {frame: start + speed * frame for frame in frames}

    paths = {
        1: walk(100 + 100j, range(30)) | walk(200 + 100j, range(30, 60)),
        2: walk(100 + 200j, range(20)),
        3: walk(100 + 200j, range(23, 60)),
        4: walk(300 + 300j, range(10)),
        5: walk(300 + 290j, range(10, 40)),
        6: walk(300 + 310j, range(10, 60)),
        7: walk(20 + 50j, range(15), -1),  # which leaves the picture
        8: walk(200 + 30j, range(45, 60)),
    }
    rows = final_rows(paths, parent=lambda rows: 4 * rows["id"].isin([5, 6]))
    whole, parts = (
        find_moments([part for _, part in rows.groupby(rows["frame"] // count)], 1, (500, 500))
        for count in (99, 4)
    )
    pd.testing.assert_frame_equal(whole, parts)
    assert whole[["reason", "frame", "id", "other_id"]].to_numpy().tolist() == [
        ["break", 23, 2, 3],
        ["jump", 30, 1, 0],
        ["vanishes", 39, 5, 0],
        ["appears", 45, 8, 0],
        ["division", 10, 5, 4],
    ]
    assert find_moments([rows[:0]], 1, (500, 500)).empty and find_moments(
        [rows[:1]], 1, (500, 500)
    )["reason"].tolist() == ["brief"]
