"""Weighted graphs made from lists of neighbours."""

import numpy as np
from numpy import float32, ndarray, uint32, uint64

from .jit import float_from_bits, helper, kernel, prefetch

LANES = 64
ONE = uint64(1)
CSR = tuple[ndarray, ndarray, ndarray]


@helper()
def _exp_negative(x: float) -> float:
    """exp(-x) for x >= 0 to float32 precision, in a form that vectorises; 0 from x = 80."""
    y = min(x, float32(80)) * float32(-1.4426950408889634)
    power = np.floor(y + float32(0.5))
    f = (y - power) * float32(0.6931471805599453)
    tail = float32(1 / 24) + f * (float32(1 / 120) + f * float32(1 / 720))
    series = float32(1) + f * (float32(1) + f * (float32(0.5) + f * (float32(1 / 6) + f * tail)))
    value = series * float_from_bits((np.int32(power) + 127) << 23)
    return value if x < float32(80) else float32(0)


def compute_fuzzy_weights(distances: ndarray) -> ndarray:
    """UMAP's weights exp(-max(0, d - rho) / sigma), each row summing to log2(k + 1).

    The log of a row's sum is convex in 1 / sigma, so Newton's steps from 0 rise monotonically to the
    root. As in UMAP, sigma is at least a thousandth of the row's mean distance.
    """
    weights = np.empty(distances.shape, float32)
    k = distances.shape[1]
    tables = np.zeros((2, k, LANES), float32)
    rows = np.zeros((4, LANES), float32)
    _fill_weights(distances, float32(np.log2(k + 1)), weights, *tables, rows)
    return weights


@kernel(reassociate=True)
def _fill_weights(
    distances: ndarray, target: float, weights: ndarray, excess: ndarray, value: ndarray, rows: ndarray
) -> None:
    """`LANES` cells at a time, so that the steps vectorise. The last three arrays are scratch."""
    n, k = distances.shape
    rate = rows[0]
    max_rate = rows[1]
    mass = rows[2]
    slope = rows[3]
    for start in range(0, n, LANES):
        lanes = min(LANES, n - start)
        for lane in range(lanes):
            row = uint64(start + lane)
            rho, total = float32(0), float32(0)
            for c in range(k):
                if distances[row, c] > 0:
                    rho = distances[row, c]
                    break
            for c in range(k):
                total += distances[row, c]
                excess[c, lane] = max(distances[row, c] - rho, float32(0))
            rate[lane] = 0
            max_rate[lane] = min(1000 * (k + 1) / total, 1e37) if total > 0 else 0
        for _ in range(64):
            for lane in range(lanes):
                mass[lane] = slope[lane] = 0
            for c in range(k):
                for lane in range(lanes):
                    w = _exp_negative(excess[c, lane] * rate[lane])
                    value[c, lane] = w
                    mass[lane] += w
                    slope[lane] += w * excess[c, lane]
            any_active = False
            for lane in range(lanes):
                ratio = mass[lane] / target
                # A lower bound on log(ratio): the step does not overshoot the root.
                step = float32(2) * (ratio - float32(1)) / (ratio + float32(1)) * mass[lane] / slope[lane]
                is_active = (mass[lane] - target > float32(4e-6)) & (rate[lane] < max_rate[lane])
                rate[lane] = min(rate[lane] + step, max_rate[lane]) if is_active else rate[lane]
                any_active |= is_active
            if not any_active:
                break
        for lane in range(lanes):
            for c in range(k):
                weights[uint64(start + lane), c] = value[c, lane]


