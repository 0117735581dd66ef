"""The match of a group with the clusters of a run. Every Jaccard index in coassoc is computed here."""

from numpy import ndarray

from .jit import helper, kernel

# The fields of a match. The main cluster holds most of the group; of several, it is the smallest.
JACCARD, UNION_JACCARD, GROUP_SIZE, MAIN_CLUSTER, MAIN_OVERLAP, MAIN_SIZE = range(6)
N_FIELDS = 6


@helper()
def match_group(clusters: ndarray, overlaps: ndarray, cluster_sizes: ndarray, match: ndarray) -> None:
    """Fill `match` from the group's number of cells (`overlaps`) in each of the distinct `clusters`."""
    group_size = 0.0
    for overlap in overlaps:
        group_size += overlap
    jaccard = inside = outside = main_overlap = main_size = 0.0
    main_cluster = 0
    for index in range(clusters.size):
        cluster = clusters[index]
        overlap = overlaps[index]
        size = cluster_sizes[cluster]
        jaccard = max(jaccard, overlap / (group_size + size - overlap))
        if 2 * overlap > size:  # the union is that of the clusters that lie mostly inside the group
            inside += overlap
            outside += size - overlap
        wins_tie = size < main_size or (size == main_size and cluster < main_cluster)
        if overlap > main_overlap or (overlap == main_overlap and wins_tie):
            main_cluster, main_overlap, main_size = cluster, overlap, size
    match[JACCARD] = jaccard
    match[UNION_JACCARD] = inside / (group_size + outside)
    match[GROUP_SIZE] = group_size
    match[MAIN_CLUSTER] = main_cluster
    match[MAIN_OVERLAP] = main_overlap
    match[MAIN_SIZE] = main_size


@kernel()
def match_segments(
    bounds: ndarray, clusters: ndarray, overlaps: ndarray, cluster_sizes: ndarray, matches: ndarray
) -> None:
    """Fill a row of `matches` for each segment of `clusters` and `overlaps`: one group in one run."""
    for segment in range(bounds.size - 1):
        start, stop = bounds[segment], bounds[segment + 1]
        match_group(clusters[start:stop], overlaps[start:stop], cluster_sizes, matches[segment])
