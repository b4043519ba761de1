"""Serve `follow` over the TraX protocol, for the VOT toolkit. Needs the vot-trax package.

Usage: trackjax trax
Example, in the toolkit's trackers.ini:
  [trackjax]
  protocol = trax
  command = trackjax trax
"""

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "preset", "set", "weights", "seed")


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if arguments:
        raise InputError("trax takes no input: the VOT toolkit sends the frames")
    from trackjax.runner.follower import Follower
    from trackjax.runner.trax import serve

    changes = shared_flags.parse_settings(values.set)
    follower = Follower(values.preset, changes, values.weights, values.seed)
    serve(follower, masks=values.preset == "precise")
