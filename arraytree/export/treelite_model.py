"""A model as a `treelite.Model`."""

from typing import Any

import numpy as np

from ..kernels.contract import Array
from ..kernels.objectives.objective import Link
from ..model.ensemble import HoldsEnsemble
from .binary import BinaryTree
from .export_model import ExportModel, ensemble_to_export
from .extra import import_extra
from .json_text import describe

_POSTPROCESSORS = {
    Link.IDENTITY: "identity",
    Link.EXP: "exponential",
    Link.LOGISTIC: "sigmoid",
    Link.SOFTMAX: "softmax",
}
# From Treelite's serialization format, version 4.
_LEAF, _NUMERICAL_TEST, _CATEGORICAL_TEST = range(3)
_NO_OPERATOR, _LESS_OR_EQUAL = 0, 3


def _padded(exported: ExportModel, values: Array) -> Array:
    """[rows, slots] values, with as many for each target as the one of most classes has."""
    if not exported.several:
        return values
    widest = max(exported.several.slots)
    return np.hstack([np.pad(own, ((0, 0), (0, widest - own.shape[1]))) for own in exported.several.split(values)])


def _bare_model(exported: ExportModel) -> Any:
    """The model with one leaf for each tree."""
    api = import_extra("treelite").model_builder
    count = exported.count
    vectors = exported.width > 1
    slots = list(exported.several.slots) if exported.several else [exported.scores]
    task = "kRegressor" if not exported.labels else "kBinaryClf" if exported.scores == 1 else "kMultiClf"
    by_class = vectors and bool(exported.labels)
    classes = [-1 if by_class else 0] * count if vectors else [number % exported.scores for number in range(count)]
    shape = (len(slots), max(slots)) if vectors else (1, 1)
    builder = api.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=api.Metadata(
            num_feature=len(exported.schema.kinds),
            task_type=task,
            average_tree_output=not exported.boosted,
            num_target=len(slots),
            num_class=slots,
            leaf_vector_shape=shape,
        ),
        tree_annotation=api.TreeAnnotation(
            num_tree=count, target_id=[-bool(exported.several)] * count, class_id=classes
        ),
        postprocessor=api.PostProcessorFunc("identity_multiclass" if by_class else _POSTPROCESSORS[exported.link]),
        base_scores=_padded(exported, exported.baseline[None])[0].tolist(),
        attributes=describe(exported),
    )
    for _ in range(count):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * (shape[0] * shape[1]) if vectors else 0.0)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _fields(tree: BinaryTree) -> dict[str, Array]:
    leaves, by_category = tree.is_leaf, np.isnan(tree.threshold)
    width = tree.values.shape[1]
    kinds = np.select([leaves, by_category], [_LEAF, _CATEGORICAL_TEST], _NUMERICAL_TEST)
    scalars = np.zeros(len(leaves))
    vector_offsets = np.r_[0, np.cumsum(leaves)] * (width if width > 1 else 0)
    if width == 1:
        scalars[leaves] = tree.values[:, 0]
    return {
        "num_nodes": np.array([len(leaves)], np.int32),
        "has_categorical_split": np.array([by_category.any()], np.uint8),
        "node_type": kinds.astype(np.int8),
        "cleft": tree.left.astype(np.int32),
        "cright": tree.right.astype(np.int32),
        "split_index": np.where(leaves, -1, tree.feature).astype(np.int32),
        "default_left": tree.missing_left.astype(np.uint8),
        "threshold": np.where(by_category, 0.0, tree.threshold),
        "cmp": np.where(kinds == _NUMERICAL_TEST, _LESS_OR_EQUAL, _NO_OPERATOR).astype(np.int8),
        "leaf_value": scalars,
        "leaf_vector": tree.values.ravel()[: vector_offsets[-1]],
        "leaf_vector_begin": vector_offsets[:-1].astype(np.uint64),
        "leaf_vector_end": vector_offsets[1:].astype(np.uint64),
        "category_list_right_child": np.zeros(len(leaves), np.uint8),
        "category_list": tree.codes.astype(np.uint32),
        "category_list_begin": tree.code_offsets[:-1].astype(np.uint64),
        "category_list_end": tree.code_offsets[1:].astype(np.uint64),
        "sum_hess": tree.weight.copy(),
        "sum_hess_present": np.ones(len(leaves), np.uint8),
    }


def to_treelite(model: HoldsEnsemble, *, assume_known: bool = False) -> Any:
    """Export a model to Treelite.

    It needs the extra `export`. Boosters with an offset or with several quantiles are not supported.

    Parameters
    ----------
    model : estimator
        A fitted arraytree estimator, or one of an ensemble's `estimators_`.
    assume_known : bool, default=False
        Whether to export a C4.5 tree, which is otherwise refused. The export then agrees with `predict` only for rows
        without missing values or unseen categories.

    Returns
    -------
    treelite.Model
        A float64 model whose input is `arraytree.encode(model, X)`.

    Examples
    --------
    >>> import arraytree
    >>> import treelite
    >>> model = arraytree.DecisionTreeRegressor().fit([[1], [2], [3], [4]], [0.0, 0.0, 10.0, 10.0])
    >>> treelite.gtil.predict(arraytree.to_treelite(model), arraytree.encode(model, [[4]])).item()
    10.0
    """
    exported = ExportModel(ensemble_to_export(model), assume_known)
    if exported.offset_factor or exported.quantiles:
        what = "add an offset" if exported.offset_factor else "sort several quantiles, which could then cross"
        raise ValueError(f"Treelite cannot {what}; export this model to ONNX, SQL or JSON")
    result = _bare_model(exported)
    for number, (_, tree) in enumerate(exported.trees()):
        accessor = result.get_tree_accessor(number)  # it takes whole arrays, where the builder takes a node at a time
        for name, array in _fields(tree._replace(values=_padded(exported, tree.values))).items():
            accessor.set_field(name, array)
    return result
