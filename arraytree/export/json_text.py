"""A model as JSON, for a reader in any language. docs/deploy.md gives the layout."""

import json
from typing import Any

import numpy as np

from ..kernels.contract import Array
from ..model.ensemble import HoldsEnsemble
from ..model.tagged_json import tagged
from .binary import BinaryTree
from .export_model import ExportModel, ensemble_to_export
from .naming import column_names

# A document has version 2 only if it has a key that a reader of version 1 would wrongly ignore.
_KEYS_OF_VERSION_2 = {"targets", "quantiles", "offset"}


def describe(exported: ExportModel) -> dict[str, Any]:
    """What a reader needs to encode a table and to name the classes."""
    schema = exported.schema
    columns = [
        {"name": name, "kind": schema.kinds[column], "categories": tagged(schema.categories.get(column))}
        for column, name in enumerate(column_names(schema))
    ]
    classes = exported.labels if exported.several else exported.labels[:1] and exported.labels[0]
    described = {"estimator": exported.name, "columns": columns, "classes": tagged(classes or None)}
    added = {"targets": exported.several and exported.several.labels, "quantiles": exported.quantiles}
    return described | {key: value for key, value in (added | {"offset": exported.offset_factor}).items() if value}


def _by_node(nodes: Array, items: Array) -> list[Any]:
    """One item for each node of the mask, and None for the others."""
    rest = iter(items.tolist() if np.isfinite(items).all() else tagged(items))
    return [next(rest) if present else None for present in nodes.tolist()]


def _tree(score: int, tree: BinaryTree) -> dict[str, Any]:
    splits, by_category = ~tree.is_leaf, np.isnan(tree.threshold)
    cuts = splits & ~by_category
    return {
        "score": score,
        **{
            name: _by_node(splits, getattr(tree, name)[splits]) for name in ("feature", "left", "right", "missing_left")
        },
        "threshold": _by_node(cuts, tree.threshold[cuts]),
        "codes": [tree.listed(node) if present else None for node, present in enumerate(by_category.tolist())],
        "value": _by_node(tree.is_leaf, tree.values),
        "weight": tagged(tree.weight),
    }


def to_json(model: HoldsEnsemble, *, assume_known: bool = False) -> str:
    """Export a model as JSON, with each tree as flat lists of binary splits.

    Parameters
    ----------
    model : estimator
        A fitted arraytree estimator, or one of an ensemble's `estimators_`.
    assume_known : bool, default=False
        Whether to export a C4.5 tree, which is otherwise refused. The export then agrees with `predict` only for rows
        without missing values or unseen categories.

    Returns
    -------
    str
        Strict JSON, for a reader of your own. docs/deploy.md describes its keys, and `encode` prepares its input.

    Examples
    --------
    >>> import arraytree
    >>> import json
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> json.loads(arraytree.to_json(model))["trees"][0]["threshold"]
    [2.5, None, None]
    """
    exported = ExportModel(ensemble_to_export(model), assume_known)
    described = describe(exported)
    document = {
        "version": 2 if described.keys() & _KEYS_OF_VERSION_2 else 1,
        **described,
        "divisor": exported.divisor,
        "baseline": exported.baseline.tolist(),
        "link": exported.link,
        "tie": exported.tie,
        "trees": [_tree(*pair) for pair in exported.trees()],
    }
    return json.dumps(document, allow_nan=False, separators=(",", ":"))
