"""Write review.html into a `track` run: its doubtful moments, worst first, each as a short clip.

The page needs no server or network. On it you accept, swap, join, split or delete from the
keyboard, and save corrections.csv, which `trackjax correct` applies.

Usage: trackjax review RUN
Example: trackjax review run --moments=100
"""

from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "video", "overwrite")
    flags.DEFINE_integer("moments", 500, "The most moments to show.", 1, flag_values=values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise InputError("review takes one run's folder; see --help")
    from trackjax.runner.review import write_review

    folder = Path(arguments[0])
    page, shown, found = write_review(folder, values.moments, values.video, values.overwrite)
    print(f"{shown} of {found} doubtful moments are in {page}; open it in a browser")
