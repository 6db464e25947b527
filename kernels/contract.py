"""The protocols that a back end implements, and the plain records that cross them.

Every call's result is fixed, bit for bit, by its arguments. How a back end tiles, orders or threads the
work must not show. docs/architecture.md gives the arithmetic that makes this possible.
"""

from collections.abc import Callable, Iterable, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Item = TypeVar("Item")
Result = TypeVar("Result")
Frontier = TypeVar("Frontier", bound=Sized)  # a back end's own record of the open nodes of one level of many trees

MISSING_BIN = 0
MAX_BINS = 65_535  # value bins in a column: with the missing bin they fill two bytes
MAX_CLASSES = 65_535  # a node record counts its classes in two bytes
MAX_COLUMNS = 2**24  # their 256 bins each are numbered in 32 bits
MAX_ROWS = 2**30  # a tree has under two nodes a row, numbered in int32; 32-bit statistics sum within int64
BOOTSTRAP_BLOCK = 32_768  # rows that draw their share of a bootstrap together
CHUNK_BINS = 1 << 22
LEAST_FRACTION = 1e-6  # a branch that has no more of the known weight gets no part of a row with a missing value


class DeviceError(RuntimeError):
    """A GPU could not compile or run a kernel."""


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


def sparse_matrix_of(table: Table) -> Any:
    """The scipy CSR or CSC matrix behind a sparse Table, with ascending indices and no duplicates. Otherwise None."""
    return getattr(table, "compressed", None)


def batches_of(table: Any) -> Iterable[tuple[int, Table]]:
    """A table that is read in batches has no tiles of its own: each batch, after the number of its first row."""
    return table.in_batches() if hasattr(table, "in_batches") else [(0, table)]


class Edges(NamedTuple):
    """Where bins end. A value's bin is 1 + the number of its column's cuts that lie under it."""

    cuts: Array  # float64, ascending within a column
    offsets: Array  # int64 [columns + 1]: column c owns cuts[offsets[c]:offsets[c + 1]]
    categorical: Array  # uint8 [columns]


class SparseIndex(NamedTuple):
    """Where a sparse table's stored cells are, as in CSR and in CSC. Every other cell is in its column's zero bin."""

    row_starts: Array  # int64 [rows + 1]
    columns: Array  # int32 [stored]: ascending within a row
    column_starts: Array  # int64 [columns + 1]
    rows: Array  # int32 [stored]: ascending within a column
    zero_bins: Array  # uint16 [columns]: the bin of the value 0. A stored cell may be in it too


