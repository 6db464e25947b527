"""An Ensemble as exports see it: binary trees whose values add up, and a link from the sums to predictions."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels.contract import Array
from ..model.ensemble import BOOSTER, Ensemble, HoldsEnsemble
from ..model.flat_tree import FRACTION_TIE
from .binary import BinaryTree, as_binary

MIN_RAW, MAX_RAW = -600.0, 300.0  # the model's own exp clips a raw prediction to these


def ensemble_to_export(estimator: object) -> Ensemble:
    if not isinstance(estimator, HoldsEnsemble):
        advice = "; pass its last step, and transform the table first" * hasattr(estimator, "steps")
        raise TypeError(f"a {type(estimator).__name__} is not one of arraytree's estimators{advice}")
    return estimator._ensemble()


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


class ExportModel:
    """A row's scores are its leaves' values, added in the trees' order, divided by `divisor`, plus `baseline`.

    `link` turns scores into the prediction or the probabilities. The label is the first whose score is within `tie`
    of the highest; a LOGISTIC score is the second class's, and the first has 0.
    """

    def __init__(self, model: Ensemble, assume_known: bool) -> None:
        self.schema, self.name, self._trees = model.schema, model.name, model.trees
        self.count = len(self._trees)
        self.nodes = sum(tree.node_count for tree in self._trees)
        if not self.count:
            raise ValueError(f"this {self.name} has no tree left in estimators_; fit it again")
        first = self._trees[0]
        if first.fractional and first.node_count > 1 and not assume_known:
            raise ValueError(
                "C4.5 shares a row with a missing value or an unseen category among branches, which no export can do. "
                "To export it for rows without them, pass assume_known=True (--assume-known); "
                "any other row then takes the heaviest branch"
            )
        self.labels = None if model.classes is None else _plain_labels(model.classes)
        self.tie = FRACTION_TIE * first.fractional
        self.width = first.max_n_classes  # the scores that one leaf adds to
        self.boosted = model.kind == BOOSTER
        self.link = model.link
        self.depth = max(tree.max_depth for tree in self._trees)
        if self.boosted:
            self.baseline, self.divisor, self._rates = model.baseline, 1, model.tree_rates
        else:
            self.baseline, self.divisor, self._rates = np.zeros(self.width), self.count, [1.0] * self.count
            if not first.has_classes and max(map(abs, model.leaf_range)) > sys.float_info.max / self.count:
                raise ValueError("an export adds up the trees before it divides, which overflows here; scale y down")
        self.scores = len(self.baseline)

    def trees(self) -> Iterator[tuple[int, BinaryTree]]:
        """(the first score that it adds to, the tree), one at a time: together they may not fit in memory."""
        for number, tree in enumerate(self._trees):
            yield number * self.width % self.scores, as_binary(tree, self.schema, self._rates[number])
