"""Pre-trains the detector of `track` on rendered scenes.

It reads no footage, and takes about 20 minutes and 2 GB on one core.

    ./launch.sh experiments/pretrain_detector.py --out=detector-rendered.safetensors
"""

from pathlib import Path

import jax
import numpy as np
from absl import app, flags
from tqdm import tqdm

from trackjax.io.atomic import replacing
from trackjax.multi.detector.files import Learned, encode_detector
from trackjax.multi.detector.network import Detector, Weights, init_params
from trackjax.multi.detector.pasting import Augmentations
from trackjax.multi.detector.rendered import render_material
from trackjax.multi.detector.training import learning_rate, start_training, train_step

_OUT = flags.DEFINE_string("out", None, "The file to write.", required=True)
_STEPS = flags.DEFINE_integer("steps", 30_000, "Steps of training.", lower_bound=1)
_RATE = flags.DEFINE_float("rate", 1.5e-3, "The peak learning rate.")
_SCENES = 460
"""The steps take turns among so many rendered scenes."""
_HOW = Augmentations(packed=0.15)
"""Pasted packs are few, since the scenes have colonies and crowds of their own."""
_USUAL_CONTRAST = 60


def main(_: list[str]) -> None:
    key, steps = jax.random.key(0), _STEPS.value
    training = start_training(jax.jit(init_params)(key))
    seeds = tqdm(range(min(_SCENES, steps)), "rendering", disable=None)
    scenes = [jax.device_put(render_material(seed)) for seed in seeds]
    losses = []
    for step in tqdm(range(steps), "pre-training", disable=None):
        given = scenes[step % _SCENES], key, step, learning_rate(_RATE.value, step, steps), None
        training, loss = train_step(Detector(), training, _HOW, *given)
        losses.append(float(loss))
    weights = Weights(training.params, np.float32(_USUAL_CONTRAST), np.float32(1))
    provenance = {"made_by": "pretrain_detector.py", "steps": steps, "rate": _RATE.value}
    provenance["loss"] = round(float(np.mean(losses[-_SCENES:])), 3)
    with replacing(Path(_OUT.value).expanduser()) as draft:
        draft.write_bytes(encode_detector(Learned(weights, np.zeros((0, 6), "f4"), provenance)))
    print(f"loss {provenance['loss']}; wrote {_OUT.value}")


if __name__ == "__main__":
    app.run(main)
