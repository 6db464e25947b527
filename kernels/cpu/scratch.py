"""Allocating one thread's working memory and output for a fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arithmetic import entropy_terms
from ..contract import NODE, Array, Entries, Job
from ..intrinsics import COLUMN_CELLS, ROW_COLUMNS
from ..lanes import LANES
from ..plan import hessian_bits, words_in_cell
from .expand import Progress
from .gain import FIRST_TARGET
from .histogram import FLAG_BYTES
from .histogram_pool import STAGED_ROWS
from .partition import VOTED_ROWS
from .records import OPEN_NODE, Pools, Scratch, Tuning


def _at_least(array: Array, size: int) -> Array:
    return array if len(array) >= size else np.concatenate([array, np.empty(size, array.dtype)])


def with_room(entries: Entries, size: int) -> Entries:
    return Entries(_at_least(entries.rows, size), _at_least(entries.statistics, size))


@dataclass
class ThreadBuffers:
    """Scratch, and the arrays that `expand_nodes` fills."""

    scratch: Scratch
    stack: Array
    records: Array
    pools: Pools
    most_branches: int

    def enlarge(self, progress: Progress) -> None:
        """Grow any array that one more node could overflow."""
        self.stack = _at_least(self.stack, progress.open + self.most_branches)
        self.records = _at_least(self.records, progress.records + self.most_branches)
        self.pools = Pools(
            _at_least(self.pools.categories, progress.categories + len(self.scratch.chosen)),
            _at_least(self.pools.values, progress.values + len(self.scratch.class_sums) + 1),
        )

    def load(self, nodes: Array) -> None:
        """Put OPEN_NODE on the stack, numbered as their records will be, with room for as many again."""
        count = len(nodes)
        self.enlarge(Progress(2 * count, 2 * count, 0, 0, 0, False))
        self.stack[:count] = nodes
        self.stack["number"][:count] = np.arange(count)

    def output(self, progress: Progress) -> tuple[Array, Array, Array]:
        """What is filled, until the room is used again."""
        return (
            self.records[: progress.records],
            self.pools.categories[: progress.categories],
            self.pools.values[: progress.values],
        )


def make_room(
    job: Job, tuning: Tuning, firsts: Iterator[int], own: int, unused: Array, stop: Array, summed: bool
) -> ThreadBuffers:
    """This thread alone gets `own` kept histograms, from the next of `firsts` on."""
    table, slots, first_own = job.table, job.targets.slots, next(firsts)
    # Unrolled and vector loops run a few places past the last bin.
    bins = (int(np.diff(table.offsets).max()) // FLAG_BYTES + 2) * FLAG_BYTES
    # An odd number of cache lines, so that the slots of one bin do not share a set of the cache.
    stride = max(bins, tuning.group_bins) // 16 * 16 + 8
    spare = min(table.rows, max(tuning.subtree_rows, tuning.piece_rows))
    scratch = Scratch(
        cells=np.zeros(slots * stride * words_in_cell(job.targets), np.int64),
        seen=np.zeros(stride, np.uint8),
        stride=stride,
        order=np.arange(table.columns, dtype=np.int64),
        group=np.empty(table.columns, np.int64),
        places=np.empty(table.columns, np.int64),
        sources=np.empty(table.columns, np.int64),
        first_cells=np.resize(table.offsets, table.row_stride).astype(np.uint32),
        staged=np.empty(STAGED_ROWS * ROW_COLUMNS, np.uint32),
        narrow=np.zeros(ROW_COLUMNS * COLUMN_CELLS * job.boosted, np.int64),
        occupied=np.empty(bins, np.int64),
        sums=np.zeros(2 * (FIRST_TARGET + max(slots, 2)) * (bins + 8), np.int64),
        line_stride=bins + 8,
        scores=np.zeros(bins),
        ranked=np.empty(bins, np.int64),
        keys=np.empty(bins, np.int64),
        chosen=np.empty(bins, np.uint16),
        listed=np.zeros(bins, np.uint8),
        class_sums=np.zeros(2 * max(slots, 2), np.int64),
        present=np.zeros(slots, np.int64),
        class_weights=np.empty(slots, np.int64),
        entropy_terms=entropy_terms() if job.rule.entropy else np.empty(0),
        branch_of=np.empty(bins, np.int64),
        branch_sizes=np.empty(bins, np.int64),
        branch_shares=np.empty(bins),
        cursors=np.empty(bins, np.int64),
        column_gains=np.empty(table.columns),
        column_ratios=np.empty(table.columns),
        column_cuts=np.empty(2 * table.columns, np.int64),
        votes=np.empty(VOTED_ROWS // LANES, np.uint32),
        spare_rows=np.empty(spare, np.uint32),
        spare_statistics=np.empty(spare, np.int64),
        directions=np.zeros(table.columns, np.int8) if job.directions is None else job.directions,
        unused=unused,
        stop=stop,
        summed=summed,
        constrained=job.directions is not None,
        hessian_bits=hessian_bits(job.targets.count_shift),
        first_own=first_own,
        last_own=first_own + own,
        weighted=len(job.targets.weights) > 0 and job.c45 is None,
        flagged_rows=tuning.flagged_rows,
        line_bytes=tuning.line_bytes,
        rank_sort=tuning.rank_sort,
        narrow_rows=tuning.narrow_rows,
    )
    items = tuning.output_items
    pools = Pools(np.empty(items, np.uint16), np.empty(items))
    return ThreadBuffers(
        scratch, np.empty(items // 64, OPEN_NODE), np.empty(items, NODE), pools, bins if job.multiway else 2
    )
