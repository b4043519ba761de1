"""The top-level calls, which work in memory."""

import atexit
import collections
import contextlib
import io
import os
import tempfile
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trackjax.analysis.blocks import split_frames, with_columns_of
from trackjax.analysis.labels import KEY, LabelImages, label_images
from trackjax.analysis.measures import Measurer
from trackjax.analysis.report import for_users, report
from trackjax.filters.bank import FilterBank
from trackjax.interface import Options
from trackjax.io.footage.axes import Depth
from trackjax.io.frames import Source
from trackjax.io.given.detections import DetectionSource
from trackjax.io.runs.archive import ARCHIVE, write_archive
from trackjax.metrics import scoring
from trackjax.multi.detector.network import Weights
from trackjax.runner.finished import describe_input, zone_files
from trackjax.runner.rows import link
from trackjax.runner.run import Run
from trackjax.runner.setup import calibrate, identity, load, open_source
from trackjax.runner.stream import Chunk
from trackjax.runner.tables import corner_boxes, pictures_of
from trackjax.runner.tracks import Followed, Tracks

File = str | os.PathLike[str]
_LIVE = weakref.WeakSet[Generator[pd.DataFrame, None, None]]()


def track(
    source: Source,
    chunk_size: int | None = None,
    *,
    preset: str = "default",
    changes: Mapping[str, Any] | None = None,
    filters: File | FilterBank | None = None,
    frames: slice = slice(None),
    scale: float | None = None,
    fps: float | None = None,
    pixels_per_mm: float | None = None,
    frame_interval: float | None = None,
    um_per_pixel: float | None = None,
    channel: int | None = None,
    z: Depth = None,
    seed: int = 0,
    causal: bool = False,
    object_size: float | None = None,
    objects: int | None = None,
    mask: File | np.ndarray | None = None,
    boxes: ArrayLike | None = None,
    marks: File | pd.DataFrame | None = None,
    detector: File | Weights | None = None,
    detections: DetectionSource | Callable[[np.ndarray], Any] | None = None,
    regions: File | np.ndarray | None = None,
    objects_per_region: int | None = None,
    divide: bool = False,
    zones: File | np.ndarray | None = None,
    zone_names: Mapping[int | str, str] | None = None,
    bin_seconds: float | None = None,
    immobile_speed: str | None = None,
    immobile_seconds: float | None = None,
    contact_gap: str | None = None,
    **options: Any,
) -> Tracks:
    """Tracks everything in a path, a recording's paths, an array or an iterable of RGB frames.

    >>> tracks = trackjax.track("video.mp4", preset="paper", changes={"columns": 3, "rows": 2})
    >>> len(tracks), list(tracks.to_dataframe())[:5]
    (6, ['frame', 'time_s', 'id', 'cx', 'cy'])

    Args:
        chunk_size: The frames in one compiled scan, which changes speed and memory only.
        changes: Settings by name, as `--set` gives them.
        filters: A filter bank, its file, or a shipped one's name.
        frames: Which frames to track. Rows keep the source's frame numbers.
        scale: Works on resized frames. Rows stay in source pixels.
        fps: Takes the place of the video's own times.
        pixels_per_mm: Adds columns in millimetres, as a pixel size that the file states does.
        frame_interval: Seconds between frames, in place of `fps`.
        um_per_pixel: A pixel's size, in place of `pixels_per_mm`. It adds columns in microns too.
        channel: The channel to track in, from 0.
        z: The plane of a stack's depth, from 0, or "max" for its brightest projection.
        causal: Uses no later frame to track any frame.
        object_size: The objects' length in pixels.
        objects: How many identities there are.
        mask: An image of the frame's size, painted where objects are to be tracked.
        boxes: x, y, width and height of things in the first frame that may never move.
        marks: Boxes or clicks to learn from: a CSV file or a table of frame, x, y, width, height
            and label, which is "object" or "other". A click has no width and height.
        detector: A detector's weights or their file, in place of learning them.
        detections: Your own, in place of a learned detector's: a path, a table, an array, or a
            function from an RGB image to boxes with scores or to a label image.
        regions: An image of arenas or wells, which no identity leaves.
        objects_per_region: How many identities there are in each.
        divide: Lets objects divide. Daughters get new identities and a `parent`.
        zones: A label image. Rows get their `zone`, and the summary each one's time and entries.
            Like `mask` and `regions`, it may be a folder that has an image named after the video.
        zone_names: Names for the zones, by their numbers or colours.
        bin_seconds: Also gives `Tracks.bins`, the summary of each stretch of this length.
        immobile_speed: An object is immobile below this, such as "20mm/s" or "0.25lengths/s".
        immobile_seconds: The shortest bout of immobility, which is 1 unless it is given.
        contact_gap: Outlines that are this near, such as "3px" or "5mm", are in contact.
        options: Those of a tracker that you have registered.
    """
    asked = Options.of(
        "track",
        preset=preset,
        changes=changes,
        filters=filters,
        frames=frames,
        scale=scale,
        fps=fps,
        pixels_per_mm=pixels_per_mm,
        frame_interval=frame_interval,
        um_per_pixel=um_per_pixel,
        channel=channel,
        z=z,
        seed=seed,
        causal=causal,
        object_size=object_size,
        objects=objects,
        mask=mask,
        boxes=boxes,
        marks=marks,
        detector=detector,
        detections=detections,
        regions=regions,
        objects_per_region=objects_per_region,
        divide=divide,
        zones=zones,
        zone_names=zone_names,
        bin_seconds=bin_seconds,
        immobile_speed=immobile_speed,
        immobile_seconds=immobile_seconds,
        contact_gap=contact_gap,
        **options,
    )
    run, shapes = _start(source, asked), dict[int, np.ndarray]()
    for chunk in run.scan(chunk_size):
        run.add(chunk)
        shapes |= _last_shapes(chunk)
    archive, blocks = run.archive(), list[pd.DataFrame]()
    parts = collections.defaultdict[str, list[pd.DataFrame]](list)
    table = report(
        archive.rows, run.conditions, blocks.append, lambda n, rows: parts[n].append(rows), archive
    )
    rows = pd.concat(block[["id", "tracklet"]] for block in archive.rows)
    last = rows[rows["tracklet"].isin(shapes)].groupby("id")["tracklet"].last()
    masks = {number: shapes[tracklet] for number, tracklet in last.items()}
    info = _describe(run) | {"tracks": len(table)} | describe_input(source)
    info["source_fps"] = run.source.fps
    info["archive_id"] = write_archive(packed := io.BytesIO(), archive)
    files = run.files() | {ARCHIVE: packed.getvalue()} | zone_files(run.conditions.zones)
    for name, each in parts.items():
        whole = pd.concat([part for part in each if len(part)] or each[:1], ignore_index=True)
        files |= {name: whole, **pictures_of(name, whole)}
    labels = LabelImages(label_images(archive, archive.rows))
    return Tracks(table, masks, labels, files, info, pd.concat(blocks, ignore_index=True))


