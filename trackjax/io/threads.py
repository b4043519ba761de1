"""Iterators whose work is done on other threads, a bounded way ahead, and comes back in order."""

import collections
import concurrent.futures
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")
FEW_CORES = 2
"""On so few, handing frames from thread to thread costs more than it saves, beside a tracker."""


def cores() -> int:
    """Those that this process may use."""
    return cv2.getNumberOfCPUs()


def ahead(items: Iterator[Item], depth: int = 2) -> Iterator[Item]:
    """The same items, none of which may be None, drawn on a thread of their own."""
    pool = concurrent.futures.ThreadPoolExecutor(1)
    try:
        upcoming = collections.deque(pool.submit(next, items, None) for _ in range(depth))
        while (item := upcoming.popleft().result()) is not None:
            upcoming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(
    function: Callable[[Item], Result], items: Iterable[Item], most: int = 8
) -> Iterator[Result]:
    """`map`, on a thread for each core up to `most`. An error comes after the results before it."""
    if (workers := min(cores(), most)) <= 1:
        yield from map(function, items)
        return
    pool, remaining = concurrent.futures.ThreadPoolExecutor(workers), iter(items)
    started = collections.deque[concurrent.futures.Future[Result]]()
    try:
        while True:
            try:
                item = next(remaining)
            except StopIteration:
                break
            except Exception as error:
                started.append(concurrent.futures.Future())
                started[-1].set_exception(error)
                break
            started.append(pool.submit(function, item))
            if len(started) > workers:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
