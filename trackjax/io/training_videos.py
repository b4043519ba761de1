"""The videos that the gated network learns from, less those that a test set also holds."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

from trackjax.columns import BOX
from trackjax.errors import InputError
from trackjax.io.annotations import read_objects, read_target_boxes
from trackjax.io.atomic import replacing
from trackjax.io.frames import open_frames
from trackjax.io.sequences import Inputs, Sequence, gather_sequences

# VOT sequences whose footage is, or may be, also in OTB-100, often under another name.
# fmt: off
OTB_OVERLAPS = frozenset({
    "basketball", "bolt", "bolt1", "bolt2", "car", "car1", "car2", "david", "diving", "face",
    "girl", "iceskater", "iceskater1", "iceskater2", "jogging", "jump", "matrix", "motocross",
    "motocross1", "pedestrian1", "pedestrian2", "shaking", "singer", "singer1", "singer2",
    "skating", "soccer1", "surfing", "tiger", "trellis", "woman",
})
OTB_100 = frozenset({
    "basketball", "biker", "bird1", "bird2", "blurbody", "blurcar1", "blurcar2", "blurcar3",
    "blurcar4", "blurface", "blurowl", "board", "bolt", "bolt2", "box", "boy", "car1", "car2",
    "car24", "car4", "cardark", "carscale", "clifbar", "coke", "couple", "coupon", "crossing",
    "crowds", "dancer", "dancer2", "david", "david2", "david3", "deer", "diving", "dog", "dog1",
    "doll", "dragonbaby", "dudek", "faceocc1", "faceocc2", "fish", "fleetface", "football",
    "football1", "freeman1", "freeman3", "freeman4", "girl", "girl2", "gym", "human2", "human3",
    "human4", "human4-2", "human5", "human6", "human7", "human8", "human9", "ironman",
    "jogging-1", "jogging-2", "jump", "jumping", "kitesurf", "lemming", "liquor", "man", "matrix",
    "mhyang", "motorrolling", "mountainbike", "panda", "redteam", "rubik", "shaking", "singer1",
    "singer2", "skater", "skater2", "skating1", "skating2-1", "skating2-2", "skiing", "soccer",
    "subway", "surfer", "suv", "sylvester", "tiger1", "tiger2", "toy", "trans", "trellis",
    "twinnings", "vase", "walking", "walking2", "woman",
})
# fmt: on
_LEAST_PATCHES = 3
_SCENERY_TRIES = 4


@dataclasses.dataclass(frozen=True)
class Selection:
    """The sequences to learn from, and the names of those left out."""

    kept: list[Sequence]
    excluded: list[str]


@dataclasses.dataclass(frozen=True)
class Patches:
    """A file of square images, which is open only while one is read: there may be thousands."""

    path: Path
    size: int
    objects: list[np.ndarray]
    """For each annotated object, the indices of the images round it."""
    scenery: np.ndarray
    """The indices of the images round boxes on anything."""

    def __getitem__(self, index: int) -> UInt8[np.ndarray, "size size 3"]:
        shape = self.size, self.size, 3
        length = math.prod(shape)
        return np.fromfile(self.path, np.uint8, length, offset=int(index) * length).reshape(shape)


def select_sequences(
    data: Inputs, exclude: Iterable[str] = (), keep_otb: bool = False
) -> Selection:
    """Leaves out the named sequences and, unless `keep_otb`, those with OTB-100's footage."""
    sequences = [sequence for sequence in gather_sequences(data) if sequence.frames is not None]
    for name, count in Counter(sequence.name for sequence in sequences).items():
        if count > 1:
            raise InputError(f"{count} of the sequences are named {name}; give only one of them")
    names = {name.strip().lower() for name in exclude} - {""}
    if unknown := names - {"otb"} - {sequence.name.lower() for sequence in sequences}:
        raise InputError(f"cannot exclude {', '.join(sorted(unknown))}: not among the sequences")
    if "otb" in names or not keep_otb:
        names |= OTB_100 | OTB_OVERLAPS
    kept = [sequence for sequence in sequences if sequence.name.lower() not in names]
    if not kept:
        raise InputError(
            "no sequence with frames is left to learn from"
            + ("; OTB's test footage needs --keep_otb" if sequences and not keep_otb else "")
        )
    return Selection(kept, [each.name for each in sequences if each.name.lower() in names])


