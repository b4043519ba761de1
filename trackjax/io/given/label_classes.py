"""Label images whose values name classes, such as cell and ground, and not single objects."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from trackjax.errors import InputError, note
from trackjax.io.footage.pixels import spread
from trackjax.io.given.label_images import LabelImage, LabelImages

_SAMPLED_FRAMES = 8
_CORNERS_TOO = np.ones((3, 3))
_MOST_CLASSES = 4
_AREAS_OF_A_CLASS = 3
"""A value that usually covers this many separate areas is no single object."""
_LEAST_AREA = 9
_GROUND_RIM = 0.75
"""Where 0 is there to be the ground, another value needs this share of the picture's rim."""


def as_objects(images: LabelImages, values: set[int]) -> LabelImages:
    """The same images with 0 for the ground and a number for each object, or themselves if so.

    `values` are all that occur in them.
    """
    sample = [images[index] for index in spread(range(len(images)), _SAMPLED_FRAMES)]
    ground, original = _find_ground(images.name, sample, values), images
    if ground:
        note(f"{images.name}: {ground} lies round all else, so it is taken for the ground")
        # An object of the value 0 takes the number that the ground gives up.
        images = replace(images, load=lambda index: _swap(original[index], ground))
        sample = [_swap(image, ground) for image in sample]
    if len(values - {ground}) == 1:
        note(f"{images.name} has one value for objects, so each separate area is one")
        binary = images
        return replace(images, load=lambda index: ndimage.label(binary[index], _CORNERS_TOO)[0])
    if len(values - {ground}) <= _MOST_CLASSES and _holds_classes(sample):
        listed = ", ".join(map(str, sorted(values - {ground})))
        raise InputError(
            f"{images.name}: the values {listed} cover many separate areas each, as classes do; "
            "give a mask of the class to track, or one number for each object"
        )
    return images


def _find_ground(name: str, sample: list[LabelImage], values: set[int]) -> int:
    """0, unless there is none, as in ilastik's masks, or a binary mask is black on white."""
    if 0 in values and len(values) > 2:
        return 0
    rim = np.concatenate([np.r_[each[0], each[-1], each[:, 0], each[:, -1]] for each in sample])
    shades, counts = np.unique(rim, return_counts=True)
    commonest, share = int(shades[counts.argmax()]), counts.max() / len(rim)
    widest = np.median([_areas(image == commonest).max(initial=0) for image in sample])
    surrounds = widest > sample[0].size / 2 and share > (_GROUND_RIM if 0 in values else 0.5)
    if surrounds and len(values) > 1:
        return commonest
    if 0 not in values and len(values) <= 2:
        raise InputError(
            f"{name}: no pixel is 0, and it is unclear which are the ground; make it 0"
        )
    return 0  # a sheet of cells may leave no ground at all


def _holds_classes(sample: list[LabelImage]) -> bool:
    counts = [
        (_areas(image == value) >= _LEAST_AREA).sum()
        for image in sample
        for value in np.unique(image[image > 0])
    ]
    return bool(counts) and bool(np.median(counts) >= _AREAS_OF_A_CLASS)


def _areas(mask: np.ndarray) -> np.ndarray:
    """The pixels in each separate area."""
    return np.bincount(ndimage.label(mask, _CORNERS_TOO)[0].ravel())[1:]


def _swap(image: LabelImage, ground: int) -> LabelImage:
    return np.where(image == ground, 0, np.where(image == 0, ground, image))
