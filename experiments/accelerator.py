"""Checks every tracker on JAX's default device against the CPU, and times it alone and in a sweep.

It needs no network and none of the packages that read video: the frames are rendered here, and
the weights are random. From a clone, with JAX, Flax, optax, chex, jaxtyping and NumPy:

python -m experiments.accelerator

--trackers=follow:precise and --commands need trackjax installed, and its downloaded weights.
"""

import functools
import os
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

from trackjax import tracker
from trackjax.filters.unlearned import random_bank
from trackjax.frame import Frame
from trackjax.multi.detector.network import Weights, init_params
from trackjax.networks.resnet import ResNet
from trackjax.presets import TRACKERS
from trackjax.single import extent

CHOSEN = flags.DEFINE_list("trackers", None, "Such as track:paper; all but precise if not given.")
FRAMES = flags.DEFINE_integer("frames", 32, "Frames in a timed scan.", lower_bound=2)
LANES = flags.DEFINE_integer("settings", 16, "Settings in the timed sweep.", lower_bound=1)
SMALL = flags.DEFINE_bool("small", False, "Shrink the frames and the VGG-M's batches, for a CPU.")
COMMANDS = flags.DEFINE_string("commands", None, "A folder in which to time whole commands too.")

TOLERANCE = 0.02
"""Of a box as a share of its size, and of a confidence, after one step from the same state."""
_SMALL_VGGM = dict.fromkeys(["candidates", "stored_positives", "stored_negatives"], 8)
_SMALL_VGGM |= dict.fromkeys(["frame_negatives", "mined_negatives", "batch_negatives"], 4)
_SMALL_VGGM |= {"batch_positives": 2, "first_updates": 1, "update_steps": 1}
_DOWNLOADED = "follow:precise"
"""Random weights would say nothing of it, since SAM's masks decide what it does."""
_COMMAND_FRAMES = 1000
_FIRST_BOX = np.array([28.0, 28, 24, 24], np.float32)
_CHECKED_FRAME = 9
"""Objects are confirmed by then, and no preset learns in it, which would take long on a CPU."""


