"""The scan: frames are decoded, observed and tracked a batch at a time, each stage on its threads.

Only `update` must take the frames in turn. Those between two key frames share a view, so they are
one batch on an accelerator, and on a CPU each goes to whichever core is free.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trackjax.errors import InputError, Unworkable
from trackjax.frame import Frame
from trackjax.interface import Calibration, KeyFrames, Tracker, with_view
from trackjax.io.frames import FrameSource, SourceFrame, resize
from trackjax.io.threads import ahead, in_parallel
from trackjax.output import Output
from trackjax.runner import convoy, hosts, steps
from trackjax.runner.convoy import Convoy
from trackjax.runner.setup import Setup
from trackjax.runner.steps import Given, Program

_BATCH_BYTES, _CHUNK_BYTES = 8 << 20, 24 << 20
"""Short batches are joined into chunks, since the host pays for each chunk."""
_MOST_BATCH_FRAMES, _MOST_CHUNK_FRAMES = 64, 400
_BATCHES_TO_JOIN = 8
"""So many may wait, or the scan would stop whenever a joined chunk is measured."""
_FRAMES_AHEAD = 8
_FIRST_BATCH_FRAMES = 2
"""Batches start this short and double, so that no thread waits long for its first."""

Keep = Callable[[SourceFrame, np.ndarray], Any]
"""Gives what is to come back with a frame's outputs, from the frame and its resized image."""
Prepared = tuple[tuple[int, float, Any], Frame]
"""A frame's number and time in the source, what is kept of it, and the tracker's view of it."""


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
    """Frames, or what `observe` made of them, padded to one length: stacked, or in a list."""
    indices: np.ndarray
    times: np.ndarray
    kept: tuple[Any, ...]
    last: int
    """The `Frame.index` of the last."""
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

    def shrink(frame: SourceFrame) -> tuple[SourceFrame, np.ndarray, np.ndarray]:
        small = resize(frame.image, calibration.scale)
        return frame, small, calibration.prepare(small)

    # A live frame must not wait for the next.
    each: Any = in_parallel if source.rereadable and hosts.has_spare_cores() else map
    resized = each(shrink, remaining)
    if source.rereadable and calibration.extras:  # making those would hold up the decoder
        resized = ahead(resized, _FRAMES_AHEAD)
    index = None
    for index, (frame, small, image) in enumerate(resized):
        if index == 0:
            start_time = frame.time
        stamp = frame.index, frame.time, keep(frame, small) if keep else None
        yield stamp, _wrap(calibration, frame._replace(image=image), index, start_time)
    if index is None:
        raise Unworkable(
            f"calibration used all {calibration.warm_up} frames, and left none to track"
        )


def prepare(calibration: Calibration, frame: SourceFrame, index: int, start_time: float) -> Frame:
    """A source's frame as the tracker is to see it."""
    image = calibration.prepare(resize(frame.image, calibration.scale))
    return _wrap(calibration, frame._replace(image=image), index, start_time)


def _wrap(calibration: Calibration, frame: SourceFrame, index: int, start_time: float) -> Frame:
    stamps: Any = frame.image, np.int32(index), np.float32(frame.time - start_time), np.True_
    extras = calibration.extras(frame.index) if calibration.extras else None
    return Frame(*stamps)._replace(extras=extras)


