"""The one runner: decodes on a second thread and scans a tracker's `step` over chunks of frames."""

import collections
import concurrent.futures
import dataclasses
import math
import operator
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from trackjax.errors import InputError, Unworkable
from trackjax.frame import Frame
from trackjax.io.frames import SourceFrame
from trackjax.runner import cache
from trackjax.runner.scan import Step, scan_frames

_CHUNK_BYTES = 16 << 20
_MOST_CHUNK_FRAMES = 64
_FIRST_CHUNK_FRAMES = 2
"""Chunks start this short and double, so that no thread waits long for its first."""
_CHUNKS_AHEAD = 2


@dataclasses.dataclass(frozen=True)
class Job:
    """A tracker that is ready to run on one sequence."""

    step: Step
    spec: Any
    hparams: Any
    weights: Any
    state: Any
    """The state before the first frame. Its leaves are plain arrays, so that it can be stored."""
    tabulate: Callable[[Any], pd.DataFrame]
    """Turns outputs stacked over a chunk into rows, whose `frame` counts within the chunk."""
    prepare: Callable[[np.ndarray], np.ndarray] = np.asarray
    """Resizes or pads each image, on the decoding thread."""
    halves: tuple[Step, Step] | None = None
    """`step` in two, to run on a thread each. The first has no state, and its output takes the
    place of the image for the second."""
    is_full: Callable[[Any], bool] = lambda outputs: False
    """Whether a chunk's outputs show that the state was too small for it."""
    enlarge: Callable[[Any], Any] = lambda state: state
    """The larger state from which such a chunk is run again."""
    warm_up: int = 0
    """How many frames were used up in making the job. It runs on those after them."""
    compiler_options: dict[str, Any] | None = None
    compile_seconds: float = 0.0
    """Time already spent compiling its step, in making its first state."""
    lift: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda change: change
    """Turns a function of one tracker's states into one of this job's, which may hold many."""
    fetch: Callable[[Any], Any] = jax.device_get
    most_bytes: float = math.inf
    """The most memory that the compiled scan may need on one device."""


class TooLarge(Unworkable):
    """A job needs more memory than it may have."""


class Chunk(NamedTuple):
    """What a job made of some consecutive frames."""

    rows: pd.DataFrame
    """With the source's `frame` and `time_s`."""
    indices: np.ndarray
    """The source's numbers of those frames."""
    outputs: Any
    state: Any
    compile_seconds: float


class _Batch(NamedTuple):
    frames: Frame
    indices: np.ndarray
    times: np.ndarray
    compile_seconds: float = 0.0


def stream(
    job: Job, frames: Iterable[SourceFrame], chunk_size: int | None = None, skip: int = 0
) -> Iterator[Chunk]:
    """Runs `job` over `frames`, of which `job.state` has already seen the first `skip`.

    If reading fails, the frames before the fault are tracked before the error is raised.
    """
    if chunk_size is not None and chunk_size < 1:
        raise InputError(f"the chunk size must be at least 1, not {chunk_size}")
    hparams, weights, state = as_arrays((job.hparams, job.weights, job.state))
    batches, scan = _prefetch(_batches(frames, job.prepare, chunk_size, skip)), None
    if job.halves:
        first, job = (dataclasses.replace(job, step=half) for half in job.halves)
        batches = _prefetch(_observe(first, hparams, weights, batches))
    for batch, indices, times, compile_seconds in batches:
        while True:
            if scan is None:
                start = time.perf_counter()
                scan = _compile(job, hparams, weights, state, batch)
                compile_seconds += time.perf_counter() - start
            after, padded = scan(hparams, weights, state, batch)
            outputs = jax.tree.map(operator.itemgetter(slice(len(indices))), job.fetch(padded))
            if not job.is_full(outputs):
                break
            state, scan = job.lift(job.enlarge)(state), None
        state = after
        rows = job.tabulate(outputs)
        place = rows["frame"].to_numpy()
        rows["frame"] = indices[place]
        rows.insert(1, "time_s", times[place])
        yield Chunk(rows, indices, outputs, state, compile_seconds)


def as_arrays(tree: Any) -> Any:
    """Python numbers are weakly typed, so a step that was given them would compile again."""

    def convert(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array):
            return jnp.asarray(leaf, leaf.dtype)
        return jax.device_put(np.asarray(leaf, jnp.result_type(leaf)))  # which compiles nothing

    return jax.tree.map(convert, tree)


def _observe(job: Job, hparams: Any, weights: Any, batches: Iterator[_Batch]) -> Iterator[_Batch]:
    scan = None
    for batch in batches:
        if scan is None:
            start = time.perf_counter()
            scan = _compile(job, hparams, weights, (), batch.frames)
            batch = batch._replace(compile_seconds=time.perf_counter() - start)
        _, seen = jax.block_until_ready(scan(hparams, weights, (), batch.frames))
        yield batch._replace(frames=batch.frames._replace(image=seen))


def _compile(job: Job, *arguments: Any) -> jax.stages.Compiled:
    static = job.step, job.spec
    stored: Any = cache.traced(scan_frames, static, *arguments)
    lowered = stored.lower(*arguments) if stored else scan_frames.lower(*static, *arguments)
    scan = lowered.compile(job.compiler_options)
    if job.most_bytes < math.inf and (use := scan.memory_analysis()):
        needed = use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes
        if needed > job.most_bytes:
            raise TooLarge(f"this needs {needed / 1e9:.1f} GB on a device")
    return scan


def _batches(
    frames: Iterable[SourceFrame],
    prepare: Callable[[np.ndarray], np.ndarray],
    size: int | None,
    skip: int,
) -> Iterator[_Batch]:
    pending: list[tuple[int, float]] = []
    done, start_time, fault, wanted = skip, np.nan, None, size or _FIRST_CHUNK_FRAMES
    try:
        for position, frame in enumerate(frames):
            if position == 0:
                start_time = frame.time
            if position < skip:
                continue
            image = prepare(frame.image)
            size = size or min(_CHUNK_BYTES // image.nbytes + 1, _MOST_CHUNK_FRAMES)
            if not pending:
                images = np.zeros((size, *image.shape), image.dtype)
            images[len(pending)] = image
            pending.append((frame.index, frame.time))
            if len(pending) == min(wanted, size):
                yield _stack(images, pending, done, start_time)
                pending, done, wanted = [], done + len(pending), 2 * len(pending)
    except InputError as error:
        fault = error
    if pending:
        yield _stack(images, pending, done, start_time)
    if fault:
        raise fault


def _stack(
    images: np.ndarray, stamps: list[tuple[int, float]], first: int, start_time: float
) -> _Batch:
    indices, times = map(np.array, zip(*stamps, strict=True))
    place = np.arange(len(images), dtype=np.int32)
    elapsed = np.resize(times - start_time, len(images)).astype(np.float32)
    fields = (images, first + place, elapsed, place < len(stamps))
    return _Batch(Frame(*jax.device_put(fields)), indices, times)


def _prefetch(items: Iterator[Any]) -> Iterator[Any]:
    pool = concurrent.futures.ThreadPoolExecutor(1)
    try:
        upcoming = collections.deque(pool.submit(next, items, None) for _ in range(_CHUNKS_AHEAD))
        while (item := upcoming.popleft().result()) is not None:
            upcoming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
