"""Helping someone who does not know their target's coordinates."""

from pathlib import Path

from trackjax.errors import InputError
from trackjax.io.checks import open_any
from trackjax.io.destination import Destination
from trackjax.io.footage.axes import Depth
from trackjax.io.sequences import Sequence
from trackjax.viz import picker


def pick_box(
    path: Path | Sequence, frames: slice, channel: int | None = None, z: Depth = None
) -> list[int] | None:
    """The box that the user drags on the first of the frames, or None if there is no screen."""
    if not picker.has_screen():
        return None
    if (box := picker.drag_box(open_any(path, None, channel, z).first_image(frames))) is None:
        raise InputError("no box was drawn")
    return box


def save_first_frame(
    path: Path,
    frames: slice,
    out: Path,
    overwrite: bool,
    channel: int | None = None,
    z: Depth = None,
) -> None:
    """Writes the first of the frames as a PNG with labelled axes."""
    if out.suffix.lower() != ".png":
        raise InputError(f"the picture is a PNG, so its name must end in .png, unlike {out}")
    source = open_any(path, None, channel, z)
    destination = Destination(out.parent, source.files)
    destination.require_no_input([out.name])
    with destination.drafting(overwrite) as drafts:
        picker.ruled_frame(source.first_image(frames)).savefig(
            drafts / out.name, bbox_inches="tight"
        )
