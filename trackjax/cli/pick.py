"""Find a target's box, for `follow`.

Drag it on the first frame, and the --box flag is printed. With --out, or where there is no screen,
that frame is saved with labelled axes instead, to read the box from.

Usage: trackjax pick INPUT [--out=FILE.png]
Example: trackjax pick video.mp4
"""

import sys
from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "out", "frames", "channel", "z", "overwrite")


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise InputError(f"pick takes one video or sequence, not {len(arguments)}")
    path, frames = Path(arguments[0]), shared_flags.parse_frames(values.frames)
    from trackjax.runner.pick import pick_box, save_first_frame

    if not values.out and (box := pick_box(path, frames, values.channel, values.z)):
        print(shared_flags.spell_box(box))
        return
    out = Path(values.out or f"{path.absolute().stem}-first-frame.png")
    save_first_frame(path, frames, out, values.overwrite, values.channel, values.z)
    print(f"read the box off {out}, and give it as --box=X,Y,W,H", file=sys.stderr)