def cut_patch(
    image: UInt8[np.ndarray, "height width 3"], box: Float[np.ndarray, "4"], size: int
) -> UInt8[np.ndarray, "size size 3"]:
    """`gated.boxes.crop` on the host, where each new frame size costs no compilation."""
    step = box[2:] / size
    first = box[:2] - (size - 1) / 2 * step - 0.5
    matrix = np.column_stack([np.diag(step), first])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, (size, size), None, flags, cv2.BORDER_REPLICATE)


def random_box(
    image: UInt8[np.ndarray, "height width 3"], random: np.random.Generator
) -> Float[np.ndarray, "4"]:
    """A box on anything, from a tenth to three quarters of the image's shorter side."""
    frame = np.array(image.shape[1::-1])
    size = frame.min() * np.exp(random.uniform(-2.3, -0.3) + random.uniform(-0.3, 0.3, 2))
    return np.r_[size / 2 + random.random(2) * (frame - size), size]


def detail(patch: UInt8[np.ndarray, "size size 3"]) -> float:
    """The mean difference between pixels an eighth of the patch apart along its diagonal."""
    step = len(patch) // 8
    return float(cv2.absdiff(patch[step:, step:], patch[:-step, :-step]).mean())


def read_annotations(sequence: Sequence) -> pd.DataFrame:
    """The frame, id, cx, cy, width and height of each box, for one target or for many."""
    if sequence.truth is None:
        raise InputError(f"{sequence.name} has no annotation")
    if sequence.has_one_target:
        boxes = read_target_boxes(sequence)
        boxes[:, :2] += boxes[:, 2:] / 2
        table = pd.DataFrame(boxes, columns=BOX[:4]).assign(frame=range(len(boxes)), id=0).dropna()
    else:
        table = read_objects(sequence.truth).query("scored and id != -1 and width > 0 < height")
    if table.empty:
        raise InputError(f"{sequence.truth} has no frame in which a target is visible")
    return table[["frame", "id", *BOX[:4]]]


def store_patches(path: Path, sequence: Sequence, most: int, size: int, context: float) -> Patches:
    """The surroundings of about `most` annotated boxes, and of boxes on anything, in a file.

    The video is streamed to that file if it is not there yet, so a data set need not fit in memory.
    """
    identities = read_annotations(sequence).groupby("id")
    each = max(most // len(identities), min(most, _LEAST_PATCHES))
    chosen = pd.concat(own.iloc[:: -(-len(own) // each)] for _, own in identities)
    chosen = chosen.reset_index(drop=True)
    in_frame = chosen.groupby("frame").indices
    scenery = {frame: len(chosen) + i for i, frame in enumerate(in_frame)}
    if not path.exists():
        assert sequence.frames is not None
        boxes, random = chosen[list(BOX[:4])].to_numpy(), np.random.default_rng(0)
        count = 0
        with replacing(path) as draft, draft.open("wb") as file:
            for count, frame in enumerate(open_frames(sequence.frames).read(), 1):  # noqa: B007
                if frame.index in in_frame:
                    wanted = {i: boxes[i] for i in in_frame[frame.index]}
                    wanted[scenery[frame.index]] = _detailed_box(frame.image, random)
                    for index, box in wanted.items():
                        file.seek(index * size * size * 3)
                        patch = cut_patch(frame.image, box * [1, 1, context, context], size)
                        file.write(patch.tobytes())
            _check_length(sequence, count, max(in_frame) + 1)
    objects = list(chosen.groupby("id").indices.values())
    return Patches(path, size, objects, np.array(list(scenery.values())))


def _detailed_box(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    boxes = [random_box(image, random) * [1, 1, 0.5, 0.5] for _ in range(_SCENERY_TRIES)]
    return max(boxes, key=lambda box: detail(cut_patch(image, box, 32)))


def _check_length(sequence: Sequence, frames: int, annotated: int) -> None:
    if sequence.has_one_target and (rows := len(read_target_boxes(sequence))) != frames:
        raise InputError(f"{sequence.truth} has {rows} rows for {frames} frames")
    if annotated > frames:
        raise InputError(f"{sequence.truth} has boxes in frame {annotated} of {frames}")
