"""A pytest plugin for `make test-sklearn`: the installed scikit-learn's tests, with our classes in place of its own.

failures.toml lists the tests that fail. Any other failure fails the run, and so do fewer than LEAST_PASSED passes.
"""

import tomllib
from collections import Counter
from pathlib import Path

import pytest
from sklearn import ensemble, tree

import arraytree

LEAST_PASSED = 1_100
# A test's name, after its file's, gives how many of its cases may fail and why.
FAILURES = {
    f"{file}::{test}": (cases, f"{kind}: {reason}")
    for kind, files in tomllib.loads(Path(__file__).with_name("failures.toml").read_text()).items()
    for file, tests in files.items()
    for test, (cases, reason) in tests.items()
}
FILES = {"test_tree": "tree", "test_monotonic_tree": "monotonic", "test_forest": "forest"}

for package in (tree, ensemble):
    for name in set(package.__all__) & set(arraytree.__all__):
        if isinstance(getattr(package, name), type):
            setattr(package, name, getattr(arraytree, name))

failed = Counter()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    file = FILES.get(item.path.stem, "hist" if "_hist_gradient_boosting" in item.path.parts else "boosting")
    if report.failed and (test := f"{file}::{item.originalname}") in FAILURES:
        failed[test] += 1
        if failed[test] <= FAILURES[test][0]:
            report.outcome, report.wasxfail = "skipped", FAILURES[test][1]
    return report


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if not hasattr(session.config, "workerinput") and len(reporter.stats.get("passed", ())) < LEAST_PASSED:
        reporter.write_line(f"\nFewer than {LEAST_PASSED:,} tests passed")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
