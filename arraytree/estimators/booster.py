"""What all boosters share: their parameters as a BoostConfig, and predictions from their raw ones."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.metrics import check_scoring

from ..data.dataset import DataConfig, Dataset
from ..data.inputs import as_input
from ..kernels.arithmetic import log_of_array
from ..kernels.arrays import row_argmax, to_host
from ..kernels.contract import Array, Backend
from ..kernels.objectives import CLASSIFICATION_LOSS, REGRESSION_LOSSES, choose_objective
from ..kernels.objectives.objective import Objective
from ..model.ensemble import BOOSTER, Ensemble
from ..model.predict import apply_link, from_raw, leaf_indices, staged
from ..train.booster import train_booster
from ..train.config import BoostConfig, RoundSeeds, Scorer
from ..train.recipe import Recipe, plain_recipe
from ..train.validation import read_validation
from .allowed import check_choice, is_among
from .base import Classifier, Regressor
from .limits import check_tree_count
from .members import HasMembers
from .sources import batchwise, opened
from .tree import DecisionTreeRegressor, SingleTree

USUAL_ROUNDS = 300  # a guess at what n_estimators="auto" will choose
BEST_FIRST_WAITS = 10  # and at the levels of a best-first tree


class ValidationArguments(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any


class Boosting(HasMembers):
    _kind, _every_tail, _weights_count_rows = BOOSTER, False, True
    _criteria: ClassVar = dict.fromkeys(("deprecated", "friedman_mse", "squared_error"), "squared_error")
    _losses: ClassVar[tuple[str, ...]]
    _rounds_parameter = "n_estimators"
    _scores_training_rows: ClassVar[bool]  # whether `train_score_` is by `scoring`, or always the loss
    _relative_tol: ClassVar[float | None] = None  # a default `tol`, which must not swallow the losses of a tiny target
    _known: tuple[Any, Array] | None = None  # a table whose raw predictions a fit has at hand, for a scorer
    grow_policy = path_smooth = random_strength = "auto"  # for estimators without these parameters

    def _stops_early(self, rows: int, has_validation: bool) -> bool:
        raise NotImplementedError

    def _score_factor(self, objective: Objective) -> float:
        """What a score is, for a mean loss of 1."""
        raise NotImplementedError

    def _columns_per_node(self, columns: int) -> int:
        raise NotImplementedError

    def _alpha(self) -> float:
        return float(getattr(self, "alpha", 0.5))

    def _planned_trees(self) -> int:
        return USUAL_ROUNDS if isinstance(self.n_estimators, str) else int(self.n_estimators)

    def _cells_between_waits(self, cells: int) -> int:
        """A round, or best first a level of it."""
        return cells // BEST_FIRST_WAITS if self.max_leaf_nodes else cells

    def _steps_of_many_classes(self, classes: int, rows: int, columns: int, config: DataConfig) -> int:
        return classes * rows * columns  # a tree for each class

    def _fit(self, X: Any, y: Any, sample_weight: Any, given: ValidationArguments, monitor: Any) -> Self:
        self._check_parameters()
        check_choice("loss", self.loss, self._losses, ("exponential",), type(self).__name__)
        if (given.X is None) != (given.y is None) or (given.X is None and given.sample_weight is not None):
            raise ValueError("X_val and y_val must be passed together, and sample_weight_val only with them")
        previous, seeds = self._previous(), RoundSeeds(self.random_state)

        def train(dataset: Dataset, backend: Backend) -> None:
            config = self._boost_config(X, dataset, backend.name, seeds, given.X is not None, monitor)
            if not (self.n_estimators == "auto" or config.early_stopping or monitor):
                rounds = int(self.n_estimators) - (previous.rounds if previous else 0)
                check_tree_count(rounds * config.objective.outputs, self._rounds_parameter)
            with ExitStack() as stack:
                validation = None
                try:
                    if given.X is not None:
                        validation = read_validation(
                            *stack.enter_context(opened(*given, self.n_jobs)), dataset, backend
                        )
                except ValueError as error:
                    raise ValueError(f"in the validation rows: {error}") from None
                model = train_booster(dataset, config, backend, validation, previous)
            self._set_model(model, backend.name)

        return self._fit_on(X, y, sample_weight, self._data_config(self.class_weight, previous), train)

    def _given_recipe(self) -> dict[str, Any]:
        """Those of a Recipe's parameters that are not "auto"."""
        given = {name: getattr(self, name) for name in Recipe._fields if not is_among(getattr(self, name), "auto")}
        if "learning_rate" in given:
            given["learning_rate"] = float(given["learning_rate"])
        return given

    def _boost_config(
        self, X: Any, dataset: Dataset, device: str, seeds: RoundSeeds, has_validation: bool, monitor: Any
    ) -> BoostConfig:
        objective = choose_objective(self.loss, dataset.classes, self._alpha())
        early_stopping, tol = self._stops_early(dataset.rows, has_validation), float(self.tol or 0)
        scorer = None
        if self.scoring != "loss":
            name = getattr(self.scoring, "__qualname__", str(self.scoring))
            scorer = Scorer(name, X, partial(self._score_preview, device), self._scores_training_rows)
        given = self._given_recipe()
        return BoostConfig(
            objective=objective,
            n_estimators=self.n_estimators,
            early_stopping=early_stopping,
            choose_by_trials=self.early_stopping == "auto",
            validation_fraction=self.validation_fraction,
            n_iter_no_change=self.n_iter_no_change,
            tol=tol,
            relative_tol=tol == self._relative_tol,
            score_factor=self._score_factor(objective),
            scorer=scorer,
            monitor=monitor and (lambda model: monitor(model.rounds - 1, self._preview(model, device), {})),
            seeds=seeds,
            init=self.init,
            given=given,
            recipe=plain_recipe(given, dataset.rows, self.max_leaf_nodes),
            subsample=float(self.subsample),
            colsample_bytree=float(self.colsample_bytree),
            columns_per_node=self._columns_per_node(len(dataset.schema.kinds)),
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_split=self.min_samples_split,
            min_child_weight=self.min_child_weight,
            min_weight_fraction_leaf=getattr(self, "min_weight_fraction_leaf", 0.0),
            min_impurity_decrease=self.min_impurity_decrease,
            l1_regularization=self.l1_regularization,
            l2_regularization=self.l2_regularization,
            monotonic_cst=self.monotonic_cst,
            verbose=self.verbose,
            report_groups=self._report_groups,
        )

    def _preview(self, model: Ensemble, device: str) -> Self:
        """An estimator of the rounds so far."""
        preview = copy.copy(self)
        preview.__dict__ = self.get_params(deep=False)
        return preview._set_model(model, device)

    def _score_preview(self, device: str, model: Ensemble, X: Any, rows: Dataset, raw: Array) -> float:
        """The raw predictions spare the scorer a walk through all the trees."""
        y = to_host(rows.targets) if rows.classes is None else rows.classes[to_host(rows.targets)]
        weights = {} if rows.weights is None else {"sample_weight": to_host(rows.weights)}
        preview = self._preview(model, device)
        preview._known = X, raw
        return float(check_scoring(self, self.scoring)(preview, X, y, **weights))

    def _previous(self) -> Ensemble | None:
        """The rounds that a warm start keeps."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        model, name = self._ensemble(), self._rounds_parameter
        if isinstance(self.n_estimators, str):
            raise ValueError(f"warm_start keeps {model.rounds} rounds; set n_estimators to the number wanted in all")
        if self.n_estimators < model.rounds:
            raise ValueError(
                f"{name}={self.n_estimators} must be at least the {model.rounds} rounds that warm_start keeps"
            )
        if self.n_estimators == model.rounds:
            warnings.warn(f"Warm-start fitting without increasing {name} does not fit new trees.", stacklevel=4)
        if choose_objective(self.loss, model.classes).link != model.link:
            raise ValueError(
                f"warm_start cannot go from loss={model.loss!r} to {self.loss!r}: only one sums logarithms"
            )
        return model

    def _make_template(self) -> SingleTree:
        shared = {name: getattr(self, name) for name in ("max_leaf_nodes", "device", "n_jobs")}
        used = self._given_recipe() | self._model.recipe
        shared |= {name: used[name] for name in used.keys() & {"max_depth", "min_samples_leaf"}}
        return DecisionTreeRegressor(**shared)

    def _arranged(self, members: list[SingleTree]) -> Array:
        return np.array(members, object).reshape(self._model.rounds, self._model.outputs)

    def _set_model(self, model: Ensemble, device: str) -> Self:
        self.n_trees_per_iteration_, self.do_early_stopping_ = model.outputs, model.early_stopping
        return super()._set_model(model, device)

    def _check_members(self) -> None:
        rounds, outputs = self._model.rounds, self._model.outputs
        if np.shape(self.estimators_)[1:] != (outputs,) or not 0 < len(self.estimators_) <= rounds:
            raise ValueError(f"estimators_ must keep from 1 to {rounds} rounds of {outputs} trees")
        for number, member in enumerate(self._members()):
            own = member._ensemble()
            if own.trees[0].multiway or own.trees[0].has_classes or not self._schema.extends(own.schema):
                raise ValueError(f"tree {number} of estimators_ is no binary regression tree of the booster's columns")

    def _from_raw(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """What `finish` makes of the rows' [rows, outputs] raw predictions."""
        if self._known is not None and self._known[0] is X:
            return finish(self._known[1])
        if self._known is not None and not self._model.trees:  # a scorer asks before the first round
            return finish(np.tile(self._model.baseline, (as_input(X).shape[0], 1)))
        return self._predict(X, partial(from_raw, finish))

    def _staged(self, X: Any, finish: Callable[[Array], Array]) -> Iterator[Array]:
        """The same after each round."""
        self._require_fitted()
        source = as_input(X)
        model, compute = self._checked_for(source)
        yield from staged(finish, model, source, compute)

    def _linked(self, raw: Array) -> Array:
        return apply_link(self._model.link, raw)

    @batchwise
    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree: [rows, rounds] or, for a classifier, [rows, rounds, trees a round]."""
        leaves = self._predict(X, leaf_indices)
        return leaves.reshape(len(leaves), -1, self._model.outputs) if self._classification else leaves


class BoostingClassifier(Boosting, Classifier):
    _classification, _losses = True, (CLASSIFICATION_LOSS,)

    def _decisions(self, raw: Array) -> Array:
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def _class_indices(self, raw: Array) -> Array:
        return (raw[:, 0] > 0).astype(np.intp) if self.n_classes_ == 2 else row_argmax(raw)

    @batchwise
    def decision_function(self, X: Any) -> Array:
        """The log odds of the second of two classes, or [rows, classes] margins for more."""
        return self._from_raw(X, self._decisions)

    @batchwise
    def predict_proba(self, X: Any) -> Array:  # type: ignore[override]
        """[rows, classes]."""
        return self._from_raw(X, self._linked)

    @batchwise
    def predict_log_proba(self, X: Any) -> Array:
        return self._from_raw(X, lambda raw: log_of_array(self._linked(raw)))

    @batchwise
    def predict(self, X: Any) -> Array:  # type: ignore[override]
        """The most probable class of each row; the first on a tie."""
        return self._labels_of(self._from_raw(X, self._class_indices))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        return self._staged(X, self._decisions)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        return self._staged(X, self._linked)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        return map(self._labels_of, self._staged(X, self._class_indices))


class BoostingRegressor(Boosting, Regressor):
    _classification, _losses = False, REGRESSION_LOSSES

    @batchwise
    def predict(self, X: Any) -> Array:  # type: ignore[override]
        return self._from_raw(X, self._linked)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        return self._staged(X, self._linked)
