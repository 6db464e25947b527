"""A fitted tree as people read it: its names, each branch's condition, and each node's statistics."""

from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from ..kernels.contract import Array
from ..model.ensemble import Ensemble, Membership
from .formatting import UNNAMED, Condition, ConditionFormatter, number, plain

PathConditions = dict[int, Condition]  # for each column, the conditions on the path to a node, merged into one


def check_count(value: Any, name: str, minimum: int = 0, optional: bool = True) -> None:
    if value is not None or not optional:
        check_scalar(value, name, Integral, min_val=minimum)


def given_names(names: Any, count: int, argument: str) -> list[str]:
    if isinstance(names, str) or not np.iterable(names):
        raise TypeError(f"{argument} must be a list of names, not {names!r}")
    if len(listed := [plain(name) for name in names]) != count:
        raise ValueError(f"{argument} must contain {count} elements, but it has {len(listed)}")
    return listed


def column_names(known: Any, count: int, feature_names: Any = None, unnamed: str = UNNAMED) -> list[str]:
    """`feature_names` if given, else the `known` names, else the pattern `unnamed` with each column's index."""
    if feature_names is None:
        feature_names = [unnamed.format(column) for column in range(count)] if known is None else known
    return given_names(feature_names, count, "feature_names")


def _raw_prediction(membership: Membership, class_names: Any) -> str:
    """In words, what the leaves of a booster's tree add to."""
    if membership.classes is None:
        what = "the prediction" if membership.quantile is None else f"the {membership.quantile:g} quantile"
        return f"the logarithm of {what}" if membership.logarithmic else what
    labels = membership.classes if class_names is None else class_names
    names = given_names(labels, len(membership.classes), "class_names")
    if len(names) != 2:
        return f"the logit of {names[membership.output]}"
    return "half " * membership.halved + f"the log odds of {names[1]}"


class TreeView:
    def __init__(
        self,
        model: Ensemble,
        feature_names: Any,
        class_names: Any,
        decimals: int | None,
        unnamed: str,
        padded: bool = False,
    ) -> None:
        [self.tree] = model.trees
        schema, membership = model.schema, model.membership
        names = column_names(schema.names, len(schema.kinds), feature_names, unnamed)
        self.formatter = ConditionFormatter(schema, names, decimals, padded)
        class_names = None if isinstance(class_names, bool) else class_names
        self.rate = 1.0
        # Only a booster's tree has this. Its weights are hessians, and its impurities mean nothing.
        self.adds_to: str | None = None
        if membership and membership.rate is not None:
            self.rate, self.adds_to = membership.rate, _raw_prediction(membership, class_names)
        self.classes: list[str] = []
        if self.tree.classifies:
            labels = (membership or model).classes  # a forest's tree predicts class indices, but shows the labels
            labels = labels if class_names is None else class_names
            self.classes = given_names(labels, self.tree.slots, "class_names")  # of one target after another

    def children(self, node: int) -> range:
        return range(*self.tree.children[node : node + 2])

    def branches(self, node: int, path: PathConditions) -> Iterator[tuple[int, Condition, PathConditions]]:
        """Each child of a split, the condition of its branch, and its path."""
        tree, schema = self.tree, self.formatter.schema
        column, threshold = int(tree.feature[node]), float(tree.threshold[node])
        missing_left = bool(tree.missing_go_to_left[node])
        earlier = path.get(column)
        missing = column in schema.incomplete and not tree.fractional and (earlier is None or earlier.missing)
        if not np.isnan(threshold):
            conditions = [
                Condition(column, missing and missing_left, high=threshold),
                Condition(column, missing and not missing_left, low=threshold),
            ]
        elif tree.multiway:
            conditions = [Condition(column, True, codes=frozenset())] * missing_left
            conditions += [
                Condition(column, False, codes=frozenset([c])) for c in tree.listed_categories(node).tolist()
            ]
        else:
            listed = frozenset(tree.listed_categories(node).tolist())
            rest = Condition(column, missing, codes=frozenset(range(len(schema.categories[column]))) - listed)
            conditions = [rest.within(earlier), Condition(column, False, codes=listed)][:: 1 if missing_left else -1]
        for child, condition in zip(self.children(node), conditions, strict=True):
            yield child, condition, path | {column: condition.within(earlier)}

    def depth_first(self, max_depth: int | None) -> Iterator[tuple[int, int, Condition | None, PathConditions]]:
        """Each node down to `max_depth`, its depth, the condition of its branch, and its path."""
        stack: list[tuple[int, int, Condition | None, PathConditions]] = [(0, 0, None, {})]
        while stack:
            yield (top := stack.pop())
            node, depth, _, path = top
            if self.children(node) and (max_depth is None or depth < max_depth):
                stack += [(child, depth + 1, last, merged) for child, last, merged in self.branches(node, path)][::-1]

    @cached_property
    def predictions(self) -> Array:
        """Each node's class index or mean. In a booster's tree, what it adds with the learning rate."""
        return self.tree.predictions() if self.classes else self.rate * self.tree.predictions()

    @cached_property
    def leaves_below(self) -> Array:
        return self.tree.sum_below(self.tree.leaves(), np.ones(self.tree.n_leaves)).astype(np.int64)

    def class_weights(self, node: int) -> Array:
        return self.tree.slot_values[node] * self.tree.weighted_n_node_samples[node]

    def size(self, node: int) -> float:
        """A node's row count. In a fractional tree it is the weight of the rows' fractions."""
        return (self.tree.weighted_n_node_samples if self.tree.fractional else self.tree.n_node_samples)[node].item()

    def outcome(self, node: int) -> str:
        """Those of several targets are listed."""
        predicted = np.atleast_1d(self.predictions[node])
        if self.adds_to:  # such values are small, and a fixed number of decimals would often show none of their digits
            return ", ".join(number(value, self.formatter.decimals) for value in predicted)
        return ", ".join(self.classes[value] if self.classes else self.formatter.number(value) for value in predicted)