def track_live(
    source: Source,
    *,
    preset: str = "default",
    changes: Mapping[str, Any] | None = None,
    fps: float | None = None,
    pixels_per_mm: float | None = None,
    **options: Any,
) -> Iterator[pd.DataFrame]:
    """Yields each frame's rows as soon as it is tracked, from frames no later than it.

    It takes the keywords of `track`, and yields nothing until it has calibrated. `source` may be
    a camera's number.

    >>> live = trackjax.track_live("video.mp4", preset="paper", changes={"columns": 3, "rows": 2})
    >>> next(live)["id"].tolist()
    [1, 2, 3, 4, 5, 6]
    """
    options |= {"causal": True, "live": True}
    asked = Options.of(
        "track", preset=preset, changes=changes, fps=fps, pixels_per_mm=pixels_per_mm, **options
    )
    _LIVE.add(live := _live_rows(source, asked))
    return live


def _live_rows(source: Source, options: Options) -> Generator[pd.DataFrame, None, None]:
    run = _start(source, options)
    conditions = run.conditions
    latest, numbers, measurer = list[pd.DataFrame](), list[int](), Measurer(conditions)

    def tabulate(chunk: Chunk) -> pd.DataFrame:
        latest[:], numbers[:] = run.outline(chunk)[1:], chunk.indices
        return run.tabulate(chunk)

    # No one waits on a recording's frames, so its tables are made a chunk at a time.
    chunks = run.scan(chunk_size=None if run.source.rereadable else 1)
    for rows in link(run.setup, run.calibration, map(tabulate, chunks)).rows:
        if latest:
            rows = with_columns_of(run.with_outline(rows), latest[0], KEY)
        yield from split_frames(for_users(measurer(rows), conditions), numbers)


