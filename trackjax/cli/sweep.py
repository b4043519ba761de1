"""Run a grid of settings in one compiled program, split over every device.

Writes results.csv, sweep.png, and the best setting as best.flags, for --flagfile. Run the same
command again to resume. It also takes the flags of the command that it sweeps.

Usage: trackjax sweep track|follow|learn-filters INPUT... --vary=NAME=A,B,C --out=DIR
Example: trackjax sweep track MOT15/ --vary=gate=lin:2:3:5 --vary=birth_score=0.3,0.4 --out=sweep
"""

from pathlib import Path
from typing import Any

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError

_OWN_FLAGS = shared_flags.OPTIONS


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "out", "overwrite")
    shared_flags.define(values, *{name for names in _OWN_FLAGS.values() for name in names})
    text = "NAME=A,B,C, NAME=lin:LOW:HIGH:COUNT or NAME=log:LOW:HIGH:COUNT; may repeat."
    flags.DEFINE_multi_string("vary", [], text, flag_values=values)
    text = "Draw this many settings at random, in place of the grid. Ranges then need no COUNT."
    flags.DEFINE_integer("random", None, text, flag_values=values)
    text = "The sequences that choose the best setting. The rest only report on it."
    flags.DEFINE_list("tune", [], text, flag_values=values)
    flags.DEFINE_string("metric", None, "The score that ranks settings.", flag_values=values)
    text = "The most settings on one device at once; chosen to fit in memory if not given."
    flags.DEFINE_integer("batch", None, text, flag_values=values)
    flags.DEFINE_bool("keep", False, "Keep every setting's boxes, in runs/.", flag_values=values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if len(arguments) < 2 or arguments[0] not in _OWN_FLAGS:
        raise InputError(f"sweep takes one of {', '.join(_OWN_FLAGS)}, and then its input")
    command, *inputs = arguments
    out = Path(shared_flags.required(values, "out"))
    vary = shared_flags.parse_settings(values.vary, "--vary")
    if len(vary) < len(values.vary):
        raise InputError("--vary names one setting twice; give all its values at once")
    options = _options(command, values, vary)
    from trackjax.runner import hosts
    from trackjax.sweeps.run import sweep

    own = {name: getattr(values, name) for name in ("random", "tune", "metric", "batch", "keep")}
    swept = sweep(command, inputs, vary, out, overwrite=values.overwrite, **own, **options)
    if not hosts.is_first():
        return
    failed = swept.table["status"] != "ok"
    print(
        f"{len(failed)} runs of {swept.table['setting'].nunique()} settings, {failed.sum()} failed"
    )
    if swept.best is not None:
        print("best:", " ".join(f"{name}={value}" for name, value in swept.best.items()))
        for split, score in sorted(swept.scores.items(), reverse=True):
            print(f"{swept.metric} {score:.4f} on the sequences to {split} on")
    print(f"results in {out}")


def _options(command: str, values: flags.FlagValues, vary: dict[str, str]) -> dict[str, Any]:
    given = {name for names in _OWN_FLAGS.values() for name in names if values[name].present}
    if foreign := sorted(given - set(_OWN_FLAGS[command])):
        raise InputError(f"--{foreign[0]} is not a flag of {command}")
    # A seed beside varied seeds still has a use: it draws a random search.
    if both := sorted(given & set(vary) - {"seed"}):
        raise InputError(f"{both[0]} is both set and varied")
    return shared_flags.keywords(values, command)
