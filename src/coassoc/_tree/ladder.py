"""Subsamples that were each clustered at a ladder of resolutions.

A subsample is cut once into *microclusters*, and every level joins those. So it takes one label for each
cell, and a small table of each microcluster's cluster at each level.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._base.arithmetic import divide_or_nan
from .._base.types import Sparse
from .._base.workers import split_range
from .._kernels import ladder as kernels
from .._matrix.ensemble import Ensemble
from .._stability.matches import BestMatches
from .._stability.verdicts import Cutoffs

CHANCE_JACCARD = 0.6  # slices of a continuum reach this much, so persistence counts from here
STEP = 0.5  # between levels, in doublings of the resolution
SHARPNESS = 12  # a level's weight in a group's votes is its Jaccard index to this power
SUBSAMPLES_PER_TASK = 5
POOLED_LEVELS = 2  # of each subsample, in the ensemble that stands for the whole ladder


def rescale_jaccard(jaccard: np.ndarray, share: np.ndarray, chance: float = CHANCE_JACCARD) -> np.ndarray:
    """Rescale from `chance` to 0, for groups of this `share` of the cells."""
    # A group of most of the cells matches a single cluster of them all, which shows nothing.
    baseline = np.where(share < 1, np.maximum(chance, share), chance)
    return np.asarray(np.maximum(0, (jaccard - baseline) / (1 - baseline)))


def integrate_persistence(rescaled: np.ndarray, doublings: np.ndarray) -> np.ndarray:
    """From groups x resolutions of rescaled indices, and the range of log2 resolution that each covers."""
    return np.asarray((rescaled * doublings).sum(axis=1))


class Profile(NamedTuple):
    """Groups x levels: means over the subsamples that hold any of a group's cells."""

    jaccard: np.ndarray
    union_jaccard: np.ndarray
    split_rate: np.ndarray
    merge_rate: np.ndarray
    rescaled: np.ndarray

    @property
    def persistence(self) -> np.ndarray:
        return integrate_persistence(self.rescaled, np.full(self.rescaled.shape[1], STEP))

    @property
    def best_level(self) -> np.ndarray:
        """Of levels that are as good as equal, the middle one."""
        jaccard = np.nan_to_num(self.jaccard)
        is_best = jaccard >= jaccard.max(axis=1, keepdims=True) - 1e-9
        return np.asarray(
            (2 * np.cumsum(is_best, axis=1) > is_best.sum(axis=1, keepdims=True)).argmax(axis=1)
        )

    @property
    def best_statistics(self) -> dict[str, np.ndarray]:
        """Those that decide recovery, at each group's best level."""
        index = np.arange(len(self.jaccard)), self.best_level
        return {name: values[index] for name, values in self._asdict().items() if name != "rescaled"}


class Overlaps(NamedTuple):
    """The cells that groups share with the microclusters of each subsample."""

    entries: list[np.ndarray]  # for each subsample, as `_kernels/ladder.py` describes
    sizes: np.ndarray  # subsamples x groups


