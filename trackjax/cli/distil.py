"""Teach a VGG-M from a ResNet-18 on unlabelled video, as a start for `pretrain`.

Usage: trackjax distil VIDEOS... --out=FILE
Example: trackjax distil vot2016/ --out=taught.safetensors
"""

from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "out", "weights", "exclude", "keep_otb", "seed", "overwrite")
    flags.DEFINE_integer("crops", 8192, "How many crops to learn from.", flag_values=values)
    flags.DEFINE_integer("epochs", 2, "Passes of gradient descent over them.", flag_values=values)


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if not arguments:
        raise InputError("distil takes videos or folders of videos")
    out = Path(shared_flags.required(values, "out"))
    from trackjax.training.distil import distil_to_file

    explained = distil_to_file(
        arguments,
        out,
        crops=values.crops,
        epochs=values.epochs,
        exclude=values.exclude,
        keep_otb=values.keep_otb,
        teacher=Path(values.weights) if values.weights else None,
        seed=values.seed,
        overwrite=values.overwrite,
    )
    for layer, share in explained.items():
        print(f"{layer} explains {share:.0%} of the teacher's variance")
    print(f"wrote {out}")
