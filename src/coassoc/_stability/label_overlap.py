"""Agreement between two labellings of the same cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .matches import match_segments

MAX_CELLS = 50_000


def _compute_group_max(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    maxima = np.zeros(groups.max(initial=0) + 1)
    np.maximum.at(maxima, groups, values)
    return maxima


def _compute_agreement(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> float:
    if not len(counts):
        return 0.0
    total = 0.0
    for groups, clusters in ((first, second), (second, first)):
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        best = match_segments(starts, clusters[order], counts[order], np.bincount(clusters, counts))
        total += best.jaccard @ best.group_size
    return float(total / (2 * counts.sum()))


def _count_pairs(first: np.ndarray, second: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, ...]:
    positions, pairs = pd.factorize((first.astype(np.int64) << 32) + second.astype(np.int64))
    return pairs >> 32, pairs & (2**32 - 1), np.bincount(positions, weights, len(pairs))


class Overlaps:
    """The contingency table of `groups` and `clusters`, on evenly spaced cells labelled in both."""

    def __init__(self, groups: np.ndarray, clusters: np.ndarray) -> None:
        cells = np.flatnonzero((groups >= 0) & (clusters >= 0))
        cells = cells[:: 1 + len(cells) // MAX_CELLS]
        self.group, self.cluster, self.counts = _count_pairs(groups[cells], clusters[cells], None)

    @property
    def agreement(self) -> float:
        """The best Jaccard index of a cell's group with a cluster, and the reverse; the mean over cells."""
        return _compute_agreement(self.group, self.cluster, self.counts)

    @property
    def merged_agreement(self) -> float:
        """`agreement` after merging the clusters whose largest overlap is with the same group."""
        parent_group = np.zeros(self.cluster.max(initial=0) + 1, np.int64)
        is_largest = self.counts == _compute_group_max(self.counts, self.cluster)[self.cluster]
        parent_group[self.cluster[is_largest]] = self.group[is_largest]
        return _compute_agreement(*_count_pairs(self.group, parent_group[self.cluster], self.counts))

    @property
    def clusters_per_group(self) -> float:
        return len(np.unique(self.cluster)) / max(1, len(np.unique(self.group)))


def compare_consecutive(labellings: Sequence[np.ndarray]) -> list[float]:
    """The agreement of each labelling with the next, cyclically."""
    shifted = [*labellings[1:], labellings[0]]
    return [Overlaps(current, other).agreement for current, other in zip(labellings, shifted, strict=True)]
