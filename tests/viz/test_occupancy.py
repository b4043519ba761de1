import numpy as np
import pandas as pd

from trackjax.viz.occupancy import MOST_MAPS, occupancy_figure
from trackjax.viz.trajectories import save_png

POINTS = pd.DataFrame({"id": [1, 1, 1, 1, 7], "cx": [5, 5, 5, 45, 63], "cy": [3, 3, 3, 21, 31]})


def test_each_map_has_its_own_tracks_shares():
    axes = occupancy_figure(POINTS, (64, 32), "mice").axes[0]
    one, seven = (image.get_array() for image in axes.images)
    assert (one[1, 2], one[10, 22], one.sum(), seven[15, 31]) == (75, 25, 100, 100)
    assert [text.get_text() for text in axes.texts] == ["1", "7"]


def test_a_wells_map_shows_only_its_own_surroundings():
    axes = occupancy_figure(POINTS, (6400, 3200), "wells", zoomed=True).axes[0]
    assert np.count_nonzero(axes.images[0].get_array()) == 2


def test_too_many_tracks_or_none_are_told_and_the_title_stays_text(tmp_path):
    many = pd.DataFrame({"id": [*range(200), 199], "cx": 1, "cy": 1})
    figure = occupancy_figure(many, (64, 32), "")
    assert f"the longest {MOST_MAPS} of 200" in figure.get_suptitle()
    assert figure.axes[0].texts[-1].get_text() == "199"
    figure = occupancy_figure(POINTS[:0], (64, 32), r"$\nonsense_$")
    save_png(figure, tmp_path / "a.png")
    assert figure.get_suptitle() == "$\\nonsense_$\nno tracks"
