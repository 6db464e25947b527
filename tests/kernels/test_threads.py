import threading

import pytest

from arraytree.kernels import threads


def test_items_run_side_by_side_and_return_in_order():
    all_started = threading.Barrier(3, timeout=30)
    assert threads.run(lambda item: (all_started.wait(), item)[1], "abc", 3) == list("abc")


def test_an_error_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda item: 1 / item, range(-50, 50), 4)


def test_with_a_stop_no_item_runs_on_the_callers_thread():
    assert threading.get_ident() not in threads.run(lambda _: threading.get_ident(), range(9), 1, threads.new_stop())
