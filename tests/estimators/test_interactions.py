"""Interaction constraints."""

import numpy as np
import pytest
import sklearn.ensemble
from samples import BOOSTERS, fitted, mixed, model_bytes, numeric, small
from scipy import sparse


def paths(model):
    """The columns on the way to each node."""
    for tree in model._trees():
        found = [frozenset()]
        for parent in tree.parents()[1:]:
            found.append(found[parent] | {int(tree.feature[parent])})
        yield from found


@pytest.mark.parametrize(
    "settings",
    [{}, {"grow_policy": "symmetric"}, {"max_leaf_nodes": 12}, {"max_features": 2, "colsample_bytree": 0.8}],
)
def test_no_path_mixes_groups(device, settings):
    X, score = mixed(260)
    model = small(BOOSTERS[1], 4, max_depth=4, max_bins=20, learning_rate=0.7, min_samples_leaf=1, **settings)
    groups = [{0, 1}, {1, 2, 5}, {3, 4, 6}]
    found = set(paths(fitted(model.set_params(interaction_cst=[["a", "b"], ("b", 2, "kind")]), device, X, score)))
    assert max(map(len, found)) > 1
    assert all(any(path <= group for group in groups) for path in found)


@pytest.mark.parametrize("groups", ["pairwise", "no_interactions", [{0, 1}, {1, 2}]])
def test_the_trees_are_scikit_learns(groups):
    X, score = numeric(500)
    settings = {"max_iter": 2, "max_leaf_nodes": 8, "interaction_cst": groups}
    kinds = BOOSTERS[3], sklearn.ensemble.HistGradientBoostingRegressor
    ours, theirs = (kind(**settings).fit(X.round(1), score).predict(X.round(1)) for kind in kinds)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.slow
def test_a_wide_sparse_table_in_many_groups():
    X, score = numeric(400, 150)
    X, model = np.where(X > 1, X, 0), small(BOOSTERS[0], grow_policy="mixed", interaction_cst="pairwise")
    assert model_bytes(model.fit(sparse.csr_array(X), score > 0)) == model_bytes(model.fit(X, score > 0))
    assert max(map(len, paths(model))) == 2


@pytest.mark.parametrize(
    ("groups", "columns", "message"),
    [
        ([0, 1], 5, "list of groups"),
        ([[5]], 5, "has 5, which"),
        ([["a"]], 5, "has 'a'"),
        ("pairwise", 3_000, "too many"),
    ],
)
def test_wrong_groups(groups, columns, message):
    with pytest.raises(ValueError, match=message):
        small(BOOSTERS[1], interaction_cst=groups).fit(*numeric(20, columns))
