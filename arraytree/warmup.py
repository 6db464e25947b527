"""Compiling kernels ahead of their use, by doing the common jobs on small tables."""

import signal
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from joblib.externals.loky import ProcessPoolExecutor
from scipy import sparse
from sklearn.base import clone

from . import public
from .kernels import kernel_cache
from .kernels.builds import FAMILIES, usable_builds
from .kernels.jit import compile_kernel, kernels_in_use
from .kernels.objectives import REGRESSION_LOSSES

SHORT_ROWS = 600  # single trees get a bin for each value
LONG_ROWS = 120_000  # threads share a node, rare values are sought, and each kind of model predicts in its fastest way
EXPLAINED_ROWS = QUERY_ROWS = 20
MANY_CATEGORIES = 300  # they need two-byte bins

# Each kind's classifiers and regressors. Sparse tables are a kind of their own, since few programs have both.
KINDS: dict[str, list[Any]] = {
    "forest": [
        public.RandomForestClassifier(2, max_depth=12, oob_score=True),
        public.RandomForestRegressor(2, max_depth=12, oob_score=True),
    ],
    "boosting": [
        public.GradientBoostingClassifier(n_estimators=12, early_stopping=True, grow_policy="mixed"),
        public.HistGradientBoostingClassifier(max_iter=2, early_stopping=True, scoring="accuracy"),
        public.GradientBoostingClassifier(n_estimators=2, loss="exponential"),
        *(public.GradientBoostingRegressor(n_estimators=12, loss=loss) for loss in REGRESSION_LOSSES),
    ],
    "tree": [
        public.DecisionTreeClassifier(max_depth=12),
        public.DecisionTreeRegressor(max_depth=12),
        public.DecisionTreeClassifier(max_leaf_nodes=8, ccp_alpha="cv", cv=2),
    ],
    "extra-trees": [public.ExtraTreesClassifier(2, max_depth=12), public.ExtraTreesRegressor(2, max_depth=12)],
    "id3": [public.ID3Classifier(max_bins=1_000, max_depth=3)],
    "c45": [public.C45Classifier(max_bins=1_000, max_depth=6)],
    "criteria": [
        public.DecisionTreeRegressor(max_depth=4, criterion="poisson"),
        public.DecisionTreeRegressor(max_depth=4, criterion="absolute_error"),
    ],
    "multi-output": [
        public.RandomForestClassifier(2, max_depth=6),
        public.RandomForestRegressor(2, max_depth=6),
        public.GradientBoostingRegressor(n_estimators=12, grow_policy="mixed"),
    ],
    "ranker": [public.GradientBoostingRanker(n_estimators=12, early_stopping=True, grow_policy="mixed")],
    "quantile-forest": [public.RandomForestQuantileRegressor(2, max_depth=6)],
    "sparse": [
        public.RandomForestClassifier(2, max_depth=12),
        public.RandomForestRegressor(2, max_depth=12),
        public.DecisionTreeClassifier(max_depth=6, max_bins=255),
        public.DecisionTreeRegressor(max_depth=6, max_bins=255),
        public.GradientBoostingClassifier(n_estimators=12, early_stopping=True, grow_policy="mixed"),
        public.GradientBoostingRegressor(n_estimators=12),
    ],
}


