"""Pre-train the gated VGG-M of `follow --preset=paper` on videos with annotated targets.

It starts from --weights: MatConvNet's imagenet-vgg-m.mat, a file from `distil` or `pretrain`, or
else the shipped weights. Run the same command again to resume.

Usage: trackjax pretrain DATASET... --out=FILE
Example: trackjax pretrain vot2016/ --weights=imagenet-vgg-m.mat --out=w.safetensors
"""

from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "out", "weights", "exclude", "keep_otb", "set", "seed", "overwrite")


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if not arguments:
        raise InputError("pretrain takes folders of annotated sequences")
    out = Path(shared_flags.required(values, "out"))
    from trackjax.runner import hosts
    from trackjax.training.pretrain import pretrain

    made = pretrain(
        arguments,
        out,
        weights=Path(values.weights) if values.weights else None,
        changes=shared_flags.parse_settings(values.set),
        exclude=values.exclude,
        keep_otb=values.keep_otb,
        seed=values.seed,
        overwrite=values.overwrite,
    )
    if not hosts.is_first():
        return
    print(f"loss {made['loss']:.3f} on {len(made['trained_on'])} videos")
    if made["excluded"]:
        print(f"excluded {', '.join(made['excluded'])}")
    if made["validated_on"]:
        print(f"validation {made['validation']:.3f} on {', '.join(made['validated_on'])}")
    print(f"wrote {out}")
