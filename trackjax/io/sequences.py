"""Finding the frames and the truth in a video, a folder of images or a benchmark's folders."""

import configparser
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import natsort

from trackjax.errors import InputError
from trackjax.io.folders import describe_run, list_folder
from trackjax.io.footage.camera import camera_number
from trackjax.io.footage.hdf5 import HDF5_SUFFIXES
from trackjax.io.footage.images import IMAGE_SUFFIXES, Listing, is_stack, list_images
from trackjax.io.footage.microscopes import FORMATS
from trackjax.io.footage.tiff import TIFF_SUFFIXES, list_parts
from trackjax.io.rows import read_rows, read_text
from trackjax.io.text import legible

_VIDEO_SUFFIXES = re.compile(
    r"\.(mp4|m4v|mov|avi|mkv|webm|mpe?g|m?ts|m2ts|wmv|flv|ogv|3gp|h264|mjpe?g|y4m|ser)",
    re.IGNORECASE,
)
_IMAGE_FOLDERS = ("img1", "img", "color")
_OTB_TRUTH = re.compile(r"groundtruth_rect(?:\.(\d+))?\.txt")
# The images that OTB annotates, in the sequences that ship more.
_OTB_RANGES = {
    "david": slice(299, 770),
    "diving": slice(0, 215),
    "football1": slice(0, 74),
    "freeman3": slice(0, 460),
    "freeman4": slice(0, 283),
}
# The Cell Tracking Challenge keeps label images in these, beside the recording 01.
_CTC_LABELS = re.compile(r"\d\d_(GT|ST|RES|ERR_SEG)")
_PLAIN = ("video", "images")
_DEEPEST = 3  # enough for LaSOT's category/sequence under one more folder


@dataclass(frozen=True)
class Sequence:
    """One recording and its annotation."""

    name: str
    frames: Path | list[Path] | int | None
    """What `open_frames` takes, or None if there are only annotations."""
    truth: Path | None
    fps: float | None
    """The rate that the benchmark states for image frames. A video keeps its own times."""
    kind: str
    """video, images, camera, mot, neovision2, otb, vot, lasot, got10k or ctc."""
    size: tuple[int, int] | None = None
    """Width and height, if the benchmark states them."""
    length: int | None = None
    """The number of frames, if the benchmark states it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", legible(self.name))

    @property
    def origin(self) -> float:
        """The coordinate of the image's corner in this sequence's box files."""
        return 1.0 if self.kind in ("mot", "otb", "lasot") else 0.0

    @property
    def has_one_target(self) -> bool:
        return self.kind in ("otb", "vot", "lasot", "got10k")


Recording = str | os.PathLike[str] | int | list[str] | list[Path]
"""A path, the paths of one recording's parts, or a camera's number."""


def find_sequences(path: Recording) -> list[Sequence]:
    """The sequences in a video, an image folder, a benchmark sequence or a folder of these."""
    return _survey(path)[0]


Inputs = str | os.PathLike[str] | Iterable[str | os.PathLike[str] | Sequence]
"""A path, or any number of paths and sequences."""


def gather_sequences(inputs: Inputs) -> list[Sequence]:
    """The sequences in each of the inputs."""
    each = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    groups = (
        [one] if isinstance(one, Sequence) else find_sequences(os.fspath(one)) for one in each
    )
    return [sequence for group in groups for sequence in group]


def is_data_set(path: Recording) -> bool:
    """Whether `path` is a collection, so that each sequence's output needs a folder of its own."""
    return _survey(path)[1]


def find_annotated(truth: Path) -> Sequence | None:
    """The benchmark sequence that an annotation file belongs to, if it lies in one."""
    truth = Path(os.path.abspath(truth))  # noqa: PTH100 - resolve() would rename linked folders
    folder = truth.parent.parent if truth.parent.name == "gt" else truth.parent
    candidates = _neovision(truth) or _benchmark(folder)
    return next((sequence for sequence in candidates if sequence.truth == truth), None)