def _tables(rng: np.random.Generator, is_sparse: bool) -> Iterator[tuple[Any, np.ndarray]]:
    """Each with a target. Between them they have each type of value, of bin and of row."""
    for rows, copies, columns in ((SHORT_ROWS, 2, 12), (SHORT_ROWS, 2, 4), (LONG_ROWS, 1, 4)):
        X = rng.standard_normal((rows, columns)).repeat(copies, axis=0)
        y = np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 4)
        if is_sparse:
            stored = sparse.csr_array(np.where(X > 1, X, 0))
            yield from ((stored.astype(np.float32).ceil(), y), (stored, y))
            continue
        X[::9, 1] = np.nan
        frame = pa.table({"category": (np.arange(len(y)) // copies % MANY_CATEGORIES).astype(str)})
        for column, values in enumerate(X.T):
            frame = frame.append_column(str(column), [values])
        yield from ((X.round(1), y), (X.astype(np.float32), y), (frame, y))
        yield ds.dataset(frame.drop_columns("category")), y  # as the command line reads a file


def _targets(kind: str, model: Any, y: np.ndarray) -> list[np.ndarray]:
    """Two for the model: binary and multiclass, if it is a classifier."""
    grades = np.digitize(y, [0.5, 2])
    targets = [y > 1, grades] if hasattr(model, "predict_proba") else [grades if kind == "ranker" else y] * 2
    return [np.column_stack([own, own[::-1]]) for own in targets] if kind == "multi-output" else targets


def _do_further_jobs(kind: str, model: Any, X: np.ndarray, y: np.ndarray) -> None:
    """Use the options and functions whose kernels a plain fit on `_tables` does not compile."""
    if kind == "boosting":
        model.fit(X, y, eval_set=[(X, y)])
    if kind == "forest":
        public.oob_permutation_importance(model.fit(X, y), X, y)
    if kind in ("boosting", "forest", "tree", "extra-trees"):
        clone(model).set_params(monotonic_cst=[1] * X.shape[1]).fit(X, y)
    if kind == "id3":
        few_categories = pa.table({"category": (X[:, 0] > 0).astype(str)})
        for weights in (None, np.abs(X[:, 0])):
            model.fit(few_categories, y, weights).predict(few_categories)
        public.split_scores(X, y)


def do_job(kind: str, number: int) -> set[tuple[str, Any]]:
    """Use one of the kind's models. Returns the kernels that this process has needed."""
    model, rng = KINDS[kind][number], np.random.default_rng(0)
    model.set_params(device="cpu", n_jobs=2, random_state=0)
    for X, y in _tables(rng, kind == "sparse"):
        few = X.head(EXPLAINED_ROWS) if isinstance(X, ds.Dataset) else X[:EXPLAINED_ROWS]
        queries = {"qid": np.arange(len(y)) // QUERY_ROWS} if kind == "ranker" else {}
        for target, weights in zip(_targets(kind, model, y), (None, rng.random(len(y)) + 0.5), strict=True):
            if getattr(model, "loss", None) == "exponential":
                target = y > 1
            model.fit(X, target, weights, **queries).predict(X)
            model.predict(few)
            if kind != "quantile-forest":
                public.shap_values(model, few)
                public.shap_interaction_values(model, few)
            getattr(model, "feature_importances_", None)
            if kind == "tree":
                model.decision_path(few)
                model.get_depth()
    X, y = next(_tables(rng, is_sparse=False))
    _do_further_jobs(kind, model, X, _targets(kind, model, y)[0])
    return kernels_in_use()


def _keep_quiet() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and ends this process
    kernel_cache.said = True
    warnings.simplefilter("ignore")


def _in_processes(
    function: Callable[..., Any], calls: Sequence[tuple[Any, ...]], processes: int, family: str | None
) -> Iterator[tuple[Any, Any]]:
    """Each call and its result, as it ends. The processes compile for a family of processors, or for this one."""
    settings = {"NUMBA_CPU_NAME": family, "NUMBA_CPU_FEATURES": ""} if family else {}
    pool = ProcessPoolExecutor(min(processes, len(calls)), initializer=_keep_quiet, env=settings)
    waiting, running = iter(calls), dict[Future[Any], Any]()
    # Compiling takes memory, so the pool may replace a process between calls. No work is lost by that.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    try:
        while True:  # no call waits in the pool, which could not then be shut down cleanly at Ctrl-C
            running |= {pool.submit(function, *call): call for call in islice(waiting, processes - len(running))}
            if not running:
                return
            done = next(as_completed(running))
            yield running.pop(done), done.result()
    finally:
        pool.shutdown(kill_workers=True)


def warm_up(kinds: Sequence[str], portable: bool, processes: int) -> Iterator[str]:
    """Yields a line as each part is done. `portable` kernels are for every family of processors."""
    *newer, oldest = FAMILIES if portable else [None]
    if portable and oldest not in [build.processor for build in usable_builds()]:
        raise ValueError(f"portable kernels need a processor with the instructions of {oldest}; leave out --portable")
    # Neighbours are of different kinds, or one would only wait for the kernels that the other is compiling.
    jobs = sorted(((kind, number) for kind in kinds for number in range(len(KINDS[kind]))), key=itemgetter(1))
    needed: set[tuple[str, Any]] = set()
    left = Counter(kind for kind, _ in jobs)
    for (kind, _), kernels in _in_processes(do_job, jobs, processes, oldest):
        needed |= kernels
        left[kind] -= 1
        if not left[kind]:
            yield kind
    for family in newer:
        list(_in_processes(compile_kernel, list(needed), processes, family))
        yield f"the same for {family}"
