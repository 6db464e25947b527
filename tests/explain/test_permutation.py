"""Out-of-bag permutation importance, against trees that predict whole shuffled tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import BOOSTERS, FORESTS, TREES, mixed, numeric, small, target_for
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_sample_weight

import arraytree
from arraytree import RandomForestClassifier, RandomForestRegressor, oob_permutation_importance, plot_importances
from arraytree.estimators import out_of_bag_rows, permutation_importance


def plain_rises(model, X, y, weights):
    """[columns, trees], for random_state=0."""
    seed, rises = np.random.RandomState(0).randint(2**31 - 1), []
    for number, (tree, drawn) in enumerate(zip(model.estimators_, model.estimators_samples_, strict=True)):
        rows = np.random.RandomState([seed, number]).permutation(np.setdiff1d(np.flatnonzero(weights), drawn))
        own = X.iloc[rows]
        tables = [own, *(own.assign(**{name: np.roll(own[name].to_numpy(), -1)}) for name in X)]
        errors = np.array([tree.predict(table) - y[rows] for table in tables])
        losses = np.average(errors != 0 if hasattr(model, "classes_") else errors**2, axis=1, weights=weights[rows])
        rises.append(losses[1:] - losses[0])
    return np.transpose(rises)


def same_bytes(first, second):
    return all(first[name].tobytes() == second[name].tobytes() for name in first)


@pytest.mark.parametrize(
    ("kind", "parameters", "weighted"),
    [(kind, {}, False) for kind in FORESTS]
    + [
        (FORESTS[0], {"class_weight": "balanced", "max_depth": 4}, True),
        (FORESTS[0], {"class_weight": "balanced_subsample", "min_samples_leaf": 3}, False),
        (FORESTS[0], {"monotonic_cst": {"c": 1}}, False),
        (FORESTS[1], {"max_samples": 0.5, "ccp_alpha": 0.01}, True),
        (FORESTS[1], {"monotonic_cst": {"c": -1, "a": 1}}, False),
    ],
)
def test_the_rises_are_those_of_predicting_each_shuffled_table(kind, parameters, weighted, monkeypatch, tmp_path):
    monkeypatch.setattr(permutation_importance, "TASK_ROWS", 37)
    monkeypatch.setattr(out_of_bag_rows, "TREES_AT_ONCE", 2)
    X, score = mixed(300)
    y = (score > 1.5) * 1 if parameters and kind is FORESTS[0] else target_for(kind, score)
    given = np.arange(300) % 4 * 0.7 if weighted else None
    model = small(kind, 3, bootstrap=True, n_jobs=1, **parameters).fit(X, y, given)
    weights = np.ones(300) if given is None else given
    if "class_weight" in parameters:
        weights = weights / np.bincount(y, weights)[y] if weighted else compute_sample_weight("balanced", y)
    found, expected = oob_permutation_importance(model, X, y, given), plain_rises(model, X, y, weights)
    assert_allclose(found.importances, expected, rtol=0, atol=1e-12)
    assert_allclose(found.importances_mean, expected.mean(axis=1), rtol=0, atol=1e-12)
    assert_allclose(found.importances_std, stats.tstd(expected, axis=1), rtol=0, atol=1e-12)
    assert_allclose(found.importances_se, stats.sem(expected, axis=1), rtol=0, atol=1e-12)

    model.save(tmp_path / "model")
    loaded = arraytree.load(tmp_path / "model").set_params(n_jobs=3)
    assert same_bytes(found, oob_permutation_importance(loaded, X.iloc[:, ::-1], y, given))
    assert not same_bytes(found, oob_permutation_importance(model, X, y, given, random_state=1))
    with pytest.raises(ValueError, match=r"other (rows or weights|targets)"):
        oob_permutation_importance(loaded, X, np.roll(y, 1), given)


def test_an_id_column_ranks_first_by_impurity_and_near_zero_out_of_bag():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 2, (10_000, 3)), rng.permutation(10_000)])
    y = X[:, :3].sum(axis=1) + rng.standard_normal(10_000) > 1.5
    model = RandomForestClassifier(30, random_state=0).fit(X, y)
    assert model.feature_importances_.argmax() == 3
    assert model.feature_importances_[3] > 0.4
    found = oob_permutation_importance(model, X, y)
    assert abs(found.importances_mean[3]) < 0.01
    assert (found.importances_mean[:3] > 0.05).all()
    assert (found.importances_mean[:3] > 5 * found.importances_se[:3]).all()


def test_a_linear_terms_importance_is_twice_its_variance():
    X = np.random.default_rng(0).standard_normal((4_000, 3))
    y = 2 * X[:, 0] + X[:, 1]
    found = oob_permutation_importance(small(RandomForestRegressor, 10).fit(X, y), X, y)
    assert_allclose(found.importances_mean, [8, 2, 0], rtol=0.06, atol=0.01)


def test_sparse_tables_text_labels_and_huge_targets():
    X, score = numeric(200)
    X[X < 0], labels = 0, np.where(score > 0, "yes", "no")
    model = small(RandomForestClassifier).fit(sparse.csr_matrix(X), labels)
    expected = oob_permutation_importance(small(RandomForestClassifier).fit(X, score > 0), X, score > 0)
    assert same_bytes(expected, oob_permutation_importance(model, sparse.csc_matrix(X), labels))
    plain, huge = (
        oob_permutation_importance(small(RandomForestRegressor).fit(X, y), X, y) for y in (score, score * 2.0**400)
    )
    assert_allclose(huge.importances_se * 2.0**-800, plain.importances_se)


def test_a_tree_of_many_levels_a_pruned_forest_and_one_of_a_single_class():
    X, y = np.arange(600.0)[:, None], np.arange(600) % 2
    model = small(RandomForestClassifier, max_bins=None).fit(X, y)
    # A row's neighbours have the other class, so any other row's value serves it better than its own.
    assert oob_permutation_importance(model, X, y).importances_mean < -0.1
    assert not oob_permutation_importance(model.pruned(1.0), X, y).importances.any()
    assert not oob_permutation_importance(model.fit(X, y * 0), X, y * 0).importances.any()


def test_a_pruned_monotonic_forest_is_evaluated_too():
    X, y = mixed(200)
    model = small(RandomForestRegressor, 2, monotonic_cst={"c": -1}, ccp_alpha=0.02).fit(X, y)
    found = oob_permutation_importance(model, X, y)
    assert_allclose(found.importances, plain_rises(model, X, y, np.ones(200)), rtol=0, atol=1e-12)


def test_trees_that_left_too_few_rows_out_are_not_counted():
    X, y = numeric(4)
    model = small(RandomForestRegressor, 20).fit(X, y)
    with pytest.warns(UserWarning, match="are not counted"):
        found = oob_permutation_importance(model, X, y)
    too_few = [len(set(drawn)) > 2 for drawn in model.estimators_samples_]
    assert np.isnan(found.importances[0]).tolist() == too_few
    assert_allclose(found.importances_se, stats.sem(found.importances, axis=1, nan_policy="omit"), atol=1e-15)
    with pytest.raises(ValueError, match="no tree has two out-of-bag rows"):
        oob_permutation_importance(model.fit(X[:2], y[:2]), X[:2], y[:2])


@pytest.mark.parametrize("kind", FORESTS[:2])
@pytest.mark.parametrize("depth", [1, None])
def test_anything_but_the_training_rows_is_refused(kind, depth):
    (X, score), other = numeric(200), numeric(200, seed=1)[0]
    y, weights = target_for(kind, score), np.arange(200) % 3 + 1
    model = small(kind, max_depth=depth).fit(X, y, weights)
    for wrong in (
        (other, y, weights),
        (X[::-1], y[::-1], weights[::-1]),
        (X[:150], y[:150], weights[:150]),
        (X, y[::-1], weights),
        (X, y + 1, weights),
        (X, y, None),
    ):
        with pytest.raises(ValueError, match="pass the X, y and sample_weight of its fit"):
            oob_permutation_importance(model, *wrong)
    model.set_params(warm_start=True, n_estimators=6)
    oob_permutation_importance(model.fit(X, y, weights), X, y, weights)
    model.set_params(n_estimators=7).fit(other, y, weights)
    with pytest.raises(ValueError, match="tree 6 of the forest was grown on other"):
        oob_permutation_importance(model, X, y, weights)


def test_a_model_without_a_bootstrap_is_refused():
    X, y = numeric(50)
    with pytest.raises(ValueError, match="fit it with bootstrap=True"):
        oob_permutation_importance(model := small(FORESTS[3]).fit(X, y), X, y)
    with pytest.raises(ValueError, match="grown on other rows"):
        oob_permutation_importance(model.set_params(bootstrap=True), X, y)
    for kind in (TREES[1], BOOSTERS[1]):
        with pytest.raises(TypeError, match="takes one of arraytree's forests"):
            oob_permutation_importance(small(kind).fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        oob_permutation_importance(RandomForestRegressor(), X, y)


def test_the_plot_has_sorted_bars_and_their_errors_in_view():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    X, y = mixed(200)
    model = small(RandomForestRegressor).fit(X, y)
    found = oob_permutation_importance(model, X, y)
    ax, order = plot_importances(model, importances=found, ax=figure.add_subplot()), np.argsort(-found.importances_mean)
    means, errors = found.importances_mean[order], found.importances_se[order]
    assert [label.get_text() for label in ax.get_yticklabels()] == X.columns[order].tolist()
    assert_allclose([bar.get_width() for bar in ax.patches], means)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends, np.column_stack([means - errors, means + errors]))
    assert ax.get_xlim()[0] <= ends.min() < 0 < ends.max() < ax.get_xlim()[1]
    with pytest.raises(ValueError, match="the result of oob_permutation_importance"):
        plot_importances(model, importances=found.importances_mean)
