"""The one runner: decodes on a second thread and scans a tracker's `step` over chunks of frames."""

import concurrent.futures
import dataclasses
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from trackjax.errors import InputError
from trackjax.frame import Frame
from trackjax.io.frames import SourceFrame

_CHUNK_BYTES = 16 << 20
_MOST_CHUNK_FRAMES = 64

Step = Callable[[Any, Any, Any, Any, Frame], tuple[Any, Any]]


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
    enlarge: Callable[[Any, Any], Any | None] = lambda state, outputs: None
    """Given the state before a chunk and its outputs, a larger state if that one was too small."""
    warm_up: int = 0
    """How many frames were used up in making the job. It runs on those after them."""
    compiler_options: dict[str, Any] | None = None
    compile_seconds: float = 0.0
    """Time already spent compiling its step, in making its first state."""


class Chunk(NamedTuple):
    """What a job made of some consecutive frames."""

    rows: pd.DataFrame
    """With the source's `frame` and `time_s`."""
    indices: np.ndarray
    """The source's numbers of those frames."""
    outputs: Any
    state: Any
    compile_seconds: float


@functools.partial(jax.jit, static_argnums=(0, 1))
def scan_frames(
    step: Step, spec: Any, hparams: Any, weights: Any, state: Any, frames: Frame
) -> tuple[Any, Any]:
    """Runs `step` over stacked frames. Padding leaves the state alone and outputs zeros."""

    def advance(state: Any, frame: Frame) -> tuple[Any, Any]:
        return step(spec, hparams, weights, state, frame)

    def advance_if_valid(state: Any, frame: Frame) -> tuple[Any, Any]:
        advance_once = jax.jit(advance)  # so that asking for the shapes costs no second trace
        blank = jax.tree.map(jnp.zeros_like, advance_once.eval_shape(state, frame)[1])
        return jax.lax.cond(frame.valid, advance_once, lambda s, _: (s, blank), state, frame)

    return jax.lax.scan(advance_if_valid, state, frames)


def stream(
    job: Job, frames: Iterable[SourceFrame], chunk_size: int | None = None, skip: int = 0
) -> Iterator[Chunk]:
    """Runs `job` over `frames`, of which `job.state` has already seen the first `skip`.

    If reading fails, the frames before the fault are tracked before the error is raised.
    """
    if chunk_size is not None and chunk_size < 1:
        raise InputError(f"the chunk size must be at least 1, not {chunk_size}")
    # Python numbers would be weakly typed, and the second chunk would compile again.
    hparams, weights, state = jax.tree.map(
        lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), (job.hparams, job.weights, job.state)
    )
    scan = None
    for batch, indices, times in _prefetch(_batches(frames, job.prepare, chunk_size, skip)):
        compile_seconds = 0.0
        while True:
            if scan is None:
                start = time.perf_counter()
                lowered = scan_frames.lower(job.step, job.spec, hparams, weights, state, batch)
                scan = lowered.compile(job.compiler_options)
                compile_seconds += time.perf_counter() - start
            after, padded = scan(hparams, weights, state, batch)
            outputs = _first(padded, len(indices))
            if (larger := job.enlarge(state, outputs)) is None:
                break
            state, scan = larger, None
        state = after
        rows = job.tabulate(outputs)
        place = rows["frame"].to_numpy()
        rows["frame"] = indices[place]
        rows.insert(1, "time_s", times[place])
        yield Chunk(rows, indices, outputs, state, compile_seconds)


def _first(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[:count], jax.device_get(tree))


def _batches(
    frames: Iterable[SourceFrame],
    prepare: Callable[[np.ndarray], np.ndarray],
    size: int | None,
    skip: int,
) -> Iterator[tuple[Frame, np.ndarray, np.ndarray]]:
    pending: list[SourceFrame] = []
    done, start_time, fault = skip, np.nan, None
    try:
        for position, frame in enumerate(frames):
            if position == 0:
                start_time = frame.time
            if position < skip:
                continue
            # A copy, because a camera may hand over the same buffer every time.
            pending.append(frame._replace(image=np.array(prepare(frame.image))))
            size = size or min(_CHUNK_BYTES // pending[0].image.nbytes + 1, _MOST_CHUNK_FRAMES)
            if len(pending) == size:
                yield _stack(pending, size, done, start_time)
                pending, done = [], done + size
    except InputError as error:
        fault = error
    if pending and size:
        yield _stack(pending, size, done, start_time)
    if fault:
        raise fault


def _stack(
    frames: list[SourceFrame], size: int, first: int, start_time: float
) -> tuple[Frame, np.ndarray, np.ndarray]:
    padded = frames + frames[-1:] * (size - len(frames))
    images, indices, times = (np.stack(column) for column in zip(*padded, strict=True))
    place = np.arange(size, dtype=np.int32)
    fields = (images, first + place, (times - start_time).astype(np.float32), place < len(frames))
    return Frame(*jax.device_put(fields)), indices[: len(frames)], times[: len(frames)]


def _prefetch(items: Iterator[Any]) -> Iterator[Any]:
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = pool.submit(next, items, None)
            yield item
