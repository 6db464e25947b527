"""A tree as an outline, and as if-then rules."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from ..model.ensemble import HoldsEnsemble
from .fitted import HoldsTree, single_tree_of
from .reading import Reading, check_count
from .wording import counted, number, plain


def _heights(reading: Reading) -> list[int]:
    """The levels of each node's subtree."""
    heights = [1] * reading.tree.node_count
    for node, parent in reversed(list(enumerate(reading.tree.parents().tolist()))[1:]):
        heights[parent] = max(heights[parent], heights[node] + 1)
    return heights


def _leaf(reading: Reading, node: int, show_weights: bool) -> str:
    if reading.adds_to:
        rows = counted(reading.size(node), "row", "rows")
        return f"value: [{reading.outcome(node)}] added to {reading.adds_to} ({rows})"
    if not reading.classes:
        return f"value: [{reading.outcome(node)}]"
    weights = f"weights: [{', '.join(map(reading.words.number, reading.class_weights(node)))}] " if show_weights else ""
    return f"{weights}class: {reading.outcome(node)}"


def export_text(
    decision_tree: HoldsTree,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = 2,
    show_weights: bool = False,
    X: Any = None,
) -> str:
    """The tree as an outline, in scikit-learn's form.

    `decimals=None` gives seven digits. With a table `X`, each branch lists the rows that reach it, by their pandas
    index or their places from 0.
    """
    check_count(max_depth, "max_depth")
    check_count(decimals, "decimals")
    check_count(spacing, "spacing", 1, optional=False)
    reading = Reading(single_tree_of(decision_tree), feature_names, class_names, decimals, "feature_{}", padded=True)
    if X is not None:
        passed = decision_tree.decision_path(X).tocsc()
        index = X.index if is_pandas_dataframe(X) else None
        labels = range(passed.shape[0]) if index is None else index.tolist()

    def rows(node: int) -> str:
        listed = passed.indices[passed.indptr[node] : passed.indptr[node + 1]]
        return f"rows: [{', '.join(plain(labels[row]) for row in listed)}]"

    def line(depth: int, text: str) -> str:
        return f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n"

    lines, heights = [] if X is None else [f"{rows(0)}\n"], _heights(reading)
    for node, depth, condition, _ in reading.depth_first(None if max_depth is None else max_depth + 1):
        if condition:
            lines.append(line(depth - 1, reading.words.condition(condition) + ("" if X is None else f"  {rows(node)}")))
        if heights[node] == 1:
            lines.append(line(depth, _leaf(reading, node, show_weights)))
        elif max_depth is not None and depth > max_depth:
            lines.append(line(depth, f"truncated branch of depth {heights[node]}"))
    return "".join(lines)


def export_rules(
    decision_tree: HoldsEnsemble, *, feature_names: Any = None, class_names: Any = None, decimals: int | None = None
) -> str:
    """One if-then rule a line, for each leaf, with one condition for each column on the way to it.

    A rule's support is the weight of its training rows, and their share of all. Its confidence is the share of those
    that have its class. A regression rule has their standard deviation instead. A booster's rule has what it adds to
    the prediction, and its support is a number of rows. `decimals=None` gives seven digits.
    """
    check_count(decimals, "decimals")
    reading = Reading(single_tree_of(decision_tree), feature_names, class_names, decimals, "feature_{}")
    tree, words, lines = reading.tree, reading.words, []
    supports = tree.n_node_samples if reading.adds_to else tree.weighted_n_node_samples
    deviations = np.zeros(tree.node_count)
    if not reading.classes:
        deviations[tree.leaves()] = tree.arrays.leaf_deviations
    for node, _, _, path in reading.depth_first(None):
        if reading.children(node):
            continue
        parts = [
            f"({words.condition(part)})" if part.missing and not part.takes_no_value else words.condition(part)
            for part in path.values()
        ]
        weight, outcome = supports[node], reading.outcome(node)
        figures = f"support {number(weight, 2)}, {weight / supports[0]:.1%}"
        if reading.adds_to:
            outcome = f"add {outcome} to {reading.adds_to}"
        elif not reading.classes:
            figures += f"; deviation {words.number(deviations[node])}"
        elif weight:
            figures += f"; confidence {tree.value[node, 0, reading.predictions[node]]:.1%}"
        lines.append(f"if {' and '.join(parts) or 'anything'} then {outcome} ({figures})\n")
    return "".join(lines)
