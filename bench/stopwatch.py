"""When each kernel of a fit ran, and how many ran at once."""

import contextlib
import sys
import time
from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np
from numba.core.dispatcher import Dispatcher

from arraytree.kernels.cpu.team import Team

WAITING = ("lead", "serve")  # the kernels in which a team's members do its tasks, or wait for one


class Call(NamedTuple):
    name: str
    start: float
    stop: float
    items: int = 0  # of a team's task, which is named after its record
    threads: int = 1


class Timeline(NamedTuple):
    calls: list[Call]
    start: float
    stop: float

    @property
    def seconds(self):
        return self.stop - self.start

    def seconds_by_name(self):
        """Added up over the threads."""
        totals = Counter()
        for call in self.calls:
            totals[call.name] += (call.stop - call.start) * call.threads
        return totals

    def share_with(self, count):
        """Of the whole time, the share in which just so many kernels ran."""
        events = sorted(event for call in self.calls for event in ((call.start, 1), (call.stop, -1)))
        times, changes = np.array([(self.start, 0), *events, (self.stop, 0)]).T
        return np.diff(times)[np.cumsum(changes)[:-1] == count].sum() / self.seconds


def _kernels():
    """Each module's names for kernels. numpy's sort, which runs on our threads without the GIL, counts as one."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("arraytree.")]
    found = [(module, name) for module in modules for name, own in vars(module).items() if isinstance(own, Dispatcher)]
    return [*((module, name) for module, name in found if name not in WAITING), (np, "sort")]


def watch(work):
    """The Timeline of `work()`. Its kernels must be compiled already, since they cannot call the timed ones."""
    calls = []

    def timed(name, function):
        def call(*arguments, **options):
            start = time.perf_counter()
            result = function(*arguments, **options)
            calls.append((name, start, time.perf_counter()))
            return result

        return call

    run_bound = Team.run_bound

    def timed_task(team, task, record, items, long):
        start = time.perf_counter()
        run_bound(team, task, record, items, long)
        calls.append((type(record).__name__, start, time.perf_counter(), items, team.size))

    with contextlib.ExitStack() as stack:
        for module, name in _kernels():
            stack.enter_context(mock.patch.object(module, name, timed(name, getattr(module, name))))
        stack.enter_context(mock.patch.object(Team, "run_bound", timed_task))
        start = time.perf_counter()
        work()
        stop = time.perf_counter()
    return Timeline([Call(*call) for call in calls], start, stop)
