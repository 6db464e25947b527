"""Living in a process: Ctrl-C, other threads, forks, joblib, and the share of the machine."""

import gc
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import joblib
import numpy as np
import pandas as pd
import pytest
from cuda_emulator import stand_in
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from samples import BOOSTERS, EVERY, FORESTS, QUINLAN, TREES, mixed, model_bytes, numeric, small, target_for
from sklearn.model_selection import GridSearchCV

from arraytree import C45Classifier, DecisionTreeClassifier, RandomForestRegressor
from arraytree.kernels import jit, threads
from arraytree.kernels.cpu import prediction_cache, subtrees, team
from arraytree.machine import thread_count

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def assert_our_threads_end():
    for thread in threading.enumerate():
        if thread.name.startswith("arraytree"):
            thread.join(30)
            assert not thread.is_alive()


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_reaches_into_a_long_kernel_and_ends_the_threads(monkeypatch, n_jobs):
    X, y = np.arange(7_000.0)[:, None], np.arange(7_000) % 2  # one task of 7,000 levels
    model = DecisionTreeClassifier(max_bins=None, n_jobs=n_jobs).fit(X[:300], y[:300])
    before, grow, grown, once = model_bytes(model), subtrees.grow_depth_first, [], threading.Lock()

    stop = threads.new_stop()
    monkeypatch.setattr(threads, "new_stop", lambda: stop)

    def interrupted(*arguments):
        if once.acquire(blocking=False):
            press_ctrl_c()
        for _ in range(3_000):
            time.sleep(0 if stop[0] else 0.01)
        progress = grow(*arguments)
        grown.append(progress[1] - len(arguments[5].numbers))
        return progress

    monkeypatch.setattr(subtrees, "grow_depth_first", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert_our_threads_end()
    assert set(grown) == {0}
    assert model_bytes(model) == before
    monkeypatch.undo()
    assert model_bytes(model.fit(X[:300], y[:300])) == before


@pytest.mark.parametrize("long", [False, True])
def test_ctrl_c_ends_a_boosters_team(monkeypatch, tiny_blocks, long):
    """Between two tasks, or while another thread leads a long one."""
    X, y = numeric(2_000)
    model = small(BOOSTERS[1], 50, n_jobs=3)
    before, lead, tasks = model_bytes(model.fit(X, y)), team.lead, []

    def interrupted(*arguments):
        tasks.append(None)
        if len(tasks) == 20:
            press_ctrl_c()
        lead(*arguments)

    monkeypatch.setattr(team, "lead", interrupted)
    monkeypatch.setattr(prediction_cache, "LONG_PASS", 0 if long else 2**62)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert_our_threads_end()
    assert len(tasks) < 4 * 50
    assert model_bytes(model) == before
    assert model_bytes(model.fit(X, y)) == before


def test_ctrl_c_does_not_cut_the_import_of_cupy_short(monkeypatch):
    probe, finished = import_module("arraytree.kernels.cuda.probe"), threading.Event()

    def import_slowly(_):
        press_ctrl_c()
        time.sleep(0.2)
        finished.set()

    monkeypatch.setattr(probe, "import_module", import_slowly)
    with pytest.raises(KeyboardInterrupt):
        probe.count_cards.__wrapped__()
    assert finished.wait(30)


def test_ctrl_c_does_not_wait_for_the_compiler():
    heard, waited = threading.Event(), []

    class Slow(event.Listener):
        def on_start(self, _):
            press_ctrl_c()
            waited.append(heard.wait(30))

        def on_end(self, _):
            pass

    fresh = jit.kernel(eval("lambda x: x + 1"))  # not one of ours, so never cached
    with event.install_listener("numba:compile", Slow()), pytest.raises(KeyboardInterrupt):
        fresh(1)
    heard.set()
    assert (fresh(1), waited) == (2, [True])


@pytest.mark.parametrize("kind", [TREES[0], C45Classifier, FORESTS[1], BOOSTERS[2]])
@pytest.mark.parametrize("launches", [0, 2, 9])
def test_ctrl_c_gives_the_gpus_memory_back(card, monkeypatch, kind, launches):
    X, score = mixed(100)
    model = small(kind, device="cuda", **{"scoring": None, "early_stopping": True} if kind in BOOSTERS else {})
    get_function = stand_in.RawModule.get_function

    def interrupted(module, name):
        if name != "predict_tile" and len(card.amounts("launch")) >= launches:
            raise KeyboardInterrupt
        return get_function(module, name)

    monkeypatch.setattr(stand_in.RawModule, "get_function", interrupted)
    gc.disable()  # the memory must not wait for a collection
    try:
        with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps the traceback
            model.fit(X, target_for(kind, score))
        assert (card.peak > 0, card.reserved, kept.type) == (True, 0, KeyboardInterrupt)
    finally:
        gc.enable()


def fit_and_predict(kind):
    X, score = mixed(3_000)
    model = small(kind, n_jobs=3, max_depth=6, max_bins=255).fit(X, target_for(kind, score))
    return model_bytes(model), model.predict(pd.concat([X] * 4)).tobytes()


def test_fits_from_several_threads_at_once():
    expected = list(map(fit_and_predict, EVERY))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(fit_and_predict, EVERY * 2)) == expected * 2


