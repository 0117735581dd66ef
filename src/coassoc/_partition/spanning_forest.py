"""The threshold graph of C at every threshold, as a maximum spanning forest."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from .._base.types import Sparse
from .._base.workers import split_range
from .._kernels import pairs
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import sort_cells_by_group


class _RoundJob(NamedTuple):
    tiles: pairs.Tiles
    component: np.ndarray  # by position
    offsets: np.ndarray


def _find_outgoing_edges(job: _RoundJob, span: tuple[int, int]) -> tuple[np.ndarray, ...]:
    rows = np.arange(*span)
    component = job.component[rows]
    slot = component - component[0]
    strength = np.zeros(slot[-1] + 1)
    ends = np.zeros((slot[-1] + 1, 2), np.int64)
    bounds = np.column_stack([job.offsets[component], job.offsets[component + 1]])
    batch = pairs.gather_rows(job.tiles, rows, include_undefined=False)
    segments = pairs.Segments(bounds, slot, np.zeros_like(slot))
    pairs.find_max_edges(job.tiles, batch, segments, strength.view(np.int64), ends, pairs.Scratch.empty())
    return np.arange(component[0], component[-1] + 1), strength, ends


def _label_components(n: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    graph = sparse.csr_array((np.ones(len(first), bool), (first, second)), (n, n))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)


class Forest(NamedTuple):
    """Edges between cells that give the components of C >= t for any t >= the forest's `min_strength`."""

    observed: np.ndarray
    first: np.ndarray
    second: np.ndarray
    strength: np.ndarray

    def find_components(self, threshold: float) -> np.ndarray:
        is_retained = self.strength >= threshold
        return np.where(
            self.observed,
            _label_components(len(self.observed), self.first[is_retained], self.second[is_retained]),
            -1,
        )

    def order_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's index in an order with contiguous components, and the edge weight into each.

        Prim's order has this property.
        """
        n = len(self.observed)
        # No edge is listed twice, so the constructor sums nothing.
        adjacency: Sparse = sparse.csr_array((self.strength, (self.first, self.second)), (n, n))
        adjacency = adjacency.maximum(adjacency.T)
        starts = adjacency.indptr.tolist()
        neighbors = adjacency.indices.tolist()
        weights = (-adjacency.data).tolist()
        index = [-1] * n
        incoming: list[float] = []
        for root in np.flatnonzero(self.observed).tolist():
            frontier = [(-0.0, root)]
            while frontier:
                weight, cell = heapq.heappop(frontier)
                if index[cell] < 0:
                    index[cell] = len(incoming)
                    incoming.append(-weight)
                    for edge in range(starts[cell], starts[cell + 1]):
                        if index[neighbors[edge]] < 0:
                            heapq.heappush(frontier, (weights[edge], neighbors[edge]))
        return np.array(index), np.array(incoming)


def build_forest(ensemble: Ensemble, min_strength: float) -> Forest:
    """Borůvka's rounds: each component adds its strongest outgoing edge, if >= `min_strength` > 0."""
    codes = np.where(ensemble.observed, np.cumsum(ensemble.observed) - 1, -1)
    edges: list[tuple[np.ndarray, ...]] = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    while (n_components := codes.max() + 1) > 1:
        if n_components == np.count_nonzero(codes >= 0):
            # Single cells are numbered by similarity, so that tiles can be skipped.
            codes[ensemble.similarity_order[codes[ensemble.similarity_order] >= 0]] = np.arange(n_components)
        layout = ensemble.build_layout(codes)
        offsets = sort_cells_by_group(codes)[1]
        job = _RoundJob(layout.tiles, codes[layout.cells], offsets)
        best = np.zeros(n_components)
        endpoints = np.zeros((n_components, 2), np.int64)
        tasks = split_range(len(layout.cells), layout.rows_per_task)
        for component, strength, ends in ensemble.workers.map(_find_outgoing_edges, job, tasks, "components"):
            is_stronger = strength > best[component]
            best[component[is_stronger]] = strength[is_stronger]
            endpoints[component[is_stronger]] = ends[is_stronger]
        sources = np.flatnonzero(best >= min_strength)
        targets = job.component[endpoints[sources, 1]]
        edges.append((*layout.cells[endpoints[sources]].T, best[sources]))
        merged = np.full(n_components + 1, -1)  # a component with no outgoing edge is final
        _, first, inverse = np.unique(_label_components(n_components, sources, targets)[sources], True, True)
        merged[sources] = np.argsort(np.argsort(first))[inverse]
        codes = merged[codes]
    first, second, strength = (np.concatenate(part) for part in zip(*edges, strict=True))
    return Forest(ensemble.observed, first, second, strength)
