"""Tables and trees that are tiny, wide, deep or long, and the limits past them."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest
from samples import BOOSTERS, CLASSIFIERS, EVERY, FORESTS, TREES, fitted, model_bytes, small, unbounded

import arraytree
from arraytree import DecisionTreeClassifier, ID3Classifier, RandomForestClassifier, machine
from arraytree.model import predict


@pytest.mark.parametrize("kind", EVERY)
def test_one_row(device, kind):
    model = fitted(small(kind, 2), device, [[1.0, "a"]], [3])
    assert (model.predict([[0.0, "b"]]).tolist(), model.feature_importances_.tolist()) == ([3], [0, 0])


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_1000_classes(kind):
    y = np.arange(3_000) % 1_000
    X = (y[:, None] // 10 ** np.arange(3) % 10).astype(float)
    model = unbounded(kind, 1).fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_labels_of_many_classes_need_no_table_of_all_their_probabilities(monkeypatch):
    X, y = np.arange(20_000.0)[:, None] % 200, np.arange(20_000) % 200
    model = DecisionTreeClassifier().fit(X, y)
    model.predict(X[:1])
    monkeypatch.setattr(predict, "CHUNK_CELLS", 100_000)
    tracemalloc.start()
    predicted, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predicted.tolist(), peak < 8 * 20_000 * 200 / 4) == (y.tolist(), True)


def test_labels_in_parts_on_a_gpu(gpu, monkeypatch):
    monkeypatch.setattr(predict, "CHUNK_CELLS", 50)
    X, y = gpu.cupy.asarray(np.arange(40.0)[:, None]), np.arange(40) // 10
    assert DecisionTreeClassifier().fit(X, y).predict(X).get().tolist() == y.tolist()


@pytest.mark.parametrize("kind", [*TREES, *CLASSIFIERS[1:3], FORESTS[0], FORESTS[3], *BOOSTERS[1:3]])
@pytest.mark.slow
def test_70000_columns(kind, tmp_path):
    X, y = np.zeros((8, 70_000), np.float32), np.arange(8) % 2
    X[:, -1] = y
    unbounded(kind, 1).fit(X, y).save(tmp_path / "m")
    model = arraytree.load(tmp_path / "m")
    assert (model.predict(X).round(3).tolist(), model._trees()[0].feature[0]) == (y.tolist(), 69_999)


@pytest.mark.parametrize("kind", [*TREES, ID3Classifier, *FORESTS[:2]])
def test_a_tree_of_1500_levels(kind, tmp_path):
    X, y = np.arange(1501.0)[:, None], np.arange(1501) % 2
    model = unbounded(kind, 2, max_bins=None).fit(X, y)
    model.save(tmp_path / "m")
    for same in (arraytree.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)), model.pruned_on(X, y)):
        assert (same.predict(X).tolist(), model_bytes(same)) == (y.tolist(), model_bytes(model))
    tree = model._members()[0]
    assert (tree.get_depth(), sorted(set(tree.tree_.n_node_samples))) == (1500, list(range(1, 1502)))
    assert tree.decision_path(X).sum(axis=1).max() == 1501
    assert (tree.cost_complexity_pruning_path().n_leaves[[0, -1]].tolist(), tree.pruned(1).get_depth()) == (
        [1501, 1],
        0,
    )
    assert arraytree.export_text(tree, max_depth=1500).count("\n") == 3000 + 1501
    assert arraytree.export_rules(tree).count("\n") == 1501
    assert arraytree.export_graphviz(tree).count(" -> ") == 3000


@pytest.mark.slow
def test_and_on_a_gpu(gpu):
    gpu.tune()
    X, y = np.arange(1501.0)[:, None], np.arange(1501) % 2
    assert fitted(DecisionTreeClassifier(), "cuda", X, y).get_depth() == 1500


@pytest.mark.parametrize("kind", [*TREES, *CLASSIFIERS[1:3], FORESTS[2], BOOSTERS[1]])
@pytest.mark.slow
def test_over_2_to_the_24_rows_in_a_node(kind, tmp_path):
    x = np.zeros(2**24 + 28, np.float32)
    x[:25] = 1
    unbounded(kind, 1).fit(x[:, None], x.astype(np.int8)).save(tmp_path / "m")
    [tree] = arraytree.load(tmp_path / "m")._trees()
    assert tree.n_node_samples.tolist() == [2**24 + 28, 2**24 + 3, 25]
    assert kind in BOOSTERS or tree.weighted_n_node_samples.tolist() == tree.n_node_samples.tolist()


@pytest.mark.slow
@pytest.mark.skipif(psutil.virtual_memory().available < 8e9, reason="its bins take 4.3 GB")
def test_over_2_to_the_31_cells():
    rows, columns = 2**21 + 1_000, 1_024
    # Cell (r, c) is line[r + c], so only the last column, and only in its last rows, has the ones.
    line = np.zeros(rows + columns - 1, np.float32)
    line[-7:] = 1
    X, y = np.lib.stride_tricks.sliding_window_view(line, columns), np.arange(rows) >= rows - 7
    model = DecisionTreeClassifier().fit(X, y)
    assert (model.tree_.feature[0], model.tree_.n_node_samples.tolist()) == (columns - 1, [rows, rows - 7, 7])
    assert np.array_equal(model.predict(X), y)


@pytest.mark.parametrize(("shape", "message"), [((2**30 + 1, 1), "1,073,741,825 rows"), ((2, 2**24 + 1), "columns")])
def test_a_table_past_a_limit_is_refused_before_it_is_read(shape, message):
    with pytest.raises(ValueError, match=f"{message}, and the limit is"):
        RandomForestClassifier().fit(np.broadcast_to(0.0, shape), np.broadcast_to(0, shape[:1]))


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Makes this process's control group, of either version, leave it 0.3 GB."""

    def enter(controllers, limit, used, cache):
        parent = tmp_path / controllers / "pod"
        parent.mkdir(parents=True)
        for name, text in {limit: 10**9, used: 9 * 10**8, "memory.stat": f"anon 5\n{cache} 200000000"}.items():
            (parent / name).write_text(f"{text}\n")
        (tmp_path / "own").write_text(f"3:cpu:/other\n0:{controllers}:/pod/task\n")
        monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
        monkeypatch.setattr(machine, "GROUPS", tmp_path)

    return enter


@pytest.mark.parametrize(
    "files",
    [
        ("", "memory.max", "memory.current", "file"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
    ],
)
def test_histograms_that_cannot_fit_in_the_container_are_refused(container, files):
    container(*files)
    X = pd.DataFrame({"c": (np.arange(100_000) % 40_000).astype(str)})
    with pytest.raises(MemoryError, match=r"1,000 classes and 40,000 bins.* 0.3 GB is free; use a regressor"):
        DecisionTreeClassifier().fit(X, np.arange(100_000) % 1_000)
