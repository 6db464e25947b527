"""Pictures of a tree and of a model's importances. They need matplotlib, and not Graphviz."""

import base64
import io
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ..kernels.contract import Array
from ..model.ensemble import Ensemble, HoldsEnsemble
from .boxes import Drawing, DrawingStyle
from .fitted import single_tree_of
from .tree_view import check_count, column_names

PICTURE_DPI = 150
MAX_BARS = 20


def plot_tree(
    decision_tree: HoldsEnsemble,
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
    """Draw a tree with matplotlib.

    A new figure takes the size of the tree. In an existing one, the text is as large as fits. A dashed box marks each
    part of a large tree that is left out.

    Parameters
    ----------
    decision_tree : estimator
        A fitted single tree, or one of an ensemble's `estimators_`.
    max_depth : int or None, default=None
        The deepest level to show. `None` shows all levels, as far as the size of a picture allows.
    feature_names : list of str or None, default=None
        A name for each feature. `None` uses the model's own.
    class_names : list of str or None, default=None
        A name for each class, in the order of `classes_`. `None` uses the labels.
    label : {"all", "root", "none"}, default="all"
        Which boxes name their figures, as in "samples = 50".
    filled : bool, default=False
        Whether to colour each box by its majority class or its predicted value.
    impurity : bool, default=True
        Whether to show each node's impurity.
    node_ids : bool, default=False
        Whether to show each node's index.
    proportion : bool, default=False
        Whether to show the rows and the class weights as proportions instead of counts.
    rounded : bool, default=False
        Whether the boxes have rounded corners.
    precision : int or None, default=3
        The number of decimals of thresholds and values. `None` gives seven significant digits.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. `None` uses the current axes, or a new figure if none is open.
    fontsize : float or None, default=None
        The largest size of the text, in points.

    Returns
    -------
    list of matplotlib Annotation
        The boxes of the nodes, breadth first.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> len(arraytree.plot_tree(model, feature_names=["size"], filled=True))
    3
    """
    from . import canvas

    if fontsize is not None:
        check_scalar(fontsize, "fontsize", Real, min_val=1)
    style = DrawingStyle(label, filled, impurity, node_ids, proportion, "≤")
    drawing = Drawing(single_tree_of(decision_tree), feature_names, class_names, precision, style)
    ax, new = canvas.choose_axes(ax)
    return canvas.draw_tree(drawing, max_depth, rounded, ax, fontsize, new)


def plot_importances(
    model: BaseEstimator,
    *,
    feature_names: Any = None,
    max_features: int | None = MAX_BARS,
    ax: Any = None,
    importances: Any = None,
) -> Any:
    """Plot the largest feature importances as sorted bars, with matplotlib.

    Parameters
    ----------
    model : estimator
        A fitted estimator.
    feature_names : list of str or None, default=None
        A name for each feature. `None` uses the model's own.
    max_features : int or None, default=20
        The largest number of features to show. `None` shows all.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. `None` uses the current axes, or a new figure if none is open.
    importances : Bunch or None, default=None
        The result of `oob_permutation_importance`, which is drawn with error bars of one standard error. `None` draws
        the model's `feature_importances_`.

    Returns
    -------
    matplotlib Axes
        The axes of the plot.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> ax = arraytree.plot_importances(model, feature_names=["size"])
    >>> ax.figure.savefig("importances.png")
    """
    from . import canvas

    check_count(max_features, "max_features", 1)
    check_is_fitted(model)
    names = column_names(getattr(model, "feature_names_in_", None), model.n_features_in_, feature_names)
    if importances is not None and np.shape(getattr(importances, "importances_se", ())) != (len(names),):
        raise ValueError("importances must be the result of oob_permutation_importance for this model")
    values = model.feature_importances_ if importances is None else importances.importances_mean
    return _draw_importances(values, names, importances, max_features, *canvas.choose_axes(ax))


def _draw_importances(
    values: Array, names: list[str], permuted: Any, max_bars: int | None, ax: Any, resize: bool
) -> Any:
    from . import canvas

    order = np.argsort(-values, kind="stable")[:max_bars]
    values = values[order]
    earlier_texts = len(ax.texts)
    canvas.draw_bars([names[column] for column in order], values, ax, resize)
    if permuted is not None:
        errors = np.nan_to_num(permuted.importances_se[order])
        ax.errorbar(values, range(len(values)), xerr=errors, fmt="none", ecolor=canvas.INK, elinewidth=1)
        for bar, label in enumerate(ax.texts[earlier_texts:]):  # clear of the error bars
            label.xy = max(values[bar] + errors[bar], 0), bar
            label.set(text=f"{values[bar]:.3g}", position=(3, 0), horizontalalignment="left")
        low, high = min((values - errors).min(), 0), max((values + errors).max(), 0)
        ax.set(xlabel="increase in out-of-bag error when the feature is permuted")
        ax.set(xlim=(low, high + 0.15 * (high - low) or 1))
    return ax


def _as_file(draw: Callable[[Any], Any], kind: str, what: str, other_kinds: str) -> bytes:
    """What `draw` puts on new axes, as a file of a kind that matplotlib writes."""
    from . import canvas

    ax = canvas.detached_axes()
    if kind not in (known := ax.figure.canvas.get_supported_filetypes()):
        raise ValueError(f"{what} cannot be written as {kind!r}; use {other_kinds} or .{', .'.join(known)}")
    draw(ax)
    file = io.BytesIO()
    try:
        ax.figure.savefig(file, format=kind, dpi=PICTURE_DPI, facecolor="white")
    except RuntimeError as error:  # such as .pgf without TeX
        raise ValueError(
            f"matplotlib cannot write a .{kind} file on this machine: {error}; use another format"
        ) from None
    return file.getvalue()


def picture(model: Ensemble, max_depth: int | None, kind: str) -> bytes:
    """The tree in colour, at its own size."""
    from . import canvas

    drawing = Drawing(model, None, None, 3, DrawingStyle("all", True, True, False, False, "≤"))
    return _as_file(lambda ax: canvas.draw_tree(drawing, max_depth, True, ax, None, True), kind, "a tree", ".dot, .txt")


def importances_picture(values: Array, names: list[str], kind: str) -> bytes:
    draw = partial(_draw_importances, values, names, None, MAX_BARS, resize=True)
    return _as_file(draw, kind, "importances", ".txt, .csv, .parquet")


def notebook_picture(model: Ensemble) -> dict[str, str]:
    """The picture by MIME type. Notebooks prefer HTML, and without ours would show scikit-learn's parameter table."""
    svg = picture(model, None, "svg")
    image = f'<img alt="a decision tree" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
    return {"image/svg+xml": svg.decode(), "text/html": image}
