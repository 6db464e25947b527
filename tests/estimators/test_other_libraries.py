"""The names and values of XGBoost, LightGBM and CatBoost get an error that gives ours."""

import inspect

import pytest
from samples import numeric
from sklearn.metrics import get_scorer_names

import arraytree
from arraytree import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from arraytree.estimators import other_libraries

X, Y = numeric(50)
NAMES = [
    (GradientBoostingRegressor, "num_leaves", "use max_leaf_nodes"),
    (GradientBoostingClassifier, "gamma", r"use min_impurity_decrease \(divide"),
    (GradientBoostingClassifier, "scale_pos_weight", "use class_weight"),
    (GradientBoostingRegressor, "iterations", "use n_estimators"),
    (HistGradientBoostingRegressor, "iterations", "use max_iter"),
    (RandomForestRegressor, "subsample", "use max_samples"),
    (RandomForestRegressor, "max_dept", "did you mean 'max_depth'"),
    (RandomForestRegressor, "reg_lambda", "its parameters are .*n_estimators"),
]


@pytest.mark.parametrize(("kind", "name", "advice"), NAMES)
def test_an_unknown_name_gets_our_spelling(kind, name, advice):
    with pytest.raises(TypeError, match=f"{kind.__name__}.*unexpected keyword argument '{name}'; {advice}"):
        kind(**{name: 1})
    with pytest.raises(ValueError, match=f"Invalid parameter '{name}'.*; {advice}"):
        kind().set_params(**{name: 1})


@pytest.mark.parametrize(
    ("kind", "name", "advice"),
    [
        (GradientBoostingRegressor, "base_margin", "use offset"),
        (GradientBoostingRanker, "group", "use qid"),
        (GradientBoostingRegressor, "early_stopping_rounds", "give the constructor n_iter_no_change"),
        (GradientBoostingRegressor, "verbose", "give the constructor verbose"),
    ],
)
def test_so_does_an_unknown_argument_of_fit(kind, name, advice):
    with pytest.raises(TypeError, match=advice):
        kind().fit(X, Y, **{name: 1})


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [("max_depth", -1, "max_depth=None"), ("loss", "reg:tweedie", "loss='tweedie'"), ("verbose", -1, "verbose=0")],
)
def test_another_librarys_value_gets_ours(name, value, advice):
    with pytest.raises(ValueError, match=f"Use {advice}"):
        GradientBoostingRegressor(**{name: value}).fit(X, Y)


def test_all_the_advice_names_what_exists():
    kinds = [kind for name in arraytree.__all__ if hasattr(kind := getattr(arraytree, name), "fit")]
    for table, method in ((other_libraries._ADVICE, "__init__"), (other_libraries._FIT_ADVICE, "fit")):
        known = {name for kind in kinds for name in inspect.signature(getattr(kind, method)).parameters}
        assert {advice.split()[0] for advice in table} <= known
    assert set(other_libraries.METRIC_NAMES.values()) <= set(get_scorer_names())