class Ladder:
    """`clusters` is levels x microclusters; those of subsample s begin at `starts[s]`."""

    def __init__(
        self, microclusters: Ensemble, clusters: np.ndarray, starts: np.ndarray, resolutions: Sequence[float]
    ) -> None:
        self.microclusters = microclusters
        self.resolutions = np.asarray(resolutions, float)
        self.workers = microclusters.workers
        counts = np.diff(microclusters.offsets)  # after slicing, the last microclusters may be gone
        self.levels = [
            np.ascontiguousarray(clusters[:, start : start + count], np.int16)
            for start, count in zip(starts, counts, strict=False)
        ]

    @classmethod
    def from_runs(cls, runs: Ensemble) -> Ladder:
        """A ladder of one level: the runs as they are."""
        return cls(runs, runs.label_of_cluster[None], runs.offsets, [1])

    def _get_labels(self, run: int, level: int) -> np.ndarray:
        return np.asarray(np.append(self.levels[run][level], np.int16(-1))[self.microclusters.labels[:, run]])

    def select_level(self, level: int, min_support: int = 1) -> Ensemble:
        labels = [self._get_labels(run, level) for run in range(self.microclusters.n_runs)]
        return Ensemble(np.array(labels).T, min_support, self.workers)

    @property
    def pooled_runs(self) -> list[tuple[int, int]]:
        """Subsamples and levels, spread evenly over the ladder."""
        count = POOLED_LEVELS * self.microclusters.n_runs
        return [(k % self.microclusters.n_runs, k * len(self.resolutions) // count) for k in range(count)]

    def pool_levels(self, min_support: int = 1) -> Ensemble:
        return Ensemble(
            np.array([self._get_labels(*run) for run in self.pooled_runs]).T, min_support, self.workers
        )

    def count_overlaps(self, codes: np.ndarray, n_groups: int | None = None) -> Overlaps:
        table = self.microclusters.count_overlaps(codes, n_groups).tocoo()
        run = self.microclusters.run_of_cluster[table.col]
        entries = np.column_stack([self.microclusters.label_of_cluster[table.col], table.row, table.data])
        order = np.argsort(run.astype(np.int16), kind="stable")
        ends = np.cumsum(np.bincount(run, minlength=self.microclusters.n_runs))
        sizes = np.zeros((len(ends), table.shape[0]))
        np.add.at(sizes, (run, table.row), table.data)
        return Overlaps(np.split(entries[order], ends[:-1]), sizes)

    def _map_subsamples(self, function: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        """Call `function` with batches of the subsamples that hold cells."""
        runs = np.flatnonzero(np.diff(self.microclusters.offsets))
        batches = [runs[slice(*span)] for span in split_range(len(runs), SUBSAMPLES_PER_TASK)]
        return self.workers.local.map(lambda _, batch: function(batch), None, batches)

    def compute_profile(
        self, overlaps: Overlaps, unions: Sparse | None = None, min_jaccard: float = Cutoffs().min_jaccard
    ) -> Profile:
        """Of the groups of `overlaps`; or of unions of them, given as a sparse matrix of unions x groups."""
        n_groups = overlaps.sizes.shape[1]
        unions = sparse.eye_array(n_groups, format="csr") if unions is None else unions
        starts, members = unions.indptr.astype(np.int64), unions.indices.astype(np.int64)

        def sum_statistics(runs: np.ndarray) -> np.ndarray:
            fields = [
                kernels.match_levels(overlaps.entries[run], n_groups, starts, members, self.levels[run])
                for run in runs
            ]
            best = BestMatches(np.array(fields))
            totals = np.maximum(1, overlaps.sizes[runs].sum(axis=1))
            rescaled = rescale_jaccard(best.jaccard, best.group_size / totals[:, None, None])
            statistics = [*best.compute_statistics(min_jaccard).values(), rescaled]
            return np.array([values.sum(axis=0) for values in statistics])

        n_sampled = np.count_nonzero(unions @ overlaps.sizes.T, axis=1)
        return Profile(*divide_or_nan(sum(self._map_subsamples(sum_statistics)), n_sampled[:, None]))

    def compute_mean_c(self, overlaps: Overlaps) -> np.ndarray:
        """Groups x groups: summed S over summed m, over every third level of each subsample."""

        def count_pairs(runs: np.ndarray) -> np.ndarray:
            together = np.zeros((overlaps.sizes.shape[1],) * 2)
            n_levels = []
            for run in runs:
                levels = np.ascontiguousarray(self.levels[run][run % min(3, len(self.resolutions)) :: 3])
                kernels.count_joined_pairs(overlaps.entries[run], levels, together)
                n_levels.append(len(levels))
            return np.array([together, (overlaps.sizes[runs].T * n_levels) @ overlaps.sizes[runs]])

        together, sampled = np.asarray(sum(self._map_subsamples(count_pairs)))
        return np.nan_to_num(divide_or_nan(together + np.tril(together, -1).T, sampled))

    def _map_votes(
        self, codes: np.ndarray, consume: Callable[[slice, np.ndarray], None], *, discounts_minor_parts: bool
    ) -> None:
        """Call `consume` with ranges of cells and their votes, as cells x groups.

        A vote is the share of the cell's cluster that is in the group, at the group's resolutions and above.
        """
        overlaps = self.count_overlaps(codes)
        weights = np.nan_to_num(self.compute_profile(overlaps).jaccard) ** SHARPNESS
        # Finer levels count too. Else a large group would win the cells of each rare one that it swallows.
        weights = np.maximum.accumulate(weights, axis=1)
        weights = np.nan_to_num(divide_or_nan(weights.T, weights.sum(axis=1))).astype(np.float32, order="C")

        def compute_shares(runs: np.ndarray) -> list[np.ndarray]:
            return [
                kernels.compute_shares(
                    overlaps.entries[run], self.levels[run], weights, discounts_minor_parts
                )
                for run in runs
            ]

        votes = np.vstack([shares for batch in self._map_subsamples(compute_shares) for shares in batch])
        labels, offsets = self.microclusters.labels, self.microclusters.offsets

        def average_votes(span: tuple[int, int]) -> None:
            consume(slice(*span), kernels.average_votes(labels[slice(*span)], offsets, votes))

        self.workers.run(average_votes, split_range(len(codes), max(2**11, len(codes) // 32)))

    def count_votes(self, codes: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """Each cell's strongest group. `allowed` is groups x groups: where the cells of each may go."""
        strongest = np.empty_like(codes)

        def choose_group(cells: slice, votes: np.ndarray) -> None:
            votes = votes if allowed is None else np.where(allowed[codes[cells]], votes, -1)
            strongest[cells] = votes.argmax(axis=1)

        self._map_votes(codes, choose_group, discounts_minor_parts=False)
        return np.where((codes >= 0) & self.microclusters.observed, strongest, codes)

    def compute_confidence(self, codes: np.ndarray) -> np.ndarray:
        """Each cell's vote for its own group. It is low where the runs set the cell apart from the rest."""
        confidence = np.empty(len(codes))

        def select_own_vote(cells: slice, votes: np.ndarray) -> None:
            confidence[cells] = np.minimum(votes[np.arange(len(votes)), codes[cells]], 1)

        self._map_votes(codes, select_own_vote, discounts_minor_parts=True)
        return np.where((codes >= 0) & self.microclusters.observed, confidence, np.nan)
