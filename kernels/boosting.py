"""The part of the contract that only a booster uses: its rows' PredictionCache, and the records that cross them."""

from typing import NamedTuple, Protocol

import numpy as np

from .contract import BOOTSTRAP_BLOCK, Array, BinnedTable, Gradients

# A row has a margin for each output: the sum of its leaf values. Its raw prediction is baseline + margin.
LEAST_HESSIAN = 2.0**-900  # so that 0 can mark a row outside the sample, and one factor can scale any sum
EVERY_ROW = 2**32


class Sample(NamedTuple):
    """The rows whose hash with `key` has a high half under `limit`."""

    key: int = 0
    limit: int = EVERY_ROW


class GradientUpdate(NamedTuple):
    """One pass over the rows: add leaf values to their margins, and find their losses and gradients there."""

    parameter: float  # the quantile, or the residual beyond which Huber's loss is linear
    baseline: Array  # float64 [outputs]
    leaf_values: Array  # float64: for each node of the last BinnedTrees; or empty
    keep: bool  # the margins keep those values
    sample: Sample  # the rows that get gradients
    scored: Sample  # losses are summed apart for these rows and for the others
    loss_exponent: int  # and in units of 2^-62 of this power of two, which they must lie under


class GradientStats(NamedTuple):
    """What a GradientUpdate found, on the host. A fixed-point sum is a pair: high * 2^31 + low."""

    largest: Array  # float64 [outputs, 2]: the largest size of a gradient, and of a hessian
    largest_loss: float
    sums: Array  # int64 [2, 2, 2]: for the scored rows and the others, the sums of weighted losses and of weights
    sampled: Array  # as in Round


BINNED_NODE = np.dtype([("column", np.uint32), ("lowest", np.uint32), ("span", np.uint32), ("child", np.uint32)])
BY_FLAGS = 2**32 - 1


class BinnedTrees(NamedTuple):
    """A round's trees, laid out for a walk on bins.

    A row goes to `child` if its bin lies from `lowest` to `lowest + span`, and else to the next node. With a span
    of BY_FLAGS it goes to child + flags[lowest + bin]. A leaf is its own child.
    """

    nodes: Array  # BINNED_NODE
    roots: Array  # int64 [outputs]
    depths: Array  # int64 [outputs]
    flags: Array  # uint8; never empty


class Digits(NamedTuple):
    """One step of a radix selection among the sample's residuals, which are ordered by `sort_key` of their bits."""

    baseline: float
    absolute: bool  # take the residuals' sizes
    by_leaf: bool  # a group for each node of the last BinnedTrees, or else one of all rows
    prefixes: Array  # int64 [groups]: the digits that are settled, in their places
    shift: int  # the next digit's place
    bits: int
    weight_exponent: int  # a row weighs its hessian, in units of this power of two


class PredictionCache(Protocol):
    """A booster's rows on a back end's device."""

    gradients: Gradients

    def update_gradients(self, update: GradientUpdate) -> GradientStats: ...

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        """Note each row's leaves. Returns int64 [nodes, 5]: a leaf's sampled rows, then the fixed-point sums of
        their gradients and of their hessians, in units of 2^-62 of a Round's `exponents`, if any are given."""

    def count_digits(self, digits: Digits) -> Array:
        """int64 [groups, 2^bits]: the weight of a group's rows that have its prefix, by their next digit."""

    def fetch(self) -> Array:
        """The margins, as float64 [rows, outputs] on the host."""


class BoostingRows(NamedTuple):
    """The rows that PredictionCache start from, on the host or the device."""

    table: BinnedTable
    targets: Array  # float64 [rows]: numbers, or the numbers of classes
    weights: Array  # float64 [rows], up to 1; or empty
    objective: str  # its name among kernels/objectives
    outputs: int
    margins: Array | None  # float64 [rows, outputs]; None for zeros
    block: int = BOOTSTRAP_BLOCK  # as in the job's Sampling
