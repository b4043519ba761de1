"""Times SAM 2.1 tiny's video model here and in transformers, which must be installed.

./launch.sh experiments/sam_speed.py OTB9/Crossing

The three take turns on the same crops. Times are the process's CPU time, so pin it to one core.
"""

import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from absl import app

from trackjax.io.weights.sam import load_video_sam
from trackjax.single.precise.settings import Spec


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give the folder of OTB's Crossing")
    from tests.reference.sam_video import crossing, in_flax, in_transformers

    images, corners = crossing(Path(argv[1]))
    clip = images, corners, Spec().memories
    runs = {
        "transformers, float32": in_transformers(*clip),
        "trackjax, float32": in_flax(load_video_sam(), *clip),
        "trackjax, bfloat16": in_flax(load_video_sam(jnp.bfloat16), *clip),
    }
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in images:
        for name, run in runs.items():
            began = time.process_time()
            next(run)
            seconds[name].append(time.process_time() - began)
    for name, each in seconds.items():
        print(f"{name}: {1000 * np.median(each[Spec().memories :]):.0f} ms a frame")


if __name__ == "__main__":
    app.run(main)
