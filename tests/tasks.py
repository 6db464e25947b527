"""A small fit of each job beyond one target and a usual loss, for the tests of what all must do."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from samples import BOOSTERS, FORESTS, TREES, mixed, model_bytes, several_targets, side_by_side, small

import arraytree

X, _SCORE = mixed(240)
_TARGETS, _LABELS = several_targets(X, _SCORE), several_targets(X, _SCORE, classes=True)
_AMOUNTS = pd.Series(np.floor(np.exp(_SCORE / 2)), name="y")
_OFFSET, _QID = pd.Series(np.cos(np.arange(240)), name="base"), pd.Series(np.arange(240) % 9, name="query")


class Task(NamedTuple):
    model: Any
    y: Any
    offset: Any = None
    qid: Any = None

    def given(self, *roles):
        return {role: value for role in roles if (value := getattr(self, role)) is not None}

    def fitted(self):
        return self.model.__sklearn_clone__().fit(X, self.y, **self.given("offset", "qid"))

    def names(self, *roles):
        """The same arguments, as the names of columns of `table`."""
        return {role: getattr(value, "name", None) or list(value) for role, value in self.given(*roles).items()}

    @property
    def table(self):
        return pd.concat([X, *self.given("y", "offset", "qid").values()], axis=1)


def _booster(kind=BOOSTERS[1], **settings):
    return small(kind, 3, max_depth=3, max_bins=30, **settings)


def squared_error(y, raw):
    return raw - y, np.ones_like(raw)


TASKS = {
    "tree of targets": Task(small(TREES[1], max_depth=4), _TARGETS),
    "forest of labels": Task(small(FORESTS[0], 3, max_depth=4), _LABELS),
    "booster of targets": Task(_booster(grow_policy="mixed", early_stopping=True), _TARGETS),
    "poisson tree": Task(small(TREES[1], criterion="poisson", max_depth=4), _AMOUNTS),
    "absolute error forest": Task(small(FORESTS[3], 3, criterion="absolute_error", max_depth=4), _AMOUNTS),
    "tweedie with offset": Task(_booster(loss="tweedie", tweedie_power=1.3), _AMOUNTS, _OFFSET),
    "exponential with offset": Task(_booster(BOOSTERS[0], loss="exponential"), _AMOUNTS > 1, _OFFSET),
    "exponential": Task(_booster(BOOSTERS[0], loss="exponential"), _AMOUNTS > 1),
    "custom loss": Task(_booster(loss=squared_error, early_stopping=True), _AMOUNTS),
    "quantiles": Task(_booster(loss="quantile", alpha=[0.45, 0.5, 0.55], learning_rate=1), _TARGETS["first"]),
    "interactions": Task(_booster(interaction_cst=[{"a", "b"}, {"c", "kind"}], grow_policy="mixed"), _AMOUNTS),
    "ranker": Task(_booster(arraytree.GradientBoostingRanker, early_stopping=True), _AMOUNTS.clip(0, 4), None, _QID),
    "quantile forest": Task(small(arraytree.RandomForestQuantileRegressor, default_quantiles=[0.1, 0.9]), _AMOUNTS),
}


def outputs(model, X, **offset):
    """Its probabilities or its predictions, as one array."""
    return side_by_side(getattr(model, "predict_proba", model.predict)(X, **offset))


def assert_same_model(found, expected, task):
    assert model_bytes(found) == model_bytes(expected)
    offset = task.given("offset")
    np.testing.assert_array_equal(outputs(found, X, **offset), outputs(expected, X, **offset), strict=True)
    np.testing.assert_array_equal(found.predict(X, **offset), expected.predict(X, **offset))
