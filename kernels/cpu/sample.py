"""Sampling: which rows each tree gets, and the entries of its root."""

from typing import Any, NamedTuple

import numpy as np

from .. import threads
from ..arithmetic import BLOCK_SHARES, FIRST_BLOCK, GRADIENT_BITS, LOW_HALF, ROOT_PATH, below, fraction, mix
from ..chunks import extremes
from ..contract import Array, Job, Round, Sampling, Targets
from ..intrinsics import holds_integers, pointers
from ..jit import inline, kernel
from ..plan import Scale, block_probabilities, block_sizes, hessian_bits, unit_exponent
from .gradient_statistics import RootFilling, fill_gradients
from .records import OPEN_NODE, Entries, Tuning, empty_entries
from .statistics import fixed_target, fixed_weight
from .team import LONG_PASS, Team, pass_rows

LEAST_BLOCKS, MOST_BLOCKS = 2, 512  # of a task: enough to repay a thread's waking, and few enough to hear Ctrl-C


class BootstrapSampler(NamedTuple):
    """A Sampling made ready to draw from."""

    rows: int
    draws: int
    block: int
    blocks: int
    probabilities: Array  # float64 [blocks + 1]: the probability of a draw falling before each block
    weighted: bool
    cumulative: Array  # int64 [rows]: running sums of integer weights, anew in each block
    guide: Array  # int32 [rows]: a row of the block at or before the one that each equal step falls in
    first_block: int = 0  # the place of these blocks among the whole table's

    def around(self, rows: slice) -> tuple["BootstrapSampler", slice]:
        """The blocks that hold these rows, and where the rows lie in those."""
        first, last = rows.start // self.block, -(-rows.stop // self.block)
        start, stop = first * self.block, min(last * self.block, self.rows)
        blocks = self._replace(
            rows=stop - start,
            blocks=last - first,
            probabilities=self.probabilities[first : last + 1],
            first_block=first,
        )
        own = blocks._replace(cumulative=self.cumulative[start:stop], guide=self.guide[start:stop])
        return own, slice(rows.start - start, rows.stop - start)


def make_sampler(sampling: Sampling, thread_count: int) -> BootstrapSampler:
    blocks = threads.slices(sampling.rows, sampling.block)
    totals = [block.stop - block.start for block in blocks]
    cumulative, guide = np.empty(len(sampling.weights), np.int64), np.empty(len(sampling.weights), np.int32)
    if len(sampling.weights):
        exponent = -unit_exponent(extremes(sampling.weights, thread_count)[1])

        def fill(block: slice) -> int:
            weights = np.maximum(np.ldexp(sampling.weights[block], exponent) + 0.5, 1).astype(np.int64)
            sums = np.cumsum(weights, out=cumulative[block])
            steps = np.arange(len(sums)) * int(sums[-1]) // len(sums)
            guide[block] = np.searchsorted(sums, steps - 1, side="right")
            return int(sums[-1])

        totals = threads.run(fill, blocks, thread_count)
    probabilities = block_probabilities(totals)
    return BootstrapSampler(
        sampling.rows, sampling.draws, sampling.block, len(blocks), probabilities, len(guide) > 0, cumulative, guide
    )


@kernel
def draw_blocks(
    whole_sampler: BootstrapSampler, seeds: Array, first: int, last: int, counts: Array, drawn: Array
) -> None:
    """Draw (tree, block) pairs first:last.

    counts: uint32 [trees, rows], how often each row is drawn. drawn: [trees * blocks], the rows drawn at all.
    """
    sampler = pointers(whole_sampler)
    for pair in range(first, last):
        tree, block = pair // sampler.blocks, pair % sampler.blocks
        start = block * sampler.block
        size = min(sampler.block, sampler.rows - start)
        times = counts[tree, start : start + size]
        for row in range(size):
            times[row] = 0
        # Each tree rounds the expected draws its own way, so a block that expects under one still gets its turn.
        rounding = fraction(mix(seeds[tree], BLOCK_SHARES))
        before = min(int(sampler.probabilities[block] * sampler.draws + rounding), sampler.draws)
        after = min(int(sampler.probabilities[block + 1] * sampler.draws + rounding), sampler.draws)
        key = mix(seeds[tree], FIRST_BLOCK + sampler.first_block + block)
        for draw in range(after - before):
            word = mix(key, draw)
            row = below(word, size)
            if sampler.weighted:
                total = sampler.cumulative[start + size - 1]
                point = min(int(fraction(word) * total), total - 1)
                row = sampler.guide[start + row]
                while sampler.cumulative[start + row] <= point:
                    row += 1
            times[np.uint64(row)] += 1
        distinct = 0
        for row in range(size):
            distinct += times[row] > 0
        drawn[pair] = distinct


