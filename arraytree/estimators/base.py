"""What every estimator shares: its fitted state, and predicting from its trees."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state

from ..data.inputs import BatchedInput, Source, predict_table, recognise, warn_of_names
from ..data.schema import Schema
from ..data.tables import RowSubset, readable_by
from ..data.targets import read_vector
from ..devices import GPU_FIT_CELLS, GPU_PREDICT_WALKS, choose_backend, cpu_backend, may_fall_back, run_on
from ..kernels.arrays import adopt, on_device, to_device, to_host
from ..kernels.contract import Array, Backend, Table
from ..kernels.layouts import Layout
from ..kernels.threads import slices
from ..machine import require_memory
from ..model.average import Span, r_squared
from ..model.router import lay_out
from ..model.tree import FRACTION_TIE, Tree
from .allowed import Rules, check_parameters, read_criterion
from .holdout import RowGroups
from .limits import check_shape
from .parameters import planned_trees
from .sources import as_stream, is_dask, opened, piecewise
from .training import Training, first_reader, read_training

PART_CELLS = 1 << 25  # of class chances, for which only the labels are wanted


class _Packing:
    """A model's trees as last packed for prediction. It is neither pickled nor part of the fitted state."""

    def __init__(self) -> None:
        self.last: tuple[list[Tree], str, Layout] | None = None
        self.span: Span  # of a regression forest

    def __reduce__(self) -> tuple[Any, ...]:
        return _Packing, ()

    def of(self, model: "TreeModel", trees: list[Tree], backend: Backend) -> Layout:
        last = self.last
        if last is None or last[:2] != (trees, backend.name):  # users may edit `estimators_`
            model._check_trees()
            last = self.last = trees, backend.name, model._lay_out(trees, backend)
        return last[2]


def leaf_sums(backend: Backend, forest: Layout, table: Table) -> Array:
    rows = table.shape[0]
    if not table.on_device:
        require_memory(
            8 * rows * forest.slots, f"{rows:,} x {forest.slots:,} predictions", "predict fewer rows at a time"
        )
    return backend.predict(forest, table)


def _average(backend: Backend, forest: Layout, table: Table) -> Array:
    sums = leaf_sums(backend, forest, table)
    sums /= forest.trees
    return sums


