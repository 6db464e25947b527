"""Targets that are huge, tiny, constant, far apart or wrong."""

import numpy as np
import pandas as pd
import pytest
from samples import (
    BOOSTERS,
    CLASSIFIERS,
    EVERY,
    FORESTS,
    IDENTITY_LOSSES,
    REGRESSORS,
    fitted,
    model_bytes,
    numeric,
    small,
    splits,
    unbounded,
)

from arraytree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)

CHANGES = {
    "2^40": lambda y: y * 2.0**40,
    "2^-40": lambda y: y * 2.0**-40,
    "2^-1000": lambda y: y * 2.0**-1000,
    "2^1016": lambda y: y * 2.0**1016,
    "+1e9": lambda y: y + 1e9,
}


def whole_numbers(rows, seed=0):
    X, score = numeric(rows, seed=seed)
    return X, np.round(score * 20)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_scaling_or_shifting_the_target_keeps_the_splits(device, kind):
    X, y = whole_numbers(60)
    model = small(kind, 3, min_samples_leaf=2, max_depth=4)
    plain = fitted(model, device, X, y)
    for name, change in CHANGES.items():
        changed = fitted(model, device, X, change(y))
        assert splits(changed) == splits(plain), name
        np.testing.assert_allclose(changed.predict(X), change(plain.predict(X)), rtol=1e-12)
        assert changed.score(X, change(y)) == pytest.approx(plain.score(X, y))
        np.testing.assert_allclose(changed.feature_importances_, plain.feature_importances_, rtol=1e-5)


@pytest.mark.parametrize("loss", IDENTITY_LOSSES)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_and_through_many_rounds_of_any_loss(loss, change):
    X, y = whole_numbers(3_000)
    plain, changed = (small(GradientBoostingRegressor, 60, loss=loss).fit(X, target) for target in (y, change(y)))
    assert splits(changed) == splits(plain)


def test_out_of_bag_scores_of_huge_targets(device):
    X, y = whole_numbers(60)
    model = small(FORESTS[1], 20, oob_score=True, max_depth=3)
    assert fitted(model, device, X, y * 2.0**1016).oob_score_ == model.fit(X, y).oob_score_


def test_denormal_targets():
    X, y = whole_numbers(250)
    assert DecisionTreeRegressor().fit(X, y * 2.0**-1060).predict(X).tolist() == (y * 2.0**-1060).tolist()


def test_the_default_tolerance_does_not_stop_a_tiny_target_early():
    X, y = whole_numbers(2_000)
    model = small(HistGradientBoostingRegressor, 30, early_stopping=True)
    assert [model.fit(X, target).n_iter_ for target in (y, y * 2.0**-40)] == [30, 30]


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_constant_target_is_one_leaf_with_that_value(device, kind):
    X = numeric(20)[0]
    for value in (0.1, 0.0, -1.7e308, 1e-310):
        model = fitted(small(kind, 7, min_samples_leaf=1), device, X, np.full(20, value))
        assert ({tree.node_count for tree in model._trees()}, set(model.predict(X))) == ({1}, {value})
        assert not model.feature_importances_.any()


@pytest.mark.parametrize("kind", REGRESSORS)
def test_targets_at_both_ends_of_float64(kind):
    X, y = np.arange(40.0)[:, None], np.where(np.arange(40) < 36, 1.7e308, -1.7e308)
    if kind in BOOSTERS:
        with pytest.raises(ValueError, match="scale it down"):
            unbounded(kind).fit(X, y)
    else:
        np.testing.assert_allclose(unbounded(kind, 9).fit(X, y).predict(X), y, rtol=1e-15)


@pytest.mark.parametrize("outlier", [1e15, -1e15, 1e300])
def test_an_outlier_hides_no_other_row(device, outlier):
    X, y = numeric(60)
    far_X, far_y = np.r_[X, np.full((1, 5), 99, np.float32)], np.r_[y, outlier]
    with_outlier = fitted(DecisionTreeRegressor(max_depth=4), device, far_X, far_y)
    np.testing.assert_allclose(with_outlier.predict(X), DecisionTreeRegressor(max_depth=3).fit(X, y).predict(X))
    y[7] = outlier  # among the others
    assert fitted(DecisionTreeRegressor(), device, X, y).predict(X).tolist() == y.tolist()


