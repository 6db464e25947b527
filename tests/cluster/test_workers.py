"""Workers that have a GPU, too little memory or another version, or that die."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time

import dask
import dask.array as da
import pyarrow as pa
import pytest
from clusters import assert_nothing_is_left, connected, cut, fail, plug_in_a_card, sorted_problem, unplug
from samples import BOOSTERS, FORESTS, TREES, model_bytes, numeric, small
from sklearn.base import clone

from arraytree import C45Classifier
from arraytree.cluster import actor_group, backend, partitions
from arraytree.estimators import base
from arraytree.io import stream

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def with_cards(client, count):
    """Yields a list that gets what `unplug` says of each."""
    workers, found = sorted(client.nthreads())[-count:], []
    client.run(plug_in_a_card, workers=workers)
    try:
        yield found
    finally:
        found += client.run(unplug, workers=workers).values()


@pytest.mark.parametrize(
    "model",
    [
        small(TREES[1], max_depth=6),
        small(FORESTS[0], 2, max_depth=4, max_features=1, class_weight="balanced_subsample"),
        small(BOOSTERS[0], 2, max_depth=3, subsample=0.8, colsample_bytree=0.7, early_stopping=True),
        small(BOOSTERS[1], 2, max_depth=4, min_samples_leaf=1),
    ],
    ids=range(4),
)
def test_cpu_and_gpu_workers_share_the_rows(client, same, by_rows, monkeypatch, model):
    monkeypatch.setattr(base, "fit_repays_a_gpu", lambda *_: True)
    X, y = sorted_problem(type(model), 150)
    if y.dtype.kind == "f":
        y[-1] = 1e15  # so that nodes are requantised
    with with_cards(client, 2) as found:
        assert same(model.set_params(max_bins=20), X, y).device_ == "dask: cpu, cuda:0"
    assert [({"build_histograms", "partition_chunks"} <= kernels, held) for kernels, held in found] == [(True, 0)] * 2


@pytest.mark.parametrize("model", [small(FORESTS[1], 3, max_depth=3), small(C45Classifier)], ids=range(2))
def test_gpu_workers_grow_whole_trees(client, same, model):
    with with_cards(client, 3) as found:
        same(model.set_params(max_bins=20, device="cuda"), *sorted_problem(type(model), 100))
    assert any("evaluate_splits" in kernels for kernels, _ in found)


def test_a_worker_without_the_gpu_that_was_asked_for_says_so(client):
    with pytest.raises(ValueError, match="device='cuda:99' cannot be used"):
        TREES[1](device="cuda:99").fit(*map(cut, numeric(20)))


@pytest.fixture
def methods(monkeypatch):
    """The calls that go to the workers."""
    called, enqueue = [], actor_group.ActorProxy.enqueue
    monkeypatch.setattr(
        actor_group.ActorProxy, "enqueue", lambda self, name, *rest: (called.append(name), enqueue(self, name, *rest))
    )
    return called


def test_the_choice_between_trees_and_rows_follows_the_workers_memory(client, same, methods, monkeypatch):
    X, y = numeric(9_000)
    for model, memory, by_trees in (
        (small(FORESTS[1], 2, max_depth=12), 4e9, True),
        (small(TREES[1], max_bins=255), 4e9, True),
        (small(TREES[1], max_bins=255, max_depth=12), 4e9, False),
        (small(FORESTS[1], 2, max_depth=12), 4e5, False),
        (small(FORESTS[1], 2, max_leaf_nodes=50), 4e5, False),
    ):
        methods.clear()
        monkeypatch.setattr(backend, "MEMORY_FRACTION", memory / 4e9)
        same(model, X, y)
        assert ("grow" in methods, "shard.level_stats" in methods) == (by_trees, not by_trees)
    with pytest.raises(MemoryError, match=r"fit on no single worker.* set max_depth to 12 or max_leaf_nodes to 4,096"):
        small(FORESTS[1]).fit(cut(X), y)
    with pytest.raises(MemoryError, match="categorical_split='subset', no min_impurity_split"):
        TREES[1](max_depth=3, min_impurity_split=0.1).fit(cut(X), y)
    monkeypatch.setattr(backend, "MEMORY_FRACTION", 1e-6)
    with pytest.raises(MemoryError, match=r"3,000 rows of 5 columns are too many .* add workers"):
        small(BOOSTERS[1]).fit(cut(X), y)


def test_a_worker_of_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr(backend, "FINGERPRINT", "other")
    with pytest.raises(ValueError, match="another version of arraytree"):
        TREES[1]().fit(*map(cut, numeric(20)))


def test_without_a_client_an_array_is_computed_and_a_frame_is_refused():
    code = """
import arraytree, dask.array as da, dask.dataframe as dd
X = da.arange(9, chunks=4)[:, None]
model = arraytree.DecisionTreeRegressor().fit(X, X[:, 0])
print(model.device_, model.score(X, X[:, 0]), model.predict(X).compute()[-1])
model.fit(dd.from_dask_array(X), X[:, 0])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, "no distributed.Client; start one" in done.stderr) == ("cpu 1.0 8.0\n", True)


