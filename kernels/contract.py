"""The protocols that a back end implements, and the plain records that cross them.

Every call's result is fixed, bit for bit, by its arguments. How a back end tiles, orders or threads the
work must not show. docs/architecture.md gives the arithmetic that makes this possible.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

if TYPE_CHECKING:
    from .boosting import BoostingRows, PredictionCache
    from .layouts import Layout

Array: TypeAlias = np.ndarray[Any, Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

MISSING_BIN = 0
MAX_BINS = 65_535  # value bins in a column: with the missing bin they fill two bytes
MAX_CLASSES = 65_535  # a node record counts its classes in two bytes
MAX_COLUMNS = 2**24  # their 256 bins each are numbered in 32 bits
MAX_ROWS = 2**30  # a tree has under two nodes a row, numbered in int32; 32-bit statistics sum within int64
BOOTSTRAP_BLOCK = 32_768  # rows that draw their share of a bootstrap together
CHUNK_BINS = 1 << 22


class DeviceMemoryError(MemoryError):
    """The work does not fit on the GPU, though it may on the host."""


class Table(Protocol):
    """Rows and columns of numbers, handed over a tile at a time. NaN is missing; a category is its code."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def tile_shape(self) -> tuple[int, int]:
        """The rows and columns that are cheap to read together."""

    @property
    def on_device(self) -> bool:
        """Whether tiles are CuPy arrays."""

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        """A float32 or float64 matrix with any strides."""


def parts_of(table: Any) -> Iterable[tuple[int, Table]]:
    """A table that is read in pieces has `parts` and no tiles: each piece, after the number of its first row."""
    return table.parts() if hasattr(table, "parts") else [(0, table)]


class Edges(NamedTuple):
    """Where bins end. A value's bin is 1 + the number of its column's cuts that lie under it."""

    cuts: Array  # float64, ascending within a column
    offsets: Array  # int64 [columns + 1]: column c owns cuts[offsets[c]:offsets[c + 1]]
    categorical: Array  # uint8 [columns]


