"""What all boosters share: fitting, and predicting from their rounds."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ..data.inputs import recognise
from ..data.schema import Schema
from ..kernels.arithmetic import exp_of_array
from ..kernels.arrays import to_device
from ..kernels.chunks import map_rows
from ..kernels.contract import Array, Backend, BinnedTable, Table
from ..kernels.host.pack import pack_forest
from ..kernels.layouts import Layout
from ..kernels.threads import slices
from ..model.tree import Tree
from ..train.losses import REGRESSION_LOSSES, Loss, chances, check_targets, make_loss
from .allowed import check_choice
from .auto_rounds import RoundLimits, Trial, choose_rounds, has_rows_for_trials, warn_if_unfinished
from .base import Classifier, Regressor, TreeModel, leaf_sums
from .contribution import note_contributions
from .limits import check_margins, check_tree_count, warn_of_light_rows
from .parameters import LEAF_ROWS
from .rounds import Rounds, RoundSeeds
from .sources import piecewise
from .training import Training, bin_training
from .tree import DecisionTreeRegressor
from .validation import Given, Judges, read_validation

STAGED_CELLS = 1 << 24  # staged predictions find the leaves of this many (row, tree) pairs at a time
NO_ROWS = np.arange(0)


class Boosting(TreeModel):
    _ensemble, _exact_rows, _every_tail = True, 0, False
    _weights_count_rows = True
    _rounds_parameter = "n_estimators"
    _criteria: ClassVar = dict.fromkeys(("deprecated", "friedman_mse", "squared_error"), "squared_error")
    _losses: ClassVar[tuple[str, ...]]
    _scores_training_rows: ClassVar[bool]  # whether `train_score_` is by `scoring`, or always the loss
    _relative_tol: ClassVar[float | None] = None  # a default `tol`, which must not swallow the losses of a tiny target
    _known: tuple[Any, Array] | None = None  # a table whose margins a fit has at hand

    def _stops_early(self, rows: int, given: Given) -> bool:
        raise NotImplementedError

    def _loss_factor(self, loss: Loss) -> float:
        """What a score is, for a mean loss of 1."""
        raise NotImplementedError

    def _drawn_columns(self, columns: int) -> int:
        """How many of them a node tries."""
        raise NotImplementedError

    def _show_curves(self) -> None:
        """Set the public attributes that follow from `_curves`."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any, given: Given, monitor: Any) -> Self:
        self._check_parameters()
        check_choice("loss", self.loss, self._losses, ("exponential",), type(self).__name__)
        if (given.X is None) != (given.y is None) or (given.X is None and given.sample_weight is not None):
            raise ValueError("X_val and y_val must be passed together, and sample_weight_val only with them")
        kept = self._kept_rounds()
        auto = isinstance(self.n_estimators, str)
        seeds = RoundSeeds(self.random_state)
        first_seed = self.estimators_[0, 0].random_state if kept else next(iter(seeds))

        def work(backend: Backend, training: Training) -> None:
            loss, rows = make_loss(self.loss, self._quantile(), training.classes), len(training.values)
            stopping = self._stops_early(rows, given)
            check_targets(loss, training.values, "y", backend.threads)
            warn_of_light_rows(self, training, backend.threads)
            check_margins(backend, rows, loss.outputs)
            if not (auto or stopping or monitor):
                check_tree_count((int(self.n_estimators) - kept) * loss.outputs, self._rounds_parameter)
            limits = RoundLimits.at_rate(float(self.learning_rate))
            wait = self.n_iter_no_change or limits.patience

            # A traceback keeps a closure alive, so what lies on a GPU is passed in.
            def boost(table: BinnedTable, count: int, wait: int | None, judges: Judges, monitor: Any) -> Rounds:
                rounds = Rounds(self, backend, loss, kept, wait)
                try:
                    rounds.prepare(training, table, judges, first_seed, splits=count > 0)
                    rounds.run(seeds, max(count, 1), monitor)
                finally:
                    rounds.scorers.clear()  # they refer to `rounds`, and would keep its device memory alive
                return rounds

            def trial(table: BinnedTable, held: Array) -> Trial:
                rounds = boost(table, limits.most, wait, Judges(held, X), None)
                return Trial(rounds.merits, rounds.stopped_early)

            reading = nullcontext(()) if given.X is None else read_validation(self, backend, training, given, loss)
            with reading as validation:
                table, groups = bin_training(self, backend, training)
                count, held = limits.most if auto else int(self.n_estimators), NO_ROWS
                if stopping and not validation and self.validation_fraction is not None:
                    held = groups().hold_out(self.validation_fraction, first_seed)
                if auto and not stopping:
                    count = limits.plain
                    if self.early_stopping == "auto" and has_rows_for_trials(rows, groups, loss):
                        count = choose_rounds(groups(), first_seed, partial(trial, table), loss)
                rounds = boost(table, count, wait if stopping else None, Judges(held, X, *validation), monitor)
            if auto and stopping:
                warn_if_unfinished(Trial(rounds.merits, rounds.stopped_early), loss)
            self.do_early_stopping_ = stopping
            rounds.adopted_by(self)

        return self._fit_on(X, y, sample_weight, self.class_weight, kept > 0, work)

    def _quantile(self) -> float:
        return float(getattr(self, "alpha", 0.5))

    def _kept_rounds(self) -> int:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return 0
        self._check_trees()
        kept, name = len(self.estimators_), self._rounds_parameter
        if isinstance(self.n_estimators, str):
            raise ValueError(f"warm_start keeps {kept} rounds; set n_estimators to the number wanted in all")
        if self.n_estimators < kept:
            raise ValueError(f"{name}={self.n_estimators} must be at least the {kept} rounds that warm_start keeps")
        if self.n_estimators == kept:
            warnings.warn(f"Warm-start fitting without increasing {name} does not fit new trees.", stacklevel=4)
        if make_loss(self.loss, 0.5, getattr(self, "classes_", None)).linked != self._linked:
            raise ValueError(
                f"warm_start cannot go from loss={self._loss_name!r} to {self.loss!r}: only one sums logarithms"
            )
        return kept

    def _unfitted_copy(self) -> Self:
        model = copy.copy(self)
        model.__dict__ = self.get_params(deep=False)
        return model

    def _tree_estimator(self, tree: Tree, seed: int, schema: Schema, device: str) -> DecisionTreeRegressor:
        shared = {name: getattr(self, name) for name in ("max_depth", "max_leaf_nodes", "device", "n_jobs")}
        least = LEAF_ROWS if isinstance(self.min_samples_leaf, str) else self.min_samples_leaf
        estimator = DecisionTreeRegressor(random_state=seed, min_samples_leaf=least, **shared)
        return estimator._adopt(tree, schema, None, device)

    def _adopt(
        self,
        rounds: list[list[DecisionTreeRegressor]],
        rates: list[float],
        baseline: Array,
        loss: str,
        curves: dict[str, Array],
        schema: Schema,
        classes: Array | None,
        device: str,
    ) -> Self:
        """A curve has a score for the baseline, and one for each round."""
        self.estimators_: Array = np.array(rounds, object).reshape(len(rounds), len(baseline))
        self._rates, self._baseline, self._loss_name, self._curves = rates, baseline, loss, curves
        self._linked, self.n_trees_per_iteration_ = make_loss(loss, 0.5, classes).linked, len(baseline)
        note_contributions(rounds, rates, self._linked, classes)
        self._set_fitted(schema, classes, device)
        self._show_curves()
        return self

    def _members(self) -> list[Any]:
        return np.ravel(self.estimators_).tolist()

    def _check_trees(self) -> None:
        rounds, outputs = len(self._rates), len(self._baseline)
        if np.shape(self.estimators_)[1:] != (outputs,) or not 0 < len(self.estimators_) <= rounds:
            raise ValueError(f"estimators_ must keep from 1 to {rounds} rounds of {outputs} trees")
        for number, estimator in enumerate(self._members()):
            estimator._check_trees()
            same_columns = self._schema.extends(estimator._schema)
            if estimator.tree_.multiway or estimator.tree_.has_classes or not same_columns:
                raise ValueError(f"tree {number} of estimators_ is no binary regression tree of the booster's columns")

    def _lay_out(self, trees: list[Tree], backend: Backend) -> Layout:
        outputs = len(self._baseline)
        rates = np.repeat(self._rates, outputs).tolist()
        return backend.place(pack_forest([tree.arrays for tree in trees], outputs, rates, backend))

    def _sum_steps(self, backend: Backend, table: Table, _: slice) -> Array:
        return backend.predict(self._packing.of(self, self._trees(), backend), table)

    def _from_margins(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """What `finish` makes of the rows' [rows, outputs] margins, baseline included."""
        if self._known is not None and self._known[0] is X:
            return finish(self._known[1])
        if self._known is not None and not self._rates:  # a scorer asks before the first round
            return finish(np.tile(self._baseline, (recognise(X).shape[0], 1)))

        def call(backend: Backend, forest: Layout, table: Table) -> Array:
            sums = leaf_sums(backend, forest, table)
            baseline = to_device(self._baseline, sums)
            return map_rows(lambda part: finish(part + baseline), backend.threads, sums)

        return self._walk(X, call)

    def _staged(self, X: Any, finish: Callable[[Array], Array]) -> Iterator[Array]:
        """The same after each round."""
        self._require_fitted()

        def find_leaves(trees: list[Tree], backend: Backend, table: Table) -> Array:
            return backend.apply(self._lay_out(trees, backend), table)

        outputs, sums, done, count = len(self._baseline), 0.0, 0, 1
        while len(rounds := self.estimators_[done : done + count]):
            self._check_trees()
            trees = [estimator.tree_ for estimator in rounds.flat]
            leaves = self._on_table(X, self.estimators_.size, partial(find_leaves, trees))
            for own in slices(len(trees), outputs):
                values = [self._rates[done] * tree.value[:, 0, 0] for tree in trees[own]]
                starts = to_device(np.cumsum([0, *map(len, values[:-1])]), leaves)
                sums, done = sums + to_device(np.concatenate(values), leaves)[leaves[:, own] + starts], done + 1
                yield finish(sums + to_device(self._baseline, leaves))
            count = max(1, STAGED_CELLS // (len(leaves) * outputs))

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits."""
        self._require_fitted()
        trees = self._trees()
        weights = np.array([tree.arrays.leaf_weights.sum() for tree in trees])
        exponent = int(np.frexp(max(np.abs(tree.arrays.leaf_means).max() for tree in trees))[1])

        def gains(tree: Tree) -> Array:
            small = tree.with_arrays(tree.arrays._replace(leaf_means=np.ldexp(tree.arrays.leaf_means, -exponent)))
            return small.compute_feature_importances(normalize=False)

        total: Any = sum(share * gains(tree) for share, tree in zip(weights / weights.max(), trees, strict=True))
        return total / total.sum() if total.any() else total

    @piecewise
    def apply(self, X: Any) -> Array:
        """The node of each row's leaf in each tree: [rows, rounds] or, for classes, [rows, rounds, trees a round]."""
        leaves = self._leaves(X)
        return leaves.reshape(len(leaves), *self.estimators_.shape) if self._has_classes else leaves


class BoostingClassifier(Boosting, Classifier):
    _has_classes, _losses = True, ("log_loss",)

    def _decisions(self, margins: Array) -> Array:
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def _chances(self, margins: Array) -> Array:
        return chances(margins, self.n_classes_)

    def _numbers(self, margins: Array) -> Array:
        return (margins[:, 0] > 0).astype(np.intp) if self.n_classes_ == 2 else margins.argmax(axis=1)

    @piecewise
    def decision_function(self, X: Any) -> Array:
        """The log odds of the second of two classes, or [rows, classes] margins for more."""
        return self._from_margins(X, self._decisions)

    @piecewise
    def predict_proba(self, X: Any) -> Array:  # type: ignore[override]
        """[rows, classes]."""
        return self._from_margins(X, self._chances)

    @piecewise
    def predict_log_proba(self, X: Any) -> Array:
        return self._from_margins(X, lambda margins: np.log(self._chances(margins)))

    @piecewise
    def predict(self, X: Any) -> Array:  # type: ignore[override]
        """The most probable class of each row; the first on a tie."""
        return self._labels_of(self._from_margins(X, self._numbers))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        return self._staged(X, self._decisions)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        return self._staged(X, self._chances)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        return map(self._labels_of, self._staged(X, self._numbers))


class BoostingRegressor(Boosting, Regressor):
    _has_classes, _losses = False, REGRESSION_LOSSES

    def _values(self, margins: Array) -> Array:
        return exp_of_array(margins[:, 0]) if self._linked else margins[:, 0]

    @piecewise
    def predict(self, X: Any) -> Array:  # type: ignore[override]
        return self._from_margins(X, self._values)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        return self._staged(X, self._values)
