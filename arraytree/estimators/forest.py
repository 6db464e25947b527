"""Random forests and extra trees."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import UNUSED

from ..data.schema import Schema
from ..devices import cpu_backend
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend, Sampling, Table
from ..kernels.host.pack import pack_forest
from ..kernels.layouts import Layout
from ..model.average import Span
from ..model.prune import prune_by_cost
from ..model.tree import Tree
from .allowed import Rules, is_amount, is_whole
from .base import Classifier, Regressor
from .limits import check_tree_count
from .out_of_bag import OUT_OF_BAG_ATTRIBUTES, score_out_of_bag
from .parameters import draw_count
from .pruning import Prunable
from .sources import piecewise
from .training import Training, bin_training, make_job, train
from .tree import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree

MANY_TREES = 1_000_000  # the memory of a smaller forest is judged better by its first trees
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


class Forest(Prunable):
    _ensemble, _exact_rows = True, 0
    _random_cuts = False
    _rules: ClassVar[Rules] = {
        "n_estimators": (lambda v: is_whole(v, 1), "an int of 1 or more: 'auto' is for boosting"),
        "ccp_alpha": (is_amount, "a float of 0 or more: 'cv' is for single trees, so use GridSearchCV"),
    }
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees or, with `warm_start`, those still lacking. If this fails, an earlier fit stays usable."""
        criterion = self._check_parameters()
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError(f"{'oob_score' if self.oob_score else 'max_samples'} is only available if bootstrap=True")
        kept = self._kept_estimators()
        class_weight = self.class_weight
        balanced = isinstance(class_weight, str) and class_weight == "balanced_subsample"
        if balanced:
            class_weight = None if self.bootstrap else "balanced"
        if self.n_estimators >= MANY_TREES:
            check_tree_count(int(self.n_estimators) - len(kept), "n_estimators")
        new_seeds = self._seeds(self.n_estimators)[len(kept) :]
        seeds = [estimator.random_state for estimator in kept] + new_seeds.tolist()

        def work(backend: Backend, training: Training) -> None:
            sampling = self._plan_sampling(training, balanced)
            trees, scores = [estimator.tree_ for estimator in kept], {}
            incomplete = set(self._schema.incomplete if kept else ())
            if len(new_seeds):
                job = make_job(self, backend, training, bin_training(self, backend, training)[0], sampling, criterion)
                alpha, risk = float(self.ccp_alpha), self.ccp_risk
                trees += train(
                    self,
                    backend,
                    job,
                    training.schema,
                    new_seeds,
                    criterion,
                    lambda tree, _: prune_by_cost(tree, alpha, risk),
                )
                incomplete.update(job.table.incomplete)
                del job  # its bins
            if self.oob_score:
                scores = score_out_of_bag(backend, trees, np.array(seeds), training, sampling, self.oob_score)
            self._adopt(
                trees, seeds, replace(training.schema, incomplete=sorted(incomplete)), training.classes, backend.name
            )
            self.estimators_[: len(kept)] = kept
            self.__dict__.update(
                scores, _sampling=(sampling._replace(chances=to_host(sampling.chances)), training.kept)
            )

        return self._fit_on(X, y, sample_weight, class_weight, bool(kept), work)

    def _kept_estimators(self) -> list[SingleTree]:
        kept = self.estimators_ if self.warm_start and self.__sklearn_is_fitted__() else []
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {len(kept)} trees that warm_start keeps"
            )
        if self.n_estimators == len(kept):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=3)
        if kept:
            self._check_trees()
        return kept

    def _plan_sampling(self, training: Training, balanced: bool) -> Sampling:
        rows = len(training.values)
        if not self.bootstrap:
            return Sampling(rows, 0, np.empty(0), False)
        chances = np.empty(0) if training.weights is None else training.weights
        return Sampling(rows, draw_count(self.max_samples, rows, training.total_weight), chances, balanced)

    def _tree_estimator(self, seed: int | None) -> SingleTree:
        kind = DecisionTreeClassifier if self._has_classes else DecisionTreeRegressor
        shared = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        return kind(splitter="random" if self._random_cuts else "best", random_state=seed, **shared)

    def _adopt(self, trees: list[Tree], seeds: list[int], schema: Schema, classes: Array | None, device: str) -> Self:
        for name in OUT_OF_BAG_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.estimator_ = self._tree_estimator(None)
        # As in scikit-learn, a forest's trees predict the numbers of the classes.
        numbers = None if classes is None else np.arange(len(classes), dtype=np.float64)
        self.estimators_: list[SingleTree] = [
            self._tree_estimator(seed)._adopt(tree, schema, numbers, device)
            for tree, seed in zip(trees, seeds, strict=True)
        ]
        for estimator in self.estimators_:
            estimator._labels = classes
        self._set_fitted(schema, classes, device)
        return self

    def _adopt_pruned(self, trees: list[Tree]) -> Self:
        self._check_trees()
        seeds = [estimator.random_state for estimator in self.estimators_]
        return self._adopt(trees, seeds, self._schema, getattr(self, "classes_", None), self.device_)

    def _members(self) -> list[Any]:
        return self.estimators_

    def _check_trees(self) -> None:
        for number, estimator in enumerate(self.estimators_):
            estimator._check_trees()
            if estimator.tree_.multiway:
                raise ValueError(f"estimators_[{number}] has multiway splits, which a forest cannot hold")
            labels = getattr(estimator, "_labels", getattr(estimator, "classes_", None))
            same_classes = np.array_equal(labels, getattr(self, "classes_", None))  # type: ignore[arg-type]
            if not (same_classes and self._schema.extends(estimator._schema)):
                raise ValueError(
                    f"estimators_[{number}] was fitted on other columns, categories or classes than the forest"
                )

    @property
    def estimators_samples_(self) -> list[Array]:
        """For each tree, the rows of X that it was given, each as often as it was drawn."""
        self._require_fitted()
        if "_sampling" not in self.__dict__:
            raise AttributeError("estimators_samples_ is not kept in a model file")
        sampling, kept = self.__dict__["_sampling"]
        rows, backend = np.arange(sampling.rows) if kept is None else kept, cpu_backend(self.n_jobs)
        if not sampling.draws:
            return [rows.copy() for _ in self.estimators_]
        return [rows.repeat(backend.draw_counts(sampling, np.array([e.random_state]))[0]) for e in self.estimators_]

    @piecewise
    def apply(self, X: Any) -> Array:
        """[rows, trees]: the node of the leaf that each row reaches in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A CSR matrix [rows, nodes of all trees] of the nodes passed, and where each tree's columns start."""
        paths = [tree.paths_to(leaves) for leaves, tree in zip(to_host(self.apply(X)).T, self._trees(), strict=True)]
        return sparse.hstack(paths).tocsr(), np.cumsum([0] + [path.shape[1] for path in paths])

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]


class ClassificationForest(Classifier, Forest):
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}


class RegressionForest(Regressor, Forest):
    def _lay_out(self, trees: list[Tree], backend: Backend) -> Layout:
        self._packing.span = span = Span.of(trees)
        return backend.place(pack_forest([tree.arrays for tree in trees], 1, [span.factor] * len(trees), backend))

    @piecewise
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The mean target of each row's leaf, averaged over the trees."""

        def call(backend: Backend, forest: Layout, table: Table) -> Array:
            return self._packing.span.mean(backend.predict(forest, table)[:, 0], forest.trees)

        return self._walk(X, call)


class RandomForestClassifier(ClassificationForest):
    """A random forest of classification trees.

    The parameters are those of scikit-learn's class of this name, and a few more. docs/api.md describes them.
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
    """A random forest of regression trees.

    The parameters are those of scikit-learn's class of this name, and a few more. docs/api.md describes them.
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
    """A forest of classification trees that try one random cut a column.

    The parameters are those of scikit-learn's class of this name, and a few more. docs/api.md describes them.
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
    """A forest of regression trees that try one random cut a column.

    The parameters are those of scikit-learn's class of this name, and a few more. docs/api.md describes them.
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
