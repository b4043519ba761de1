"""Track everything in a video, an image folder, a benchmark sequence or a folder of sequences.

It first learns what the objects look like, from the video itself. The first run downloads SAM to
outline them, unless you pass --set=outlines=blobs. --detector reuses what an earlier run learned.

Writes tracks.txt, tracks.csv, summary.csv, contacts.csv, immobility.csv, trajectories.png,
occupancy.png and run.json, and what it learned as detector.safetensors and examples.png. A folder
of sequences gets a folder each, and one summary.csv of all. --box marks an object to learn from and
track, even if it never moves. --marks teaches it what is an object and what is not. Run the same
command again to resume. `review`, `correct` and `export` go on from the result.

--again=RUN takes the video and the flags of an earlier run. Flags that you give replace those.

Several files are the parts of one recording. A number is a camera, which runs until Ctrl-C.

Usage: trackjax track INPUT... --out=DIR
Example: trackjax track flies.mp4 --out=run --objects=3 --pixels_per_mm=15 --overlay
"""

import sys
from pathlib import Path
from typing import Any

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError
from trackjax.io.text import counted


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(
        values, "out", "overlay", "save_masks", "overwrite", "zones", "one_detector"
    )
    shared_flags.define(values, *shared_flags.OPTIONS["track"], *shared_flags.RULES)
    text = "An earlier run, whose video and flags are used again."
    shared_flags.define_path("again", None, text, flag_values=values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if not (arguments or values.again):
        raise InputError("track takes a video, a sequence, a data set or a camera's number")
    out = Path(shared_flags.required(values, "out"))
    keywords = shared_flags.keywords(values, "track")
    keywords |= {"zones": values.zones, "one_detector": values.one_detector}
    keywords |= shared_flags.rule_keywords(values)
    from trackjax.interface import Options
    from trackjax.runner import hosts
    from trackjax.runner.again import recall
    from trackjax.runner.record import Outputs, run_to_folder

    recording: Any = arguments
    if values.again:
        recording, keywords = recall(Path(values.again), arguments, keywords)
    outputs = Outputs(values.overlay, values.save_masks, values.overwrite)
    share, options = hosts.take_share(), Options.of("track", **keywords)
    for record in run_to_folder(recording, out, options, outputs, share):
        announce(record)
    print(f"results in {out}")


def announce(record: dict[str, Any]) -> None:
    """Prints one line on a finished sequence, and its notes and doubts."""
    how = "causal" if record["causal"] else "looking ahead"
    speed = "already done" if record["skipped"] else f"{record['frames_per_second']:g} frames/s"
    counts = f"{counted(record['tracks'], 'track')} in {counted(record['frame_count'], 'frame')}"
    print(f"{record['sequence']}: {counts}, {how}, {speed}", flush=True)
    for note in record["notes"] + record.get("doubts", []):
        print(f"{record['sequence']}: {note}", file=sys.stderr)
