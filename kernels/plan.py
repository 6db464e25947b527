"""What every back end works out from a Job in the same way, before any kernel runs."""

import math
from typing import NamedTuple

import numpy as np

from .arithmetic import GRADIENT_BITS, HESSIAN_BITS, MIX_STEP, PRECISION
from .chunks import extremes
from .contract import Array, BinnedTable, Gradients, Job, Targets
from .jit import inline

TOTAL_WORDS = 4  # a booster's histogram ends with its node's hessians, gradients and their squares, and a gap
LEAF_WORDS = 5  # of PredictionCache.find_leaves
MARGIN_BYTES = 28  # for each row and output of a booster: a margin, a gradient, a hessian and a leaf


class Scale(NamedTuple):
    """An entry's target is target_low + integer * 2^target_exponent; its weight, integer * 2^weight_exponent."""

    target_low: float
    target_exponent: int
    weight_exponent: int


class HistogramShape(NamedTuple):
    size: int  # the words of a node's histogram over the columns that it draws
    stride: int  # the bins in one of its slots
    widest: int  # the bins of the table's widest column


def unit_exponent(largest: float) -> int:
    """The power of two whose multiples give numbers up to `largest` PRECISION bits."""
    return (1025 if largest == math.inf else math.frexp(largest)[1]) - PRECISION


def root_scale(targets: Targets, threads: int) -> Scale:
    low, target_exponent, weight_exponent = 0.0, 0, 0
    if targets.values.dtype == np.float64:
        low, high = extremes(targets.values, threads)
        target_exponent = unit_exponent(high - low or abs(low))
    if targets.weights.dtype == np.float64 and len(targets.weights):
        weight_exponent = unit_exponent(extremes(targets.weights, threads)[1])
    return Scale(low, target_exponent, weight_exponent)


def count_shift(rows: int) -> int:
    """A booster's: the rows get the bits that they need, and the hessians all the others."""
    return 63 - rows.bit_length()


@inline
def hessian_bits(shift: int) -> int:
    """Under this `count_shift`, so that all rows' hessians add up in a cell."""
    return min(2 * shift - 63, HESSIAN_BITS)


def gradient_units(exponents: Array, shift: int) -> Array:
    """From a Round's exponents, those of the units of its roots' gradients and hessians."""
    return exponents - np.array([GRADIENT_BITS, hessian_bits(shift)])


def from_row(key: int, first_row: int) -> int:
    """The key that gives rows counted from `first_row` the hashes that `key` gives them in the whole table."""
    return (key + first_row * MIX_STEP + 2**63) % 2**64 - 2**63


def block_sizes(rows: int, block: int) -> Array:
    return np.diff(np.r_[0:rows:block, rows])


def block_probabilities(totals: list[int]) -> Array:
    """From each bootstrap block's integer weights, the probability of a draw falling before it."""
    return np.cumsum([0, *totals]) / sum(totals)


def words_in_cell(targets: Targets) -> int:
    if isinstance(targets, Gradients):
        return 2
    return (1 + (targets.values.dtype.kind == "f")) * (1 + (targets.weights.dtype.kind == "f"))


def histogram_shape(job: Job) -> HistogramShape:
    table, drawn = job.table, job.params.max_features
    widest = int(np.diff(table.offsets).max())
    stride = int(table.offsets[-1]) if drawn == table.columns else drawn * widest
    size = stride * job.targets.slots * words_in_cell(job.targets) + TOTAL_WORDS * job.boosted
    return HistogramShape(size, stride, widest)


def with_every_column(job: Job) -> Job:
    return job._replace(params=job.params._replace(max_features=job.table.columns))


def symmetric_histograms(job: Job) -> int:
    """That a symmetric tree holds at once: one for each node of the last level that is split."""
    return min(2 ** (job.symmetric_depth - 1), job.table.rows)


def most_categories(table: BinnedTable) -> int:
    """The bins of the widest categorical column, or 0."""
    return int(np.diff(table.offsets)[table.categorical > 0].max(initial=0))


def has_raw_weights(job: Job) -> bool:
    """Whether each entry stands for the whole of its row's weight in Targets, which can then be read again."""
    return len(job.targets.weights) > 0 and not job.rule.fractional


def scan_bytes(job: Job) -> int:
    """What a CPU thread needs for the widest column's histogram, and for its running sums in two orders."""
    return 8 * job.targets.slots * histogram_shape(job).widest * (words_in_cell(job.targets) + 2)


def branch_counts(splits: Array, multiway: bool) -> Array:
    """How many children each of some NODE splits has."""
    if not multiway:
        return np.full(len(splits), 2)
    return np.where(splits["size"] > 0, splits["size"].astype(np.int64) + splits["missing_left"], 2)


def bin_layout(edge_offsets: Array) -> tuple[Array, type, int]:
    """A BinnedTable's offsets, the type of its bins, and its row stride.

    Rows are padded to a power of two, or to a multiple of 32 bytes, so that none straddles more cache lines
    or memory sectors than it must.
    """
    bins, columns = np.diff(edge_offsets) + 2, len(edge_offsets) - 1
    dtype = np.uint8 if bins.max() <= 256 else np.uint16
    unit = min(32 // np.dtype(dtype).itemsize, 1 << (columns - 1).bit_length())
    return np.r_[0, np.cumsum(bins)], dtype, -(-columns // unit) * unit
