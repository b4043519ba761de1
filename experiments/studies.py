"""What the papers' studies share: resuming, reading a sweep's runs, intervals, and tables."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from absl import app, logging
from matplotlib.figure import Figure

from trackjax.errors import InputError
from trackjax.io.atomic import replacing
from trackjax.io.tables import write_table
from trackjax.runner import hosts
from trackjax.sweeps.folder import run_path
from trackjax.sweeps.subject import SCORES


def run(main: Callable[[list[str]], None]) -> None:
    """`app.run`, in every process of a job, with a user's mistake as one line."""

    def guarded(argv: list[str]) -> None:
        logging.set_verbosity(logging.WARNING)  # or absl prints every library's notes
        try:
            hosts.join()
            main(argv)
        except InputError as error:
            sys.exit(str(error))

    app.run(guarded)


def claim(out: Path, choices: dict[str, Any]) -> None:
    """Refuses to go on in a folder whose banks or weights were made under other choices."""
    path, text = out / "study.json", json.dumps(choices, indent=2)

    def check() -> None:
        if path.exists() and path.read_text(encoding="utf-8") != text:
            raise InputError(f"{out} holds a study under other flags; see {path}")
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")

    hosts.on_first(check)


def full_scores(sweep: Path, row: Any) -> dict[str, Any]:
    """All that `score` said of a row of a sweep that kept its runs, curves included."""
    if row.status != "ok":
        raise InputError(f"setting {row.setting} of {sweep} on {row.sequence}: {row.status}")
    return json.loads((run_path(sweep, row.setting, row.sequence) / SCORES).read_bytes())


def with_spread(values: pd.Series, decimals: int) -> str:
    """The mean over seeds, and their standard deviation if there are several."""
    mean = f"{values.mean():.{decimals}f}"
    return mean if len(values) == 1 else f"{mean} ± {values.std():.{decimals}f}"


class Effect(NamedTuple):
    """A mean difference and its 95% interval. `f"{effect:.2f}"` gives `+0.03 [-0.01, +0.07]`."""

    mean: float
    low: float
    high: float

    def __format__(self, form: str) -> str:
        return "{:+{form}} [{:+{form}}, {:+{form}}]".format(*self, form=form)


def paired(first: pd.DataFrame | pd.Series, second: pd.DataFrame | pd.Series) -> Effect:
    """`first - second`, with a percentile bootstrap that redraws both the rows and the columns.

    Rows are independent units, such as sequences, and pair by label. Columns are seeds, and pair
    by place; a Series or a lone column stands for every seed.
    """
    sides = pd.DataFrame(first).align(pd.DataFrame(second), axis="index")
    differences = sides[0].to_numpy(float) - sides[1].to_numpy(float)
    if np.isnan(differences).any():
        raise InputError("a paired difference needs both scores of every unit and seed")
    random = np.random.default_rng(0)
    rows, columns = (random.multinomial(n, [1 / n] * n, 10_000) / n for n in differences.shape)
    means = ((rows @ differences) * columns).sum(1)
    return Effect(differences.mean(), *np.quantile(means, [0.025, 0.975]))


def publish(out: Path, name: str, title: str, table: pd.DataFrame) -> None:
    write_table(out / f"{name}.csv", table.reset_index())
    print(f"\n{title}\n{table.to_string()}", flush=True)


def save(path: Path, figure: Figure) -> None:
    with replacing(path) as draft:
        figure.savefig(draft)
