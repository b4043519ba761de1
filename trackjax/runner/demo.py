"""Tracking and scoring a rendered scene."""

from pathlib import Path
from typing import Any

from trackjax.errors import InputError
from trackjax.io.scenes import demo_scene, write_scene
from trackjax.metrics.scoring import score
from trackjax.runner.track.folder import track_to_folder
from trackjax.runner.track.options import Options


def demo(out: Path, options: Options, overwrite: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The run's record and scores. The scene is rendered unless its folder is already whole."""
    if options.seed < 0:
        raise InputError(f"the seed must not be negative, not {options.seed}")
    scene = out / f"synthetic-street-{options.seed}"
    if not (scene / "seqinfo.ini").exists():
        write_scene(demo_scene(options.seed), scene)
    (record,) = track_to_folder(scene, out, options, True, overwrite, synthetic=True)
    return record, score(out, scene)
