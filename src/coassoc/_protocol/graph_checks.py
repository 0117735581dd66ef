"""Check that a stored embedding or graph matches the one computed from the same data."""

import numpy as np

from .._base.types import Sparse
from .._base.workers import Workers
from .._runs import graphs
from .._runs.neighbors import Neighbors, Space

N_PROBES = 300


def _draw_probes(n_cells: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n_cells, min(n_cells, N_PROBES), replace=False)


def measure_neighbor_overlap(first: Space, second: Space, k: int, workers: Workers) -> float:
    """The share of probed neighbours in `first` that are as near in `second` as its own k nearest."""
    rows = _draw_probes(len(first))
    radius = second.search(k, workers, rows).distances[:, -1:]
    return float(
        np.mean(second.compute_distances(rows, first.search(k, workers, rows).indices) <= radius * 1.0001)
    )


def measure_edge_overlap(space: Space, graph: Sparse, workers: Workers) -> float:
    """The share of probed cells' nearest neighbours to which the graph has an edge."""
    rows = _draw_probes(len(space))
    nearest = space.search(10, workers, rows).indices.astype(np.int64)
    return float(np.mean(graph[rows[:, None], nearest].toarray() > 0))


def _read_stored_neighbors(distances: Sparse, k: int) -> Neighbors:
    """The k nearest entries of each row. A row that has fewer starts with the cell itself, repeated."""
    n = distances.shape[0]
    lengths = np.diff(distances.indptr)
    width = max(k, int(lengths.max()))
    self_index = np.arange(n, dtype=np.uint32)[:, None]
    indices = np.repeat(self_index, width, axis=1)
    values = np.zeros((n, width), np.float32)
    is_stored = np.arange(width) < lengths[:, None]
    indices[is_stored], values[is_stored] = distances.indices, distances.data
    others = indices != self_index
    missing = np.maximum(k - others.sum(axis=1, keepdims=True), 0)
    padding = ~others & (np.cumsum(~others, axis=1, dtype=np.int16) <= missing)
    order = np.argsort(np.where(others, values, np.where(padding, -1, np.inf)), axis=1, kind="stable")[:, :k]
    return Neighbors(np.take_along_axis(indices, order, 1), np.take_along_axis(values * others, order, 1))


def explain_mismatch(
    space: Space, distances: Sparse, connectivities: Sparse, k: int, method: str, workers: Workers
) -> str | None:
    """Why the stored graph is not the graph of the k nearest other cells in `space`, or None if it is."""
    k = min(k, len(space) - 1)
    if k < 1:
        return None
    if np.diff(distances.indptr).max() > k + 2:
        return "it has more neighbours than its record says"
    stored = _read_stored_neighbors(distances if space.unit == 1 else distances / np.float64(space.unit), k)
    incomplete = np.flatnonzero(stored.indices[:, 0] == np.arange(len(space)))
    rows = np.union1d(_draw_probes(len(space)), incomplete[_draw_probes(len(incomplete))[:20]])
    exact = space.search(k, workers, rows)
    tolerance = 1e-3 * exact.distances[:, -1:] + 2e-3 * np.median(exact.distances)
    # Some versions of scanpy store no distance to a duplicate cell.
    if (exact.distances[np.isin(rows, incomplete), 0] > 0).any():
        return "some cells lack neighbours, as after subsetting"
    listed = stored.indices[rows]
    actual = space.compute_distances(rows, listed)
    if np.mean(np.abs(actual - stored.distances[rows]) > tolerance + 1e-3 * actual) > 0.02:
        return "its distances are not those of the embedding"
    # An approximate search misses neighbours, but almost none that are a neighbour's neighbour.
    two_hop = stored.indices[listed].reshape(len(rows), -1)
    is_listed = (exact.indices[:, :, None] == listed[:, None]).any(axis=2)
    is_nearer = exact.distances < actual.max(axis=1, keepdims=True) - tolerance
    is_missed = is_nearer & ~is_listed
    for row in np.flatnonzero(is_missed.any(axis=1)):
        is_missed[row] &= np.isin(exact.indices[row], two_hop[row])
    if is_missed.mean() > 0.05 or (is_nearer & ~is_listed).mean() > 0.6:
        return "its edges do not go to the nearest cells of the embedding"
    rows = rows[exact.distances[:, 0] > 0]  # among duplicates, scanpy stores other ties than it weighted
    rebuilt = graphs.build_from_neighbors(stored, method).to_scipy()[rows]
    if abs(rebuilt - connectivities[rows]).sum() > 0.02 * rebuilt.sum():
        return "its weights do not follow from its distances"
    return None
