"""Follow one target, or several, from its box in the first frame.

Writes boxes.txt, tracks.csv and run.json. A benchmark sequence supplies its own first box, and a
folder of sequences gets a folder each. Run the same command again to resume. Without --box,
it asks you to drag one, if it is run in a terminal with a screen; see also `trackjax pick`.

Usage: trackjax follow INPUT [--box=X,Y,W,H] --out=DIR
Example: trackjax follow video.mp4 --box=120,80,40,90 --out=run --overlay
"""

import sys
from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "out", "overlay", "overwrite", *shared_flags.OPTIONS["follow"])


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise InputError(f"follow takes one video, sequence or data set, not {len(arguments)}")
    out = Path(shared_flags.required(values, "out"))
    path, keywords = Path(arguments[0]), shared_flags.keywords(values, "follow")
    from trackjax.interface import Options
    from trackjax.runner import hosts
    from trackjax.runner.record import Outputs, run_to_folder

    if "box" not in keywords and sys.stdin.isatty():
        keywords["box"] = _ask(path, keywords["frames"]) or None
    outputs = Outputs(overlay=values.overlay, overwrite=values.overwrite)
    share, options = hosts.take_share(), Options.of("follow", **keywords)
    for record in run_to_folder(path, out, options, outputs, share):
        speed = f"{record['frames_per_second']:g} frames/s"
        print(
            f"{record['sequence']}: {record['frame_count']} frames, "
            f"{record['lost_rows']} boxes lost, {'already done' if record['skipped'] else speed}",
            flush=True,
        )
    print(f"results in {out}")


def _ask(path: Path, frames: slice) -> list[list[float]]:
    """A dragged box, if the input has none of its own and there is a screen."""
    from trackjax.io.sequences import find_sequences

    sequence, *others = find_sequences(path)
    if others or sequence.has_one_target:
        return []
    from trackjax.runner.pick import pick_box

    if (box := pick_box(path, frames)) is None:
        return []
    print(f"to repeat or resume this run, add {shared_flags.spell_box(box)}", file=sys.stderr)
    return [list(map(float, box))]
