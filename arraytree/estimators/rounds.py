"""One fit of a booster, from its training rows to its rounds and their scores. It changes nothing on the estimator."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from ..data.tables import by_rows
from ..kernels.contract import HUBER, QUANTILE, Array, Backend, BinnedTable, Job, Sampling
from ..kernels.host.binned import threshold_edges
from ..kernels.plan import MARGIN_BYTES
from ..machine import require_memory
from ..trees.boost import Booster, Grown, Pace
from ..trees.descent import EVERY, Descent
from ..trees.losses import Loss, check_targets, mean_baseline, scaled, units_of
from .parameters import boosting_rule, feature_count, read_directions
from .training import Training, bin_rows, progress_bar
from .validation import SCORED_ROWS, Given, Patience, hold_out, read_validation, rows_of, scorer_of

CURVES = TRAIN, VALIDATION, OUT_OF_BAG = "train", "validation", "out_of_bag"
NO_SUMS = np.empty((0, 2), np.int32)


class Rounds:
    """`model` is the estimator as it was, which has the rounds `kept` if it is fitted and starts warm."""

    def __init__(self, model: Any, backend: Backend, loss: Loss, kept: int) -> None:
        self.model, self.backend, self.loss, self.kept = model, backend, loss, kept
        self.estimators: list[list[Any]] = model.estimators_.tolist() if kept else []
        self.rates: list[float] = model._rates[:kept] if kept else []
        self.curves: dict[str, list[float]] = {name: [] for name in CURVES}
        self.scorers: dict[str, Callable[[], float]] = {}
        self.validation: Descent | None = None

    def _descent(self, part: Training, table: BinnedTable, warm: bool) -> Descent:
        margins = None
        if warm:
            layout = self.model._packing.of(self.model, self.model._trees(), self.backend)
            margins = self.backend.predict(layout, by_rows(part.table))
        return Descent(self.backend, table, self.loss, self.units, part.values, part.weights, margins)

    def _start_descent(self, training: Training, table: BinnedTable) -> float:
        """Find the baseline. Returns the loss's parameter there."""
        descent = self._descent(training, table, warm=False)
        if self.kept:
            descent.baseline = scaled(self.model._baseline, -self.units.target)
        elif self.model.init == "zero":
            descent.baseline = np.zeros(self.loss.outputs)
        elif self.loss.kind in (QUANTILE, HUBER):
            descent.move()
            descent.baseline = descent.quantiles(0.5 if self.loss.kind == HUBER else self.loss.parameter, 0)
        else:
            descent.baseline = mean_baseline(self.loss, descent.targets, descent.weights)
        if self.loss.kind == HUBER:
            descent.move()
            descent.aim(EVERY)
        baseline, parameter = descent.baseline, descent.parameter
        if self.kept:
            del descent
            descent = self._descent(training, table, warm=True)
        self.descent, descent.baseline, descent.parameter = descent, baseline, parameter
        return parameter

    def prepare(self, X: Any, whole: Training, given: Given, stopping: bool, held_out: float | None, seed: int) -> None:
        """To stop with no rows `given`, it holds out this share or number. With None, the training rows judge."""
        model, backend, loss = self.model, self.backend, self.loss
        training, validation, rows, held = whole, None, np.arange(0), None
        check_targets(loss, whole.values, "y")
        directions = read_directions(model.monotonic_cst, whole.schema, whole.classes)
        if given.X is not None:
            try:
                validation = read_validation(model, backend, whole, given)
            except ValueError as error:
                raise ValueError(f"in the validation rows: {error}") from None
            check_targets(loss, validation.values, "y_val")
        elif stopping and held_out is not None:
            rows, held = hold_out(whole, held_out, seed)
            training, validation = whole.part(rows), whole.part(held)
        what = f"the margins of {len(whole.values):,} rows and {loss.outputs:,} outputs"
        require_memory(
            MARGIN_BYTES * len(whole.values) * loss.outputs * (backend.name == "cpu"), what, "use fewer rows or classes"
        )

        table = bin_rows(model, backend, training, every_tail=False)
        incomplete = {*table.incomplete, *(model._schema.incomplete if self.kept else ())}
        self.schema, self.classes = replace(whole.schema, incomplete=sorted(incomplete)), whole.classes
        self.units = units_of(loss, training.values, training.weights)
        parameter = self._start_descent(training, table)
        if validation:
            # Huber's limit stays as it was at the baseline, or the rounds' losses would not compare.
            self.validation = self._descent(
                validation, backend.bin(validation.table, threshold_edges(table)), bool(self.kept)
            )
            self.validation.baseline, self.validation.parameter = self.descent.baseline, parameter
        leaves = min(int(model.max_leaf_nodes or 0), table.rows + 1)
        rule = boosting_rule(model, loss, self.units, table.rows, training.total_weight, table.columns)
        sampling = Sampling(table.rows, 0, np.empty(0), False)
        job = Job(
            table, self.descent.rows.gradients, sampling, rule, leaves > 0, directions=directions, max_leaves=leaves
        )
        pace = Pace(
            float(model.learning_rate),
            float(model.subsample),
            feature_count(float(model.colsample_bytree), table.columns),
        )
        self.booster = Booster(backend, job, self.descent, pace)

        if model.scoring == "loss" or not (stopping or validation):
            return
        scorer = check_scoring(model, model.scoring)
        if self.validation and validation:
            self._score_with(
                VALIDATION,
                scorer_of(scorer, given.X if held is None else rows_of(X, whole, held), validation),
                self.validation,
                slice(None),
            )
        if model._scores_training_rows or not validation:
            some = np.sort(np.random.RandomState(seed).permutation(table.rows)[:SCORED_ROWS])
            shown = rows_of(X, whole, some if held is None else rows[some])
            self._score_with(TRAIN, scorer_of(scorer, shown, training.part(some)), self.descent, some)

    def _score_with(self, curve: str, score: Callable[[Any, Array], float], descent: Descent, rows: Any) -> None:
        def now() -> float:
            return score(self.preview(), scaled(descent.rows.fetch()[rows], self.units.target) + self.baseline)

        self.scorers[curve] = now

    @property
    def baseline(self) -> Array:
        return scaled(self.descent.baseline, self.units.target)

    def preview(self) -> Any:
        """A model of the rounds so far."""
        return self.adopted_by(self.model._unfitted_copy())

    def adopted_by(self, model: Any) -> Any:
        count, curves = len(self.estimators), {}
        for name, scores in self.curves.items():
            if scores:  # the first is that of the model as it came
                earlier = self.model._curves.get(name, [math.nan] * self.kept + scores) if self.kept else scores
                curves[name] = np.concatenate([earlier[: self.kept + 1], scores[1:]])[: count + 1]
        fitted = self.estimators, self.rates[:count], self.baseline, self.loss.name, curves
        return model._adopt(*fitted, self.schema, self.classes, self.backend.name)

    def _judge(self) -> float:
        """Note the scores of the rounds so far. Returns the merit that early stopping goes by.

        That is a scorer's score, or the negated loss in the kernels' units, where it cannot overflow.
        """
        factor, (inside, outside) = self.model._loss_factor(self.loss), self.descent.mean_losses()
        losses = {TRAIN: inside}
        if self.booster.pace.subsample < 1:
            losses[OUT_OF_BAG] = outside
        if self.validation:
            losses[VALIDATION] = self.validation.mean_losses()[0]
        for name, loss in losses.items():
            score = self.scorers[name]() if name in self.scorers else scaled(factor * loss, self.units.loss)
            self.curves[name].append(score)
        return self.curves[self.judged][-1] if self.judged in self.scorers else -abs(factor) * losses[self.judged]

    @property
    def judged(self) -> str:
        return VALIDATION if self.validation else TRAIN

    def _take(self, grown: Grown, seed: int) -> None:
        self.estimators.append(
            [self.model._tree_estimator(tree, seed, self.schema, self.backend.name) for tree in grown.trees]
        )
        self.rates.append(self.booster.pace.rate)
        if self.validation:
            self.validation.rows.find_leaves(grown.layout, NO_SUMS)
            self.validation.move(grown.steps)

    @contextmanager
    def _progress(self, count: int) -> Iterator[Callable[[], None]]:
        if not self.model.verbose:
            yield lambda: None
            return
        name, curve = "validation" if self.validation else "training", self.judged
        measure, sign = (
            ("score", 1.0) if curve in self.scorers else ("loss", math.copysign(1, self.model._loss_factor(self.loss)))
        )
        with progress_bar() as bar:
            task = bar.add_task("Boosting", total=count)
            yield lambda: bar.update(
                task, advance=1, description=f"Boosting, {name} {measure} {sign * self.curves[curve][-1]:#.5g}"
            )

    def _tolerance(self, first_merit: float) -> float:
        """In the units of a merit."""
        tol = float(self.model.tol or 0)
        if self.judged in self.scorers:
            return tol
        most = tol * abs(first_merit) if tol == self.model._relative_tol and not self.loss.linked else math.inf
        return float(min(scaled(tol, -self.units.loss), most))

    def run(self, seeds: list[int], wait: int | None, monitor: Any) -> None:
        """A round for each seed, until the monitor ends them. With `wait`, it stops early and keeps the best."""
        first = self.booster.pace.sample(seeds[0] if seeds else 0)
        self.descent.move(sample=first, scored=first)
        if self.validation:
            self.validation.move()
        merit = self._judge()
        patience = Patience(wait, self._tolerance(merit)) if wait else None
        if patience:
            patience.has_run_out(self.kept, merit)
        with self._progress(len(seeds)) as advance:
            for seed, following in zip(seeds, [*seeds[1:], 0], strict=False):
                self._take(self.booster.grow_round(seed, following), seed)
                merit, count = self._judge(), len(self.estimators)
                advance()
                ran_out = patience and patience.has_run_out(count, merit)
                if (monitor and monitor(count - 1, self.preview(), {})) or ran_out:
                    break
        if patience:
            del self.estimators[patience.best :]
