"""One clustering of one graph: by the native kernel, igraph, leidenalg or the user's function."""

import random
import threading
from collections.abc import Callable
from itertools import count

import numpy as np
import pandas as pd

from .._base.errors import InputError
from .._base.limits import MAX_CLUSTERS
from .._base.types import ClusteringFunction, Sparse
from .._kernels import graph as graph_kernels
from .._kernels import leiden
from .graphs import AnyGraph, Graph
from .protocol import Protocol

Clusterer = Callable[[float, int], np.ndarray]
"""Labels for a resolution and a seed."""

_igraph_generator_lock = threading.Lock()


def build_clusterer(
    graph: AnyGraph, protocol: Protocol, function: ClusteringFunction | None = None
) -> Clusterer:
    """Do the work that all clusterings of `graph` share. Only the native flavor needs it to be a `Graph`."""
    graph = apply_weighting(graph, protocol)
    if function is None and protocol.flavor == "native":
        return _prepare_native(graph, protocol)
    matrix = graph.to_scipy() if isinstance(graph, Graph) else graph
    if function is not None:
        return _prepare_callable(matrix, function)
    return _prepare_library(matrix, protocol)


def apply_weighting(graph: AnyGraph, protocol: Protocol) -> AnyGraph:
    """Return `graph`, with every weight set to 1 unless `protocol.use_weights`."""
    if protocol.use_weights:
        return graph
    if isinstance(graph, Graph):
        return graph._replace(weights=np.ones_like(graph.weights))
    return (graph != 0).astype(np.float32)


def compute_node_sizes(graph: Graph, protocol: Protocol) -> tuple[np.ndarray, float]:
    """Return node sizes and a penalty. Joining two sets costs size_a * size_b * penalty * resolution."""
    strength = np.empty(graph.n_nodes)
    graph_kernels.sum_rows(graph.indptr, graph.weights, strength)
    if protocol.objective_function == "modularity":
        return strength, 1 / (strength.sum() or 1.0)
    # CPM counts cells. The kernel takes a node's size as a bound on its strength, so all get the largest.
    # In scanpy's undirected graph every edge is stored twice, which halves the penalty.
    size = strength.max(initial=0) or 1.0
    return np.full(graph.n_nodes, size), 1 / (size**2 if protocol.directed else 2 * size**2)


def compact_labels(labels: np.ndarray) -> np.ndarray:
    """Non-negative labels as int16, numbered by descending size."""
    sizes = np.bincount(labels)
    if (n_clusters := np.count_nonzero(sizes)) > MAX_CLUSTERS:
        raise InputError(
            f"A run has {n_clusters:,} clusters; the limit is {MAX_CLUSTERS:,}. "
            "Lower the resolution, or drop the cells that have no neighbours."
        )
    rank = np.zeros(len(sizes), np.int16)
    rank[np.argsort(-sizes, kind="stable")[:n_clusters]] = np.arange(n_clusters)
    return rank[labels]


def _prepare_native(graph: Graph, protocol: Protocol) -> Clusterer:
    sizes, penalty = compute_node_sizes(graph, protocol)
    refine = protocol.algorithm == "leiden"
    level = leiden.Level(*graph, sizes)
    # Leiden's refinement is random, so an iteration without a move need not be the last with a gain.
    stops_early = protocol.n_iterations < 0 or not refine

    def cluster(resolution: float, seed: int) -> np.ndarray:
        scale = resolution * penalty
        buffers = tuple(leiden.Level.empty(graph.n_nodes, len(graph.indices)) for _ in range(2))
        scratch = leiden.Scratch.allocate(graph.n_nodes, np.random.SeedSequence(seed))

        def run_start() -> np.ndarray:
            labels = np.arange(graph.n_nodes, dtype=np.uint32)
            for _ in range(protocol.n_iterations) if protocol.n_iterations > 0 else count():
                if leiden.run_iteration(level, scale, refine, labels, buffers, scratch) == 0 and stops_early:
                    break
            return labels

        if protocol.n_starts == 1:
            return run_start()
        starts = (run_start() for _ in range(protocol.n_starts))
        return max(starts, key=lambda labels: leiden.compute_quality(level, scale, labels, scratch))

    return cluster


def _prepare_callable(matrix: Sparse, function: ClusteringFunction) -> Clusterer:
    def cluster(resolution: float, seed: int) -> np.ndarray:
        try:
            labels = np.asarray(function(matrix.copy(), resolution=resolution, seed=seed))
        except Exception as error:
            error.add_note(f"Raised by the function passed as `algorithm`, with {resolution=} and {seed=}.")
            raise
        if labels.shape != matrix.shape[:1]:
            raise InputError(
                f"The function passed as `algorithm` must return a label for each of the run's "
                f"{matrix.shape[0]:,} cells, but returned an array of shape {labels.shape}."
            )
        codes = pd.factorize(labels)[0]
        if codes.min() < 0 or (labels.dtype.kind in "if" and (labels == -1).any()):
            raise InputError(
                "The function passed as `algorithm` left cells without a label (NaN, None or -1). "
                "Give each of them a cluster of its own."
            )
        return np.asarray(codes)

    return cluster


class _ScanpyRandom:
    """The random numbers that `sc.tl.leiden` passes to igraph."""

    def __init__(self, seed: int) -> None:
        self._state = np.random.RandomState(seed)
        self.random, self.gauss = self._state.random, self._state.normal

    def getrandbits(self, n_bits: int) -> int:
        return int(self._state.tomaxint()) & ((1 << n_bits) - 1)

    def randint(self, low: int, high: int) -> int:
        return int(self._state.randint(low, high + 1))


def _prepare_library(matrix: Sparse, protocol: Protocol) -> Clusterer:
    import igraph

    entries = matrix.tocoo()
    is_nonzero = entries.data != 0
    # As in scanpy: every stored entry is an edge, in the order stored.
    edges = zip(entries.row[is_nonzero].tolist(), entries.col[is_nonzero].tolist(), strict=True)
    is_directed = protocol.flavor == "leidenalg" or (protocol.directed and protocol.algorithm == "leiden")
    network = igraph.Graph(matrix.shape[0], list(edges), directed=is_directed)
    weights = entries.data[is_nonzero].astype(np.float64).tolist()

    def cluster(resolution: float, seed: int) -> np.ndarray:
        if not weights:
            return np.arange(matrix.shape[0])
        options = {"weights": weights, "n_iterations": protocol.n_iterations}
        if protocol.flavor == "leidenalg":
            import leidenalg

            is_cpm = protocol.objective_function == "CPM"
            quality = leidenalg.CPMVertexPartition if is_cpm else leidenalg.RBConfigurationVertexPartition
            result = leidenalg.find_partition(
                network, quality, resolution_parameter=resolution, seed=seed, **options
            )
            return np.array(result.membership)
        if is_directed and protocol.objective_function == "modularity":
            options["node_weights"] = network.strength(mode="out", weights=weights)
            options["node_in_weights"] = network.strength(mode="in", weights=weights)
        with _igraph_generator_lock:
            igraph.set_random_number_generator(_ScanpyRandom(seed))
            try:
                if protocol.algorithm == "leiden":
                    result = network.community_leiden(
                        protocol.objective_function, resolution=resolution, **options
                    )
                else:
                    result = network.community_multilevel(weights=weights, resolution=resolution)
            finally:
                igraph.set_random_number_generator(random)
        return np.array(result.membership)

    return cluster
