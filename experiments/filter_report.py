"""The tables and figures of filter_study.py, numbered as in the paper, and its effects."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.rcsetup import cycler

from experiments import studies
from experiments.paper_runs import GRID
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

USUAL = "CRBM 16 px"
_ALL, SHOWN_FRAME = "All objects", 61
_AT = THRESHOLDS.index(TABLE_THRESHOLD)
_MEASURES = {
    "Recall AUC": lambda scores: scores["recall_auc"],
    "MOTP AUC": lambda scores: scores["motp_auc"],
    "Identity recall": lambda scores: scores["id_recall"] and scores["id_recall"][_AT],
}
Contrast = tuple[str, str] | tuple[tuple[str, str], tuple[str, str]]
"""Two banks, or two pairs of them, of which the sizes of the differences are compared."""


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
        return {name: draw_bank(banks[name, 0]) for name in names if (name, 0) in banks}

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
def write_tracking(out: Path, runs: pd.DataFrame, shown: Sequence, tracks: pd.DataFrame) -> None:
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
    studies.save(out / "figure-7.png", _snapshot(shown, tracks))
    for number, (label, own) in enumerate(percent.groupby("class", sort=False), 8):
        studies.save(out / f"figure-{number}.png", _plot(label, own))


def write_sequences(out: Path, runs: pd.DataFrame) -> None:
    """Recall AUC by sequence, and identity recall, which is harder to get by chance."""
    measures = _measure(runs)
    for name, measure in [("recall", "Recall AUC"), ("identity", "Identity recall")]:
        if measure in measures:
            means = measures[measure].groupby(["bank", "sequence"], sort=False).mean()
            table = means.unstack(sort=False)
            studies.publish(out, name, measure, table.assign(Mean=table.mean(axis=1)).round(1))


@mpl.rc_context(STYLE)
def write_information(out: Path, runs: pd.DataFrame) -> None:
    """What each row's features say of the true objects, beside how well the SEFs did with them."""
    runs = runs[runs["bank"] != GRID]
    bits = [scores["information"] for scores in runs["scores"]]
    table = _measure(runs).assign(Bits=bits).groupby("bank", sort=False).mean()
    studies.publish(out, "information", "The chosen features' information", table.round(3))
    measures = table.columns.intersection(["Recall AUC", "Identity recall"])
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    styles = cycler(marker=list("osD")) * cycler(color=mpl.colormaps["tab10"](range(5)))
    panels = figure.subplots(1, len(measures), squeeze=False)[0]
    for axes, measure in zip(panels, measures, strict=True):
        for (bank, row), style in zip(table.iterrows(), styles(), strict=False):
            axes.plot(row["Bits"], row[measure], linestyle="", label=bank, **style)
        axes.set(xlabel="Information about true objects (bits)", ylabel=measure)
        axes.grid(alpha=0.3)
    figure.legend(handles=list(axes.lines), loc="outside right center", fontsize="small")
    studies.save(out / "information.png", figure)


def write_effects(out: Path, name: str, runs: pd.DataFrame, contrasts: list[Contrast]) -> None:
    """Paired differences in points, with 95% intervals over sequences and seeds."""

    def side(values: pd.Series, banks: str | tuple[str, str]) -> pd.DataFrame:
        if isinstance(banks, str):
            return values[banks].unstack("seed")
        first, second = (side(values, bank) for bank in banks)
        return pd.DataFrame(abs(first.to_numpy() - second.to_numpy()), first.index)

    def label(banks: str | tuple[str, str]) -> str:
        return banks if isinstance(banks, str) else f"abs({' - '.join(banks)})"

    contrasts = [each for each in contrasts if np.isin(each, runs["bank"]).all()]
    table = {
        measure: [f"{studies.paired(side(own, a), side(own, b)):.1f}" for a, b in contrasts]
        for measure, own in _measure(runs).items()
    }
    index = pd.Index([f"{label(a)} - {label(b)}" for a, b in contrasts], name="difference")
    studies.publish(out, name, f"{name.capitalize()}, in points", pd.DataFrame(table, index))


def _measure(runs: pd.DataFrame) -> pd.DataFrame:
    """In percent, by bank, sequence and seed. Truth without identities has no identity recall."""
    scores = runs.set_index(["bank", "sequence", "seed"])["scores"]
    table = pd.DataFrame({name: scores.map(pick) for name, pick in _MEASURES.items()})
    return 100 * table.dropna(axis="columns").astype(float)


def _curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Recall and MOTP by threshold. Where the truth has no classes, the sequence stands for one."""
    return pd.concat(
        pd.DataFrame(
            {"bank": bank, "seed": seed, "sequence": sequence, "class": label}
            | {"threshold": THRESHOLDS, "recall": part["recall"], "motp": part["motp"]}
        )
        for bank, seed, sequence, whole in runs.itertuples(index=False)
        for label, part in ({_ALL: whole} | (whole["classes"] or {sequence: whole})).items()
    )


def _plot(label: str, percent: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3.8))
    figure.suptitle(f"{label}; bands span the seeds")
    for axes, heading in zip(figure.subplots(1, 2), ["Recall", "MOTP"], strict=True):
        for bank, own in percent[heading.lower()].groupby("bank", sort=False):
            low, mean, high = own.groupby("threshold").agg(["min", "mean", "max"]).to_numpy().T
            style: Any = {"color": "0.3", "linestyle": ":"} if bank == GRID else {"marker": "."}
            (line,) = axes.plot(THRESHOLDS, mean, label=bank, **style)
            axes.fill_between(THRESHOLDS, low, high, color=line.get_color(), alpha=0.15, lw=0)
        axes.set(xlabel="Overlap threshold (IoU)", ylabel=f"{heading} (%)")
        axes.grid(alpha=0.3)
    figure.legend(handles=list(axes.lines), loc="outside right center", fontsize="small")
    return figure


def _snapshot(sequence: Sequence, rows: pd.DataFrame) -> Figure:
    """Tracks up to a frame: grey dots, white where matched, with that frame's boxes."""
    assert sequence.truth is not None
    last = min(rows["frame"].min() + SHOWN_FRAME, rows["frame"].max())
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
    axes.set_title(f"{sequence.name}, frame {last}, {USUAL}: cyan is matched, grey is true")
    axes.set_axis_off()
    return figure
