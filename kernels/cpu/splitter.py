"""What `evaluate_split` works on, and the steps of it that a split rule supplies."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, dataclass_transform

import numpy as np

from ..contract import Array, BinnedTable, Job, SplitParams, SplitRule, Targets
from ..jit import Record, inline, with_inline_methods
from ..plan import has_raw_weights
from .categories import CategoryOrder, make_category_order
from .columns import DrawnColumns
from .histogram import LocalHistogram, Totals, make_local_histogram
from .records import Entries, HistogramPool, OpenNode, Tuning
from .scan import Candidate, ColumnScan, Cuts, NodeStats, Split, make_column_scan
from .sparse_histograms import StoredCells, make_stored_cells

Pair = tuple[float, float]


class Splitter(NamedTuple):
    table: BinnedTable
    targets: Targets
    params: SplitParams
    rule: "CpuSplitRule"
    drawn: DrawnColumns
    local: LocalHistogram
    scan: ColumnScan
    order: CategoryOrder
    stored: StoredCells | None  # for a sparse table
    rule_scratch: Any  # from the rule's `make_scratch`, for its own use
    monotonic_cst: Array  # int8 [columns]; empty unless `constrained`
    constrained: bool
    raw_weights: bool  # as from `has_raw_weights`
    sharded: bool  # the rows are on a cluster: nodes come with histograms of them all, and have no entries
    cancelled: Array  # uint8 [1]: once it is set, no more is evaluated, and the results are of no use


def make_splitter(job: Job, drawn: DrawnColumns, bins: int, stop: Array, sharded: bool, tuning: Tuning) -> Splitter:
    assert isinstance(job.rule, CpuSplitRule)
    return Splitter(
        table=job.table,
        targets=job.targets,
        params=job.params,
        rule=job.rule,
        drawn=drawn,
        local=make_local_histogram(job.targets, bins, tuning),
        scan=make_column_scan(job, bins),
        order=make_category_order(bins, tuning),
        stored=make_stored_cells(job) if job.table.sparse else None,
        rule_scratch=job.rule.make_scratch(job.table, bins),
        monotonic_cst=np.empty(0, np.int8) if job.monotonic_cst is None else job.monotonic_cst,
        constrained=job.monotonic_cst is not None,
        raw_weights=has_raw_weights(job),
        sharded=sharded,
        cancelled=stop,
    )


@inline
def may_split(params: SplitParams, node: OpenNode) -> bool:
    return node.depth < params.max_depth and node.stop - node.start >= params.min_samples_split


@with_inline_methods
class CpuSplitRule(SplitRule):
    """A split rule's code for the CPU. Its methods are compiled into `evaluate_split`, in this order."""

    _fields: ClassVar[tuple[str, ...]]

    def make_scratch(self, table: BinnedTable, bins: int) -> Any:
        """One thread's working memory, for columns of up to so many bins. Only this method is not compiled."""
        return np.zeros(self.node_words(table.columns))

    def node_stats(
        self, splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode
    ) -> tuple[NodeStats, bool]:
        """Returns them, and whether a split is worth seeking. A node that is quantised anew loses its histogram."""
        raise NotImplementedError

    def columns_to_try(self, splitter: Splitter, node: OpenNode) -> int:
        """How many columns the node draws at first. If none of them varies, it draws on until one does."""
        params = splitter.params
        first_wins_ties = params.seeded_ties or params.max_features == splitter.table.columns
        if node.stop - node.start == 2 and first_wins_ties and not splitter.constrained:
            return 0  # every column that parts two rows scores the same
        return params.max_features

    def search_column(
        self, splitter: Splitter, stats: NodeStats, node: OpenNode, column: int, count: int, best: Split
    ) -> Split:
        """The better of `best` and the best split of a column, whose `count` occupied bins are in `splitter.scan`."""
        raise NotImplementedError

    def finish_split(
        self, splitter: Splitter, entries: Entries, stats: NodeStats, node: OpenNode, best: Split
    ) -> Split:
        """The node's split, once every column has been searched."""
        return best

    def split_gain(self, params: SplitParams, stats: NodeStats, node: OpenNode, split: Split) -> float:
        """The winner's score, from the node's integer units to those of `params.min_gain`."""
        raise NotImplementedError

    # A rule whose `search_column` is `best_cut` supplies these too.

    def score_cuts(self, targets: Targets, scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> float:
        """Write the cuts' scores to `scan.scores`. Returns the best, or NO_SCORE."""
        raise NotImplementedError

    def add_noise(
        self, scan: ColumnScan, stats: NodeStats, node: OpenNode, cuts: Cuts, found: Candidate, rival: float
    ) -> Candidate:
        """The best cut once the rule has added any noise to their merits. One under `rival` may be left out."""
        return found

    def may_reach(self, stats: NodeStats, side: Totals, merit: float) -> bool:
        """False only if a cut with this side is sure to fall short. It spares most columns of a sparse table a scan."""
        return True

    def category_orders(
        self, targets: Targets, scan: ColumnScan, stats: NodeStats, count: int, best_merit: float
    ) -> int:
        """In how many orders to cut the categories. With 0, no subset of them can reach the `best_merit` so far."""
        return 1

    def key_categories(
        self, targets: Targets, scan: ColumnScan, order: CategoryOrder, stats: NodeStats, count: int, which: int
    ) -> None:
        """Fill `order.keys` for one of those orders."""
        raise NotImplementedError

    def subset_merit(self, stats: NodeStats, count: int, score: float) -> float:
        """What the best subset of so many categories is ranked by. Its score flatters it, as one of very many."""
        raise NotImplementedError

    def value_exponent(self, node: OpenNode) -> int:
        """For monotonic constraints: the power of two in whose units a side's value is."""
        raise NotImplementedError

    def side_values(
        self, stats: NodeStats, sums: Pair, weights: Pair, bounds: Pair, score: float
    ) -> tuple[Pair, float]:
        """For monotonic constraints: the values of a cut's two sides, and its score within the node's bounds."""
        raise NotImplementedError


@dataclass_transform(frozen_default=True)
def split_rule(rule: type[Record]) -> type[Record]:
    """Make a CpuSplitRule a dataclass, whose fields kernels read as they do those of a named tuple."""
    made = dataclass(frozen=True)(rule)
    made._fields = tuple(field.name for field in fields(made))  # type: ignore[attr-defined,arg-type]
    return made
