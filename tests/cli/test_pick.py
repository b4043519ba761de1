from pathlib import Path

import cv2
import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent, MouseEvent

from trackjax.cli import follow
from trackjax.cli.main import main
from trackjax.viz import picker

VIDEO = Path(__file__).parents[1] / "stored/v1/scene/video.mp4"


@pytest.fixture
def drag(monkeypatch):
    """Stands in for a screen, on which the mouse is dragged between the corners in the list."""
    corners = []

    def show():
        axes = picker.pyplot.gca()
        canvas = axes.figure.canvas
        canvas.draw()
        for name, corner in zip(
            ["button_press", "motion_notify", "button_release"], corners, strict=False
        ):
            event = MouseEvent(f"{name}_event", canvas, *axes.transData.transform(corner), button=1)
            canvas.callbacks.process(event.name, event)
        canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", canvas, "enter"))
        assert not picker.pyplot.get_fignums()

    picker.pyplot.switch_backend("agg")
    monkeypatch.setattr(picker, "has_screen", lambda: True)
    monkeypatch.setattr(picker.pyplot, "show", show)
    return corners


def test_a_dragged_box_is_printed_as_a_flag_or_followed(drag, capsys):
    assert main(["pick", str(VIDEO)]) == 1 and "no box was drawn" in capsys.readouterr().err
    drag += [(40, 50), (10, 30), (10, 30)]
    assert main(["pick", str(VIDEO)]) == 0 and capsys.readouterr().out == "--box=10,30,30,20\n"
    assert follow._ask(VIDEO, slice(None)) == [[10, 30, 30, 20]]
    assert follow._ask(VIDEO.parents[1] / "target", slice(None)) == []


def test_without_a_screen_the_frame_is_saved_once(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    picker.pyplot.switch_backend("agg")
    assert main(["pick", str(VIDEO)]) == 0 and capsys.readouterr().out == ""
    assert cv2.imread("video-first-frame.png").shape[0] > 500
    assert main(["pick", str(VIDEO)]) == 1 and "already exists" in capsys.readouterr().err


def test_the_axes_count_pixels_as_boxes_do():
    (axes,) = picker.ruled_frame(np.zeros((30, 50, 3), np.uint8)).axes
    assert (axes.get_xlim(), axes.get_ylim()) == ((0, 50), (30, 0))
