"""Passes over one subsample's ladder.

`levels` is levels x microclusters, and holds their clusters. `entries` is a sparse table of microclusters x
groups, as rows of a microcluster, a group and their number of cells, sorted by group.
"""

import numpy as np
from numpy import ndarray

from .jit import helper, kernel
from .matches import N_FIELDS, match_group

CLUSTER, GROUP, COUNT = range(3)
MINOR_PART = 0.5  # of the typical part; a smaller one counts in proportion to its size


@helper(inline=False)
def _sum_level(entries: ndarray, level: ndarray, parts: ndarray, part_of_cluster: ndarray) -> int:
    """Fill `parts` like `entries`, but for the clusters of `level`. Return the number of rows."""
    n_parts = first_part = 0
    for cluster in range(part_of_cluster.size):
        part_of_cluster[cluster] = -1
    for entry in range(entries.shape[0]):
        group = entries[entry, GROUP]
        if entry and group != entries[entry - 1, GROUP]:
            first_part = n_parts
        cluster = level[entries[entry, CLUSTER]]
        if part_of_cluster[cluster] < first_part:
            part_of_cluster[cluster] = n_parts
            parts[n_parts, CLUSTER], parts[n_parts, GROUP], parts[n_parts, COUNT] = cluster, group, 0
            n_parts += 1
        parts[part_of_cluster[cluster], COUNT] += entries[entry, COUNT]
    return n_parts


@kernel(allocates=True)
def match_levels(
    entries: ndarray, n_groups: int, starts: ndarray, members: ndarray, levels: ndarray
) -> ndarray:
    """Unions x levels x fields; 0 for a union that the subsample lacks.

    The groups of union u are `members[starts[u] : starts[u + 1]]`.
    """
    n_clusters = np.int64(levels.max()) + 1
    matches = np.zeros((starts.size - 1, levels.shape[0], N_FIELDS))
    parts, clusters = np.empty_like(entries), np.empty(n_clusters + 1, np.int64)
    sums, overlaps = np.zeros(n_clusters), np.empty(n_clusters)
    for level in range(levels.shape[0]):
        sizes, bounds = np.zeros(n_clusters), np.zeros(n_groups + 1, np.int64)
        for part in range(_sum_level(entries, levels[level], parts, clusters)):
            sizes[parts[part, CLUSTER]] += parts[part, COUNT]
            bounds[parts[part, GROUP] + 1] += 1
        for group in range(n_groups):
            bounds[group + 1] += bounds[group]
        for union in range(starts.size - 1):
            n_touched = 0
            for group in members[starts[union] : starts[union + 1]]:
                for part in range(bounds[group], bounds[group + 1]):
                    cluster = clusters[n_touched] = parts[part, CLUSTER]
                    n_touched += sums[cluster] == 0
                    sums[cluster] += parts[part, COUNT]
            for index in range(n_touched):
                overlaps[index] = sums[clusters[index]]
                sums[clusters[index]] = 0
            if n_touched:
                match_group(clusters[:n_touched], overlaps[:n_touched], sizes, matches[union, level])
    return matches


@kernel(allocates=True)
def compute_shares(
    entries: ndarray, levels: ndarray, weights: ndarray, discounts_minor_parts: bool
) -> ndarray:
    """Microclusters x groups: the group's share of the cluster, summed with levels x groups `weights`."""
    n_groups, n_clusters = weights.shape[1], np.int64(levels.max()) + 1
    result = np.zeros((levels.shape[1], n_groups), np.float32)
    shares = np.zeros((n_clusters, n_groups), np.float32)
    parts, scratch = np.empty_like(entries), np.empty(n_clusters, np.int64)
    for level in range(levels.shape[0]):
        n_parts = _sum_level(entries, levels[level], parts, scratch)
        sizes, group_sizes, squares = np.zeros(n_clusters), np.zeros(n_groups), np.zeros(n_groups)
        for part in range(n_parts):
            cluster, group, count = parts[part, CLUSTER], parts[part, GROUP], parts[part, COUNT]
            sizes[cluster] += count
            group_sizes[group] += count
            squares[group] += count * count
        for part in range(n_parts):
            cluster, group, count = parts[part, CLUSTER], parts[part, GROUP], parts[part, COUNT]
            typical = squares[group] / group_sizes[group]  # the part that the group's average cell is in
            discount = min(1, count / (MINOR_PART * typical)) if discounts_minor_parts else 1
            shares[cluster, group] = discount * weights[level, group] * count / sizes[cluster]
        for microcluster in range(levels.shape[1]):
            source, target = shares[levels[level, microcluster]], result[microcluster]
            for group in range(n_groups):
                target[group] += source[group]
        for part in range(n_parts):
            shares[parts[part, CLUSTER], parts[part, GROUP]] = 0
    return result


@kernel(allocates=True)
def count_joined_pairs(entries: ndarray, levels: ndarray, together: ndarray) -> None:
    """Add to the lower triangle of groups x groups `together` the pairs of cells that each level joins."""
    n_clusters = np.int64(levels.max()) + 1
    parts, last_part = np.empty_like(entries), np.empty(n_clusters, np.int64)
    previous_part = np.empty(entries.shape[0], np.int64)  # links the parts of each cluster
    for level in range(levels.shape[0]):
        n_parts = _sum_level(entries, levels[level], parts, last_part)
        for cluster in range(n_clusters):
            last_part[cluster] = -1
        for part in range(n_parts):
            previous_part[part] = last_part[parts[part, CLUSTER]]
            other = last_part[parts[part, CLUSTER]] = part
            row = together[parts[part, GROUP]]
            while other >= 0:
                row[parts[other, GROUP]] += parts[part, COUNT] * parts[other, COUNT]
                other = previous_part[other]


@kernel(allocates=True)
def average_votes(labels: ndarray, offsets: ndarray, votes: ndarray) -> ndarray:
    """Cells x groups: the mean of the rows of `votes` for a cell's microclusters; 0 for a cell in no run."""
    result = np.zeros((labels.shape[0], votes.shape[1]), np.float32)
    for cell in range(labels.shape[0]):
        n_runs = 0
        for run in range(labels.shape[1]):
            if labels[cell, run] >= 0:
                microcluster = offsets[run] + labels[cell, run]
                n_runs += 1
                for group in range(votes.shape[1]):
                    result[cell, group] += votes[microcluster, group]
        for group in range(votes.shape[1]):
            result[cell, group] /= max(n_runs, 1)
    return result
