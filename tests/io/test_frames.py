import itertools
import shutil

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from trackjax.errors import InputError
from trackjax.io.footage.stacks import PREFIX_FRAMES
from trackjax.io.frames import open_frames, resize

RAMP = np.broadcast_to(np.arange(20, dtype=np.uint8)[:, None, None], (20, 7, 9))
bounds = st.none() | st.integers(-25, 25)


def levels(frames):
    return [frame.image[0, 0, 0] for frame in frames]


@given(bounds, bounds, st.none() | st.integers(1, 7))
def test_slices_are_pythons(start, stop, step):
    source, frames = open_frames(RAMP, fps=10), slice(start, stop, step)
    expected = list(range(20))[frames]
    if not expected:
        for call in (lambda: list(source.read(frames)), lambda: source.sample(3, frames)):
            with pytest.raises(InputError, match="select nothing from the array, which has 20"):
                call()
        return
    read = list(source.read(frames))
    assert levels(read) == [frame.index for frame in read] == expected
    assert [frame.time for frame in read] == [index / 10 for index in expected]
    assert levels(source.sample(50, frames)) == expected


@pytest.mark.parametrize("step", [0, -1])
def test_frames_only_run_forwards(step):
    with pytest.raises(InputError, match="1 or more"):
        list(open_frames(RAMP).read(slice(None, None, step)))


def test_samples_are_spread_and_transformed():
    samples = open_frames(RAMP).sample(3, slice(2, 13), lambda image: image[:2, :3])
    assert levels(samples) == [2, 7, 12]
    assert {frame.image.shape for frame in samples} == {(2, 3, 3)}
    assert all(np.isnan(frame.time) for frame in samples)


def test_a_stream_replays_what_was_sampled_even_from_one_buffer():
    def camera():
        buffer = np.zeros((7, 9, 3), np.uint8)
        for index in itertools.count():
            buffer[:] = index % 256
            yield buffer

    source = open_frames(camera())
    assert not source.rereadable and source.length is None
    assert [frame.index for frame in source.sample(2)] == [0, PREFIX_FRAMES - 1]
    with pytest.raises(InputError, match="end of a stream"):
        list(source.read(slice(-5, None)))
    assert levels(list(source.read(slice(400)))) == [index % 256 for index in range(400)]
    with pytest.raises(InputError, match="read already"):
        list(source.read())


def test_hot_pixels_do_not_set_the_scale_but_small_objects_do():
    data = np.full((2, 200, 200), 0.25)
    data[:, 50:53, 50:53], data[:, 80:85, 80:85] = 0.75, 0.35
    data[0, 9, 9], data[0, 20, 20], data[1, 30, 30] = 1e4, np.nan, -np.inf
    for source in (data, list(data), iter(data)):
        image = next(open_frames(source).read()).image[..., 0]
        assert image.diagonal()[[0, 9, 20, 51, 82]].tolist() == [0, 255, 0, 255, 51]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("value", "expected"), [(0, 0), (4095, 255), (np.nan, 0)])
def test_one_constant_frame(value, expected):
    (frame,) = open_frames(np.full((1, 5, 5), value, np.float32)).read()
    np.testing.assert_array_equal(frame.image, np.full((5, 5, 3), expected, np.uint8), strict=True)