def test_ctrl_c_leaves_nothing_on_the_workers(client, monkeypatch):
    await_reply = actor_group.ActorProxy.await_reply

    def interrupted(proxy, pending):
        if proxy.requests == 3:
            raise KeyboardInterrupt
        return await_reply(proxy, pending)

    monkeypatch.setattr(actor_group.ActorProxy, "await_reply", interrupted)
    with pytest.raises(KeyboardInterrupt) as kept:
        small(BOOSTERS[1]).fit(*map(cut, numeric(200)))
    assert_nothing_is_left(client)
    assert kept.traceback  # which refers to the futures


@pytest.fixture
def own_client():
    """So that no other test depends on a killed worker's return."""
    with connected(2) as client:
        yield client


@pytest.fixture
def kill_at(own_client, monkeypatch):
    """Kills a worker's process at the given call of a method. Returns the list of the calls' arguments."""

    def kill_at(owner, step, calls, workers=1):
        original, made = getattr(owner, step), []
        victims = [pid for _, pid in sorted(own_client.run(os.getpid).items())[:workers]]

        def killing(*arguments):
            made.append(arguments)
            for victim in victims if len(made) == calls else ():
                os.kill(victim, signal.SIGKILL)
            return original(*arguments)

        monkeypatch.setattr(owner, step, killing)
        return made

    return kill_at


@pytest.mark.parametrize(
    ("model", "owner", "step", "calls", "workers"),
    [
        (small(BOOSTERS[1], 6, max_depth=3, subsample=0.7), actor_group.ActorProxy, "send_request", 46, 1),
        (
            small(BOOSTERS[3], 3, loss="huber", max_leaf_nodes=4, early_stopping=True),
            actor_group.ActorProxy,
            "send_request",
            151,
            2,
        ),
        (small(FORESTS[1], 12), actor_group.ActorProxy, "send_request", 5, 1),
        (small(FORESTS[1], 1, max_depth=4, oob_score=True), actor_group.ActorProxy, "send_request", 7, 1),
        (small(TREES[1], max_depth=3, max_bins=9), actor_group.RemoteBins, "start_actor", 1, 1),
        (small(TREES[1], max_depth=3, max_bins=9), partitions.Partitions, "submit", 2, 1),
    ],
    ids=["in a round", "every worker", "among trees", "in a level", "before its shard", "before the bins"],
)
@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_a_fit_goes_on_after_a_worker_is_killed(own_client, kill_at, model, owner, step, calls, workers):
    X, y = numeric(600)
    expected, made = model_bytes(model.fit(X, y)), kill_at(owner, step, calls, workers)
    assert model_bytes(clone(model).fit(cut(X), y)) == expected
    assert len(made) > calls - (step == "submit")
    own_client.wait_for_workers(2, timeout=60)
    assert_nothing_is_left(own_client)


def test_finished_rounds_are_not_grown_again(kill_at, methods):
    kill_at(actor_group.ActorProxy, "send_request", 150)
    watched = []
    small(BOOSTERS[1], 20, max_depth=3).fit(*map(cut, numeric(600)), monitor=lambda n, *_: watched.append(n))
    assert watched == list(range(20))
    assert methods.count("start_round") <= 2 * 21


def test_rows_that_the_client_sent_are_resent(kill_at, monkeypatch):
    monkeypatch.setattr(stream, "BATCH_CELLS", 500)
    X, y = numeric(600)
    table, model = pa.table(list(X.T), list("abcde")), small(BOOSTERS[1], 6, max_depth=3)
    expected, made = model_bytes(model.fit(table, y)), kill_at(actor_group.ActorProxy, "send_request", 30)
    with partitions.spread(stream.Stream(lambda _: table.to_batches(100), table.column_names)) as spread:
        assert model_bytes(clone(model).fit(spread, y)) == expected
        assert (spread.connection.resends > 0, len(made) > 30) == (True, True)


def test_data_that_is_gone_is_named(own_client, kill_at):
    X, y = numeric(600)
    futures = own_client.scatter([X[:300], X[300:]], workers=sorted(own_client.nthreads())[:1])
    X = da.concatenate([da.from_delayed(dask.delayed(future), (300, 5), X.dtype) for future in futures])
    kill_at(actor_group.ActorProxy, "send_request", 9, workers=2)
    with pytest.raises(ConnectionError, match="cannot be computed again; create X again"):
        small(BOOSTERS[1]).fit(X, y)


@pytest.mark.parametrize("kind", [TimeoutError, OSError, ConnectionResetError])
def test_a_tasks_own_error_is_raised_as_it_is(client, kind):
    X, y = numeric(50)
    with pytest.raises(kind, match=r"^the source is slow$"):
        TREES[1]().fit(cut(X).map_blocks(functools.partial(fail, kind("the source is slow")), meta=X[:0]), y)


@pytest.mark.parametrize("least", [0, 1])
def test_an_adaptive_or_idle_cluster_keeps_its_workers_until_the_fit_ends(least):
    (X, y), model, seen = numeric(600), small(BOOSTERS[1], 3, max_depth=2), []
    with connected(2 * least) as client:
        scheduler = client.cluster.scheduler

        def dawdle(*_):
            seen.append(set(client.nthreads()))
            client.cluster.adapt(minimum=least, maximum=2, interval="50ms", wait_count=1)
            scheduler.idle_timeout = 0.2
            time.sleep(0.7)

        if not least:
            client.cluster.adapt(minimum=0, maximum=1, interval="50ms")
        found = clone(model).fit(cut(X), y, monitor=dawdle)
        scheduler.idle_timeout = None
    assert seen[0] == seen[-1]
    assert model_bytes(found) == model_bytes(model.fit(X, y))
