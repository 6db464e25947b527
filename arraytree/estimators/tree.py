"""Single CART trees."""

from typing import Any, Self

import numpy as np

from ..data.schema import Schema
from ..devices import run_on
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend, Sampling
from ..trees.tree import Tree
from .base import Classifier, Regressor, TreeModel
from .parameters import feature_count
from .training import read_training, train


class SingleTree(TreeModel):
    _ensemble = False

    @property
    def _random_cuts(self) -> bool:
        return bool(self.splitter == "random")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails, an earlier fit stays usable."""
        source, chosen, criterion = self._start_fit(X)
        seeds = self._seeds(1)

        def work(backend: Backend) -> None:
            training = read_training(self, backend, source, y, sample_weight, self.class_weight, warm=False)
            every_row = Sampling(len(training.values), 0, np.empty(0), False)
            [tree] = train(self, backend, training, every_row, seeds, criterion)
            self._adopt(tree, training.schema, training.classes, backend.name)

        run_on(chosen, self.device, work, give_back=True)
        return self

    def _adopt(self, tree: Tree, schema: Schema, classes: Array | None, device: str) -> Self:
        self.tree_, self.max_features_ = tree, feature_count(self.max_features, tree.n_features)
        self._set_fitted(schema, classes, device)
        return self

    def _trees(self) -> list[Tree]:
        return [self.tree_]

    def _check_trees(self) -> None:
        if (self.tree_.n_features, self.tree_.max_n_classes) != (self.n_features_in_, getattr(self, "n_classes_", 1)):
            raise ValueError("tree_ was replaced by a tree for other columns or classes")

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The node of the leaf that each row reaches."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A CSR matrix [rows, nodes] of the nodes that each row passes through."""
        leaves = to_host(self.apply(X))
        return self.tree_.paths_to(leaves)

    def get_depth(self) -> int:
        self._require_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        self._require_fitted()
        return self.tree_.n_leaves


class DecisionTreeClassifier(Classifier, SingleTree):
    """A classification tree.

    The parameters are those of scikit-learn's class of this name, with `max_bins`, `categorical_features`,
    `device`, `n_jobs` and `verbose`. docs/api.md describes them.
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())


class DecisionTreeRegressor(Regressor, SingleTree):
    """A regression tree.

    The parameters are those of scikit-learn's class of this name, with `max_bins`, `categorical_features`,
    `device`, `n_jobs` and `verbose`. docs/api.md describes them.
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())
