"""Draws each stage of CACTuS-FL on one frame: filters, detection maps, ownership and shapes.

./launch.sh experiments/show_stages.py video.mp4 --frame=40 --out=stages.png
"""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from experiments import studies
from trackjax import make_frame, tracker
from trackjax.cactus import paper
from trackjax.cli.shared_flags import define_path
from trackjax.io.checks import only_sequence, open_sequence
from trackjax.io.destination import Destination
from trackjax.viz.bank_picture import draw_bank
from trackjax.viz.overlay import corners_of

OUT = define_path("out", "stages.png", "The picture to write.")
FRAME = flags.DEFINE_integer("frame", 40, "The frame to show.", lower_bound=0)


def mosaic(windows: np.ndarray, centres: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """Each cell's largest value in any subtracker's window, with any channels kept together."""
    size = windows.shape[1]
    canvas = np.zeros((grid[0] + size, grid[1] + size, *windows.shape[3:]))
    for window, (x, y) in zip(windows, centres, strict=True):
        under = canvas[y : y + size, x : x + size]
        under[:] = np.maximum(under, window)
    return canvas[size // 2 :, size // 2 :][: grid[0], : grid[1]]


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one video or sequence")
    out = Path(OUT.value)
    Destination(out.parent).require_free([out.name], overwrite=False)
    source = open_sequence(only_sequence(argv[1]))
    spec, hparams, bank = tracker.load_preset("paper")
    observe, update = (jax.jit(stage, static_argnums=0) for stage in (paper.observe, paper.update))
    state = paper.init(
        spec, hparams, bank, jax.random.key(0), make_frame(next(source.read()).image)
    )
    for image, index, _ in source.read(slice(FRAME.value + 1)):
        binned = observe(spec, hparams, bank, make_frame(image, index))
        before, (state, output) = state, update(spec, hparams, state, binned)
    contest, found = jax.device_get(
        jax.jit(paper.measure, static_argnums=0)(spec, hparams, before, binned)
    )

    centres, grid = np.asarray(before.sef.centre), binned.shape[:2]
    colours = colormaps["hsv"](np.arange(len(centres)) * 0.618 % 1)[:, None, None, :3]
    pictures: dict[str, Any] = {
        "Filters": draw_bank(bank),
        "The first filter's response, in bins": binned[..., 0],
        "Detection maps": mosaic(found.image, centres, grid),
        "Ownership, a colour for each SEF": mosaic(
            contest.ownership[..., None] * colours, centres, grid
        ),
        "Learned shapes": mosaic(np.asarray(output.mask), np.asarray(state.sef.centre), grid),
        f"Boxes in frame {index}": image,
    }
    figure = Figure(figsize=(13, 6.8), dpi=90, layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(2, 3).ravel(), pictures.items(), strict=True):
        axes.imshow(picture, cmap="gray")
        axes.set_title(title)
        axes.set_axis_off()
    for box, colour in zip(np.asarray(output.box), colours[:, 0, 0], strict=True):
        axes.add_patch(Polygon(corners_of(*box), fill=False, color=colour))
    studies.save(Path(OUT.value), figure)


if __name__ == "__main__":
    studies.run(main)