@pytest.mark.parametrize(
    ("third", "message"),
    [
        (np.zeros((8, 9), np.uint8), "frame 2 is 9x8, but the first is 9x7"),
        (np.zeros((7, 9), np.uint16), "frame 2 is uint16, a different depth"),
        (None, "frame 2 is object"),
    ],
)
def test_a_frame_unlike_the_first_is_named(third, message):
    good = []
    with pytest.raises(InputError, match=message):
        good.extend(open_frames([*RAMP[:2], third]).read())
    assert levels(good) == [0, 1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.mp4", "missing.mp4: no such file"),
        (".", "has no images"),
        ([], "no frames"),
        (iter([]), "no frames"),
        (7.5, "type float"),
        (np.zeros((40, 50, 3), np.uint8), r"not \(40, 50, 3\)"),
        (np.zeros((2, 3, 40, 50), np.uint8), "axes TCYX .* --channel=0 to 2"),
        (np.zeros((1, 2, 8193), np.uint8), "8193x2 are past the limit of 8192"),
    ],
)
def test_bad_sources_are_refused_at_open(source, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        open_frames(source)


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf])
def test_rates_and_scales_are_positive(bad):
    with pytest.raises(InputError, match="positive"):
        open_frames(RAMP, fps=bad)
    with pytest.raises(InputError, match="positive"):
        resize(RAMP[0], bad)


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    (tmp_path / "a").mkdir()
    for index, image in enumerate(RAMP[:3]):
        cv2.imwrite(str(tmp_path / "a" / f"{index}.bmp"), image)
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    original = open_frames(tmp_path / "a").fingerprint()
    assert open_frames(copy).fingerprint() == original
    cv2.imwrite(str(copy / "1.bmp"), RAMP[9])
    assert open_frames(copy).fingerprint() != original
    assert open_frames(RAMP).fingerprint() != open_frames(RAMP + 1).fingerprint()


def test_the_fingerprint_sees_one_pixel_of_a_long_stack(tmp_path):
    stack, prints = np.zeros((40, 128, 128), np.uint8), []
    for name in ("a.tif", "b.tif"):
        tifffile.imwrite(tmp_path / name, stack)
        prints.append([open_frames(source).fingerprint() for source in (tmp_path / name, stack)])
        stack[1, 64, 64] = 1
    assert len(set(np.ravel(prints))) == 4


def test_a_channel_of_a_colour_image_is_one_of_its_colours():
    colours = np.stack([RAMP, RAMP + 50, RAMP + 100], -1)
    green = open_frames(colours, channel=1)
    assert next(green.read()).image[0, 0].tolist() == [50, 50, 50]
    assert green.fingerprint() != open_frames(colours, channel=2).fingerprint()
    for source, channel in [(colours, 3), (RAMP, 1), (RAMP, -1), (RAMP, 0.5)]:
        with pytest.raises(InputError, match=f"no channel {channel}|from 0, not {channel}"):
            open_frames(source, channel=channel)


@pytest.mark.parametrize(("axis", "count"), [(1, 2), (1, 3), (3, 2), (3, 5)])
def test_an_array_of_channels_needs_one_chosen(tmp_path, axis, count):
    np.save(path := tmp_path / "a.npy", np.stack([RAMP + 9 * n for n in range(count)], axis))
    for source in (path, np.load(path)):
        assert levels(open_frames(source, channel=1).read()) == list(range(9, 29))
        with pytest.raises(InputError, match=f"channel {count}.*--channel=0 to {count - 1}"):
            open_frames(source)


def test_a_cut_or_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}] * 3))
    np.save(cut := tmp_path / "cut.npy", RAMP)
    cut.write_bytes(cut.read_bytes()[:-10])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="cut short or damaged, or is not an array"):
            open_frames(path)


def test_shrinking_averages():
    stripes = np.tile(np.uint8([0, 0, 240]), (6, 3))
    np.testing.assert_array_equal(resize(stripes, 1 / 3), np.full((2, 3), 80))
    assert resize(stripes, 0.001).shape == (1, 1)


@pytest.mark.parametrize("scale", [0.1, 0.3, 0.42, 0.6, 0.9])
def test_shrinking_by_any_factor_is_near_the_mean_over_areas(scale):
    noise = np.random.default_rng(0).integers(0, 256, (197, 263, 3), np.uint8)
    image = cv2.normalize(cv2.blur(noise, (3, 3)), None, 0, 255, cv2.NORM_MINMAX)
    small = resize(image, scale)
    plain = cv2.resize(image, small.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert np.abs(small - 1.0 * plain).mean() < 2.5
