"""A tree of any depth as one CASE that nests little.

Each split's simpler side gets a WHEN, and the other goes on in the same CASE:

    CASE WHEN a THEN CASE WHEN b THEN 1 ELSE 2 END WHEN c THEN 3 ELSE 4 END

So a tree nests no deeper than log2 of its leaves. A side that would still nest too deep joins its parent's CASE:

    CASE WHEN a AND b THEN 1 WHEN a THEN 2 WHEN c THEN 3 ELSE 4 END
"""

import math

import numpy as np

from .binary import BinaryTree
from .sql_columns import tokens
from .sql_literals import POSTGRES, double

MAX_NESTING = 8  # the parser of SQLite before 3.46 holds about 14; the rest is for a query around ours
PLAIN_LOOKUP = 16  # a longer lookup finds its block first


def column_alias(column: int) -> str:
    return f"c{column}"


def _nesting(left: list[int], right: list[int]) -> list[int]:
    """How deep each node's CASE would nest: 0 for a leaf."""
    order = [0]
    for node in order:
        if left[node] > 0:
            order += left[node], right[node]
    depths = [0] * len(left)
    for node in reversed(order):
        if left[node] > 0:
            a, b = depths[left[node]], depths[right[node]]
            depths[node] = a + 1 if a == b else max(a, b)
    return depths


def _condition(tree: BinaryTree, node: int, left: bool, dialect: str | None, hide_constants: bool) -> str:
    """True for the rows that take this side. For the others it is false or NULL."""
    cell, threshold = column_alias(tree.feature.item(node)), tree.threshold.item(node)
    constant = tokens(tree.listed(node)) if math.isnan(threshold) else double(threshold, dialect)
    if hide_constants:
        constant = f"coalesce({constant}, {cell})"
    if math.isnan(threshold):
        search = "strpos" if dialect == POSTGRES else "instr"
        return f"{search}({constant}, {cell}) {'>' if left else '='} 0"
    test = f"{cell} {'<=' if left else '>'} {constant}"
    return f"({test} OR {cell} IS NULL)" if tree.missing_left.item(node) == left else test


def tree_case(tree: BinaryTree, results: list[str], dialect: str | None, hide_constants: bool) -> str:
    """The SQL that gives each row the item of `results` for its leaf.

    SQLite compares each constant of a test with all before it, which takes quadratic time. With `hide_constants`,
    each is wrapped in an expression that has the same value but seems to depend on the row.
    """
    left, right = tree.left.tolist(), tree.right.tolist()
    depths = _nesting(left, right)
    result_of = dict(zip(np.flatnonzero(tree.is_leaf).tolist(), results, strict=True))
    if not depths[0]:
        return results[0]
    # Each item is a node whose WHENs are due, what they must also test, and how deep their CASE lies.
    pending = [(0, "", 1)]
    parts = ["CASE"]
    while pending:
        node, guard, level = pending.pop()
        if not depths[node]:
            parts.append(f" WHEN {guard} THEN {result_of[node]}" if guard else f" ELSE {result_of[node]} END")
            continue
        goes_left = depths[left[node]] <= depths[right[node]]
        side, other = (left[node], right[node]) if goes_left else (right[node], left[node])
        test = f"{guard} AND " * bool(guard) + _condition(tree, node, goes_left, dialect, hide_constants)
        pending.append((other, guard, level))
        if 0 < depths[side] <= MAX_NESTING - level:
            parts.append(f"\n{'  ' * level}WHEN {test} THEN CASE")
            pending.append((side, "", level + 1))
        else:
            pending.append((side, test, level))
    return "".join(parts)


def lookup(key: str, values: list[float], dialect: str | None) -> str:
    """The SQL that gives values[key]."""
    zero = double(0.0, dialect)

    def plain(pairs: list[tuple[int, float]]) -> str:
        whens = "".join(f" WHEN {index} THEN {double(value, dialect)}" for index, value in pairs)
        return f"CASE {key}{whens} ELSE {zero} END"

    pairs = [(index, value) for index, value in enumerate(values) if value]
    if len(pairs) <= PLAIN_LOOKUP:
        return plain(pairs) if pairs else zero
    size = math.isqrt(len(pairs))
    blocks = [pairs[first : first + size] for first in range(0, len(pairs), size)]
    whens = "".join(f"\n  WHEN {key} <= {block[-1][0]} THEN {plain(block)}" for block in blocks)
    return f"CASE{whens} ELSE {zero} END"
