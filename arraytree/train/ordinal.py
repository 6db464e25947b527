"""Ordered categories under a monotonic constraint are grown as numbers, and stored as category splits."""

import numpy as np

from ..data.schema import Schema
from ..model.tree import Tree


def with_ordinal_subsets(tree: Tree, schema: Schema) -> Tree:
    """The tree with each threshold on the codes of an ordinal column replaced by the codes on one side of it."""
    if not schema.ordinal:
        return tree
    cuts = np.isin(tree.feature, schema.ordinal)
    subsets = [np.empty(0, np.uint16)]
    for node in np.flatnonzero(cuts | np.isnan(tree.threshold)).tolist():
        if cuts[node]:
            codes = np.arange(len(schema.categories[tree.feature[node]]), dtype=np.uint16)
            subsets.append(codes[(codes <= tree.threshold[node]) != tree.missing_go_to_left[node]])
        else:
            subsets.append(tree.listed_categories(node))
    return tree.with_arrays(
        tree.arrays._replace(
            threshold=np.where(cuts, np.nan, tree.threshold),
            category_offsets=np.cumsum([len(subset) for subset in subsets]),
            categories=np.concatenate(subsets),
        )
    )
