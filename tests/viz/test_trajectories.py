import cv2
import numpy as np
import pandas as pd

from trackjax.viz.trajectories import save_png, thin_paths, trajectory_figure

BACKGROUND = np.full((40, 80, 3), 128, np.uint8)
ROWS = pd.DataFrame({"frame": [0, 0, 1], "id": [1, 7, 1], "cx": [8, 20, 16], "cy": [4, 20, 12]})


def test_paths_and_axes_are_in_millimetres_with_y_down():
    (axes,) = trajectory_figure(BACKGROUND, ROWS, "flies", pixels_per_mm=4).axes
    assert (axes.get_xlim(), axes.get_ylim(), axes.get_xlabel()) == ((0, 20), (10, 0), "x (mm)")
    assert axes.collections[0].get_segments()[0].tolist() == [[2, 1], [4, 3]]
    assert [text.get_text() for text in axes.texts] == ["1", "7"]


def test_no_rows_says_so():
    for rows in ([], [ROWS[:0]]):
        (axes,) = trajectory_figure(BACKGROUND, thin_paths(rows)[0], "blank").axes
        assert [text.get_text() for text in axes.texts] == ["No tracks"]
        assert not axes.collections


def test_a_title_and_a_zones_name_stay_text(tmp_path):
    text, zones = r"$\nonsense_$", np.ones((40, 80), int)
    figure = trajectory_figure(BACKGROUND, ROWS, text, zones=zones, zone_names={"1": text})
    assert figure.axes[0].texts[0].get_text() == text
    save_png(figure, tmp_path / "a.png")
    assert cv2.imread(str(tmp_path / "a.png")).shape[1] > 800


def test_thinning_is_even_and_keeps_every_tracks_ends():
    rows = pd.DataFrame({"frame": [*range(1000), 501, 502, 503], "id": [1] * 1000 + [2] * 3})
    rows = rows.assign(cx=1.0, cy=2.0).sort_values("frame")
    points, stride = thin_paths((rows[i : i + 93] for i in range(0, len(rows), 93)), limit=100)
    assert stride == 16
    assert points[points.id == 1].frame.tolist() == [*range(0, 1000, 16), 999]
    assert points[points.id == 2].frame.tolist() == [501, 503]
