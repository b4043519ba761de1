"""The tables and figures of filter_study.py, numbered as in the paper."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from experiments import studies
from trackjax.columns import BOX
from trackjax.filters.bank import FilterBank, to_grey
from trackjax.filters.whitening import preprocess
from trackjax.io.annotations import read_objects
from trackjax.io.checks import open_sequence
from trackjax.io.frames import resize
from trackjax.io.sequences import Sequence
from trackjax.io.tables import write_table
from trackjax.metrics.clear import match
from trackjax.metrics.pairing import pair
from trackjax.metrics.paper import TABLE_THRESHOLD, THRESHOLDS
from trackjax.metrics.plots import STYLE
from trackjax.viz.bank_picture import draw_bank
from trackjax.viz.overlay import corners_of

_GRID, _ALL = "Motionless grid", "All objects"
_SHOWN_BANK, _SHOWN_FRAME = "CRBM 16 px", 61
_AT = THRESHOLDS.index(TABLE_THRESHOLD)


@mpl.rc_context(STYLE)
def write_banks(
    out: Path,
    cnn: FilterBank,
    banks: dict[tuple[str, int], FilterBank],
    sample: Sequence,
    scale: float,
) -> None:
    """Figures 1 to 5, of seed 0."""

    def drawn(*names: str) -> dict[str, Any]:
        return {name: draw_bank(banks[name, 0]) for name in names}

    image = resize(next(open_sequence(sample).read()).image, scale)
    figures = [
        {"CNN RGB": draw_bank(cnn, 12), "CNN grey": draw_bank(to_grey(cnn), 12)},
        drawn(*(f"CRBM {size} px" for size in (4, 8, 16, 32))),
        {
            sample.name: image,
            "Pre-processed": preprocess(image)[..., 0],
            "Halved, then pre-processed": preprocess(resize(image, 0.5))[..., 0],
        },
        drawn("CRBM 8 px", "CRBM 16 px", "CRBM 8 px at half size"),
        drawn("CRBM multi-scale", "CNN grey", "CNN RGB"),
    ]
    for number, pictures in enumerate(figures, 1):
        figure = Figure(figsize=(10, 0.4 + 7.5 / len(pictures)))
        for axes, (title, picture) in zip(
            figure.subplots(1, len(pictures)), pictures.items(), strict=True
        ):
            axes.imshow(picture, cmap="gray", vmin=-3, vmax=3)
            axes.set_title(title, fontsize="medium")
            axes.set_axis_off()
        studies.save(out / f"figure-{number}.png", figure)


@mpl.rc_context(STYLE)
def write_tracking(out: Path, runs: pd.DataFrame, shown: Sequence) -> None:
    """Tables 1 to 4 and Figures 7 on. Each sequence weighs the same."""
    curves = _curves(runs)
    write_table(out / "curves.csv", curves)
    keys = ["class", "bank", "seed", "threshold"]
    percent = 100 * curves.groupby(keys, sort=False)[["recall", "motp"]].mean()
    at, auc = (
        percent.xs(TABLE_THRESHOLD, level="threshold"),
        percent.groupby(keys[:3], sort=False).sum(),
    )

    def over_seeds(table: pd.DataFrame) -> pd.DataFrame:
        return table.groupby("bank", sort=False).agg(studies.with_spread, 1)

    rows = auc.reset_index()
    by_class = rows[rows["class"] != _ALL].pivot_table(
        ["recall", "motp"], keys[1:3], "class", sort=False
    )
    tables = {
        f"Recall and MOTP at IoU above {TABLE_THRESHOLD}, in %": at.loc[_ALL],
        "AUC of Recall and of MOTP, of 600": auc.loc[_ALL],
        "AUC of Recall by class": by_class["recall"],
        "AUC of MOTP by class": by_class["motp"],
    }
    for number, (title, table) in enumerate(tables.items(), 1):
        studies.publish(out, f"table-{number}", f"Table {number}: {title}", over_seeds(table))
    run = runs[(runs["bank"] == _SHOWN_BANK) & (runs["sequence"] == shown.name)]["run"].iloc[0]
    studies.save(out / "figure-7.png", _snapshot(shown, read_objects(run / "tracks.csv")))
    for number, (label, own) in enumerate(percent.groupby("class", sort=False), 8):
        studies.save(out / f"figure-{number}.png", _plot(label, own))


def _curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Recall and MOTP by threshold. Where the truth has no classes, the sequence stands for one."""
    entries = [(run.bank, run.seed, run.sequence, run.scores["paper"]) for run in runs.itertuples()]
    firsts = runs.drop_duplicates("sequence").itertuples()
    entries += [(_GRID, 0, run.sequence, run.scores["grid"]) for run in firsts]
    return pd.concat(
        pd.DataFrame(
            {"bank": bank, "seed": seed, "sequence": sequence, "class": label}
            | {"threshold": THRESHOLDS, "recall": part["recall"], "motp": part["motp"]}
        )
        for bank, seed, sequence, whole in entries
        for label, part in ({_ALL: whole} | (whole["classes"] or {sequence: whole})).items()
    )


def _plot(label: str, percent: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.8))
    figure.suptitle(f"{label}; bands span the seeds")
    for axes, heading in zip(figure.subplots(1, 2), ["Recall", "MOTP"], strict=True):
        for bank, own in percent[heading.lower()].groupby("bank", sort=False):
            low, mean, high = own.groupby("threshold").agg(["min", "mean", "max"]).to_numpy().T
            style: Any = {"color": "0.3", "linestyle": ":"} if bank == _GRID else {"marker": "."}
            (line,) = axes.plot(THRESHOLDS, mean, label=bank, **style)
            axes.fill_between(THRESHOLDS, low, high, color=line.get_color(), alpha=0.15, lw=0)
        axes.set(xlabel="Overlap threshold (IoU)", ylabel=f"{heading} (%)")
        axes.grid(alpha=0.3)
    figure.legend(handles=list(axes.lines), loc="outside right center", fontsize="small")
    return figure


def _snapshot(sequence: Sequence, rows: pd.DataFrame) -> Figure:
    """Tracks up to a frame: grey dots, white where matched, with that frame's boxes."""
    assert sequence.truth is not None
    last = min(rows["frame"].min() + _SHOWN_FRAME, rows["frame"].max())
    rows = rows[rows["frame"] <= last]
    truth = read_objects(sequence.truth).query("scored and frame <= @last")
    found = match(pair(rows, truth), TABLE_THRESHOLD).result
    rows = rows.assign(matched=np.isin(np.arange(len(rows)), found))
    axes = (figure := Figure(figsize=(9, 6.5))).subplots()
    axes.imshow(next(open_sequence(sequence).read(slice(last, None))).image)
    axes.scatter(rows["cx"], rows["cy"], 1.5, np.where(rows["matched"], "white", "0.45"), lw=0)
    for box in truth.loc[truth["frame"] == last, BOX].to_numpy():
        axes.add_patch(Polygon(corners_of(*box), color="0.6", alpha=0.5))
    for *box, matched in rows.loc[rows["frame"] == last, [*BOX, "matched"]].to_numpy():
        colour, width = ("cyan", 1.6) if matched else ("limegreen", 0.6)
        axes.add_patch(Polygon(corners_of(*box), fill=False, color=colour, lw=width))
    axes.set_title(f"{sequence.name}, frame {last}, {_SHOWN_BANK}: cyan is matched, grey is true")
    axes.set_axis_off()
    return figure
