"""What all boosters share: their parameters as a BoostConfig, and predictions from their raw ones."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..data.dataset import DataConfig, Dataset
from ..data.inputs import InputData, as_input
from ..data.row_values import RowValues
from ..data.targets import in_order_of, read_offsets
from ..kernels.arithmetic import log_of_array
from ..kernels.arrays import as_cupy, row_argmax
from ..kernels.contract import Array, Backend
from ..kernels.objectives import CLASSIFICATION_LOSSES, CUSTOM_LOSS, REGRESSION_LOSSES, choose_objective
from ..kernels.objectives.objective import Objective
from ..kernels.warning import warn
from ..model.average import pinball_skill
from ..model.ensemble import BOOSTER, Ensemble
from ..model.flat_tree import BINARY
from ..model.predict import apply_link, from_raw, leaf_indices, predict, staged
from ..train.booster import train_booster
from ..train.config import BoostConfig, Evaluation, MakeTerms, RoundSeeds
from ..train.custom_loss import CustomTerms
from ..train.interactions import read_interaction_cst
from ..train.recipe import Recipe, plain_recipe
from ..train.validation import read_validation
from .allowed import check_choice, is_among
from .base import Classifier, Regressor
from .evaluation import GivenSet, MetricReader, read_eval_sets
from .init_estimator import fit_init, init_offsets
from .limits import check_tree_count
from .members import HasMembers
from .sources import batchwise, opened
from .tree import DecisionTreeRegressor, SingleTree

_TREE_PARAMETERS = "max_leaf_nodes", "min_samples_split", "min_impurity_decrease", "device", "n_jobs"
USUAL_ALPHA = 0.9
USUAL_ROUNDS = 300  # a guess at what n_estimators="auto" will choose
BEST_FIRST_WAITS = 10  # and at the levels of a best-first tree


class FitArguments(NamedTuple):
    X: Any
    values: RowValues
    eval_sets: dict[str, GivenSet]
    eval_metric: Any
    monitor: Any

    @classmethod
    def read(cls, arguments: dict[str, Any]) -> Self:
        """From the `locals()` of a `fit`."""
        values = RowValues(*(arguments.get(name) for name in RowValues._fields))
        return cls(
            arguments["X"], values, read_eval_sets(arguments), arguments["eval_metric"], arguments.get("monitor")
        )


class Boosting(HasMembers):
    _kind, _every_tail, _weights_count_rows = BOOSTER, False, True
    _several_targets = False
    _criteria: ClassVar = dict.fromkeys(("deprecated", "friedman_mse", "squared_error"), "squared_error")
    _losses: ClassVar[tuple[str, ...]]
    _rounds_parameter, _alpha_parameter = "n_estimators", "alpha"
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

    def _share_of_columns(self, columns: int) -> float:
        """That a tree may split."""
        return float(self.colsample_bytree)

    def _loss_parameter(self) -> Any:
        """As `choose_objective` takes it."""
        if self.loss == "tweedie":
            return float(self.tweedie_power)
        alpha: Any = getattr(self, self._alpha_parameter, None)
        if np.ndim(alpha) == 0:
            return float(alpha or USUAL_ALPHA)
        if self.loss != "quantile":
            raise ValueError(f"a list for {self._alpha_parameter} needs loss='quantile', but loss is {self.loss!r}")
        return np.array(alpha, np.float64).tolist()

    def _objective(self, classes: Array | None, targets: int) -> Objective:
        parameter = self._loss_parameter()
        if targets > 1 and isinstance(parameter, list):
            raise ValueError("several quantiles of several targets are not supported; fit a model for each target")
        loss = CUSTOM_LOSS if callable(self.loss) else self.loss
        return choose_objective(loss, 0 if classes is None else len(classes), targets, parameter)

    def _make_terms(self, y: Any) -> MakeTerms | None:
        return partial(CustomTerms, self.loss, as_cupy(y)) if callable(self.loss) else None

    def _planned_trees(self) -> int:
        return USUAL_ROUNDS if isinstance(self.n_estimators, str) else int(self.n_estimators)

    def _cells_between_waits(self, cells: int) -> int:
        """A round, or best first a level of it."""
        return cells // BEST_FIRST_WAITS if self.max_leaf_nodes else cells

    def _steps_of_many_classes(self, classes: int, rows: int, columns: int, config: DataConfig) -> int:
        return classes * rows * columns  # a tree for each class

    def _check_arguments(self, given: FitArguments) -> None:
        self._check_parameters()
        if is_among(self.loss, CUSTOM_LOSS):
            raise ValueError("a model file holds no code, so set loss to the function again before you fit")
        if not callable(self.loss):
            check_choice("loss", self.loss, self._losses, type(self).__name__)
        self._loss_parameter()
        if any((given.values.offset is None) != (own.values.offset is None) for own in given.eval_sets.values()):
            raise ValueError(
                "offset must be passed together with one for each validation set, as offset_val or offset_eval_set"
            )
        if given.eval_metric is not None and not given.eval_sets:
            raise ValueError("eval_metric needs eval_set or X_val; to score rows that are held out from X, set scoring")
        if given.eval_metric is not None and not is_among(self.scoring, "loss"):
            raise ValueError("eval_metric replaces scoring, so pass only one of them")

    def _with_offsets(self, dataset: Dataset, offset: Any) -> Dataset:
        if offset is None:
            return dataset
        outputs = self._objective(dataset.classes, len(dataset.target_columns)).outputs
        names = dataset.several and dataset.several.names
        offsets = dataset.kept(read_offsets(in_order_of(names, offset), dataset.given_rows, outputs))
        return dataset._replace(offsets=offsets if dataset.offsets is None else dataset.offsets + offsets)

    def _fitted_init(self, given: FitArguments, previous: Ensemble | None) -> Any:
        if previous and previous.takes_offset != (given.values.offset is not None):
            had = "with" if previous.takes_offset else "without"
            raise ValueError(f"the rounds that warm_start keeps were fitted {had} an offset, and the new ones must be")
        if previous or is_among(self.init, None, "zero"):
            return previous.init if previous else self.init
        return fit_init(self.init, "predict_proba" if self._classification else "predict", given.X, *given.values[:2])

    def _fit(self, given: FitArguments) -> Self:
        self._check_arguments(given)
        previous, seeds = self._previous(), RoundSeeds(self.random_state)
        init = self._fitted_init(given, previous)

        def train(dataset: Dataset, backend: Backend) -> None:
            config = self._boost_config(given, dataset, backend.name, seeds, init)
            if not (self.n_estimators == "auto" or config.early_stopping or given.monitor):
                rounds = int(self.n_estimators) - (previous.rounds if previous else 0)
                check_tree_count(rounds * config.objective.outputs, self._rounds_parameter)

            def with_init(rows: Dataset, X: Any) -> Dataset:
                absent = is_among(init, None, "zero")
                return rows if absent else self._with_offsets(rows, init_offsets(init, config.objective.link, X))

            with ExitStack() as stack:
                validation = {}
                for name, own in given.eval_sets.items():
                    try:
                        X, values = stack.enter_context(opened(own.X, own.values, self.n_jobs))
                        rows = read_validation(X, values, dataset, backend)
                        with_offsets = self._with_offsets(rows.dataset, values.offset)
                        validation[name] = rows._replace(dataset=with_init(with_offsets, X))
                    except ValueError as error:
                        which = f" {name!r}" * (len(given.eval_sets) > 1)
                        raise ValueError(f"in the validation set{which}: {error}") from None
                model = train_booster(with_init(dataset, given.X), config, backend, validation, previous)
            self._set_grown_model(model, backend.name, previous)

        return self._fit_on(given.X, given.values, self._data_config(self.class_weight, previous), train)

    def _given_recipe(self) -> dict[str, Any]:
        """Those of a Recipe's parameters that are not "auto"."""
        given = {name: getattr(self, name) for name in Recipe._fields if not is_among(getattr(self, name), "auto")}
        if "learning_rate" in given:
            given["learning_rate"] = float(given["learning_rate"])
        return given

    def _boost_config(
        self, arguments: FitArguments, dataset: Dataset, device: str, seeds: RoundSeeds, init: Any
    ) -> BoostConfig:
        objective, monitor = self._objective(dataset.classes, len(dataset.target_columns)), arguments.monitor
        early_stopping, tol = self._stops_early(dataset.rows, bool(arguments.eval_sets)), float(self.tol or 0)
        reader = MetricReader(self, objective, dataset.classes, partial(self._scorers_preview, device))
        if arguments.eval_metric is None:
            metrics = [reader.of_scoring(self.scoring)]
        else:
            metrics = reader.of_eval_metric(arguments.eval_metric, early_stopping)
        given = self._given_recipe()
        return BoostConfig(
            objective=objective,
            make_terms=self._make_terms(arguments.values.y),
            n_estimators=self.n_estimators,
            early_stopping=early_stopping,
            choose_by_trials=self.early_stopping == "auto",
            validation_fraction=self.validation_fraction,
            n_iter_no_change=self.n_iter_no_change,
            tol=tol,
            relative_tol=tol == self._relative_tol,
            score_factor=self._score_factor(objective),
            evaluation=Evaluation(metrics, arguments.X, self._scores_training_rows),
            monitor=monitor and (lambda model: monitor(model.rounds - 1, self._preview(model, device), {})),
            seeds=seeds,
            init=init,
            takes_offset=arguments.values.offset is not None,
            given=given,
            recipe=plain_recipe(given, dataset.rows, self.max_leaf_nodes),
            subsample=float(self.subsample),
            colsample_bytree=self._share_of_columns(len(dataset.schema.kinds)),
            columns_per_node=self._columns_per_node(len(dataset.schema.kinds)),
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_split=self.min_samples_split,
            min_child_weight=self.min_child_weight,
            min_weight_fraction_leaf=getattr(self, "min_weight_fraction_leaf", 0.0),
            min_impurity_decrease=self.min_impurity_decrease,
            l1_regularization=self.l1_regularization,
            l2_regularization=self.l2_regularization,
            monotonic_cst=self.monotonic_cst,
            interactions=read_interaction_cst(self.interaction_cst, dataset.schema),
            verbose=self.verbose,
            report_groups=self._report_groups,
        )

    def _preview(self, model: Ensemble, device: str) -> Self:
        """An estimator of the rounds so far."""
        preview = copy.copy(self)
        preview.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        return preview._set_model(model, device)

    def _scorers_preview(self, device: str, model: Ensemble, X: Any, raw: Array) -> Self:
        preview = self._preview(model, device)
        preview._known = X, raw
        return preview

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
            warn(f"Warm-start fitting without increasing {name} does not fit new trees.")
        objective = self._objective(model.classes, model.targets)
        if (objective.link, objective.outputs) != (model.link, model.outputs):
            raise ValueError(
                f"warm_start cannot go from loss={model.loss!r} to {self.loss!r}: their raw predictions differ in "
                "number, or in their link function"
            )
        return model

    def _make_template(self) -> SingleTree:
        shared = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        used = self._given_recipe() | self._model.recipe
        shared |= {name: used[name] for name in used.keys() & {"max_depth", "min_samples_leaf"}}
        return DecisionTreeRegressor(**shared)

    def _arranged(self, members: list[SingleTree]) -> Array:
        return np.array(members, object).reshape(self._model.rounds, self._model.trees_per_round)

    def _set_model(self, model: Ensemble, device: str) -> Self:
        self.n_trees_per_iteration_, self.do_early_stopping_ = model.trees_per_round, model.early_stopping
        self.evals_result_ = model.evals_result
        self.__dict__.pop("init_", None)
        if model.init is not None:
            self.init_ = model.init
        return super()._set_model(model, device)

    def _check_members(self) -> None:
        rounds, outputs = self._model.rounds, self._model.trees_per_round
        if np.shape(self.estimators_)[1:] != (outputs,) or not 0 < len(self.estimators_) <= rounds:
            raise ValueError(f"estimators_ must keep from 1 to {rounds} rounds of {outputs} trees")
        for number, member in enumerate(self._members()):
            own = member._ensemble()
            form = own.trees[0].branching, own.trees[0].criterion, own.targets
            if form != (BINARY, "squared_error", self.n_outputs_) or not self._schema.extends(own.schema):
                raise ValueError(
                    f"tree {number} of estimators_ is not a binary regression tree on the booster's features"
                )

    def _offsets_for(self, X: Any, source: InputData, offset: Any) -> Array | None:
        """All that is added to the rows' raw predictions, beside the trees and the baseline."""
        model, name = self._model, type(self).__name__
        if model.takes_offset and offset is None:
            raise ValueError(
                f"this {name} was fitted with an offset, so it needs offset= too; pass each row's own, or 0 for none"
            )
        given = [] if offset is None else [in_order_of(model.several and model.several.names, offset)]
        given += [] if model.init is None else [init_offsets(model.init, model.link, X)]
        return reduce(np.add, (read_offsets(own, source.shape[0], model.outputs) for own in given)) if given else None

    def _has_predictions_for(self, X: Any, offset: Any) -> bool:
        return self._known is not None and self._known[0] is X and offset is None

    def _from_raw(self, X: Any, offset: Any, finish: Callable[[Array], Array]) -> Array:
        """What `finish` makes of the rows' [rows, outputs] raw predictions."""
        if self._known is not None and self._has_predictions_for(X, offset):
            return finish(self._known[1].copy())  # a metric may change its argument
        self._require_fitted()
        offsets = self._offsets_for(X, source := as_input(X), offset)
        if self._known is not None and not self._model.trees:  # a scorer asks before the first round
            return finish(np.tile(self._model.baseline, (source.shape[0], 1)) + (0 if offsets is None else offsets))
        model, compute = self._checked_for(source)
        return predict(model, source, compute, partial(from_raw, finish, offsets))

    def _staged(self, X: Any, offset: Any, finish: Callable[[Array], Array]) -> Iterator[Array]:
        """The same after each round."""
        self._require_fitted()
        source = as_input(X)
        model, compute = self._checked_for(source)
        yield from staged(finish, self._offsets_for(X, source, offset), model, source, compute)

    def _linked(self, raw: Array) -> Array:
        return apply_link(self._model.link, raw)

    @batchwise
    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree."""
        leaves, per_round = self._predict(X, leaf_indices), self._model.trees_per_round
        return leaves.reshape(len(leaves), -1, per_round) if self._classification or per_round > 1 else leaves


class BoostingClassifier(Boosting, Classifier):
    _classification, _losses = True, CLASSIFICATION_LOSSES

    def _decisions(self, raw: Array) -> Array:
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def _class_indices(self, raw: Array) -> Array:
        return (raw[:, 0] > 0).astype(np.intp) if self.n_classes_ == 2 else row_argmax(raw)

    @batchwise
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Compute the raw predictions, before they are turned into probabilities."""
        return self._from_raw(X, offset, self._decisions)

    @batchwise
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:  # type: ignore[override]
        """Predict the probability of each class."""
        return self._from_raw(X, offset, self._linked)

    @batchwise
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the logarithm of each class's probability."""
        return self._from_raw(X, offset, lambda raw: log_of_array(self._linked(raw)))

    @batchwise
    def predict(self, X: Any, *, offset: Any = None) -> Array:  # type: ignore[override]
        """Predict the class of each row."""
        return self._labels_of(self._from_raw(X, offset, self._class_indices))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Iterate over the raw predictions after each round."""
        return self._staged(X, offset, self._decisions)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Iterate over the class probabilities after each round."""
        return self._staged(X, offset, self._linked)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Iterate over the predicted classes after each round."""
        return map(self._labels_of, self._staged(X, offset, self._class_indices))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy of the predictions for X."""
        return self._accuracy(X, RowValues(y, sample_weight, offset))


class BoostingRegressor(Boosting, Regressor):
    _classification, _losses = False, REGRESSION_LOSSES

    @batchwise
    def predict(self, X: Any, *, offset: Any = None) -> Array:  # type: ignore[override]
        """Predict the target of each row."""
        return self._from_raw(X, offset, self._linked)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Iterate over the predictions after each round."""
        return self._staged(X, offset, self._linked)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Score the predictions for X: by R2 or, for several quantiles, by their pinball losses."""
        self._require_fitted()
        if not self._model.quantiles:
            return self._r_squared(X, RowValues(y, sample_weight, offset))
        given, predicted = self._scored(X, RowValues(y, sample_weight, offset))
        return pinball_skill(given.y, predicted, self._model.quantiles, given.sample_weight)
