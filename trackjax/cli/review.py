"""Write review.html into a `track` run: every frame, and its doubtful moments, worst first.

The page needs no server or network. On it you swap, join, split, divide or delete tracks, and save
corrections.csv for `trackjax correct`. Or you mark missed and false objects, and save marks.csv for
`trackjax track --marks`. A long video's frames go into review.mp4, which the page reads.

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
    from trackjax.runner.finished import REVIEW
    from trackjax.runner.review import write_review

    folder = Path(arguments[0])
    shown = write_review(folder, values.moments, values.video, values.overwrite)
    for sentence, frames in shown["doubts"]:
        where = f" (see frame{'s' * (len(frames) > 1)} {', '.join(map(str, frames))})"
        print(f"doubt: {sentence}{where if frames else ''}")
    moments = f"{len(shown['moments'])} of {shown['found']} doubtful moments"
    print(f"the whole run and {moments} are in {folder / REVIEW}; open it in a browser")
