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
    """The tree as DOT, with scikit-learn's arguments. It is returned, or written to `out_file`: a path or a file."""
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
