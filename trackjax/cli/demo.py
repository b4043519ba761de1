"""Render a synthetic street with known truth, track it, score it and draw an overlay.

It needs no network. The results are written to DIR, and the scene to a folder inside it.

Usage: trackjax demo [--out=DIR]
Example: trackjax demo --out=out/demo
"""

from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.cli.track import announce
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "out", "preset", "set", "filters", "seed", "frames", "overwrite")
    values.set_default("out", "out/demo")


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if arguments:
        raise InputError(f"demo takes no input, so not {arguments[0]!r}; see `trackjax track`")
    from trackjax.interface import Options
    from trackjax.metrics.report import format_scores
    from trackjax.runner.demo import demo

    options = Options.of("track", **shared_flags.keywords(values, "track"))
    out = Path(shared_flags.required(values, "out"))
    record, scores = demo(out, options, values.overwrite)
    announce(record)
    print(format_scores(scores))
    print(f"results in {out}; play {out / 'overlay.mp4'}")
