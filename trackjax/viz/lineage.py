"""A picture of who descends from whom."""

import io

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from trackjax.viz.palette import identity_colour

_MOST_LABELLED = 160
"""With more branches than this, none is numbered."""


def branch_heights(lineage: pd.DataFrame) -> dict[int, float]:
    """A row for each identity without daughters, family by family, and mothers between theirs."""
    daughters = lineage.groupby("parent")["id"].agg(list).to_dict()
    waiting, visited = daughters.get(0, [])[::-1], []
    while waiting:
        visited.append(waiting.pop())
        waiting += daughters.get(visited[-1], [])[::-1]
    leaves = [each for each in visited if each not in daughters]
    heights = {each: float(row) for row, each in enumerate(leaves)}
    for each in reversed(visited):
        if each in daughters:
            heights[each] = float(np.mean([heights[daughter] for daughter in daughters[each]]))
    return heights


def lineage_png(lineage: pd.DataFrame) -> bytes:
    """Family trees along time, from the rows of `lineage.csv`, in the overlay's colours."""
    heights, lives = branch_heights(lineage), lineage.set_index("id")
    rows = max(heights.values(), default=0) + 1
    figure = Figure(figsize=(8, np.clip(0.11 * rows, 2, 0.11 * _MOST_LABELLED)))
    axes, branches, forks = figure.subplots(), [], []
    for identity, height in heights.items():
        parent, first, last = lives.loc[identity, ["parent", "first_frame", "last_frame"]]
        branches.append([(first - 0.5, height), (last + 0.5, height)])
        if parent:
            fork = lives.loc[parent, "last_frame"] + 0.5
            forks.append([(fork, heights[parent]), (fork, height), (first - 0.5, height)])
        if rows <= _MOST_LABELLED:
            axes.text(last + 0.5, height, f" {identity}", va="center", fontsize=5)
    axes.add_collection(LineCollection(forks, colors="0.4", linewidths=0.6))
    colours = [np.divide(identity_colour(each), 300) for each in heights]
    axes.add_collection(LineCollection(branches, colors=colours, linewidths=1.8))
    axes.autoscale_view()
    divisions = lineage.loc[lineage["parent"] > 0, "parent"].nunique()
    title = f"Identities: {len(lineage)}. Divisions: {divisions}"
    axes.set(xlabel="frame", yticks=[], ylim=(rows, -1), title=title)
    axes.spines[["left", "right", "top"]].set_visible(False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=150, bbox_inches="tight")
    return buffer.getvalue()
