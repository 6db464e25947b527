"""Single CART trees."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from ..data.schema import Schema
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend, BinnedTable, Job, Sampling
from ..model.prune import prune_by_cost, pruning_path
from ..model.tree import Tree
from .allowed import check_parameters
from .base import Classifier, Regressor
from .parameters import EXACT_ROWS, feature_count
from .pruning import CV_ATTRIBUTES, Prunable, cross_validate, plan_folds
from .sources import piecewise
from .training import Training, bin_rows, bin_training, make_job, train


class SingleTree(Prunable):
    _ensemble, _exact_rows = False, EXACT_ROWS
    _notebook_picture: ClassVar[Callable[[Any], dict[str, str]]]  # set in arraytree/__init__.py
    # scikit-learn's trees take `check_input` to skip their checks. Ours are cheap, and always run.
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    @property
    def _random_cuts(self) -> bool:
        return bool(self.splitter == "random")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails, an earlier fit stays usable."""
        criterion, seeds = self._check_parameters(), self._seeds(1)

        def work(backend: Backend, training: Training) -> None:
            def grow(rows: Training, table: BinnedTable) -> Tree:
                job = make_job(self, backend, rows, table, Sampling(table.rows, 0, np.empty(0), False), criterion)
                return self._grow(backend, rows, job, seeds, criterion)

            def grow_fold(rows: Training) -> Tree:
                return grow(rows, bin_rows(self, backend, rows.table, rows.schema))

            table, groups = bin_training(self, backend, training)
            folds = None
            if isinstance(self.ccp_alpha, str):
                folds = plan_folds(training, self.cv, groups, 0 if self.random_state is None else seeds[0])
            tree, incomplete = grow(training, table), table.incomplete
            del table, groups  # each fold has bins of its own
            found = {} if folds is None else cross_validate(self, tree, training, grow_fold, folds)
            tree = prune_by_cost(tree, float(found["ccp_alpha_"] if found else self.ccp_alpha), self.ccp_risk)
            self._adopt(tree, replace(training.schema, incomplete=incomplete), training.classes, backend.name)
            self.__dict__.update(found)
            self.__dict__.pop("_contribution", None)  # a booster's tree that is fitted anew is no longer part of it

        return self._fit_on(X, y, sample_weight, self.class_weight, False, work)

    def _grow(self, backend: Backend, training: Training, job: Job, seeds: Array, criterion: str) -> Tree:
        """The tree before `ccp_alpha` prunes it."""
        return train(self, backend, job, training.schema, seeds, criterion, lambda tree, _: tree)[0]

    def _adopt(self, tree: Tree, schema: Schema, classes: Array | None, device: str) -> Self:
        for name in CV_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.tree_, self.max_features_ = tree, feature_count(self.max_features, tree.n_features)
        self._set_fitted(schema, classes, device)
        return self

    def _adopt_pruned(self, trees: list[Tree]) -> Self:
        return self._adopt(trees[0], self._schema, getattr(self, "classes_", None), self.device_)

    def cost_complexity_pruning_path(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas`, `impurities` (by `ccp_risk`) and `n_leaves` of the subtrees that pruning can give.

        With X and y, as in scikit-learn, they are those of a new, unpruned tree. Without, of the fitted one.
        """
        model = self if X is None else clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        model._require_fitted()
        check_parameters({"ccp_risk": self.ccp_risk}, type(self).__name__)
        path = pruning_path(model.tree_, self.ccp_risk, together=self.ccp_risk == "error")
        return Bunch(ccp_alphas=path.alphas, impurities=path.risks, n_leaves=path.leaves)

    def _members(self) -> list[Any]:
        return [self]

    def _check_trees(self) -> None:
        if (self.tree_.n_features, self.tree_.max_n_classes) != (self.n_features_in_, getattr(self, "n_classes_", 1)):
            raise ValueError("tree_ was replaced by a tree for other columns or classes")

    @piecewise
    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The node of the leaf that each row reaches, or of the multiway split that has no branch for it."""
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

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook a fitted tree is its picture, where matplotlib is installed."""
        if not self.__sklearn_is_fitted__() or find_spec("matplotlib") is None:
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self)} | self._notebook_picture()


class ClassificationTree(Classifier, SingleTree):
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}


class DecisionTreeClassifier(ClassificationTree):
    """A classification tree.

    The parameters are those of scikit-learn's class of this name, and a few more. docs/api.md describes them.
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
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_split: str = "subset",
        min_impurity_split: float | None = None,
        min_loss_decrease: float = 0.0,
        ccp_risk: str = "impurity",
        cv: Any = 10,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())


class DecisionTreeRegressor(Regressor, SingleTree):
    """A regression tree.

    The parameters are those of scikit-learn's class of this name, and a few more. docs/api.md describes them.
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
        ccp_alpha: float | str = 0.0,
        monotonic_cst: Any = None,
        categorical_split: str = "subset",
        min_impurity_split: float | None = None,
        min_loss_decrease: float = 0.0,
        ccp_risk: str = "impurity",
        cv: Any = 10,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())
