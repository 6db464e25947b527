"""A table larger than memory beside the same one read whole, and two Dask workers beside two threads."""

import pickle
import sys
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tables
from processes import Host
from programs import OURS
from streamer import Streamer

import arraytree

MODELS = {
    "forest": ("RandomForestClassifier", {"n_estimators": 20, "max_depth": 16}),
    "booster": ("GradientBoostingClassifier", {"n_estimators": 100, "max_depth": 8}),
}
CLUSTER_MODELS = MODELS | {"forest by rows": ("RandomForestClassifier", {"n_estimators": 20, "max_depth": 12})}


@pytest.fixture
def make(monkeypatch, mode):
    def make(name, **changes):
        kind, parameters = CLUSTER_MODELS[name]
        if name.endswith("by rows"):  # as if its bins fitted on no worker
            monkeypatch.setattr("arraytree.cluster.backend.ClusterBackend._workers_that_fit", lambda *_: [])
        model = getattr(arraytree, kind)(device="cpu", random_state=0, **parameters | changes)
        return model.set_params(n_estimators=mode.trees(model.n_estimators))

    return make


def write_files(folder, files, rows):
    folder.mkdir()
    for number in range(files):
        split = tables.synthetic(rows, 2, 0, seed=number)
        columns = {f"x{place}": column.astype("float64") for place, column in enumerate(split.X.T)}
        pq.write_table(pa.table(columns | {"target": split.y}), folder / f"{number:02}.parquet")
    return folder


@pytest.fixture(scope="module")
def folders(rows, tmp_path_factory):
    """A small one to compile on, and 20 times `rows`."""
    parent = tmp_path_factory.mktemp("parquet")
    yield write_files(parent / "small", 1, min(rows, 200_000)), write_files(parent / "large", 20, rows)
    for file in parent.rglob("*.parquet"):
        file.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", MODELS)
def test_streaming(record, name, make, folders, mode, threads, tmp_path):
    for program, whole in ((OURS, False), ("read whole", True)):
        for folder in folders:
            with Host(Streamer(make(name, n_jobs=threads), whole), mode.tiny) as host:
                seconds, peak = host.call("fit", folder, tmp_path / program)
        record(f"streamed {name}, time", program, seconds, "s")
        record(f"streamed {name}, the process's peak", program, peak / 1e9, "GB")
    assert (tmp_path / OURS).read_bytes() == (tmp_path / "read whole").read_bytes()


@pytest.fixture(scope="module")
def cluster(rows):
    """Four times `rows`, in memory and in the memory of two workers."""
    distributed, da = pytest.importorskip("distributed"), pytest.importorskip("dask.array")
    rows -= rows % 2  # eight equal parts
    split = tables.synthetic(4 * rows, 2, 0)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as workers, distributed.Client(workers) as client:
        parts = [
            client.scatter([array[start : start + rows // 2] for start in range(0, 4 * rows, rows // 2)])
            for array in split[:2]
        ]
        X, y = (
            da.concatenate([da.from_delayed(part, (rows // 2, *array.shape[1:]), array.dtype) for part in own])
            for own, array in zip(parts, split[:2], strict=True)
        )
        yield split, X, y


@pytest.mark.parametrize("program", [OURS, "two local threads"])
@pytest.mark.parametrize("name", CLUSTER_MODELS)
def test_two_workers(timed, name, program, cluster, make):
    split, X, y = cluster
    X, y, n_jobs = (X, y, None) if program == OURS else (split.X, split.y, 2)
    make(name, n_estimators=2, n_jobs=n_jobs).fit(X, y)
    timed(f"two Dask workers, {name}", program, lambda: make(name, n_jobs=n_jobs).fit(X, y), rounds=2)


@pytest.mark.parametrize("name", ["forest by rows", "booster"])
def test_bytes_for_each_level(record, name, cluster, make, monkeypatch):
    """Between the client and one worker, both ways, for one tree."""
    from arraytree.cluster.actor_group import ActorProxy

    send_request, await_reply, sent, levels = ActorProxy.send_request, ActorProxy.await_reply, Counter(), {}

    def counting_start(actor):
        method, arguments = actor.queued[-1]
        once = {"start_shard", "start_cache", "close"}  # the rows' targets
        depths = arguments[1]["depth"] if method == "shard.level_stats" else ()
        levels[actor] = f"level {depths[0]:2}" if len(depths) else "leaves and losses"
        sent[levels[actor]] += len(pickle.dumps([call for call in actor.queued if call[0] not in once]))
        return send_request(actor)

    def counting_end(actor, request):
        sent[levels[actor]] += len(pickle.dumps(reply := await_reply(actor, request)))
        return reply

    monkeypatch.setattr(ActorProxy, "send_request", counting_start)
    monkeypatch.setattr(ActorProxy, "await_reply", counting_end)
    model = make(name, n_estimators=10).fit(*cluster[1:])
    for level, size in sorted(sent.items()):
        record(f"bytes a tree and worker, {name}", level, size / model.n_estimators / 2 / 1e6, "MB")
