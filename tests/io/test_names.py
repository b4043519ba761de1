"""The order, the gaps and the series that the names of images give."""

import datetime
from pathlib import Path

import natsort
import numpy as np
import pytest
from PIL import Image

from trackjax.errors import InputError, InputNote
from trackjax.io.footage.names import choose_series, count_steps
from trackjax.io.frames import open_frames
from trackjax.io.given.label_images import open_label_images
from trackjax.io.sequences import find_sequences

pytestmark = pytest.mark.filterwarnings("error")
N = range(30)
NEW_YEAR = datetime.datetime(2020, 12, 31, 23, 58)


def stamps(pattern, seconds):
    return [f"{NEW_YEAR + datetime.timedelta(seconds=seconds * n):{pattern}}" for n in N]


def choose(stems, channel=None):
    paths = [Path(stem if stem.endswith(".jpg") else f"{stem}.png") for stem in stems]
    return choose_series(natsort.natsorted(paths), channel)[0]


def stems_of(series):
    return [path.stem for path in series.paths]


@pytest.mark.parametrize(
    "stems",
    [
        [f"t_{round(0.04 * n, 2)}" for n in N],
        [f"t_{0.25 * n:g}s" for n in N],
        [f"{0.1 * n}" for n in N],
        [f"t_{0.25 * n:.2f}".replace(".", ",") for n in N],
        [f"t_{n / 4 - 3}" for n in N],
        ["t_0.5", "t_0.75", "t_1.0", "t_1.25"],
        [f"cam1.{n}" for n in N],
        [f"exp2.5_cam1.{n:03}" for n in N],
        [f"frame-{n}" for n in N],
        [f"frame_-{n}" for n in N],
        [f"{10 * n}" for n in N],
        [f"{1598374000000 + round(n * 33.37)}" for n in N],
        [f"{n}_{1598374 + n / 30:.3f}" for n in N],
        [f"id{n * 7919 % 1000}_{n}" for n in N],
        [f"{n:04}_{'abcdefghijklmnopqrstuvwxyzåäöü'[n]}" for n in N],
        [f"A1_{n // 12:02}d{n % 12 * 2:02}h00m" for n in N],
        [f"{stamp}_{n}" for n, stamp in enumerate(stamps("%Y%m%d_%H%M%S", 0.2))],
        [f"{stamp}_{n:04}" for n, stamp in enumerate(stamps("%Y%m%d", 5))],
        stamps("%Y-%m-%d_%H-%M-%S", 10),
        stamps("cam1_%Y%m%dT%H%M%S.%f", 0.25),
        stamps("IMG_%Y%m%d%H%M%S", 10),
        stamps("%Yy%mm%dd_%Hh%Mm", 1800),
        stamps("%d.%m.%Y %H.%M", 3600),
        stamps("%m-%d-%Y", 86400),
        stamps("%H-%M-%S", 3),
    ],
    ids=lambda stems: stems[1],
)
def test_one_series_is_in_time_order_with_no_gaps(stems):
    series = choose(stems)
    assert stems_of(series) == stems
    assert count_steps(series) is None


@pytest.mark.parametrize(
    "pattern",
    [
        "dish_t{t:03}_ch{c:02}",
        "C{c}-stack{t}",
        "img_channel00{c}_position000_time{t:09}_z000",
        "{t}_{c}",
        "x_w{c}{word}_t{t}",
        "{word}{t}",
        "{both:04}_{word}",
        "{both:04}_c{c}",
        "t{t}_ch{c}_{both}ms",
        "2020-01-01_12-00-{t:02}_ch{c}",
        "c{c}.{t:03}",
    ],
)
def test_channels_are_listed_and_chosen(pattern):
    words = ["DAPI", "GFP"]
    stems = [[pattern.format(t=t, c=c, word=words[c], both=2 * t + c) for t in N] for c in (0, 1)]
    for channel in (None, 2):
        with pytest.raises(InputError, match=r"2 series of images, 0: .*, 1: .*--channel=0 to 1"):
            choose(stems[0] + stems[1], channel)
    assert [stems_of(choose(stems[0] + stems[1], c)) for c in (0, 1)] == stems


@pytest.mark.parametrize(
    "stems",
    [
        [f"cam{c}_{t}" for c in (1, 2) for t in N],
        [f"cam{n // 15}_{n}" for n in N],
        [f"clip{n // 15}_{n}" for n in N],
        [f"{well}_t{t}" for well in ("A01", "A02", "B01") for t in N],
        [f"t{t}_z{z}" for z in N for t in range(3)],
        [f"pos{p}_t{t}_ch{c}" for p in (0, 1) for c in (0, 1) for t in N],
        [f"20200101_{hour}00_t{t:03}" for hour in (12, 14) for t in N],
        [f"{c}.{t:03}" for c in (1, 2) for t in N],
        [f"{t}{suffix}" for suffix in ("", ".jpg") for t in N],
        [f"{start + t}" for start in (1000, 2000) for t in N],
    ],
    ids=lambda stems: stems[1],
)
def test_two_series_are_never_read_as_one(stems):
    with pytest.raises(InputError, match="series"):
        count_steps(choose(stems))


def test_a_channel_does_not_choose_a_position():
    with pytest.raises(InputError, match=r"give the files of one, as in pos0_t\*.png"):
        choose([f"pos{p}_t{t}" for p in (0, 1) for t in N], 1)


@pytest.mark.parametrize(
    "stems", [["v1.2", "v1.17", "v1.3", "v1.91", "v1.926"], ["01-02-2020", "02-01-2020"]]
)
def test_an_unclear_order_is_refused(stems):
    with pytest.raises(InputError, match="comes first"):
        choose(stems)


def test_a_stray_picture_is_left_out():
    with pytest.warns(InputNote, match="left out 2 .*background.png, mask1.png"):
        assert stems_of(choose(["background", "mask1", *map(str, N)])) == list(map(str, N))


def test_uneven_numbers_are_noted():
    with pytest.warns(InputNote, match="not evenly spaced"):
        assert count_steps(choose(["0", "10", "26", "41", "77"])) is None


@pytest.mark.parametrize("spell", [str, lambda n: f"f{5 * n + 3}", lambda n: f"t_{n / 4}"])
def test_times_allow_for_missing_frames(tmp_path, spell):
    kept = [0, 1, 2, 5, 6, 10, 11]
    for n in kept:
        Image.new("L", (5, 7), n).save(tmp_path / f"{spell(n)}.png")
    for given in (tmp_path, sorted(tmp_path.iterdir())):
        with pytest.warns(InputNote, match="skip 5 frames"):
            frames = list(open_frames(find_sequences(given)[0].frames, fps=2).read())
        found = [(f.image[0, 0, 0], f.index, f.time) for f in frames]
        np.testing.assert_array_equal(found, [(n, index, n / 2) for index, n in enumerate(kept)])


def test_label_images_are_ordered_as_frames_are(tmp_path):
    for n in range(8):
        Image.new("L", (5, 7), n).save(tmp_path / f"t_{n / 25}.png")
    labels = open_label_images(tmp_path)
    assert [labels[n][0, 0] for n in range(8)] == list(range(8))