class BinnedTable(NamedTuple):
    """The bins of a table, one or two bytes a cell, on the back end's device. A GPU keeps only `by_row`."""

    by_row: Array  # [rows * row_stride]
    by_column: Array  # [columns * rows]
    rows: int
    columns: int
    row_stride: int
    offsets: Array  # int64 [columns + 1]: column c has offsets[c + 1] - offsets[c] bins, missing included
    categorical: Array  # uint8 [columns]
    lowest: Array  # float64 [offsets[-1]]: the lowest value in each bin, or inf in an empty one; on the host
    highest: Array  # float64 [offsets[-1]]: the highest. In both, a missing value counts as 0

    def some(self, rows: slice | Array) -> "BinnedTable":
        """By row alone."""
        by_row = self.by_row.reshape(self.rows, self.row_stride)[rows]
        return self._replace(by_row=by_row.reshape(-1), by_column=self.by_column[:0].copy(), rows=len(by_row))

    def chunks(self) -> list[Array]:
        """The bins as [rows, row_stride] views of a few megabytes, in order."""
        bins, step = self.by_row.reshape(self.rows, self.row_stride), max(1, CHUNK_BINS // self.row_stride)
        return [bins[start : start + step] for start in range(0, self.rows, step)]

    @property
    def incomplete(self) -> list[int]:
        """The columns that have a missing value."""
        return np.flatnonzero(self.lowest[self.offsets[:-1] + MISSING_BIN] == 0).tolist()


class Targets(NamedTuple):
    """What each row adds to a histogram, on the host or the device. The two dtypes choose the layout of a cell."""

    values: Array  # [rows]: int32 class numbers, or float64
    weights: Array  # [rows]: uint32 that total under 2^31, or float64; empty where no row has its own
    slots: int  # the number of classes, or 1
    count_shift: int = 32  # where a cell's first word has its rows, if it shares them with a weight


class Gradients(Targets):
    """A booster's Targets, on the device: weighted gradients as `values`, and hessians as `weights`.

    Both are float64 [outputs * rows], and 0 for a row outside the round's sample.
    """


class Sampling(NamedTuple):
    """Which rows a tree gets."""

    rows: int
    draws: int  # with replacement; 0 gives every tree every row
    chances: Array  # float64 [rows], in proportion; empty for equal chances
    balanced: bool  # give the classes equal weight within each tree's sample
    block: int = BOOTSTRAP_BLOCK


# The best of the 2^m subsets of m categories flatters its column, which then crowds the others out of a
# forest. With k = m - 2, an ensemble ranks it by
# score * (rows / (rows + k * min(SUBSET_ROWS * k, MOST_SUBSET_ROWS))).
SUBSET_ROWS, MOST_SUBSET_ROWS = 6, 256


class SplitRule(NamedTuple):
    """How a node chooses its split, and when it is a leaf."""

    entropy: bool  # for classes; otherwise Gini
    random_cuts: bool  # one random cut a column, as in extra trees
    seeded_ties: bool  # a tie goes to the first column drawn, not to the lowest
    discount_subsets: bool  # rank a split of many categories by less than its score; see SUBSET_ROWS
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_leaf: float
    min_gain: float
    gain_exponent: int  # a gain is the drop in weight * impurity, in units of 2^gain_exponent
    l1: float = 0.0  # a booster takes this from each side's sum of gradients
    l2: float = 0.0  # and adds this to its sum of hessians
    weights_are_rows: bool = False  # to missing values, which take the larger side, a whole weight is so many rows


# A booster orders categories as if each had PRIOR_ROWS more rows at the node's mean. It takes from the gain of a
# subset of m categories m - 2 times what noise alone gives a cut. Categories of more than RARE_ROWS rows each fit
# less noise, and lose less in proportion, down to LEAST_PENALTY of that: the whole would leave them underfitted.
PRIOR_ROWS, RARE_ROWS, LEAST_PENALTY = 10.0, 5.0, 0.25
# Rounding alone can give a gain of LEAST_GAIN times the parent's score, and of ROUNDING_GAIN squared units.
LEAST_GAIN, ROUNDING_GAIN = 2.0**-40, 10.0


class Textbook(NamedTuple):
    """Choices beyond scikit-learn's CART. Only a fit that makes one compiles the code for them."""

    one_vs_rest: bool  # a category split sends one value left
    multiway: bool  # a category split has a branch for each value in the node
    gain_ratio: bool  # rank columns by their gain over their split information
    min_merit: float  # a node is a leaf if its best gain in bits, or its best ratio, is less
    min_impurity: float  # or if its own impurity is; for numbers, its standard deviation


class C45(NamedTuple):
    """Choose splits by Quinlan's rules, and share a row whose value is unknown among the branches.

    It goes with a multiway Textbook, and with real weights, which hold the rows' fractions.
    """

    least_weight: float  # of two branches
    many_categories: float  # a column with this many stays out of the average gain


TOLERANCE = 1e-6  # C4.5 takes closer numbers as equal
LEAST_GAP = 1e-5  # it cuts only between values further apart than this
AVERAGE_SLACK = 1e-3  # a gain this far under the average still counts as reaching it
MOST_LEAST_SIDE = 25.0  # caps the weight that it asks of each side of a cut


class Job(NamedTuple):
    """All that the trees of one fit share."""

    table: BinnedTable
    targets: Targets
    sampling: Sampling
    rule: SplitRule
    level_by_level: bool  # the grower must see every split, so no subtree may be set aside
    textbook: Textbook | None = None
    c45: C45 | None = None
    directions: Array | None = None  # int8 [columns]: 1 where predictions may only rise with it, -1 only fall
    max_leaves: int = 0  # a booster's limit. Within it, a back end may grow a whole tree best first
    outputs: int = 1  # a booster's trees in a round

    @property
    def boosted(self) -> bool:
        return isinstance(self.targets, Gradients)

    @property
    def multiway(self) -> bool:
        return self.textbook is not None and self.textbook.multiway


LEAF = -2  # the feature of a leaf, as in scikit-learn

NODE = np.dtype(
    [
        ("child", np.int32),  # the first child; its siblings follow it
        ("feature", np.int32),
        ("rows", np.int32),
        ("start", np.uint32),  # a leaf's place in `values`, a category split's in `categories`
        ("size", np.uint16),  # a leaf's classes, or a split's listed categories
        ("lower_bin", np.uint16),  # the last occupied bin on the left
        ("upper_bin", np.uint16),  # the first on the right; MISSING_BIN for a split on missingness alone
        ("missing_left", np.uint16),  # in a multiway split: missing values have a first branch of their own
    ]
)


class Nodes(NamedTuple):
    """Expanded nodes, on the host.

    The first `len(numbers)` records are frontier nodes. Any others are their descendants, and `child` is
    then an index into `records`. Without descendants, `child` is a number that the grower gives.
    """

    numbers: Array  # int32
    gains: Array  # float64, one for each of `numbers`
    records: Array  # NODE
    categories: Array  # uint16: for each category split, the codes that go the other way than missing, or branch off
    values: Array  # float64: for each leaf, (class, weight) pairs or (weight, mean, standard deviation)


class Entries(NamedTuple):
    """The rows of every node in flight."""

    rows: Array  # uint32
    statistics: Array  # int64: a class or a fixed-point target in the high half, a weight in the low half


class Frontier(Protocol):
    """The open nodes of one level of many trees. Each owns a run of (row, statistic) entries."""

    @property
    def node_count(self) -> int: ...


class Histograms(NamedTuple):
    """Integer sums for a frontier. Those of row shards add up to those of the whole table."""

    cells: Array  # int64 [histograms, slots * bins * words]
    places: Array  # [nodes]: a row of `cells`, or -1 if left to `evaluate_splits`


class Round(NamedTuple):
    """What the trees of a boosting round start from. There is one for each output."""

    seeds: Array  # int64 [outputs]
    exponents: Array  # int32 [outputs, 2]: the powers of two that its gradients, and its hessians, lie under
    sampled: Array  # int64: the rows of the sample in each block of Sampling.block
    unused: Array  # uint8 [outputs, columns]: the columns that a tree may not split
    first_row: int = 0  # a shard's place in the whole table, whose numbers the rows' rounding goes by


class Workspace(Protocol):
    """A back end's state for one fit."""

    def roots(self, seeds: Array) -> Any:
        """The Frontier of one root for each seed, numbered from 0."""

    def gradient_roots(self, start: Round, outputs: slice) -> Any:
        """The same for a booster's job, with a root for each of these outputs."""

    def build_histograms(self, frontier: Any) -> Histograms:
        """Of the nodes that gain from keeping theirs. `evaluate_splits` builds the others' as it scans them."""

    def evaluate_splits(self, frontier: Any, histograms: Histograms) -> Nodes:
        """One record for each node, in order: its best split or, by the stopping rules, its leaf."""

    def leaf_values(self, frontier: Any, which: Array) -> Nodes:
        """The nodes at these positions, as leaves."""

    def apply_splits(self, frontier: Any, splits: Nodes) -> Any:
        """The next Frontier: the children of each split that was given a `child` number."""

    def finish(self, frontier: Any, deliver: Callable[[Nodes], int]) -> None:
        """Grow the subtrees that `roots` and `partition` set aside, if any.

        Any thread may `deliver` some, in arrays that are valid during that call. It returns what to add to a
        descendant's index to get a number, under which that node may be delivered again.
        """


class Shard(Protocol):
    """A back end's state for some rows of a fit. Its nodes are OPEN_NODE, with runs of its own entries."""

    def load(self, entries: Entries) -> None:
        """Begin with the entries of some roots."""

    def load_gradients(self, start: Round, outputs: slice) -> None:
        """The same for a booster: the sampled rows, once for each output."""

    def sum(self, nodes: Array, every_column: bool) -> Array:
        """Their Histograms' cells on the host, until the next call: of the columns that each draws, or of all."""

    def apply_split(self, nodes: Array, records: Array, categories: Array) -> Array:
        """Partition nodes that have rows, and return where each right child starts. All other runs may be lost."""

    def read(self, places: Array) -> Entries: ...

    def write(self, places: Array, statistics: Array) -> None: ...


class Backend(Protocol):
    """A device that bins tables, grows trees and predicts."""

    name: str
    threads: int  # on the host
    batch_multiple: int  # batches of a multiple of this many trees keep the device evenly busy

    def session(self, give_back: bool) -> AbstractContextManager[None]:
        """Encloses all other calls. With `give_back`, unused device memory is released at its end."""

    def batch_bytes(self) -> int:
        """The memory that the trees in flight may take now."""

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run host work on the threads that this back end was given."""

    def rare_values(self, tile: Array, bounds: Array, known: Edges) -> list[Array]:
        """For each column, the values outside bounds[column] or, if it has `known` values, not among them."""

    def bin(self, table: Table, edges: Edges) -> BinnedTable: ...

    def hold(self, table: BinnedTable) -> BinnedTable:
        """Bins from the host, perhaps by row alone, as this back end keeps them."""

    def take(self, table: BinnedTable, rows: Array) -> BinnedTable:
        """Some of the rows, with the bins of all."""

    def map_bins(self, table: BinnedTable, function: Callable[[Array], Result]) -> list[Result]:
        """What a host function makes of each chunk of rows, in order, given its [rows, columns] bins."""

    def start(self, job: Job) -> Workspace: ...

    def shard(self, job: Job) -> Shard: ...

    def prediction_cache(self, rows: "BoostingRows") -> "PredictionCache": ...

    def draw_counts(self, sampling: Sampling, seeds: Array) -> Array:
        """uint32 [trees, rows]: how often each tree's bootstrap draws each row. On the device."""

    def place(self, forest: "Layout") -> "Layout":
        """The forest on the device, as `predict` and `apply` take it. Their results lie where the table does."""

    def predict(self, forest: "Layout", table: Table, skip: Array | None = None) -> Array:
        """float64 [rows, slots]: leaf values added in tree order, but for those where skip[tree, row]."""

    def apply(self, forest: "Layout", table: Table) -> Array:
        """int64 [rows, trees]: the node at which each row ends."""
