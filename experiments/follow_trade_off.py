"""Plots the default `follow`'s score against its time, as its settings ask for less work.

./launch.sh experiments/follow_trade_off.py DATASET --out=DIR --peer_models=MODELS

Each point is one whole command, from the true first boxes. MODELS holds the networks of OpenCV's
TrackerNano, which is left out without them.
"""

from pathlib import Path

import pandas as pd
from absl import app
from matplotlib.figure import Figure

import trackjax
from experiments.speed.following import run_command, run_live
from trackjax.cli.shared_flags import define_path
from trackjax.io.sequences import find_sequences
from trackjax.io.tables import write_table

SETTINGS = [
    [],
    ["fast_search_likeness=1"],
    ["fast_search_likeness=0.7", "memory_interval=10", "location_interval=10"],
    ["fast_search_likeness=0.5", "memory_interval=20", "location_interval=20"],
    ["fast_search_likeness=0.5", "memory_interval=20", "location_interval=20", "patch_size=97"],
]
OUT = define_path("out", None, "A folder for the runs, the table and the plot.", required=True)
PEER_MODELS = define_path("peer_models", None, "The folder of OpenCV's trackers' networks.")


def plot(table: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for row in table.itertuples():
        axes.plot(row.seconds, row.auc, "s" if row.tracker == "Nano" else "o", label=row.tracker)
    axes.set(xlabel="whole command (s)", ylabel="success AUC", xlim=(0, None))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False, labelspacing=1)
    figure.savefig(path, dpi=100)


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one folder of annotated sequences")
    data, out, rows = Path(argv[1]), Path(OUT.value), []

    def add(name: str, folder: Path, figures: dict[str, float]) -> None:
        auc = trackjax.score(folder, data)["auc"]
        rows.append({"tracker": name, "auc": auc, "seconds": figures["whole_seconds"]})

    for number, changes in enumerate(SETTINGS):
        folder = out / f"settings-{number}"
        add("\n".join(changes) or "the default", folder, run_command(data, folder, changes))
    if models := PEER_MODELS.value:
        add("Nano", out / "Nano", run_live("nano", models, find_sequences(data), out / "Nano"))
    table = pd.DataFrame(rows).round(3)
    print(table.to_string(index=False))
    write_table(out / "trade-off.csv", table)
    plot(table, out / "trade-off.png")


if __name__ == "__main__":
    app.run(main)
