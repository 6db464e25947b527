"""Growing a booster's symmetric trees, a level at a time. A back end only partitions rows and sums histograms."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .contract import LEAF, NODE, Array, Job, Nodes, Round
from .cpu.records import OPEN_NODE, HistogramPool
from .cpu.sample import open_gradient_roots
from .cpu.team import LINE_WORDS, Team
from .linking import bind
from .plan import TOTAL_WORDS, hessian_bits, histogram_shape, most_categories, symmetric_histograms, with_every_column
from .rules.newton import Newton
from .rules.symmetric import (
    COUNTERS,
    CUT_WORDS,
    LISTED,
    NODE_COUNT,
    SCAN_LINES,
    SymmetricLevels,
    score_column,
    split_level,
)

SPARE_HISTOGRAMS = 3  # for each member of a team, to help with another's node


class ShardedRows(Protocol):
    """The rows of a level, on a GPU or a cluster. `which` are places among the level's nodes."""

    def apply_splits(self, which: Array, nodes: Array, records: Array, categories: Array) -> None:
        """The children of these nodes become the level."""

    def build_histograms(self, which: Array, nodes: Array) -> Array:
        """int64 [nodes, words], of every column."""


class SymmetricTrees:
    def __init__(self, job: Job, trees: int, team: Team) -> None:
        """For up to so many trees at a time."""
        assert isinstance(job.rule, Newton)
        table, depth, shape = job.table, job.symmetric_depth, histogram_shape(with_every_column(job))
        self.trees, self.team = trees, team
        nodes = trees * (1 + 2 * sum(min(2**level, table.rows) for level in range(depth)))
        self.spare = trees * symmetric_histograms(job)  # the first histogram that no node takes
        self.cells = np.empty((self.spare + SPARE_HISTOGRAMS * team.size, shape.size), np.int64)
        no_bins, line = np.empty(0, np.uint8), shape.widest + LINE_WORDS
        self.levels = SymmetricLevels(
            table=table._replace(by_row=no_bins, by_column=no_bins, sparse=None),
            zero_bins=table.sparse.zero_bins.astype(np.int64) if table.sparse else np.full(table.columns, -1),
            count_shift=job.targets.count_shift,
            params=job.params._replace(max_depth=depth),
            rule=job.rule,
            feature_mask=np.zeros(job.outputs * table.columns, np.uint8),
            monotonic_cst=np.zeros(table.columns, np.int8) if job.monotonic_cst is None else job.monotonic_cst,
            interactions=job.interactions,
            pool=HistogramPool(self.cells.reshape(-1), *shape, 0, True),
            nodes=np.empty(nodes, OPEN_NODE),
            records=np.empty(nodes, NODE),
            categories=np.empty(trees * depth * most_categories(table), np.uint16),
            counters=np.zeros(COUNTERS, np.int64),
            firsts=np.zeros(trees + 1, np.int64),
            orders=np.zeros(trees * shape.stride, np.int64),
            cuts=np.zeros(trees * table.columns * CUT_WORDS, np.int64),
            merits=np.zeros(trees * table.columns),
            scans=np.zeros(team.size * SCAN_LINES * line),
            line=line,
            drawn=np.arange(table.columns),
        )
        self.score, self.split = bind(score_column, self.levels), bind(split_level, self.levels)

    def _open_roots(self, start: Round, outputs: slice) -> Array:
        levels, trees = self.levels, outputs.stop - outputs.start
        roots, starts = np.zeros(trees, OPEN_NODE), np.zeros(len(start.sampled) + 1, np.int64)
        rows = open_gradient_roots(start, outputs.start, hessian_bits(levels.count_shift), starts, roots)
        roots["histogram"] = levels.firsts[:trees] = np.arange(trees)
        levels.nodes[:trees], levels.records[:trees] = roots, (0, LEAF, rows, 0, 0, 0, 0, 0)
        levels.counters[:], levels.feature_mask[:] = (trees, trees, 0), start.feature_mask.reshape(-1)
        return levels.nodes[:trees]

    def _note_noise(self, roots: Array) -> None:
        """As a depth-wise tree's root does, but in its integer units."""
        hessians, gradients, squares, _ = self.cells[: len(roots), -TOTAL_WORDS:].T.astype(np.float64)
        with np.errstate(over="ignore"):
            weights = hessians + np.ldexp(self.levels.rule.l2, -roots["weight_exponent"])
        roots["noise"] = np.maximum(squares - gradients * gradients / (roots["stop"] - roots["start"]), 0) / weights

    def grow(self, start: Round, outputs: slice, sum_level: Callable[[range, range], None]) -> Nodes:
        """`sum_level(parents, nodes)` applies the parents' splits, and fills the histograms of those nodes."""
        levels, roots = self.levels, self._open_roots(start, outputs)
        trees, parents, nodes = len(roots), range(0), range(len(roots))
        for depth in range(levels.params.max_depth):
            sum_level(parents, nodes)
            if depth == 0 and levels.rule.random_strength:
                self._note_noise(roots)
            levels.firsts[trees] = nodes.stop
            self.team.run_bound(self.score, self, trees * levels.table.columns, False)
            self.team.run_alone(self.split, trees)
            parents, nodes = nodes, range(nodes.stop, levels.counters[NODE_COUNT])
            if not nodes:
                break
        records, categories = levels.records[: nodes.stop].copy(), levels.categories[: levels.counters[LISTED]].copy()
        return Nodes(np.arange(trees, dtype=np.int32), np.zeros(trees), records, categories, np.empty(0))

    def sum_from_shards(self, rows: ShardedRows, parents: range, nodes: range) -> None:
        """A `sum_level` for rows that lie elsewhere."""
        levels, level = self.levels, self.levels.nodes[nodes.start : nodes.stop]
        if not parents:
            self.cells[: len(nodes)] = rows.build_histograms(np.arange(len(nodes)), level)
            return
        which = np.flatnonzero(levels.records["child"][parents.start : parents.stop])
        split, categories = parents.start + which, levels.categories[: levels.counters[LISTED]]
        rows.apply_splits(which, levels.nodes[split], levels.records[split], categories)
        if len(smaller := np.flatnonzero(level["sibling_histogram"] >= 0)):
            self.cells[level["histogram"][smaller]] = sums = rows.build_histograms(smaller, level[smaller])
            self.cells[level["sibling_histogram"][smaller]] -= sums
