"""A standing team of threads for a booster's passes, which are too short to repay waking a thread for each.

The helpers wait for work inside a kernel, so a pass reaches them within a microsecond, and without the GIL. There is no
barrier. Each member claims items until none is left, and the leader waits only for items that were claimed, so a helper
that has no core, or that has left, delays nothing. A helper leaves once it has had no work for a few milliseconds.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import numpy as np

from .. import threads
from ..atomics import atomic_add, atomic_load, atomic_swap, claim_item, wait_turn
from ..contract import Array
from ..jit import inline, kernel
from ..linking import Bound, bind, stage
from .records import Tuning

LINE_WORDS = 8  # of a cache line, which words that different threads write must not share
ITEMS, TASK, DISMISSED, DONE, PRESENT = 0, 1, 2, LINE_WORDS, 2 * LINE_WORDS  # the words of a team's state
IDLE_TURNS = 5_000
PASS_ITEMS, LONGEST_ITEM = 16, 8  # for each member; and in units of Tuning.pass_rows
LONG_PASS = (
    1 << 24
)  # passing over this many gradients keeps the leader from hearing Ctrl-C for a few tenths of a second


@stage
def team_task(bound: Bound, item: int, member: int) -> None:
    """Every task is a stage with these parameters. No two threads have the same number as a `member` at once."""


@inline
def work_through(state: Array, stop: Array, member: int) -> int:
    """Returns how many items this member has had."""
    done = 0
    while True:
        item = claim_item(state, ITEMS, member == 0)
        if item < 0:
            break
        if not stop[0]:
            team_task(state[TASK], item, member)
        done += 1
    if done:
        atomic_add(state, DONE, done)
    return done


@kernel
def lead(state: Array, stop: Array, task: int, items: int) -> None:
    state[TASK], state[DONE] = task, 0
    atomic_swap(state, ITEMS, items)
    work_through(state, stop, 0)
    turns = 0
    while atomic_load(state, DONE) < items and not atomic_load(state, DISMISSED):
        turns = wait_turn(turns)


@kernel
def serve(state: Array, stop: Array, member: int) -> None:
    turns = 0
    while turns < IDLE_TURNS and not atomic_load(state, DISMISSED):
        turns = 0 if work_through(state, stop, member) else wait_turn(turns)
    atomic_swap(state, PRESENT + member, 0)


@kernel
def in_order(task: Bound, items: int) -> None:
    for item in range(items):
        team_task(task, item, 0)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Team:
    """One thread at a time may lead it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.stop = threads.new_stop()  # once it is set, tasks end early, and their results are of no use
        self._state = np.zeros(PRESENT + size, np.int64)
        self._helpers: dict[int, Future[None]] = {}

    def run(self, task: Callable[..., None], record: tuple[Any, ...], items: int, long: bool) -> None:
        """Call the task for each item. If that may take `long`, another thread leads, so that this one hears Ctrl-C."""
        self.run_bound(bind(task, record), record, items, long)

    def run_bound(self, task: Bound, record: object, items: int, long: bool) -> None:
        """The `record` owns the task's memory, which must outlast an interrupted call."""
        for member in range(1, min(self.size, items)):
            if not self._state[PRESENT + member]:
                self._call_helper(member)
        if long:
            threads.run(partial(self._lead, task, items), [record], 1, self.stop)
        else:
            self._lead(task, items, record)

    def run_alone(self, task: Bound, items: int) -> None:
        """On this thread, and in order."""
        in_order(task, items)

    def _call_helper(self, member: int) -> None:
        self._state[PRESENT + member] = 1
        if helper := threads.submit(partial(self._serve, member)):
            self._helpers[member] = helper

    def _serve(self, member: int) -> None:
        try:
            serve(self._state, self.stop, member)
        except BaseException:
            self._abandon()
            raise

    def _lead(self, task: Bound, items: int, _record: object) -> None:
        try:
            lead(self._state, self.stop, task.ctypes.data, items)
        except Exception:
            self._abandon()
            raise
        finally:
            if self._state[DISMISSED]:  # a task has failed, and the helpers may still be in others
                for helper in wait(self._helpers.values()).done:
                    helper.result()

    def _abandon(self) -> None:
        self.stop[0] = self._state[DISMISSED] = 1

    def dismiss(self) -> None:
        """Let the helpers leave at once. The team must not be used again."""
        self._state[DISMISSED] = 1


def pass_rows(rows: int, team: Team, tuning: Tuning) -> int:
    """The rows of one item of a pass over so many: enough items to even out, and none that is long."""
    return tuning.pass_rows * min(max(1, rows // (PASS_ITEMS * team.size * tuning.pass_rows)), LONGEST_ITEM)
