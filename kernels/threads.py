"""A thread pool for `nogil` kernels that is safe under concurrent callers and after a fork."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any, Generic

import numpy as np

from .contract import Array, Item, Result

_MOST_THREADS = 1024  # threads start on demand, so this costs nothing until it is used
_SPELL_SECONDS = 0.1
_GRACE_SECONDS = 0.3  # after Ctrl-C. A task that takes longer is compiling, and ends by itself
_TAPER = 5 / 8, 2 / 8, 1 / 8  # the parts of a thread's share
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


def submit(work: Callable[[], None]) -> Future[None] | None:
    """None while the pool is dismissed or Python exits. The caller then does the work."""
    try:
        return _executor.submit(work)
    except RuntimeError as refusal:
        if "shutdown" not in str(refusal):
            raise
        return None


class PoolRun(Generic[Item, Result]):
    """Up to `threads` threads, of which the caller's is one, that work through one queue of items.

    An error or Ctrl-C drops the items that have not started, and waits for the others. Python hears no Ctrl-C inside
    a kernel, so for items that may be long, pass `stop`: the caller then only waits, and sets stop[0] for them to see.
    """

    def __init__(self, threads: int, stop: Array | None) -> None:
        self._threads, self._stop = threads, stop
        self._waiting: deque[tuple[int, Item]] = deque()
        self._helpers: list[Future[None]] = []
        self._failed = False

    def run(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results, in the order of `items`."""
        self._function, self._results = function, list[Any]([None] * (len(items) + 1))
        self._waiting.extend(enumerate(items))
        try:
            for _ in range(min(self._threads, len(items)) - (self._stop is None)):
                self._call_helper()
            if self._stop is not None:
                self._wait(cancel=False)
            self._work()
            self._wait(cancel=True)
        except BaseException as error:
            self._failed = True
            if self._stop is not None:
                self._stop[0] = 1
            started = [helper for helper in self._helpers if not helper.cancel()]
            wait(started, None if isinstance(error, Exception) else _GRACE_SECONDS)
            raise
        finally:
            # This object may outlive this call, in a cycle with the function or in a helper. Its arrays must not.
            results, self._results = self._results[:-1], [None] * len(self._results)
            del self._function
        return results

    def add(self, item: Item) -> None:
        """For an item under way that knows of an idle thread. The result is dropped."""
        self._waiting.append((-1, item))
        self._call_helper()

    def _call_helper(self) -> None:
        if helper := submit(self._work):
            self._helpers.append(helper)

    def _work(self) -> None:
        while not self._failed:
            try:
                position, item = self._waiting.popleft()
            except IndexError:
                return
            try:
                self._results[position] = self._function(item)
            except BaseException:
                self._failed = True
                raise

    def _wait(self, cancel: bool) -> None:
        """In short spells, since a signal that comes just before a wait, or to another thread, does not end it."""
        for helper in self._helpers:  # which grows only while one of them works
            if not (cancel and helper.cancel()):
                while not helper.done():
                    with suppress(TimeoutError):
                        helper.exception(_SPELL_SECONDS)
                helper.result()


def run(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, stop: Array | None = None
) -> list[Result]:
    """Map in order of `items`, with a PoolRun."""
    if stop is None and (threads == 1 or len(items) <= 1):
        return [function(item) for item in items]
    pool_run: PoolRun[Item, Result] = PoolRun(threads, stop)
    return pool_run.run(function, items)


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


def tapered(length: int, threads: int, least: int, most: int) -> list[slice]:
    """Cut range(length) into few slices, with short ones last, so that threads of uneven speed end together."""
    least = max(least, 1)
    threads = min(threads, length // least)
    if threads <= 1 or length > most * threads * len(_TAPER):
        return slices(length, most)
    share, ends = length / threads, [0.0]
    for part in _TAPER if share * _TAPER[-1] >= least else [1.0]:
        count = math.ceil(share * part / most)
        ends += [ends[-1] + share * part * (n + 1) / count for n in range(threads * count)]
    return [slice(start, stop) for start, stop in pairwise([*map(round, ends[:-1]), length]) if stop > start]
