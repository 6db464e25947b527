"""Any fitted model as exports see it: binary trees whose values add up, and what becomes of the sums."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.schema import Schema
from ..estimators.base import TreeModel
from ..estimators.booster import Boosting
from ..kernels.contract import Array
from ..model.average import Span
from ..model.tree import FRACTION_TIE
from .binary import BinaryTree, as_binary

IDENTITY, EXP, LOGISTIC, SOFTMAX = "identity", "exp", "logistic", "softmax"
LEAST_MARGIN, MOST_MARGIN = -600.0, 300.0  # the model's own exp clips to these


def fitted_schema(model: Any) -> Schema:
    if not isinstance(model, TreeModel):
        advice = "; pass its last step, and transform the table first" * hasattr(model, "steps")
        raise TypeError(f"a {type(model).__name__} is not one of arraytree's estimators{advice}")
    model._require_fitted()
    return model._schema


def _plain_labels(classes: Array) -> list[Any]:
    """Booleans, 64-bit integers, floats or text, which every format has. Any other label is given as text."""
    labels = [label.item() if isinstance(label, np.number | np.bool_) else label for label in classes.tolist()]
    kinds = {type(label) for label in labels}
    if classes.dtype.kind not in "mM":
        if kinds in ({bool}, {float}) or (kinds == {int} and all(-(2**63) <= label < 2**63 for label in labels)):
            return labels
        if kinds == {int, float}:
            return [float(label) for label in labels]
    return [label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label) for label in classes]


class Ensemble:
    """A row's scores are its leaves' values, added in the trees' order, over `divisor`, plus `baseline`.

    `link` turns scores into the prediction or the probabilities. The label is the first whose score is within `tie`
    of the highest; a LOGISTIC score is the second class's, and the first has 0.
    """

    def __init__(self, model: Any, assume_known: bool) -> None:
        self.schema, self.name = fitted_schema(model), type(model).__name__
        model._check_trees()
        self._trees = model._trees()
        self.count, self.nodes = len(self._trees), sum(tree.node_count for tree in self._trees)
        if not self.count:
            raise ValueError(f"this {self.name} has no tree left in estimators_; fit it again")
        first = self._trees[0]
        if first.fractional and first.node_count > 1 and not assume_known:
            raise ValueError(
                "C4.5 shares a row with a missing value or an unseen category among branches, which no export can do. "
                "To export it for rows without them, pass assume_known=True (--assume-known); "
                "any other row then takes the heaviest branch"
            )
        self.labels = _plain_labels(model.classes_) if model._has_classes else None
        self.tie = FRACTION_TIE * first.fractional
        self.width = first.max_n_classes  # the scores that one leaf adds to
        self.boosted = isinstance(model, Boosting)
        if self.boosted:
            self.baseline, self.divisor = model._baseline, 1
            self._rates = np.repeat(model._rates, len(self.baseline)).tolist()
            self.link = (SOFTMAX if len(self.labels) != 2 else LOGISTIC) if self.labels else EXP
            self.link = self.link if model._linked else IDENTITY
        else:
            self.baseline, self.divisor = np.zeros(self.width), self.count
            self._rates, self.link = [1.0] * self.count, IDENTITY
            if not first.has_classes and max(map(abs, Span.of(self._trees))) > sys.float_info.max / self.count:
                raise ValueError("an export adds up the trees before it divides, which overflows here; scale y down")
        self.scores = len(self.baseline)

    def trees(self) -> Iterator[tuple[int, BinaryTree]]:
        """(the first score that it adds to, the tree), one at a time: together they may not fit in memory."""
        for number, tree in enumerate(self._trees):
            yield number * self.width % self.scores, as_binary(tree, self.schema, self._rates[number])
