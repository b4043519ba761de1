"""Write a run of `track`, with its corrections, for another tool.

--to=movement writes a .csv file in DeepLabCut's layout, with each object's centre, head and tail.
--to=ctc writes a folder of label images and res_track.txt, as the Cell Tracking Challenge asks.
--to=geff writes a graph of the rows and the divisions, with their units. It needs the geff extra.
For napari, see also Tracks.to_napari.

Usage: trackjax export RUN --to=ctc|geff|movement --out=PATH
Example: trackjax export run --to=ctc --out=01_RES
"""

from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "out", "overwrite")
    flags.DEFINE_enum("to", None, ["ctc", "geff", "movement"], "The format.", flag_values=values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise InputError("export takes one run's folder; see --help")
    kind, out = (shared_flags.required(values, name) for name in ("to", "out"))
    from trackjax.runner.export import FORMATS

    print(FORMATS[kind](Path(arguments[0]), Path(out), values.overwrite))
