"""Fit and predict times, scores and memory beside the peers', for each workload. Nothing asserts a time."""

import functools

import joblib
import pytest
from contest import compete
from entrant import Entrant
from workloads import File, describe


@pytest.fixture(scope="module")
def hand_over(mode, tmp_path_factory):
    """Puts a table in the file that the programs read, once for all its workloads."""
    file = tmp_path_factory.mktemp("throughput") / "table"

    @functools.lru_cache(1)
    def hand_over(table):
        split, classes, name = table.load(mode.rows, mode.most_real_rows)
        file.unlink(missing_ok=True)  # a new file, in case the old one is still mapped
        joblib.dump(split, file)
        return file, classes, name, {"rows": len(split.y), "test_rows": len(split.y_test)}

    yield hand_over
    for leftover in file.parent.iterdir():
        leftover.unlink()


@pytest.fixture(scope="module")
def outcome(request, hand_over, journal, mode, threads):
    """A workload's figures by program. Its first test runs all the chosen programs, since they take turns."""
    chosen = [item.callspec.params for item in request.session.items if "workload" in item.fixturenames]

    @functools.cache
    def outcome(workload):
        file, classes, table_name, sizes = hand_over(workload.table)
        title = f"{describe(workload.model)}; {table_name}"
        rows = journal.entry("workloads", workload.name, title=title, headline=workload.headline, **sizes)
        for name in (own["program"] for own in chosen if own["workload"] == workload):
            rows[name] = {"skipped": "left out for its time; --slow-peers runs it"} if name in workload.too_slow else {}
        entrants = {name: Entrant(name, workload.model, classes, threads, file) for name in rows if not rows[name]}
        compete(entrants, rows, mode, workload.serving, journal.save)
        return rows

    return outcome


def test_fit(outcome, workload, program):
    if isinstance(workload.table, File) and not workload.table.path.exists():
        pytest.skip(f"{workload.table.path.stem} has its own terms of use and is not part of the project")
    row = outcome(workload)[program]
    if "skipped" in row:
        pytest.skip(f"{program}: {row['skipped']}")
    if "failed" in row:
        pytest.fail(row["failed"], pytrace=False)
    assert row["fit_seconds"]
