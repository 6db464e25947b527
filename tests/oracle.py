"""A plain, recursive, exact CART in fractions, with no bins. It shares no code with arraytree.

X is a list of rows, in which None is missing and text is a category.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property


@dataclass
class Node:
    rows: list
    depth: int
    gain: Fraction = None
    column: int = None
    threshold: float = None
    left_categories: set = None
    branch_values: list = None
    missing_left: bool = False
    children: list = field(default_factory=list)


@dataclass
class Cart:
    X: list
    y: list
    weights: list
    criterion: str
    max_depth: int = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int = None
    categorical_split: str = "subset"
    min_impurity_split: float = 0.0
    min_loss_decrease: float = 0.0
    gain_ratio: bool = False
    min_gain: float = 0.0

    @cached_property
    def whole_weights(self):
        """The weights over one denominator, and that: integers add up far faster than fractions."""
        denominator = math.lcm(*(Fraction(weight).denominator for weight in self.weights))
        return [int(Fraction(weight) * denominator) for weight in self.weights], denominator

    def weight(self, rows, label=None):
        weights, denominator = self.whole_weights
        return Fraction(sum(weights[r] for r in rows if label is None or self.y[r] == label), denominator)

    def mean(self, rows):
        return sum(Fraction(self.weights[r]) * Fraction(self.y[r]) for r in rows) / self.weight(rows)

    def labels(self, rows):
        return sorted({self.y[r] for r in rows})

    def loss(self, rows):
        """Weight times impurity. For entropy, 2 to the power of that, which whole weights keep exact."""
        total = self.weight(rows)
        if self.criterion == "squared_error":
            mean = self.mean(rows)
            return sum(Fraction(self.weights[r]) * (Fraction(self.y[r]) - mean) ** 2 for r in rows)
        parts = [self.weight(rows, label) for label in self.labels(rows)]
        if self.criterion == "gini":
            return total - sum(part**2 for part in parts) / total
        return math.prod((total / part) ** int(part) for part in parts)

    def gain(self, loss, sides):
        losses = [self.loss(side) for side in sides]
        return loss / math.prod(losses) if self.criterion == "entropy" else loss - sum(losses)

    def merit(self, gain, sides):
        """What columns are ranked by."""
        if not self.gain_ratio:
            return gain
        parts = [self.weight(side) for side in sides]
        return round(self.in_own_units(gain) / sum(part * math.log2(sum(parts) / part) for part in parts), 10)

    def in_own_units(self, loss):
        return math.log2(loss.numerator) - math.log2(loss.denominator) if self.criterion == "entropy" else loss

    def impurity(self, rows):
        return float(self.in_own_units(self.loss(rows)) / self.weight(rows))

    def value(self, rows):
        if self.criterion == "squared_error":
            return [float(self.mean(rows))]
        return [float(self.weight(rows, label) / self.weight(rows)) for label in sorted(set(self.y))]

    def is_larger(self, side, rows):
        """Whole weights stand for repeated rows."""
        size = len if any(weight % 1 for weight in self.weights) else self.weight
        return 2 * size(side) > size(rows)

    def numeric_cuts(self, rows, column):
        """(left rows, fields of Node), lowest cut first and missing values to the right first."""
        missing = [r for r in rows if self.X[r][column] is None]
        values = sorted({self.X[r][column] for r in rows} - {None})
        for low, high in zip(values, [*values[1:], math.inf], strict=False):
            left = [r for r in rows if r not in missing and self.X[r][column] <= low]
            yield (
                left,
                {"threshold": (low + high) / 2, "missing_left": not missing and self.is_larger(left, rows)},
            )
            if missing:
                yield left + missing, {"threshold": (low + high) / 2, "missing_left": True}

    def category_cuts(self, rows, column):
        values = sorted({self.X[r][column] for r in rows}, key=lambda value: value or "")
        groups = {value: [r for r in rows if self.X[r][column] == value] for value in values}
        if self.categorical_split == "one_vs_rest":
            for value in values[-1:] if values[0] is None and len(values) == 2 else values:
                yield groups[value], {"left_categories": {value}, "missing_left": value is None}
            return
        if self.criterion == "squared_error":
            responses = [self.mean]
        else:
            labels = self.labels(rows)
            responses = [
                lambda group, label=label: self.weight(group, label) / self.weight(group)
                for label in (labels[1:] if len(labels) == 2 else labels)
            ]
        for response in responses:
            ordered = sorted(values, key=lambda value: response(groups[value]))
            for size in range(1, len(ordered)):
                left = [r for value in ordered[:size] for r in groups[value]]
                missing_left = None in ordered[:size] if None in groups else self.is_larger(left, rows)
                yield left, {"left_categories": set(ordered[:size]), "missing_left": missing_left}

    def splits(self, rows, column):
        """(the rows of each branch, fields of Node)."""
        text = any(isinstance(row[column], str) for row in self.X)
        if text and self.categorical_split == "multiway":
            values = sorted({self.X[r][column] for r in rows}, key=lambda value: value or "")
            sides = [[r for r in rows if self.X[r][column] == value] for value in values]
            return [(sides, {"branch_values": values, "missing_left": None in values})] * (len(values) > 1)
        cuts = (self.category_cuts if text else self.numeric_cuts)(rows, column)
        return [([left, [r for r in rows if r not in left]], fields) for left, fields in cuts]

    def grow(self, rows, depth, total):
        leaf = Node(rows, depth)
        if depth == self.max_depth or len(rows) < self.min_samples_split or len(self.labels(rows)) == 1:
            return leaf
        loss, winners = self.loss(rows), []
        for column in range(len(self.X[0])):
            allowed = [
                (Node(rows, depth, self.gain(loss, sides), column, **fields), sides)
                for sides, fields in self.splits(rows, column)
                if min(map(len, sides)) >= self.min_samples_leaf
                and min(map(self.weight, sides)) >= self.min_weight_fraction_leaf * total
            ]
            winners += [max(allowed, key=lambda split: split[0].gain)] if allowed else []
        if not winners or self.impurity(rows) < self.min_impurity_split:
            return leaf
        best, sides = max(winners, key=lambda split: self.merit(split[0].gain, split[1]))
        drop = self.in_own_units(best.gain)
        if drop < max(self.min_impurity_decrease * total, self.min_loss_decrease):
            return leaf
        if (self.merit(best.gain, sides) if self.gain_ratio else drop / self.weight(rows)) < self.min_gain:
            return leaf
        best.children = [self.grow(side, depth + 1, total) for side in sides]
        return best

    @cached_property
    def nodes(self):
        """The tree's nodes, breadth first."""
        rows = [r for r in range(len(self.X)) if self.weights[r]]
        root = self.grow(rows, 0, self.weight(rows))
        if self.max_leaf_nodes:
            numbers = {id(node): number for number, node in enumerate(breadth_first(root))}
            leaves = [root]
            while len(leaves) < self.max_leaf_nodes and any(leaf.children for leaf in leaves):
                best = max((leaf for leaf in leaves if leaf.children), key=lambda n: (n.gain, -numbers[id(n)]))
                if len(leaves) + len(best.children) - 1 > self.max_leaf_nodes:
                    break
                leaves = [leaf for leaf in leaves if leaf is not best] + best.children
            for leaf in leaves:
                leaf.children = []
        return breadth_first(root)


def breadth_first(root):
    nodes = [root]
    for node in nodes:
        nodes.extend(node.children)
    return nodes
