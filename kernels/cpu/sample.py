"""Sampling: which rows each tree gets, and the entries of its root."""

from typing import NamedTuple

import numpy as np

from .. import threads
from ..arithmetic import BLOCK_SHARES, FIRST_BLOCK, LOW_HALF, ROOT_PATH, below, fraction, mix
from ..contract import Array, Job, Round, Sampling, Targets
from ..intrinsics import holds_integers, pointers
from ..jit import kernel
from ..plan import Scale, block_shares, gradient_units, unit_exponent
from .newton import fill_gradients
from .records import OPEN_NODE, Entries
from .statistics import fixed_target, fixed_weight


class Urn(NamedTuple):
    """A Sampling made ready to draw from."""

    rows: int
    draws: int
    block: int
    blocks: int
    shares: Array  # float64 [blocks + 1]: the chance of a draw falling before each block
    weighted: bool
    cumulative: Array  # int64 [rows]: running sums of integer chances, anew in each block
    guide: Array  # int32 [rows]: a row of the block at or before the one that each equal step falls in


def make_urn(sampling: Sampling) -> Urn:
    blocks = threads.slices(sampling.rows, sampling.block)
    totals = [block.stop - block.start for block in blocks]
    cumulative, guide = np.empty(len(sampling.chances), np.int64), np.empty(len(sampling.chances), np.int32)
    if len(sampling.chances):
        exponent = -unit_exponent(sampling.chances.max())
        for number, block in enumerate(blocks):
            chances = np.maximum(np.ldexp(sampling.chances[block], exponent) + 0.5, 1).astype(np.int64)
            sums = np.cumsum(chances, out=cumulative[block])
            totals[number] = int(sums[-1])
            steps = np.arange(len(sums)) * totals[number] // len(sums)
            guide[block] = np.searchsorted(sums, steps - 1, side="right")
    shares = block_shares(totals)
    return Urn(sampling.rows, sampling.draws, sampling.block, len(blocks), shares, len(guide) > 0, cumulative, guide)


@kernel
def draw_blocks(whole_urn: Urn, seeds: Array, first: int, last: int, counts: Array, drawn: Array) -> None:
    """Draw (tree, block) pairs first:last.

    counts: uint32 [trees, rows], how often each row is drawn. drawn: [trees * blocks], the rows drawn at all.
    """
    urn = pointers(whole_urn)
    for pair in range(first, last):
        tree, block = pair // urn.blocks, pair % urn.blocks
        start = block * urn.block
        size = min(urn.block, urn.rows - start)
        times = counts[tree, start : start + size]
        for row in range(size):
            times[row] = 0
        # Each tree rounds the shares its own way, so a block with a share under one draw still gets its turn.
        rounding = fraction(mix(seeds[tree], BLOCK_SHARES))
        before = min(int(urn.shares[block] * urn.draws + rounding), urn.draws)
        after = min(int(urn.shares[block + 1] * urn.draws + rounding), urn.draws)
        key = mix(seeds[tree], FIRST_BLOCK + block)
        for draw in range(after - before):
            word = mix(key, draw)
            row = below(word, size)
            if urn.weighted:
                total = urn.cumulative[start + size - 1]
                point = min(int(fraction(word) * total), total - 1)
                row = urn.guide[start + row]
                while urn.cumulative[start + row] <= point:
                    row += 1
            times[np.uint64(row)] += 1
        distinct = 0
        for row in range(size):
            distinct += times[row] > 0
        drawn[pair] = distinct


