"""Reading the pages of a TIFF as frames."""

import contextlib
import logging
import struct
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from trackjax.errors import InputError
from trackjax.io.pixels import check_size

TIFF_SUFFIXES = {".tif", ".tiff"}
# Unnamed axes count as time, and so does a lone Z, which is ImageJ's label for any plain stack.
_TIME_AXES = {"", "T", "I", "Q", "Z"}


class TiffPages:
    """A file's pages by index, in their own depth. A cut file ends with one that cannot be read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _reporting(f"{path} is damaged, or is not a TIFF"):
            self._file = file = tifffile.TiffFile(path)
            weakref.finalize(self, file.close)
            self._first = first = file.pages.first
            check_size(str(path), first.imagewidth, first.imagelength)
            self._refuse_a_loop()
            self._check_axes()
            declared = (file.imagej_metadata or {}).get("images", 1)
            declared = max(declared, file.series[0].size // first.size)
            # Past 4 GB, ImageJ writes one page's header and then all the pixels in a row.
            self._packed = first.is_contiguous and len(file.pages) < declared
            self._length = max(declared, len(file.pages) + self._is_cut())

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> np.ndarray:
        first = self._first
        with _reporting(f"{self._path} is cut short or damaged at frame {index}"):
            if self._packed:
                dtype = np.dtype(first.dtype).newbyteorder(self._file.byteorder)
                offset = first.dataoffsets[0] + index * first.nbytes
                image = np.fromfile(self._path, dtype, first.size, offset=offset)
                image = image.reshape(first.shape)
            else:
                image = self._file.pages[index].asarray()
        if first.axes.startswith("S"):
            image = np.moveaxis(image, 0, -1)
        if first.photometric == tifffile.PHOTOMETRIC.MINISWHITE and image.dtype.kind in "bu":
            return ~image
        # ImageJ's palettes only tint the display; the indices are the measurement.
        if first.photometric == tifffile.PHOTOMETRIC.PALETTE and not self._file.is_imagej:
            return (np.asarray(first.colormap).T >> 8).astype(np.uint8)[image]
        return image

    def _refuse_a_loop(self) -> None:
        """tifffile would follow for ever a page that points back to an earlier one."""
        handle, layout = self._file.filehandle, self._file.tiff
        offset, seen = self._first.offset, set()
        with contextlib.suppress(struct.error):  # a cut, which is reported at its frame
            while 0 < offset < handle.size and offset not in seen:
                seen.add(offset)
                handle.seek(offset)
                (tags,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
                handle.seek(min(handle.tell() + tags * layout.tagsize, handle.size))
                (offset,) = struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))
            if offset in seen:
                raise InputError(
                    f"{self._path} is damaged: page {len(seen)} is an earlier one again"
                )

    def _check_axes(self) -> None:
        file = self._file
        if file.is_ome and (len(file.series) > 1 or file.series[0].is_multifile):
            raise InputError(f"{self._path} is one of several series or files; export one stack")
        series = file.series[0]
        sizes = list(zip(series.axes, series.shape, strict=True))
        stacked = "".join(axis for axis, size in sizes if size > 1 and axis not in "YXS")
        if stacked not in _TIME_AXES:
            names = ", ".join(f"{tifffile.TIFF.AXES_NAMES[axis]} {size}" for axis, size in sizes)
            raise InputError(
                f"{self._path} has the axes {series.axes} ({names}); "
                "export one channel and one depth, so that only time remains"
            )

    def _is_cut(self) -> bool:
        """Whether the last page that was found points on to another."""
        handle, layout = self._file.filehandle, self._file.tiff
        handle.seek(self._file.pages.next_page_offset or 0)
        return handle.read(layout.offsetsize) != bytes(layout.offsetsize)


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
