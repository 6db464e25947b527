"""When each kernel of a fit ran, and how many ran at once."""

import contextlib
import sys
import time
from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np
from numba.core.dispatcher import Dispatcher

from arraytree.kernels.objectives import OBJECTIVES


class Call(NamedTuple):
    name: str
    start: float
    stop: float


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
            totals[call.name] += call.stop - call.start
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
    return [*found, (np, "sort")]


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

    with contextlib.ExitStack() as stack:
        for module, name in _kernels():
            stack.enter_context(mock.patch.object(module, name, timed(name, getattr(module, name))))
        objectives = {
            name: own._replace(update_gradients=timed("update_gradients", own.update_gradients))
            for name, own in OBJECTIVES.items()
        }
        stack.enter_context(mock.patch.dict(OBJECTIVES, objectives))
        start = time.perf_counter()
        work()
        stop = time.perf_counter()
    return Timeline([Call(*call) for call in calls], start, stop)
