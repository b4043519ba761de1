"""Reading masks, regions and zones as they were drawn: in alpha, in colours or as label numbers."""

import os
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image, ImageOps
from scipy import ndimage

from trackjax.errors import InputError
from trackjax.io.footage.arrays import map_array
from trackjax.io.footage.images import read_image
from trackjax.io.footage.tiff import TIFF_SUFFIXES

Drawing = str | os.PathLike[str] | np.ndarray
"""An image's path, or its pixels: grey, RGB, or either with alpha."""
Colours = Float[np.ndarray, "height width channel"]
Labels = Int[np.ndarray, "height width"]

_SQUARE = np.ones((3, 3), np.uint8)
_SOFT_SHARE = 0.05  # of the outlines' pixels, that lie in slivers if edges are blended or rippled
_TOLERANCE = 0.1  # of the brightest value, within which such an image's colours are one paint
_MOST_PAINTS = 256
_INK = 64  # one paint on a clear sheet counts as black below this


def read_mask(drawing: Drawing, width: int, height: int) -> Bool[np.ndarray, "height width"]:
    """True where the image is painted. Black, clear and the paper round colours are outside."""
    colours = _read_colours(drawing, width, height, "mask")
    areas, paints = _find_areas(colours)
    if areas.all():  # a mask leaves something out, so its darkest paint stands for black
        brightness = paints[areas].sum(-1)
        if np.ptp(brightness):
            return brightness > brightness.min()
    return areas > 0


def read_regions(drawing: Drawing, width: int, height: int) -> Labels:
    """A number for each separate or differently painted area, and 0 outside them.

    A label image keeps its own numbers, gaps included, if each names one area. Otherwise the areas
    count from 1, in the order in which rows from the top first meet them.
    """
    areas, paints = _find_areas(_read_colours(drawing, width, height, "image of regions"))
    labels = paints[1:, 0]
    numbered = paints.shape[1] == 1 and (labels == labels.round()).all() and labels.min() > 0
    if numbered and 1 < len(labels) == len(set(labels)):
        return np.r_[0, labels].astype(np.int32)[areas]
    return areas


def read_zones(drawing: Drawing, width: int, height: int) -> Labels:
    """A number for each paint, however many areas it covers, and 0 outside them.

    A grey image keeps its own numbers. Colours count from 1, as rows from the top first meet them.
    """
    colours = _read_colours(drawing, width, height, "image of zones")
    grey = colours.shape[2] == 1 and (colours == colours.round()).all()
    if grey and not _is_soft(colours, _slivers(colours)):
        return colours[..., 0].astype(np.int32)
    areas, paints = _find_areas(colours, dark_paint=True)
    if grey:
        return paints[areas, 0].astype(np.int32)
    _, firsts, which = np.unique(paints, return_index=True, return_inverse=True, axis=0)
    return firsts.argsort().argsort()[which.ravel()][areas].astype(np.int32)


def zone_colours(drawing: Drawing, zones: Labels) -> dict[int, Int[np.ndarray, "3"]]:
    """The RGB, from 0 to 255, in which each of the `zones` that were read from it is painted."""
    colours = _read_colours(drawing, zones.shape[1], zones.shape[0], "image of zones")
    if colours.max() > 255:
        colours = colours * 255 / 65535
    return {
        zone: np.broadcast_to(np.median(colours[zones == zone], 0), 3).round().astype(int)
        for zone in np.setdiff1d(zones, 0).tolist()
    }


