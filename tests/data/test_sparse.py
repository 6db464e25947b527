"""A sparse matrix gives the model of its dense copy, and costs what its stored values do."""

import pickle
import tracemalloc

import numpy as np
import pytest
from samples import BOOSTERS, EVERY, FORESTS, TREES, assert_same_as_cpu, drifting, model_bytes, small, target_for
from scipy import sparse
from sklearn.base import clone

import arraytree
from arraytree.data import edges
from arraytree.data.dataset import bin_dataset, make_dataset
from arraytree.data.inputs import as_input
from arraytree.data.row_values import RowValues
from arraytree.kernels.cpu import sparse_histograms
from arraytree.kernels.cpu.backend import CpuBackend
from arraytree.kernels.host import sparse_bins
from arraytree.train.holdout import group_rows


def table(rows=400, columns=90, seed=0):
    """Columns as skewed as words are: of ones, of counts and of real numbers, some missing, and one full."""
    rng = np.random.default_rng(seed)
    values = np.choose(
        np.arange(columns) % 3, [1, rng.integers(1, 4, (rows, columns)), rng.normal(size=(rows, columns))]
    )
    X = values * (rng.random((rows, columns)) < 0.7 / np.arange(1, columns + 1))
    X[rng.random(X.shape) < 0.002] = np.nan
    X[:, 7], X[:, 11], X[:, 12] = rng.integers(1, 9, rows), 0, X[:, 3]
    X[:20] = X[20:40]
    return X, np.nan_to_num(X[:, :30]) @ rng.normal(size=30) + 0.3 * rng.normal(size=rows)


def bins_and_dataset(model, X, y):
    dataset = make_dataset(as_input(X), RowValues(y), model._data_config(None, None), CpuBackend(2))
    return bin_dataset(dataset, CpuBackend(2)), dataset


def assert_same_as_dense(model, X, y, weights=None):
    dense, ours = clone(model).fit(X, y, weights), clone(model).fit(sparse.csr_array(X), y, weights)
    assert model_bytes(ours) == model_bytes(dense)
    for method in ("predict_proba" if hasattr(model, "predict_proba") else "predict", "apply"):
        assert getattr(ours, method)(sparse.csc_array(X)).tobytes() == getattr(dense, method)(X).tobytes()
    return ours, dense


def test_a_table_has_sparse_bins_unless_dense_ones_are_smaller():
    X, y = table()
    assert len(bins_and_dataset(TREES[1](), sparse.csr_array(X), y)[0].by_row) == np.count_nonzero(X)
    assert bins_and_dataset(TREES[1](), sparse.csr_array(X[:, :3]), y)[0].sparse is None


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (TREES[0], {}),
        (TREES[0], {"max_features": 1, "min_samples_leaf": 2}),
        (FORESTS[0], {}),
        (FORESTS[2], {"max_features": None, "max_leaf_nodes": 30}),
        (BOOSTERS[0], {"max_depth": 5, "subsample": 0.7, "colsample_bytree": 0.5}),
        (BOOSTERS[1], {"max_depth": 9, "min_samples_leaf": 1, "n_estimators": 9}),
        (BOOSTERS[1], {"monotonic_cst": [1, -1, 0] * 30, "loss": "huber"}),
        (BOOSTERS[1], {"grow_policy": "mixed", "random_strength": 2, "path_smooth": 9, "max_depth": 7}),
        (BOOSTERS[0], {"grow_policy": "symmetric", "subsample": 0.7, "colsample_bytree": 0.5, "max_features": 9}),
        (BOOSTERS[3], {"max_features": 0.3, "early_stopping": True}),
    ],
)
def test_the_model_is_that_of_the_dense_copy(kind, settings, tuning):
    X, score = table()
    assert_same_as_dense(small(kind, 3, n_jobs=3, max_bins=30, **settings), X, target_for(kind, score))


@pytest.mark.slow
@pytest.mark.parametrize("kind", EVERY)
def test_every_estimator_gives_the_model_of_the_dense_copy_under_weights(kind, tiny_blocks, monkeypatch):
    monkeypatch.setattr(sparse_histograms, "LEAST_LINKED", 1)
    X, score = table(seed=1)
    score[5] = 1e12  # so that nodes are quantised anew
    weights = 10 ** np.random.default_rng(0).uniform(-2, 3, len(X)) * (np.arange(len(X)) % 9 > 0)
    assert_same_as_dense(small(kind, 3, n_jobs=2), X, target_for(kind, score), weights)


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[1]])
def test_each_device_gives_the_cpus_bytes(kind, device):
    X, score = table(150, 60)
    model, y = small(kind, 2, max_depth=4, max_bins=30), target_for(kind, score)
    reference = assert_same_as_cpu(model, device, sparse.csr_array(X), y)[1]
    binned = arraytree.bin_table(model, sparse.csr_array(X))
    assert model_bytes(model.set_params(device=device).fit(binned, y)) == model_bytes(reference)


