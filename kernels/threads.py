"""A thread pool for `nogil` kernels that is safe under concurrent callers and after a fork."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, Generic

import numpy as np

from .contract import Array, Item, Result

_MOST_THREADS = 1024  # threads start on demand, so this costs nothing until it is used
_SPELL_SECONDS = 0.1
_GRACE_SECONDS = 0.3  # after Ctrl-C. A task that takes longer is compiling, and ends by itself
_executor: ThreadPoolExecutor


def _make_executor() -> None:
    global _executor
    _executor = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="arraytree")


_make_executor()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_make_executor)


def dismiss() -> None:
    """Let every thread end once it is idle. Later work starts new ones."""
    old = _executor
    _make_executor()
    old.shutdown(wait=False)


def _wait_for(helpers: list[Future[None]]) -> None:
    """In short spells, since a signal that comes just before a wait, or to another thread, does not end it."""
    while not all(helper.done() for helper in helpers):
        wait(helpers, _SPELL_SECONDS)


def run(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, stop: Array | None = None
) -> list[Result]:
    """Map in order of `items`, on up to `threads` threads, of which the caller's is one.

    An error or Ctrl-C drops the items that have not started, and waits for the others. Python hears no Ctrl-C inside
    a kernel, so for items that may be long, pass `stop`: the caller then only waits, and sets stop[0] for them to see.
    """
    if stop is None and (threads == 1 or len(items) <= 1):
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

    helpers = []
    try:
        try:
            for _ in range(min(threads, len(items)) - (stop is None)):
                helpers.append(_executor.submit(work))
        except RuntimeError as refusal:  # while the pool is dismissed or Python exits, the caller does the work
            if "shutdown" not in str(refusal):
                raise
        if stop is not None:
            _wait_for(helpers)
        work()
        started = [helper for helper in helpers if not helper.cancel()]
        _wait_for(started)
    except BaseException as error:
        waiting.clear()
        if stop is not None:
            stop[0] = 1
        wait([h for h in helpers if not h.cancel()], None if isinstance(error, Exception) else _GRACE_SECONDS)
        raise
    for helper in started:
        helper.result()
    return results


def new_stop() -> Array:
    return np.zeros(1, np.uint8)


def interruptibly(function: Callable[[Array], Result]) -> Result:
    """Make one long call, which is given the `stop` of `run`."""
    stop = new_stop()
    return run(function, [stop], 1, stop)[0]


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
