"""Usage: trackjax select-filters BANK... --data=DIR --out=FILE

Keeps the 24 filters of highest Symmetrical Uncertainty between annotated objects and their
surroundings. Each BANK is a shipped name (crbm4, crbm8, crbm16, crbm32), a bank's file, or a
network: a safetensors or npz file, OWNER/MODEL on the Hugging Face hub, or OverFeat's net_weight_1.
--set=grey=true converts RGB filters to grey. A picture of the bank is written beside FILE.

Example: trackjax select-filters crbm4 crbm8 crbm16 crbm32 --data=MOT15/train --out=mix.safetensors
"""

from pathlib import Path

from absl import flags

from trackjax.cli import shared_flags
from trackjax.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.define_path("data", None, "One or many annotated sequences.", flag_values=values)
    shared_flags.define(values, "out", "set", "seed", "frames", "scale", "overwrite")
    values["seed"].help = "Changes nothing here: selection is not random."


def run(arguments: list[str], values: flags.FlagValues) -> None:
    if not arguments:
        raise InputError("give at least one bank to select from, such as crbm16")
    data, out = (Path(shared_flags.required(values, name)) for name in ("data", "out"))
    from trackjax.training.select_filters import select_filters

    kept = select_filters(
        arguments,
        data,
        out,
        changes=shared_flags.parse_settings(values.set),
        frames=shared_flags.parse_frames(values.frames),
        scale=1.0 if values.scale is None else values.scale,
        overwrite=values.overwrite,
    )
    print(kept.to_string(index=False, float_format="{:.4f}".format))
