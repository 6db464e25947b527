"""Where a fit's time goes, how much of it is serial, and how near its histograms come to the machine's limit."""

from functools import partial
from unittest import mock

import pytest
from programs import OURS, Model, arraytree
from stopwatch import watch
from tables import synthetic
from update_rate import update_rate
from workloads import BOOSTER, FOREST, describe

from arraytree.kernels.cpu.grower import CpuGrower

STAGES = {  # -> its kernels
    "bin edges": "pick_rows sort sort_bits count_distinct merge_values find_rare_values place_cuts",
    "bins": "bin_tile",
    "samples and gradients": "draw_blocks fill_blocks RootFilling GradientPass",
    "shared histograms": "build_histograms combine_histograms",
    "shared partitions": "partition_chunks join_chunks",
    "subtrees and scans": "evaluate_splits leaf_values grow_depth_first",
    "a team's trees": "TeamGrower",
    "finding leaves": "LeafPass",
    "assembling trees": "place_records breadth_first fill_tree",
}


@pytest.fixture(scope="module")
def table(rows):
    return synthetic(rows, 2, 0)[:2]


@pytest.mark.parametrize("model", [Model("tree", depth=10), FOREST, Model("forest", 20), BOOSTER], ids=describe)
def test_stages(record, table, model, mode, threads):
    model = model._replace(trees=mode.trees(model.trees))
    fits = [partial(arraytree(model, 2, count).fit, *table) for count in (threads, 1)]
    fits[0]()
    tries = [[watch(fit) for fit in fits] for _ in range(mode.tries(2))]
    timeline, alone = (min(own, key=lambda timeline: timeline.seconds) for own in zip(*tries, strict=True))
    by_name, work = timeline.seconds_by_name(), describe(model)
    record(f"{work}: the fit", OURS, timeline.seconds, "s")
    for stage, kernels in STAGES.items():
        if seconds := sum(by_name[name] for name in kernels.split()):
            record(f"{work}: {stage}", OURS, seconds / threads, "s a thread")
    record(f"{work}: no kernel runs", OURS, 100 * timeline.share_with(0), "%")
    if threads > 1:  # the Karp-Flatt metric: as if one thread worked for this share of the fit, and all for the rest
        serial = (threads * timeline.seconds / alone.seconds - 1) / (threads - 1)
        record(f"{work}: on one thread", OURS, 100 * max(serial, 0), "%")


def test_histogram_rate(record, table, mode):
    """On one thread. A stump that stays in the level loop sums just its root there, and adds to every column."""
    work, cells = "histogram updates a second, on one thread", table[0].size
    record(work, "the machine, in L1", update_rate(2_000, mode.tries(50)) / 1e6, "million")
    for name, model in ((OURS, Model("booster", 1, 1)), ("arraytree, two classes", Model("tree", depth=1))):
        estimator = arraytree(model, 2, 1).fit(*table)
        with mock.patch.object(CpuGrower, "grow", return_value=None):
            estimator.fit(*table)
            timelines = [watch(lambda own=estimator: own.fit(*table)) for _ in range(mode.tries(5))]
        record(work, name, cells / min(own.seconds_by_name()["build_histograms"] for own in timelines) / 1e6, "million")