@pytest.mark.parametrize("max_bins", [2, 9, 255, None])
@pytest.mark.parametrize("rows", [300, 9_000])
@pytest.mark.parametrize("kind", [TREES[1], BOOSTERS[1]])
def test_the_bins_are_those_of_the_dense_copy(kind, rows, max_bins, monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 4_000)
    monkeypatch.setattr(sparse_bins, "TASK_CELLS", 500)
    X, y = table(rows)
    X[:3, 2], X[3, 5], X[:, 8], X[:, 14] = [np.inf, -np.inf, -0.0], np.inf, np.nan, -np.abs(X[:, 2])
    X[:, 17] = np.exp(3 * y / y.std())
    dense, ours = (bins_and_dataset(kind(max_bins=max_bins), form(X), y)[0] for form in (np.asarray, sparse.coo_array))
    assert ours.sparse
    for name in ("offsets", "lowest", "highest"):
        assert getattr(ours, name).tobytes() == getattr(dense, name).tobytes()
    as_dense = (bins.by_row.reshape(rows, -1)[:, : X.shape[1]] for bins in (sparse_bins.as_dense(ours), dense))
    np.testing.assert_array_equal(*as_dense)


def test_stored_zeros_and_repeated_or_unsorted_cells_are_read_as_scipy_reads_them_and_left_as_they_are():
    rng = np.random.default_rng(0)
    cells = rng.integers(-1, 3, 1_200).astype(np.int8), rng.integers(0, 8, 1_200) ** 2, np.arange(0, 1_201, 4)
    X = sparse.csr_array(cells, (300, 64))
    y, before = X.toarray()[:, :20].sum(axis=1) + rng.normal(size=300), X.indices.copy()
    ours, dense = (small(BOOSTERS[1], max_bins=30).fit(form, y) for form in (X, X.toarray()))
    assert model_bytes(ours) == model_bytes(dense)
    assert ours.predict(X).tobytes() == dense.predict(X.toarray()).tobytes()
    np.testing.assert_array_equal(X.indices, before)


def test_a_matrix_with_no_stored_value_gives_the_mean():
    for kind in (TREES[0], BOOSTERS[0]):
        model = small(kind, max_bins=30).fit(sparse.csr_array((8, 5)), [0, 0, 0, 1] * 2)
        np.testing.assert_allclose(model.predict_proba(sparse.csr_array((1, 5))), [[0.75, 0.25]], atol=1e-4)


@pytest.mark.parametrize("order", ["copies", "by class", "in time"])
def test_the_same_rows_are_held_out(order):
    X, score = table(1_500)
    if order == "in time":
        X[:, 40:44], score = drifting(1_500)
        X[:, 2::3] = X[:, 2::3].round()
    rows = {"copies": np.arange(1_500) // 3, "by class": np.argsort(score > 0), "in time": np.arange(1_500)}[order]
    X, y = X[rows], score[rows] > 0
    found = (bins_and_dataset(BOOSTERS[0](), form(X), y) for form in (np.asarray, sparse.csr_array))
    dense, ours = (group_rows(dataset, bins, CpuBackend(1)) for bins, dataset in found)
    np.testing.assert_equal(tuple(ours), tuple(dense))
    assert (dense.series is not None) == (order == "in time")


def test_validation_rows_shap_values_out_of_bag_scores_and_binned_tables_follow_the_dense_copy():
    X, y = table()
    booster = small(BOOSTERS[1], 6, early_stopping=True, max_bins=30)
    ours, dense = (
        clone(booster).fit(form(X[:300]), y[:300], X_val=form(X[300:]), y_val=y[300:])
        for form in (sparse.csr_array, np.asarray)
    )
    assert ours.validation_score_.tobytes() == dense.validation_score_.tobytes()
    assert arraytree.shap_values(ours, sparse.csr_array(X))[0].tobytes() == arraytree.shap_values(ours, X)[0].tobytes()
    classes = target_for(FORESTS[0], y)
    forest, dense = assert_same_as_dense(small(FORESTS[0], 30, oob_score=True, max_bins=30), X, classes)
    assert forest.oob_score_ == dense.oob_score_
    binned = [
        pickle.loads(pickle.dumps(arraytree.bin_table(forest, form(X)))) for form in (sparse.csr_array, np.asarray)
    ]
    ours, dense = (clone(forest).fit(own[50:], classes[50:]) for own in binned)
    assert model_bytes(ours) == model_bytes(dense)
    np.testing.assert_array_equal(ours.predict(binned[0]), dense.predict(X))


def test_a_binned_table_predicts_as_its_dense_copy_where_zero_shares_a_bin_with_negative_values():
    X, y = table()
    model = small(BOOSTERS[1], max_depth=9).fit(X, y)
    binned = (arraytree.bin_table(BOOSTERS[1](max_bins=2), form(X)) for form in (sparse.csr_array, np.asarray))
    np.testing.assert_array_equal(*map(model.predict, binned))


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[0]])
def test_memory_follows_the_stored_values(kind):
    """As dense bins this table would take 80 GB. Its rows are sorted by class, so they are checked for time order."""
    rng, size = np.random.default_rng(0), 200_000
    X = sparse.csr_array((np.ones(3 * size), (size ** rng.random(3 * size)).astype(int), np.arange(size + 1) * 3))
    y = X[:, [1]].toarray()[:, 0] > 0
    X, y = X[np.argsort(y)], np.sort(y)
    model = small(kind, 2, max_depth=3, max_features=None, n_jobs=2, max_bins=30)
    model.set_params(**{"early_stopping": True, "learning_rate": 1.0} if kind in BOOSTERS else {})
    model.fit(X[::200], y[::200]).predict(X[:3_000])
    tracemalloc.start()
    try:
        predicted, peak = model.fit(X, y).predict(X), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(predicted, y)
    assert peak < 200e6
