"""Who descends from whom."""

import pandas as pd

_ENDS = {"parent": "first", "first_frame": "min", "last_frame": "max"}


class Lineage:
    """Collects each identity's parent and life from blocks of final rows."""

    def __init__(self) -> None:
        self._lives = pd.DataFrame(columns=["id", *_ENDS], dtype=int)

    def add(self, rows: pd.DataFrame) -> None:
        lives = rows[["id", "parent"]].assign(first_frame=rows["frame"], last_frame=rows["frame"])
        both = pd.concat([self._lives, lives.astype(int)])
        self._lives = both.groupby("id", as_index=False).agg(_ENDS)

    def table(self) -> pd.DataFrame:
        """The rows of `lineage.csv`. A founder's `parent` and `generation` are 0."""
        generations = {0: -1}
        for life in self._lives.sort_values("first_frame").itertuples():
            generations[life.id] = generations.get(life.parent, 0) + 1
        return self._lives.assign(generation=self._lives["id"].map(generations))

    def files(self) -> dict[str, bytes | pd.DataFrame]:
        from trackjax.viz.lineage import lineage_png  # matplotlib is slow to import

        table = self.table()
        return {"lineage.csv": table, "lineage.png": lineage_png(table)}
