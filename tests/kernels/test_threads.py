import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from samples import model_bytes, numeric, small

from arraytree import RandomForestRegressor
from arraytree.kernels import threads


def fit_bytes(_=None):
    return model_bytes(small(RandomForestRegressor, n_jobs=3, max_depth=6).fit(*numeric(20_000)))


def test_items_run_side_by_side_and_return_in_order():
    all_started = threading.Barrier(3, timeout=30)
    assert threads.run(lambda item: (all_started.wait(), item)[1], "abc", 3) == list("abc")


def test_an_error_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda item: 1 / item, range(-50, 50), 4)


def test_fits_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_bytes, range(4))) == [fit_bytes()] * 4


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system has no fork")
def test_a_fit_after_a_fork():
    expected = fit_bytes()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_bytes).get(60) == expected
