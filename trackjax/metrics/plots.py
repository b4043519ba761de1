"""The usual plots of trackers' scores. Each takes scores by tracker name."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trackjax.metrics.one import DISTANCES, OVERLAPS, PRECISION_PIXELS

Trackers = dict[str, dict[str, Any]]

# Names come from users' files, and a $ in one is not mathematics.
STYLE: Any = {"text.parse_math": False, "figure.dpi": 130, "figure.constrained_layout.use": True}
_GRID_LINE = {"color": "0.45", "linestyle": ":"}


@mpl.rc_context(STYLE)
def success_plot(trackers: Trackers, title: str) -> Figure:
    """The share of frames above each overlap, ranked by its mean."""
    axes = _ranked(trackers, OVERLAPS, "success_curve", "auc", "AUC")
    axes.set(title=f"Success: {title}", xlabel="Overlap threshold (IoU)", ylabel="Share of frames")
    return axes.figure


@mpl.rc_context(STYLE)
def precision_plot(trackers: Trackers, title: str) -> Figure:
    """The share of frames within each distance of the true centre."""
    axes = _ranked(trackers, DISTANCES, "precision_curve", "precision", f"At {PRECISION_PIXELS} px")
    axes.set(title=f"Precision: {title}", xlabel="Centre error (px)", ylabel="Share of frames")
    return axes.figure


@mpl.rc_context(STYLE)
def paper_plot(trackers: Trackers, grid: dict[str, Any], title: str) -> Figure:
    """Recall and MOTP against the threshold, overall and by class, beside the motionless grid."""
    entries = [
        (name, scores, _line(place)) for place, (name, scores) in enumerate(trackers.items())
    ]
    entries.append(("motionless grid", grid, _GRID_LINE))
    classes = [None, *grid["classes"]]
    figure = Figure(figsize=(10, 0.5 + 3.4 * len(classes)))
    figure.suptitle(title)
    for label, row in zip(classes, figure.subplots(len(classes), 2, squeeze=False), strict=True):
        for axes, heading in zip(row, ["Recall", "MOTP"], strict=True):
            key = heading.lower()
            for name, overall, style in entries:
                if curves := overall["classes"].get(label) if label else overall:
                    text = f"{name} [{100 * curves[f'{key}_auc']:.0f}]"
                    axes.plot(grid["thresholds"], curves[key], marker="o", label=text, **style)
            axes.set(title=label or "All objects", xlabel="Overlap threshold (IoU)", ylabel=heading)
            _finish(axes, "AUC, of 600")
    return figure


def _ranked(trackers: Trackers, x: np.ndarray, curve: str, figure: str, heading: str) -> Any:
    axes = Figure(figsize=(6.4, 4.8)).subplots()
    # A tracker keeps its colour from plot to plot, whatever its rank.
    for place, name in sorted(enumerate(trackers), key=lambda entry: -trackers[entry[1]][figure]):
        scores = trackers[name]
        axes.plot(x, scores[curve], label=f"{name} [{scores[figure]:.3f}]", **_line(place))
    axes.set_xlim(x[0], x[-1])
    _finish(axes, heading)
    return axes


def _line(place: int) -> dict[str, Any]:
    return {"color": f"C{place % 10}", "linestyle": ["-", "--", "-."][place // 10 % 3]}


def _finish(axes: Axes, heading: str) -> None:
    axes.set_ylim(0, 1.02)
    axes.grid(alpha=0.3)
    # Given no labels, the legend would drop a name that starts with an underscore.
    labels = [str(line.get_label()) for line in axes.lines]
    axes.legend(axes.lines, labels, title=f"[{heading}]", fontsize="small", title_fontsize="small")
