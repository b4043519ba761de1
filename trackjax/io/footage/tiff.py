"""Reading the planes of a TIFF as frames."""

import contextlib
import logging
import math
import struct
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from trackjax.errors import InputError, note
from trackjax.io.footage.axes import (
    UNNAMED,
    Depth,
    choose_channel,
    choose_depths,
    find_time_axis,
    project,
)
from trackjax.io.footage.micromanager import Page, own_position
from trackjax.io.footage.pixels import check_size
from trackjax.io.footage.stacks import StackReader
from trackjax.io.footage.tiff_metadata import read_metadata

TIFF_SUFFIXES = {".tif", ".tiff", ".btf", ".lsm", ".stk"}
# Their pages lie in the file's own order.
_PLAIN_KINDS = {"generic", "uniform", "shaped", "imagej", "stk"}


class TiffPages:
    """One channel's planes by time, in their own depth. A cut file ends with an unreadable one."""

    def __init__(self, path: Path, channel: int | None = None, z: Depth = None) -> None:
        self._path = path
        with _reporting(f"{path} is damaged, or is not a TIFF"):
            self._file = file = _open(path)
            weakref.finalize(self, file.close)
            self._series = series = self._own_series()
            self._position = own_position(path, file) if series.kind == "mmstack" else None
            self._pages = self._position.pages if self._position else series
            self._first = first = series.keyframe
            check_size(str(path), first.imagewidth, first.imagelength)
            self._plain = series.kind in _PLAIN_KINDS
            sizes = self._position.sizes if self._position else self._sizes(z is not None)
            named = sizes | {"Y": first.imagelength, "X": first.imagewidth}
            time = find_time_axis(str(path), named)
            self._channel = choose_channel(str(path), named, channel)
            depths = choose_depths(str(path), named, z)
            self.channels, self.depths = sizes.get("C", 1), sizes.get("Z", 1)
            strides = {a: math.prod([*sizes.values()][n + 1 :]) for n, a in enumerate(sizes)}
            self._in_samples = self._has_channels_in_samples()
            declared = math.prod(sizes.values())
            if self._in_samples:  # so C is the last of the sizes, and is not among the pages
                declared //= sizes["C"]
                strides = {axis: stride // sizes["C"] for axis, stride in strides.items()}
            start = self._channel * strides.get("C", 0)
            self._starts = [start + depth * strides.get("Z", 0) for depth in depths]
            self._stride = strides[time] if time else declared
            self._length = sizes[time] if time else 1
            # Past 4 GB, ImageJ writes one page's header and then all the pixels in a row.
            self._packed = self._plain and first.is_contiguous and len(file.pages) < declared
            if self._plain and (extra := len(file.pages) + self._is_cut() - declared) > 0:
                if self._stride * self._length != declared:
                    raise InputError(f"{path} has {extra} pages more than its axes declare")
                self._length += math.ceil(extra / self._stride)  # appended one by one
            self.files = [path] if self._plain else _list_files(path, self._pages)

    @property
    def depth_may_be_time(self) -> bool:
        """Whether it is one volume only because a depth was asked for."""
        return self._plain and self.depths > 1 and self._length == 1

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> np.ndarray:
        with _reporting(f"{self._path} is cut short or damaged at frame {index}"):
            planes = (self._read_plane(start + index * self._stride) for start in self._starts)
            return project(map(self._to_image, planes))

    def _to_image(self, image: np.ndarray) -> np.ndarray:
        first = self._first
        if first.axes.startswith("S"):
            image = np.moveaxis(image, 0, -1)
        if self._in_samples:
            return image[..., self._channel]
        if self._file.is_imagej:  # whose palettes only tint the display of the measurement
            return image
        if first.photometric == tifffile.PHOTOMETRIC.MINISWHITE and image.dtype.kind in "bu":
            return ~image
        if first.photometric == tifffile.PHOTOMETRIC.PALETTE:
            return (np.asarray(first.colormap).T >> 8).astype(np.uint8)[image]
        return image

    def reader(self) -> StackReader:
        """These planes, with the times and the pixel size that the file states."""
        reader = StackReader(str(self._path), len(self), self.__getitem__, self.files)
        reader.channels, reader.depths = self.channels, self.depths
        if (position := self._position) and len(self) < position.planned:
            note(f"{self._path} has {len(self)} of the {position.planned} frames that were planned")
        with _reporting(f"{self._path} has damaged metadata"):
            series = position.number if position else self._file.series.index(self._series)
            reader.timing, reader.pixel = read_metadata(
                self._file, series, self._channel, len(self)
            )
        return reader

    def _read_plane(self, index: int) -> np.ndarray:
        first = self._first
        if self._packed:
            dtype = np.dtype(first.dtype).newbyteorder(self._file.byteorder)
            offset = first.dataoffsets[0] + index * first.nbytes
            return np.fromfile(self._path, dtype, first.size, offset=offset).reshape(first.shape)
        page = self._file.pages[index] if self._plain else self._pages[index]
        if page is None or _lacks_data(page):
            raise EOFError
        handle = page.parent.filehandle
        if not handle.closed:
            return page.asarray()
        handle.open()  # another part of the recording, of which there may be thousands
        with contextlib.closing(handle):
            return page.asarray()

    def _own_series(self) -> tifffile.TiffPageSeries:
        """An OME file may describe those of other positions too, which lie in files beside it."""
        file = self._file
        if not file.is_ome or len(file.series) == 1:
            return file.series[0]
        own = [series for series in file.series if self._path in _list_files(self._path, series)]
        if len(own) != 1:
            raise InputError(f"{self._path} holds {len(file.series)} series; export one of them")
        return own[0]

    def _sizes(self, has_depth: bool) -> dict[str, int]:
        """The lengths of the axes along which planes are stacked, outermost first."""
        series, stated = self._series, self._file.imagej_metadata
        outer = len(series.shape) - len(self._first.shape)
        axes, shape = series.axes[:outer], series.shape[:outer]
        if stated and series.kind in ("generic", "uniform"):  # tifffile gives up on a cut one
            axes, shape = "TZC", tuple(stated.get(n, 1) for n in ("frames", "slices", "channels"))
            if math.prod(shape) == 1:
                axes, shape = "I", (stated.get("images", 1),)
        if axes == "QQ":  # an array saved without its axes' names
            axes = "TZ" if has_depth else "TC" if shape[0] >= shape[1] else "CT"
        if len(set(axes)) < len(axes):
            raise InputError(f"{self._path} has the unnamed axes {series.shape}; export one stack")
        sizes = dict(zip(axes, shape, strict=True))
        if self._has_channels_in_samples():
            sizes = {"Q" if axis == "C" else axis: size for axis, size in sizes.items()}
            sizes["C"] = self._first.samplesperpixel
        return self._name_a_lone_axis(sizes, has_depth) if self._plain else sizes

    def _name_a_lone_axis(self, sizes: dict[str, int], has_depth: bool) -> dict[str, int]:
        """ImageJ labels any plain stack Z, so a lone axis is time, unless a depth is asked for."""
        long = [axis for axis, size in sizes.items() if size > 1 and axis != "C"]
        if has_depth and math.prod(sizes.values()) == 1:  # pages that were appended one by one
            return {"Z": len(self._file.pages) + self._is_cut()}
        if len(long) != 1 or long[0] not in "Z" + UNNAMED:
            return sizes
        name = "Z" if has_depth else "T"
        return {name if a == long[0] else a: n for a, n in sizes.items() if a in (long[0], "C")}

    def _has_channels_in_samples(self) -> bool:
        """Whether a pixel's values are several measurements, and not colours or alpha."""
        first = self._first
        grey = first.photometric == tifffile.PHOTOMETRIC.MINISBLACK and not any(first.extrasamples)
        return first.samplesperpixel > (1 if grey else 4)

    def _is_cut(self) -> bool:
        """Whether the last page that was found points on to another."""
        handle, layout = self._file.filehandle, self._file.tiff
        handle.seek(self._file.pages.next_page_offset or 0)
        return handle.read(layout.offsetsize) != bytes(layout.offsetsize)


def list_parts(path: Path) -> list[Path]:
    """The files of the stack that `path` belongs to: none if it is one image, or is unreadable."""
    with contextlib.suppress(InputError, PermissionError), _reporting(""), _open(path) as file:
        series = file.series[0]
        if series.kind == "mmstack":
            position = own_position(path, file)
            return _list_files(path, position.pages) if position.sizes.get("T", 1) > 1 else []
        for each in file.series if file.is_ome else ():
            if len(parts := _list_files(path, each)) > 1 and path in parts:
                return parts if _length(each, "T") > 1 else []
        planes = series.size // series.keyframe.size if file.is_ome else len(file.pages)
        planes = max(planes, (file.imagej_metadata or {}).get("images", 1))
        depth = 1 if series.kind in _PLAIN_KINDS else _length(series, "Z")
        return [path] if planes > depth * _length(series, "C") else []
    return []


def _length(series: tifffile.TiffPageSeries, axis: str) -> int:
    """Not from `series.sizes`, whose keys are words or letters by tifffile's version."""
    return dict(zip(series.axes, series.shape, strict=True)).get(axis, 1)


def _lacks_data(page: Page) -> bool:
    """Whether its pixels lie past the file's end. tifffile would fill them with zeros."""
    if page.is_contiguous:  # some writers overstate the length of the last strip
        ends = [page.dataoffsets[0] + page.nbytes]
    else:
        ends = list(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
    return not any(page.databytecounts) or max(ends) > page.parent.filehandle.size


def _list_files(path: Path, pages: Iterable[Page | None]) -> list[Path]:
    """The files of the pages, spelled as `path` is, although tifffile follows links."""
    found = dict.fromkeys(Path(page.parent.filehandle.path) for page in pages if page is not None)
    beside = {real: path.parent / real.name for real in found} | {path.resolve(): path}
    return [beside[real] if beside[real].resolve() == real else real for real in found]


def _open(path: Path) -> tifffile.TiffFile:
    """The file, with its OME metadata even if another one holds that."""
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(tifffile.TiffFile(path))
        _refuse_a_loop(path, file)
        if "BinaryOnly" not in (stated := file.ome_metadata or ""):
            stack.pop_all()
            return file
    (link,) = ElementTree.fromstring(stated).findall("{*}BinaryOnly")
    holder = path.parent / Path(link.attrib["MetadataFile"]).name
    if not holder.is_file():
        raise InputError(f"{path} needs its metadata, which is in {holder.name}, beside it")
    is_tiff = holder.suffix.lower() in TIFF_SUFFIXES
    metadata = tifffile.tiffcomment(holder) if is_tiff else holder.read_text("utf-8")
    return tifffile.TiffFile(path, omexml=str(metadata))


def _refuse_a_loop(path: Path, file: tifffile.TiffFile) -> None:
    """tifffile would follow for ever a page that points back to an earlier one."""
    handle, layout = file.filehandle, file.tiff
    offset, seen = file.pages.first.offset, set()
    with contextlib.suppress(struct.error):  # a cut, which is reported at its frame
        while 0 < offset < handle.size and offset not in seen:
            seen.add(offset)
            handle.seek(offset)
            (tags,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
            handle.seek(min(handle.tell() + tags * layout.tagsize, handle.size))
            (offset,) = struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))
        if offset in seen:
            raise InputError(f"{path} is damaged: page {len(seen)} is an earlier one again")


@contextlib.contextmanager
def _reporting(message: str) -> Iterator[None]:
    """Turns tifffile's many errors, and its log of the same damage, into one line."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    tifffile.logger().addFilter(drop)
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        raise InputError(message) from error
    finally:
        tifffile.logger().removeFilter(drop)
