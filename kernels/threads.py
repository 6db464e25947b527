"""A thread pool for `nogil` kernels that is safe under concurrent callers and after a fork."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, Generic

from .contract import Item, Result

_MOST_THREADS = 1024  # threads start on demand, so this costs nothing until it is used
_executor: ThreadPoolExecutor


def _make_executor() -> None:
    global _executor
    _executor = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="arraytree")


_make_executor()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_make_executor)


def run(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Map in order of `items`, on the caller's thread and up to `threads - 1` others.

    An error or Ctrl-C drops the items that have not started, and returns once no thread is at work.
    """
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            waiting.clear()

    helpers = [_executor.submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


class PerThread(Generic[Item]):
    """Working memory that a task borrows, so that only as many are made as tasks run at once."""

    def __init__(self, make: Callable[[], Item]) -> None:
        self._make = make
        self._idle: list[Item] = []
        self.made: list[Item] = []

    @contextmanager
    def borrow(self) -> Iterator[Item]:
        try:
            item = self._idle.pop()
        except IndexError:
            item = self._make()
            self.made.append(item)
        yield item
        self._idle.append(item)


def slices(length: int, step: int) -> list[slice]:
    """Cut range(length) into slices of `step`."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
