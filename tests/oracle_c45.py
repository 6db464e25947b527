"""A plain, recursive C4.5 in floats, with no bins. It shares no code with arraytree.

X is a list of rows, in which None is unknown and text is a category. A node's items are (row, weight) pairs.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist

EPS = 1e-6


@dataclass
class Node:
    items: list
    column: int = None
    threshold: float = None
    children: list = field(default_factory=list)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] if self.children else [self]


def weight(items):
    return sum(w for _, w in items)


def information(weights):
    return sum(-w * math.log2(w) * sign for w, sign in [(sum(weights), -1), *((w, 1) for w in weights)] if w >= EPS)


class C45:
    def __init__(self, X, y, weights, confidence=0.25, min_samples_leaf=2, prune=True, subtree_raising=True):
        self.X, self.y, self.least, self.confidence, self.raising = X, y, min_samples_leaf, confidence, subtree_raising
        self.classes = sorted(set(y))
        self.values = [sorted({row[c] for row in X} - {None}) for c in range(len(X[0]))]
        self.nominal = [any(isinstance(value, str) for value in values) for values in self.values]
        self.many = [n and len(v) > 0.3 * sum(weights) - EPS for n, v in zip(self.nominal, self.values, strict=True)]
        self.root = self.grow(list(enumerate(weights)))
        self.collapse(self.root)
        if prune:
            self.prune(self.root)

    def counts(self, items):
        return [sum(w for r, w in items if self.y[r] == label) for label in self.classes]

    def errors(self, items):
        return weight(items) - max(self.counts(items))

    def sides(self, items, column, threshold):
        known = [(item, self.X[item[0]][column]) for item in items if self.X[item[0]][column] is not None]
        if threshold is None:
            return [[item for item, value in known if value == level] for level in self.values[column]]
        return [[item for item, value in known if (value > threshold) == right] for right in (False, True)]

    def send(self, items, node):
        sides = self.sides(items, node.column, node.threshold)
        unknown, known = [(r, w) for r, w in items if self.X[r][node.column] is None], sum(map(weight, sides))
        shares = [weight(side) / known if known >= EPS else 1 / len(sides) for side in sides]
        return [side + [(r, w * s) for r, w in unknown if s > EPS] for side, s in zip(sides, shares, strict=True)]

    def gain(self, total, sides):
        known = [item for side in sides for item in side]
        drop = information(self.counts(known)) - sum(information(self.counts(side)) for side in sides)
        return 0 if abs(weight(known) / total * drop) < EPS else drop / total

    def judge(self, items, column):
        """(gain, ratio, threshold), or None for a column that is not usable."""
        total, threshold = weight(items), None
        if self.nominal[column]:
            sides = self.sides(items, column, None)
            if sum(weight(side) > self.least - EPS for side in sides) < 2:
                return None
            gain = self.gain(total, sides)
        else:
            known = self.sides(items, column, math.inf)[0]
            least = 0.1 * weight(known) / len(self.classes)
            least = self.least if least < self.least + EPS else min(least, 25)
            cuts = [(a + b) / 2 for a, b in pairwise(sorted({self.X[r][column] for r, _ in known})) if a + 1e-5 < b]
            cuts = [cut for cut in cuts if min(map(weight, self.sides(known, column, cut))) > least - EPS]
            gain = 0
            for cut in cuts:
                if (own := self.gain(total, self.sides(known, column, cut))) > gain + EPS:
                    gain, threshold = own, max(value for value in self.values[column] if value < cut + EPS)
            if not cuts or (gain := gain - math.log2(len(cuts)) / total) < EPS:
                return None
            sides = self.sides(items, column, threshold)
        spread = information([*map(weight, sides), total - sum(map(weight, sides))])
        return gain, 0 if abs(spread) < EPS else gain * total / spread, threshold

    def grow(self, items):
        node, best = Node(items), 0
        if weight(items) < 2 * self.least - EPS or self.errors(items) < EPS:
            return node
        usable = {c: verdict for c in range(len(self.values)) if (verdict := self.judge(items, c))}
        gains = [verdict[0] for c, verdict in usable.items() if all(self.many) or not self.many[c]]
        for column, (gain, ratio, threshold) in usable.items():
            if gains and gain >= sum(gains) / len(gains) - 1e-3 and ratio > best + EPS:
                best, node.column, node.threshold = ratio, column, threshold
        if best:
            node.children = [self.grow(side) for side in self.send(items, node)]
        return node

    def collapse(self, node):
        if sum(self.errors(leaf.items) for leaf in node.leaves()) >= self.errors(node.items) - 1e-3:
            node.children = []
        for child in node.children:
            self.collapse(child)

    def added(self, n, e):
        if e < 1:
            base = n * (1 - self.confidence ** (1 / n))
            return base + e * (self.added(n, 1) - base)
        if e + 0.5 >= n:
            return max(n - e, 0)
        z, f = NormalDist().inv_cdf(1 - self.confidence), (e + 0.5) / n
        return n * (f + z * z / (2 * n) + z * math.sqrt(f * (1 - f) / n + (z / n / 2) ** 2)) / (1 + z * z / n) - e

    def estimate(self, node, items):
        if node.children:
            return sum(map(self.estimate, node.children, self.send(items, node)))
        return 0 if weight(items) < EPS else self.errors(items) + self.added(weight(items), self.errors(items))

    def prune(self, node):
        if not node.children:
            return
        largest = node.children[0]
        for child, items in zip(node.children, self.send(node.items, node), strict=True):
            child.items = items
            self.prune(child)
            largest = child if weight(items) > weight(largest.items) - EPS else largest
        as_leaf, as_tree = self.estimate(Node([]), node.items), self.estimate(node, node.items)
        raised = self.estimate(largest, node.items) if self.raising else math.inf
        if as_leaf < min(as_tree, raised) + 0.1 + EPS:
            node.children = []
        elif raised < as_tree + 0.1 + EPS:
            node.column, node.threshold, node.children = largest.column, largest.threshold, largest.children
            self.prune(node)

    def probabilities(self, row, node=None):
        node = node or self.root
        own = [count / weight(node.items) for count in self.counts(node.items)]
        if not node.children:
            return own
        if (value := row[node.column]) is None:
            parts = [
                (weight(c.items) / weight(node.items), self.probabilities(row, c)) for c in node.children if c.items
            ]
            return [sum(share * probabilities[k] for share, probabilities in parts) for k in range(len(own))]
        child = node.children[
            self.values[node.column].index(value) if node.threshold is None else value > node.threshold
        ]
        return self.probabilities(row, child) if child.items else own
