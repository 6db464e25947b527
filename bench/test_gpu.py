"""Times on a GPU, from a table in host memory with binning included, beside this machine's CPU."""

import functools

import pytest
import tables
from programs import OURS
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from arraytree import DecisionTreeClassifier, GradientBoostingClassifier, RandomForestClassifier

ON_CPU = "arraytree on the CPU"
TREE = DecisionTreeClassifier(max_depth=10)
FOREST = RandomForestClassifier(100, max_depth=16, random_state=0)
synthetic = functools.lru_cache(1)(tables.synthetic)


@pytest.fixture(autouse=True)
def card(plan):
    if not plan.cards:
        pytest.skip("no GPU is in use")


@pytest.fixture(scope="module")
def fitted():
    return {}


@pytest.fixture
def time_fit(timed, mode, threads):
    def time_fit(work, program, model, rows, rounds):
        split = synthetic(rows, 2)
        model = clone(model).set_params(device="cuda" if program == OURS else "cpu", n_jobs=threads)
        few = {}
        if hasattr(model, "n_estimators"):
            model.set_params(n_estimators=mode.trees(model.n_estimators))
            few = {"n_estimators": 2}
        clone(model).set_params(**few).fit(split.X[:110_000], split.y[:110_000])  # compiles

        def score(model):
            return roc_auc_score(split.y_test, model.predict_proba(split.X_test)[:, 1])

        timed(f"GPU: {work}, {rows:,} rows", program, lambda: model.fit(split.X, split.y), score, rounds)
        return model

    return time_fit


@pytest.mark.parametrize("program", [OURS, ON_CPU])
@pytest.mark.parametrize(("work", "model"), [("one tree, depth 10", TREE), ("100 trees, depth 16", FOREST)])
def test_fit(time_fit, fitted, work, model, program, rows):
    fitted[program] = time_fit(work, program, model, 10 * rows, 3 if program == OURS else 1)


def test_predict_on_the_device(timed, fitted, rows):
    import cupy

    X = cupy.asarray(synthetic(10 * rows, 2).X)

    def predict():
        fitted[OURS].predict(X)
        cupy.cuda.Device().synchronize()

    timed(f"GPU: predict {len(X):,} rows on the device", OURS, predict, rounds=5)


def test_boosting(time_fit, rows):
    model = GradientBoostingClassifier(n_estimators=500, max_depth=10, random_state=0)
    time_fit("boosting, 500 rounds, depth 10", OURS, model, 10 * rows, 1)


def test_five_times_the_rows(time_fit, record, rows):
    import cupy

    pool, peak = cupy.get_default_memory_pool(), 0

    def allocate(size):
        nonlocal peak
        memory = pool.malloc(size)
        peak = max(peak, pool.total_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        time_fit("100 trees, depth 16", OURS, FOREST, 50 * rows, 1)
    record(f"GPU: peak device memory, {50 * rows:,} rows", OURS, peak / 1e9, "GB")
