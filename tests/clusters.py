"""Real worker processes on the loopback address, and tables for them. Workers import this too."""

import time
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from cuda_emulator import emulated_card
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from samples import mixed, target_for

# Workers fork from one server, since importing takes a fresh process seconds. With Dask's usual watch on itself, an
# idle cluster of three takes a fifth of a core.
THRIFTY = {
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "5s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "1s",
}


def held(dask_worker):
    return len(dask_worker.data) + len(dask_worker.state.actors)


def assert_nothing_is_left(client, workers=None):
    deadline = time.monotonic() + 60
    while any(left := client.run(held, workers=workers).values()) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(left)


@contextmanager
def connected(workers, **options):
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "scheduler_port": 0}
    # Without a dashboard the scheduler still serves HTTP, by default on a port that all clusters want.
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with dask.config.set(THRIFTY):
        get_mp_context().set_forkserver_preload(["arraytree.cluster.backend", "dask.array", "dask.dataframe", "pytest"])
        with LocalCluster(n_workers=workers, **settings | options) as cluster, Client(cluster) as client:
            yield client


def cut(table, cuts=(0.1, 0.1, 0.45, 0.46)):
    """Uneven partitions, one of them empty."""
    offsets = [0, *(int(fraction * len(table)) for fraction in cuts), len(table)]
    if isinstance(table, np.ndarray):
        return da.from_array(table, (tuple(np.diff(offsets).tolist()), *[2] * (table.ndim - 1)))
    return dd.from_delayed(
        [dask.delayed(table.iloc[a:b]) for a, b in pairwise(offsets)], table.iloc[:0], verify_meta=False
    )


def sorted_problem(kind, rows=400):
    """So that most partitions lack a class, and some a category."""
    X, score = mixed(rows)
    order = np.argsort(score)
    return X.iloc[order], target_for(kind, score)[order]


_cards = ExitStack()


def plug_in_a_card():
    """In this worker, until `unplug`."""
    _cards.card = _cards.enter_context(emulated_card())


def unplug():
    """Returns the kernels that were launched, and the memory that the card still holds."""
    _cards.close()
    return set(_cards.card.amounts("launch")), _cards.card.reserved


def fail(error, _):
    raise error
