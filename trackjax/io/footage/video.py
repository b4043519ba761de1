"""Reading frames from a video file, through PyAV."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from trackjax.errors import InputError, note
from trackjax.io.footage.pixels import PixelSize, Reader, SourceFrame, Timing, check_size, spread
from trackjax.io.footage.ser import read_ser_times
from trackjax.io.threads import FEW_CORES, cores

_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg draws text files as videos
# Cameras write tags that are not UTF-8. From 19 on, PyAV has no such option and needs none.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_COUNTED_BYTES = 64 * 2**20  # smaller files are counted, since headers can be wrong
_FRAMES_PER_SEEK = 125  # what a seek costs in decoded frames: half of x264's gap between key frames
_WITHOUT_A_RATE = {"fits", "image2", "ser"}  # which FFmpeg does not flag as such
_SHOWING_CUTS = {"avi", "flv", "matroska", "mp4"}  # containers that say where their packets end
_TS_SYNC = 0x47
_TS_PACKETS = [(188, 188), (188, 192), (204, 204)]  # bytes from the sync byte on, and in all
_REORDERED = 16  # frames by which the order of decoding may differ from that of showing
_SLACK_FRAMES = 2.5  # by which a whole file may end before its declared duration


class VideoReader(Reader):
    """The main video stream of a local file."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        self.files = [path]
        self._count: int | None = None
        self._end, self._noted = math.nan, False
        try:
            with self._open() as (container, stream):
                check_size(self.name, stream.codec_context.width, stream.codec_context.height)
                self._is_avi = container.format.name == "avi"
                self._is_ser = container.format.name == "ser"
                self._shows_cuts = not _SHOWING_CUTS.isdisjoint(container.format.name.split(","))
                first = next(container.decode(stream), None)
                if first is None:
                    raise InputError(f"{path} has no frames")
                self._origin = self._stamp(first) or 0.0
                self._rate = float(stream.average_rate or stream.guessed_rate or 0) or 25.0
                self.timing = Timing(self._rate if _is_timed(container, first) else None)
                if self._is_ser:
                    self.timing = read_ser_times(path)
                aspect = float(stream.sample_aspect_ratio or 1)
                self.pixel = PixelSize(1 / aspect if _orientation(first)[0] else aspect)
                duration = (container.duration or 0) / av.time_base
                declared = stream.frames or round(duration * self._rate)
            small = path.stat().st_size < _COUNTED_BYTES
            self._length = declared if declared and not small else self._count_packets()
        except av.FFmpegError as error:
            raise InputError(
                f"{path} is not a video, or is damaged before frame 0 ({error.strerror})"
            ) from error
        self.length = self._length

    def count(self) -> int:
        if self._count is None:
            self._count = sum(1 for _ in self._decode())
        return self._count

    def duration(self) -> float:
        self.count()
        return super().duration() if self._is_ser else self._end

    def read(self, indices: range) -> Iterator[SourceFrame]:
        reformatter = VideoReformatter()
        # Elsewhere only the last frame's flag shows a cut, and the decoder's threads may lose it.
        in_parallel = self._shows_cuts and cores() > FEW_CORES
        decoded = self._decode_in_parallel() if in_parallel else self._decode()
        wanted = itertools.islice(decoded, indices.start, indices.stop, indices.step)
        for frame, index, time in wanted:
            yield SourceFrame(_to_image(frame, reformatter), index, self._time(index, time))

    def sample(self, count: int, frames: slice) -> Iterator[SourceFrame]:
        indices = range(self._length)[frames]
        targets = spread(indices, count)
        if not targets:
            return
        if self.timing.fps is None or targets[-1] < _FRAMES_PER_SEEK * len(targets):
            wanted = set(targets)
            early = itertools.islice(self._decode(hurried=True), targets[-1] + 1)
            found: Iterable = (item for item in early if item[1] in wanted)
        else:
            found = self._seek(targets, indices)
        reformatter = VideoReformatter()
        with contextlib.suppress(InputError, av.FFmpegError):
            for frame, index, time in found:
                yield SourceFrame(_to_image(frame, reformatter), index, self._time(index, time))

    def _time(self, index: int, decoded: float) -> float:
        return self.timing.time(index) if self._is_ser else decoded

    @contextlib.contextmanager
    def _open(self, hurried: bool = False) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        """A `hurried` stream has threads over its frames, which may hide errors."""
        # A playlist may name URLs, and a file's own name may look like one.
        with av.open(
            f"file:{self._path.absolute()}",
            "r",
            container_options={"protocol_whitelist": "file"},
            **_ANY_TAGS,
        ) as container:
            for stream in container.streams.video:
                cover = stream.disposition & av.stream.Disposition.attached_pic
                codec = stream.codec_context
                if codec is not None and codec.name not in _TEXT_CODECS and not cover:
                    codec.thread_type = "AUTO" if hurried else "SLICE"
                    yield container, stream
                    return
        raise InputError(f"{self._path} is not a video")

    def _count_packets(self) -> int:
        count = 0
        with self._open() as (container, stream), contextlib.suppress(av.FFmpegError):
            for packet in container.demux(stream):
                count += packet.size > 0 and not packet.is_discard
        return count

    def _stamp(self, frame: av.VideoFrame) -> float | None:
        # AVI stores no presentation times, and FFmpeg's guesses come out of order.
        ticks = frame.dts if self._is_avi else frame.pts
        return None if ticks is None or not frame.time_base else float(ticks * frame.time_base)

    def _decode_in_parallel(self) -> Iterator[tuple[av.VideoFrame, int, float]]:
        """`_decode` on every core. At any sign of damage, a careful decoder takes over."""
        given = 0
        with contextlib.suppress(InputError):
            for item in self._decode(hurried=True):
                if item[0].is_corrupt:
                    break
                yield item
                given += 1
            if given == self._count_packets():
                return
        yield from itertools.islice(self._decode(), given, None)

    def _decode(self, hurried: bool = False) -> Iterator[tuple[av.VideoFrame, int, float]]:
        """Every frame, with its index and a time that always rises."""
        index, time, origin = 0, -1 / self._rate, self._origin
        try:
            with self._open(hurried) as (container, stream):
                for frame in _frames(stream, self._packets(container, stream)):
                    stamp = self._stamp(frame)
                    if stamp is not None and stamp - origin > time:
                        time = stamp - origin
                    else:
                        time += 1 / self._rate
                    if frame.is_corrupt:
                        self._note_once(f"is damaged at frame {index}, which the decoder patched")
                    yield frame, index, time if self.timing.fps else math.nan
                    index += 1
        except (av.FFmpegError, EOFError) as error:
            raise InputError(f"{self.name} is cut short or damaged at frame {index}") from error
        if not hurried:
            self._count, self._end = index, time + 1 / self._rate

    def _note_once(self, damage: str) -> None:
        if not self._noted:
            self._noted = True
            note(f"{self.name} {damage}")

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        """The stream's packets. Most cut files end with no error, so this raises EOFError."""
        ends: dict[Any, float] = {stream: 0.0}
        lead = 0.0
        flush = []
        count = 0
        for packet in container.demux():
            ours = packet.stream is stream
            ticks = packet.dts if self._is_avi else packet.pts
            if ticks is not None:
                end = float((ticks + (packet.duration or 0)) * packet.time_base)
                ends[packet.stream] = max(end, ends.get(packet.stream, end))
                lead = max(lead, -float(ticks * packet.time_base))
            if ours and packet.is_corrupt:
                if container.format.name != "mpegts":
                    raise EOFError
                # A transport stream plays on past a gap, which the decoder often does not notice.
                self._note_once(
                    f"has a break near frame {count}, so frames there may be damaged or missing"
                )
            if ours and packet.size:
                count += 1
                yield packet
            elif ours:
                flush = [packet]
        if self._ends_early(container, stream, ends, lead):
            raise EOFError  # before the flush, whose frames may lie beyond missing ones
        yield from flush

    def _ends_early(
        self, container: InputContainer, stream: av.VideoStream, ends: dict[Any, float], lead: float
    ) -> bool:
        """Whether the file promises more, given the time at which each of its streams ended.

        `lead` is how long before 0 a stream began, as sound does to prime its decoder.
        """
        kind, size = container.format.name, self._path.stat().st_size
        if "mp4" in kind:  # by its index, as an edit list makes the declared counts too high
            return any(entry.pos + entry.size > size for entry in stream.index_entries)
        if kind == "mpegts":
            return not _ends_with_a_whole_packet(self._path)
        if (
            "matroska" in kind or kind == "flv"
        ):  # the duration is the longest stream's, which may be sound
            missing = (container.duration or 0) / av.time_base - max(ends.values()) - lead
            return missing * self._rate > _SLACK_FRAMES
        if kind == "ser":
            return round(ends[stream] * self._rate) < stream.frames
        if kind == "avi" and stream.time_base:
            missing = float(stream.frames * stream.time_base) - ends[stream]
            return missing * self._rate > 0.5 and _riff_size(self._path) != size
        return False

    def _seek(
        self, targets: list[int], indices: range
    ) -> Iterator[tuple[av.VideoFrame, int, float]]:
        """A frame near each target, numbered by its time and the average rate."""
        reach = len(indices) * indices.step // (2 * len(targets))
        earliest = indices.start
        with self._open(hurried=True) as (container, stream):
            for target in targets:
                start = self._origin + target / self._rate
                container.seek(int(start / (stream.time_base or 1)), stream=stream)
                wanted = start - (reach + _REORDERED) / self._rate
                for frame in _hastening(container, stream, wanted):
                    stamp = self._stamp(frame)
                    if stamp is None:
                        continue
                    index = round((stamp - self._origin) * self._rate)
                    if index > indices[-1]:
                        break
                    if index >= max(earliest, target - reach):
                        yield frame, index, stamp - self._origin
                        earliest = index + 1
                        break


