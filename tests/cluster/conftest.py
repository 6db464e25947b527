import pytest
from clusters import assert_nothing_is_left, connected, cut
from samples import model_bytes
from sklearn.base import clone

from arraytree.cluster import backend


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


@pytest.fixture
def by_rows(monkeypatch):
    """As if no worker could hold all the bins."""
    monkeypatch.setattr(backend.ClusterBackend, "_workers_that_fit", lambda *_: [])


@pytest.fixture
def same(client, tmp_path):
    def same(model, X, y, weights=None, **more):
        ours = clone(model).fit(cut(X), cut(y, [0.5]), weights if weights is None else cut(weights), **more)
        reference = clone(model).set_params(device="cpu").fit(X, y, weights, **more)
        assert (ours.device_[:4], model_bytes(ours)) == ("dask", model_bytes(reference))
        for name, fitted in (("ours", ours), ("reference", reference)):
            fitted.save(tmp_path / name)
        assert (tmp_path / "ours").read_bytes() == (tmp_path / "reference").read_bytes()
        return ours

    return same
