"""Score any tracker's output against the truth.

Usage: trackjax score RESULT... TRUTH [--json] [--out=DIR]

  trackjax score runs/pets MOT15/train/PETS09-S2L1
  trackjax score 01_RES Fluo-N2DL-HeLa/01_GT
  trackjax score runs/otb published/MDNet OTB100 --out=report

RESULT is a file, a run, a folder of runs or a folder of <sequence>.txt files. TRUTH is an
annotation file, a benchmark sequence or a folder of sequences. With --out, the tables are also
written as CSV files, with plots.
"""

import json
from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "frames", "out", "overwrite")
    flags.DEFINE_float(
        "iou", 0.5, "The least overlap of a match, for many objects.", flag_values=values
    )
    flags.DEFINE_bool("json", False, "Print one JSON object of fractions.", flag_values=values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) < 2:
        raise InputError("score takes one or more results and then the truth; see --help")
    frames = shared_flags.parse_frames(values.frames)

    from trackjax.metrics.report import format_scores, write_scores
    from trackjax.metrics.scoring import score_several

    *results, truth = map(Path, arguments)
    trackers = score_several(results, truth, values.iou, frames)
    if values.out:
        write_scores(trackers, Path(values.out), values.overwrite)
    if values.json:
        several = {"results": {scores["name"]: scores for scores in trackers}}
        print(json.dumps(several if len(results) > 1 else trackers[0]))
    else:
        print(format_scores(*trackers))
