"""The scan: frames are decoded, observed and tracked a chunk at a time, on a thread each."""

import collections
import concurrent.futures
import functools
import itertools
import math
import operator
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trackjax.errors import InputError, Unworkable
from trackjax.frame import Frame
from trackjax.interface import Calibration, Step, Tracker, with_view
from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.output import Output
from trackjax.runner import hosts, programs
from trackjax.runner.setup import Setup

_CHUNK_BYTES = 8 << 20
_MOST_CHUNK_FRAMES = 64
_FIRST_CHUNK_FRAMES = 2
"""Chunks start this short and double, so that no thread waits long for its first."""
_CHUNKS_AHEAD = 2

Keep = Callable[[SourceFrame, np.ndarray], Any]
"""Gives what is to come back with a frame's outputs, from the frame and its resized image."""
Prepared = tuple[tuple[int, float, Any], Frame]
"""A frame's number and time in the source, what is kept of it, and the tracker's view of it."""


class TooLarge(Unworkable):
    """A scan needs more memory than it may have."""


class Chunk(NamedTuple):
    """What a tracker made of some consecutive frames."""

    indices: np.ndarray
    """The source's numbers of those frames."""
    times: np.ndarray
    outputs: Output
    """Stacked over the frames."""
    state: Any
    compile_seconds: float
    kept: tuple[Any, ...] = ()
    """What `Keep` gave for each frame."""


class _Batch(NamedTuple):
    inputs: Any
    """Frames, or what `observe` made of them, stacked and padded to one length."""
    indices: np.ndarray
    times: np.ndarray
    kept: tuple[Any, ...]
    view: Any = None
    compile_seconds: float = 0.0


def scan(
    setup: Setup,
    calibration: Calibration,
    source: FrameSource,
    chunk_size: int | None = None,
    leaves: list[Any] | None = None,
    done: int = 0,
    keep: Keep | None = None,
) -> Iterator[Chunk]:
    """A whole run, or the rest of one whose state had these `leaves` after `done` frames."""
    frames = prepare_frames(calibration, source, setup.options.frames, keep)
    first = next(frames)
    state, seconds = first_state(setup, calibration, first[1])
    if leaves is not None:
        state = jax.tree.unflatten(jax.tree.structure(state), leaves)
    rest = itertools.islice(itertools.chain([first], frames), done, None)
    given = calibration.spec, setup.hparams, calibration.weights, state
    for chunk in stream(setup.tracker, *given, rest, chunk_size):
        yield chunk._replace(compile_seconds=chunk.compile_seconds + seconds)
        seconds = 0.0


def prepare_frames(
    calibration: Calibration, source: FrameSource, frames: slice, keep: Keep | None = None
) -> Iterator[Prepared]:
    """The frames after the warm-up."""
    remaining = None if source.rereadable else calibration.remaining
    remaining = remaining or itertools.islice(source.read(frames), calibration.warm_up, None)
    index = None
    for index, frame in enumerate(remaining):
        if index == 0:
            start_time = frame.time
        small = resize(frame.image, calibration.scale)
        stamp = frame.index, frame.time, keep(frame, small) if keep else None
        yield stamp, _prepare_resized(calibration, frame._replace(image=small), index, start_time)
    if index is None:
        raise Unworkable(
            f"calibration used all {calibration.warm_up} frames, and left none to track"
        )


def prepare(calibration: Calibration, frame: SourceFrame, index: int, start_time: float) -> Frame:
    """A source's frame as the tracker is to see it."""
    small = frame._replace(image=resize(frame.image, calibration.scale))
    return _prepare_resized(calibration, small, index, start_time)


def _prepare_resized(
    calibration: Calibration, frame: SourceFrame, index: int, start_time: float
) -> Frame:
    image: Any = calibration.prepare(frame.image)
    stamps: Any = np.int32(index), np.float32(frame.time - start_time), np.True_
    extras = calibration.extras(frame.index) if calibration.extras else None
    return Frame(image, *stamps)._replace(extras=extras)


