"""Write every result of a `track` run again, with no new tracking.

FILE lists corrections, as the page of `review` saves them. They are made to the uncorrected result,
which is kept, so the same file always gives the same run. Without FILE, the run keeps the
corrections that it has, and gets the units, zones, bins, thresholds, masks or overlay that you ask
for. RUN may then be a folder of runs.

Usage: trackjax correct RUN [FILE]
Example: trackjax correct run corrections.csv --pixels_per_mm=15 --zones=zones.png
"""

from pathlib import Path
from typing import Any

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError
from trackjax.io.text import counted
from trackjax.units import resolve_units

_UNITS = ("fps", "frame_interval", "pixels_per_mm", "um_per_pixel")
_OTHERS = ("zones", "video", "overlay", "save_masks", "overwrite")


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, *_UNITS, *_OTHERS, *shared_flags.RULES)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) not in (1, 2):
        raise InputError("correct takes a run's folder, and then a file of corrections; see --help")
    from trackjax.analysis.rules import Rules
    from trackjax.runner.correct import Changes, correct_runs

    # The review page's command has a ~, which the shells of Windows leave as it is.
    folder, *file = (Path(each).expanduser() for each in arguments)
    units = resolve_units({name: values[name].value for name in _UNITS})
    given: dict[str, Any] = units | {name: values[name].value for name in _OTHERS}
    rules = Rules.among(shared_flags.rule_keywords(values))
    changes = Changes(file[0] if file else None, rules=rules, **given)
    for path, record in correct_runs(folder, changes):
        made = sum(each["action"] != "accept" for each in record["corrections"])
        print(f"{path}: {counted(record['tracks'], 'track')}, after {counted(made, 'correction')}")