@kernel
def fill_blocks(
    targets: Targets,
    urn: Urn,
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
        tree, row = pair // urn.blocks, pair % urn.blocks * urn.block
        at, stop = starts[pair], starts[pair + 1]
        while at < stop:
            weight = 1
            if urn.draws:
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


@kernel
def open_roots(seeds: Array, starts: Array, roots: Array) -> None:
    """Fill in all but the scales of OPEN_NODE that are zeros. starts: [trees + 1]."""
    for tree in range(len(seeds)):
        root = roots[tree]
        root.start, root.stop, root.number = starts[tree], starts[tree + 1], tree
        root.path, root.histogram, root.heir = mix(seeds[tree], ROOT_PATH), -1, -1
        root.low, root.high = -np.inf, np.inf


def balance_classes(statistics: Array) -> int:
    """Reweight one tree's entries so that its classes weigh the same. Returns their weight exponent."""
    classes, times = statistics >> 32, statistics & LOW_HALF
    drawn = np.bincount(classes, times)
    factors = drawn.sum() / (np.count_nonzero(drawn) * np.maximum(drawn, 1))
    exponent = unit_exponent((factors[classes] * times).max())
    units = np.maximum(np.ldexp(factors, -exponent), 1)[classes].astype(np.int64)
    statistics[:] = (classes << 32) | np.minimum(units * times, LOW_HALF)
    return exponent


def _tasks(urn: Urn | Sampling, trees: int) -> list[slice]:
    return threads.slices(trees * -(-urn.rows // urn.block), max(1, 4 * urn.block // min(urn.block, urn.rows)))


def draw_counts(urn: Urn, seeds: Array, thread_count: int) -> tuple[Array, Array]:
    """The `counts` and `drawn` of `draw_blocks`, for all blocks."""
    counts, drawn = np.empty((len(seeds), urn.rows), np.uint32), np.empty(len(seeds) * urn.blocks, np.int64)
    threads.run(
        lambda task: draw_blocks(urn, seeds, task.start, task.stop, counts, drawn),
        _tasks(urn, len(seeds)),
        thread_count,
    )
    return counts, drawn


def gradient_roots(job: Job, start: Round, outputs: slice, room: Entries, thread_count: int) -> tuple[Array, Entries]:
    """One OPEN_NODE for each of a round's `outputs`, and their entries, which lie in `room` if they fit."""
    rows, block, seeds = job.table.rows, job.sampling.block, start.seeds[outputs]
    starts = np.zeros(len(start.sampled) + 1, np.int64)
    size = int(np.cumsum(start.sampled, out=starts[1:])[-1])
    roots = np.zeros(len(seeds), OPEN_NODE)
    open_roots(seeds, np.arange(len(seeds) + 1) * size, roots)
    roots["output"] = range(outputs.start, outputs.stop)
    roots["target_exponent"], roots["weight_exponent"] = gradient_units(start.exponents[outputs], rows).T
    if len(room.rows) < size * len(seeds):
        room = Entries(np.empty(rows * len(seeds), np.uint32), np.empty(rows * len(seeds), np.int64))
    threads.run(
        lambda task: fill_gradients(job.targets, rows, block, roots, starts, task.start, task.stop, room),
        _tasks(job.sampling, len(seeds)),
        thread_count,
    )
    return roots, room


def sample_roots(targets: Targets, urn: Urn, scale: Scale, seeds: Array, thread_count: int) -> tuple[Array, Entries]:
    """One OPEN_NODE for each seed, and their entries."""
    if urn.draws:
        counts, drawn = draw_counts(urn, seeds, thread_count)
    else:
        counts = np.empty((0, 0), np.uint32)
        drawn = np.tile(np.diff(np.r_[0 : urn.rows : urn.block, urn.rows]), len(seeds))
    starts = np.r_[0, np.cumsum(drawn)]
    entries = Entries(np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.int64))
    threads.run(
        lambda task: fill_blocks(targets, urn, scale, counts, starts, task.start, task.stop, entries),
        _tasks(urn, len(seeds)),
        thread_count,
    )
    roots = np.zeros(len(seeds), OPEN_NODE)
    roots["target_low"], roots["target_exponent"], roots["weight_exponent"] = scale
    open_roots(seeds, starts[:: urn.blocks].copy(), roots)
    return roots, entries