def first_state(setup: Setup, calibration: Calibration, frame: Frame) -> tuple[Any, float]:
    """The state from `init`, and the seconds that went on compiling it."""
    tracker, key = setup.tracker, jax.random.key(setup.options.seed % 2**32)
    given = as_arrays((setup.hparams, calibration.weights, key, frame, calibration.start))
    began = time.perf_counter()
    init = programs.build(
        _call, tracker.init, calibration.spec, given, tracker.runtime.compiler_options
    )
    seconds = time.perf_counter() - began
    return as_arrays(init(*given)), seconds


def stream(
    tracker: Tracker,
    spec: Any,
    hparams: Any,
    weights: Any,
    state: Any,
    frames: Iterable[Prepared],
    chunk_size: int | None = None,
    most_bytes: float = math.inf,
) -> Iterator[Chunk]:
    """Steps through the frames. If reading fails, those before the fault are tracked first.

    `most_bytes` is the most memory that the compiled scan may need on one device.
    """
    if chunk_size is not None and chunk_size < 1:
        raise InputError(f"the chunk size must be at least 1, not {chunk_size}")
    hparams, weights, state = as_arrays((hparams, weights, state))
    given = spec, hparams, weights, tracker.runtime.compiler_options, most_bytes
    batches = _prefetch(_batches(frames, chunk_size))
    if tracker.observe:
        observe = _Scan(tracker.observe, *given)
        batches = _observed(observe, getattr(state, "view", None), batches)
        batches = batches if chunk_size == 1 else _prefetch(batches)  # a live run must not lag
        state = with_view(state, None)
    chunks = _updated(tracker, given, state, batches)
    # Several processes must all come to their exchanges in one order.
    for chunk in chunks if chunk_size == 1 or jax.process_count() > 1 else _prefetch(chunks):
        unpad = operator.itemgetter(slice(len(chunk.indices)))
        yield chunk._replace(outputs=jax.tree.map(unpad, hosts.fetch(chunk.outputs)))


def as_arrays(tree: Any) -> Any:
    """Python numbers are weakly typed, so a step that was given them would compile again."""

    def convert(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array):
            return jnp.asarray(leaf, leaf.dtype) if jax.typeof(leaf).weak_type else leaf
        return jax.device_put(np.asarray(leaf, jnp.result_type(leaf)))  # which compiles nothing

    return jax.tree.map(convert, tree)


class _Scan:
    """A step over batches of one shape, which is compiled when the first comes."""

    def __init__(
        self, step: Step, spec: Any, hparams: Any, weights: Any, options: Any, most_bytes: float
    ) -> None:
        self._static, self._numbers = (step, spec), (hparams, weights)
        self._options, self._most_bytes = options, most_bytes
        self._compiled: Any = None

    def __call__(self, state: Any, batch: _Batch) -> tuple[Any, Any, float]:
        """The next state, the padded results, and the seconds spent compiling."""
        given, seconds = (*self._numbers, state, batch.inputs, np.int32(len(batch.indices))), 0.0
        if self._compiled is None:
            began = time.perf_counter()
            self._compiled = programs.build(_scan, *self._static, given, self._options)
            seconds = time.perf_counter() - began
            if self._most_bytes < math.inf and (use := self._compiled.memory_analysis()):
                need = (
                    use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes
                )
                if need > self._most_bytes:
                    raise TooLarge(f"this needs {need / 1e9:.1f} GB on a device")
        state, results = self._compiled(*given)
        return state, results, seconds


