"""scikit-learn's tools for inspecting and calibrating a model, on numbers and on frames with text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import BOOSTERS, FORESTS, QUINLAN, TREES, mixed, small, target_for
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import PartialDependenceDisplay, partial_dependence, permutation_importance

KINDS = TREES + QUINLAN + FORESTS + BOOSTERS


@pytest.fixture(params=["numbers", "text"])
def problem(request):
    """Columns 0 and 1 matter, and column 2 is noise with missing values."""
    rng = np.random.default_rng(0)
    size, codes, noise = rng.standard_normal(300), rng.integers(0, 3, 300), rng.standard_normal(300)
    noise[::10] = np.nan
    if request.param == "numbers":
        return np.column_stack([size, codes, noise]), size + codes
    return pd.DataFrame(
        {"size": size, "colour": np.array(["blue", "green", "red"])[codes], "noise": noise}
    ), size + codes


def with_column(X, column, value):
    changed = pd.DataFrame(X).copy()
    changed[changed.columns[column]] = value
    return changed


@pytest.mark.parametrize("kind", KINDS)
def test_permutation_importance_finds_the_columns_that_matter(kind, problem):
    X, y = problem[0], target_for(kind, problem[1], 2)
    model = small(kind, 10).fit(X[:200], y[:200])
    found = permutation_importance(model, X[200:], y[200:], n_repeats=2, random_state=0).importances_mean
    assert found[:2].min() > 0.08 > found[2]


@pytest.mark.parametrize("kind", KINDS)
def test_partial_dependence_is_the_mean_prediction_with_one_column_set(kind, problem):
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots(1, 2)
    X, y = problem[0], target_for(kind, problem[1], 2)
    model = small(kind).fit(X, y)
    display = PartialDependenceDisplay.from_estimator(
        model, X, [0, 1], categorical_features=[1], grid_resolution=3, ax=axes
    )
    for column, found in enumerate(display.pd_results):
        tables = [with_column(X, column, value) for value in found.grid_values[0]]
        means = [
            (model.predict_proba(t)[:, 1] if hasattr(model, "classes_") else model.predict(t)).mean() for t in tables
        ]
        assert_allclose(found.average[0], means)
        assert means[0] < means[-1]


@pytest.mark.parametrize("kind", [TREES[1], FORESTS[1], BOOSTERS[3]])
def test_partial_dependence_on_a_column_with_missing_values_takes_a_given_grid(kind):
    X, y = mixed(200)
    X, grids = X.astype({"b": float, "kind": "category"}), {"b": [-1.0, 1.0], "kind": ["k0", "k2"]}
    model = small(kind).fit(X, y)
    for name, grid in grids.items():
        found = partial_dependence(model, X, [name], categorical_features=["kind"], custom_values={name: grid})
        assert_allclose(found.average[0], [model.predict(X.assign(**{name: value})).mean() for value in grid])


@pytest.mark.parametrize("kind", BOOSTERS[::2])
def test_a_boosters_partial_dependence_can_be_on_its_margin(kind, problem):
    X, y = problem[0], target_for(kind, problem[1], 3)
    model = small(kind).fit(X, y)
    found = partial_dependence(model, X, [0], response_method="decision_function", grid_resolution=2)
    means = [model.decision_function(with_column(X, 0, value)).mean(axis=0) for value in found.grid_values[0]]
    assert_allclose(found.average.T, means)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "Classifier" in kind.__name__])
@pytest.mark.parametrize(("method", "classes"), [("sigmoid", 2), ("isotonic", 3)])
def test_calibration_gives_probabilities_that_match_the_class_fractions(kind, method, classes, problem):
    X, y = problem[0], np.array(["low", "mid", "top"])[target_for(kind, problem[1], classes)]
    fitted = FrozenEstimator(small(kind).fit(X[:150], y[:150]))
    for inner in (small(kind), fitted):
        model = CalibratedClassifierCV(inner, method=method, cv=2).fit(X[150:], y[150:])
        assert_allclose(model.predict_proba(X).mean(axis=0), 1 / classes, atol=0.08)
        assert model.score(X, y) > 1 / classes + 0.25
