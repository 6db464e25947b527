"""Reading the reference text, and finding the description that applies to an estimator.

The text is numpydoc's: a line `name : type`, and then an indented description, which may hold Markdown links into
docs/. A line that ends in `@ scope` applies only to those estimators, and takes precedence over one with no scope.
A scope is a list of families, class names or patterns of them, separated by commas.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

FAMILIES = {
    "trees": "CART trees, ID3Classifier, C45Classifier",
    "CART trees": "DecisionTree*, ExtraTreeClassifier, ExtraTreeRegressor",
    "forests": "RandomForest*, ExtraTrees*",
    "quantile forests": "*QuantileRegressor",
    "boosters": "GradientBoosting*, HistGradientBoosting*",
    "boosted classifiers": "*BoostingClassifier",
    "boosted regressors": "*BoostingRegressor",
    "CART and forest classifiers": "*TreeClassifier, *TreesClassifier, *ForestClassifier",
    "CART and forest regressors": "*TreeRegressor, *TreesRegressor, *ForestRegressor, quantile forests",
    "classifiers": "*Classifier",
    "regressors": "*Regressor",
}
_ENTRY = re.compile(r"^(\S.*?) : (.*?)(?: @ (.*))?\n((?: .*\n?)+)", re.MULTILINE)


class Entry(NamedTuple):
    name: str
    type: str
    scope: str
    description: str


def read_entries(text: str) -> list[Entry]:
    return [Entry(name, kind, scope, " ".join(lines.split())) for name, kind, scope, lines in _ENTRY.findall(text)]


@cache
def in_scope(estimator: str, scope: str) -> bool:
    """Whether the class of this name is in the scope. An empty scope holds every class."""
    return not scope or any(
        in_scope(estimator, FAMILIES[part]) if part in FAMILIES else fnmatchcase(estimator, part)
        for part in scope.split(", ")
    )


def look_up(entries: Iterable[Entry], name: str, estimators: list[str]) -> Entry | None:
    """The first entry of this name whose scope holds all these classes or, failing that, the one with no scope."""
    found = [entry for entry in entries if entry.name == name and all(in_scope(own, entry.scope) for own in estimators)]
    return min(found, key=lambda entry: not entry.scope, default=None)
