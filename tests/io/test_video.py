from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from trackjax.errors import InputError, InputNote
from trackjax.io.footage import video
from trackjax.io.frames import open_frames
from trackjax.io.runs.encoding import write_video
from trackjax.io.sequences import find_sequences

BITS = 12


def numbered(index, width=96):
    """A picture that spells its index in stripes, over noise that gives every packet some bulk."""
    image = np.random.default_rng(index).integers(0, 255, (32, width, 3), np.uint8)
    image[:16] = np.repeat(255 * (index >> np.arange(BITS) & 1), width // BITS)[:, None]
    return image


def number(image):
    return int((image[6, 4::8, 1] > 128) @ 2 ** np.arange(BITS))


def encode(
    path,
    images,
    codec="libx264",
    pixels="yuv420p",
    source="rgb24",
    ticks=None,
    muxer=None,
    prepare=lambda container, stream: None,
):
    """A video at 25 frames a second; `ticks` are the frames' times in 25ths of a second."""
    with av.open(str(path), "w", options=muxer or {}) as container:
        # x264's assembly gives other bytes from run to run, and then a cut falls elsewhere.
        options = {"preset": "veryfast", "g": "12", "x264-params": "b-adapt=0:scenecut=0:asm=0"}
        stream = container.add_stream(codec, 25, options if codec == "libx264" else {})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        prepare(container, stream)
        for tick, image in zip(ticks or range(len(images)), images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, source)
            frame.pts, frame.time_base = tick, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def clip(path, count=40, **options):
    return encode(path, [numbered(index) for index in range(count)], **options)


def add_silence(container, stream=None, seconds=4):
    sound = container.add_stream("aac", 8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), "float32"), "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    container.mux(sound.encode(frame) + sound.encode())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a b é 鱼 100%d.mp4", {}),
        ("a.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("a.mov", {"prepare": add_silence}),
        ("a.mkv", {}),
        ("a.mkv", {"prepare": add_silence}),
        ("a.avi", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("a.ts", {"ticks": range(500, 540)}),
        ("a.flv", {}),
    ],
)
@pytest.mark.usefixtures("any_cores")
def test_every_frame_comes_once_with_its_time(tmp_path, name, options):
    source = open_frames(clip(tmp_path / name, **options))
    frames = list(source.read())
    assert (source.width, source.height, source.length) == (96, 32, 40)
    assert source.fps == pytest.approx(25)
    assert [number(f.image) for f in frames] == [f.index for f in frames] == list(range(40))
    np.testing.assert_allclose([f.time for f in frames], np.arange(40) / 25, atol=1e-6)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_variable_rate_keeps_each_frames_own_time(tmp_path, name):
    ticks = [0, 1, 2, 10, 11, 30, 32, 33]
    path = clip(tmp_path / name, 8, ticks=ticks, codec="mpeg4")
    np.testing.assert_allclose([f.time for f in open_frames(path).read()], np.array(ticks) / 25)
    assert [f.time for f in open_frames(path, fps=2).read()] == list(np.arange(8) / 2)


def test_a_bare_stream_has_no_times(tmp_path):
    source = open_frames(clip(tmp_path / "a.h264"))
    assert source.fps is None
    assert np.isnan([f.time for f in source.read()]).tolist() == [True] * 40
    assert [number(f.image) for f in source.sample(4)] == [0, 13, 26, 39]


def test_an_edit_list_is_not_damage(tmp_path):
    source = open_frames(clip(tmp_path / "a.mp4", ticks=range(-5, 35)))
    assert [number(f.image) for f in source.read()] == list(range(5, 40))
    assert [f.index for f in source.read(slice(-1, None))] == [34]


@pytest.mark.parametrize("declared", [10, 400])
def test_a_wrong_count_in_the_header_is_ignored(tmp_path, declared):
    path = clip(tmp_path / "a.avi", codec="mpeg4")
    data = bytearray(path.read_bytes())
    for start in (data.index(b"avih") + 24, data.index(b"strh") + 40):
        assert data[start] == 40
        data[start : start + 4] = declared.to_bytes(4, "little")
    path.write_bytes(data)
    source = open_frames(path)
    assert [number(f.image) for f in source.read()] == list(range(40))
    assert [number(f.image) for f in source.sample(2)] == [0, 39]


@pytest.fixture(params=[1, 8], ids=["one thread", "in parallel"])
def any_cores(request, monkeypatch):
    monkeypatch.setattr(video, "cores", lambda: request.param)


@pytest.mark.usefixtures("any_cores")
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("into_packet", [0, 100])
def test_a_cut_video_gives_its_good_frames_then_names_the_next(tmp_path, name, into_packet):
    path = clip(tmp_path / name, muxer={"movflags": "faststart"} if "mp4" in name else None)
    with av.open(path) as container:
        cut = list(container.demux())[27].pos + into_packet
    path.write_bytes(path.read_bytes()[:cut])
    source, good = open_frames(path), []
    with pytest.raises(InputError, match="cut short") as error:
        good.extend(number(f.image) for f in source.read())
    assert good == list(range(len(good))) and 24 <= len(good) <= 27
    assert str(error.value).endswith(f"frame {len(good)}")
    assert len(source.sample(5)) >= 4
    assert len(list(source.read(slice(20)))) == 20


