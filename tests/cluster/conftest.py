"""Real worker processes on the loopback address."""

import time
from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster


def held(dask_worker):
    return len(dask_worker.data) + len(dask_worker.state.actors)


def assert_nothing_is_left(client):
    deadline = time.monotonic() + 20
    while any(left := client.run(held).values()) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(left)


@contextmanager
def connected(workers, **options):
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with LocalCluster(n_workers=workers, **settings | options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="package")
def three_workers():
    with connected(3, memory_limit="4GB") as client:
        yield client


@pytest.fixture
def client(three_workers):
    """No test may leave anything on its workers."""
    three_workers.wait_for_workers(3, timeout=60)
    yield three_workers
    assert_nothing_is_left(three_workers)


@pytest.fixture
def use_workers(client, monkeypatch):
    """Makes fits see only the first few workers. The others still hold partitions."""
    every = client.nthreads

    def use(count):
        monkeypatch.setattr(client, "nthreads", lambda: dict(sorted(every().items())[:count]))

    return use
