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
    """The structure of one fitted tree, which is an estimator's `tree_`, with scikit-learn's attributes.

    All attributes are read-only.

    Attributes
    ----------
    node_count : int
        The number of nodes. They are numbered breadth first from the root, which is 0.
    n_leaves : int
        The number of leaves.
    max_depth : int
        The depth of the deepest leaf.
    n_features : int
        The number of features.
    n_outputs : int
        The number of targets.
    n_classes : ndarray of shape (n_outputs,)
        The number of classes of each target, which is 1 in regression.
    feature : ndarray of shape (node_count,)
        The index of the feature that each node tests, or -2 at a leaf.
    threshold : ndarray of shape (node_count,)
        A row goes left if `x <= threshold`. It is -2 at a leaf, and NaN at a categorical split.
    children : ndarray of shape (node_count + 1,)
        The children of node `i` are `range(children[i], children[i + 1])`.
    children_left : ndarray of shape (node_count,)
        Each node's left child, or -1 at a leaf. It raises an error if any split has more than two branches.
    children_right : ndarray of shape (node_count,)
        Each node's right child, under the same conditions.
    missing_go_to_left : ndarray of shape (node_count,)
        Whether a missing value goes to the first child.
    value : ndarray of shape (node_count, n_outputs, max(n_classes))
        Each node's class fractions or, in regression, its mean or median.
    impurity : ndarray of shape (node_count,)
        The impurity of each node's training rows.
    n_node_samples : ndarray of shape (node_count,)
        The number of training rows in each node.
    weighted_n_node_samples : ndarray of shape (node_count,)
        Their total sample weight.

    Methods
    -------
    apply
    predict
    decision_path
    listed_categories
    compute_node_depths
    compute_feature_importances

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.tree_.feature.tolist(), model.tree_.threshold.tolist()
    ([0, -2, -2], [2.5, -2.0, -2.0])
    """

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
        """Find each row's leaf. X is a numeric matrix, dense or sparse, with categories as `encode` gives them."""
        backend = cpu_backend(None)
        return backend.apply(lay_out([self], backend), self._matrix(X))[:, 0]

    def predict(self, X: Any) -> Array:
        """Return the `value` of each row's leaf, for X as in `apply`. A single target has no axis of its own."""
        if self.n_outputs > 1:
            return self.value[self.apply(X)]
        backend = cpu_backend(None)
        return backend.predict(lay_out([self], backend), self._matrix(X))

    def decision_path(self, X: Any) -> Any:
        """Return a CSR matrix of shape (n_samples, node_count) that marks the nodes that each row passes through."""
        return self.paths_to(self.apply(X))

    def paths_to(self, leaves: Array) -> Any:
        """A CSR matrix [rows, nodes] of the nodes on the way to each row's leaf."""
        offsets = np.r_[0, np.cumsum(self.compute_node_depths()[leaves])]
        nodes = np.empty(offsets[-1], np.int64)
        trace_paths(self.parents(), np.ascontiguousarray(leaves), offsets[1:], nodes)
        return sparse.csr_matrix((np.ones(len(nodes), np.intp), nodes, offsets), (len(leaves), self.node_count))
