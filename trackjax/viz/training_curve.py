"""The course of a pre-training run."""

import pandas as pd
from matplotlib.figure import Figure


def training_plot(curve: pd.DataFrame) -> Figure:
    """The loss at each step, beside the score on the videos left out."""
    figure = Figure(figsize=(9, 3.4), dpi=130, layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(curve["step"], curve["loss"], color="0.8")
    left.plot(curve["step"], curve["loss"].rolling(20, min_periods=1, center=True).mean())
    left.set(xlabel="Step", ylabel="Logistic loss", ylim=(0, None))
    measured = curve.dropna()
    right.plot(measured["step"], measured["validation"], marker="o")
    right.set(xlabel="Step", ylabel="Target ranked above background", title="Videos left out")
    return figure
