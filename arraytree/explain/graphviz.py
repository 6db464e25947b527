"""A tree in Graphviz's DOT language."""

import html
import os
from typing import Any

from ..io.atomic import write_atomic
from ..model.ensemble import HoldsEnsemble
from .boxes import Box, Drawing, DrawingStyle
from .fitted import single_tree_of


def _quoted(*lines: str) -> str:
    """Graphviz reads backslashes and entities even in a quoted string."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _marked_up(*lines: str) -> str:
    escaped = (html.escape(line).replace("\\", "\\\\").replace("]", "&#93;") for line in lines)
    return "<" + "<br/>".join(escaped) + ">"


def export_graphviz(
    decision_tree: HoldsEnsemble,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = 3,
    fontname: str = "helvetica",
) -> str | None:
    """Export a tree in Graphviz's DOT language.

    Parameters
    ----------
    decision_tree : estimator
        A fitted single tree, or one of an ensemble's `estimators_`.
    out_file : str, path-like, file object or None, default=None
        Where to write the text. With `None` it is returned.
    max_depth : int or None, default=None
        The deepest level to show. `None` shows all levels.
    feature_names : list of str or None, default=None
        A name for each feature. `None` uses the model's own.
    class_names : list of str or None, default=None
        A name for each class, in the order of `classes_`. `None` uses the labels.
    label : {"all", "root", "none"}, default="all"
        Which boxes name their figures, as in "samples = 50".
    filled : bool, default=False
        Whether to colour each box by its majority class or its predicted value.
    leaves_parallel : bool, default=False
        Whether to draw all leaves on one level.
    impurity : bool, default=True
        Whether to show each node's impurity.
    node_ids : bool, default=False
        Whether to show each node's index.
    proportion : bool, default=False
        Whether to show the rows and the class weights as proportions instead of counts.
    rotate : bool, default=False
        Whether the tree runs from left to right instead of from the top down.
    rounded : bool, default=False
        Whether the boxes have rounded corners.
    special_characters : bool, default=False
        Whether to write HTML-like labels, with "≤" in place of "<=".
    precision : int or None, default=3
        The number of decimals of thresholds and values. `None` gives seven significant digits.
    fontname : str, default="helvetica"
        The font of the text.

    Returns
    -------
    str or None
        The DOT text, or `None` if it was written to `out_file`.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> arraytree.export_graphviz(model, filled=True).splitlines()[0]
    'digraph Tree {'
    """
    style = DrawingStyle(label, filled, impurity, node_ids, proportion, "≤" if special_characters else "<=")
    boxes = Drawing(single_tree_of(decision_tree), feature_names, class_names, precision, style).boxes(max_depth)
    text = _marked_up if special_characters else _quoted
    shape = ", ".join(["filled"] * filled + ["rounded"] * rounded)
    lines = [
        "digraph Tree {",
        f'node [shape=box, style="{shape}", color="black", fontname={_quoted(fontname)}] ;',
        f"edge [fontname={_quoted(fontname)}] ;",
        *["rankdir=LR ;"] * rotate,
    ]

    def name(box: Box, parent: Box) -> str:
        return f"below{parent.node}" if box.node is None else str(box.node)

    def node(box: Box, parent: Box) -> str:
        look = ', style="dashed"' if box.node is None else f', fillcolor="{box.colour}"' * filled
        return f"{name(box, parent)} [label={text(*box.lines)}{look}] ;"

    lines.append(node(boxes[0], boxes[0]))
    leaves = []
    for box in boxes:
        for child in box.children:
            branch = f" [label={text(*(f' {line} ' for line in child.branch))}]" if child.branch else ""
            lines += [node(child, box), f"{box.node} -> {name(child, box)}{branch} ;"]
            if not child.children:
                leaves.append(name(child, box))
    dot = "\n".join([*lines, *[f"{{rank=same ; {' ; '.join(leaves)}}} ;"] * leaves_parallel, "}\n"])

    if out_file is None:
        return dot
    if isinstance(out_file, str | os.PathLike):
        write_atomic(out_file, dot)
    else:
        out_file.write(dot)
    return None
