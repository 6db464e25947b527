"""Options, and the closing table that sets each figure beside its peers' from the same run."""

import time
import timeit
from collections import defaultdict

import pytest

from arraytree.machine import thread_count

FIGURES = defaultdict(dict)  # work -> program -> (amount, unit, score)
REPEAT_SECONDS = 30  # a call is repeated up to `rounds` times, while that takes no longer than this


def pytest_addoption(parser):
    parser.addoption(
        "--rows", type=int, default=1_000_000, help="rows of the synthetic table; a GPU gets 10 and 50 times as many"
    )
    parser.addoption("--threads", type=int, default=thread_count(None), help="threads for every program")


@pytest.fixture(scope="session")
def rows(request):
    return request.config.getoption("--rows")


@pytest.fixture(scope="session")
def threads(request):
    return request.config.getoption("--threads")


@pytest.fixture
def record():
    def record(work, program, amount, unit, score=None):
        FIGURES[work][program] = amount, unit, score

    return record


@pytest.fixture
def record_least(record):
    """For a second, short figure of a test that `timed` has had."""
    return lambda work, program, call: record(work, program, min(timeit.repeat(call, number=1, repeat=5)), "s")


@pytest.fixture
def timed(benchmark, record):
    """Records the least time of a call, and what `score` says of its result."""

    def timed(work, program, call, score=lambda _: None, rounds=3):
        benchmark.group, started = work, time.perf_counter()
        result = call()
        first = time.perf_counter() - started
        more = min(rounds - 1, int(REPEAT_SECONDS / first))
        if more:
            benchmark.pedantic(call, rounds=more)
        record(work, program, min(first, benchmark.stats["min"]) if more else first, "s", score(result))

    return timed


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write("\n| work | program | figure | over arraytree's | score |\n|---|---|---:|---:|---:|")
    for work, programs in FIGURES.items():
        ours = programs.get("arraytree", [float("nan")])[0]
        for program, (amount, unit, score) in programs.items():
            shown = "" if score is None else f"{score:.4f}"
            write(f"| {work} | {program} | {amount:.3g} {unit} | {amount / ours:.2f} | {shown} |")