def render(count: int, width: int, height: int) -> Frame:
    """Textured squares that drift over textured ground. All but the first enter in frame 1."""
    random = np.random.default_rng(0)
    ground = random.integers(90, 130, (height // 4, width // 4, 3)).repeat(4, 0).repeat(4, 1)
    images = np.tile(ground.astype(np.uint8), (count, 1, 1, 1))
    for top in range(28, height - 40, 48):
        for left in range(28, width - 60, 96):
            sprite = random.integers(140, 256, (6, 6, 3)).repeat(4, 0).repeat(4, 1)
            for index in range(left + top > 56, count):
                x = left + 32 - abs(index % 64 - 32)
                images[index, top : top + 24, x : x + 24] = sprite
    numbers = np.arange(count, dtype=np.int32)
    stacked: Any = images, numbers, numbers / np.float32(25), np.ones(count, bool)
    return Frame(*stacked)


def random_weights(command: str, name: str, spec: Any) -> Any:
    """Weights of the shapes that the preset would load."""
    key = jax.random.key(0)
    if f"{command}:{name}" == _DOWNLOADED:
        return TRACKERS[command, name].load_weights(spec, None)
    if name == "paper":
        return random_bank(16, 0) if command == "track" else spec.network.fresh(key)
    if command == "track":
        return _random_detector(key)
    shapes = jax.eval_shape(ResNet().init, key, jnp.zeros((1, 33, 33, 3)))["params"]
    random = np.random.default_rng(0)

    def draw(like: Any) -> np.ndarray:
        return random.normal(0, np.prod(like.shape[:-1]) ** -0.5, like.shape).astype(np.float32)

    return {"backbone": jax.tree.map(draw, shapes), "extent": extent.init_params(key)}


def _random_detector(key: jax.Array) -> Weights:
    """It takes every pixel for foreground, and its heat peaks wherever a random feature does."""
    params = jax.jit(init_params)(key)
    heat = jax.random.normal(key, (len(params["heads"]["kernel"]),))
    kernel = params["heads"]["kernel"].at[:, 4].set(heat)
    heads = {"kernel": kernel, "bias": jnp.array([3.0, 3, 3, 3, 2, 0, 0, 0])}
    return Weights(params | {"heads": heads}, np.float32(100), np.float32(1))


def measure(command: str, name: str, frames: Frame) -> dict[str, float]:
    """The largest difference from the CPU, and the two speeds without compilation."""
    preset = TRACKERS[command, name]
    small = _SMALL_VGGM if SMALL.value and (command, name) == ("follow", "paper") else {}
    spec = type(preset.spec)(**small)
    hparams = jax.tree.map(jnp.asarray, preset.hparams)
    weights, frames = jax.device_put((random_weights(command, name, spec), frames))
    init, step, rollout = (
        functools.partial(stage, spec) for stage in (tracker.init, tracker.step, tracker.rollout)
    )

    def frame(index: int) -> Frame:
        return jax.tree.map(lambda stacked: stacked[index], frames)

    start = _FIRST_BOX if command == "follow" else None
    state = jax.jit(init)(hparams, weights, jax.random.key(0), frame(0), start)
    scan = jax.jit(rollout)
    alone = _seconds(scan, hparams, weights, state, frames)

    checked = min(_CHECKED_FRAME, len(frames.index) - 1)
    before, _ = scan(hparams, weights, state, frames._replace(valid=frames.index < checked))
    given = hparams, weights, before, frame(checked)
    here, there = (
        jax.device_get(jax.jit(step)(*jax.device_put(given, device))[1])
        for device in (jax.devices()[0], jax.devices("cpu")[0])
    )

    # Every lane has all its own settings, so that a sweep shares as little as it ever does.
    lanes = jax.tree.map(lambda value: jnp.stack([value] * LANES.value), hparams)
    swept = jax.jit(jax.vmap(lambda *each: rollout(*each)[1].box, (0, None, None, None)))
    together = _seconds(swept, lanes, weights, state, frames)
    return {
        "difference": difference(here, there),
        "frames/s": len(frames.index) / alone,
        "setting-frames/s": LANES.value * len(frames.index) / together,
    }


def difference(here: tracker.Output, there: tracker.Output) -> float:
    """The upper quartile over the slots, since a tie may send one subtracker another way."""
    slots = np.asarray(here.seen | there.seen) | (len(here.seen) == 1)
    if not slots.any():
        return np.nan
    sizes = np.sqrt(there.box[:, 2] * there.box[:, 3])
    boxes = np.abs(here.box - there.box)[:, :4].max(1) / sizes
    worst = np.max([boxes, np.abs(here.confidence - there.confidence), here.seen != there.seen], 0)
    return float(np.quantile(worst[slots], 0.75))


def _seconds(function: Any, *arguments: Any) -> float:
    jax.block_until_ready(function(*arguments))
    start = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - start


def _print_commands(out: Path, width: int, height: int) -> None:
    from experiments.speed.rendered import time_commands

    frames = FRAMES.value if SMALL.value else _COMMAND_FRAMES
    print(f"\n{f'command, on {frames} frames':32}{'seconds':>12}{'steady frames/s':>18}")
    for row in time_commands(out, frames, width, height, SMALL.value):
        print(f"{row['command']:32}{row['seconds']:12.1f}{row.get('steady_frames_per_s', ''):>18}")


def main(argv: list[str]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the commands share the GPU
    names = {":".join(key): key for key in TRACKERS}
    if argv[1:] or not set(CHOSEN.value or []) <= set(names):
        raise app.UsageError(f"the trackers are {', '.join(names)}")
    width, height = (160, 120) if SMALL.value else (640, 480)
    frames, failed = render(FRAMES.value, width, height), False
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, synthetic {width}x{height}")
    print(f"{'tracker':16}{'difference':>12}{'frames/s':>12}{'setting-frames/s':>18}")
    for name in CHOSEN.value or [name for name in names if name != _DOWNLOADED]:
        apart, alone, together = measure(*names[name], frames).values()
        agrees = apart <= TOLERANCE
        verdict = "" if agrees else "  differs from the CPU"
        print(f"{name:16}{apart:12.1e}{alone:12.1f}{together:18.1f}{verdict}", flush=True)
        failed |= not agrees
    if COMMANDS.value:
        _print_commands(Path(COMMANDS.value).absolute(), width, height)
    sys.exit(failed)


if __name__ == "__main__":
    app.run(main)
