"""Warnings point at the user's line, and one call's warning does not hide another's."""

import warnings

import numpy as np
import pandas as pd
import pytest

from arraytree import DecisionTreeClassifier, GradientBoostingRegressor, RandomForestClassifier

X = pd.DataFrame({"size": np.arange(40.0)})
Y = np.arange(40) % 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: DecisionTreeClassifier().fit(X, Y).predict(X.to_numpy()),
        lambda: DecisionTreeClassifier().fit(X.assign(town=["Oslo", "oslo"] * 20), Y),
        lambda: RandomForestClassifier(1, oob_score=True, random_state=0).fit(X, Y),
        lambda: GradientBoostingRegressor(n_estimators=1, warm_start=True).fit(X, Y).fit(X, Y),
    ],
    ids=["feature names", "spellings", "out of bag", "warm start"],
)
def test_a_warning_points_at_the_line_that_called(call):
    with pytest.warns(UserWarning, match="feature names|letter case|out of bag|Warm-start") as caught:
        call()
    assert {(warning.filename, warning.lineno) for warning in caught} == {(__file__, call.__code__.co_firstlineno)}


def test_pythons_default_filter_shows_the_same_warning_for_each_fit_in_a_script():
    towns = X.assign(town=["Oslo", "oslo"] * 20)
    with warnings.catch_warnings(record=True, action="default") as caught:
        DecisionTreeClassifier(max_depth=1).fit(towns, Y)
        DecisionTreeClassifier(max_depth=2).fit(towns, Y)
    assert sum("letter case" in str(warning.message) for warning in caught) == 2
