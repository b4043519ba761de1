"""What a user may ask of `track`."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trackjax.errors import InputError
from trackjax.filters.bank import FilterBank
from trackjax.io.checks import check_boxes, require_positive
from trackjax.io.frames import FrameSource
from trackjax.io.images import read_image
from trackjax.multi.calibrate.plan import Hints
from trackjax.runner.track.presets import MOST_SUBTRACKERS


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `trackjax track` that decide its result. Lengths are in source pixels."""

    preset: str = "default"
    changes: Mapping[str, Any] | None = None
    """Settings by name, as `--set` gives them."""
    filters: str | os.PathLike[str] | FilterBank | None = None
    frames: slice = dataclasses.field(default_factory=lambda: slice(None))
    scale: float | None = None
    fps: float | None = None
    pixels_per_mm: float | None = None
    seed: int = 0
    causal: bool = False
    """Whether each frame's rows must depend on no later frame."""
    object_size: float | None = None
    """The length of the objects."""
    objects: int | None = None
    """How many identities there are."""
    mask: str | os.PathLike[str] | np.ndarray | None = None
    """An image of the frame's size, bright where objects are to be tracked."""
    boxes: Any = None
    """x, y, width and height of each thing in the first frame that may never move."""

    def __post_init__(self) -> None:
        names = ["scale", "fps", "pixels_per_mm", "object_size", "objects"]
        require_positive(**{name: getattr(self, name) for name in names})
        hints = [
            n for n in ["object_size", "objects", "mask", "boxes"] if getattr(self, n) is not None
        ]
        if hints and self.preset == "paper":
            raise InputError(f"the paper preset takes no hints, such as {hints[0]}")
        if self.objects and self.causal:
            raise InputError("a count of objects needs to look ahead, which a causal run cannot")
        if self.objects and (self.objects > MOST_SUBTRACKERS or self.objects % 1):
            raise InputError(f"objects must be a whole number up to {MOST_SUBTRACKERS}")

    def hints(self, source: FrameSource) -> Hints:
        """The hints for the survey, checked against the frames."""
        if self.object_size and not 2 <= self.object_size <= max(source.width, source.height):
            raise InputError(
                f"object_size must be from 2 pixels to the frame's {source.width}x{source.height}, "
                f"not {self.object_size:g}"
            )
        boxes = None if self.boxes is None else check_boxes(self.boxes, source.width, source.height)
        return Hints(self.scale, self.object_size, self._region(source), boxes)

    def _region(self, source: FrameSource) -> np.ndarray | None:
        if self.mask is None:
            return None
        is_path = isinstance(self.mask, str | os.PathLike)
        image = read_image(Path(str(self.mask))) if is_path else np.asarray(self.mask)
        if image.shape[:2] != (source.height, source.width):
            raise InputError(
                f"the mask is {'x'.join(map(str, image.shape[1::-1]))}, "
                f"but the frames are {source.width}x{source.height}"
            )
        brightness = np.atleast_3d(image)[..., :3].max(-1)
        if not brightness.any():
            raise InputError("the mask is all black; paint white where objects are to be tracked")
        # Half of its own brightest, so that 0/1 masks and JPEG's ripples both read rightly.
        return brightness > brightness.max() / 2