def _survey(given: Recording) -> tuple[list[Sequence], bool]:
    if isinstance(given, list):
        return _survey(given[0]) if len(given) == 1 else ([_joined(given)], False)
    if isinstance(given, int) or camera_number(given) is not None:
        return [Sequence(f"camera-{given}", camera_number(given), None, None, "camera")], False
    path = Path(os.path.abspath(given))  # noqa: PTH100 - resolve() would rename linked folders
    if not path.exists():
        raise InputError(f"{given} does not exist")
    sequences, collection = _search(path, _DEEPEST)
    if not sequences:  # elsewhere, arrays and the like may be anything
        suffixes = {".npy", *HDF5_SUFFIXES, *FORMATS}
        others = [p for p in list_folder(path) if p.suffix.lower() in suffixes]
        sequences, collection = [_search(other, 0)[0][0] for other in others], len(others) > 1
    if not sequences:
        raise InputError(f"{given} holds no images, video or benchmark sequence")
    name, count = Counter(sequence.name for sequence in sequences).most_common(1)[0]
    if count > 1:
        raise InputError(f"{given} holds {count} sequences named {name}; give a folder with one")
    return sequences, collection


def _joined(given: list[str] | list[Path]) -> Sequence:
    """Paths as a shell gives them, whose patterns put part10 before part2."""
    paths = [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100 - as in _survey
    in_order = natsort.natsorted(paths, key=str)
    if paths[0].suffix.lower() in IMAGE_SUFFIXES and not is_stack(paths[0]):
        if len({path.parent for path in paths}) == 1:
            return Sequence(paths[0].parent.name, Listing(in_order), None, None, "images")
    elif paths == sorted(paths, key=str):
        paths = in_order
    return Sequence(paths[0].stem, paths, None, None, "video")


def _search(path: Path, depth: int) -> tuple[list[Sequence], bool]:
    if path.is_file() or path.suffix.lower() == ".zarr":
        return _neovision(path) or [Sequence(path.stem, path, None, None, "video")], False
    if found := _benchmark(path) or _neovision(path):
        return found, len(found) > 1
    members = _members(path, depth) if depth else []
    frames = _frames(path)
    annotated = [member for member in members if member.truth]
    if len(annotated) == 1 and annotated[0].truth in list_folder(path):  # one Neovision2 CSV
        sequence = replace(annotated[0], frames=annotated[0].frames or frames)
        if all(member.frames in (None, sequence.frames) for member in members):
            return [sequence], False
    # A stray picture or preview beside a benchmark's sequences does not make their folder one.
    plain = all(member.kind in _PLAIN for member in members)
    if isinstance(frames, list) and plain and (not members or _numbered(frames) > 1):
        return [Sequence(path.name, frames[0].parent, None, None, "images")], False
    if len(members) == 1 and members[0].frames == frames and members[0].truth is None:
        return [Sequence(path.name, frames, None, None, "video")], False
    if not members and frames is not None:
        return [Sequence(path.name, frames, None, None, "video")], False
    return members, True


def _members(folder: Path, depth: int) -> list[Sequence]:
    members: list[Sequence] = []
    videos = set(_videos(folder))
    for child in list_folder(folder):
        if child in videos:
            members += _search(child, 0)[0]
        elif child.is_dir() and not _CTC_LABELS.fullmatch(child.name):
            members += [found for found in _search(child, depth - 1)[0] if _is_input(found, child)]
        elif child.suffix.lower() == ".csv":
            members += [found for found in _neovision(child) if found.frames is None]
    return members


def _is_input(found: Sequence, folder: Path) -> bool:
    """A run's folder may lie among the inputs, or be the folder of the sequence that it ran on."""
    if not (folder / "run.json").exists():
        return True
    record = describe_run(folder)
    few = found.kind == "images" and len(list_images(folder)) < record.get("frame_count", math.inf)
    return bool(record) and found.name in (folder.name, record.get("sequence")) and not few


def _benchmark(folder: Path) -> list[Sequence]:
    if (folder / "seqinfo.ini").is_file() or (folder / "gt" / "gt.txt").is_file():
        return [_mot(folder)]
    targets = {
        match[1]: path for path in list_folder(folder) if (match := _OTB_TRUTH.fullmatch(path.name))
    }
    if targets:
        frames = _annotated_frames(folder, next(iter(targets.values())))
        return [
            Sequence(folder.name + (f"-{number}" if number else ""), frames, path, None, "otb")
            for number, path in targets.items()
            if not number or read_text(path).strip()  # Human4's first target is an empty file
        ]
    return [_one_target(folder)] if (folder / "groundtruth.txt").is_file() else []


def _mot(folder: Path) -> Sequence:
    path, truth = folder / "seqinfo.ini", folder / "gt" / "gt.txt"
    info = _settings(path)
    frames = _frames(folder, info.get("imdir"))
    fps, width, height, length = (
        _positive(path, info, key) for key in ("framerate", "imwidth", "imheight", "seqlength")
    )
    return Sequence(
        folder.name,
        frames,
        truth if truth.is_file() else None,
        fps if isinstance(frames, list) else None,
        "mot",
        (int(width), int(height)) if width and height else None,
        int(length) if length else None,
    )


def _one_target(folder: Path) -> Sequence:
    """VOT, LaSOT and GOT-10k all name their truth groundtruth.txt."""
    truth = folder / "groundtruth.txt"
    frames = _annotated_frames(folder, truth)
    if folder.name.startswith("GOT-10k") or (folder / "meta_info.ini").is_file():
        kind = "got10k"
    elif (folder / "img").is_dir() or re.fullmatch(r"[a-z_]+-\d+", folder.name):
        kind = "lasot"
    else:
        kind = "vot"
    fps = None
    if isinstance(frames, list):
        fps = _positive(folder / "sequence", _settings(folder / "sequence"), "fps")
        # VOT counts images from 1, and some copies have a stray image 0 with no row.
        if not frames[0].stem.strip("0") and len(frames) == len(read_rows(truth).cells) + 1:
            frames = frames[1:]
    return Sequence(folder.name, frames, truth, fps, kind)


def _neovision(path: Path) -> list[Sequence]:
    """NAME.csv lies beside the video NAME.mpg or the folder NAME, and `path` is any of these."""
    name = path.name if path.is_dir() else path.stem
    truth = path.parent / f"{name}.csv"
    if not truth.is_file():
        return []
    with truth.open("rb") as file:
        if not re.search(rb"bounding.?box.?x1", file.read(4096), re.IGNORECASE):
            return []
    frames: Path | list[Path] | None = path
    if path == truth:
        videos = [video for video in _videos(path.parent) if video.stem == name]
        frames = next(iter(videos), path.parent / name if (path.parent / name).is_dir() else None)
    return [Sequence(name, frames, truth, None, "neovision2")]


def _annotated_frames(folder: Path, truth: Path) -> Path | list[Path] | None:
    frames = _frames(folder)
    span = _OTB_RANGES.get(folder.name.lower())
    if span and isinstance(frames, list) and len(frames) >= span.stop:
        # VOT has a david and a diving too, with a row for every image.
        return frames[span] if len(read_rows(truth).cells) == len(frames[span]) else frames
    return frames


def _frames(folder: Path, stated: str | None = None) -> Path | list[Path] | None:
    """The images of a sequence's folder, or else its one video."""
    for name in filter(None, [stated, *_IMAGE_FOLDERS]):
        if (folder / name).is_dir() and (images := list_images(folder / name)):
            return images
    images, videos = list_images(folder), _videos(folder)
    stacked = {part for v in videos if v.suffix.lower() in TIFF_SUFFIXES for part in list_parts(v)}
    if videos and _numbered(set(images) - stacked) <= len(videos):  # thumbnails and masks
        return videos[0] if len(videos) == 1 else None
    return images or None


def _numbered(images: Iterable[Path]) -> int:
    return sum(any(map(str.isdigit, path.stem)) for path in images)


def _videos(folder: Path) -> list[Path]:
    """The files that each hold a recording: videos, or else TIFF stacks, or else a microscope's."""
    entries = list_folder(folder)
    stacks = list(_stacks([path for path in entries if path.suffix.lower() in TIFF_SUFFIXES]))
    videos = [path for path in entries if _VIDEO_SUFFIXES.fullmatch(path.suffix)]
    return videos or stacks or [p for p in entries if FORMATS.get(p.suffix.lower(), ("", None))[1]]


def _stacks(paths: list[Path]) -> Iterator[Path]:
    """The first file of each stack. Two single images show that the rest need not be opened."""
    seen: set[Path] = set()
    singles = 0
    for path in paths:
        if path not in seen and singles < 2:
            parts = list_parts(path)
            seen.update(parts)
            singles += not parts
            yield from parts[:1]


def _settings(path: Path) -> dict[str, str]:
    """The key=value lines of a file, if it exists, whatever their section."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    if path.is_file():
        lines = map(str.strip, read_text(path).splitlines())
        try:
            parser.read_file(["[top]", *lines], path.name)
        except configparser.Error as error:
            raise InputError(f"{path} is not a list of key=value lines") from error
    return {key: value for section in parser.values() for key, value in section.items() if value}


def _positive(path: Path, settings: dict[str, str], key: str) -> float | None:
    if key not in settings:
        return None
    try:
        if 0 < (value := float(settings[key])) < math.inf:
            return value
    except ValueError:
        pass
    raise InputError(f"{path}: {key} is {settings[key]!r}, which is not a positive number")