def _load(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return map_array(path)
    plain = read_image(path)
    if path.suffix.lower() in TIFF_SUFFIXES:
        return plain
    with Image.open(path) as image:
        if image.has_transparency_data and plain.dtype == np.uint8:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
        if image.mode == "RGBA":
            return np.dstack([plain, np.asarray(ImageOps.exif_transpose(image))[..., 3]])
    return plain


def _read_colours(drawing: Drawing, width: int, height: int, what: str) -> Colours:
    """One channel or three, with alpha applied so that black is outside."""
    is_path = isinstance(drawing, str | os.PathLike)
    image = _load(Path(str(drawing))) if is_path else np.asarray(drawing)
    if image.ndim not in (2, 3) or image.dtype.kind not in "buif" or image[:1, :1].size > 4:
        raise InputError(f"the {what} is {image.dtype} of shape {image.shape}, not an image")
    if image.shape[:2] != (height, width):
        raise InputError(
            f"the {what} is {image.shape[1]}x{image.shape[0]}, but the frames are {width}x{height}"
        )
    colours = np.nan_to_num(np.atleast_3d(image).astype(np.float32), posinf=0).clip(0)
    if colours.shape[2] in (2, 4):
        colours, alpha = colours[..., :-1], colours[..., -1:]
        if np.ptp(alpha):
            alpha = alpha / alpha.max()
            opaque = colours[alpha[..., 0] == 1]
            ink = _INK if image.dtype == np.uint8 and not np.ptp(opaque, axis=0).any() else 0
            # Black hides what it covers, as it does in an opaque mask.
            colours = 255 * (1 - alpha) if opaque.max() <= ink else colours * alpha
    if not colours.any():
        raise InputError(f"the {what} is all black; paint white the places that it is to mark")
    return colours if np.ptp(colours, axis=2).any() else colours[..., :1]


def _find_areas(
    colours: Colours, dark_paint: bool = False
) -> tuple[Labels, Float[np.ndarray, "area channel"]]:
    """The painted areas, numbered from 1, and the colour of each. Row 0 is black.

    With `dark_paint`, what lies round all else may be a paint although it is the darkest.
    """
    if _is_soft(colours, slivers := _slivers(colours)):
        colours = _flatten(colours)
    colours = _without_paper(colours, dark_paint)
    if slivers.any():
        colours = _without_slivers(colours)
    areas = _connect(colours) * colours.any(-1)
    numbers, firsts = np.unique(np.r_[0, areas.ravel()], return_index=True)
    paints = colours.reshape(areas.size, -1)[firsts - 1]
    paints[0] = 0
    return np.searchsorted(numbers, areas).astype(np.int32), paints


def _slivers(colours: Colours) -> Bool[np.ndarray, "height width"]:
    return ~_has_core(_connect(colours)) & colours.any(-1)


def _is_soft(colours: Colours, slivers: np.ndarray) -> bool:
    return bool(slivers.sum() > _SOFT_SHARE * (_local_range(colours) > 0).sum())


def _connect(colours: Colours) -> Labels:
    """Numbers the areas of one colour. Corners do not connect, so a thin slanted wall holds."""
    grid = np.zeros([2 * side - 1 for side in colours.shape[:2]], np.uint8)
    grid[::2, ::2] = 1
    grid[1::2, ::2] = (colours[1:] == colours[:-1]).all(-1)
    grid[::2, 1::2] = (colours[:, 1:] == colours[:, :-1]).all(-1)
    return cv2.connectedComponents(grid, connectivity=4)[1][::2, ::2]


def _local_range(colours: np.ndarray) -> Float[np.ndarray, "height width"]:
    return np.atleast_3d(cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, _SQUARE)).max(-1)


def _has_core(areas: Labels) -> Bool[np.ndarray, "height width"]:
    """Whether each pixel's area is three pixels thick anywhere."""
    return np.isin(areas, areas[_local_range(areas.astype(np.float64)) == 0])


def _flatten(colours: Colours) -> Colours:
    """Gives each pixel the nearest of the paints, which are the peaks among the smooth colours."""
    tolerance = _TOLERANCE * colours.max()
    smooth = np.atleast_3d(cv2.medianBlur(colours, 3))
    inner = smooth[_local_range(smooth) <= tolerance / 2]
    shades, counts = np.unique(inner[:: len(inner) // 2**18 + 1], axis=0, return_counts=True)
    paints, unclaimed = [np.zeros_like(colours[0, 0])], shades.max(-1) > tolerance
    while unclaimed.any() and len(paints) < _MOST_PAINTS:
        paint = shades[(counts * unclaimed).argmax()]
        distance = np.abs(shades - paint).max(-1)
        unclaimed &= distance > tolerance
        if 2 * counts[distance <= tolerance / 3].sum() > counts[distance <= 1.5 * tolerance].sum():
            paints.append(paint)
    if len(paints) == 1:
        paints.append(colours.max((0, 1)))
    flat, nearest = np.zeros_like(colours), np.full(colours.shape[:2], np.inf)
    for paint in paints:
        distance = np.square(colours - paint).sum(-1)
        flat[distance < nearest], nearest = paint, np.minimum(nearest, distance)
    return flat


def _without_paper(colours: Colours, dark_paint: bool) -> Colours:
    """Blackens a white or grey that lies round colours, or a dark one that lies round all else."""
    rim = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    shades, counts = np.unique(rim, axis=0, return_counts=True)
    paper, share = shades[counts.argmax()], counts.max() / len(rim)
    vivid = 2 * _TOLERANCE * colours.max()
    under_colours = share > 0.5 and np.ptp(paper) < vivid < np.ptp(colours, axis=2).max()
    darkest = share > 0.9 and paper.sum() == colours.sum(-1).min() < colours.sum(-1).max()
    if under_colours or (darkest and not dark_paint):
        return colours * (colours != paper).any(-1, keepdims=True)
    return colours


def _without_slivers(colours: Colours) -> Colours:
    """Gives each sliver to the solid area beside it if it is half as bright, and else to black."""
    solid = _has_core(_connect(colours)) & colours.any(-1)
    if not solid.any():
        return colours
    nearest = ndimage.distance_transform_edt(~solid, return_distances=False, return_indices=True)
    beside = colours[tuple(nearest)]
    grown = beside * (2 * colours.sum(-1) >= beside.sum(-1))[..., None]
    return grown * _has_core(_connect(grown))[..., None]