def _hastening(
    container: InputContainer, stream: av.VideoStream, seconds: float
) -> Iterator[av.VideoFrame]:
    """The next frames, but before that time only those that later ones are decoded from."""
    for packet in container.demux(stream):
        early = packet.dts is not None and packet.dts * (stream.time_base or 1) < seconds
        stream.codec_context.skip_frame = "NONREF" if early else "DEFAULT"
        yield from stream.decode(packet)


def _frames(stream: av.VideoStream, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Raises EOFError at a frame that the decoder flags, if no data comes after it."""
    held: list[av.VideoFrame] = []
    for packet in packets:
        if packet.size:
            yield from held
            held = []
        held += stream.decode(packet)
        while held and not held[0].is_corrupt:
            yield held.pop(0)
    if held:
        raise EOFError


def _is_timed(container: InputContainer, first: av.VideoFrame) -> bool:
    """False for bare streams and pictures, to which FFmpeg lends a rate of its own."""
    kind = container.format
    flagged = av.format.Flags.no_timestamps in av.format.Flags(kind.flags)
    bare = flagged or kind.name.endswith("_pipe") or kind.name in _WITHOUT_A_RATE
    return not bare and (first.pts is not None or kind.name == "avi")


def _ends_with_a_whole_packet(path: Path) -> bool:
    """A transport stream declares no length, but its packets are all of one size."""
    tail = np.memmap(path, np.uint8, "r")[-512:].tobytes().rjust(512, b"\0")
    padded = not any(tail[-188:])
    return padded or any(tail[-n] == tail[-n - size] == _TS_SYNC for n, size in _TS_PACKETS)


def _riff_size(path: Path) -> int:
    """The size that an AVI's chunks claim, which tells a cut file from a wrong frame count."""
    size = 0
    with path.open("rb") as file:
        while (header := file.read(8)).startswith(b"RIFF"):
            size += 8 + int.from_bytes(header[4:], "little")
            file.seek(size)
    return size


def _to_image(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    """The frame as a player shows it. Deep grey and RGB keep their depth."""
    layout = frame.format
    if layout.components[0].bits > 8 and layout.name.startswith("gray"):
        target = "grayf32le" if layout.name.startswith("grayf") else "gray16le"
    elif layout.components[0].bits > 8 and layout.is_rgb:
        target = "rgb48le"
    else:
        target = "rgb24"
    image = reformatter.reformat(frame, format=target, threads=1).to_ndarray()
    swapped, across, down = _orientation(frame)
    return (image.swapaxes(0, 1) if swapped else image)[::down, ::across]


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether a player swaps the axes, and then the direction of x and of y."""
    # `frame.side_data` would make a reference cycle, and decoded frames would pile up.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return False, 1, 1
    # A point (x, y) is shown at (a x + c y, b x + d y). `frame.rotation` misreads mirrors.
    a, b, _, c, d = np.frombuffer(memoryview(matrix), np.int32)[:5].tolist()
    swapped = abs(b) > abs(a)
    across, down = (c, b) if swapped else (a, d)
    return swapped, -1 if across < 0 else 1, -1 if down < 0 else 1
