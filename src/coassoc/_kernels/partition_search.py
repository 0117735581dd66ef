"""Partition search: split cells into near-identical groups, and move those between clusters.

`gain[a, b]` is the loss reduction from joining nodes a and b, and `affinity[c, a]` its sum over cluster c.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .jit import helper, kernel

MODE_SAMPLE_SIZE = 48  # cells


@helper(inline=False)
def _compute_mode(labels: ndarray, cells: ndarray, votes: ndarray, mode: ndarray) -> None:
    """Fill `mode` with the majority label of each run over a sample of `cells`, or -1."""
    for run in range(mode.size):
        mode[run] = -1
        votes[run] = 0
    for position in range(0, cells.size, 1 + cells.size // MODE_SAMPLE_SIZE):
        row = labels[cells[position]]
        for run in range(mode.size):
            is_sampled = row[run] >= 0
            mode[run] = row[run] if is_sampled & (votes[run] == 0) else mode[run]
            votes[run] += np.int16(is_sampled) * (np.int16(1) if mode[run] == row[run] else np.int16(-1))


@helper()
def _count_diffs(row: ndarray, mode: ndarray) -> int:
    count = np.int32(0)
    for run in range(mode.size):
        count += np.int32((row[run] != mode[run]) & ((row[run] | mode[run]) >= 0))
    return count


@helper(inline=False)
def _measure_spread(
    labels: ndarray, cells: ndarray, votes: ndarray, mode: ndarray, seed: int
) -> tuple[int, int]:
    """Return the total Hamming distance to the mode, and a cell sampled with weight distance squared."""
    _compute_mode(labels, cells, votes, mode)
    total = 0
    total_weight = 0.0
    outlier = cells[0]
    for cell in cells:
        distance = _count_diffs(labels[cell], mode)
        if distance:
            total += distance
            total_weight += distance * distance
            uniform = (cell + seed + cells.size) * 0.6180339887498949 % 1  # stateless, quasi-random
            outlier = cell if uniform * total_weight < distance * distance else outlier
    return total, outlier


def bisect_groups(labels: ndarray, cells: ndarray, starts: ndarray, n_groups: int, seed: int) -> int:
    """Bisect the most dispersed segment of `cells` by k-modes until `starts` is full. Count the segments.

    The first `n_groups` entries of `starts` ascend; later ones are appended in order of creation.
    """
    by_run = np.empty((3, labels.shape[1]), np.int16)
    by_segment = np.empty((3, len(starts)), np.int64)
    return int(_bisect_segments(labels, cells, starts, n_groups, seed, (*by_run, *by_segment)))


@kernel()
def _bisect_segments(
    labels: ndarray, cells: ndarray, starts: ndarray, n_groups: int, seed: int, scratch: tuple[ndarray, ...]
) -> int:
    n_runs = labels.shape[1]
    votes, center, seed_center, stops, spread, outlier = scratch
    for g in range(n_groups):
        stops[g] = starts[g + 1] if g + 1 < n_groups else cells.size
        spread[g], outlier[g] = _measure_spread(labels, cells[starts[g] : stops[g]], votes, center, seed)
    while n_groups < starts.size:
        g = 0
        for other in range(n_groups):
            g = other if spread[other] > spread[g] else g
        if spread[g] == 0:
            break
        segment = cells[starts[g] : stops[g]]
        _compute_mode(labels, segment, votes, center)
        for run in range(n_runs):
            seed_center[run] = labels[outlier[g], run] if labels[outlier[g], run] >= 0 else center[run]
        for _ in range(2):
            n_left = 0
            for k in range(segment.size):
                if _count_diffs(labels[segment[k]], center) <= _count_diffs(labels[segment[k]], seed_center):
                    segment[n_left], segment[k] = segment[k], segment[n_left]
                    n_left += 1
            _compute_mode(labels, segment[:n_left], votes, center)
            _compute_mode(labels, segment[n_left:], votes, seed_center)
        if n_left == 0 or n_left == segment.size:
            n_left = segment.size // 2
        starts[n_groups], stops[n_groups], stops[g] = starts[g] + n_left, stops[g], starts[g] + n_left
        for half in (g, n_groups):
            spread[half], outlier[half] = _measure_spread(
                labels, cells[starts[half] : stops[half]], votes, center, seed
            )
        n_groups += 1
    return n_groups


class Partition(NamedTuple):
    """An assignment of nodes to clusters, with spare capacity for empty clusters."""

    gain: ndarray
    affinity: ndarray
    size: ndarray
    cluster: ndarray
    max_affinity: ndarray  # scratch, per node
    previous_cluster: ndarray  # scratch, per node

    @classmethod
    def create(cls, gain: ndarray, affinity: ndarray, size: ndarray, cluster: ndarray) -> Partition:
        return cls(gain, affinity, size, cluster, np.empty(len(cluster)), np.empty_like(cluster))


@helper(inline=False)
def _move_node(partition: Partition, node: int, target: int) -> float:
    gain, affinity, size, cluster, _, _ = partition
    source = cluster[node]
    delta = affinity[target, node] - affinity[source, node]
    for other in range(cluster.size):
        affinity[source, other] -= gain[node, other]
    for other in range(cluster.size):
        affinity[target, other] += gain[node, other]
    size[source] -= 1
    size[target] += 1
    cluster[node] = target
    return delta


@helper()
def _find_empty_cluster(size: ndarray) -> int:
    c = 0
    while size[c]:
        c += 1
    return c


@kernel()
def reassign_nodes(partition: Partition, tolerance: float) -> float:
    """Move single nodes while a move gains more than `tolerance`, and return the total gain."""
    _, affinity, size, cluster, best, _ = partition
    total_gain, moved = 0.0, True
    while moved:
        moved = False
        for node in range(cluster.size):
            best[node] = 0
        for c in range(size.size):
            if size[c]:
                for node in range(cluster.size):
                    best[node] = affinity[c, node] if affinity[c, node] > best[node] else best[node]
        for node in range(cluster.size):
            if best[node] > affinity[cluster[node], node] + tolerance:
                target = _find_empty_cluster(size)
                for c in range(size.size):
                    target = c if size[c] and affinity[c, node] > affinity[target, node] else target
                if affinity[target, node] > affinity[cluster[node], node] + tolerance:
                    total_gain += _move_node(partition, node, target)
                    moved = True
    return total_gain


@kernel()
def perturb_partition(
    partition: Partition, similarity: ndarray, pivots: ndarray, thresholds: ndarray, tolerance: float
) -> float:
    """For each pivot, move the nodes with `similarity` >= its threshold to a new cluster, and reassign nodes.

    A net loss is reverted. A low threshold merges clusters and a high one splits them.
    """
    total_gain = reassign_nodes(partition, tolerance)
    _, _, size, cluster, _, previous_cluster = partition
    for k in range(pivots.size):
        target = _find_empty_cluster(size)
        delta = 0.0
        for node in range(cluster.size):
            previous_cluster[node] = cluster[node]
            if similarity[pivots[k], node] >= thresholds[k] or node == pivots[k]:
                delta += _move_node(partition, node, target)
        delta += reassign_nodes(partition, tolerance)
        if delta > -tolerance:  # zero-gain moves are accepted too, to cross plateaus
            total_gain += delta
        else:
            for node in range(cluster.size):
                if cluster[node] != previous_cluster[node]:
                    _move_node(partition, node, previous_cluster[node])
    return total_gain
