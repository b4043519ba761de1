"""Label images, in which each object's pixels hold its number and all others hold 0."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from trackjax.errors import InputError
from trackjax.io.images import IMAGE_SUFFIXES, list_images, read_image
from trackjax.io.names import choose_series
from trackjax.io.tiff import TIFF_SUFFIXES, TiffPages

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


def open_label_images(path: Path) -> LabelImages:
    """The label images of a folder, in numeric order, or of a TIFF stack."""
    if path.is_file() and path.suffix.lower() in TIFF_SUFFIXES:
        pages = TiffPages(path)
        return LabelImages(str(path), len(pages), pages.__getitem__)
    files = list_images(path) if path.is_dir() else [path]
    if not files:
        raise InputError(
            f"{path} has no label images ({' '.join(sorted(IMAGE_SUFFIXES - _LOSSY))})"
        )
    if any(file.suffix.lower() in _LOSSY for file in files):
        raise InputError(f"{path}: JPEG blurs labels into each other; save them as PNG or TIFF")
    files = choose_series(files, None)[0].paths  # in the order that frames so named would have
    return LabelImages(str(path), len(files), lambda index: read_image(files[index]))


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
