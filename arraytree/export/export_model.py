"""An Ensemble as exports see it: binary trees whose values add up, and a link from the sums to predictions."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels.contract import Array
from ..kernels.objectives.objective import Link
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

    A model with an `offset_factor` then adds that times the row's offset. `link` turns scores into the predictions or
    the probabilities. A target's label is the first whose score is within `tie` of the highest; a LOGISTIC score is
    the second class's, and the first has 0.
    """

    def __init__(self, model: Ensemble, assume_known: bool) -> None:
        model.require_sum_of_trees("an export")
        self.schema, self.name, self._trees = model.schema, model.name, model.trees
        self.count = len(self._trees)
        self.nodes = sum(tree.node_count for tree in self._trees)
        if not self.count:
            raise ValueError(f"this {self.name} has no tree left in estimators_; fit it again")
        first = self._trees[0]
        if first.fractional and first.node_count > 1 and not assume_known:
            raise ValueError(
                "C4.5 divides a row with a missing value or an unseen category among several branches, which no export "
                "can do. To export it for rows without such values, pass assume_known=True (--assume-known); "
                "any other row then takes the branch with the most training weight"
            )
        self.several, self.quantiles, self.output_labels = model.several, model.quantiles, model.output_labels
        # For each target of a classifier.
        self.labels = [] if model.classes is None else [*map(_plain_labels, model.classes_by_target)]
        self.tie = FRACTION_TIE * first.fractional
        self.width = first.slots  # the scores that one leaf adds to
        self.boosted = model.kind == BOOSTER
        factor = 2.0 if model.link == Link.HALF_LOGISTIC else 1.0
        self.link = Link.LOGISTIC if model.link == Link.HALF_LOGISTIC else model.link
        self.offset_factor = factor * model.takes_offset
        self.depth = max(tree.max_depth for tree in self._trees)
        if self.boosted:
            self.baseline, self.divisor = factor * model.baseline, 1
            self._rates = [factor * rate for rate in model.tree_rates]
        else:
            self.baseline, self.divisor, self._rates = np.zeros(self.width), self.count, [1.0] * self.count
            if not first.classifies and model.leaf_range.largest > sys.float_info.max / self.count:
                raise ValueError("an export adds up the trees before it divides, which overflows here; scale y down")
        self.scores = len(self.baseline)

    def by_target(self, scores: list[Any]) -> list[tuple[str, list[Any], list[Any]]]:
        """For each target of a classifier: what ends the names of its outputs, its labels, and its part of `scores`."""
        if not self.several:
            return [("", self.labels[0], scores)]
        parts = self.several.split(np.array(scores, object))
        named = zip(self.several.labels, self.labels, parts, strict=True)
        return [(f"_{name}", labels, own.tolist()) for name, labels, own in named]

    def trees(self) -> Iterator[tuple[int, BinaryTree]]:
        """(the first score that it adds to, the tree), one at a time: together they may not fit in memory."""
        for number, tree in enumerate(self._trees):
            yield number * self.width % self.scores, as_binary(tree, self.schema, self._rates[number])
