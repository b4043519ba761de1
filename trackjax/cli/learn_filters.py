"""Usage: trackjax learn-filters INPUT... --out=FILE

Trains a bank of grey filters with a convolutional restricted Boltzmann machine. It needs no labels.
Each INPUT is a video, an image, a folder of images or a folder of sequences. A picture of the bank
is written beside FILE.

Example: trackjax learn-filters video.mp4 --size=16 --out=bank.safetensors
"""

from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define(values, "out", "overwrite", *shared_flags.OPTIONS["learn-filters"])


def run(arguments: list[str], values: flags.FlagValues) -> None:
    out = Path(shared_flags.required(values, "out"))
    from trackjax.training.bank_jobs import picture_path
    from trackjax.training.learn_filters import learn_filters

    figures = learn_filters(
        arguments,
        out,
        values.size,
        changes=shared_flags.parse_settings(values.set),
        seed=values.seed,
        frames=shared_flags.parse_frames(values.frames),
        scale=1.0 if values.scale is None else values.scale,
        channel=values.channel,
        z=values.z,
        overwrite=values.overwrite,
    )
    for name, value in {**figures, "bank": out, "picture": picture_path(out)}.items():
        print(f"{name.replace('_', ' '):22}{value}")
