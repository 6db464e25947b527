"""A model as ONNX: from its sums to its predictions."""

from typing import Any

import numpy as np

from ..kernels.objectives.objective import Link
from ..model.ensemble import HoldsEnsemble
from .export_model import MAX_RAW, MIN_RAW, ExportModel, ensemble_to_export
from .naming import OFFSET, PREDICTION, UniqueNames
from .onnx_columns import input_names, read_columns
from .onnx_graph import OnnxGraph
from .onnx_trees import add_trees

# onnxruntime loads a tree by recursion, at about 700 bytes a level, on a stack that usually has 8 MB.
MAX_DEPTH = 10_000


def _regression_output(graph: OnnxGraph, scores: str, exported: ExportModel) -> None:
    if exported.link == Link.EXP:
        clipped = graph.apply("Clip", scores, graph.constant(MIN_RAW), graph.constant(MAX_RAW))
        scores = graph.apply("Exp", clipped)
    if exported.link == Link.SORT:
        scores = graph.sorted_rows(scores, exported.scores)
    if exported.output_labels:
        graph.output(PREDICTION, scores, np.float64, exported.scores)
    else:
        graph.output(PREDICTION, graph.apply("Squeeze", scores, graph.constant([1])), np.float64)


def _with_offset(graph: OnnxGraph, scores: str, exported: ExportModel) -> str:
    offset = graph.input(graph.names.new(OFFSET), np.float64, exported.scores)
    return graph.apply("Add", scores, graph.apply("Mul", offset, graph.constant(exported.offset_factor)))


def _classification_outputs(
    graph: OnnxGraph, scores: str, exported: ExportModel, suffix: str, labels: list[Any]
) -> None:
    if exported.link == Link.LOGISTIC:
        scores = graph.apply("Pad", scores, graph.constant([0, 1, 0, 0]))
    ranked = scores
    if exported.tie:
        cutoff = graph.apply("Sub", graph.apply("ReduceMax", scores, graph.constant([1])), graph.constant(exported.tie))
        ranked = graph.cast(graph.apply("GreaterOrEqual", scores, cutoff), np.float64)
    classes = np.array(labels, object if isinstance(labels[0], str) else None)
    winners = graph.apply("ArgMax", ranked, axis=1, keepdims=0)
    graph.output("label" + suffix, graph.apply("Gather", graph.constant(classes), winners), classes.dtype)
    probabilities = scores if exported.link == Link.IDENTITY else graph.apply("Softmax", scores, axis=1)
    graph.output("probabilities" + suffix, probabilities, np.float64, len(labels))


def to_onnx(model: HoldsEnsemble, *, assume_known: bool = False) -> Any:
    """Export a model to ONNX.

    It needs the extra `export`, and the result needs onnxruntime 1.23 or later.

    Parameters
    ----------
    model : estimator
        A fitted arraytree estimator, or one of an ensemble's `estimators_`.
    assume_known : bool, default=False
        Whether to export a C4.5 tree, which is otherwise refused. The export then agrees with `predict` only for rows
        without missing values or unseen categories.

    Returns
    -------
    onnx.ModelProto
        A float64 graph that takes the original features, text included, and any `offset`; `onnx_inputs` prepares them.
        Its outputs are `label` and `probabilities` for classification, and `prediction` for regression. Several
        classification targets each have a `label_NAME` and a `probabilities_NAME`.

    Examples
    --------
    >>> import arraytree
    >>> import onnxruntime
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> session = onnxruntime.InferenceSession(arraytree.to_onnx(model).SerializeToString())
    >>> session.run(["label"], arraytree.onnx_inputs(model, [[4]]))[0].tolist()
    ['yes']
    """
    exported = ExportModel(ensemble_to_export(model), assume_known)
    if exported.depth > MAX_DEPTH:
        raise ValueError(
            f"this model has a tree of depth {exported.depth:,}, over the {MAX_DEPTH:,} that onnxruntime can "
            "load safely; set max_depth, or export it to Treelite, SQL or JSON"
        )
    graph = OnnxGraph(UniqueNames(input_names(exported.schema)))
    scores = add_trees(graph, read_columns(graph, exported.schema), exported)
    if exported.boosted:
        scores = graph.apply("Add", scores, graph.constant(exported.baseline))
    else:
        scores = graph.apply("Div", scores, graph.constant(float(exported.divisor)))
    if exported.offset_factor:
        scores = _with_offset(graph, scores, exported)
    if not exported.labels:
        _regression_output(graph, scores, exported)
    for suffix, labels, slots in exported.by_target(list(range(exported.scores))) if exported.labels else ():
        own = graph.apply("Gather", scores, graph.constant(slots), axis=1) if exported.several else scores
        _classification_outputs(graph, own, exported, suffix, labels)
    return graph.model(exported.name)