@kernel
def fill_blocks(
    targets: Targets,
    sampler: BootstrapSampler,
    scale: Scale,
    counts: Array,
    starts: Array,
    first: int,
    last: int,
    entries: Entries,
) -> None:
    """Write the entries of (tree, block) pairs first:last at starts[pair]."""
    rows, statistics = pointers(entries)
    values, weights, _, _ = pointers(targets)
    weighted = len(targets.weights) > 0
    low, target_exponent, weight_exponent = scale
    for pair in range(first, last):
        tree, row = pair // sampler.blocks, pair % sampler.blocks * sampler.block
        at, stop = starts[pair], starts[pair + 1]
        while at < stop:
            weight = 1
            if sampler.draws:
                weight = counts[np.uint64(tree), np.uint64(row)]
            elif weighted:
                weight = int(weights[row])
                if not holds_integers(weights):
                    weight = fixed_weight(float(weights[row]), weight_exponent)
            target = int(values[row])
            if not holds_integers(values):
                target = fixed_target(float(values[row]), low, target_exponent)
            rows[at], statistics[at] = row, (np.int64(target) << 32) | weight
            at += weight > 0
            row += 1


@inline
def open_root(root: Any, tree: int, seed: int, start: int, stop: int) -> None:
    """Fill in all but the scales of an OPEN_NODE that is zeros."""
    root.start, root.stop, root.number = start, stop, tree
    root.path, root.histogram, root.sibling_histogram = mix(seed, ROOT_PATH), -1, -1
    root.low, root.high = -np.inf, np.inf


@kernel
def open_roots(seeds: Array, starts: Array, roots: Array) -> None:
    """starts: [trees + 1]."""
    for tree in range(len(seeds)):
        open_root(roots[tree], tree, seeds[tree], starts[tree], starts[tree + 1])


def count_classes(statistics: Array, slots: int) -> Array:
    """[2, slots]: how often one tree drew each class, and the most that it drew one row of it."""
    classes, times, most = statistics >> 32, statistics & LOW_HALF, np.zeros(slots, np.int64)
    np.maximum.at(most, classes, times)
    return np.array([np.bincount(classes, times, slots), most])


def class_units(counted: Array) -> tuple[Array, int]:
    """From `count_classes`, the weight of a draw of each class that makes them weigh the same, and its exponent."""
    drawn, most = counted
    factors = drawn.sum() / (np.count_nonzero(drawn) * np.maximum(drawn, 1))
    exponent = unit_exponent((factors * most).max())
    return np.maximum(np.ldexp(factors, -exponent), 1).astype(np.int64), exponent


def reweight(statistics: Array, units: Array) -> None:
    classes = statistics >> 32
    statistics[:] = (classes << 32) | np.minimum(units[classes] * (statistics & LOW_HALF), LOW_HALF)


def balance_classes(slots: int, statistics: Array) -> int:
    """Reweight one tree's entries so that its classes weigh the same. Returns their weight exponent."""
    units, exponent = class_units(count_classes(statistics, slots))
    reweight(statistics, units)
    return exponent


