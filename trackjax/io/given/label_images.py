"""Label images, in which each object's pixels hold its number and all others hold 0."""

import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from trackjax.errors import InputError, note
from trackjax.io.footage.images import IMAGE_SUFFIXES, list_images, read_image
from trackjax.io.footage.names import choose_series
from trackjax.io.footage.tiff import TIFF_SUFFIXES, TiffPages
from trackjax.io.frames import FrameSource
from trackjax.io.given.label_files import match_to_frames

LabelImage = Int[np.ndarray, "height width"]
_LOSSY = {".jpg", ".jpeg"}


@dataclass(frozen=True)
class LabelImages:
    """A series of label images, each loaded and checked when it is asked for."""

    name: str
    count: int
    load: Callable[[int], Any]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> LabelImage:
        if not 0 <= index < self.count:
            raise InputError(
                f"{self.name} has {self.count} label images, so none for frame {index}"
            )
        return as_labels(np.asarray(self.load(index)), f"{self.name}, frame {index}")


def open_label_images(path: Path, video: FrameSource | None = None) -> LabelImages:
    """The label images of a TIFF stack, or of a folder, in the order of the `video`'s frames."""
    if path.is_file() and path.suffix.lower() in TIFF_SUFFIXES:
        pages = TiffPages(path)
        return LabelImages(str(path), len(pages), pages.__getitem__)
    images = list_images(path) if path.is_dir() else [path]
    if not images:
        raise InputError(
            f"{path} has no label images ({' '.join(sorted(IMAGE_SUFFIXES - _LOSSY))})"
        )
    files = match_to_frames(images, video) if video else choose_series(images, None)[0].paths
    if any(file and file.suffix.lower() in _LOSSY for file in files):
        raise InputError(f"{path}: JPEG blurs labels into each other; save them as PNG or TIFF")
    # Cellpose saves nothing for a frame in which it finds no cell.
    if missing := [index for index, file in enumerate(files) if file is None]:
        note(
            f"{path} has no label image for {len(missing)} of {len(files)} frames, the first being "
            f"frame {missing[0]}; they are taken to be empty"
        )
    blank = np.zeros((video.height, video.width) if video else (), np.uint8)

    def load(index: int) -> np.ndarray:
        file = files[index]
        return blank if file is None else read_image(file)

    return LabelImages(str(path), len(files), load)


def read_npz(path: Path) -> np.ndarray:
    """The only array of a .npz file, or else its only stack of images."""
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name]) for name in file}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged, or holds more than arrays of numbers") from None
    stacks = [array for array in arrays.values() if array.ndim > 2 or len(arrays) == 1]
    if len(stacks) != 1:
        raise InputError(
            f"{path} has {len(stacks)} stacks of images among its {len(arrays)} arrays; "
            "save the labels alone, in the shape (time, height, width)"
        )
    return stacks[0]


def as_labels(image: np.ndarray, name: str) -> LabelImage:
    """The image's numbers as int32. In a colour image, each colour but black is a label."""
    if image.ndim == 3 and image.shape[2] <= 4:
        image = image[..., :3] if image.shape[2] > 2 else image[..., :1]  # without alpha
        if (image == image[..., :1]).all():
            image = image[..., 0]
        elif image.dtype == np.uint8:
            image = image @ np.array([2**16, 2**8, 1])
    if image.ndim != 2 or not image.size or image.dtype.kind not in "buif":
        raise InputError(f"{name} is {image.dtype} of shape {image.shape}, not a 2D label image")
    with np.errstate(invalid="ignore"):
        labels = image.astype(np.int32)
    if (wrong := (labels != image) | (labels < 0)).any():
        raise InputError(
            f"{name} holds {image[wrong][0]:g}, but labels are whole numbers, with 0 for no object"
        )
    return labels
