"""Weighted graphs: from neighbour lists as scanpy weights them, and from the user's matrix."""

from typing import NamedTuple, get_args

import numpy as np
from scipy import sparse

from .._base.types import GraphMethod, Sparse
from .._kernels import graph as kernels
from .neighbors import Neighbors

METHODS = get_args(GraphMethod)
MAX_CACHED_CELLS = 15_000  # a larger graph exceeds the CPU cache, and is reordered for locality
SNN_PRUNE = 1 / 15  # Seurat's default


class Graph(NamedTuple):
    """Symmetric CSR with positive weights and no loops, as the kernels need it."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray

    @property
    def n_nodes(self) -> int:
        return len(self.indptr) - 1

    def to_scipy(self) -> Sparse:
        arrays = (self.weights.copy(), self.indices.astype(np.int32), self.indptr.astype(np.int64))
        matrix = sparse.csr_matrix(arrays, shape=(self.n_nodes, self.n_nodes))
        matrix.sort_indices()
        return matrix


type AnyGraph = Graph | Sparse
"""The native flavor clusters a `Graph`, and the others the matrix as scanpy stored it."""


def build_from_matrix(matrix: Sparse) -> Graph:
    """Any CSR matrix of finite, non-negative weights. Both directions of an edge are averaged."""
    largest = float(matrix.data.max(initial=0))
    # Modularity ignores the scale, and float32 cannot represent every scale.
    scaled = (matrix if largest == 0 or 1e-6 < largest < 1e6 else matrix / largest).astype(np.float32)
    symmetric = (scaled + scaled.T) * np.float32(0.5)
    if symmetric.diagonal().any():
        symmetric = symmetric - sparse.diags(symmetric.diagonal(), format="csr")
    symmetric.data[symmetric.data < 1e-30] = 0
    symmetric.eliminate_zeros()
    symmetric.sort_indices()
    return Graph(
        symmetric.indptr.astype(np.uint32),
        symmetric.indices.astype(np.uint32),
        symmetric.data.astype(np.float32),
    )


def induce_subgraph(graph: AnyGraph, cells: np.ndarray) -> AnyGraph:
    """Return the subgraph of a `Graph` or a SciPy matrix induced by `cells`."""
    if not isinstance(graph, Graph):
        return graph[cells][:, cells]
    return Graph(*kernels.induce_subgraph(graph, cells))


def order_by_locality(graph: Graph) -> np.ndarray:
    return np.asarray(kernels.order_breadth_first(graph.indptr, graph.indices))


def build_from_neighbors(neighbors: Neighbors, method: str) -> Graph:
    """The connectivities of `sc.pp.neighbors(method=method)`, or Seurat's SNN graph."""
    indices, distances = neighbors
    n, k = indices.shape
    if k == 0:
        return build_from_matrix(sparse.csr_matrix((n, n)))
    if method == "umap":
        return Graph(*kernels.build_fuzzy_union(indices, kernels.compute_fuzzy_weights(distances)))
    if method == "snn":
        members = np.column_stack([np.arange(n, dtype=np.uint32), indices])
        transposed = sparse.csr_matrix(
            (np.ones(members.size, bool), members.ravel(), np.arange(n + 1) * (k + 1))
        ).tocsc()
        lists = (transposed.indptr.astype(np.int64), transposed.indices.astype(np.uint32))
        return Graph(*kernels.build_snn_graph(members, *lists, SNN_PRUNE))

    def build_directed(weights: np.ndarray) -> Sparse:
        return sparse.csr_matrix((weights.ravel(), indices.ravel(), np.arange(n + 1) * k), shape=(n, n))

    if method == "gauss":
        squared = np.square(distances, dtype=np.float64)
        variance = np.maximum(np.median(squared, axis=1), 1e-100)
        variance_sum = variance[:, None] + variance[indices]
        height = np.sqrt(2 * np.sqrt(variance[:, None] * variance[indices]) / variance_sum)
        directed_graph = build_directed(height * np.exp(-squared / variance_sum))
        return build_from_matrix(directed_graph.maximum(directed_graph.T))
    shared = kernels.count_shared_neighbors(indices)
    return build_from_matrix(build_directed(shared / (2 * k - shared)))