@pytest.mark.parametrize("name", ["a.ts", "a.m2ts", "a.h264", "a.flv"])
@pytest.mark.parametrize("cut", [188 * 150, 192 * 150, 188 * 150 + 77])
@pytest.mark.usefixtures("any_cores")
def test_a_cut_stream_is_not_called_complete(tmp_path, name, cut):
    path = clip(tmp_path / name)
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(InputError, match="cut short"):
        list(open_frames(path).read())


@pytest.mark.usefixtures("any_cores")
def test_damage_that_the_decoder_patches_is_noted(tmp_path):
    data = (path := clip(tmp_path / "a.h264")).read_bytes()  # no container can tell of the loss
    with av.open(path) as container:
        packet = list(container.demux())[12]
    path.write_bytes(data[: packet.pos + packet.size // 2] + data[packet.pos + packet.size :])
    with pytest.warns(InputNote, match="damaged at frame 12"):
        assert len(list(open_frames(path).read())) == 40


@pytest.mark.usefixtures("any_cores")
def test_a_patched_frame_is_noted_in_a_file_that_may_be_decoded_in_parallel(tmp_path):
    with av.open(clip(tmp_path / "whole.mp4")) as whole, av.open(tmp_path / "a.mp4", "w") as copy:
        stream = copy.add_stream_from_template(whole.streams.video[0])
        packets = [packet for packet in whole.demux() if packet.size]
        good = packets[12]
        half = bytes(good)[4 : good.size // 2]  # the first four bytes give the length
        bad = packets[12] = av.Packet(len(half).to_bytes(4, "big") + half)
        bad.pts, bad.dts, bad.time_base = good.pts, good.dts, good.time_base
        for packet in packets:
            packet.stream = stream
        copy.mux(packets)
    with pytest.warns(InputNote, match="damaged at frame 12"):
        assert [frame.index for frame in open_frames(tmp_path / "a.mp4").read()] == list(range(40))


@pytest.mark.usefixtures("any_cores")
@pytest.mark.parametrize("first", [1, 2, 3])
@pytest.mark.parametrize("lost", [1, 2])
def test_packets_that_a_transport_stream_lost_are_noted(tmp_path, first, lost):
    data = (path := clip(tmp_path / "a.ts")).read_bytes()
    with av.open(path) as container:
        start = list(container.demux())[12].pos + first * 188
    path.write_bytes(data[:start] + data[start + lost * 188 :])
    with pytest.warns(InputNote, match="break near frame 1[12]") as notes:
        assert len(list(open_frames(path).read())) == 40
    assert len(notes) == 1


@pytest.mark.parametrize("frames", [slice(None), slice(3, 25, 4), slice(-5, None), slice(8, 9)])
def test_parts_are_one_recording(tmp_path, frames):
    spans = {"part1.mp4": range(8), "part2.mp4": range(8, 10), "part10.mp4": range(10, 30)}
    paths = [encode(tmp_path / name, [*map(numbered, span)]) for name, span in spans.items()]
    (sequence,) = find_sequences(sorted(paths))  # as a shell orders part*.mp4
    source, expected = open_frames(sequence.frames), list(range(30)[frames])
    assert (source.length, source.fps, source.files) == (30, 25, paths)
    for found in (list(source.read(frames)), source.sample(30, frames)):
        assert [number(f.image) for f in found] == [f.index for f in found] == expected
        np.testing.assert_allclose([f.time for f in found], np.array(expected) / 25, atol=1e-6)
    assert source.fingerprint() != open_frames(paths[::-1]).fingerprint()
    assert find_sequences(paths[::-1])[0].frames == paths[::-1]


def test_parts_of_two_sizes_are_refused_at_once(tmp_path):
    parts = [clip(tmp_path / "a.mp4", 2), encode(tmp_path / "b.mp4", [numbered(0, 48)])]
    with pytest.raises(InputError, match=r"b.mp4 differs from .*a.mp4"):
        open_frames(parts)


def test_the_shape_of_a_pixel_is_kept_and_turns_with_the_picture(tmp_path):
    def tag(container, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90)

    write_video(tmp_path / "wide.mp4", [numbered(0)], 25, pixel_aspect=4 / 3)
    assert open_frames(tmp_path / "wide.mp4").pixel_aspect == pytest.approx(4 / 3)
    assert open_frames(clip(tmp_path / "turned.mp4", 2, prepare=tag)).pixel_aspect == 0.5
    assert open_frames(clip(tmp_path / "plain.mp4", 2)).pixel_aspect == 1


def test_a_change_of_size_names_the_frame(tmp_path):
    parts = [clip(tmp_path / "a.h264", 12), encode(tmp_path / "b.h264", [numbered(0, 48)] * 5)]
    (tmp_path / "c.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    source, good = open_frames(tmp_path / "c.h264"), []
    with pytest.raises(InputError, match="frame 12 is 48x32, but the first is 96x32"):
        good.extend(source.read())
    assert len(good) == len(source.sample(17)) == 12


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_mirror_tags_are_obeyed(tmp_path, degrees, mirrored):
    def tag(container, stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    stored = next(open_frames(clip(tmp_path / "plain.mp4", 2)).read()).image
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]
    source = open_frames(clip(tmp_path / "tagged.mp4", 2, prepare=tag))
    assert (source.height, source.width) == shown.shape[:2]
    for frame in [*source.read(), *source.sample(2)][::2]:
        np.testing.assert_array_equal(frame.image, shown)


@pytest.mark.parametrize(
    ("colorspace", "colour_range", "yuv"),
    [(6, 1, (122, 104, 178)), (1, 1, (112, 110, 176)), (6, 2, (124, 100, 184))],
    ids=["BT.601", "BT.709", "full range"],
)
def test_colours_follow_the_videos_tags(tmp_path, colorspace, colour_range, yuv):
    def tag(container, stream):
        stream.codec_context.width, stream.codec_context.height = 34, 22
        stream.codec_context.colorspace = colorspace
        stream.codec_context.color_range = colour_range

    planes = np.repeat(np.uint8(yuv), np.array([4, 1, 1]) * 17 * 11).reshape(33, 34)
    path = encode(tmp_path / "a.mkv", [planes], "ffv1", source="yuv420p", prepare=tag)
    kr, kb = (0.2126, 0.0722) if colorspace == 1 else (0.299, 0.114)
    full = colour_range == 2
    y = yuv[0] if full else (yuv[0] - 16) * 255 / 219
    u, v = (np.array(yuv[1:]) - 128) * (1 if full else 255 / 224)
    red, blue = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
    expected = [red, (y - kr * red - kb * blue) / (1 - kr - kb), blue]
    assert np.abs(next(open_frames(path).read()).image - expected).max() < 2.5


def test_twelve_bit_video_keeps_its_contrast(tmp_path):
    images = [np.full((21, 35), level, np.uint16) for level in (100, 1100, 4100)]
    path = encode(tmp_path / "a.mkv", images, "ffv1", "gray16le", "gray16le")
    assert [f.image.mean() for f in open_frames(path).read()] == [0, 64, 255]


def test_only_the_slice_is_converted(tmp_path, monkeypatch):
    source, converted, convert = open_frames(clip(tmp_path / "a.mp4")), [], video._to_image
    monkeypatch.setattr(video, "_to_image", lambda *args: converted.append(1) or convert(*args))
    assert [number(f.image) for f in source.read(slice(-10, -1, 4))] == [30, 34, 38]
    assert len(converted) == 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_a_long_video_is_sampled_by_seeking(tmp_path, name, monkeypatch):
    source = open_frames(clip(tmp_path / name, 600))
    monkeypatch.setattr(video, "_FRAMES_PER_SEEK", 10)
    monkeypatch.setattr(video.VideoReader, "_decode", None)
    for frames, targets in [
        (slice(None), [0, 200, 399, 599]),
        (slice(305, 486), [305, 365, 425, 485]),
    ]:
        samples = source.sample(4, frames)
        found = [number(f.image) for f in samples]
        # A transport stream has no index, so a seek lands late and may miss the last target.
        expected = targets[:3] if name == "a.ts" else targets
        np.testing.assert_allclose(found, expected, atol=14)
        np.testing.assert_allclose([f.index for f in samples], found, atol=2)
        assert all(index in range(600)[frames] for index in found)


def test_files_that_are_not_videos_are_refused_at_once(tmp_path):
    (tmp_path / "notes.txt").write_text("1,2,3,4\n" * 500)
    (tmp_path / "noise.mp4").write_bytes(np.random.default_rng(0).bytes(5000))
    (tmp_path / "empty.avi").touch()
    with av.open(str(tmp_path / "sound.m4a"), "w") as container:
        add_silence(container)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{path.name} is not a video"):
            open_frames(path)


def test_a_name_like_a_url_is_a_local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clip(tmp_path / "a.mp4", 3)
    with pytest.raises(InputError, match="no such file"):
        open_frames("concat:a.mp4")
    clip(tmp_path / "concat:a.mp4", 5)
    assert len(list(open_frames("concat:a.mp4").read())) == 5


def test_a_real_recording(shared_data):
    source = open_frames(shared_data / "mot" / "TUD-Campus" / "video.mp4")
    assert (source.width, source.height, source.fps, source.length) == (640, 480, 25, 71)
    last = list(source.read(slice(70, None)))
    assert [(f.index, f.time) for f in last] == [(70, pytest.approx(2.8))]
    np.testing.assert_array_equal(source.sample(2)[1].image, last[0].image)


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    data = (Path(__file__).parents[1] / "stored/v1/scene/video.mp4").read_bytes()
    assert b"Lavf" in data
    (tmp_path / "tagged.mp4").write_bytes(data.replace(b"Lavf", b"Caf\xe9"))
    assert len(list(open_frames(tmp_path / "tagged.mp4").read())) == 12
