"""Single CART trees."""

from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from ..data.dataset import Dataset
from ..data.row_values import RowValues
from ..explain.plot import notebook_picture
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend
from ..model.ensemble import TREE, Ensemble
from ..model.predict import leaf_indices
from ..model.prune import pruning_path
from ..train.cross_validation import CV_COLUMNS
from ..train.single_tree import GrowTree, grow_tree, train_tree
from ..train.split_params import feature_count
from .allowed import check_parameters
from .base import Classifier, Regressor, TreeModel
from .sources import batchwise
from .tree_growth import Prunable

EXACT_ROWS = 10_000  # max_bins="auto" gives a single tree on this many rows a bin for each value


class SingleTree(Prunable):
    _kind, _exact_rows = TREE, EXACT_ROWS
    # scikit-learn's trees take `check_input` to skip their checks. Ours are cheap, and always run.
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    @property
    def _random_cuts(self) -> bool:
        return bool(self.splitter == "random")

    def _way_to_grow(self) -> GrowTree:
        return grow_tree

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If the fit fails, an earlier one stays usable."""
        config, [seed] = self._tree_config(self._check_parameters()), self._seeds(1).tolist()

        def train(dataset: Dataset, backend: Backend) -> None:
            fold_seed = 0 if self.random_state is None else seed
            model, chosen = train_tree(dataset, config, backend, seed, self.cv, fold_seed, self._way_to_grow())
            self._set_model(model, backend.name)
            if chosen:
                self.ccp_alpha_, self.cv_results_ = chosen

        return self._fit_on(X, RowValues(y, sample_weight), self._data_config(self.class_weight, None), train)

    def _set_model(self, model: Ensemble, device: str) -> Self:
        for name in ("ccp_alpha_", "cv_results_"):
            self.__dict__.pop(name, None)
        [self.tree_] = model.trees
        self.max_features_ = feature_count(self.max_features, len(model.schema.kinds))
        return super()._set_model(model, device)

    def _saved_arrays(self) -> dict[str, Array]:
        if not hasattr(self, "cv_results_"):
            return {}
        results = {f"cv_results_.{name}": np.array(self.cv_results_[name]) for name in CV_COLUMNS}
        return results | {"ccp_alpha_": np.array([self.ccp_alpha_])}

    def _restore(self, arrays: dict[str, Array]) -> None:
        if "ccp_alpha_" in arrays:
            self.ccp_alpha_ = float(arrays["ccp_alpha_"].item())
            self.cv_results_ = {name: arrays[f"cv_results_.{name}"] for name in CV_COLUMNS}

    def cost_complexity_pruning_path(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Bunch:
        """List the subtrees that cost-complexity pruning can give.

        With X and y it grows a new, unpruned tree for that, as scikit-learn does. Without them it uses the fitted tree.
        """
        model = self if X is None else clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        model._require_fitted()
        check_parameters({"ccp_risk": self.ccp_risk}, type(self).__name__)
        path = pruning_path(model.tree_, self.ccp_risk, together=self.ccp_risk == "error")
        return Bunch(ccp_alphas=path.alphas, impurities=path.risks, n_leaves=path.leaves)

    def _members(self) -> list[TreeModel]:
        return [self]

    def _edited(self) -> Ensemble:
        return self._model.with_trees([self.tree_], [], self._check_tree)

    def _check_tree(self) -> None:
        if (self.tree_.n_features, self.tree_.target_slots) != (self.n_features_in_, self._model.trees[0].target_slots):
            raise ValueError("tree_ was replaced by a tree for other features or classes")

    @batchwise
    def apply(self, X: Any, check_input: bool = True) -> Array:
        """Find the leaf that each row reaches."""
        return self._predict(X, leaf_indices)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Find the nodes that each row passes through."""
        leaves = to_host(self.apply(X))
        return self.tree_.paths_to(leaves)

    def get_depth(self) -> int:
        """Return the depth of the tree."""
        self._require_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Count the leaves of the tree."""
        self._require_fitted()
        return self.tree_.n_leaves

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook a fitted tree is its picture, where matplotlib is installed."""
        if not self.__sklearn_is_fitted__() or find_spec("matplotlib") is None:
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self)} | notebook_picture(self._ensemble())


class ClassificationTree(Classifier, SingleTree):
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}


class DecisionTreeClassifier(ClassificationTree):
    """A CART decision tree for classification.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.DecisionTreeClassifier(max_depth=2).fit(X, y)
    >>> model.predict(X.iloc[[0, 60, 120]])
    array([0, 1, 2])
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
    """A CART decision tree for regression.

    Examples
    --------
    >>> import arraytree
    >>> X, y = [[x] for x in range(100)], [0.0] * 50 + [10.0] * 50
    >>> model = arraytree.DecisionTreeRegressor(max_depth=2).fit(X, y)
    >>> model.predict([[10], [90]]).round()
    array([ 0., 10.])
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


class ExtraTreeClassifier(DecisionTreeClassifier):
    """A single classification tree that tries one random split of each candidate feature.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.ExtraTreeClassifier(random_state=0).fit(X, y)
    >>> model.predict(X.iloc[[0, 60, 120]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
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


class ExtraTreeRegressor(DecisionTreeRegressor):
    """A single regression tree that tries one random split of each candidate feature.

    Examples
    --------
    >>> import arraytree
    >>> X, y = [[x] for x in range(100)], [0.0] * 50 + [10.0] * 50
    >>> model = arraytree.ExtraTreeRegressor(random_state=0).fit(X, y)
    >>> model.predict([[10], [90]]).round()
    array([ 0., 10.])
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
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
