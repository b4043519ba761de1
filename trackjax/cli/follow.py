"""Follow one target, or several, from its box in the first frame.

Writes boxes.txt, tracks.csv and run.json. A benchmark sequence supplies its own first box, and a
folder of sequences gets a folder each. Run the same command again to resume. Without --box,
it asks you to drag one, if it is run in a terminal with a screen; see also `trackjax pick`.
--preset=precise is slower, and outlines the target too: add --save_masks.

Several files are the parts of one recording. A number is a camera, which runs until Ctrl-C.

Usage: trackjax follow INPUT... [--box=X,Y,W,H] --out=DIR
Example: trackjax follow video.mp4 --box=120,80,40,90 --out=run --overlay
"""

import sys
from pathlib import Path
from typing import Any

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    outputs = "out", "overlay", "save_masks", "overwrite"
    shared_flags.define(values, *outputs, *shared_flags.OPTIONS["follow"])


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if not arguments:
        raise InputError("follow takes a video, a sequence, a data set or a camera's number")
    out = Path(shared_flags.required(values, "out"))
    keywords = shared_flags.keywords(values, "follow")
    from trackjax.interface import Options
    from trackjax.runner import hosts
    from trackjax.runner.record import Outputs, run_to_folder

    if "box" not in keywords and sys.stdin.isatty():
        keywords["box"] = _ask(arguments, keywords["frames"], values.channel, values.z) or None
    outputs = Outputs(values.overlay, values.save_masks, values.overwrite)
    share, options = hosts.take_share(), Options.of("follow", **keywords)
    for record in run_to_folder(arguments, out, options, outputs, share):
        speed = f"{record['frames_per_second']:g} frames/s"
        print(
            f"{record['sequence']}: {record['frame_count']} frames, "
            f"{record['lost_rows']} boxes lost, {'already done' if record['skipped'] else speed}",
            flush=True,
        )
    print(f"results in {out}")


def _ask(
    paths: list[str], frames: slice, channel: int | None = None, z: Any = None
) -> list[list[float]]:
    """A dragged box, if the input has none of its own and there is a screen."""
    from trackjax.io.sequences import find_sequences

    sequence, *others = find_sequences(paths)
    if others or sequence.has_one_target:
        return []
    from trackjax.runner.pick import pick_box

    if (box := pick_box(sequence, frames, channel, z)) is None:
        return []
    print(f"to repeat or resume this run, add {shared_flags.spell_box(box)}", file=sys.stderr)
    return [list(map(float, box))]
