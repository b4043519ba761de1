"""The whole linking, as the runner calls it: from raw rows to final ones, notes and files."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from trackjax.analysis.crossings import Crossings
from trackjax.interface import Calibration, Linked, Options
from trackjax.multi.link import doubts, linker
from trackjax.multi.link.given import account_for
from trackjax.multi.link.raw import CENTROID
from trackjax.multi.link.settings import Linking, no_cost
from trackjax.multi.link.signs import Outcome, RawSigns
from trackjax.multi.scene.camera import TravellingCamera

_PATIENCE = 150
"""A causal run is not refused before it has seen this many frames."""


@dataclasses.dataclass
class _Rows:
    """Raw rows wholly in source pixels, and counts of the frames in the last reading."""

    raw: Iterable[pd.DataFrame]
    scale: float
    frames: int = 0
    skipped: int = 0
    saturated: int = 0
    last_frame: int = -1
    watching: RawSigns | None = None
    """Is shown the first reading."""

    def __iter__(self) -> Iterator[pd.DataFrame]:
        self.frames = self.skipped = self.saturated = 0
        watching, self.watching = self.watching, None
        for block in self.raw:
            clock = block["tracklet"].to_numpy() == 0
            self.frames += int(clock.sum())
            self.last_frame = int(block["frame"].to_numpy()[clock][-1])
            self.skipped += int((~block["usable"].to_numpy()[clock]).sum())
            self.saturated += int(block["saturated"].to_numpy()[clock].sum())
            scaled = {name: block[name].to_numpy() / self.scale for name in CENTROID}
            block = block.assign(area=block["area"].to_numpy() / self.scale**2, **scaled)
            if watching:
                watching.add(block)
            yield block

    def require_steady(self) -> None:
        if 2 * self.skipped > self.frames:
            raise TravellingCamera


def link(
    raw: Iterable[pd.DataFrame], linking: Linking, calibration: Calibration, options: Options
) -> Linked:
    """Joins tracklets and fills gaps, unless the run is causal."""
    own, divide = options.own, calibration.spec.divisions
    seen, outcome = RawSigns(), Outcome()
    rows = _Rows(raw, calibration.scale, watching=None if options.live else seen)
    given, count = calibration.facts.get("detections", {}), own.get("objects_per_region")
    counted = "objects" in own or bool(count)
    if options.causal:
        found = Linked(_causal(rows))
        if linking.link_cost is not no_cost:
            found.notes.append("link_cost was not used, since a causal run joins no tracklets")
    else:
        regions = calibration.start.unpadded(calibration.start.regions)
        size = tuple(np.round(np.divide(regions.shape[::-1], calibration.scale)))
        linking = dataclasses.replace(
            linking, keep_all=linking.keep_all or given.get("certain", False)
        )
        objects = int(count or own.get("objects", 0))
        found = linker.link(
            rows, linking, size, divide, objects, regions, per_region=bool(count), weigh=not given
        )
        rows.require_steady()
    growth = calibration.facts.get("box_growth") or 1
    wanted = {"parent": divide, "region": "regions" in own, "reassigned": counted}

    def finish(blocks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        crossings, any_rows = Crossings(options.frames.step or 1), False
        for block in blocks:
            any_rows |= len(block) > 0
            if not options.live:
                outcome.add(block)
            if growth != 1:
                block = block.assign(width=block["width"] * growth, height=block["height"] * growth)
            if counted:
                crossings.add(block)
            yield block.drop(columns=[name for name in wanted if not wanted[name]])
        if options.live:
            return
        found.facts["frames_not_understood"] = rows.skipped
        found.facts.update(doubts.report(seen, outcome, calibration.facts))
        found.notes.extend(_notes(rows, calibration, any_rows))
        found.files.update({"crossings.csv": crossings.table()} if counted else {})

    def tracked() -> range:
        step = options.frames.step or 1
        return range(rows.last_frame, rows.last_frame - rows.frames * step, -step)

    final = found.rows
    if calibration.source_scores:
        final = account_for(final, calibration.source_scores, tracked, found.notes)
    return dataclasses.replace(found, rows=finish(final))


def _causal(rows: _Rows) -> Iterator[pd.DataFrame]:
    for block in rows:
        if rows.frames > _PATIENCE:
            rows.require_steady()
        yield linker.causal_rows(block)


def _notes(rows: _Rows, calibration: Calibration, any_rows: bool) -> Iterator[str]:
    if not any_rows and "detections" in calibration.facts:
        yield "no tracks: no detections in the tracked frames and area made one"
    elif not any_rows and calibration.facts.get("examples"):
        yield "no tracks: nothing like the examples was seen for long enough; mark one with --box"
    if rows.skipped:
        yield f"{rows.skipped} frames were blank or unlike the background, and were skipped"
    if rows.saturated:
        yield (
            f"{rows.saturated} frames may have more than the {calibration.spec.detections} objects "
            "that can be detected in one; raise that with --set=detections=N"
        )
