"""A data set's sequences at once: over every device, and as the lanes of one program on each.

Each sequence keeps a thread, a folder and checkpoints of its own. Only their calls of the compiled
scan are gathered.
"""

import collections
import concurrent.futures
import contextlib
import itertools
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from trackjax.interface import Runtime
from trackjax.io.threads import cores
from trackjax.runner import hosts, steps
from trackjax.runner.steps import Given, Program

Item = TypeVar("Item")
Result = TypeVar("Result")

_here = threading.local()


class Convoy:
    """Sequences that start together and keep in step, so that a frame's index has no lanes."""

    def __init__(self, members: int, width: int) -> None:
        self._members, self._width = members, width
        self._lock = threading.Lock()
        self._waiting: list[tuple[Any, Given, tuple, concurrent.futures.Future[Any]]] = []
        self._programs: dict[Any, Program] = {}

    def scan(self, step: Any, given: Given, state: Any, frames: Any, count: Any) -> Any:
        """As `steps.in_turn`, and the seconds spent compiling. It waits for the other members."""
        result = concurrent.futures.Future[Any]()
        with self._lock:
            self._waiting.append((step, given, (state, frames, count), result))
            self._run_if_gathered()
        return result.result()

    def leave(self) -> None:
        with self._lock:
            self._members -= 1
            self._run_if_gathered()

    def _run_if_gathered(self) -> None:
        if len(self._waiting) < self._members:
            return
        # Sequences of other shapes, or resumed from other frames, take their turns apart.
        alike = collections.defaultdict(list)
        for request in self._waiting:
            step, given, own, _ = request
            shapes = tuple(map(np.shape, jax.tree.leaves(own)))
            alike[(step, given.spec, shapes), int(np.asarray(own[1].index)[0])].append(request)
        self._waiting = []
        for (program, _), requests in alike.items():
            self._run(program, requests)

    def _run(self, key: Any, requests: list[Any]) -> None:
        # The longest is first, since it lends the others its indices. Spare lanes repeat it.
        requests.sort(key=lambda request: -request[2][2])
        step, given, first, _ = requests[0]
        lanes = [own for _, _, own, _ in requests] + [first] * (self._width - len(requests))
        program = self._programs.setdefault(key, Program(steps.in_lanes, step, given))
        try:
            results, seconds = program(lanes), program.take_seconds()
        except Exception as error:
            for *_, future in requests:
                future.set_exception(error)
        else:
            for (*_, future), result in zip(requests, results, strict=False):
                future.set_result((*result, seconds))


def current() -> Convoy | None:
    """The convoy of the sequence that this thread runs, if it is in one."""
    return getattr(_here, "convoy", None)


def leave() -> None:
    """Tells this thread's convoy, if it has one, not to wait for it any more."""
    if convoy := current():
        _here.convoy = None
        convoy.leave()


@contextlib.contextmanager
def spread(
    run: Callable[[Item], Result], sequences: Sequence[Item], runtime: Runtime
) -> Iterator[Iterator[Result]]:
    """The results of `run` on each sequence, in order. Leaving drops those that have not begun."""
    devices = jax.local_devices()
    width = 1 if hosts.on_a_cpu() or len(sequences) == 1 else runtime.lanes
    each = 1 if width > 1 else min(runtime.at_once, cores())
    if min(each * len(devices) * width, len(sequences)) <= 1:
        yield map(run, sequences)
        return
    free = queue.SimpleQueue[Any]()
    for device in devices * each:
        free.put(device)

    def run_member(sequence: Item, device: Any, convoy: Convoy | None) -> Result:
        _here.convoy = convoy
        try:
            with jax.default_device(device):
                return run(sequence)
        finally:
            leave()

    def run_group(group: Sequence[Item]) -> list[Result]:
        device, convoy = free.get(), Convoy(len(group), width) if width > 1 else None
        try:
            with concurrent.futures.ThreadPoolExecutor(len(group)) as members:
                return list(members.map(lambda one: run_member(one, device, convoy), group))
        finally:
            free.put(device)

    size = min(width, -(-len(sequences) // len(devices)))
    groups = [sequences[start : start + size] for start in range(0, len(sequences), size)]
    pool = concurrent.futures.ThreadPoolExecutor(free.qsize())
    try:
        yield itertools.chain.from_iterable(pool.map(run_group, groups))
    finally:
        pool.shutdown(cancel_futures=True)
