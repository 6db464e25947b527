"""Drawing the columns that each of a booster's trees may not split."""

from ..arithmetic import TREE_COLUMNS, below, mix
from ..contract import Array
from ..jit import kernel


@kernel
def draw_feature_mask(seeds: Array, wanted: int, feature_mask: Array) -> None:
    """Mark in feature_mask [trees, columns] all but `wanted` of each tree's columns."""
    for tree in range(len(seeds)):
        key, left, columns = mix(seeds[tree], TREE_COLUMNS), wanted, feature_mask.shape[1]
        for column in range(columns):
            used = below(mix(key, column), columns - column) < left
            feature_mask[tree, column], left = not used, left - used
