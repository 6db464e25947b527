"""Workers that have a GPU, too little memory or another version, or that die."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest
from clusters import assert_nothing_is_left, connected, cut, plug_in_a_card, sorted_problem, unplug
from samples import BOOSTERS, FORESTS, TREES, model_bytes, numeric, small

from arraytree import C45Classifier
from arraytree.cluster import backend, partitions, team
from arraytree.estimators import base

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
    monkeypatch.setattr(base, "GPU_FIT_CELLS", 0)
    X, y = sorted_problem(type(model), 150)
    if y.dtype.kind == "f":
        y[-1] = 1e15  # so that nodes are quantised anew
    with with_cards(client, 2) as found:
        assert same(model.set_params(max_bins=20), X, y).device_ == "dask: cpu, cuda:0"
    assert [({"build_histograms", "partition_pieces"} <= kernels, held) for kernels, held in found] == [(True, 0)] * 2


@pytest.mark.parametrize("model", [small(FORESTS[1], 3, max_depth=3), small(C45Classifier)], ids=range(2))
def test_gpu_workers_grow_whole_trees(client, same, model):
    with with_cards(client, 3) as found:
        same(model.set_params(max_bins=20, device="cuda"), *sorted_problem(type(model), 100))
    assert any("settle_nodes" in kernels for kernels, _ in found)


def test_a_worker_without_the_gpu_that_was_asked_for_says_so(client):
    with pytest.raises(ValueError, match="device='cuda:99' cannot be used"):
        TREES[1](device="cuda:99").fit(*map(cut, numeric(20)))


@pytest.fixture
def methods(monkeypatch):
    """The calls that go to the workers."""
    called, later = [], team.Member.later
    monkeypatch.setattr(team.Member, "later", lambda self, name, *rest: (called.append(name), later(self, name, *rest)))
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
        monkeypatch.setattr(backend, "MEMORY_SHARE", memory / 4e9)
        same(model, X, y)
        assert ("grow" in methods, "share.examine" in methods) == (by_trees, not by_trees)
    with pytest.raises(MemoryError, match=r"fit on no single worker.* set max_depth to 12 or max_leaf_nodes to 4,096"):
        small(FORESTS[1]).fit(cut(X), y)
    with pytest.raises(MemoryError, match="categorical_split='subset' and no min_impurity_split"):
        TREES[1](max_depth=3, min_impurity_split=0.1).fit(cut(X), y)
    monkeypatch.setattr(backend, "MEMORY_SHARE", 1e-6)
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
    end_trip = team.Member.end_trip

    def interrupted(member, trip):
        if member.trips == 3:
            raise KeyboardInterrupt
        return end_trip(member, trip)

    monkeypatch.setattr(team.Member, "end_trip", interrupted)
    with pytest.raises(KeyboardInterrupt) as kept:
        small(BOOSTERS[1]).fit(*map(cut, numeric(200)))
    assert_nothing_is_left(client)
    assert kept.traceback  # which refers to the futures


@pytest.fixture
def own_client():
    """So that no other test depends on a killed worker's return."""
    with connected(2) as client:
        yield client


@pytest.mark.parametrize(
    ("model", "owner", "step", "calls"),
    [
        (small(BOOSTERS[1], 3), team.Member, "start_trip", 14),
        (small(FORESTS[1], 12), team.Member, "start_trip", 2),
        (small(TREES[1], max_depth=3, max_bins=9), team.Scattered, "hold", 1),
        (small(TREES[1], max_depth=3, max_bins=9), partitions.Partitions, "submit", 2),
    ],
    ids=["in a level", "among trees", "before its shard", "before the bins"],
)
def test_after_a_worker_is_killed_the_fit_ends_right_or_says_why(own_client, monkeypatch, model, owner, step, calls):
    (X, y), original, count = numeric(600), getattr(owner, step), []
    client, expected = own_client, model_bytes(model.fit(X, y))
    (address, victim), *others = sorted(client.run(os.getpid).items())

    def killing(*arguments):
        count.append(1)
        if len(count) == calls:
            os.kill(victim, signal.SIGKILL)
        return original(*arguments)

    monkeypatch.setattr(owner, step, killing)
    try:
        model.fit(cut(X), y)
    except ConnectionError as error:
        assert "fit again" in str(error)  # noqa: PT017 (either end is right)
    assert (len(count) >= calls, model_bytes(model)) == (True, expected)
    for _ in range(6_000):  # the fit may hear of the death before the scheduler does
        if address not in client.nthreads():
            break
        time.sleep(0.01)
    assert_nothing_is_left(client, [other for other, _ in others])
    assert model_bytes(model.fit(cut(X), y)) == expected
