"""SHAP values against their definition, against the `shap` package, and at the extremes."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import BOOSTERS, FORESTS, QUINLAN, TREES, mixed, numeric, small, target_for, textbook
from scipy import sparse
from shapley_oracle import awkward_rows, by_definition, coded, explained, tree_explainer
from sklearn import tree as sklearn_tree
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import arraytree
from arraytree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, shap_values
from arraytree.explain import shapley, shapley_layout
from arraytree.explain.quadrature import gauss_rule

EVERY_KIND = TREES + QUINLAN + FORESTS + BOOSTERS


def assert_adds_up(model, X, atol=1e-12):
    values, base = shap_values(model, X)
    expected = explained(model, X)
    assert values.shape == (*X.shape, *expected.shape[1:])
    assert np.shape(base) == expected.shape[1:]
    assert_allclose(base + values.sum(axis=1), expected, rtol=0, atol=atol)
    return values, base


def assert_as_defined(model, X):
    values, _ = assert_adds_up(model, X)
    rows = coded(model, X)
    each = np.array([[by_definition(member.tree_, row) for row in rows] for member in model._members()])
    if hasattr(model, "learning_rate"):  # [rounds, classes, rows, columns]
        expected = model._model.learning_rates[0] * each.reshape(*model.estimators_.shape, *X.shape).sum(
            axis=0
        ).transpose(1, 2, 0)
    else:
        expected = each.mean(axis=0)
    assert_allclose(np.atleast_3d(values), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "parameters", "classes"),
    [(kind, {}, 3) for kind in EVERY_KIND]
    + [(kind, {}, 2) for kind in (TREES[0], QUINLAN[1], FORESTS[0], BOOSTERS[0])]
    + [(BOOSTERS[1], {"grow_policy": "symmetric", "path_smooth": 9}, 3)]
    + [(kind, {"categorical_split": split}, 3) for kind in TREES for split in ("multiway", "one_vs_rest")],
)
def test_every_estimator_gives_the_shapley_values_of_the_definition(kind, parameters, classes):
    X, score = mixed(200)
    X, y = X[["a", "b", "c", "kind", "flag"]], target_for(kind, score, classes)
    model = small(kind, 2, max_depth=5, **parameters).fit(X, y, np.arange(200) % 3 + 0.5)
    assert_as_defined(model, awkward_rows(X, 6))
    assert_adds_up(model, awkward_rows(X, 150))
    if hasattr(model, "estimators_"):
        assert_as_defined(model._members()[-1], awkward_rows(X, 3))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([*QUINLAN, *TREES]), st.integers(2, 4), st.sampled_from([0, 0.2]))
def test_random_multiway_trees_give_the_values_of_the_definition(seed, kind, classes, missing):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(0, 5, (60, 4)).astype(float)).mask(rng.random((60, 4)) < missing)
    own = {C45Classifier: {"prune": False, "min_samples_leaf": 1}, ID3Classifier: {}}
    model = kind(categorical_features=[0, 1, 2], **own.get(kind, {"categorical_split": "multiway"}))
    model.fit(X, rng.integers(0, classes, 60))
    assert_as_defined(model, pd.DataFrame(rng.integers(0, 6, (4, 4)).astype(float)).mask(rng.random((4, 4)) < 0.2))


@pytest.mark.parametrize("kind", QUINLAN)
def test_a_row_that_stops_at_a_split_or_reaches_an_empty_leaf_gets_that_splits_value(kind):
    X = pd.DataFrame({"outer": list("aaaaaabbbbbbbbb"), "inner": list("xxxyyyxxxyyyzzz")})
    model = kind().fit(X, [0, 0, 0, 1, 1, 1] + [2] * 9)
    row = pd.DataFrame({"outer": ["a"], "inner": ["z"]})
    [end] = model.apply(row)
    assert model.tree_.weighted_n_node_samples[end] == 0 if kind is C45Classifier else model.tree_.feature[end] == 1
    assert_allclose(model.predict_proba(row), [[0.5, 0.5, 0]])
    assert_as_defined(model, row)


def test_c45_gives_an_unknown_value_no_credit():
    X, y = textbook("play-tennis")
    model = C45Classifier().fit(X, y)
    assert shap_values(model, X)[0][:, 0].all()
    values, _ = assert_adds_up(model, X.assign(outlook=None))
    assert not values[:, 0].any()


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_every_estimator_agrees_with_the_shap_package(kind):
    shap = pytest.importorskip("shap")
    X, score = numeric(600, 24)
    X = X.astype(float)
    if kind is not C45Classifier:  # whose sharing of rows the package lacks
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    model = small(kind, 2).fit(X, target_for(kind, score))
    boosted, explainer = kind in BOOSTERS, tree_explainer(shap, model)
    values, base = assert_adds_up(model, X[:70])
    assert_allclose(values, explainer.shap_values(X[:70], check_additivity=False), rtol=0, atol=1e-10)
    assert_allclose(base - (model._model.baseline if boosted else 0), explainer.expected_value, rtol=0, atol=1e-12)


def test_a_tree_that_scikit_learn_also_grows_has_the_values_of_its_twin():
    shap = pytest.importorskip("shap")
    X, y = numeric(400)
    ours, twin = (module.DecisionTreeRegressor(min_samples_leaf=15).fit(X, y) for module in (arraytree, sklearn_tree))
    assert_allclose(shap_values(ours, X)[0], shap.TreeExplainer(twin).shap_values(X), rtol=0, atol=1e-12)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [FORESTS[0], FORESTS[1]])
def test_the_shap_packages_plots_take_the_values(kind):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    X, score = mixed(60)
    model = small(kind).fit(X, target_for(kind, score))
    values, base = shap_values(model, X)
    whole = shap.Explanation(
        values, np.full(values.shape[:1] + values.shape[2:], base), X.values, feature_names=list(X)
    )
    one = whole[:, :, 1] if values.ndim == 3 else whole
    predicted = explained(model, X).reshape(60, -1)[5, values.ndim - 2]
    assert one[5].base_values + one[5].values.sum() == pytest.approx(predicted)
    for draw in (
        lambda: shap.plots.waterfall(one[5], show=False),
        lambda: shap.plots.beeswarm(one, show=False),
        lambda: shap.summary_plot(values, X, plot_type="bar", show=False),
    ):
        draw()
        labels = [label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels()]
        pyplot.close("all")
        assert any("kind" in label for label in labels)


def test_a_tree_of_1500_levels_on_one_column_credits_it_with_everything():
    X, y = np.column_stack([np.arange(1501.0), np.zeros(1501)]), np.arange(1501) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == 1500
    assert_allclose(assert_adds_up(model, X)[0][:, 0, 1], y - y.mean(), rtol=0, atol=1e-12)


def test_a_tree_of_1500_levels_on_1500_columns_adds_up():
    X, y = np.eye(1501, 1500, dtype=np.float32), np.arange(1501) % 2 * (1 + np.arange(1501) / 1e4) - 0.5
    y[::2] -= np.arange(751) / 1e4
    model = DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() == 1500
    assert_adds_up(model, np.vstack([X[::150], np.ones((1, 1500))]), 1e-11)


def test_a_long_path_has_the_values_of_its_closed_form():
    """Each split halves the weight, and only the last leaf has a value. So the 41 columns play the same part."""
    X, y = np.eye(42, 41), np.eye(42)[-1]
    shape = DecisionTreeRegressor().fit(X, y)
    tree = shape.tree_
    assert tree.max_depth == 41
    deepest = tree.arrays.leaf_means == 1
    weights = 0.5 ** (tree.compute_node_depths()[tree.leaves()] - 1)
    shape.tree_ = tree.with_arrays(tree.arrays._replace(leaf_weights=weights, leaf_means=deepest * 1.0))
    assert_allclose(shap_values(shape, X[-1:])[0], np.full((1, 41), (1 - 0.5**41) / 41), rtol=1e-13)


@pytest.mark.parametrize("kind", [*TREES, QUINLAN[1], BOOSTERS[1]])
def test_weights_1e12_apart(kind):
    X, score = mixed(120)
    X, weights = X[["a", "b", "kind", "flag"]], 10.0 ** np.random.default_rng(0).choice([0, 6, 12], 120)
    assert_as_defined(small(kind, 2).fit(X, target_for(kind, score), weights), awkward_rows(X, 8))


@pytest.mark.parametrize(("scale", "offset"), [(2.0**1020, 0), (2.0**-900, 0), (1, 2.0**40)])
def test_values_follow_the_targets_scale_and_ignore_their_offset(scale, offset):
    X, score = numeric(100)
    y = np.round(score)
    plain, moved = (shap_values(DecisionTreeRegressor().fit(X, own), X)[0] for own in (y, y * scale + offset))
    assert_allclose(moved / scale, plain, rtol=0, atol=1e-12)


@pytest.mark.filterwarnings("ignore:y has more classes")
@pytest.mark.parametrize("kind", [TREES[0], *QUINLAN, FORESTS[0], BOOSTERS[0]])
@pytest.mark.parametrize("classes", [1, 60])
def test_one_class_and_many(kind, classes):
    X, score = mixed(400)
    assert_adds_up(small(kind, 2).fit(X, target_for(kind, score, classes)), X[:20])


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_trees_with_no_split_credit_nothing(kind):
    X = np.ones((40, 2))
    values, _ = assert_adds_up(small(kind).fit(X, np.arange(40) % 3), X)
    assert not values.any()


def test_splits_of_many_categories_in_trees_laid_out_together():
    X, score = mixed(3_000, categories=700)
    model = small(FORESTS[3], 4, max_depth=4, max_features=1).fit(X[["a", "kind", "flag"]], score)
    assert sum(tree.arrays.categories.max(initial=0) > 256 for tree in model._trees()) > 1
    assert_as_defined(model, awkward_rows(X[["a", "kind", "flag"]], 10))


def test_a_booster_is_explained_on_its_margin_with_each_rounds_own_rate(tmp_path):
    X, score = numeric(200)
    model = small(BOOSTERS[1], loss="poisson", warm_start=True).fit(X, np.exp(score / 2))
    model.set_params(n_estimators=7, learning_rate=0.5).fit(X, np.exp(score / 2))
    model.estimators_ = model.estimators_[:6]
    model.save(tmp_path / "model")
    values, base = shap_values(arraytree.load(tmp_path / "model"), X)
    assert_allclose(base + values.sum(axis=1), np.log(model.predict(X)), rtol=0, atol=1e-12)


def test_every_form_of_a_table_gives_the_same_bytes():
    X, y = numeric(150, 8)
    X[X < 0] = 0
    X[::7, 0], X[::9, 1] = np.inf, np.nan
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = small(FORESTS[1]).fit(frame, y)
    expected = assert_adds_up(model, X)[0].tobytes()
    forms = sparse.csr_matrix(X), sparse.coo_array(X), np.asfortranarray(X, float), frame.iloc[:, ::-1].assign(more=1)
    assert [shap_values(model, form)[0].tobytes() == expected for form in forms] == [True] * 4


@pytest.mark.parametrize("kind", [FORESTS[0], BOOSTERS[0], C45Classifier])
def test_neither_threads_nor_the_other_rows_change_a_byte(kind, monkeypatch):
    X, score = mixed(300)
    model = small(kind, n_jobs=1).fit(X, target_for(kind, score))
    usual, _ = shap_values(model, X)
    for name, size in {"GROUP_NODES": 200, "SWEEP_LEAVES": 5, "TASK_VISITS": 150}.items():
        monkeypatch.setattr(shapley_layout, name, size)
    monkeypatch.setattr(shapley, "CACHED_NODES", 0)
    model = pickle.loads(pickle.dumps(model))  # which has no cached layout
    values, base = shap_values(model, X)
    assert_allclose(values, usual, rtol=0, atol=1e-13)
    threaded = shap_values(model.set_params(n_jobs=3), X)
    assert (threaded[0].tobytes(), threaded[1].tobytes()) == (values.tobytes(), base.tobytes())
    assert shap_values(model, X[77:86])[0].tobytes() == values[77:86].tobytes()


def test_a_cached_layout_follows_the_model_and_goes_with_it():
    X, y = numeric(100)
    model = small(FORESTS[1]).fit(X, y)
    model.predict(X)
    before = pickle.dumps(model)
    assert_adds_up(model, X)
    assert_adds_up(model, X[::-1])
    assert pickle.dumps(model) == before
    del model.estimators_[0]
    assert_adds_up(model, X)
    assert_adds_up(model.pruned(0.05), X)
    assert_adds_up(model.fit(X, -y), X)
    tree = weakref.ref(model[0].tree_)
    del model
    gc.collect()
    assert tree() is None


@pytest.mark.parametrize("count", [1, 2, 5, 8, 9, 40, 750])
def test_a_rule_integrates_every_power_that_it_should(count):
    points, weights = gauss_rule(count)
    powers = np.arange(2 * count)
    assert_allclose(points ** powers[:, None] @ weights, 1 / (powers + 1), rtol=1e-12)


def test_mistakes_are_named():
    X, y = numeric(30)
    model = small(FORESTS[1]).fit(X, y)
    with pytest.raises(NotFittedError):
        shap_values(DecisionTreeRegressor(), X)
    with pytest.raises(TypeError, match="pass the fitted estimator inside it"):
        shap_values(make_pipeline(model), X)
    with pytest.raises(TypeError, match=r"not a sklearn\.tree"):
        shap_values(sklearn_tree.DecisionTreeRegressor().fit(X, y), X)
    with pytest.raises(ValueError, match="expecting 5 features"):
        shap_values(model, X[:, :3])
    with pytest.raises(MemoryError, match="fewer rows at a time"):
        shap_values(model, np.broadcast_to(X[0], (10**12, 5)))
    model.estimators_[0] = DecisionTreeRegressor().fit(np.tile(X, 2), y)
    with pytest.raises(ValueError, match="other features"):
        shap_values(model, X)
    model.estimators_.clear()
    with pytest.raises(ValueError, match="estimators_ is empty"):
        shap_values(model, X)
