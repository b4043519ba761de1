"""Finding a target's box on a frame: by dragging, or by reading it off labelled axes."""

import matplotlib as mpl
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.widgets import RectangleSelector

_SIZE = (11, 8)


def has_screen() -> bool:
    """Whether matplotlib found a way to open a window."""
    pyplot.get_backend()  # makes it look
    return mpl.backends.backend_registry.resolve_backend(mpl.get_backend())[1] is not None


def drag_box(image: np.ndarray) -> list[int] | None:
    """Opens a window, and gives the x, y, width and height of the last box drawn in it, if any."""
    figure = pyplot.figure("trackjax", _SIZE, layout="constrained")
    axes = _show(figure, image, "Drag a box round the target, then press Enter")
    selector = RectangleSelector(axes, interactive=True, props={"fill": False, "color": "red"})
    figure.canvas.mpl_connect(
        "key_press_event", lambda event: pyplot.close(figure) if event.key == "enter" else None
    )
    pyplot.show()
    left, right, top, bottom = map(round, selector.extents)
    return [left, top, right - left, bottom - top] if right > left and bottom > top else None


def ruled_frame(image: np.ndarray) -> Figure:
    """The image under a grid, in the pixels that `--box` takes."""
    figure = Figure(_SIZE, dpi=130, layout="constrained")
    axes = _show(
        figure, image, "--box=X,Y,W,H: the left edge, the top edge, the width and the height"
    )
    axes.locator_params(nbins=16)
    axes.minorticks_on()
    axes.tick_params(which="both", top=True, right=True, labeltop=True, labelright=True)
    axes.grid(color="yellow", alpha=0.5, linewidth=0.5)
    return figure


def _show(figure: Figure, image: np.ndarray, title: str) -> Axes:
    axes = figure.subplots()
    axes.imshow(image, extent=(0, image.shape[1], image.shape[0], 0))
    axes.set(title=title, xlabel="x (px)", ylabel="y (px)")
    return axes
