"""How the clusters of each run match the groups of a labelling."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._base.arithmetic import divide_or_nan
from .._base.types import Sparse
from .._kernels import matches as kernels
from .._matrix.ensemble import Ensemble

ROUNDING = 1e-12  # a mean that equals a cut-off in exact arithmetic must reach it


def count_pairs(sizes: np.ndarray) -> np.ndarray:
    return np.asarray(sizes * (sizes - 1) // 2)


class BestMatches(NamedTuple):
    """Matches of groups with runs. The last axis of `fields` is described in `_kernels/matches.py`."""

    fields: np.ndarray

    @property
    def jaccard(self) -> np.ndarray:
        return self.fields[..., kernels.JACCARD]

    @property
    def group_size(self) -> np.ndarray:
        return self.fields[..., kernels.GROUP_SIZE]

    @property
    def main_size(self) -> np.ndarray:
        """The size of the cluster that holds most of the group."""
        return self.fields[..., kernels.MAIN_SIZE]

    def compute_statistics(self, min_jaccard: float) -> dict[str, np.ndarray]:
        """The values whose means over runs decide whether a group is recovered, by the name of that mean."""
        threshold = min_jaccard - ROUNDING
        overlap = self.fields[..., kernels.MAIN_OVERLAP]
        return {
            "jaccard": self.jaccard,
            "union_jaccard": self.fields[..., kernels.UNION_JACCARD],
            "split_rate": overlap < threshold * self.group_size,
            "merge_rate": overlap < threshold * self.main_size,
        }


def match_segments(
    starts: np.ndarray, clusters: np.ndarray, overlaps: np.ndarray, cluster_sizes: np.ndarray
) -> BestMatches:
    """One match for each segment of `clusters` and `overlaps`. The segments begin at `starts`."""
    fields = np.empty((len(starts), kernels.N_FIELDS))
    bounds = np.append(starts, len(clusters))
    arrays = (clusters.astype(np.int64), overlaps.astype(float), cluster_sizes.astype(float))
    kernels.match_segments(bounds, *arrays, fields)
    return BestMatches(fields)


class Matches:
    """The overlaps of groups with the clusters of all runs.

    `overlap`, `cluster` and `segment` have an entry for each group and cluster that share cells.
    `group`, `run`, `n_sampled` and `best` have one for each group and run that holds any of its cells.
    """

    def __init__(self, table: Sparse, ensemble: Ensemble, cluster_sizes: np.ndarray | None = None) -> None:
        """`table` is groups x clusters. If its groups do not partition the cells, pass `cluster_sizes`."""
        self.table = table
        self.n_groups, n_clusters = table.shape
        self.n_runs = ensemble.n_runs
        self.overlap, self.cluster = table.data, table.indices
        if cluster_sizes is None:
            cluster_sizes = np.bincount(self.cluster, self.overlap, n_clusters).astype(np.int64)
        self.cluster_sizes = cluster_sizes
        self.run_of_cluster = ensemble.run_of_cluster
        group = np.repeat(np.arange(self.n_groups), np.diff(table.indptr))
        run = self.run_of_cluster[self.cluster]
        is_first = np.diff(group * self.n_runs + run, prepend=-1) != 0
        self.starts = np.flatnonzero(is_first)
        self.segment = np.cumsum(is_first) - 1
        self.group = group[self.starts]
        self.run = run[self.starts]
        self.n_sampled = self._sum_segments(self.overlap)

    def _sum_segments(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.add.reduceat(values, self.starts))

    def _sum_by_run(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.run, values, self.n_runs)

    @cached_property
    def best(self) -> BestMatches:
        return match_segments(self.starts, self.cluster, self.overlap, self.cluster_sizes)

    @property
    def joined_share(self) -> np.ndarray:
        """The share of the group's sampled pairs that the run puts in one cluster."""
        return np.asarray(
            divide_or_nan(self._sum_segments(count_pairs(self.overlap)), count_pairs(self.n_sampled))
        )

    def average_runs(self, values: np.ndarray) -> np.ndarray:
        """For each group, the mean over the runs that hold any of its cells."""
        return np.asarray(divide_or_nan(*(np.bincount(self.group, v, self.n_groups) for v in (values, None))))

    def average_statistics(self, min_jaccard: float) -> dict[str, np.ndarray]:
        statistics = self.best.compute_statistics(min_jaccard)
        return {name: self.average_runs(values) for name, values in statistics.items()}

    def to_grid(self, values: np.ndarray) -> np.ndarray:
        """Groups x runs, NaN where the run lacks the group."""
        grid = np.full((self.n_groups, self.n_runs), np.nan)
        grid[self.group, self.run] = values
        return grid

    def compute_merge_rate(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each two groups, the share of the runs holding both that put most of both in one cluster."""
        main = self.to_grid(self.best.fields[:, kernels.MAIN_CLUSTER])
        n_runs = np.isfinite(main[first] + main[second]).sum(axis=1)
        return np.asarray(divide_or_nan((main[first] == main[second]).sum(axis=1), n_runs))

    def count_joined_pairs(self) -> tuple[np.ndarray, ...]:
        """For each run: the pairs it holds, and those joined by the labelling, by the run, and by both."""
        return (
            count_pairs(self._sum_by_run(self.n_sampled)),
            self._sum_by_run(count_pairs(self.n_sampled)),
            np.bincount(self.run_of_cluster, count_pairs(self.cluster_sizes), self.n_runs),
            self._sum_by_run(self._sum_segments(count_pairs(self.overlap))),
        )

    def compute_variation_of_information(self) -> np.ndarray:
        """For each run, in nats."""
        product = self.n_sampled[self.segment] * self.cluster_sizes[self.cluster]
        terms = self.overlap * np.log(product / self.overlap**2)
        return np.asarray(
            divide_or_nan(self._sum_by_run(self._sum_segments(terms)), self._sum_by_run(self.n_sampled))
        )


def match_runs(ensemble: Ensemble, codes: np.ndarray, first_run: int = 0) -> Matches:
    """Match the groups of `codes` with the runs from `first_run` on."""
    return Matches(ensemble.count_overlaps(codes, None, first_run), ensemble)


def compute_mean_jaccard(ensemble: Ensemble, codes: np.ndarray) -> np.ndarray:
    matches = match_runs(ensemble, codes)
    return matches.average_runs(matches.best.jaccard)


def join_inner_clusters(ensemble: Ensemble, matches: Matches, group_mask: np.ndarray) -> Ensemble:
    """The runs, with the clusters that lie mostly inside one group of `group_mask` joined in each run."""
    is_inside = 2 * matches.overlap > matches.cluster_sizes[matches.cluster]
    entries = np.flatnonzero(is_inside & group_mask[matches.group[matches.segment]])
    _, first_entry, segment = np.unique(matches.segment[entries], return_index=True, return_inverse=True)
    joined = ensemble.label_of_cluster
    joined[matches.cluster[entries]] = joined[matches.cluster[entries[first_entry]]][segment]
    by_run = np.split(joined.astype(np.int16), ensemble.offsets[1:-1])
    labels = [np.append(new, np.int16(-1))[old] for new, old in zip(by_run, ensemble.labels.T, strict=True)]
    return Ensemble(np.array(labels).T, ensemble.min_support, ensemble.workers)
