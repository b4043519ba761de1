import numpy as np

from trackjax.metrics.one import score_one
from trackjax.metrics.plots import success_plot


def test_the_legend_ranks_trackers_and_keeps_their_names_as_text():
    truth = np.array([[0, 0, 10, 10.0]])
    trackers = {"_worse": score_one(truth * 2, truth), "$x_1$": score_one(truth, truth)}
    (axes,) = success_plot(trackers, "clip").axes
    texts = axes.get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["$x_1$ [0.952]", "_worse [0.238]"]
    assert not any(text.get_parse_math() for text in [*texts, axes.title])
    assert axes.lines[1].get_ydata().tolist() == [1] * 5 + [0] * 16
