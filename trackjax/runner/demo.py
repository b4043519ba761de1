"""Tracking and scoring a rendered scene."""

import dataclasses
from pathlib import Path
from typing import Any

from trackjax.errors import InputError
from trackjax.interface import Options
from trackjax.io.destination import Destination
from trackjax.io.scenes import demo_scene, write_scene
from trackjax.metrics.scoring import score
from trackjax.runner.record import Outputs, run_to_folder


def demo(out: Path, options: Options, overwrite: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The run's record and scores. The scene is rendered unless its folder is already whole."""
    if options.seed < 0:
        raise InputError(f"the seed must not be negative, not {options.seed}")
    scene = out / f"synthetic-street-{options.seed}"
    if not all((scene / name).exists() for name in ("seqinfo.ini", "video.mp4")):
        with Destination(scene).drafting(overwrite=True) as drafts:
            write_scene(demo_scene(options.seed), drafts)
    if options.preset == "default":  # so that it needs no network
        changes = {"outlines": "blobs", "steps": 200, **(options.changes or {})}
        options = dataclasses.replace(options, changes=changes)
    outputs = Outputs(overlay=True, overwrite=overwrite, synthetic=True)
    (record,) = run_to_folder(scene, out, options, outputs)
    return record, score(out, scene)
