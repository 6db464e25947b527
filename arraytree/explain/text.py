"""A tree as an outline, and as if-then rules."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from ..model.ensemble import HoldsEnsemble
from .fitted import HoldsTree, single_tree_of
from .formatting import counted, number, plain
from .tree_view import TreeView, check_count


def _heights(view: TreeView) -> list[int]:
    """The levels of each node's subtree."""
    heights = [1] * view.tree.node_count
    for node, parent in reversed(list(enumerate(view.tree.parents().tolist()))[1:]):
        heights[parent] = max(heights[parent], heights[node] + 1)
    return heights


def _leaf(view: TreeView, node: int, show_weights: bool) -> str:
    if view.adds_to:
        rows = counted(view.size(node), "row", "rows")
        return f"value: [{view.outcome(node)}] added to {view.adds_to} ({rows})"
    if not view.classes:
        return f"value: [{view.outcome(node)}]"
    weights = f"weights: [{', '.join(map(view.formatter.number, view.class_weights(node)))}] " if show_weights else ""
    return f"{weights}class: {view.outcome(node)}"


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
    """Show a tree as an indented outline, in scikit-learn's format.

    Parameters
    ----------
    decision_tree : estimator
        A fitted single tree, or one of an ensemble's `estimators_`.
    feature_names : list of str or None, default=None
        A name for each feature. `None` uses the model's own.
    class_names : list of str or None, default=None
        A name for each class, in the order of `classes_`. `None` uses the labels.
    max_depth : int or None, default=10
        The deepest level to show. `None` shows all levels.
    spacing : int, default=3
        The number of characters by which each level is indented.
    decimals : int or None, default=2
        The number of decimals of thresholds and values. `None` gives seven significant digits.
    show_weights : bool, default=False
        Whether each leaf of a classifier shows the sample weight of each class.
    X : array-like or None, default=None
        A table whose rows are listed at each branch that they reach, by their pandas index or their position from 0.

    Returns
    -------
    str
        The outline.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> print(arraytree.export_text(model, feature_names=["size"]))
    |--- size <= 2.50
    |   |--- class: no
    |--- size >  2.50
    |   |--- class: yes
    """
    check_count(max_depth, "max_depth")
    check_count(decimals, "decimals")
    check_count(spacing, "spacing", 1, optional=False)
    view = TreeView(single_tree_of(decision_tree), feature_names, class_names, decimals, "feature_{}", padded=True)
    if X is not None:
        passed = decision_tree.decision_path(X).tocsc()
        index = X.index if is_pandas_dataframe(X) else None
        labels = range(passed.shape[0]) if index is None else index.tolist()

    def rows(node: int) -> str:
        listed = passed.indices[passed.indptr[node] : passed.indptr[node + 1]]
        return f"rows: [{', '.join(plain(labels[row]) for row in listed)}]"

    def line(depth: int, text: str) -> str:
        return f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n"

    heights = _heights(view)
    lines = [] if X is None else [f"{rows(0)}\n"]
    for node, depth, condition, _ in view.depth_first(None if max_depth is None else max_depth + 1):
        if condition:
            lines.append(
                line(depth - 1, view.formatter.condition(condition) + ("" if X is None else f"  {rows(node)}"))
            )
        if heights[node] == 1:
            lines.append(line(depth, _leaf(view, node, show_weights)))
        elif max_depth is not None and depth > max_depth:
            lines.append(line(depth, f"truncated branch of depth {heights[node]}"))
    return "".join(lines)


def export_rules(
    decision_tree: HoldsEnsemble, *, feature_names: Any = None, class_names: Any = None, decimals: int | None = None
) -> str:
    """List a tree as if-then rules, one for each leaf.

    A rule has one condition for each feature on the path to its leaf. Its support is the sample weight of its training
    rows and their fraction of the total, and its confidence is the fraction of those that have its class. A regression
    rule shows their standard deviation instead, or their impurity for several targets and for absolute error. A
    booster's rule shows what it adds to the raw prediction, and its support is a number of rows.

    Parameters
    ----------
    decision_tree : estimator
        A fitted single tree, or one of an ensemble's `estimators_`.
    feature_names : list of str or None, default=None
        A name for each feature. `None` uses the model's own.
    class_names : list of str or None, default=None
        A name for each class, in the order of `classes_`. `None` uses the labels.
    decimals : int or None, default=None
        The number of decimals of thresholds and values. `None` gives seven significant digits.

    Returns
    -------
    str
        The rules, one on each line.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> print(arraytree.export_rules(model, feature_names=["size"]))
    if size <= 2.5 then no (support 2, 50.0%; confidence 100.0%)
    if size > 2.5 then yes (support 2, 50.0%; confidence 100.0%)
    """
    check_count(decimals, "decimals")
    view = TreeView(single_tree_of(decision_tree), feature_names, class_names, decimals, "feature_{}")
    tree, formatter = view.tree, view.formatter
    supports = tree.n_node_samples if view.adds_to else tree.weighted_n_node_samples
    deviations = np.zeros(tree.node_count)
    if not (view.classes or tree.stores_nodes):
        deviations[tree.leaves()] = tree.arrays.leaf_deviations
    lines = []
    for node, _, _, path in view.depth_first(None):
        if view.children(node):
            continue
        clauses = [
            f"({formatter.condition(condition)})"
            if condition.missing and not condition.only_missing
            else formatter.condition(condition)
            for condition in path.values()
        ]
        weight, outcome = supports[node], view.outcome(node)
        statistics = f"support {number(weight, 2)}, {weight / supports[0]:.1%}"
        if view.adds_to:
            outcome = f"add {outcome} to {view.adds_to}"
        elif tree.stores_nodes:
            statistics += f"; {tree.criterion} {formatter.number(tree.impurity[node])}"
        elif not view.classes:
            statistics += f"; deviation {formatter.number(deviations[node])}"
        elif weight:
            statistics += f"; confidence {tree.value[node, 0, view.predictions[node]]:.1%}"
        lines.append(f"if {' and '.join(clauses) or 'anything'} then {outcome} ({statistics})\n")
    return "".join(lines)