def test_xor_needs_a_split_of_no_gain():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_one_class(device, kind):
    X = numeric(20)[0]
    model = fitted(small(kind, 2), device, X, ["only"] * 20)
    assert (set(model.predict(X)), model.predict_proba(X).tolist()) == ({"only"}, [[1.0]] * 20)


def test_a_class_that_a_bootstrap_lacks(device):
    X, y = np.arange(20.0)[:, None], np.r_[[0] * 10, 1, [2] * 9]
    forest = fitted(small(RandomForestClassifier, 8), device, X, y)
    drawn = [10 in rows for rows in forest.estimators_samples_]
    assert 0 < sum(drawn) < 8
    assert forest.predict_proba(X)[10, 1] == np.mean(drawn)


@pytest.mark.parametrize("kind", FORESTS)
def test_rows_never_out_of_bag_are_left_out_of_the_score(device, kind):
    X, y = np.arange(40.0)[:, None] % 2, np.arange(40) % 2
    with pytest.warns(UserWarning, match="never out of bag"):
        assert fitted(small(kind, 2, bootstrap=True, oob_score=True), device, X, y).oob_score_ == 1


@pytest.mark.parametrize("kind", FORESTS)
def test_trees_with_no_split_leave_importances_finite(kind):
    forest = small(kind, 20, bootstrap=True).fit([[0, 5], [1, 5], [2, 5]], [0, 0, 1])
    assert {tree.get_depth() > 0 for tree in forest} == {False, True}
    assert forest.feature_importances_.tolist() == [1, 0]


FRAME = pd.DataFrame({"a": [0, 1, 2], "b": [5, 3, 4]})
MISTAKES = [
    (FRAME, [0, np.nan, 1], None, "y.* missing value.* row 1"),
    (FRAME, [0, None, 1], None, "y.* missing value.* row 1"),
    (FRAME, ["0", np.nan, "1"], None, "y.* missing value.* row 1"),
    (FRAME, np.ma.array([0, 1, 1], mask=[0, 1, 0]), None, "y.* missing value.* row 1"),
    (FRAME, np.array([0, pd.NA, 1], object), None, "y.* missing value.* row 1"),
    (FRAME, pd.Series([0, None, 1], dtype="Int64"), None, "y.* missing value.* row 1"),
    (FRAME, [0, 1, np.inf], None, "y contains infinity in row 2"),
    (FRAME, np.array([0, 1, -np.inf], object), None, "y contains infinity in row 2"),
    (FRAME, [0, 1, 1], [1, -1, 1], "sample_weight is negative in row 1"),
    (FRAME, [0, 1, 1], [1, np.nan, 1], "sample_weight.* missing value.* row 1"),
    (FRAME, [0, 1, 1], np.ma.array([1, 1, 1], mask=[0, 0, 1]), "sample_weight.* missing value.* row 2"),
    (FRAME, [0, 1, 1], [0, 0, 0], "every sample weight is zero"),
    (FRAME[:0], [], None, "0 sample"),
    (FRAME, [0, 1], None, "X has 3 rows, but y has 2"),
    (FRAME, [0, 1, 1], [1, 1], "X has 3 rows, but sample_weight has 2"),
]


@pytest.mark.parametrize("kind", EVERY)
def test_a_mistake_is_named_and_the_earlier_fit_stays(device, kind):
    earlier = pd.DataFrame({"p": [0, 1, 2, 3], "q": list("xyxy")})
    model = unbounded(kind, 1, device=device).fit(earlier, [0, 0, 7, 7])
    before = model_bytes(model), model.predict(earlier).tolist()
    for X, y, weights, message in MISTAKES:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, weights)
    with pytest.raises(ValueError, match=r"lacks.*'q'"):
        model.predict(earlier[["p"]])
    assert (model_bytes(model), model.predict(earlier).tolist()) == before


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(
    "y",
    [np.arange(20_000) / 7, (np.arange(20_000) / 7).astype(object), np.arange(20_000), np.arange(100_000)],
    ids=["floats", "objects", "whole", "over the limit"],
)
def test_a_continuous_target_is_refused_by_a_classifier(kind, y):
    with pytest.raises(ValueError, match="use a regressor"):
        kind().fit(np.zeros((len(y), 60)), y)
