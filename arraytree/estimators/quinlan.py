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
    """Quinlan's ID3 tree, which splits by information gain, with a branch for each category.

    Numeric features are split in two, midway between neighbouring values.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.ID3Classifier().fit(X, y)
    >>> model.predict(X.iloc[[0, 60, 120]])
    array([0, 1, 2])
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
    """Quinlan's C4.5 tree, as Weka's J48 grows and prunes it.

    A row with a missing value is divided among the branches of a split, in proportion to their weights.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.C45Classifier().fit(X, y)
    >>> model.predict(X.iloc[[0, 60, 120]])
    array([0, 1, 2])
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
        """Find one leaf for each row. A missing value takes the branch with the most training weight."""
        return super().apply(X)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Find the nodes that each row passes through. A missing value takes every branch."""
        table = predict_table(as_input(X), self._ensemble().schema, type(self).__name__)
        reached = find_leaf_indices(self.tree_, table, thread_count(self.n_jobs))
        owners = sparse.csr_matrix((np.ones_like(reached.rows), (reached.rows, np.arange(len(reached.rows)))))
        return (owners @ self.tree_.paths_to(reached.nodes)).sign().sorted_indices()
