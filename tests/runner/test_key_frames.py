"""Frames that run in parallel give what `step` gives, however they are batched."""

import dataclasses
import itertools
from typing import NamedTuple

import chex
import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from trackjax import InputError, tracker
from trackjax.frame import Frame
from trackjax.interface import KeyFrames, Tracker
from trackjax.io import threads
from trackjax.multi import preset
from trackjax.multi.detector import files
from trackjax.multi.detector.blocks import canvas_of, to_canvas
from trackjax.multi.settings import Hparams, Spec
from trackjax.multi.start import Start
from trackjax.output import numbered, one_object
from trackjax.runner import hosts, stream


class State(NamedTuple):
    view: jax.Array
    total: jax.Array


def add_up(spec, hparams, weights, state, evidence):
    output = jax.vmap(one_object)(jnp.full((1, 4), state.total + evidence), jnp.ones(1))
    return state._replace(total=state.total + evidence), numbered(output)


KEYED = KeyFrames(
    look=lambda spec, hparams, weights, view, frame: frame.image[0, 0, 0] - view,
    learn=lambda spec, hparams, weights, view, evidence: view + evidence // 2,
    interval=4,
)
TOY = Tracker("track", "keyed", (), (), None, add_up, KEYED)
IMAGES = np.random.default_rng(0).integers(0, 256, (23, 2, 2, 3), np.uint8)


def prepared(images, first=0):
    for index, image in enumerate(images[first:], first):
        yield (index, index / 25, None), Frame(image, np.int32(index), np.float32(0), np.True_)


def joined(chunks):
    return jax.tree.map(lambda *parts: np.concatenate(parts), *(each.outputs for each in chunks))


def stepped(step, state, images):
    outputs = []
    for _, frame in prepared(images):
        state, output = step(state, frame)
        outputs.append(output)
    return state, jax.tree.map(lambda *rows: np.stack(rows), *outputs)


@pytest.mark.parametrize("on_a_cpu", [True, False])
@pytest.mark.parametrize("size", [None, 1, 3, 9])
def test_any_batches_and_a_resumed_run_agree_with_steps(size, on_a_cpu, monkeypatch):
    monkeypatch.setattr(hosts, "on_a_cpu", lambda: on_a_cpu)
    start = State(jnp.float32(0), jnp.float32(0))
    last, expected = stepped(jax.jit(lambda *own: TOY.step((), (), (), *own)), start, IMAGES)
    chunks = list(stream.stream(TOY, (), (), (), start, prepared(IMAGES), size))
    chex.assert_trees_all_equal((joined(chunks), chunks[-1].state), (expected, last))
    *early, _ = chunks = list(stream.stream(TOY, (), (), (), start, prepared(IMAGES[:7]), size))
    rest = stream.stream(TOY, (), (), (), chunks[-1].state, prepared(IMAGES, 7), size)
    chex.assert_trees_all_equal(joined([*chunks, *rest]), expected)
    assert bool(early) == (size in (1, 3))


def test_the_frames_before_a_fault_are_tracked():
    def damaged():
        yield from prepared(IMAGES[:7])
        raise InputError("damaged")

    seen = []
    with pytest.raises(InputError, match="damaged"):
        for chunk in stream.stream(TOY, (), (), (), State(0.0, 0.0), damaged()):
            seen += chunk.indices.tolist()
    assert seen == list(range(7))


def test_work_in_parallel_comes_back_in_order_and_so_does_an_error(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 3)
    for items, function in [
        ((6 // n for n in (1, 2, 3, 0)), int),
        ((1, 2, 3, 0, 1), (6).__floordiv__),
    ]:
        results = threads.in_parallel(function, items)
        assert list(itertools.islice(results, 3)) == [6, 3, 2]
        with pytest.raises(ZeroDivisionError):
            next(results)


def test_similar_sizes_share_a_canvas():
    assert canvas_of((242, 323)) == canvas_of((230, 380)) == (256, 384)
    assert len({canvas_of((side, side)) for side in range(1, 2049)}) <= 20


@pytest.mark.slow
def test_the_default_tracker_agrees_with_its_steps_while_the_camera_pans(monkeypatch):
    random, images = np.random.default_rng(0), []
    ground = np.uint8(170 + 90 * cv2.GaussianBlur(random.normal(size=(120, 220, 3)), None, 2.5))
    for index in range(34):
        image = cv2.ellipse(ground.copy(), (40 + 2 * index, 45), (11, 6), 0, 0, 360, (40,) * 3, -1)
        images.append(to_canvas(image[10:100, index : index + 140]))
    spec = Spec(slots=8, detections=8, blocks=24, upright=False, moving_camera=True)
    spec = dataclasses.replace(spec, full_interval=20)
    weights = files.load_detector(files.PRETRAINED).weights._replace(contrast=np.float32(120))
    given = spec, *stream.as_arrays((Hparams(), weights))
    start = Start(to_canvas(ground[10:100, :140]), True, np.zeros((0, 4)), np.ones((1, 1), int))
    start = start._replace(size=np.array([140, 90]))
    state = jax.jit(tracker.init, static_argnums=0)(*given, 0, next(prepared(images))[1], start)
    options = preset.DEFAULT.runtime.compiler_options  # others would round differently
    step = jax.jit(tracker.step, static_argnums=0, compiler_options=options)
    _, expected = stepped(lambda *own: step(*given, *own), stream.as_arrays(state), images)
    assert (expected.seen.sum(1) == 1).all()
    np.testing.assert_allclose(expected.pose[:, :, 2], np.c_[:34, np.zeros(34)], atol=0.2)
    np.testing.assert_allclose(expected.box[expected.seen][:, 0], 40.5 + np.arange(34), atol=1)

    def run(size):
        return joined(stream.stream(preset.DEFAULT, *given, state, prepared(images), size))

    for size in (None, 1):
        chex.assert_trees_all_equal(run(size), expected)
    monkeypatch.setattr(hosts, "on_a_cpu", lambda: False)
    np.testing.assert_allclose(run(None).box[expected.seen], expected.box[expected.seen], atol=0.05)
