import av
import numpy as np
import pandas as pd
import pytest

from trackjax.errors import InputError
from trackjax.io.frames import SourceFrame, open_frames
from trackjax.viz.overlay import draw_overlay, write_overlay
from trackjax.viz.palette import identity_colour


def blank(indices, shape=(200, 640), colour=0):
    return (SourceFrame(np.full((*shape, 3), colour, np.uint8), i, i / 25) for i in indices)


def boxes(frames, **columns):
    box = {"id": 1, "cx": 100.5, "cy": 100.5, "width": 80, "height": 20, "angle_deg": 0}
    return pd.DataFrame({"frame": frames, **box, **columns})


def test_the_file_plays_in_a_browser(tmp_path):
    path = tmp_path / "é 100%d.mp4"
    write_overlay(path, blank(range(5), (35, 51), (200, 90, 40)), [], 30000 / 1001)
    data = path.read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 52, 36)
    frames = list(open_frames(path).read())
    np.testing.assert_allclose([f.time for f in frames], np.arange(5) * 1001 / 30000)
    below_the_number = frames[4].image[24:]
    assert np.abs(below_the_number - np.array([200, 90, 40])).max() <= 4


def test_a_failure_leaves_no_file(tmp_path):
    def failing():
        yield from blank(range(3))
        raise InputError("cut short")

    for frames in (failing(), []):
        with pytest.raises(InputError):
            write_overlay(tmp_path / "a.mp4", frames, [], None)
        assert not list(tmp_path.iterdir())


def test_a_positive_angle_turns_clockwise():
    (image,) = draw_overlay(blank([0]), [boxes([0], angle_deg=30)])
    assert tuple(image[120, 135]) == identity_colour(1)
    assert not image[80, 135].any() and not image[110, 117].any()


def test_rows_meet_their_frames_across_chunks_and_gaps():
    rows = boxes([3, 5, 5, 7], id=[1, 1, 2, 2], cx=[500, 100, 300, 300])
    images = list(draw_overlay(blank([4, 5, 6, 7]), [rows[:2], rows[:0], rows[2:]]))
    drawn = [[image[110, x].any() for x in (100, 300, 500)] for image in images]
    assert drawn == [[0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 0]]


def test_rows_are_read_only_as_frames_need_them():
    chunks = iter([boxes([frame]) for frame in range(10)])
    next(draw_overlay(blank(range(10)), chunks))
    assert len(list(chunks)) == 8


@pytest.mark.parametrize("shape", [(200, 200), (200, 640)])
def test_filled_rows_are_thinner(shape):
    measured, filled = draw_overlay(blank([0, 1], shape), [boxes([0, 1], filled=[False, True])])
    assert 0 < filled[105:115, 100].sum() < 0.8 * measured[105:115, 100].sum()


def test_trails_fade_and_end():
    *_, image = draw_overlay(blank(range(50)), [boxes(range(50), cx=10.0 * np.arange(50))])
    gone, old, middle, new = image[100, [150, 240, 340, 420]].sum(1)
    assert 0 == gone < old < middle < new


def test_each_frame_has_the_source_s_number_at_the_top_right():
    _, seventh = draw_overlay(blank([3, 7]), [])
    same, eighth = draw_overlay(blank([7, 8]), [])
    assert np.array_equal(seventh, same) and not np.array_equal(seventh, eighth)
    assert seventh[:30, -100:].max() > 200 and not seventh[:, :-100].any()


def test_the_label_is_in_the_corner_of_a_copy():
    frames = list(blank([0]))
    (image,) = draw_overlay(frames, [], "synthetic")
    assert image[:30, :100].max() > 200 and not image[30:].any()
    assert not frames[0].image.any()


def test_in_a_crowd_a_tag_that_would_hide_another_object_is_left_out():
    """Each box lies where the tag of the one below it would be, so only the top row has tags."""
    x, y = (each.ravel() for each in np.meshgrid(20 + 36 * np.arange(16), [100, 114]))
    rows = boxes([0] * 32, id=range(11, 43), cx=x, cy=y, width=10, height=20)
    (image,) = draw_overlay(blank([0]), [rows])
    assert image[84:88, x[:16]].any(axis=(0, 2)).all()
    assert not image[98:102, x[:16]].any()
