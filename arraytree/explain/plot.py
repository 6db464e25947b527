"""Pictures of a tree and of a model's importances. They need matplotlib, and not Graphviz."""

import base64
import io
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .boxes import Drawing, Style
from .reading import check_count, column_names

PICTURE_DPI = 150


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int | None = 3,
    ax: Any = None,
    fontsize: float | None = None,
) -> list[Any]:
    """Draw the tree, with scikit-learn's arguments. Returns the annotations of its boxes, breadth first.

    With no `ax` and no open figure, a new one takes the tree's size. Otherwise the text is as large as fits, up to
    `fontsize`. A dashed box marks each part of a large tree that is left out.
    """
    from . import canvas

    if fontsize is not None:
        check_scalar(fontsize, "fontsize", Real, min_val=1)
    style = Style(label, filled, impurity, node_ids, proportion, "≤")
    drawing = Drawing(decision_tree, feature_names, class_names, precision, style)
    ax, new = canvas.choose_axes(ax)
    return canvas.draw_tree(drawing, max_depth, rounded, ax, fontsize, new)


def plot_importances(model: Any, *, feature_names: Any = None, max_features: int | None = 20, ax: Any = None) -> Any:
    """Draw the largest of `feature_importances_` as sorted bars. Returns the axes."""
    from . import canvas

    check_count(max_features, "max_features", 1)
    names, importances = column_names(model, feature_names, "x[{}]"), model.feature_importances_
    order = np.argsort(-importances, kind="stable")[:max_features]
    ax, new = canvas.choose_axes(ax)
    canvas.draw_bars([names[column] for column in order], importances[order], ax, new)
    return ax


def picture(model: Any, max_depth: int | None, kind: str) -> bytes:
    """The tree in colour, at its own size, as a file of a kind that matplotlib writes."""
    from . import canvas

    ax, file = canvas.detached_axes(), io.BytesIO()
    if kind not in (known := ax.figure.canvas.get_supported_filetypes()):
        raise ValueError(f"a tree cannot be written as {kind!r}; use .dot, .txt or .{', .'.join(known)}")
    drawing = Drawing(model, None, None, 3, Style("all", True, True, False, False, "≤"))
    canvas.draw_tree(drawing, max_depth, True, ax, None, True)
    try:
        ax.figure.savefig(file, format=kind, dpi=PICTURE_DPI, facecolor="white")
    except RuntimeError as error:  # such as .pgf without TeX
        raise ValueError(f"matplotlib cannot write .{kind} here: {error}") from None
    return file.getvalue()


def notebook_picture(model: Any) -> dict[str, str]:
    """By MIME type. Notebooks prefer HTML, so without its own they would show scikit-learn's parameters."""
    svg = picture(model, None, "svg")
    image = f'<img alt="a decision tree" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
    return {"image/svg+xml": svg.decode(), "text/html": image}
