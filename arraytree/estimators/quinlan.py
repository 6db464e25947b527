"""Quinlan's trees: ID3 and C4.5. docs/textbook.md states their rules."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from ..data.inputs import as_input, predict_table
from ..kernels.contract import MAX_ROWS, Array
from ..machine import thread_count
from ..model.leaf_indices import find_leaf_indices
from ..train.c45 import grow_c45, pruning_params
from ..train.single_tree import GrowTree
from .tree import ClassificationTree


class QuinlanTree(ClassificationTree):
    _criteria: ClassVar = {"gain": "entropy", "gain_ratio": "entropy"}
    _exact_rows, _booleans_as_categories, _several_targets = MAX_ROWS, True, False
    # The parameters of CART that they do not take.
    categorical_split, splitter = "multiway", "best"
    max_features = max_leaf_nodes = min_impurity_split = None
    min_impurity_decrease = min_loss_decrease = 0.0


class ID3Classifier(QuinlanTree):
    """A tree by information gain, with a branch for each category. Numeric columns are cut at midpoints.

    `criterion="gain_ratio"` gives the plain C4.5 of the textbooks. A node whose best gain in bits, or best ratio, is
    under `min_gain` is a leaf. docs/api.md describes the other parameters.
    """

    def __init__(
        self,
        criterion: str = "gain",
        min_gain: float = 0.0,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float | str = 0.0,
        ccp_risk: str = "impurity",
        cv: Any = 10,
        random_state: Any = None,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())


class C45Classifier(QuinlanTree):
    """C4.5 as Weka's J48 grows and prunes it. A row with an unknown value is shared among the branches.

    A lower `confidence` prunes more. Two branches of a split must each have a weight of `min_samples_leaf`, so a
    row of weight 2 counts as two rows. docs/api.md describes the other parameters.
    """

    criterion, min_samples_split = "gain_ratio", 2
    _weights_count_rows = True

    def __init__(
        self,
        confidence: float = 0.25,
        min_samples_leaf: float = 2,
        prune: bool = True,
        subtree_raising: bool = True,
        *,
        max_depth: int | None = None,
        class_weight: Any = None,
        ccp_alpha: float | str = 0.0,
        ccp_risk: str = "impurity",
        cv: Any = 10,
        random_state: Any = None,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _way_to_grow(self) -> GrowTree:
        return partial(grow_c45, pruning_params(self.confidence, self.subtree_raising) if self.prune else None)

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The node of one leaf for each row. An unknown value takes the heaviest branch."""
        return super().apply(X)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A CSR matrix [rows, nodes] of the nodes that each row, or a fraction of it, passes through."""
        table = predict_table(as_input(X), self._ensemble().schema, type(self).__name__)
        reached = find_leaf_indices(self.tree_, table, thread_count(self.n_jobs))
        owners = sparse.csr_matrix((np.ones_like(reached.rows), (reached.rows, np.arange(len(reached.rows)))))
        return (owners @ self.tree_.paths_to(reached.nodes)).sign().sorted_indices()
