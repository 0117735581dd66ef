"""How far a labelling is from being a clustering of a graph, without clustering it.

Leiden and Louvain end with almost no cell that would gain by moving to another cluster. On another
graph, or at another resolution, more cells would. Their number ranks graphs and resolutions.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._base.workers import Workers
from .._kernels import graph as kernels
from .._runs.clustering import compute_node_sizes
from .._runs.graphs import Graph
from .._runs.neighbors import Space
from .._runs.protocol import Protocol

MAX_CELLS = 20_000
MAX_PROBES = 600
N_NEIGHBORS = 14
MAX_OPTIMUM_MISFIT = 0.015  # of border cells; clusterings stay under 1%, and annotations are over 3%


class Misfit(NamedTuple):
    """For each cell with an edge to another group, the resolutions between which it would stay."""

    min_resolution: np.ndarray
    max_resolution: np.ndarray

    def count(self, resolution: float) -> int:
        return int(np.count_nonzero((resolution < self.min_resolution) | (resolution > self.max_resolution)))

    def is_optimum(self, resolution: float) -> bool:
        return self.count(resolution) <= MAX_OPTIMUM_MISFIT * len(self.min_resolution)

    def determines_resolution(self, resolution: float) -> bool:
        """Whether the labels are an optimum here, and a worse one at half and at twice the resolution."""
        adjacent_count = min(self.count(resolution / 2), self.count(resolution * 2))
        return self.is_optimum(resolution) and adjacent_count > self.count(resolution)


def is_within_noise(count: float, min_count: float) -> bool:
    """Whether a count of misfit cells is no worse than `min_count`, up to Poisson noise."""
    return bool(count <= min_count + 1 + 1.5 * np.sqrt(min_count))


def _sum_group_weights(indptr: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The row, group and summed weight of each row's edges to each group."""
    table = sparse.csr_array(
        (weights.astype(float), groups, indptr), (len(indptr) - 1, groups.max(initial=0) + 1)
    )
    table.sum_duplicates()
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr)), table.indices, table.data


def measure_on_graph(graph: Graph, codes: np.ndarray, protocol: Protocol) -> Misfit:
    """Measure at most `MAX_CELLS` evenly spaced cells. Unlabelled cells count as one more group."""
    groups = codes + 1
    sizes, penalty = compute_node_sizes(graph, protocol)
    totals = np.bincount(groups, sizes)
    cells = np.flatnonzero(groups)
    cells = cells[:: 1 + len(cells) // MAX_CELLS]
    edges = sparse.csr_array((graph.weights, graph.indices, graph.indptr), (graph.n_nodes,) * 2)[cells]
    row, group, weight = _sum_group_weights(edges.indptr, groups[edges.indices], edges.data)
    is_internal = group == groups[cells[row]]
    internal = np.bincount(row, weight * is_internal, len(cells))
    is_move = ~is_internal & (group > 0)
    row = row[is_move]
    group = group[is_move]
    weight = weight[is_move]
    cell = cells[row]
    # The net gain is `gain - resolution * cost`. Rounding must not make a tie a gain.
    gain = weight - internal[row] * (1 + 1e-4)
    cost = penalty * sizes[cell] * (totals[group] - totals[groups[cell]] + sizes[cell])
    with np.errstate(divide="ignore", invalid="ignore"):
        break_even = np.nan_to_num(gain / cost)
    lower = np.zeros(len(cells))
    upper = np.full(len(cells), np.inf)
    np.maximum.at(lower, row[cost >= 0], break_even[cost >= 0])
    np.minimum.at(upper, row[cost < 0], break_even[cost < 0])
    border = np.unique(row)
    return Misfit(lower[border], upper[border])


def _sum_neighbor_shares(space: Space, codes: np.ndarray, cells: np.ndarray, workers: Workers) -> np.ndarray:
    """For each cell, the share of its neighbours in its own group, and in the strongest other one."""
    nearest = space.search(N_NEIGHBORS, workers, cells)
    weights = kernels.compute_fuzzy_weights(nearest.distances)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    indptr = np.arange(len(cells) + 1) * weights.shape[1]
    row, group, weight = _sum_group_weights(indptr, codes[nearest.indices].ravel() + 1, weights.ravel())
    is_other = (group != codes[cells[row]] + 1) & (group > 0)
    shares = np.zeros((2, len(cells)))
    np.maximum.at(shares, (is_other.astype(int), row), weight)
    return shares


def select_border_cells(space: Space, codes: np.ndarray, workers: Workers) -> np.ndarray:
    """A few of the cells with most neighbours in other groups. Only those distinguish embeddings."""
    cells = np.flatnonzero(codes >= 0)
    cells = cells[:: 1 + len(cells) // (5 * MAX_PROBES)]
    within, _ = _sum_neighbor_shares(space, codes, cells, workers)
    return np.asarray(cells[np.argsort(within, kind="stable")[: np.clip(len(cells) // 5, 100, MAX_PROBES)]])


def measure_in_space(space: Space, codes: np.ndarray, cells: np.ndarray, workers: Workers) -> float:
    """An approximation that builds no graph: by how much these cells' neighbours favour other groups."""
    within, between = _sum_neighbor_shares(space, codes, cells, workers)
    return float(np.maximum(between - within, 0).sum())