def build_fuzzy_union(neighbors: ndarray, directed: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """A + A' - A * A' as CSR with unsorted rows and no zeros."""
    n = len(neighbors)
    size = neighbors.size
    transposed = np.zeros(n + 1, uint32), np.empty(size, uint32), np.empty(size, float32)
    indptr = np.zeros(n + 1, uint32)
    indices = np.empty(2 * size + 1, uint32)
    weights = np.empty(2 * size + 1, float32)
    _fill_union(neighbors, directed, transposed, np.zeros(n, float32), (indptr, indices, weights))
    return indptr, indices[: indptr[n]], weights[: indptr[n]]


@kernel()
def _fill_union(neighbors: ndarray, directed: ndarray, transposed: CSR, pending: ndarray, union: CSR) -> None:
    n, k = uint64(neighbors.shape[0]), uint64(neighbors.shape[1])
    ends, sources, incoming = transposed
    indptr, indices, weights = union
    for i in range(n):
        for c in range(k):
            ends[neighbors[i, c] + ONE] += 1
    for i in range(n):
        ends[i + ONE] += ends[i]
    for i in range(n):
        for c in range(k):
            if i + ONE < n:
                prefetch_index = np.int64(ends[neighbors[i + ONE, c]])
                prefetch(sources, prefetch_index)
                prefetch(incoming, prefetch_index)
            j = neighbors[i, c]
            sources[ends[j]] = i
            incoming[ends[j]] = directed[i, c]
            ends[j] += 1
    first, count = uint64(0), uint64(0)
    for i in range(n):
        last = uint64(ends[i])
        for e in range(first, last):
            pending[sources[e]] = incoming[e]
        for c in range(k):
            j = neighbors[i, c]
            a = directed[i, c]
            b = pending[j]
            pending[j] = 0
            indices[count] = j
            weights[count] = a + b - a * b
            count += uint64(a + b > 0)
        for e in range(first, last):
            j = sources[e]
            indices[count] = j
            weights[count] = pending[j]
            count += uint64(pending[j] > 0)
            pending[j] = 0
        first = last
        indptr[i + ONE] = count


@kernel(reassociate=True)
def sum_rows(indptr: ndarray, weights: ndarray, sums: ndarray) -> None:
    for i in range(sums.size):
        total = 0.0
        for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            total += weights[e]
        sums[i] = total


def induce_subgraph(graph: CSR, cells: ndarray) -> CSR:
    """Return the subgraph induced by `cells`."""
    position = np.full(len(graph[0]) - 1, -1, np.int32)
    position[cells] = np.arange(len(cells))
    indptr = np.zeros(len(cells) + 1, uint32)
    indices = np.empty(len(graph[1]) + 1, uint32)
    weights = np.empty(len(graph[1]) + 1, float32)
    _fill_induced(tuple(graph), cells, position, (indptr, indices, weights))
    return indptr, indices[: indptr[-1]], weights[: indptr[-1]]


@kernel()
def _fill_induced(graph: CSR, cells: ndarray, position: ndarray, new: CSR) -> None:
    indptr, indices, weights = graph
    new_indptr, new_indices, new_weights = new
    count = uint64(0)
    for r in range(cells.size):
        for e in range(uint64(indptr[cells[r]]), uint64(indptr[cells[r] + 1])):
            j = position[indices[e]]
            new_indices[count] = j
            new_weights[count] = weights[e]
            count += uint64(j >= 0)
        new_indptr[r + 1] = count


@kernel(allocates=True)
def count_shared_neighbors(neighbors: ndarray) -> ndarray:
    """Count the neighbours that each cell shares with each of its neighbours."""
    n, k = neighbors.shape
    shared = np.zeros((n, k), np.int32)
    marked_by = np.full(n, -1, np.int64)
    for i in range(n):
        for c in range(k):
            marked_by[neighbors[i, c]] = i
        for c in range(k):
            for d in range(k):
                shared[i, c] += marked_by[neighbors[neighbors[i, c], d]] == i
    return shared


@kernel(allocates=True)
def build_snn_graph(
    members: ndarray, starts: ndarray, listed_by: ndarray, min_jaccard: float
) -> tuple[ndarray, ndarray, ndarray]:
    """Return the Jaccard indices >= `min_jaccard` of all cells' `members`. `listed_by` is their transpose."""
    n, k = members.shape
    indptr = np.zeros(n + 1, uint32)
    indices = np.empty(6 * n * k, uint32)
    weights = np.empty(6 * n * k, float32)
    shared = np.zeros(n, np.int32)
    adjacent = np.empty(n + 1, uint32)
    count = 0
    for i in range(n):
        n_adjacent = 0
        for member in members[i]:
            for j in listed_by[starts[member] : starts[member + 1]]:
                adjacent[n_adjacent] = j
                n_adjacent += shared[j] == 0
                shared[j] += 1
        if count + n_adjacent > indices.size:
            indices = np.concatenate((indices, indices))
            weights = np.concatenate((weights, weights))
        for j in adjacent[:n_adjacent]:
            jaccard = shared[j] / (2 * k - shared[j])
            indices[count], weights[count] = j, jaccard
            count += (jaccard >= min_jaccard) & (j != i)
            shared[j] = 0
        indptr[i + 1] = count
    return indptr, indices[:count], weights[:count]


@kernel(allocates=True)
def order_breadth_first(indptr: ndarray, indices: ndarray) -> ndarray:
    """Return all nodes in an order that keeps neighbours close."""
    n = indptr.size - 1
    order = np.empty(n, np.int64)
    visited = np.zeros(n, np.bool_)
    head = 0
    tail = 0
    for root in range(n):
        if not visited[root]:
            order[tail], visited[root] = root, True
            tail += 1
        while head < tail:
            for e in range(indptr[order[head]], indptr[order[head] + 1]):
                if not visited[indices[e]]:
                    order[tail] = indices[e]
                    visited[indices[e]] = True
                    tail += 1
            head += 1
    return order
