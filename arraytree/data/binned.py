"""A table that was read and binned once, for many fits."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..kernels.contract import MISSING_BIN, Array, BinnedTable, SparseIndex
from ..kernels.host.sparse_bins import dense_bins, take_sparse_rows, values_of
from ..pickling import pickle_as
from .schema import Schema


class Binning(NamedTuple):
    """The settings that, together with the table, determine a model's bins."""

    max_bins: int | None
    every_tail: bool
    flags: bool


class Bins:
    """A binned table on the host, read as a Table in which each value is the lowest value of its bin."""

    on_device = False

    def __init__(self, table: BinnedTable) -> None:
        self.table, self.shape, self.tile_shape = table, (table.rows, table.columns), (4_096, 256)

    @cached_property
    def compressed(self) -> Any:
        """As `sparse_matrix_of` gives it. None unless 0 is the lowest value of every bin that holds it."""
        table = self.table
        if table.sparse and (table.lowest[table.offsets[:-1] + table.sparse.zero_bins] >= 0).all():
            return values_of(table)
        return None

    def take(self, rows: slice | Array) -> "Bins":
        return Bins(take_sparse_rows(self.table, rows) if self.table.sparse else self.table.take_rows(rows))

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        table = self.table
        if table.sparse:
            bins = dense_bins(table, rows, columns)
        else:
            bins = table.by_row.reshape(table.rows, table.row_stride)[:, : table.columns][rows, columns]
        return np.where(bins == MISSING_BIN, np.nan, table.lowest[table.offsets[:-1][columns] + bins])


class BinnedData:
    """A table that `bin_table` has binned, which `fit` takes as X. `data[rows]` selects by a slice, a mask or indices.

    Any estimator that would bin the table in the same way accepts it. It can be pickled.

    Attributes
    ----------
    shape : tuple of int
        The numbers of rows and of features.
    names : list of str or None
        The names of the features, if they had any.
    nbytes : int
        The memory that the bins take, in bytes.
    y : ndarray or None
        The targets of its rows, if `bin_table` was given them.
    sample_weight : ndarray or None
        The sample weights of its rows, if `bin_table` was given them.

    Examples
    --------
    >>> import arraytree
    >>> data = arraytree.bin_table(arraytree.DecisionTreeClassifier(), [[1], [2], [3], [4]], [0, 0, 1, 1])
    >>> data[1:].shape, data[1:].y
    ((3, 1), array([0, 1, 1]))
    """

    ndim = 2

    def __init__(
        self, bins: Bins, schema: Schema, binning: Binning, given_rows: int, y: Any, sample_weight: Any
    ) -> None:
        self.y, self.sample_weight = y, sample_weight
        self._bins, self._schema, self._binning, self._given_rows = bins, schema, binning, given_rows

    @property
    def shape(self) -> tuple[int, int]:
        return self._bins.shape

    @property
    def names(self) -> list[str] | None:
        return self._schema.names

    @property
    def nbytes(self) -> int:
        table = self._bins.table
        return sum(array.nbytes for array in (table.by_row, table.by_column, *(table.sparse or ())))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<BinnedData of {self.shape[0]:,} rows and {self.shape[1]:,} columns, {self.nbytes / 1e6:,.1f} MB>"

    def __getitem__(self, rows: Any) -> "BinnedData":
        """Select rows by a slice, a mask or row numbers. They keep the bin edges of the whole table."""
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:  # as scikit-learn writes it
            rows = rows[0]
        if not isinstance(rows, slice) and (isinstance(rows, tuple) or np.ndim(rows := np.asarray(rows)) != 1):
            raise TypeError("a binned table is indexed by rows alone; pass a slice, a mask or a list of row indices")
        y, weights = (None if values is None else values[rows] for values in (self.y, self.sample_weight))
        return BinnedData(self._bins.take(rows), self._schema, self._binning, self._given_rows, y, weights)

    def read_by(self, schema: Schema | None, owner: str) -> Bins:
        """Return the bins, after checking that a model with this schema, if one is given, can read them."""
        if schema and not self._schema.extends(schema):
            raise ValueError(f"this table was binned with other features or categories than {owner} was fitted on")
        return self._bins


pickle_as("binning", Binning, Binning._fields)
pickle_as("bins", Bins, ["table"])
pickle_as("binned table", BinnedTable, BinnedTable._fields)
pickle_as("sparse index", SparseIndex, SparseIndex._fields)