@functools.partial(jax.jit, static_argnums=(0, 1))
def _call(function: Any, spec: Any, *arguments: Any) -> Any:
    return function(spec, *arguments)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _scan(
    step: Step, spec: Any, hparams: Any, weights: Any, state: Any, inputs: Any, count: jax.Array
) -> tuple[Any, Any]:
    """Runs `step` over the first `count` of the stacked inputs. The other results mean nothing."""
    # Under jit, so that asking for the shapes costs no second trace.
    advance = jax.jit(functools.partial(step, spec, hparams, weights))

    def input_at(place: Any) -> Any:
        return jax.tree.map(lambda stacked: stacked[place], inputs)

    def run_one(place: Any, carried: tuple[Any, Any]) -> tuple[Any, Any]:
        state, result = advance(carried[0], input_at(place))
        return state, jax.tree.map(lambda rows, row: rows.at[place].set(row), carried[1], result)

    length, shapes = len(jax.tree.leaves(inputs)[0]), advance.eval_shape(state, input_at(0))[1]
    blank = jax.tree.map(lambda row: jnp.zeros((length, *row.shape), row.dtype), shapes)

    def run_counted() -> tuple[Any, Any]:
        return jax.lax.fori_loop(0, count, run_one, (state, blank))

    def run_padded() -> tuple[Any, Any]:
        def run_or_keep(before: Any, place: Any) -> tuple[Any, Any]:
            after, result = advance(before, input_at(jnp.minimum(place, count - 1)))
            return jax.tree.map(functools.partial(jnp.where, place < count), after, before), result

        return jax.lax.scan(run_or_keep, state, jnp.arange(length))

    # A CPU would copy the whole state in each frame. An accelerator would wait to hear the count.
    return jax.lax.platform_dependent(cpu=run_counted, default=run_padded)


def _updated(
    tracker: Tracker, given: tuple, state: Any, batches: Iterator[_Batch]
) -> Iterator[Chunk]:
    """Chunks whose outputs are still padded, and on the device."""
    update = _Scan(tracker.update, *given)
    for batch in batches:
        seconds, count = batch.compile_seconds, len(batch.indices)
        while True:
            after, outputs, compiling = update(state, batch)
            seconds += compiling
            if not (tracker.enlarge and np.any(np.atleast_1d(hosts.fetch(outputs.full))[:count])):
                break
            state, update = tracker.enlarge(state), _Scan(tracker.update, *given)
        state = jax.block_until_ready(after)
        whole = with_view(state, batch.view) if tracker.observe else state
        yield Chunk(batch.indices, batch.times, outputs, whole, seconds, batch.kept)


def _observed(observe: _Scan, view: Any, batches: Iterator[_Batch]) -> Iterator[_Batch]:
    for batch in batches:
        view, evidence, seconds = jax.block_until_ready(observe(view, batch))
        yield batch._replace(inputs=evidence, view=view, compile_seconds=seconds)


def _batches(frames: Iterable[Prepared], size: int | None) -> Iterator[_Batch]:
    pending: list[Prepared] = []
    fault, wanted = None, size or _FIRST_CHUNK_FRAMES
    try:
        for stamp, frame in frames:
            size = size or min(_CHUNK_BYTES // frame.image.nbytes + 1, _MOST_CHUNK_FRAMES)
            pending.append((stamp, frame))
            if len(pending) == min(wanted, size):
                yield _stack(pending, size)
                pending, wanted = [], 2 * len(pending)
    except InputError as error:
        fault = error
    if pending and size:
        yield _stack(pending, size)
    if fault:
        raise fault


def _stack(pending: list[Prepared], size: int) -> _Batch:
    def padded(*parts: Any) -> np.ndarray:
        stacked = np.zeros((size, *np.shape(parts[0])), jnp.result_type(parts[0]))
        np.stack(parts, out=stacked[: len(parts)])
        return stacked

    stamps, frames = zip(*pending, strict=True)
    indices, times, kept = zip(*stamps, strict=True)
    inputs = jax.device_put(jax.tree.map(padded, *frames))
    return _Batch(inputs, np.array(indices), np.array(times), kept)


def _prefetch(items: Iterator[Any]) -> Iterator[Any]:
    pool = concurrent.futures.ThreadPoolExecutor(1)
    try:
        upcoming = collections.deque(pool.submit(next, items, None) for _ in range(_CHUNKS_AHEAD))
        while (item := upcoming.popleft().result()) is not None:
            upcoming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