def _tasks(sampler: BootstrapSampler, trees: int, thread_count: int) -> list[slice]:
    """Of (tree, block) pairs."""
    block = max(1, sampler.block // sampler.rows)  # the pairs that have as many rows as a whole one
    return threads.tapered(
        trees * -(-sampler.rows // sampler.block), thread_count, LEAST_BLOCKS * block, MOST_BLOCKS * block
    )


def draw_counts(sampler: BootstrapSampler, seeds: Array, thread_count: int) -> tuple[Array, Array]:
    """The `counts` and `drawn` of `draw_blocks`, for all blocks."""
    counts, drawn = np.empty((len(seeds), sampler.rows), np.uint32), np.empty(len(seeds) * sampler.blocks, np.int64)
    threads.run(
        lambda task: draw_blocks(sampler, seeds, task.start, task.stop, counts, drawn),
        _tasks(sampler, len(seeds), thread_count),
        thread_count,
    )
    return counts, drawn


@kernel
def open_gradient_roots(start: Round, first: int, hessian_bits: int, starts: Array, roots: Array) -> int:
    """Fill in zeroed roots, from output `first` on, and the `starts` of `fill_gradients`. Returns a root's size."""
    size = 0
    for block in range(len(start.sampled)):
        size += start.sampled[block]
        starts[block + 1] = size
    for tree in range(len(roots)):
        root, output = roots[tree], first + tree
        open_root(root, tree, start.seeds[output], tree * size, (tree + 1) * size)
        root.output, root.target_exponent = output, start.exponents[output, 0] - GRADIENT_BITS
        root.weight_exponent = start.exponents[output, 1] - hessian_bits
    return size


def gradient_roots(
    job: Job, start: Round, outputs: slice, buffer: Entries, team: Team, tuning: Tuning
) -> tuple[Array, Entries]:
    """One OPEN_NODE for each of a round's `outputs`, and their entries, which lie in `buffer` if they fit."""
    rows, item_rows, trees = job.table.rows, job.sampling.block, outputs.stop - outputs.start
    starts, roots = np.zeros(len(start.sampled) + 1, np.int64), np.zeros(trees, OPEN_NODE)
    size = open_gradient_roots(start, outputs.start, hessian_bits(job.targets.count_shift), starts, roots)
    if len(buffer.rows) < size * trees:
        buffer = empty_entries(rows * trees)
    if size == rows:  # then any rows' entries can be placed, and not only a block's
        item_rows = pass_rows(rows, team, tuning)
        starts = np.minimum(np.arange(0, rows + item_rows, item_rows), rows)
    filling = RootFilling(job.targets, buffer, roots, rows, start.first_row, item_rows, starts, len(starts) - 1)
    team.run(fill_gradients, filling, trees * filling.items, rows * trees > LONG_PASS)
    return roots, buffer


def fill_roots(
    targets: Targets, sampler: BootstrapSampler, scale: Scale, counts: Array, drawn: Array, thread_count: int
) -> tuple[Array, Entries]:
    """Where each tree's entries start [trees + 1], and the entries. `counts` and `drawn` are those of `draw_blocks`."""
    starts = np.r_[0, np.cumsum(drawn)]
    entries = empty_entries(starts[-1])
    threads.run(
        lambda task: fill_blocks(targets, sampler, scale, counts, starts, task.start, task.stop, entries),
        _tasks(sampler, len(drawn) // sampler.blocks, thread_count),
        thread_count,
    )
    return starts[:: sampler.blocks].copy(), entries


def every_row(sampler: BootstrapSampler, trees: int) -> tuple[Array, Array]:
    """In place of `draw_counts`, without a bootstrap."""
    return np.empty((0, 0), np.uint32), np.tile(block_sizes(sampler.rows, sampler.block), trees)


def make_roots(scale: Scale, seeds: Array, starts: Array) -> Array:
    roots = np.zeros(len(seeds), OPEN_NODE)
    roots["target_low"], roots["target_exponent"], roots["weight_exponent"] = scale
    open_roots(seeds, starts, roots)
    return roots


def sample_roots(
    targets: Targets, sampler: BootstrapSampler, scale: Scale, seeds: Array, thread_count: int
) -> tuple[Array, Entries]:
    """One OPEN_NODE for each seed, and their entries."""
    counts, drawn = draw_counts(sampler, seeds, thread_count) if sampler.draws else every_row(sampler, len(seeds))
    starts, entries = fill_roots(targets, sampler, scale, counts, drawn, thread_count)
    return make_roots(scale, seeds, starts), entries