class BinnedTable(NamedTuple):
    """The bins of a table, one or two bytes a cell, on the back end's device. A GPU keeps only `by_row`.

    On the CPU a table may be `sparse`. Both layouts then have only its stored cells, and `row_stride` is 0.
    """

    by_row: Array  # [rows * row_stride]
    by_column: Array  # [columns * rows]
    rows: int
    columns: int
    row_stride: int
    offsets: Array  # int64 [columns + 1]: column c has offsets[c + 1] - offsets[c] bins, missing included
    categorical: Array  # uint8 [columns]
    lowest: Array  # float64 [offsets[-1]]: the lowest value in each bin, or inf in an empty one; on the host
    highest: Array  # float64 [offsets[-1]]: the highest. In both, the missing bin has 0 if any row is in it
    sparse: SparseIndex | None = None

    def take_rows(self, rows: slice | Array) -> "BinnedTable":
        """Of a dense table. The result has only `by_row`."""
        by_row = self.by_row.reshape(self.rows, self.row_stride)[rows]
        return self._replace(by_row=by_row.reshape(-1), by_column=self.by_column[:0].copy(), rows=len(by_row))

    def chunks(self) -> list[Array]:
        """A dense table's bins as [rows, row_stride] views of a few megabytes, in order."""
        bins, step = self.by_row.reshape(self.rows, self.row_stride), max(1, CHUNK_BINS // self.row_stride)
        return [bins[start : start + step] for start in range(0, self.rows, step)]

    @property
    def incomplete(self) -> list[int]:
        """The columns that have a missing value."""
        return np.flatnonzero(self.lowest[self.offsets[:-1] + MISSING_BIN] == 0).tolist()


class Targets(NamedTuple):
    """What each row adds to a histogram, on the host or the device. The two dtypes choose the layout of a cell."""

    values: Array  # [rows]: int32 class indices, or float64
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
    weights: Array  # float64 [rows], to which the probability of a draw is in proportion; empty for equal ones
    balanced: bool  # give the classes equal weight within each tree's sample
    block: int = BOOTSTRAP_BLOCK


class SplitParams(NamedTuple):
    """Which columns and cuts a node tries, and when it is a leaf. They hold under every SplitRule."""

    random_cuts: bool  # one random cut a column, as in extra trees
    seeded_ties: bool  # a tie goes to the first column drawn, not to the lowest
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_leaf: float
    min_gain: float
    gain_exponent: int  # a gain is the drop in weight * impurity, in units of 2^gain_exponent
    weights_are_rows: bool = False  # unseen missing values take the side of more weight, not that of more rows


class SplitRule:
    """How splits are scored and chosen. Each rule is a module of kernels/rules, and this is what others know of it."""

    name: ClassVar[str]  # of its module, and of its CUDA twin
    shardable: ClassVar[bool] = True  # histograms are all that it reads, so a node's rows may lie on several workers
    fractional: ClassVar[bool] = False  # a row with a missing value goes down every branch, with a part of its weight
    entry_words = bin_words = 0  # of working memory that a GPU gives it, for each entry and for each bin of a column
    multiway = False  # a category split has a branch for each value in the node
    entropy = False  # it needs the table of `entropy_terms`

    @property
    def reads_deviation(self) -> bool:
        """Whether it asks for the standard deviation of each regression node's targets."""
        return False

    def node_words(self, columns: int) -> int:
        """The working memory that it needs for the node at hand."""
        return 0


class Interactions(NamedTuple):
    """Interaction constraints. A node's state stands for the groups that hold every column on its path; a root's is 0.

    In state s it may split columns[starts[s]:starts[s + 1]], which ascend.
    """

    starts: Array  # int64 [states + 1]
    columns: Array  # int32
    following: Array  # int32: for each of `columns`, the state of the children of a split on it


class Job(NamedTuple):
    """All that the trees of one fit share."""

    table: BinnedTable
    targets: Targets
    sampling: Sampling
    params: SplitParams
    rule: SplitRule
    monotonic_cst: Array | None = None  # int8 [columns]: 1 where predictions may only rise with it, -1 only fall
    max_leaves: int = 0  # with a limit, trees grow best first
    outputs: int = 1  # a booster's trees in a round
    symmetric_depth: int = 0  # the most levels of its symmetric trees, if it grows any
    interactions: Interactions | None = None  # for a booster

    @property
    def boosted(self) -> bool:
        return isinstance(self.targets, Gradients)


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
    """Splits and leaves, on the host.

    The first `len(numbers)` records are the nodes of those numbers. Any others are their descendants, and `child` is
    then an index into `records`. Without descendants, `child` is the number that the level loop gives the first child.
    """

    numbers: Array  # int32
    gains: Array  # float64, one for each of `numbers`
    records: Array  # NODE
    categories: Array  # uint16: for each category split, the codes that go the other way than missing, or branch off
    values: Array  # float64: for each leaf, (class, weight) pairs or (weight, mean, standard deviation)


class Round(NamedTuple):
    """What the trees of a boosting round start from. There is one tree for each output."""

    seeds: Array  # int64 [outputs]
    exponents: Array  # int32 [outputs, 2]: the powers of two that its gradients, and its hessians, lie under
    sampled: Array  # int64: the rows of the sample in each block of Sampling.block
    feature_mask: Array  # uint8 [outputs, columns]: 1 for the columns that a tree may not split
    first_row: int = 0  # where a shard starts in the whole table, since a row's number seeds its rounding


class Grower(Protocol[Frontier]):
    """Grows the trees of one Job.

    The level loop of train/level_loop.py calls the stages, from `build_histograms` to `leaf_values`.
    """

    def roots(self, seeds: Array) -> Frontier:
        """A root for each seed, numbered from 0."""

    def gradient_roots(self, start: Round, outputs: slice) -> Frontier:
        """The same for a booster, with a root for each of these outputs."""

    def build_histograms(self, frontier: Frontier) -> None:
        """Give the large nodes theirs. For a small node it is faster to sum each column as it is evaluated."""

    def evaluate_splits(self, frontier: Frontier) -> Nodes:
        """One record for each node, in order: its best split or, by the stopping rules, a leaf."""

    def apply_splits(self, frontier: Frontier, splits: Nodes) -> Frontier:
        """The next level: the children of each split that was given a `child` number. The other nodes become leaves.

        A booster's children at `max_depth` are left out, since its rows find their leaves in the PredictionCache.
        """

    def leaf_values(self) -> Iterable[Nodes]:
        """After the last level: all the leaves that `evaluate_splits` did not give their values. A booster has none."""

    def grow(self, roots: Frontier) -> Nodes | None:
        """The trees that the level loop would grow, until the next call; or None where there is no faster way."""
        return None

    def grow_symmetric(self, start: Round, outputs: slice) -> Nodes:
        """A booster's symmetric trees for these outputs. The back end sums each level, and the host splits it."""

    def leaf_sums(self) -> Array | None:
        """If `grow` went on to do the cache's `find_leaves` for a whole round, to spare a wait: the result of that."""
        return None


# A row has a margin for each output: the sum of its leaf values. Its raw prediction is baseline + margin.
LEAST_HESSIAN = 2.0**-900  # so that 0 can mark a row outside the sample, and one factor can scale any sum
EVERY_ROW = 2**32


class Sample(NamedTuple):
    """The rows whose hash with `key` has a high half under `limit`."""

    key: int = 0
    limit: int = EVERY_ROW


class GradientUpdate(NamedTuple):
    """One pass over the rows: add leaf values to their margins, and find their losses and gradients there."""

    parameters: Array  # float64 [outputs]: the quantile, Tweedie's power, or where Huber's loss turns linear
    baseline: Array  # float64 [outputs]
    leaf_values: Array  # float64: for each node of the last BinnedTrees; or empty
    keep: bool  # the margins keep those values
    sample: Sample  # the rows that get gradients
    scored: Sample  # losses are summed apart for these rows and for the others
    loss_exponent: int  # and in units of 2^-62 of this power of two, which they must lie under


class GradientStats(NamedTuple):
    """What a GradientUpdate found, on the host. A fixed-point sum is a pair: high * 2^31 + low."""

    largest: Array  # float64 [outputs, 2]: the largest absolute gradient, and the largest hessian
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


class RadixStep(NamedTuple):
    """One step of a radix selection among the sample's residuals, which are ordered by `sort_key` of their bits."""

    baseline: Array  # float64 [outputs]
    absolute: bool  # take the residuals' absolute values
    by_leaf: bool  # a group for each node of the last BinnedTrees, or else for each output
    prefixes: Array  # int64 [groups]: the digits that are known, in their places
    shift: int  # the next digit's place
    bits: int
    weight_exponent: int  # a row weighs its hessian, in units of this power of two


class BoostingRows(NamedTuple):
    """The rows that a PredictionCache starts from, on the host or the device."""

    table: BinnedTable
    targets: Array  # float64 [rows]: regression targets, or class indices; or [several, rows]
    weights: Array  # float64 [rows], up to 1; or empty
    objective: str  # its name in kernels/objectives
    outputs: int
    margins: Array | None  # float64 [outputs, rows]; None for zeros
    vector_leaves: bool = False  # a round has one tree, grown on projected gradients and repeated for each output
    block: int = BOOTSTRAP_BLOCK  # as in the job's Sampling


class PredictionCache(Protocol):
    """A booster's rows on a back end's device."""

    gradients: Gradients  # that trees are grown on

    def set_targets(self, targets: Array) -> None:
        """Replace them by others of the same shape, from the host or the device."""

    def update_gradients(self, update: GradientUpdate) -> GradientStats: ...

    def project_gradients(self, direction: Array) -> Array:
        """For vector leaves: fill `gradients` with those along a unit vector. Returns their GradientStats.largest."""

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        """Note each row's leaves. Returns int64 [nodes, 5]: a leaf's sampled rows, then the fixed-point sums of
        their gradients and of their hessians, in units of 2^-62 of a Round's `exponents`, if any are given."""

    def count_digits(self, digits: RadixStep) -> Array:
        """int64 [groups, 2^bits]: the weight of a group's rows that have its prefix, by their next digit."""

    def read_margins(self) -> Array:
        """float64 [outputs, rows], on the device, until the next update."""


# The evaluation metrics that are a weighted mean over the rows. The deviances take logarithmic raw predictions.
METRIC_SQUARED, METRIC_ABSOLUTE, METRIC_PERCENTAGE, METRIC_POISSON, METRIC_GAMMA = range(5)
METRIC_ACCURACY, METRIC_LOG_LOSS, METRIC_BRIER = range(5, 8)  # for classification
METRIC_EPSILON = 2.0**-52  # as in scikit-learn: the least probability, and the least divisor of a percentage error


class MetricRows(NamedTuple):
    """A validation set's rows for one evaluation metric."""

    metric: int  # one of the METRIC_ codes
    logarithmic: int  # in regression, whether the prediction is the exponential of the raw prediction
    scale: float  # a power of two that residuals are multiplied by, so that their squares do not overflow
    targets: Array  # float64 [rows]: values of one target, or class indices
    weights: Array  # float64 [rows]


# LambdaMART divides a pair's gradient by its scores' distance plus this, as LightGBM does.
LEAST_DISTANCE = 0.01
MAX_QUERY_ROWS = 65_536  # a row's place in its query fills the low 16 bits of its sort key


class Queries(NamedTuple):
    """The rows of a ranking problem, query by query. Equal scores rank in the order of `rows`."""

    starts: Array  # int64 [queries + 1]
    rows: Array  # int64
    gains: Array  # float64: for each of `rows`, 2^relevance - 1 over its query's ideal DCG
    loss_scales: Array  # float64 [queries]: each row's loss is this times (1 - NDCG)
    discounts: Array  # float64: by rank, for the longest query
    ndcg_at: int  # the ranks that NDCG counts
    truncation: int  # only pairs with a row in so many top ranks have gradients


class Shard(Protocol):
    """Some rows of a fit on a cluster. Its nodes are OPEN_NODE, each with a run of this shard's entries."""

    def load(self, rows: Array, statistics: Array) -> None:
        """Begin with the entries of some roots."""

    def load_gradients(self, start: Round, outputs: slice) -> None:
        """The same for a booster: the sampled rows, once for each output."""

    def build_histograms(self, nodes: Array, every_column: bool) -> Array:
        """int64 [nodes, words] on the host, until the next call: of the columns that each node draws, or of all."""

    def apply_splits(self, nodes: Array, records: Array, categories: Array) -> Array:
        """Partition nodes that have rows, and return where each right child starts. All other runs may be lost."""

    def read(self, places: Array) -> tuple[Array, Array]:
        """The rows and the statistics of these entries."""

    def write(self, places: Array, statistics: Array) -> None: ...


PACKED_NODE = np.dtype([("value", np.float64), ("link", np.uint32), ("info", np.uint32)])
IS_LEAF, MISSING_RIGHT, CATEGORY_BITS, CATEGORY_LIST = 1, 2, 4, 8
INFO_SHIFT = 4
BITSET_WORDS = 16


class PackedForest(NamedTuple):
    """Trees laid out for prediction.

    `info` is flags, then from INFO_SHIFT up a split's column or a leaf's slot. A split's `link` is its
    left child and its `value` is the threshold or a place in `categories`. A leaf adds `value` to its
    slot, and `link` leads to its next slot, or is 0. Links count from the tree's root.
    """

    nodes: Array  # PACKED_NODE
    roots: Array  # int64 [trees]
    categories: Array  # uint16: BITSET_WORDS of bits, or a length and then ascending codes
    slots: int

    @property
    def trees(self) -> int:
        return len(self.roots)


NO_BRANCH = -1


class Router(NamedTuple):
    """One multiway tree laid out for prediction. A row may end at a split, or at several leaves.

    The arrays down to `value_stops` are by node. A node adds values[value_starts:value_stops] to their slots.
    """

    feature: Array  # int32
    threshold: Array  # float64
    children: Array  # int32 [nodes + 1]
    parents: Array  # int32
    codes: Array  # int32: the category that leads here, ascending among siblings; -1 for missing values
    missing: Array  # int32: the child that a missing value takes, or NO_BRANCH
    fractions: Array  # float64: the node's weight over its parent's
    value_starts: Array  # int64
    value_stops: Array  # int64
    value_slots: Array  # int32
    values: Array  # float64
    slots: int
    fractional: bool  # `predict` sends a missing value down every branch, by their `fractions`

    @property
    def trees(self) -> int:
        return 1


Layout: TypeAlias = PackedForest | Router
Placed = TypeVar("Placed", bound="Layout | Queries | LeafSamples | MetricRows")
TREE_MASS = 2**36  # the fixed-point weight that one tree shares among the training rows of a leaf


class LeafSamples(NamedTuple):
    """The training rows in each leaf of a quantile forest. A row goes by its rank: its place in `targets`."""

    targets: Array  # float64 [rows], ascending
    roots: Array  # int64 [trees]: the number of each tree's root among the nodes of all
    starts: Array  # int64 [nodes + 1]: node n has ranks[starts[n]:starts[n + 1]]
    ranks: Array  # int32 [trees * rows], ascending within a leaf
    cumulative: Array  # float64: for each of `ranks`, its leaf's weights up to and with it; empty if all are equal


class Backend(Protocol):
    """Where a fit runs: on one Device, or on a cluster of them."""

    name: str
    threads: int  # on the host
    batch_multiple: int  # batches of a multiple of this many trees keep it evenly busy
    frees_the_host: bool  # the host's threads are idle while it grows trees, so they can finish earlier ones

    @property
    def local(self) -> "Device":
        """For the tables that this process holds."""

    def session(self, release_memory: bool) -> AbstractContextManager[None]:
        """Encloses all other calls. With `release_memory`, unused device memory is released at its end."""

    def batch_bytes(self) -> int:
        """The memory that the trees in flight may take now."""

    def bin(self, table: Table, edges: Edges) -> BinnedTable: ...

    def take(self, table: BinnedTable, rows: Array) -> BinnedTable:
        """Some of the rows, with the bins of all."""

    def map_bins(self, table: BinnedTable, function: Callable[[Array], Result]) -> list[Result]:
        """What a host function makes of each chunk of rows, in order, given its dense [rows, columns] bins."""

    def grower(self, job: Job, cache: PredictionCache | None = None) -> Grower:
        """A booster passes the cache whose gradients are the job's targets."""

    def prediction_cache(self, rows: BoostingRows) -> PredictionCache: ...


class Device(Backend, Protocol):
    """The CPU, or one GPU. It also predicts, and holds a cluster's shards."""

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run host work on the threads that this device was given."""

    def rare_values(self, tile: Array, bounds: Array, known: Edges) -> list[Array]:
        """For each column, the values outside bounds[column] or, if it has `known` values, not among them."""

    def hold(self, table: BinnedTable) -> BinnedTable:
        """Bins from the host, perhaps by row alone, as this device keeps them."""

    def shard(self, job: Job) -> Shard: ...

    def draw_counts(self, sampling: Sampling, seeds: Array) -> Array:
        """uint32 [trees, rows]: how often each tree's bootstrap draws each row. On the device."""

    def place(self, record: Placed) -> Placed:
        """On the device, as the methods below take it. Their results lie where their second argument does."""

    def predict(self, forest: Layout, table: Table, skip: Array | None = None) -> Array:
        """float64 [rows, slots]: leaf values added in tree order, but for those where skip[tree, row]."""

    def apply(self, forest: Layout, table: Table) -> Array:
        """int64 [rows, trees]: the node at which each row ends."""

    def leaf_quantiles(self, samples: LeafSamples, leaves: Array, masses: Array) -> Array:
        """float64 [rows, masses], from the result of `apply`: the least target with so much mass at or under it."""

    def lambda_terms(self, queries: Queries, scores: Array) -> Array:
        """float64 [3, rows]: LambdaMART's gradients and hessians at these scores, and the rows' losses."""

    def metric_terms(self, rows: MetricRows, raw: Array) -> Array:
        """float64 [rows]: each row's weight times its term of the metric, from [outputs, rows] raw predictions."""
