"""One fit of a booster, from its training rows to its rounds and their scores. It changes nothing on the estimator."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from ..data.pieces import over_pieces
from ..kernels.arrays import scaled, to_host
from ..kernels.boosting import HUBER
from ..kernels.contract import Array, Backend, BinnedTable, Job, Sampling
from ..kernels.host.binned import threshold_edges
from ..trees.boost import Booster, Grown, Pace
from ..trees.descent import EVERY, Descent
from ..trees.losses import Loss, mean_baseline, units_of
from .parameters import boosting_rule, feature_count, read_directions
from .training import Training, progress_bar
from .validation import SCORED_ROWS, Judges, Patience, hold_out, rows_of, scorer_of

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
            margins = np.concatenate([*map(to_host, over_pieces(self.backend, part.table, self.model._sum_steps))])
        return Descent(self.backend, table, self.loss, self.units, part.values, part.weights, margins)

    def _start_descent(self, training: Training, table: BinnedTable) -> None:
        """Find the baseline, and the loss's parameter there."""
        descent = self._descent(training, table, warm=bool(self.kept) and self.loss.kind != HUBER)
        if self.kept:
            descent.baseline = scaled(self.model._baseline, -self.units.target)
        elif self.model.init == "zero":
            descent.baseline = np.zeros(self.loss.outputs)
        elif self.loss.robust:
            descent.move()
            descent.baseline = descent.quantiles(0.5 if self.loss.kind == HUBER else self.loss.parameter, 0)
        else:
            descent.baseline = mean_baseline(self.loss, descent.targets, descent.weights, self.backend.threads)
        if self.loss.kind == HUBER:
            descent.move()
            descent.aim(EVERY)
            if self.kept:
                found = descent.baseline, descent.parameter
                del descent
                descent = self._descent(training, table, warm=True)
                descent.baseline, descent.parameter = found
        self.descent = descent

    def _start_booster(self, table: BinnedTable, training: Training, rows: int) -> None:
        model, sampling = self.model, Sampling(table.rows, 0, np.empty(0), False)
        directions = read_directions(model.monotonic_cst, training.schema, training.classes)
        leaves = min(int(model.max_leaf_nodes or 0), rows + 1)
        rule = boosting_rule(model, self.loss, self.units, rows, training.total_weight, table.columns)
        job = Job(table, self.descent.rows.gradients, sampling, rule, leaves > 0)
        job = job._replace(directions=directions, max_leaves=leaves, outputs=self.loss.outputs)
        columns = feature_count(float(model.colsample_bytree), table.columns)
        self.booster = Booster(
            self.backend, job, self.descent, Pace(float(model.learning_rate), float(model.subsample), columns)
        )

    def prepare(self, whole: Training, table: BinnedTable, judges: Judges, seed: int) -> None:
        """Rows that are held out stay in the table with no weight, so that all fits share its bins."""
        model, backend, training, validation, held = self.model, self.backend, whole, judges.given, np.arange(0)
        if validation:
            bins = backend.bin(validation.table, threshold_edges(table))
        elif judges.stopping and judges.held_out is not None:
            held = hold_out(whole, judges.held_out, seed)
            training, validation = whole.without(held, backend.threads), whole.part(held, backend.threads)
            bins = backend.take(table, held)
        incomplete = {*table.incomplete, *(model._schema.incomplete if self.kept else ())}
        self.schema, self.classes = replace(whole.schema, incomplete=sorted(incomplete)), whole.classes
        self.units = units_of(self.loss, training.values, training.weights, backend.threads)
        self._start_descent(training, table)
        if validation:
            # Huber's limit stays as it was at the baseline, or the rounds' losses would not compare.
            self.validation = self._descent(validation, bins, bool(self.kept))
            self.validation.baseline, self.validation.parameter = self.descent.baseline, self.descent.parameter
        self._start_booster(table, training, table.rows - len(held))
        if model.scoring != "loss" and (judges.stopping or validation):
            self._start_scorers(whole, validation, held, judges, seed)

    def _start_scorers(
        self, whole: Training, validation: Training | None, held: Array, judges: Judges, seed: int
    ) -> None:
        scorer = check_scoring(self.model, self.model.scoring)
        if self.validation and validation:
            shown = judges.X_val if judges.given else rows_of(judges.X, whole, held)
            self._score_with(VALIDATION, scorer_of(scorer, shown, validation), self.validation, slice(None))
        if self.model._scores_training_rows or not validation:
            rows = np.delete(np.arange(len(whole.values)), held)
            some = np.sort(np.random.RandomState(seed).permutation(rows)[:SCORED_ROWS])
            score = scorer_of(scorer, rows_of(judges.X, whole, some), whole.part(some, self.backend.threads))
            self._score_with(TRAIN, score, self.descent, some)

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