@atexit.register
def _close_live_runs() -> None:
    """Python would close those that were abandoned only once the modules they need are gone."""
    for live in list(_LIVE):
        with contextlib.suppress(ValueError):  # it is running, on a daemon thread
            live.close()


def follow(
    source: Source,
    box: ArrayLike | None = None,
    *,
    preset: str = "default",
    changes: Mapping[str, Any] | None = None,
    weights: File | Mapping[str, Any] | None = None,
    frames: slice = slice(None),
    scale: float | None = None,
    fps: float | None = None,
    pixels_per_mm: float | None = None,
    frame_interval: float | None = None,
    um_per_pixel: float | None = None,
    channel: int | None = None,
    z: Depth = None,
    seed: int = 0,
    **options: Any,
) -> Followed:
    """Follows the target in `box` (x, y, width, height, from 0), or each of a list of boxes.

    A benchmark sequence supplies its own first box. `weights` are the network's, or their file. The
    other arguments are as for `track`.

    >>> trackjax.follow("video.mp4", box=(120, 80, 40, 90), frames=slice(5)).boxes.shape
    (5, 4)
    """
    asked = Options.of(
        "follow",
        box=box,
        preset=preset,
        changes=changes,
        weights=weights,
        frames=frames,
        scale=scale,
        fps=fps,
        pixels_per_mm=pixels_per_mm,
        frame_interval=frame_interval,
        um_per_pixel=um_per_pixel,
        channel=channel,
        z=z,
        seed=seed,
        **options,
    )
    run = _start(source, asked)
    for chunk in run.scan():
        run.add(chunk)
    archive = run.archive()
    rows = pd.concat(archive.rows, ignore_index=True)
    shape = (-1, len(run.setup.options.own["boxes"])) if np.ndim(box) == 2 else (-1,)  # type: ignore[arg-type]
    confidence, found = (rows[name].to_numpy().reshape(shape) for name in ("confidence", "seen"))
    boxes = corner_boxes(rows).reshape(*shape, 4)
    labels = LabelImages(label_images(archive, archive.rows))
    return Followed(boxes, confidence, found, _describe(run), rows, labels)


def score(
    result: File | Tracks | Followed, truth: File, iou: float = 0.5, frames: slice = slice(None)
) -> dict[str, Any]:
    """What `score --json` prints, of a result in memory, a file, a run or a folder of runs.

    `truth` is an annotation file, a benchmark sequence or a folder of sequences.

    >>> tracks = trackjax.track("PETS09-S2L1", preset="paper", changes={"columns": 3, "rows": 2})
    >>> 0 < trackjax.score(tracks, "PETS09-S2L1")["hota"] < 1
    True
    """
    if not isinstance(result, Tracks | Followed):
        return scoring.score(os.fspath(result), os.fspath(truth), iou, frames)
    with tempfile.TemporaryDirectory() as folder:
        result.save(folder)
        return scoring.score(folder, os.fspath(truth), iou, frames) | {"name": "trackjax"}


def _start(source: Source, options: Options) -> Run:
    frames, checked = open_source(source, options)
    setup = load(checked)
    return Run(setup, calibrate(setup, frames), frames)


def _describe(run: Run) -> dict[str, Any]:
    info = identity(run.setup) | run.describe()
    for note in info["notes"] + info["doubts"]:
        warnings.warn(note, stacklevel=3)
    return info


def _last_shapes(chunk: Chunk) -> dict[int, np.ndarray]:
    """Each tracklet's learned shape, from the last frame of the chunk in which it was seen."""
    outputs: Any = chunk.outputs
    if outputs.mask is None:
        return {}
    places = zip(*np.nonzero(outputs.seen), strict=True)
    last = {int(outputs.tracklets[place]): place for place in places}
    return {tracklet: outputs.mask[place].copy() for tracklet, place in last.items()}
