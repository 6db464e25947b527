"""The host's own time for a boosting round on a GPU."""

import statistics
import time
from importlib import import_module
from itertools import pairwise
from unittest import mock


def host_seconds(fit):
    """The median round of `fit()`, less its waits for the card."""
    bundle = import_module("arraytree.kernels.cuda.transfer").Bundle
    gradient_roots = import_module("arraytree.kernels.cuda.sample").GradientRoots
    fetch, roots, waited, ends = bundle.fetch, gradient_roots.roots, 0.0, []

    def wait(results):
        nonlocal waited
        started = time.perf_counter()
        fetched = fetch(results)
        waited += time.perf_counter() - started
        return fetched

    def start_round(*arguments):
        ends.append(time.perf_counter() - waited)
        return roots(*arguments)

    with mock.patch.object(bundle, "fetch", wait), mock.patch.object(gradient_roots, "roots", start_round):
        fit()
    return statistics.median(later - earlier for earlier, later in pairwise(ends))
