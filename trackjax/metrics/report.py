"""Scores as text, CSV files and plots."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from trackjax.columns import POOLED
from trackjax.errors import InputError
from trackjax.io.destination import Destination
from trackjax.io.tables import write_table
from trackjax.metrics.paper import TABLE_THRESHOLD, THRESHOLDS

Scores = dict[str, Any]

_GRID = "motionless grid"
_LOOK = {True: "causal", False: "looked ahead"}
_ONE = {"auc": "Success AUC", "precision": "Precision"}
_CELLS = {"det": "DET", "tra": "TRA", "seg": "SEG", "division_f1": "Division F1"}
_MANY = {
    "hota": "HOTA",
    "mota": "MOTA",
    "idf1": "IDF1",
    "recall": "Recall",
    "precision": "Precision",
    "motp": "MOTP",
    "id_recall": "ID recall",
    "id_switches": "Switches",
}
_PAPER = {
    "recall": "Recall",
    "motp": "MOTP",
    "id_recall": "ID recall",
    "recall_auc": "Recall AUC",
    "motp_auc": "MOTP AUC",
}


def format_scores(*trackers: Scores) -> str:
    """Tables, in percent, of one or more results that were scored against the same truth."""
    summary, first = _summary(trackers), trackers[0]
    parts = []
    if first["kind"] == "one":
        parts = [_layout("One-pass evaluation, in %; precision at 20 px", summary, _ONE)]
    elif first["kind"] == "many":
        paper = _paper(trackers)
        title = (
            f"CACTuS-FL's metrics, in %, at IoU above {TABLE_THRESHOLD}; "
            f"an AUC sums {THRESHOLDS[0]:g} to {THRESHOLDS[-1]:g} (at most 600)"
        )
        parts = [
            _layout(f"Scores in %, at IoU {first['iou']:g} or more", summary, _MANY),
            _layout(title, paper[paper["threshold"] == TABLE_THRESHOLD], _PAPER),
        ]
    if "det" in summary:
        cells = summary[summary["det"].notna()]
        parts.append(_layout("The Cell Tracking Challenge's measures, in %", cells, _CELLS))
    notes = [
        f"{scores['name']}, {name}: {note}."
        for scores in trackers
        for name, part in _parts(scores)
        for note in part.get("notes", [])
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(notes)]))


def write_scores(trackers: list[Scores], folder: Path, overwrite: bool = False) -> None:
    """Writes the tables as CSV files of fractions, and the plots."""
    from trackjax.metrics import plots  # matplotlib is slow to import, and seldom needed

    if folder.is_file():
        raise InputError(f"{folder} is a file; --out takes a folder")
    tables = {"scores.csv": _summary(trackers)}
    first = trackers[0]
    title = first.get("sequence") or f"{len(first['sequences'])} sequences"
    title += " (synthetic)" if any(scores["synthetic"] for scores in trackers) else ""
    figures = {}
    if first["kind"] == "one":
        curves = {_legend(scores): scores for scores in trackers}
        figures = {
            "success.png": plots.success_plot(curves, title),
            "precision.png": plots.precision_plot(curves, title),
        }
    elif first["kind"] == "many":
        tables["recall_motp.csv"] = _paper(trackers)
        curves = {_legend(scores): scores["paper"] for scores in trackers}
        figures = {"recall_motp.png": plots.paper_plot(curves, first["grid"], title)}
    with Destination(folder).drafting(overwrite) as drafts:
        for name, figure in figures.items():
            figure.savefig(drafts / name)
        for name, table in tables.items():
            write_table(drafts / name, table)


def _parts(scores: Scores) -> Iterator[tuple[str, Scores]]:
    yield from scores.get("sequences", {}).items()
    yield scores.get("sequence", POOLED), scores


def _by_sequence(trackers: Sequence[Scores]) -> Iterator[list[tuple[Scores, Scores]]]:
    """For each sequence and then the whole, every tracker's row labels and scores."""
    for parts in zip(*map(_parts, trackers), strict=True):
        yield [
            (_labels(scores["name"], sequence, part), part)
            for scores, (sequence, part) in zip(trackers, parts, strict=True)
        ]


def _labels(tracker: str, sequence: str, part: Scores) -> Scores:
    return {
        "tracker": tracker,
        "sequence": sequence,
        "frames": "{}:{}:{}".format(*part["frames"]) if "frames" in part else None,
        **{key: part[key] for key in ("preset", "causal", "synthetic")},
    }


def _summary(trackers: Sequence[Scores]) -> pd.DataFrame:
    rows = [
        labels | {key: value for key, value in part.items() if _is_figure(key, value, labels)}
        for group in _by_sequence(trackers)
        for labels, part in group
    ]
    return pd.DataFrame(rows)


def _is_figure(key: str, value: Any, labels: Scores) -> bool:
    return key not in labels and not isinstance(value, str | list | dict)


def _paper(trackers: Sequence[Scores]) -> pd.DataFrame:
    rows = []
    for group in _by_sequence(trackers):
        entries = [(labels, part["paper"]) for labels, part in group]
        chance = {"tracker": _GRID, "preset": None, "causal": None}
        # One grid for each set of frames that was scored.
        grids = {repr(part["grid"]): (labels | chance, part["grid"]) for labels, part in group}
        entries += grids.values()
        classes = dict.fromkeys(name for _, overall in entries for name in overall["classes"])
        for name in [None, *classes]:
            for labels, overall in entries:
                curves = overall if name is None else overall["classes"].get(name)
                if curves:
                    columns = {"threshold": THRESHOLDS} | {key: curves.get(key) for key in _PAPER}
                    rows.append(pd.DataFrame(labels | {"class": name or POOLED} | columns))
    return pd.concat(rows, ignore_index=True)


def _legend(scores: Scores) -> str:
    """A tracker's name, with what a reader of a plot must know about its run."""
    notes = [note for _, part in _parts(scores) for note in part.get("notes", [])]
    partial = any(note.startswith("scored on frames") for note in notes)
    remarks = [_LOOK.get(scores["causal"]), "some frames only" if partial else None]
    return ", ".join(filter(None, [scores["name"], *remarks]))


def _layout(title: str, table: pd.DataFrame, headings: dict[str, str]) -> str:
    text = {"Tracker": list(table["tracker"]), "Sequence": list(table["sequence"])}
    if "class" in table and (table["class"] != POOLED).any():
        text["Class"] = list(table["class"])
    if table["causal"].notna().any():
        text["Run"] = [_LOOK.get(causal, "") for causal in table["causal"]]
    numbers = {
        heading: [_figure(value, key) for value in table[key]] for key, heading in headings.items()
    }
    columns = [_pad([name, *cells], "<") for name, cells in text.items()]
    columns += [_pad([name, *cells], ">") for name, cells in numbers.items()]
    title += "; SYNTHETIC data" if table["synthetic"].eq(True).any() else ""
    return "\n".join([title, *map("  ".join, zip(*columns, strict=True))])


def _figure(value: float | None, key: str) -> str:
    if value is None or pd.isna(value):
        return "n/a"
    return f"{value:.0f}" if key == "id_switches" else f"{100 * value:.1f}"


def _pad(cells: list[str], align: str) -> list[str]:
    width = max(map(len, cells))
    return [f"{cell:{align}{width}}" for cell in cells]
