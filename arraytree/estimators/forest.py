"""Random forests and extra trees."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from ..data.dataset import Dataset
from ..data.row_values import RowValues
from ..devices import cpu_backend
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend, Sampling
from ..kernels.warning import warn
from ..model.ensemble import FOREST, Ensemble
from ..model.predict import leaf_indices
from ..train.config import ForestConfig
from ..train.forest import plan_sampling, train_forest
from ..train.out_of_bag import OUT_OF_BAG_ATTRIBUTES, score_out_of_bag
from .allowed import AllowedValues, is_among, is_amount, is_whole
from .base import Classifier, Regressor
from .limits import check_tree_count
from .members import HasMembers
from .sources import batchwise
from .tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor, SingleTree
from .tree_growth import Prunable

MANY_TREES = 1_000_000  # the memory of a smaller forest is better estimated from its first trees
_TREE_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "min_impurity_split",
    "min_loss_decrease",
    "ccp_alpha",
    "ccp_risk",
    "monotonic_cst",
    "max_bins",
    "categorical_features",
    "device",
    "n_jobs",
)


class Forest(HasMembers, Prunable):
    _kind = FOREST
    _random_cuts = _predicts_quantiles = False
    _allowed: ClassVar[AllowedValues] = {
        "n_estimators": (lambda v: is_whole(v, 1), "an int of 1 or more: 'auto' is for boosting"),
        "ccp_alpha": (is_amount, "a float of 0 or more: 'cv' is for single trees, so use GridSearchCV"),
    }
    estimator_params = (*_TREE_PARAMETERS, "random_state")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest or, with `warm_start`, add trees to it. If the fit fails, an earlier one stays usable."""
        criterion = self._check_parameters()
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError(f"{'oob_score' if self.oob_score else 'max_samples'} is only available if bootstrap=True")
        previous = self._previous()
        if previous and not self._classification and criterion != previous.trees[0].criterion:
            raise ValueError(f"warm_start cannot go from criterion={previous.trees[0].criterion!r} to {criterion!r}")
        kept = len(previous.trees) if previous else 0
        if self.n_estimators >= MANY_TREES:
            check_tree_count(int(self.n_estimators) - kept, "n_estimators")
        config = self._forest_config(criterion, self._seeds(self.n_estimators)[kept:])

        def train(dataset: Dataset, backend: Backend) -> None:
            model, sampling = train_forest(dataset, config, backend, previous), plan_sampling(dataset, config)
            scores = score_out_of_bag(model, dataset, sampling, backend, self.oob_score) if self.oob_score else {}
            self._set_grown_model(model, backend.name, previous)
            self.__dict__.update(
                scores, _drawn_from=(dataset.rows, sampling.draws, to_host(sampling.weights), dataset.row_numbers)
            )

        return self._fit_on(X, RowValues(y, sample_weight), self._data_config(self._class_weight(), previous), train)

    @property
    def _balances_each_tree(self) -> bool:  # type: ignore[override]
        return is_among(self.class_weight, "balanced_subsample") and bool(self.bootstrap)

    def _class_weight(self) -> Any:
        """For all rows at once, where the bootstraps cannot do it."""
        return "balanced" if is_among(self.class_weight, "balanced_subsample") else self.class_weight

    def _forest_config(self, impurity: str, seeds: Array) -> ForestConfig:
        return ForestConfig(
            self._tree_config(impurity), seeds, self.bootstrap, self.max_samples, self._predicts_quantiles
        )

    @property
    def estimator(self) -> SingleTree:
        """An unfitted tree of the kind that the forest grows. It gets those parameters in `estimator_params`."""
        kinds = (
            (ExtraTreeRegressor, ExtraTreeClassifier)
            if self._random_cuts
            else (DecisionTreeRegressor, DecisionTreeClassifier)
        )
        return kinds[self._classification]()

    def _planned_trees(self) -> int:
        return int(self.n_estimators)

    def _previous(self) -> Ensemble | None:
        """The forest that a warm start keeps."""
        if not (self.warm_start and self.__sklearn_is_fitted__() and (model := self._ensemble()).trees):
            return None
        if self.n_estimators < (kept := len(model.trees)):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {kept} trees that warm_start keeps"
            )
        if self.n_estimators == kept:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return model

    def _make_template(self) -> SingleTree:
        return self.estimator.set_params(**{name: getattr(self, name) for name in _TREE_PARAMETERS})

    def _set_model(self, model: Ensemble, device: str) -> Self:
        for name in OUT_OF_BAG_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.estimator_ = self._make_template()
        return super()._set_model(model, device)

    def _check_members(self) -> None:
        for number, member in enumerate(self._members()):
            own = member._ensemble()
            if own.trees[0].multiway:
                raise ValueError(f"estimators_[{number}] has multiway splits, which a forest cannot hold")
            classes = own.membership.classes if own.membership else own.classes
            alike = np.array_equal(classes, self._model.classes) and own.targets == self.n_outputs_  # type: ignore[arg-type]
            if own.trees[0].stores_nodes != self._model.trees[0].stores_nodes:
                raise ValueError(f"estimators_[{number}] was fitted by another criterion, or on other targets")
            if not (alike and self._schema.extends(own.schema)):
                raise ValueError(
                    f"estimators_[{number}] was fitted on other features, categories or classes than the forest"
                )

    def _saved_arrays(self) -> dict[str, Array]:
        return {name: np.array(vars(self)[name], ndmin=1) for name in vars(self).keys() & OUT_OF_BAG_ATTRIBUTES}

    def _restore(self, arrays: dict[str, Array]) -> None:
        for name in arrays.keys() & OUT_OF_BAG_ATTRIBUTES:
            setattr(self, name, float(arrays[name].item()) if name == "oob_score_" else arrays[name])

    @property
    def estimators_samples_(self) -> list[Array]:
        """For each tree, the rows of X that it was given, each as often as it was drawn."""
        self._require_fitted()
        if "_drawn_from" not in self.__dict__:
            raise AttributeError("estimators_samples_ is not kept in a model file")
        count, draws, weights, row_numbers = self.__dict__["_drawn_from"]
        rows = (np.arange(count) if row_numbers is None else row_numbers).astype(np.int32)
        sampling, backend = Sampling(count, draws, weights, False), cpu_backend(self.n_jobs)
        if not sampling.draws:
            return [rows.copy() for _ in self.estimators_]
        return [rows.repeat(backend.draw_counts(sampling, np.array([e.random_state]))[0]) for e in self.estimators_]

    @batchwise
    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree."""
        return self._predict(X, leaf_indices)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """Find the nodes that each row passes through in each tree."""
        paths = [tree.paths_to(leaves) for leaves, tree in zip(to_host(self.apply(X)).T, self._trees(), strict=True)]
        return sparse.hstack(paths).tocsr(), np.cumsum([0] + [path.shape[1] for path in paths])

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]


class ClassificationForest(Classifier, Forest):
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}


class RegressionForest(Regressor, Forest):
    """The mean of regression trees."""

    __metadata_request__predict: ClassVar = {"check_input": UNUSED}


class RandomForestClassifier(ClassificationForest):
    """A random forest for classification, which averages the probabilities of trees grown on bootstrap samples.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict(X.iloc[[0, 60, 120]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        min_impurity_split: float | None = None,
        min_loss_decrease: float = 0.0,
        ccp_risk: str = "impurity",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store(locals())


class RandomForestRegressor(RegressionForest):
    """A random forest for regression, which averages the predictions of trees grown on bootstrap samples.

    Examples
    --------
    >>> import arraytree
    >>> X, y = [[x] for x in range(100)], [0.0] * 50 + [10.0] * 50
    >>> model = arraytree.RandomForestRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[10], [90]]).round()
    array([ 0., 10.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        min_impurity_split: float | None = None,
        min_loss_decrease: float = 0.0,
        ccp_risk: str = "impurity",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store(locals())


class ExtraTreesClassifier(ClassificationForest):
    """A forest of extremely randomised classification trees, which try one random split of each candidate feature.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.ExtraTreesClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict(X.iloc[[0, 60, 120]])
    array([0, 1, 2])
    """

    _random_cuts = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        min_impurity_split: float | None = None,
        min_loss_decrease: float = 0.0,
        ccp_risk: str = "impurity",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store(locals())


class ExtraTreesRegressor(RegressionForest):
    """A forest of extremely randomised regression trees, which try one random split of each candidate feature.

    Examples
    --------
    >>> import arraytree
    >>> X, y = [[x] for x in range(100)], [0.0] * 50 + [10.0] * 50
    >>> model = arraytree.ExtraTreesRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[10], [90]]).round()
    array([ 0., 10.])
    """

    _random_cuts = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        min_impurity_split: float | None = None,
        min_loss_decrease: float = 0.0,
        ccp_risk: str = "impurity",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store(locals())
