"""A table that is binned once, for many fits."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from samples import BOOSTERS, EVERY, FORESTS, TREES, mixed, model_bytes, small, target_for
from sklearn.model_selection import GridSearchCV

from arraytree import bin_table
from arraytree.kernels.cpu.backend import CpuBackend


@pytest.mark.parametrize("kind", EVERY)
def test_fits_on_it_are_those_on_the_raw_table(device, kind):
    (X, score), weights = mixed(150), np.arange(150) % 3
    y, model = target_for(kind, score), small(kind, 2, max_bins=20)
    model.set_params(**{"early_stopping": True, "min_samples_leaf": 3} if kind in BOOSTERS else {})
    data = bin_table(model, ds.dataset(pa.table(X.assign(y=y, w=weights))), "y", "w")
    assert (data.shape, data.y.tolist()) == ((100, 7), y[weights > 0].tolist())
    for depth in (2, 4):
        raw = model_bytes(model.set_params(max_depth=depth, device="cpu").fit(X, y, weights))
        assert model_bytes(model.set_params(device=device, n_jobs=2).fit(data, data.y, data.sample_weight)) == raw


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[1]])
def test_a_search_bins_nothing_again_and_with_exact_bins_scores_as_on_raw_rows(kind, monkeypatch):
    X, score = mixed(200)
    X, y = X.round(), target_for(kind, score)
    search = GridSearchCV(small(kind), {"max_depth": [1, 3]}, cv=2)
    raw, data = search.fit(X, y).cv_results_["mean_test_score"], bin_table(search.estimator, X)
    best = model_bytes(search.best_estimator_)
    monkeypatch.delattr(CpuBackend, "bin")
    np.testing.assert_allclose(
        search.fit(pickle.loads(pickle.dumps(data)), y).cv_results_["mean_test_score"], raw, atol=0.03
    )
    assert model_bytes(search.best_estimator_) == best
    assert search.predict(data[50:]).tolist() == search.predict(X[50:]).tolist()


def test_a_model_that_would_bin_otherwise_is_refused():
    X, y = mixed(100)
    data = bin_table(FORESTS[1](), X)
    for model in (FORESTS[1](max_bins=9), BOOSTERS[1](), TREES[1](), FORESTS[1](categorical_features=["few"])):
        with pytest.raises(ValueError, match="to bin_table"):
            model.fit(data, y)
    with pytest.raises(ValueError, match="other features or categories"):
        small(FORESTS[1]).fit(*mixed(100, categories=30)).predict(data)
    with pytest.raises(TypeError, match="rows alone"):
        data[:, :2]
