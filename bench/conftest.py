"""The fixtures that time and record, and the hooks that choose the suites and write the report."""

import gc
import shlex
import time
import timeit

import options
import pytest
import report
from modes import SUITES
from results import Journal

from arraytree.machine import thread_count

PLAN, JOURNAL = pytest.StashKey(), pytest.StashKey()


def pytest_addoption(parser):
    options.declare(parser)


def pytest_configure(config):
    command = shlex.join(["pytest", *map(str, config.invocation_params.args)])
    try:
        config.stash[PLAN] = plan = options.plan(config.option)
        config.stash[JOURNAL] = Journal(plan.folder, command, plan.threads, thread_count(None), plan.cards)
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_generate_tests(metafunc):
    if "workload" in metafunc.fixturenames:
        pairs = [(own, program) for own in metafunc.config.stash[PLAN].workloads for program in own.programs]
        metafunc.parametrize(("workload", "program"), pairs, ids=[f"{own.name}: {program}" for own, program in pairs])


def suite_of(node):
    return node.path.stem.removeprefix("test_")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    chosen = config.stash[PLAN].mode.suites
    config.hook.pytest_deselected(items=[item for item in items if suite_of(item) not in chosen])
    items[:] = [item for suite in SUITES if suite in chosen for item in items if suite_of(item) == suite]


@pytest.fixture(scope="session")
def plan(request):
    return request.config.stash[PLAN]


@pytest.fixture(scope="session")
def journal(request):
    return request.config.stash[JOURNAL]


@pytest.fixture(scope="session")
def mode(plan):
    return plan.mode


@pytest.fixture(scope="session")
def rows(mode):
    return mode.rows


@pytest.fixture(scope="session")
def threads(plan):
    return plan.threads


@pytest.fixture
def record(request, journal):
    """Puts a figure in the results, under the test's suite. Those of one work are set against arraytree's."""

    def record(work, program, amount, unit, score=None):
        figure = {"amount": float(amount), "unit": unit, "score": None if score is None else float(score)}
        journal.entry("figures", work, suite=suite_of(request.node))[program] = figure
        journal.save()

    return record


@pytest.fixture
def record_least(record, mode):
    """For a second, short figure of a test that `timed` has had."""

    def record_least(work, program, call):
        record(work, program, min(timeit.repeat(call, number=1, repeat=mode.tries(5))), "s")

    return record_least


@pytest.fixture
def timed(record, mode):
    """Records the least time of up to `rounds` calls, and what `score` says of the result."""

    def timed(work, program, call, score=lambda _: None, rounds=3):
        started = time.perf_counter()
        result = call()
        seconds = [time.perf_counter() - started]
        seconds += timeit.repeat(call, gc.enable, number=1, repeat=min(rounds - 1, int(3 * mode.seconds / seconds[0])))
        record(work, program, min(seconds), "s", score(result))

    return timed


def pytest_terminal_summary(terminalreporter, config):
    journal = config.stash[JOURNAL]
    if journal.changed:
        if not config.stash[PLAN].mode.tiny:
            terminalreporter.write_line("\n" + report.markdown(journal.of_this_run()))
        terminalreporter.write_line(report.write(journal.results, journal.file.parent))
