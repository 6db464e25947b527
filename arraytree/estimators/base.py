"""What every estimator shares. It translates its parameters for `train`, and holds the Ensemble that comes back."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state

from ..data.dataset import DataConfig, Dataset, make_dataset
from ..data.inputs import BatchedInput, InputData, as_input, warn_of_feature_names
from ..data.row_values import RowValues
from ..data.schema import ReadConfig, Schema
from ..data.targets import in_order_of, read_number_columns, read_vector, split_columns
from ..devices import choose_backend, cpu_backend, fit_repays_a_gpu, may_fall_back, prepare_for_fit, run_on
from ..kernels.arrays import as_cupy, device_of, on_device, to_device, to_host
from ..kernels.contract import Array, Backend
from ..kernels.objectives import CUSTOM_LOSS
from ..model.average import exact_matches, r_squared
from ..model.ensemble import TREE, Ensemble
from ..model.flat_tree import REGRESSION_CRITERIA
from ..model.model_file import SavedModel, write_model
from ..model.predict import DeviceOptions, Prediction, log_mean_of_trees, mean_of_trees, most_probable, predict
from ..model.tree import Tree
from ..train.config import ReportGroups
from .allowed import AllowedValues, check_parameters, read_criterion
from .limits import check_classes, check_shape
from .other_libraries import advice_on_name, with_advice
from .sources import batchwise, by_batches, is_dask, opened

# These say how a model is computed, not what it is. Without them, every machine writes the same file.
_NOT_SAVED = ("device", "n_jobs", "verbose")


class TreeModel(BaseEstimator):
    _kind: ClassVar[str]  # of its Ensemble
    _classification: ClassVar[bool]
    _criteria: ClassVar[dict[str, str]]  # each `criterion`, and the impurity that it means
    _allowed: ClassVar[AllowedValues] = {}  # for parameters that take less here than in other estimators
    # As in DataConfig and its ReadConfig.
    _exact_rows, _every_tail, _booleans_as_categories, _weights_count_rows = 0, True, False, False
    _several_targets, _balances_each_tree = True, False
    _report_groups: ReportGroups | None = None  # the command line's scores go by a fit's groups
    # For estimators without these parameters.
    categorical_split, min_gain, monotonic_cst = "subset", 0.0, None

    _model: Ensemble  # as it was fitted or loaded. Users may edit `tree_` and `estimators_` since: see `_ensemble`
    classes_: Any
    n_classes_: Any

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("__init__", "fit"):
            if name in cls.__dict__ and cls.__module__.startswith("arraytree."):  # a user's may take any keyword
                setattr(cls, name, with_advice(cls.__dict__[name]))

    def set_params(self, **params: Any) -> Self:
        """Set the estimator's parameters by name."""
        known = list(self.get_params(deep=False))
        for name in params:
            if name.partition("__")[0] not in known:
                advice = advice_on_name(name, known)
                raise ValueError(f"Invalid parameter {name!r} for estimator {type(self).__name__}{advice}")
        return super().set_params(**params)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _check_parameters(self) -> str:
        """Returns the criterion's one name."""
        owner = type(self).__name__
        check_parameters(self.__dict__, owner, self._allowed)
        return read_criterion(self.criterion, self._criteria, owner)

    def _planned_trees(self) -> int:
        """A forest's trees or a booster's rounds, by which the work of a fit is estimated before it starts."""
        return 1

    def _cells_between_waits(self, cells: int) -> int:
        """The work that a GPU gets at a time, for a table of so many cells: here, a level of all the trees."""
        return cells * self._planned_trees()

    def _steps_of_many_classes(self, classes: int, rows: int, columns: int, config: DataConfig) -> int:
        """For one of the planned trees, where most classes have one row."""
        raise NotImplementedError

    def _data_config(self, class_weight: Any, previous: Ensemble | None) -> DataConfig:
        """On a warm start, columns and classes keep the meaning that they have in the `previous` model."""
        schema, owner = previous.schema if previous else None, type(self).__name__
        return DataConfig(
            read_config=ReadConfig(
                self.categorical_features, self._booleans_as_categories, schema, owner, self.monotonic_cst
            ),
            classification=self._classification,
            max_bins=self.max_bins,
            exact_rows=self._exact_rows,
            every_tail=self._every_tail,
            class_weight=class_weight,
            balance_weights=self._kind != TREE,  # as in scikit-learn
            weights_count_rows=self._weights_count_rows,
            balances_each_tree=self._balances_each_tree,
            several_targets=self._several_targets,
            known_classes=previous.classes_by_target if previous else [],
            known_names=previous.several.names if previous and previous.several else None,
        )

    def _backend_for(self, source: InputData) -> Backend:
        check_shape(*source.shape)
        cells = source.shape[0] * source.shape[1]
        large = fit_repays_a_gpu(self._cells_between_waits(cells), cells * self._planned_trees())
        if isinstance(source.values, BatchedInput) and source.values.remote:
            from ..cluster.backend import ClusterBackend

            return ClusterBackend(source.values, self.device, self.n_jobs, large)
        return choose_backend(self.device, self.n_jobs, source.values, large)

    def _fit_on(self, X: Any, given: RowValues, config: DataConfig, train: Callable[[Dataset, Backend], None]) -> Self:
        """Make the Dataset, and train on the back end that suits it."""
        with opened(X, given, self.n_jobs, config.new_first_pass()) as (X, given):
            source = as_input(X)

            def check(classes: Array) -> None:
                steps = self._steps_of_many_classes(len(classes), *source.shape, config) * self._planned_trees()
                check_classes(classes, source.shape[0], steps)

            def read_and_train(backend: Backend) -> None:
                nonlocal given
                dataset = self._with_offsets(make_dataset(source, given, config, backend, check), given.offset)
                if not may_fall_back(backend, self.device):
                    given = RowValues()  # nothing reads them again, and what came from files has no other owner
                cells = getattr(source.values, "nnz", math.prod(source.shape))
                prepare_for_fit(backend, cells * self._planned_trees())
                train(dataset, backend)

            run_on(self._backend_for(source), self.device, read_and_train, release_memory=True)
        return self

    def _with_offsets(self, dataset: Dataset, offset: Any) -> Dataset:
        """Only a booster takes them."""
        return dataset

    def _seeds(self, count: int) -> Array:
        """One for each tree. More trees extend the list, so a warm start gives the model of one fit."""
        return check_random_state(self.random_state).randint(2**31 - 1, size=count).astype(np.int64)

    def _set_model(self, model: Ensemble, device: str) -> Self:
        """Hold this model, and set the attributes that follow from it."""
        self.__dict__.pop("_given_names", None)
        self._model, self.device_ = model, device
        self.n_features_in_, self.n_outputs_ = len(model.schema.kinds), model.targets
        if model.classes is not None and model.several:
            self.classes_, self.n_classes_ = model.classes_by_target, np.array(model.several.slots, np.intp)
        elif model.classes is not None:
            self.classes_, self.n_classes_ = model.classes, len(model.classes)
        return self

    def _members(self) -> list["TreeModel"]:
        """Each tree as an estimator."""
        raise NotImplementedError

    def _edited(self) -> Ensemble:
        """The model with the trees that the public attributes have now. Kernels check no index, so it checks them."""
        raise NotImplementedError

    def _ensemble(self) -> Ensemble:
        self._require_fitted()
        return self._edited()

    def _trees(self) -> list[Tree]:
        return self._ensemble().trees

    @property
    def _schema(self) -> Schema:
        return self._model.schema

    def _rename_columns(self, names: list[str] | None) -> None:
        self._model = replace(self._model, schema=replace(self._schema, names=names))

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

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
        self._rename_columns(names)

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
        """Each column's share of the drop in impurity or, in a booster, of the gain of all splits."""
        return self._ensemble().importances(cpu_backend(self.n_jobs))

    def _checked_for(self, source: InputData) -> tuple[Ensemble, DeviceOptions]:
        model = self._ensemble()
        if not model.membership:  # scikit-learn's trees of an ensemble have no column names, so people give them arrays
            warn_of_feature_names(source, model.schema, type(self).__name__)
        return model, DeviceOptions(self.device, self.n_jobs)

    def _predict(self, X: Any, prediction: Prediction) -> Array:
        self._require_fitted()
        source = as_input(X)
        model, compute = self._checked_for(source)
        return predict(model, source, compute, prediction)

    def _has_predictions_for(self, X: Any, offset: Any) -> bool:
        """Whether a fit that is calling a scorer has these rows' predictions at hand."""
        return False

    def _output_names(self, method: str, arguments: dict[str, Any]) -> Any:
        """For the columns of a frame of this method's results. With None they are numbered."""
        model = self._model
        if method == "apply" or (method == "predict" and model.several and not model.several.names):
            return None
        return model.output_labels if method == "predict" else self.classes_

    def _scored(self, X: Any, given: RowValues, **arguments: Any) -> tuple[RowValues, Array]:
        """The values and the predictions on the host, where metrics work. Several targets are in the model's order."""
        self._require_fitted()
        with opened(X, given, self.n_jobs) as (X, given):
            arguments |= {} if given.offset is None else {"offset": given.offset}
            if isinstance(X, BatchedInput):
                predicted = by_batches(self.predict, X, arguments)
            else:
                predicted = to_host(self.predict(np.asarray(X) if is_dask(X) else X, **arguments))
        given = RowValues(*(to_host(as_cupy(value)) for value in given))
        if several := self._model.several:
            given = given._replace(y=in_order_of(several.names, given.y))
            if (count := len(split_columns(given.y)[0])) != self.n_outputs_:
                raise ValueError(f"y has {count} targets, but the model predicts {self.n_outputs_}")
        return given, predicted

    def _saved_arrays(self) -> dict[str, Array]:
        """The fitted attributes that the Ensemble lacks."""
        return {}

    def _restore(self, arrays: dict[str, Array]) -> None:
        """Set those attributes from a model file's arrays."""

    def _saved_parameters(self, public: type["TreeModel"]) -> dict[str, Any]:
        parameters = {name: getattr(self, name) for name in public().get_params() if name not in _NOT_SAVED}
        if isinstance(parameters["random_state"], np.random.RandomState):
            parameters["random_state"] = None
        if callable(parameters.get("oob_score")):
            parameters["oob_score"] = True
        if callable(parameters.get("loss")):
            parameters["loss"] = CUSTOM_LOSS
        if np.iterable(groups := parameters.get("interaction_cst")) and not isinstance(groups, str):
            parameters["interaction_cst"] = [sorted(group, key=str) for group in groups]
        if callable(parameters.get("scoring")):
            del parameters["scoring"]
        if not isinstance(parameters.get("cv", 0), Integral):
            del parameters["cv"]
        for name in ("categorical_features", "monotonic_cst"):
            if np.iterable(value := parameters.get(name)) and not isinstance(value, str | tuple | dict):
                parameters[name] = list(value)
        check_parameters(parameters, public.__name__, public._allowed)
        return parameters

    def _saved_model(self) -> SavedModel:
        # A user's subclass is saved as the class of ours that it extends.
        public = next(kind for kind in type(self).__mro__ if kind.__module__.partition(".")[0] == "arraytree")
        model = self._ensemble()
        model.require_no_init("a model file")
        return SavedModel(model, public.__name__, self._saved_parameters(public), self._saved_arrays())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically."""
        write_model(path, self._saved_model())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.target_tags.multi_output = self._several_targets
        return tags


class Classifier(ClassifierMixin, TreeModel):
    _classification = True
    _criteria: ClassVar = {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"}

    def _by_target(self, by_class: Array) -> Any:
        several = self._model.several
        return [own.copy() for own in several.split(by_class)] if several else by_class

    @batchwise
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Predict the probability of each class: its fraction of the row's leaf, averaged over the trees."""
        return self._by_target(self._predict(X, mean_of_trees))

    @batchwise
    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithm of each class's probability."""
        return self._by_target(self._predict(X, log_mean_of_trees))

    @batchwise
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Predict the class of each row."""
        return self._labels_of(self._predict(X, most_probable))

    def _labels_of(self, numbers: Array) -> Array:
        classes: Any = self._model.classes if self._model.several else self.classes_
        if classes.dtype.kind not in "biuf" or not on_device(numbers):  # a GPU holds no other labels
            return classes[to_host(numbers)]
        with device_of(numbers):
            return to_device(classes, numbers)[numbers]

    def _accuracy(self, X: Any, given: RowValues) -> float:
        (y, weights, _, _), predicted = self._scored(X, given)
        if self._model.several:
            columns = [read_vector(column, "y", len(predicted)).astype(object) for column in split_columns(y)[0]]
            return exact_matches(np.column_stack(columns), predicted.astype(object), weights)
        if self.classes_.dtype.kind not in "biufU":  # scikit-learn's metrics take no other labels
            y, predicted = np.ones(len(predicted), bool), read_vector(y, "y", len(predicted)) == predicted
        return float(accuracy_score(y, predicted, sample_weight=weights))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions for X."""
        return self._accuracy(X, RowValues(y, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._several_targets
        return tags


class Regressor(RegressorMixin, TreeModel):
    _classification = False
    _criteria: ClassVar = {name: name for name in REGRESSION_CRITERIA} | {"friedman_mse": "squared_error"}
    class_weight = None

    @batchwise
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Predict the target of each row: the value of its leaf, averaged over the trees."""
        means = self._predict(X, mean_of_trees)
        return means if self._model.several else means[:, 0]

    def _r_squared(self, X: Any, given: RowValues) -> float:
        (y, weights, _, _), predicted = self._scored(X, given)
        return r_squared(read_number_columns(y, "y", len(predicted)) if self._model.several else y, predicted, weights)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R2, of the predictions for X."""
        return self._r_squared(X, RowValues(y, sample_weight))
