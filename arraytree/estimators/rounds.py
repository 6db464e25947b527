"""One fit of a booster, from its training rows to its rounds and their scores. It changes nothing on the estimator."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from ..data.batched import over_batches
from ..kernels.arrays import scaled, to_host
from ..kernels.boosting import GAMMA, HUBER, SQUARED
from ..kernels.contract import Array, Backend, BinnedTable, Job, Sampling
from ..kernels.host.binned import threshold_edges
from ..train.boost_round import Booster, BoostParams, Grown
from ..train.losses import Loss, mean_baseline, units_of
from ..train.ordinal import with_ordinal_subsets
from ..train.raw_predictions import EVERY, RawPredictions
from .parameters import UNLIMITED, boosting_rule, feature_count, read_monotonic_cst
from .training import Training, progress_bar
from .validation import SCORED_ROWS, Judges, Patience, rows_of, scorer_of

CURVES = TRAIN, VALIDATION, OUT_OF_BAG = "train", "validation", "out_of_bag"
NO_SUMS = np.empty((0, 2), np.int32)


class RoundSeeds:
    """A seed for each round, drawn when it is first needed. The trials and the final fit get the same ones."""

    def __init__(self, random_state: Any) -> None:
        self._random = check_random_state(random_state)
        self._drawn: list[int] = []

    def __iter__(self) -> Iterator[int]:
        yield from self._drawn
        while True:
            self._drawn.append(int(self._random.randint(2**31 - 1)))
            yield self._drawn[-1]


def _name_of(scoring: Any, loss: Loss) -> str:
    """It differs between two fits if their scores are in different units."""
    if scoring == "loss":
        return f"{loss.name} {loss.parameter}" if loss.robust else loss.name
    return getattr(scoring, "__qualname__", str(scoring))


def measure_of(model: Any, loss: Loss) -> tuple[str, float]:
    """The usual name of the loss, and the factor that turns the model's `train_score_` into that."""
    name = {"squared_error": "mean squared error", "log_loss": "log loss", "quantile": "pinball loss"}
    name["absolute_error"] = "mean absolute error"
    return name.get(loss.name, f"{loss.name} loss"), (2.0 if loss.kind == SQUARED else 1.0) / model._loss_factor(loss)