class TreeModel(BaseEstimator):
    _has_classes: ClassVar[bool]
    _criteria: ClassVar[dict[str, str]]  # each `criterion`, and the impurity that it means
    _rules: ClassVar[Rules] = {}  # for parameters that take less here than in other estimators
    _ensemble: ClassVar[bool]
    _exact_rows: ClassVar[int]  # up to here, max_bins="auto" gives each value a bin
    _write_file: ClassVar[Callable[[Any, str | os.PathLike[str]], None]]  # set in arraytree/__init__.py
    _flags_as_categories = False
    _weights_count_rows = False  # whether its limits and penalties take a weight of 1 for one row
    _report_groups: Callable[[RowGroups], None] | None = None  # the command line's scores go by a fit's groups
    _every_tail = True  # as in `find_edges`
    # For estimators without these parameters.
    categorical_split, min_gain, monotonic_cst = "subset", 0.0, None

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _members(self) -> list[Any]:
        """Each tree as an estimator."""
        raise NotImplementedError

    def _trees(self) -> list[Tree]:
        return [estimator.tree_ for estimator in self._members()]

    def _lay_out(self, trees: list[Tree], backend: Backend) -> Layout:
        return lay_out(trees, backend)

    def _check_trees(self) -> None:
        """Kernels check no index, so trees that a user put into the model must fit it."""

    def _check_parameters(self) -> str:
        """Returns the criterion's one name."""
        owner = type(self).__name__
        check_parameters(self.__dict__, owner, self._rules)
        return read_criterion(self.criterion, self._criteria, owner)

    def _backend_for(self, source: Source) -> Backend:
        check_shape(*source.shape)
        large = source.shape[0] * source.shape[1] * planned_trees(self) >= GPU_FIT_CELLS
        if isinstance(source.values, BatchedInput) and source.values.remote:
            from ..cluster.backend import ClusterBackend

            return ClusterBackend(source.values, self.device, self.n_jobs, large)
        return choose_backend(self.device, self.n_jobs, source.values, large)

    def _fit_on(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        class_weight: Any,
        warm: bool,
        work: Callable[[Backend, Training], None],
    ) -> Self:
        """Read the rows, and do the work on the back end that suits them."""
        with opened(X, y, sample_weight, self.n_jobs, first_reader(self, warm)) as (X, y, sample_weight):
            source = recognise(X)

            def read_and_work(backend: Backend) -> None:
                nonlocal y
                training = read_training(self, backend, source, y, sample_weight, class_weight, warm)
                if not may_fall_back(backend, self.device):
                    y = None  # nothing reads it again, and a y that came from files or workers has no other owner
                work(backend, training)

            run_on(self._backend_for(source), self.device, read_and_work, give_back=True)
        return self

    def _seeds(self, count: int) -> Array:
        """One for each tree. More trees extend the list, so a warm start gives the model of one fit."""
        return check_random_state(self.random_state).randint(2**31 - 1, size=count).astype(np.int64)

    def _set_fitted(self, schema: Schema, classes: Array | None, device: str) -> None:
        self.__dict__.pop("_given_names", None)
        self._schema, self._packing = schema, _Packing()
        self.n_features_in_, self.n_outputs_, self.device_ = len(schema.kinds), 1, device
        if classes is not None:
            self.classes_, self.n_classes_ = classes, len(classes)

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in self.__dict__

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    @property
    def _is_member(self) -> bool:
        """Whether it is a tree of an ensemble. scikit-learn's have no column names, so people give them arrays."""
        return "_labels" in self.__dict__ or "_contribution" in self.__dict__

    @property
    def feature_names_in_(self) -> Array:
        if "_given_names" in self.__dict__:
            return self.__dict__["_given_names"]
        self._require_fitted()
        if self._schema.names is None:
            raise AttributeError("feature_names_in_ is defined only where X's columns were all named by strings")
        return np.array(self._schema.names, object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        """Libraries that wrap an estimator name its columns. Before a fit, the names are only kept until it."""
        if not self.__sklearn_is_fitted__():
            self.__dict__["_given_names"] = names
            return
        if names is not None:
            names = [str(name) for name in names]
            if not len(set(names)) == len(names) == self.n_features_in_:
                raise ValueError(f"feature_names_in_ takes {self.n_features_in_} different names, not {names[:12]}")
        models = {self, *self._members()}
        schemas = {id(model._schema): model._schema for model in models}
        renamed = {key: replace(schema, names=names) for key, schema in schemas.items()}
        for model in models:
            model._schema = renamed[id(model._schema)]

    @feature_names_in_.deleter
    def feature_names_in_(self) -> None:
        if self.__dict__.pop("_given_names", None) is None and self.__sklearn_is_fitted__():
            self.feature_names_in_ = None

    @property
    def categories_(self) -> list[list[Any] | None]:
        """For each column, its categories in the order of their codes, or None if it has none."""
        self._require_fitted()
        return [self._schema.categories.get(column) for column in range(self.n_features_in_)]

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the drop in impurity, averaged over the trees that have a split."""
        self._require_fitted()
        backend = cpu_backend(self.n_jobs)
        total = np.sum(backend.map(Tree.compute_feature_importances, self._trees()), axis=0)
        return total / total.sum() if total.any() else total

    def _on_table(self, X: Any, trees: int, call: Callable[[Backend, Table], Array]) -> Array:
        """What `call` makes of X, where X lies. It runs on the back end that suits so many trees."""
        source = recognise(X)
        if not self._is_member:
            warn_of_names(source, self._schema, type(self).__name__)

        def work(backend: Backend) -> Array:
            table = predict_table(source, self._schema, type(self).__name__, backend.threads)
            return call(backend, readable_by(backend, table))

        backend = choose_backend(self.device, self.n_jobs, source.values, source.shape[0] * trees >= GPU_PREDICT_WALKS)
        return to_device(run_on(backend, self.device, work, give_back=False), source.values)

    def _walk(self, X: Any, call: Callable[[Backend, Layout, Table], Array]) -> Array:
        """The same, for a call that takes all the model's trees."""
        self._require_fitted()
        trees = self._trees()
        return self._on_table(
            X, len(trees), lambda backend, table: call(backend, self._packing.of(self, trees, backend), table)
        )

    def _leaves(self, X: Any) -> Array:
        return self._walk(X, lambda backend, forest, table: backend.apply(forest, table))

    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array, Array | None]:
        """y, the predictions and the weights, on the host, where scikit-learn's metrics work."""
        if is_dask(X) or as_stream(X):
            with opened(X, y, sample_weight, self.n_jobs) as (X, y, sample_weight):
                if isinstance(X, BatchedInput):
                    predicted = X.map(lambda piece, _: self.predict(piece), lambda *_: None)
                    return y, np.concatenate(list(predicted)), sample_weight
            X = np.asarray(X)
        return to_host(adopt(y)), to_host(self.predict(X)), to_host(adopt(sample_weight))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically. `arraytree.load` reads it."""
        self._require_fitted()
        self._write_file(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, TreeModel):
    _has_classes = True
    _criteria: ClassVar = {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"}

    @piecewise
    def predict_proba(self, X: Any, check_input: bool = True) -> Array:
        """[rows, classes]: the class fractions of each row's leaf, averaged over the trees."""
        return self._walk(X, _average)

    @piecewise
    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return self._walk(X, lambda *walk: np.log(_average(*walk)))

    @piecewise
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The most probable class of each row; the first on a tie."""

        def most_probable(backend: Backend, forest: Layout, table: Table) -> Array:
            if table.shape[0] * forest.slots > PART_CELLS:
                parts = slices(table.shape[0], PART_CELLS // forest.slots)
                tables = (RowSubset(table, np.arange(part.start, part.stop)) for part in parts)
                return np.concatenate([most_probable(backend, forest, part) for part in tables])
            shares = _average(backend, forest, table)
            if getattr(forest, "fractional", False):
                shares = shares >= shares.max(axis=1)[:, None] - FRACTION_TIE
            return shares.argmax(axis=1)

        return self._labels_of(self._walk(X, most_probable))

    def _labels_of(self, numbers: Array) -> Array:
        if self.classes_.dtype.kind not in "biuf" or not on_device(numbers):  # a GPU holds no other labels
            return self.classes_[to_host(numbers)]
        with numbers.device:  # type: ignore[attr-defined]
            return to_device(self.classes_, numbers)[numbers]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        y, predicted, weights = self._scored(X, y, sample_weight)
        if self.classes_.dtype.kind not in "biufU":  # scikit-learn's metrics take no other labels
            y, predicted = np.ones(len(predicted), bool), read_vector(y, "y", len(predicted)) == predicted
        return float(accuracy_score(y, predicted, sample_weight=weights))


class Regressor(RegressorMixin, TreeModel):
    _has_classes = False
    _criteria: ClassVar = {"squared_error": "squared_error", "friedman_mse": "squared_error"}
    class_weight = None

    @piecewise
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The mean target of each row's leaf."""
        return self._walk(X, _average)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R2."""
        return r_squared(*self._scored(X, y, sample_weight))
