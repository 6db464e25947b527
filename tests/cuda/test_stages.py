"""Each call of the contract gives the CPU's bytes."""

import numpy as np
import pytest
from samples import numeric

from arraytree.data.edges import find_edges
from arraytree.data.schema import Schema
from arraytree.data.tables import Matrix
from arraytree.devices import choose_backend, cpu_backend
from arraytree.kernels.arrays import to_host
from arraytree.kernels.contract import LEAF, Edges, Job, Sampling, SplitParams, Targets
from arraytree.kernels.cuda.source import Variant, source_of
from arraytree.kernels.rules.impurity import Impurity

PARAMS = SplitParams(False, False, 4, 9, 2, 1, 0.0, 0.0, 0)
SEEDS = np.array([3, 2**31 - 2])


@pytest.fixture
def backends(device):
    return choose_backend(device, 2, None, True), cpu_backend(1)


def table_and_edges(rows, max_bins, order="C"):
    X, score = numeric(rows, 4)
    X[::11, 1] = np.nan
    table = Matrix(np.asarray(X, order=order))
    return table, find_edges(cpu_backend(1), table, Schema(None, ["number"] * 4), max_bins, None), score


@pytest.mark.parametrize("max_bins", [2, 255, 300])
@pytest.mark.parametrize("order", "CF")
def test_binning(backends, max_bins, order):
    table, edges, _ = table_and_edges(700, max_bins, order)
    ours, reference = (backend.bin(table, edges) for backend in backends)
    assert (ours.by_row.dtype, ours.incomplete) == (reference.by_row.dtype, [1])
    for name in ("by_row", "lowest", "highest", "offsets"):
        assert to_host(getattr(ours, name)).tobytes() == getattr(reference, name).tobytes()


def test_rare_values(gpu):
    X = np.round(numeric(500, 3)[0] * 4)
    X[::7] = np.nan
    bounds = np.array([[-5.0, 6], [-99, 99], [np.inf, -np.inf]])
    known = Edges(np.array([-1.0, 0, 2]), np.array([0, 0, 3, 3]), np.empty(0, np.uint8))
    found = choose_backend("cuda", 1, None, True).rare_values(gpu.cupy.asarray(X), bounds, known)
    a, b, c = (column[~np.isnan(column)] for column in X.T)
    expected = [a[(a < -5) | (a > 6)], b[~np.isin(b, [-1, 0, 2])], c]
    assert [sorted(values) for values in found] == [sorted(values) for values in expected]


@pytest.mark.parametrize(("rows", "draws", "block"), [(1, 1, 8), (300, 300, 64), (300, 5, 33), (1_000, 3_000, 700)])
@pytest.mark.parametrize("weighted", [False, True])
def test_sampling(backends, rows, draws, block, weighted):
    weights = 10 ** np.random.default_rng(0).uniform(-11, 0, rows * weighted)
    ours, reference = (b.draw_counts(Sampling(rows, draws, weights, False, block), SEEDS) for b in backends)
    assert to_host(ours).tobytes() == reference.tobytes()
    assert reference.sum(axis=1).tolist() == [draws, draws]


def growers(backends, classes, real_weights, rows):
    table, edges, score = table_and_edges(rows, 30)
    values = np.digitize(score, [0, 1]).astype(np.int32) if classes else score
    weights = np.random.default_rng(0).random(rows) if real_weights else np.empty(0, np.uint32)
    rest = (
        Targets(values, weights, 3 if classes else 1),
        Sampling(rows, 0, np.empty(0), False, 100),
        PARAMS,
        Impurity(),
        None,
        2**20,
    )
    return [backend.grower(Job(backend.bin(table, edges), *rest)) for backend in backends]


def histograms_of(grower, frontier):
    if hasattr(grower, "level"):
        nodes = to_host(frontier.nodes).view(source_of("plan_level", Variant()).dtype("OpenNode"))
        cells, places = grower.level.cells.reshape(-1, grower.own.shape.size), nodes["histogram"]
    else:
        cells, places = grower.pool.cells.reshape(-1, grower.pool.size), frontier.nodes["histogram"]
    return [to_host(cells)[place].tobytes() for place in places if place >= 0]


def splits_of(nodes):
    splits = nodes.records["feature"] != LEAF
    records = nodes.records[splits][["feature", "rows", "size", "lower_bin", "upper_bin", "missing_left"]]
    return nodes.numbers.tolist(), nodes.gains.tolist(), splits.tolist(), records.tolist()


def leaves_of(parts):
    """By their numbers: the rows, the size and the first values of the leaves that have any."""
    return {
        int(number): (record["rows"], record["size"], nodes.values[record["start"] : record["start"] + 2].tolist())
        for nodes in parts
        for number, record in zip(nodes.numbers, nodes.records, strict=True)
        if record["feature"] == LEAF and record["size"]
    }


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("real_weights", [False, True])
def test_histograms_with_and_without_subtraction(backends, classes, real_weights):
    found = []
    for grower in growers(backends, classes, real_weights, 20_000):
        frontier, levels = grower.roots(SEEDS[:1]), []
        for level in range(2):
            grower.build_histograms(frontier)
            splits = grower.evaluate_splits(frontier)
            levels.append(histograms_of(grower, frontier))
            splits.records["child"] = level + 1
            frontier = grower.apply_splits(frontier, splits)
        found.append(levels)
    assert [len(level) for level in found[0]] == [1, 2]
    assert found[0] == found[1]


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("real_weights", [False, True])
def test_splits_leaves_and_partitions_level_by_level_down_to_an_empty_batch(backends, classes, real_weights):
    found = []
    for grower in growers(backends, classes, real_weights, 150):
        frontier, levels, number = grower.roots(SEEDS), [], 2
        while not levels or len(levels[-1].numbers):
            grower.build_histograms(frontier)
            levels.append(splits := grower.evaluate_splits(frontier))
            chosen = np.flatnonzero((splits.records["feature"] != LEAF) & (splits.numbers % 7 != 6))
            splits.records["child"][chosen] = number + 2 * np.arange(len(chosen))
            frontier, number = grower.apply_splits(frontier, splits), number + 2 * len(chosen)
        leaves = leaves_of([*levels, *grower.leaf_values()])
        assert len(leaves) == number // 2 + 1
        found.append([*map(splits_of, levels), leaves])
    assert len(found[0]) > 6
    assert found[0] == found[1]
