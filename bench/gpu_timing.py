"""The host's own time for a boosting round on a GPU."""

import statistics
import time
from contextlib import ExitStack
from importlib import import_module
from itertools import pairwise
from unittest import mock


def host_seconds(fit, emulated):
    """The median round of `fit()`, less its waits for the card.

    The emulator runs a kernel within its launch. There the launches are left out too, and so is CuPy's time for them.
    """
    modules = {name: import_module(f"arraytree.kernels.cuda.{name}") for name in ("launch", "sample", "transfer")}
    waits = [(modules["transfer"].Bundle, "fetch"), *[(modules["launch"].Launch, "__call__")] * emulated]
    waited, ends = 0.0, []
    roots = modules["sample"].GradientRoots.roots

    def left_out(method):
        def timed(*arguments):
            nonlocal waited
            started = time.perf_counter()
            result = method(*arguments)
            waited += time.perf_counter() - started
            return result

        return timed

    def start_round(*arguments):
        ends.append(time.perf_counter() - waited)
        return roots(*arguments)

    with ExitStack() as stack:
        for owner, name in waits:
            stack.enter_context(mock.patch.object(owner, name, left_out(getattr(owner, name))))
        stack.enter_context(mock.patch.object(modules["sample"].GradientRoots, "roots", start_round))
        fit()
    return statistics.median(later - earlier for earlier, later in pairwise(ends))
