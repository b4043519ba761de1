"""How a score depends on each setting of a sweep."""

import math

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trackjax.metrics.plots import STYLE

_COLUMNS = 3
_LOG_SPAN = 30
"""Values that span more than this factor get a logarithmic axis."""


@mpl.rc_context(STYLE)
def sweep_plot(table: pd.DataFrame, names: list[str], metric: str, higher: bool) -> Figure:
    """A panel for each name: a dot for each setting, and a line through each value's best."""
    scores = table.groupby(["split", "setting"])[metric]
    means = scores.mean().where(scores.count() == scores.size()).reset_index()
    means = means.join(table.groupby("setting")[names].first(), on="setting")
    columns, rows = min(len(names), _COLUMNS), math.ceil(len(names) / _COLUMNS)
    figure = Figure(figsize=(4.2 * columns, 3.4 * rows))
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, place)
        _panel(axes, means, name, metric, higher)
        axes.set(xlabel=name, ylabel=f"{metric}, mean over sequences")
        axes.grid(alpha=0.3)
    figure.axes[0].legend(title="Sequences", fontsize="small", title_fontsize="small")
    return figure


def _panel(axes: Axes, means: pd.DataFrame, name: str, metric: str, higher: bool) -> None:
    numeric = means[name].dtype.kind in "if" and name != "seed"
    means = means.assign(x=means[name] if numeric else means[name].map(str))
    for colour, split in enumerate(["tune", "report"]):
        if (own := means[means["split"] == split]).empty:
            continue
        axes.plot(own["x"], own[metric], "o", color=f"C{colour}", markersize=4, label=split)
        best = own.groupby("x")[metric].agg("max" if higher else "min")
        if numeric:
            axes.plot(best.index, best, color=f"C{colour}", alpha=0.5)
    if not numeric:
        axes.tick_params("x", labelrotation=20)
    elif (values := means["x"]).min() >= 0 and values.max() > _LOG_SPAN * values[values > 0].min():
        if values.min() > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=values[values > 0].min())
        axes.xaxis.set_major_formatter("{x:g}")