class Rounds:
    """`model` is the estimator as it was, which has the rounds `kept` if it is fitted and starts warm."""

    def __init__(self, model: Any, backend: Backend, loss: Loss, kept: int, wait: int | None) -> None:
        """With `wait`, it stops after so many rounds that do not improve, and keeps the best."""
        self.wait, self.stopped_early = wait, False
        self.merits: list[float] = []  # of the model as it came, and after each round
        self.model, self.backend, self.loss, self.kept = model, backend, loss, kept
        self.estimators: list[list[Any]] = model.estimators_.tolist() if kept else []
        self.rates: list[float] = model._rates[:kept] if kept else []
        self.curves: dict[str, list[float]] = {name: [] for name in CURVES}
        self.scorers: dict[str, Callable[[], float]] = {}
        self.validation: RawPredictions | None = None
        self.scoring_name = _name_of(model.scoring, loss)
        # Scores in another unit would not compare with the new ones, so the kept rounds then have NaN.
        comparable = kept and getattr(model, "_scoring_name", None) in (None, self.scoring_name)
        self.earlier_curves: dict[str, Array] = model._curves if comparable else {}

    def _descent(self, part: Training, table: BinnedTable, warm: bool) -> RawPredictions:
        margins = None
        if warm:
            margins = np.concatenate([*map(to_host, over_batches(self.backend, part.table, self.model._sum_steps))])
        return RawPredictions(self.backend, table, self.loss, self.units, part.values, part.weights, margins)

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

    def _start_booster(self, table: BinnedTable, training: Training, rows: int, splits: bool) -> None:
        model, sampling = self.model, Sampling(table.rows, 0, np.empty(0), False)
        directions = read_monotonic_cst(model.monotonic_cst, training.schema, training.classes)
        leaves = min(int(model.max_leaf_nodes or 0), rows + 1)
        rule = boosting_rule(model, self.loss, self.units, rows, training.total_weight, table.columns)
        if not splits:
            rule = rule._replace(min_samples_split=UNLIMITED)
        job = Job(table, self.descent.rows.gradients, sampling, rule, leaves > 0)
        job = job._replace(directions=directions, max_leaves=leaves, outputs=self.loss.outputs)
        columns = feature_count(float(model.colsample_bytree), table.columns)
        line_search = self.loss.kind == GAMMA and isinstance(model.n_estimators, str)
        pace = BoostParams(float(model.learning_rate), float(model.subsample), columns, line_search)
        self.booster = Booster(self.backend, job, self.descent, pace)

    def prepare(self, whole: Training, table: BinnedTable, judges: Judges, seed: int, splits: bool) -> None:
        """Rows that are held out stay in the table with no weight, so that all fits share its bins.

        Without `splits`, each tree is one leaf.
        """
        model, backend, training, validation, held = self.model, self.backend, whole, judges.given, judges.held
        if validation:
            bins = backend.bin(validation.table, threshold_edges(table))
        elif len(held):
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
        self._start_booster(table, training, table.rows - len(held), splits)
        if model.scoring != "loss" and (self.wait or validation):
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

    def _score_with(self, curve: str, score: Callable[[Any, Array], float], descent: RawPredictions, rows: Any) -> None:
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
                earlier = self.earlier_curves.get(name, [math.nan] * self.kept + scores[:1])
                curves[name] = np.concatenate([earlier[: self.kept + 1], scores[1:]])[: count + 1]
        model._scoring_name = self.scoring_name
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
        trees = [with_ordinal_subsets(tree, self.schema) for tree in grown.trees]
        self.estimators.append(
            [self.model._tree_estimator(tree, seed, self.schema, self.backend.name) for tree in trees]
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
        measure, factor = ("score", 1.0) if curve in self.scorers else measure_of(self.model, self.loss)
        with progress_bar() as bar:
            task = bar.add_task("Boosting", total=count)
            yield lambda: bar.update(
                task, advance=1, description=f"Boosting, {name} {measure} {factor * self.curves[curve][-1]:#.5g}"
            )

    def _tolerance(self, first_merit: float) -> float:
        """In the units of a merit."""
        tol = float(self.model.tol or 0)
        if self.judged in self.scorers:
            return tol
        most = tol * abs(first_merit) if tol == self.model._relative_tol and not self.loss.linked else math.inf
        return float(min(scaled(tol * self.units.event, -self.units.loss), most))

    def run(self, seeds: Iterable[int], count: int, monitor: Any) -> None:
        """Add rounds until there are `count`, or until the monitor or early stopping ends them."""
        pairs = pairwise(chain(islice(seeds, self.kept, count), [0]))  # each round's seed, and the next one's
        first = next(pairs, None)
        sample = self.booster.pace.sample(first[0] if first else 0)
        self.descent.move(sample=sample, scored=sample)
        if self.validation:
            self.validation.move()
        self.merits.append(self._judge())
        patience = Patience(self.wait, self._tolerance(self.merits[0])) if self.wait else None
        if patience:
            patience.has_run_out(self.kept, self.merits[0])
        with self._progress(count - self.kept) as advance:
            for seed, following in chain([first] if first else [], pairs):
                self._take(self.booster.grow_round(seed, following), seed)
                self.merits.append(self._judge())
                advance()
                done = len(self.estimators)
                ran_out = patience and patience.has_run_out(done, self.merits[-1])
                if (monitor and monitor(done - 1, self.preview(), {})) or ran_out:
                    self.stopped_early = True
                    break
        if patience:
            del self.estimators[patience.best :]