@pytest.mark.parametrize("kind", [TREES[0], QUINLAN[1], FORESTS[1], BOOSTERS[1]])
def test_one_model_predicts_on_several_threads_at_once(kind):
    X, score = mixed(5_000)
    first, second = (small(kind, n_jobs=2, max_bins=255).fit(X, target_for(kind, score)) for _ in range(2))
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: first.predict(X).tobytes(), range(12))) == {second.predict(X).tobytes()}


@needs_fork
def test_fits_after_a_fork_made_while_another_thread_compiles():
    kinds, locked = [FORESTS[0], BOOSTERS[1], C45Classifier], threading.Event()
    expected = list(map(fit_and_predict, kinds))

    def compile_slowly():
        with global_compiler_lock:
            locked.set()
            time.sleep(0.3)

    threading.Thread(target=compile_slowly).start()
    locked.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compile_something).get(60) == 2
        assert pool.map_async(fit_and_predict, kinds).get(60) == expected


def compile_something():
    return jit.kernel(eval("lambda x: x + 1"))(1)


def test_a_fit_on_a_thread_that_outlives_the_main_one():
    code = """
import threading, numpy, arraytree
def fit():
    threading.main_thread().join()
    X = numpy.arange(50_000.0)[:, None] % 7
    print(arraytree.RandomForestRegressor(4, n_jobs=2).fit(X, X[:, 0]).predict([[3]]))
threading.Thread(target=fit).start()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.stdout == "[3.]\n", done.stderr


def test_a_search_in_joblibs_workers_scores_as_one_outside_and_keeps_to_their_share():
    X, y = numeric(2_000)
    search = GridSearchCV(small(RandomForestRegressor), {"max_depth": [2, 5]}, cv=2)
    alone = search.fit(X, y).cv_results_["mean_test_score"].tolist()
    for backend in ("threading", "loky"):
        with joblib.parallel_config(backend):
            assert search.set_params(n_jobs=2).fit(X, y).cv_results_["mean_test_score"].tolist() == alone
    [share] = joblib.Parallel(2)([joblib.delayed(thread_count)(None)])
    assert share == max(1, thread_count(None) // 2) or "NUMBA_NUM_THREADS" in os.environ


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_the_default_threads_follow_a_change_of_affinity():
    allowed, before = os.sched_getaffinity(0), thread_count(None)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert thread_count(None) == before


def test_the_default_threads_keep_to_a_containers_cores(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(999), raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 5)  # it reads the quota
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, 7)] == [5, 5, 4, 7]


def run_python(code, **variables):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_numba_disable_jit_leaves_our_kernels_compiled_and_the_users_own_not():
    code = """
import numba, arraytree
from arraytree.kernels import jit, threads
print(jit.kernel(eval("lambda x: max(x, 1) + 1"))(1), type(numba.njit(lambda: 0)).__name__)
print(arraytree.DecisionTreeClassifier().fit([[0], [1]], [3, 4]).predict([[1]])[0])
"""
    assert run_python(code, NUMBA_DISABLE_JIT="1").split() == ["2", "function", "4"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_the_memory_checks_know_the_limit_on_address_space():
    code = """
import resource, numpy, psutil
from arraytree import RandomForestClassifier
X, y = numpy.broadcast_to(numpy.float32(0), (1_000_000, 500)), numpy.arange(1_000_000) % 2
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 600_000_000, resource.RLIM_INFINITY))
try:
    RandomForestClassifier(n_jobs=1).fit(X, y)
except MemoryError as error:
    print(error)
"""
    assert re.search(r"need 1.0 GB, but 0.\d GB is free; use fewer rows", run_python(code))
