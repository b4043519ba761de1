"""`trackjax track`: each sequence into its own folder."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from trackjax import settings
from trackjax.io.checks import open_sequence
from trackjax.io.frames import FrameSource
from trackjax.io.results import append_tracks, read_csv_chunks
from trackjax.io.sequences import find_sequences, is_data_set
from trackjax.io.tables import write_table
from trackjax.io.tensors import digest
from trackjax.multi.link.settings import Linking
from trackjax.runner.record import Writer, record_run
from trackjax.runner.stream import Job
from trackjax.runner.track.jobs import set_up
from trackjax.runner.track.options import Options
from trackjax.runner.track.presets import Preset, load_settings
from trackjax.runner.track.report import report

_RESULTS = ["tracks.csv", "tracks.txt", "summary.csv", "trajectories.png"]
_PLAIN_OPTIONS = ["preset", "seed", "scale", "pixels_per_mm", "object_size", "objects"]


def track_to_folder(
    path: Path,
    out: Path,
    options: Options,
    overlay: bool = False,
    overwrite: bool = False,
    synthetic: bool = False,
) -> Iterator[dict[str, Any]]:
    """Runs, resumes or skips each sequence under `path`, and yields its record."""
    preset, linking = load_settings(options.preset, options.changes, options.filters)
    sequences, data_set = find_sequences(path), is_data_set(path)
    for sequence in sequences:
        source = open_sequence(sequence, options.fps)
        identity = {
            "command": "track",
            **{name: getattr(options, name) for name in _PLAIN_OPTIONS},
            "causal": options.causal or not linking,
            "settings": settings.as_dict(preset.spec, preset.hparams, *linking),
            "weights_sha256": digest(jax.tree.leaves(preset.weights)),
            **options.hints(source).identity(),
        }
        about = {"input": str(path), "synthetic": synthetic}
        title = sequence.name + " (synthetic)" * synthetic
        yield record_run(
            out / sequence.name if data_set else out,
            source,
            identity,
            _RESULTS + ["crossings.csv"] * bool(options.objects),
            functools.partial(_start, preset, linking, source, options, title, about),
            name=sequence.name,
            frames=options.frames,
            overlay=overlay,
            caption="synthetic" if synthetic else None,
            overwrite=overwrite,
        )


def _start(
    preset: Preset,
    linking: list[Linking],
    source: FrameSource,
    options: Options,
    title: str,
    about: dict[str, Any],
) -> tuple[Job, Writer]:
    setup = set_up(preset, source, options)

    def write(folder: Path, raw: Iterable[pd.DataFrame]) -> dict[str, Any]:
        from trackjax.viz.trajectories import plot_trajectories  # matplotlib is slow to import

        found = report(raw, setup, linking, options, functools.partial(append_tracks, folder))
        write_table(folder / "summary.csv", found.summary)
        if found.crossings is not None:
            write_table(folder / "crossings.csv", found.crossings)
        plot_trajectories(
            folder / "trajectories.png",
            next(source.read(options.frames)).image,
            read_csv_chunks(folder / "tracks.csv"),
            f"{title}, {'causal' if found.facts['causal'] else 'looking ahead'}",
            options.pixels_per_mm,
        )
        return about | found.facts

    return setup.job, write
