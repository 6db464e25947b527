"""The public Tree, which can also predict."""

from typing import Any

import numpy as np
from scipy import sparse

from ..data.tables import Matrix, Sparse
from ..devices import cpu_backend
from ..kernels.contract import Array, Table
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.walk import trace_paths
from .flat_tree import FlatTree
from .router import lay_out


class Tree(FlatTree):
    """One fitted tree, with the attributes of scikit-learn's `tree_`. All are read-only."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out what was derived."""
        return Tree, (self.arrays, self.n_features, self.target_slots, self.criterion, self.branching)

    def with_arrays(self, arrays: TreeArrays) -> "Tree":
        return Tree(arrays, self.n_features, self.target_slots, self.criterion, self.branching)

    def _matrix(self, X: Any) -> Table:
        values = sparse.csr_array(X, dtype=np.float64, copy=True) if sparse.issparse(X) else np.asarray(X)
        if values.ndim != 2 or values.shape[1] != self.n_features:
            raise ValueError(f"X must have {self.n_features} columns, but its shape is {values.shape}")
        if isinstance(values, np.ndarray):
            return Matrix(values)
        values.sum_duplicates()
        return Sparse(values)

    def apply(self, X: Any) -> Array:
        """The leaf of each row of a numeric matrix, dense or sparse, in which a category is its code."""
        backend = cpu_backend(None)
        return backend.apply(lay_out([self], backend), self._matrix(X))[:, 0]

    def predict(self, X: Any) -> Array:
        """The `value` of each row's leaf. For one target it is [rows, classes or 1]."""
        if self.n_outputs > 1:
            return self.value[self.apply(X)]
        backend = cpu_backend(None)
        return backend.predict(lay_out([self], backend), self._matrix(X))

    def decision_path(self, X: Any) -> Any:
        """A CSR matrix [rows, nodes] of the nodes that each row passes through."""
        return self.paths_to(self.apply(X))

    def paths_to(self, leaves: Array) -> Any:
        """A CSR matrix [rows, nodes] of the nodes on the way to each row's leaf."""
        offsets = np.r_[0, np.cumsum(self.compute_node_depths()[leaves])]
        nodes = np.empty(offsets[-1], np.int64)
        trace_paths(self.parents(), np.ascontiguousarray(leaves), offsets[1:], nodes)
        return sparse.csr_matrix((np.ones(len(nodes), np.intp), nodes, offsets), (len(leaves), self.node_count))
