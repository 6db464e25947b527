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


def test_an_added_item_runs_beside_the_one_that_added_it():
    crew, both, done = threads.PoolRun(2, None), threading.Barrier(2, timeout=30), []

    def work(item):
        if item == "first":
            crew.add("added")
        both.wait()
        done.append(item)
        return item

    assert (crew.run(work, ["first"]), sorted(done)) == (["first"], ["added", "first"])


def test_an_added_items_error_reaches_the_caller():
    crew = threads.PoolRun(2, threads.new_stop())
    with pytest.raises(ZeroDivisionError):
        crew.run(lambda item: crew.add(0) if item else 1 / item, [1])


@pytest.mark.parametrize("count", [1, 2, 7, 128])
@pytest.mark.parametrize(("least", "most"), [(0, 10**6), (1, 1), (3, 50), (40, 10**6)])
def test_tapered_slices_hold_every_place_once(count, least, most):
    for length in (1, 2, 5, 99, 1_000, 12_345):
        parts = [range(length)[part] for part in threads.tapered(length, count, least, most)]
        assert [place for part in parts for place in part] == list(range(length))
        assert 0 < min(map(len, parts)) <= max(map(len, parts)) <= most
