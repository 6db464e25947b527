"""`fit --scheduler`, on a cluster at the loopback address."""

import socket
import sys

import numpy as np
import pytest
from clusters import connected
from samples import mixed, model_bytes

import arraytree
from arraytree.cli import scheduler


@pytest.fixture(scope="module")
def cluster():
    with connected(2) as client:
        yield client.cluster


@pytest.fixture(autouse=True)
def table(run):
    X, score = mixed(200)
    X.assign(y=np.where(score > 1, "yes", "no")).to_csv("t.csv", index=False)


@pytest.mark.parametrize(
    "flags", ["--model tree --max-depth 3", "--n-estimators 4", "--validation t.csv --n-estimators 3"]
)
@pytest.mark.slow
def test_a_cluster_gives_the_local_model_and_scores(run, shrink, cluster, flags):
    shrink(400)
    local = run("fit", "t.csv", *flags.split(), "-o", "m")[1]
    expected, tasks = model_bytes(arraytree.load("m")), cluster.scheduler.n_tasks
    status, out, err = run("fit", "t.csv", *flags.split(), "-o", "m", "--scheduler", cluster.scheduler_address)
    assert status == 0, err
    assert f"Device: the Dask cluster at {cluster.scheduler_address}, 2 workers" in out
    assert cluster.scheduler.n_tasks > tasks
    assert (model_bytes(arraytree.load("m")), out.split("Scores")[1]) == (expected, local.split("Scores")[1])


def test_a_scheduler_that_does_not_answer_gets_one_line(run, monkeypatch):
    monkeypatch.setattr(scheduler, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        status, _, err = run("fit", "t.csv", "--scheduler", address)
    assert (status, err.count("\n"), f"no Dask scheduler answered at {address}" in err) == (1, 1, True), err


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "arraytree.cluster.connection", raising=False)
    status, _, err = run("fit", "t.csv", "--scheduler", "unused")
    assert (status, err.count("\n"), "arraytree[dask]" in err) == (1, 1, True)
