"""Each heavy stage's time, as a share of what the machine's arithmetic and memory would allow."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

import trackjax
from experiments.speed.measuring import Inputs, Rows, calibrated, seconds, usual_seconds
from trackjax.cactus import paper
from trackjax.filters import bank, crbm, whitening
from trackjax.interface import with_view
from trackjax.io.checks import open_sequence
from trackjax.io.weights.sam import load_sam
from trackjax.multi.detector.network import Detector
from trackjax.multi.detector.pasting import Augmentations
from trackjax.multi.detector.rendered import render_material
from trackjax.multi.detector.training import start_training, train_step
from trackjax.networks import sam
from trackjax.runner.stream import prepare_frames, scan
from trackjax.single import features, heads, learning
from trackjax.single.memory import AUGMENTATION_COUNT, take_samples

Stage = tuple[str, Callable[..., Any], tuple[Any, ...]]
_MOVES = {"broadcast_in_dim", "reshape", "transpose", "slice", "pad", "concatenate", "squeeze"}
_MOVES |= {"stack", "unstack", "rev", "gather", "dynamic_slice", "convert_element_type", "iota"}


def measure(inputs: Inputs) -> Rows:
    square, long = np.ones((2048, 2048), np.float32), np.ones(1 << 26, np.float32)
    rate = 2 * len(square) ** 3 / usual_seconds(jnp.matmul, square, square)
    bandwidth = long.nbytes / usual_seconds(jnp.sum, long)
    decoding = seconds(lambda: sum(1 for _ in open_sequence(inputs.scene).read(slice(50)))) / 50
    rows: Rows = [
        {"stage": "machine: a large matrix product", "gflop_per_s": rate / 1e9},
        {"stage": "machine: reading 256 MB", "gb_per_s": bandwidth / 1e9},
        {"stage": "decoding the scene", "ms": 1e3 * decoding},
    ]
    for name, function, arguments in (*_learning(), *_tracking(inputs), *_following(), _crbm()):
        taken, traced = usual_seconds(function, *arguments), jax.make_jaxpr(function)(*arguments)
        work = _operations(traced.jaxpr)
        moved = sum(each.size * each.dtype.itemsize for each in traced.in_avals + traced.out_avals)
        speeds = {
            "ms": 1e3 * taken,
            "gflop_per_s": work / taken / 1e9,
            "gb_per_s": moved / taken / 1e9,
        }
        rows.append({"stage": name, **speeds, "share": max(work / rate, moved / bandwidth) / taken})
    return rows


def _learning() -> Iterator[Stage]:
    yield "track: SAM on a crop", sam.embed, (load_sam(), np.zeros((384, 384, 3), np.uint8))
    begun = start_training(trackjax.tracker.load_preset().weights.params)
    given = begun, Augmentations(), render_material(0), jax.random.key(0), 0, 1e-3
    step = functools.partial(inspect.unwrap(train_step), Detector())
    yield "track: a step of training", step, given


def _tracking(inputs: Inputs) -> Iterator[Stage]:
    run = calibrated("track", inputs.scene, frames=slice(30), detector=inputs.learn_detector())
    tracker, spec = run.setup.tracker, run.calibration.spec
    *_, last = scan(run.setup, run.calibration, run.source)
    *_, (_, frame) = prepare_frames(run.calibration, run.source, slice(30))
    numbers = run.setup.hparams, run.calibration.weights
    assert tracker.observe
    observe = functools.partial(tracker.observe, spec)
    given = (*numbers, getattr(last.state, "view", None), frame)
    yield "track: detecting in a frame", observe, given
    given = (*numbers, with_view(last.state, None), jax.jit(observe)(*given)[1])
    yield "track: the subtrackers", functools.partial(tracker.update, spec), given

    spec, hparams, weights = trackjax.tracker.load_preset("paper")
    frame = trackjax.make_frame(inputs.paper_frames(1)[0])
    yield "track, paper: whitening", whitening.preprocess, (frame.image,)
    correlate = functools.partial(bank.correlate, stride=spec.stride)
    yield "track, paper: filters", correlate, (weights.filters, whitening.preprocess(frame.image))
    first = paper.init(spec, hparams, weights, jax.random.key(0), frame)
    binned = paper.observe(spec, hparams, weights, frame)
    yield "track, paper: 112 SEFs", functools.partial(paper.update, spec), (hparams, first, binned)


def _following() -> Iterator[Stage]:
    spec, hparams, weights = trackjax.tracker.load_preset(command="follow")
    patch = np.zeros((1, spec.patch_size, spec.patch_size, 3), np.float32)
    yield "follow: backbone", features.run_backbone, (weights, patch)
    count = AUGMENTATION_COUNT + spec.memory_size
    maps = jax.tree.map(
        lambda one: one.repeat(count, 0), jax.jit(features.run_backbone)(weights, patch)
    )
    boxes = jnp.tile(jnp.array([0.0, 0, 30, 30]), (count, 1))
    head, samples = heads.location_head(spec, hparams), take_samples(maps, boxes)
    given = (learning.fit_afresh(head, *samples, 0), *samples, np.ones(count, np.float32))
    yield "follow: a round of the location head", functools.partial(learning.improve, head), given

    spec, _, weights = trackjax.tracker.load_preset("paper", command="follow")
    stem, trunk, rest = (
        functools.partial(spec.network.run, method=part) for part in ("stem", "trunk", "head")
    )
    crops = np.zeros((4, 96, 96, 3), np.float32)
    yield (
        "follow, paper: conv1-2 on 4 crops",
        stem,
        ({n: weights[n] for n in ("conv1", "conv2")}, crops),
    )
    maps = jax.tree.map(lambda few: few.repeat(64, 0), jax.jit(stem)(weights, crops))
    yield "follow, paper: conv3-fc8 on 256", lambda w, m: rest(w, trunk(w, m)), (weights, maps)


def _crbm() -> Stage:
    (spec, hparams), key = crbm.settings_for(16), jax.random.key(0)
    given = hparams, key, crbm.init(spec, hparams, key), jax.random.normal(key, (64, 64))
    return "CRBM: one step", functools.partial(crbm.step, spec), given


def _operations(jaxpr: Jaxpr) -> float:
    """The arithmetic behind a function's results, with a `while` counted as one round."""
    total, needed = 0.0, set(map(id, jaxpr.outvars))
    for step in reversed(jaxpr.eqns):
        if needed.isdisjoint(map(id, step.outvars)):
            continue
        needed.update(map(id, step.invars))
        name, options = step.primitive.name, step.params
        shapes: Any = [getattr(each.aval, "shape", ()) for each in (*step.invars, *step.outvars)]
        sizes = list(map(math.prod, shapes))
        if inner := list(map(_operations, jaxprs_in_params(options))):
            total += max(inner) * options.get("length", 1)
        elif name == "dot_general":
            total += (
                2 * sizes[-1] * math.prod(shapes[0][i] for i in options["dimension_numbers"][0][0])
            )
        elif name == "conv_general_dilated":
            total += 2 * sizes[-1] * sizes[1] / shapes[-1][options["dimension_numbers"].out_spec[1]]
        elif name == "fft":
            total += 5 * min(sizes) * math.log2(math.prod(options["fft_lengths"]))
        elif name not in _MOVES:
            total += max(sizes)
    return total
