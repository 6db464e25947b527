"""One program at one workload: its warm-up, fits, predictions and scores, each measured where it runs."""

import contextlib
import os
import pickle
import time
import timeit
from importlib.util import find_spec
from unittest import mock

import joblib
import memory
import numpy as np
from programs import PROGRAMS, Unavailable
from threadpoolctl import ThreadpoolController

# Enough to load the code for large nodes, and so little that the slowest peer takes a few seconds.
WARM_UP_COLUMNS, WARM_UP_CELLS = 28, 3_100_000
TUNING_CELLS = 30_000_000
WARM_UP_PREDICTIONS, ONE_ROW_CALLS = 20_000, 100


class Entrant:
    """`table_file` holds a `tables.Split`. It is read for each fit, so a waiting process does not hold it."""

    def __init__(self, name, model, classes, threads, table_file):
        self.program, self.model, self.classes, self.table_file = PROGRAMS[name], model, classes, table_file
        self.threads = 1 if self.program.one_thread else threads
        self.fitted, self.pools, self.tuned = None, None, {}

    def warm_up(self):
        """The seconds to import, to compile or load kernels, and to fit and predict a corner of the table."""
        if not self.program.ours and find_spec(self.program.module) is None:
            raise Unavailable(f"{self.program.module} is not installed")
        X, y, X_test, self.y_test = joblib.load(self.table_file, mmap_mode="r")
        self.X_test = self._readable(X_test)
        X, y = self._first_rows(X[:, :WARM_UP_COLUMNS] if isinstance(X, np.ndarray) else X, y, WARM_UP_CELLS)
        try:
            started = time.perf_counter()
            estimator = self._make(self.model._replace(trees=min(self.model.trees, 2)))
            self.pools = ThreadpoolController()
            with self._limited(self.threads):
                estimator.fit(X, y, **self.program.fit_options(X))
                self.program.predictor(estimator, self.threads)(X[:WARM_UP_PREDICTIONS])
            seconds = time.perf_counter() - started
        except Exception as error:
            if self.program.gpu and not self.program.ours:  # each says in its own way that its build has no GPU code
                raise Unavailable(str(error).strip().partition("\n")[0]) from None
            raise
        self.program.require_no_fallback(estimator)
        return seconds

    def tune(self):
        """The settings that the program itself finds fastest for this table, which the fits then use."""
        if self.program.tune:
            X, y = self._first_rows(*joblib.load(self.table_file, mmap_mode="r")[:2], TUNING_CELLS)
            with self._limited(self.threads):
                self.tuned = self.program.tune(self._make(self.model), X, y)
        return self.tuned

    def fit(self):
        """The seconds from raw values to a model, and the peak bytes beyond the input."""
        self.fitted = None
        X, y = joblib.load(self.table_file)[:2]
        X = self.program.readable(X, self.model)
        estimator, options = self._make(self.model), self.program.fit_options(X)
        with self._limited(self.threads):
            before, started = memory.start_peak(), time.perf_counter()
            estimator.fit(X, y, **options)
            seconds, peak = time.perf_counter() - started, before and max(0, memory.peak() - before)
        self.program.require_no_fallback(estimator)
        self.fitted = estimator
        return seconds, peak

    def predict(self):
        return self._least_predict(self.X_test, self.threads, 1)

    def predict_one_row(self):
        """On one thread, since more cost the peers more than they give."""
        return self._least_predict(self.X_test[:1], 1, ONE_ROW_CALLS)

    def scores(self):
        """On the held-out rows. With many classes, AUC is the mean of each against the rest."""
        from sklearn.metrics import log_loss, r2_score, roc_auc_score

        y = np.array(self.y_test)
        if not self.classes:
            return {"R2": float(r2_score(y, self.fitted.predict(self.X_test)))}
        probabilities = np.asarray(self.fitted.predict_proba(self.X_test), float)
        scored = [1] if self.classes == 2 else np.unique(y)
        scores = {
            "AUC": np.mean([roc_auc_score(y == label, probabilities[:, label]) for label in scored]),
            "accuracy": np.mean(probabilities.argmax(axis=1) == y),
        }
        if self.model.kind == "booster":
            scores["log loss"] = log_loss(
                y, probabilities / probabilities.sum(axis=1, keepdims=True), labels=range(self.classes)
            )
        return {name: float(score) for name, score in scores.items()}

    def file_bytes(self):
        """Of our model file, or a peer's pickle."""
        if not self.program.ours:
            return len(pickle.dumps(self.fitted))
        self.fitted.save(file := self.table_file.with_name("model"))
        return file.stat().st_size

    def tree_bytes(self):
        """Of our trees in memory."""
        return sum(tree.nbytes for tree in self.fitted._trees())

    def _make(self, model):
        return self.program.make(model, self.classes, self.threads, **self.tuned)

    def _first_rows(self, X, y, cells):
        X = X[: max(cells // X.shape[1], 1_000)]
        y = np.array(y[: X.shape[0]])
        # XGBoost refuses a gap among the classes.
        return self._readable(X), np.unique(y, return_inverse=True)[1] if self.classes else y

    def _readable(self, mapped):
        return self.program.readable(np.array(mapped) if isinstance(mapped, np.ndarray) else mapped.copy(), self.model)

    def _least_predict(self, X, threads, calls):
        predict = self.program.predictor(self.fitted, threads)
        with self._limited(threads):
            return min(timeit.repeat(lambda: predict(X), number=1, repeat=calls))

    @contextlib.contextmanager
    def _limited(self, threads):
        """Without the variable, scikit-learn's booster would keep to the physical cores."""
        with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(threads)), self.pools.limit(limits=threads):
            yield
