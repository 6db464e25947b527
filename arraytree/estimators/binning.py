"""Reading and binning a table once, for many fits."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.binned import BinnedData, Bins
from ..data.dataset import bin_rows, read_table
from ..data.inputs import as_input
from ..data.row_values import RowValues
from ..data.targets import read_vector, read_weights, split_columns
from ..devices import cpu_backend
from ..kernels.arrays import as_cupy, to_host
from .allowed import check_parameters
from .base import TreeModel
from .limits import check_shape
from .sources import is_dask, opened


def bin_table(model: TreeModel, X: Any, y: Any = None, sample_weight: Any = None) -> BinnedData:
    """Read and bin a table once, so that many fits on it skip both steps.

    Fits on the result give the same models as fits on X. The binning runs on the CPU, and fits on any device can use
    it.

    Parameters
    ----------
    model : estimator
        An arraytree estimator, fitted or not, whose `max_bins` and `categorical_features` decide the bins. An estimator
        that would bin differently refuses the result.
    X : array-like of shape (n_samples, n_features) or Arrow dataset
        The features, in any form that `fit` takes except a Dask collection.
    y : array-like, str or None, default=None
        The targets, or the name of a dataset's column. They are kept as the result's `y`.
    sample_weight : array-like, str or None, default=None
        The sample weights, or the name of a dataset's column. Rows of weight 0 are left out.

    Returns
    -------
    BinnedData
        The binned table, to pass to `fit` or to a search in place of X.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.DecisionTreeClassifier()
    >>> data = arraytree.bin_table(model, X, y)
    >>> [model.set_params(max_depth=depth).fit(data, data.y).get_n_leaves() for depth in (1, 2)]
    [2, 3]
    """
    if not isinstance(model, TreeModel):
        raise TypeError(f"bin_table takes one of arraytree's estimators first, not a {type(model).__name__}")
    if is_dask(X):
        raise TypeError("bin_table keeps its bins in this process; give it a pyarrow dataset, or X.compute()")
    check_parameters(model.__dict__, type(model).__name__, model._allowed)
    backend, config = cpu_backend(model.n_jobs), model._data_config(None, None)
    with opened(X, RowValues(y, sample_weight), model.n_jobs, config.new_first_pass()) as (X, (y, sample_weight, _, _)):
        source = as_input(X)
        check_shape(*source.shape)
        if y is not None:
            columns = [read_vector(column, "y", source.shape[0]) for column in split_columns(to_host(as_cupy(y)))[0]]
            alike = len({column.dtype.kind for column in columns}) == 1
            y = np.stack(columns, axis=1, dtype=None if alike else object) if columns[1:] else columns[0]
        weights, row_numbers = read_weights(to_host(as_cupy(sample_weight)), source.shape[0]), None
        if weights is not None and not weights.all():
            if not len(row_numbers := np.flatnonzero(weights)):
                raise ValueError("every sample weight is zero; at least one must be a non-zero number")
            y, weights = None if y is None else y[row_numbers], weights[row_numbers]
        table, schema = read_table(source, row_numbers, y, config, backend)
        bins = bin_rows(table, schema, config, backend)
    rows = X._given_rows if isinstance(X, BinnedData) else bins.rows
    return BinnedData(Bins(bins), replace(schema, incomplete=bins.incomplete), config.binning(rows), rows, y, weights)