def first_state(setup: Setup, calibration: Calibration, frame: Frame) -> tuple[Any, float]:
    """The state from `init`, and the seconds that went on compiling it."""
    hparams, weights = as_arrays((setup.hparams, calibration.weights))
    given = Given(calibration.spec, hparams, weights, setup.tracker.runtime.compiler_options)
    init = Program(steps.seeded, setup.tracker.init, given)
    state = init(np.uint32(setup.options.seed % 2**32), *as_arrays((frame, calibration.start)))
    return as_arrays(state), init.take_seconds()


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
    if isinstance(device := jax.config.values["jax_default_device"], jax.Device):
        # Once, or each call would copy them there.
        hparams, weights, state = jax.device_put((hparams, weights, state), device)
    given = Given(spec, hparams, weights, tracker.runtime.compiler_options, most_bytes)
    frames, observe = iter(frames), tracker.observe
    if (first := next(frames, None)) is None:
        return
    frames, view = itertools.chain([first], frames), getattr(state, "view", None)
    size = chunk_size or min(_BATCH_BYTES // first[1].image.nbytes + 1, _MOST_BATCH_FRAMES)
    keyed = observe if isinstance(observe, KeyFrames) and observe.serves(first[1]) else None
    interval = keyed.interval if keyed else None
    groups = _groups(frames, size, chunk_size or _FIRST_BATCH_FRAMES, interval)
    # A live run must not lag.
    hurry: Any = iter if chunk_size == 1 else _ahead
    if keyed:
        length = min(size, keyed.interval)
        if hosts.on_a_cpu():
            batches = hurry(_looked_apart(keyed, given, view, _ahead(groups), length))
        else:
            batches = hurry(_looked_together(keyed, given, view, _ahead(_stacked(groups, length))))
    else:
        batches = _ahead(_stacked(groups, size))
        if observe:
            batches = hurry(_observed(Program(steps.in_turn, observe, given), view, batches))
    state = with_view(state, None) if observe else state
    chunks = _updated(tracker, given, state, batches, None if observe else convoy.current())
    # Several processes must all come to their exchanges in one order.
    if jax.process_count() == 1 and chunk_size != 1:
        chunks = _ahead(chunks, _BATCHES_TO_JOIN if keyed else 2)
    chunks = map(_fetched, chunks)
    if keyed:
        chunks = _joined(chunks, chunk_size or _MOST_CHUNK_FRAMES, first[1].image.nbytes)
    yield from chunks
    convoy.leave()  # so that the others do not wait while this one writes its results


def as_arrays(tree: Any) -> Any:
    """Python numbers are weakly typed, so a step that was given them would compile again."""

    def convert(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array):
            return jnp.asarray(leaf, leaf.dtype) if jax.typeof(leaf).weak_type else leaf
        return jax.device_put(np.asarray(leaf, jnp.result_type(leaf)))  # which compiles nothing

    return jax.tree.map(convert, tree)


def _ahead(items: Iterator[Any], depth: int = 2) -> Iterator[Any]:
    """On another thread, which works on the same device as this one."""
    device = jax.config.values["jax_default_device"]

    def draw() -> Any:
        with jax.default_device(device):
            return next(items, None)

    return ahead(iter(draw, None), depth)


def _groups(
    frames: Iterator[Prepared], size: int, wanted: int, interval: int | None
) -> Iterator[list[Prepared]]:
    """Lists that start `wanted` long and double up to `size`. A key frame ends its list."""
    pending: list[Prepared] = []
    try:
        for stamp, frame in frames:
            pending.append((stamp, frame))
            if len(pending) == min(wanted, size) or (interval and frame.index % interval == 0):
                yield pending
                pending, wanted = [], min(2 * wanted, size)
    except InputError:
        if pending:
            yield pending
        raise
    if pending:
        yield pending


def _as_batch(group: list[Prepared], inputs: Any) -> _Batch:
    indices, times, kept = zip(*(stamp for stamp, _ in group), strict=True)
    return _Batch(inputs, np.array(indices), np.array(times), kept, int(group[-1][1].index))


def _stacked(groups: Iterator[list[Prepared]], length: int) -> Iterator[_Batch]:
    def padded(*parts: Any) -> np.ndarray:
        stacked = np.zeros((length, *np.shape(parts[0])), jnp.result_type(parts[0]))
        np.stack(parts, out=stacked[: len(parts)])
        return stacked

    for group in groups:
        frames = (frame for _, frame in group)
        yield _as_batch(group, jax.device_put(jax.tree.map(padded, *frames)))


def _observed(observe: Program, view: Any, batches: Iterator[_Batch]) -> Iterator[_Batch]:
    """For an `observe` whose view may change in any frame."""
    for batch in batches:
        count = np.int32(len(batch.indices))
        view, evidence = jax.block_until_ready(observe(view, batch.inputs, count))
        yield batch._replace(inputs=evidence, view=view, compile_seconds=observe.take_seconds())


def _looked_apart(
    keyed: KeyFrames, given: Given, view: Any, groups: Iterator[list[Prepared]], length: int
) -> Iterator[_Batch]:
    """Each frame is a call of its own. Calls return at once, and JAX shares them among cores."""
    look, learn = (Program(steps.once, stage, given) for stage in (keyed.look, keyed.learn))
    for group in groups:
        *others, (_, last) = group
        earlier, evidence = view, look(view, last)  # first, since the next group may wait for it
        if last.index % keyed.interval == 0:
            view = learn(view, evidence)
        inputs = [look(earlier, frame) for _, frame in others] + [evidence] * (length - len(others))
        seconds = look.take_seconds() + learn.take_seconds()
        yield _as_batch(group, inputs)._replace(view=view, compile_seconds=seconds)


def _looked_together(
    keyed: KeyFrames, given: Given, view: Any, batches: Iterator[_Batch]
) -> Iterator[_Batch]:
    look = Program(steps.together, keyed.look, given)
    learn = Program(steps.at_place, keyed.learn, given)
    for batch in batches:
        evidence = look(view, batch.inputs)
        if batch.last % keyed.interval == 0:
            view = learn(view, evidence, np.int32(len(batch.indices) - 1))
        seconds = look.take_seconds() + learn.take_seconds()
        yield batch._replace(inputs=evidence, view=view, compile_seconds=seconds)


def _updated(
    tracker: Tracker, given: Given, state: Any, batches: Iterator[_Batch], company: Convoy | None
) -> Iterator[Chunk]:
    """Chunks whose outputs are still padded, and on the device."""
    update = None
    for batch in batches:
        seconds, count = batch.compile_seconds, len(batch.indices)
        form = steps.listed if type(batch.inputs) is list else steps.in_turn
        while True:
            update = update or Program(form, tracker.update, given)
            own = state, batch.inputs, np.int32(count)
            if company:
                after, outputs, compiling = company.scan(tracker.update, given, *own)
            else:
                (after, outputs), compiling = update(*own), update.take_seconds()
            seconds += compiling
            if not (tracker.enlarge and np.any(np.atleast_1d(hosts.fetch(outputs.full))[:count])):
                break
            state, update = tracker.enlarge(state), None
        state = jax.block_until_ready(after)
        whole = with_view(state, batch.view) if tracker.observe else state
        yield Chunk(batch.indices, batch.times, outputs, whole, seconds, batch.kept)


def _fetched(chunk: Chunk) -> Chunk:
    unpad = operator.itemgetter(slice(len(chunk.indices)))
    return chunk._replace(outputs=jax.tree.map(unpad, hosts.fetch(chunk.outputs)))


def _joined(chunks: Iterator[Chunk], most: int, image_bytes: int) -> Iterator[Chunk]:
    """Chunks that are joined until they have the `most` frames or bytes, or the slots grow."""
    held: list[Chunk] = []
    try:
        for chunk in chunks:
            if held and chunk.outputs.box.shape[1:] != held[0].outputs.box.shape[1:]:
                yield _join(held)
                held = []
            held.append(chunk)
            size = sum(leaf[0].nbytes for leaf in jax.tree.leaves(chunk.outputs))
            size += 0 if chunk.kept[0] is None else image_bytes
            if sum(len(each.indices) for each in held) >= min(most, _CHUNK_BYTES / size):
                yield _join(held)
                held = []
            else:  # only the last state is wanted
                held[-2:-1] = [each._replace(state=None) for each in held[-2:-1]]
    except InputError:
        if held:
            yield _join(held)
        raise
    if held:
        yield _join(held)


def _join(chunks: list[Chunk]) -> Chunk:
    stacked = ((each.indices, each.times, each.outputs) for each in chunks)
    indices, times, outputs = jax.tree.map(lambda *parts: np.concatenate(parts), *stacked)
    seconds = sum(each.compile_seconds for each in chunks)
    kept = tuple(itertools.chain.from_iterable(each.kept for each in chunks))
    return Chunk(indices, times, outputs, chunks[-1].state, seconds, kept)
