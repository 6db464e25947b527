"""`shap_explanation`, in the real plots of the `shap` package."""

import copy
import doctest
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import BOOSTERS, FORESTS, TREES, mixed, numeric, several_targets, small, target_for
from scipy import sparse
from shapley_oracle import explained

from arraytree import shap_explanation, shap_values

pytestmark = pytest.mark.filterwarnings(
    "ignore::PendingDeprecationWarning", "ignore:.*'id'", "error::RuntimeWarning", "ignore:The NumPy global RNG"
)
shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")

ROWS = 300
SPECIES = np.array(["cat", "dog", "eel"])


def customers():
    """Categories, booleans, dates, durations and missing values, and an identifier that the models leave out."""
    X, score = mixed(ROWS, categories=4)
    days = np.random.default_rng(1).permutation(ROWS)
    joined = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).mask(X.index % 11 == 5)
    X = X.assign(joined=joined, waited=pd.to_timedelta(days % 7, "min"), id=[f"user{n}" for n in range(ROWS)])
    return X, score + days / 100


def drawn(plot, explanation, **options):
    """The texts of a plot's ticks, once it is rendered."""
    pyplot.switch_backend("agg")
    try:
        plot(explanation, show=False, **options)
        pyplot.gcf().canvas.draw()
        return [label.get_text() for ax in pyplot.gcf().axes for label in ax.get_xticklabels() + ax.get_yticklabels()]
    finally:
        pyplot.close("all")


@pytest.mark.parametrize(
    ("kind", "classes"), [(BOOSTERS[0], 2), (FORESTS[0], 2), (FORESTS[0], 3), (BOOSTERS[0], 3), (FORESTS[1], 0)]
)
def test_the_plots_show_names_and_labels(kind, classes):
    X, score = customers()
    model = small(kind).fit(X, SPECIES[target_for(kind, score, classes)] if classes else score)
    explanation = shap_explanation(model, X)
    if classes == 3:
        assert explanation.output_names == ["cat", "dog", "eel"]
        explanation = explanation[:, :, "dog"]
    assert explanation.output_names == ("dog" if classes else None)
    predicted = explained(model, X)
    expected = predicted[:, 1] if predicted.ndim == 2 else predicted
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), expected, rtol=0, atol=1e-12)

    assert set(X) <= set(drawn(shap.plots.beeswarm, explanation, max_display=20))
    assert set(X) <= set(drawn(shap.plots.bar, explanation, max_display=20))
    row = int(np.flatnonzero(X.kind.notna() & X.joined.notna())[0])
    wanted = {f"{X.kind[row]} = kind", f"{X.flag[row]} = flag", f"{X.joined[row]:%Y-%m-%d} = joined", "unused = id"}
    assert wanted <= set(drawn(shap.plots.waterfall, explanation[row], max_display=20))
    assert f"{X.flag[row]} = flag" in drawn(shap.plots.bar, explanation[row], max_display=20)
    assert {"k0", "k1", "k2", "k3"} <= set(drawn(shap.plots.scatter, explanation[:, "kind"]))


@pytest.mark.parametrize("name", ["a", "b", "few", "kind", "flag", "joined", "waited", "id"])
def test_each_kind_of_feature_can_be_an_axis_or_the_colour_of_a_scatter_plot(name):
    X, score = customers()
    explanation = shap_explanation(small(BOOSTERS[1]).fit(X, score), X)
    assert 0 < len(drawn(shap.plots.scatter, explanation[:, name], color=explanation)) < 40
    assert 0 < len(drawn(shap.plots.scatter, explanation[:, "c"], color=explanation[:, name])) < 40


@pytest.mark.filterwarnings("ignore:.*never saw")
def test_data_is_numeric_and_display_data_has_the_labels():
    X, score = customers()
    model = small(FORESTS[1]).fit(X, score)
    rows = X[:3].assign(kind=["k2", None, "new"], joined=pd.to_datetime(["2024-07-02", None, "2025-01-01"]))
    explanation = shap_explanation(model, rows.iloc[:, ::-1])
    assert explanation.feature_names == list(X)
    assert explanation.data.dtype == np.float64
    assert_array_equal(explanation.values, shap_values(model, rows)[0])
    assert_array_equal(explanation[:, "a"].data, rows.a)
    assert_array_equal(explanation[:, "kind"].data, [list(model.categories_[5]).index("k2"), np.nan, np.nan])
    assert explanation[:, "kind"].display_data.tolist() == ["k2", "missing", "missing"]
    assert_allclose(explanation[:, "joined"].data, [2024.5, np.nan, 2025], rtol=0, atol=0.005)
    assert_array_equal(explanation[:, "waited"].data, rows.waited.dt.total_seconds())
    for same in (explanation, copy.deepcopy(explanation), pickle.loads(pickle.dumps(explanation))):
        assert list(map(str, same.display_data[:, 7])) == ["2024-07-02", "missing", "2025-01-01"]


@pytest.mark.parametrize("rows", [1, 3, 5])
def test_as_many_rows_as_features_or_classes_confuse_no_axis(rows):
    X, score = numeric(100)
    model = small(FORESTS[0]).fit(X, target_for(FORESTS[0], score))
    explanation = shap_explanation(model, sparse.csr_array(X[:rows]))
    assert explanation.display_data is None
    assert_array_equal(explanation.data, X[:rows])
    one = explanation[rows - 1, :, "2"]
    assert one.base_values + one.values.sum() == pytest.approx(model.predict_proba(X)[rows - 1, 2])
    assert any(label.endswith("= x[4]") for label in drawn(shap.plots.waterfall, one))


def test_outputs_are_named_for_their_targets_quantiles_and_classes():
    X, score = mixed(200)

    def names(model):
        return shap_explanation(model, X).output_names

    assert names(small(TREES[1]).fit(X, several_targets(X, score))) == ["first", "second", "third"]
    labels = several_targets(X, score, classes=True)[["first", "second"]]
    assert names(small(TREES[0]).fit(X, labels)) == ["first_False", "first_True", "second_down", "second_up"]
    assert names(small(BOOSTERS[1], loss="quantile", alpha=[0.1, 0.9]).fit(X, score)) == ["0.1", "0.9"]
    assert names(small(FORESTS[0]).fit(X, SPECIES[np.arange(200) % 3]).estimators_[0]) == list(SPECIES)


def test_a_missing_package_and_a_result_too_large_are_named(monkeypatch):
    X, y = numeric(30)
    model = small(FORESTS[1]).fit(X, y)
    with pytest.raises(MemoryError, match="fewer rows at a time"):
        shap_explanation(model, np.broadcast_to(X[0], (10**12, 5)))
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match="extra `shap`"):
        shap_explanation(model, X)


def test_the_docstrings_example_runs():
    example = doctest.DocTestParser().get_doctest(shap_explanation.__doc__, {}, "example", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
