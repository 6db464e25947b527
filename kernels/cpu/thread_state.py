"""What each thread of a fit has to itself: a record for each stage, made when it is first needed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..contract import Array, Job
from ..linking import Bound, bind
from .apply_splits import apply_split, make_partitioner
from .build_histograms import build_histogram, make_builder
from .columns import make_drawn_columns
from .evaluate_splits import evaluate_split
from .histogram import padded_bins
from .leaf_values import leaf_value, make_leaf_estimator
from .multiway import Branching
from .records import Tuning
from .sparse_histograms import SparseBuilder, build_sparse_histogram
from .sparse_partition import SparsePartitioner, apply_sparse_split, splits_of_flags, table_of_flags
from .splitter import make_splitter


class ThreadState:
    def __init__(self, job: Job, tuning: Tuning, feature_mask: Array, stop: Array, sharded: bool) -> None:
        """The mask is a Round's, and the last two are as in Splitter."""
        self.job, self.tuning, self.stop, self.sharded = job, tuning, stop, sharded
        self.bins = padded_bins(job.table)
        self.drawn = make_drawn_columns(job, feature_mask, tuning)
        self._records: list[tuple[Any, ...]] = []  # they own the memory that the Bound stages point to

    def _bind(self, stage: Callable[..., Any], record: tuple[Any, ...]) -> Bound:
        self._records.append(record)
        return bind(stage, record)

    @cached_property
    def builder(self) -> Bound:
        if self.job.table.sparse:
            return self._bind(build_sparse_histogram, SparseBuilder(self.job.table, self.job.targets, self.stop))
        return self._bind(build_histogram, make_builder(self.job, self.drawn, self.bins, self.stop, self.tuning))

    @cached_property
    def splitter(self) -> Bound:
        splitter = make_splitter(self.job, self.drawn, self.bins, self.stop, self.sharded, self.tuning)
        return self._bind(evaluate_split, splitter)

    @cached_property
    def partitioner(self) -> Bound:
        table = self.job.table
        dense = table_of_flags(table) if table.sparse else table
        bound = self._bind(apply_split, make_partitioner(dense, self.bins, self.tuning))
        if not table.sparse:
            return bound
        return self._bind(apply_sparse_split, SparsePartitioner(table, dense.by_row, bound, splits_of_flags()))

    @cached_property
    def leaf_estimator(self) -> Bound:
        return self._bind(leaf_value, make_leaf_estimator(self.job))

    @cached_property
    def branching(self) -> Branching:
        return Branching(np.empty(self.bins, np.int64), np.empty(self.bins, np.int64), self.tuning.line_bytes)
