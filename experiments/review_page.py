"""Times the review page of a long synthetic run, and checks that it shows the frames that it names.

./launch.sh experiments/review_page.py --out=out/review      # needs chromium and chromium-driver

Nothing is tracked: the run's rows are made up, and each frame has its own number in stripes.
"""

import io
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from absl import app, flags
from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from trackjax.analysis.blocks import regroup
from trackjax.io.runs.archive import ARCHIVE, Archive, write_archive
from trackjax.io.runs.encoding import write_video
from trackjax.io.runs.run_folder import RunFolder
from trackjax.runner.finished import FOOTAGE, REVIEW, describe_input
from trackjax.runner.review import write_review

WIDTH, HEIGHT, BITS = 320, 240, 20
_STRIPES = 16
"""Their height, at the top of the frame."""
_TRACK_FRAMES = 2000
"""After this many, an object gets a new identity."""
_QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking"
_QUIET += " disable-component-update disable-sync disable-dev-shm-usage"


def open_browser() -> webdriver.Chrome:
    """Chromium, with a page of 1280x720."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in _QUIET.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver") or "chromedriver")
    driver = webdriver.Chrome(options, service)
    margins = driver.execute_script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
    driver.set_window_size(1280 + margins[0], 720 + margins[1])
    return driver


def wait_for_frame(driver: webdriver.Chrome, frame: int | None = None) -> None:
    """Until the page names this frame, or any."""

    def is_shown(_: object) -> bool:
        text = driver.find_element("id", "shown").text
        return text.startswith("Frame") if frame is None else text == f"Frame {frame}"

    WebDriverWait(driver, 60, 0.01).until(is_shown)


def go_to(driver: webdriver.Chrome, frame: int) -> None:
    driver.find_element("id", "goto").send_keys(f"{frame}\n")
    wait_for_frame(driver, frame)


def number_shown(driver: webdriver.Chrome) -> int:
    """What the stripes on the screen say."""
    places = [[(bit + 0.5) * WIDTH / BITS, _STRIPES / 2] for bit in range(BITS)]
    places = driver.execute_script("return arguments[0].map((at) => stage.toScreen(at))", places)
    shot = Image.open(io.BytesIO(driver.find_element("id", "picture").screenshot_as_png))
    x, y = np.array(places, int).T
    return int((np.asarray(shot.convert("L"))[y, x] > 128) @ 2 ** np.arange(BITS))


def _places(frames: np.ndarray, objects: int) -> np.ndarray:
    """x and y, by frame and object."""
    random = np.random.default_rng(0)
    rates, phases = random.uniform(0.005, 0.02, (objects, 2)), random.uniform(0, 6, (objects, 2))
    return (160, 135) + (140, 85) * np.sin(frames[:, None, None] * rates + phases)


def numbered_frames(count: int, objects: int) -> Iterator[np.ndarray]:
    grain = np.random.default_rng(0).integers(150, 220, (HEIGHT // 4, WIDTH // 4, 1), np.uint8)
    ground = cv2.resize(grain.repeat(3, 2), (WIDTH, HEIGHT))
    for frame, places in enumerate(_places(np.arange(count), objects)):
        image = ground.copy()
        image[:_STRIPES] = 255 * (frame >> np.arange(BITS) & 1).repeat(WIDTH // BITS)[:, None]
        for place in places.astype(int).tolist():
            cv2.circle(image, place, 4, (40, 40, 40), cv2.FILLED)
        yield image


def write_run(folder: Path, video: Path, frames: range, objects: int) -> None:
    """As much of a run as `review` reads."""
    frame, slot = (each.ravel() for each in np.meshgrid(frames, range(objects), indexing="ij"))
    places = _places(np.array(frames), objects).reshape(-1, 2)
    places += np.random.default_rng(1).normal(0, 0.3, places.shape)
    identity = 1 + slot + objects * ((frame + 97 * slot) // _TRACK_FRAMES)
    rows = pd.DataFrame(
        {"frame": frame, "time_s": frame / 25, "id": identity, "tracklet": identity}
    )
    rows[["cx", "cy"]] = places
    rows[["width", "height", "angle_deg"]] = np.random.default_rng(2).normal(9, 0.5, (len(rows), 3))
    rows = rows.assign(confidence=1.0, filled=False, shift_x=0.0, shift_y=0.0)
    blocks = regroup([rows.sort_values(["frame", "id"], ignore_index=True)])
    picture = cv2.imencode(".jpg", np.zeros((HEIGHT, WIDTH), np.uint8))[1].tobytes()
    archive = Archive(blocks, [], frames, (WIDTH, HEIGHT), None, picture=picture)
    record = {"frames": [frames.start, frames.stop, frames.step], **describe_input(video)}
    record |= {"width": WIDTH, "height": HEIGHT, "channel": None, "pixel_aspect": 1.0}
    with RunFolder(folder, {"command": "track"}, [ARCHIVE], overwrite=True) as run:
        record["archive_id"] = write_archive(run.drafts / ARCHIVE, archive)
        run.publish(record, complete=True)


def main(_: list[str]) -> None:
    out, count, objects = Path(flags.FLAGS.out).absolute(), flags.FLAGS.frames, flags.FLAGS.objects
    run, video = out / "run", out / "video.mp4"
    write_video(video, numbered_frames(count, objects), 25)
    write_run(run, video, range(count), objects)
    start = time.perf_counter()
    shown = write_review(run, 500, None, overwrite=True)
    print(f"review: {time.perf_counter() - start:.0f} s, with {shown['found']} moments")
    for path in filter(Path.exists, [run / REVIEW, run / FOOTAGE]):
        print(f"{path.name}: {path.stat().st_size / 1e6:.1f} MB")

    with open_browser() as driver:
        opening, going, wrong = [], [], 0
        for _round in range(5):
            driver.get("about:blank")
            start = time.perf_counter()
            driver.get((run / REVIEW).as_uri())
            wait_for_frame(driver)
            opening.append(time.perf_counter() - start)
        frames = [0, count - 1, *np.random.default_rng(1).integers(0, count, 398).tolist()]
        for frame in frames:
            start = time.perf_counter()
            go_to(driver, frame)
            going.append(time.perf_counter() - start)
            wrong += number_shown(driver) != frame
        driver.save_screenshot(out / "page.png")
    print(f"to the first frame: {', '.join(f'{each:.2f}' for each in opening)} s")
    print(f"to any frame: {np.median(going):.2f} s, and at most {max(going):.2f} s")
    print(f"wrong frames: {wrong} of {len(frames)}")


if __name__ == "__main__":
    flags.DEFINE_string("out", "out/review", "Where to write the video and the run.")
    flags.DEFINE_integer("frames", 100_000, "The run's length.")
    flags.DEFINE_integer("objects", 10, "The objects in each frame.")
    app.run(main)
