"""Everything that is said about a run once its frames are tracked."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from trackjax.analysis.summary import Summary
from trackjax.io.results import tidy
from trackjax.multi.calibrate.plan import Plan
from trackjax.multi.link.crossings import Crossings
from trackjax.multi.link.settings import Linking
from trackjax.runner.track.jobs import Setup
from trackjax.runner.track.options import Options
from trackjax.runner.track.rows import Raw, final_rows


@dataclasses.dataclass(frozen=True)
class Report:
    summary: pd.DataFrame
    crossings: pd.DataFrame | None
    pieces: pd.DataFrame | None
    facts: dict[str, Any]
    """For run.json. Its `notes` are what the user must be told."""


def report(
    raw: Raw,
    setup: Setup,
    linking: list[Linking],
    options: Options,
    keep: Callable[[pd.DataFrame], None],
) -> Report:
    """Hands each block of `tracks.csv` to `keep`, and sums them up."""
    blocks, pieces, facts = final_rows(raw, setup.rate, linking, options)
    summary, crossings = Summary(), Crossings(options.frames.step or 1)
    for rows in blocks:
        summary.add(rows)
        if options.objects:
            crossings.add(rows)
        keep(tidy(rows, options.pixels_per_mm))
    table = summary.table(options.pixels_per_mm).assign(causal=facts["causal"])
    facts |= {"tracks": len(table), "warm_up_frames": setup.job.warm_up}
    facts |= {"survey": _describe(setup.plan)} if setup.plan else {}
    listed = crossings.table(pieces) if options.objects else None
    return Report(table, listed, pieces, facts | {"notes": _notes(facts, options)})


def _describe(plan: Plan) -> dict[str, Any]:
    sizes = plan.scene.sizes
    kinds = (
        4 * np.exp(np.unique(sizes.kinds, axis=0) + sizes.slope * sizes.rows.mean()) / plan.scale
    )
    return {
        "scale": round(plan.scale, 4),
        "blur": round(plan.blur, 2),
        "object_sizes": [] if plan.blobs.empty else np.asarray(kinds, float).round(1).tolist(),
        "upright": bool(sizes.upright),
        "moving_camera": plan.spec.moving_camera,
        "contrast": round(float(plan.scene.contrast), 1),
        "noise": round(float(plan.scene.noise), 2),
    }


def _notes(facts: dict[str, Any], options: Options) -> list[str]:
    notes = []
    if not facts["tracks"]:
        notes.append("no tracks: nothing was seen to move. For things that never move, give --box")
    elif options.objects and facts["tracks"] < options.objects:
        notes.append(f"only {facts['tracks']} of the {options.objects} objects were found")
    if facts["tracks"] and facts["warm_up_frames"]:
        notes.append(f"the first {facts['warm_up_frames']} frames were used to learn the scene")
    if facts.get("frames_not_understood"):
        notes.append(
            f"{facts['frames_not_understood']} frames were unlike the background, and skipped"
        )
    return notes
