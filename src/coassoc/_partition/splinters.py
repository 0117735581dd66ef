"""Dissolve the small groups of a partition that the runs do not themselves produce."""

import numpy as np

from .._matrix import cell_scores, sums
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import count_group_sizes, renumber_by_size
from .._stability.matches import compute_mean_jaccard
from . import binder

SMALL_SIZE_RATIO = 0.5  # of the mean size of a run's clusters
SPLINTER_JACCARD = 0.5
PROTECTED_JACCARD = 0.75
MAX_DEFERRED = 400


def compute_default_partition(ensemble: Ensemble, rng: int = 0) -> np.ndarray:
    return dissolve_splinters(ensemble, binder.minimise_loss(ensemble, rng, thorough=False))


def dissolve_splinters(ensemble: Ensemble, codes: np.ndarray) -> np.ndarray:
    """Dissolve the worse half first, so that a splinter can gain their cells and become a cluster."""
    counts = ensemble.clusters_per_run
    min_size = SMALL_SIZE_RATIO * ensemble.observed.sum() / np.median(counts[counts > 0])
    cell_sums = sums.CellSums(ensemble, codes)
    is_isolated = np.zeros(ensemble.n_cells, bool)  # no run joins these with any possible target group
    while True:
        codes = renumber_by_size(codes)
        jaccard = compute_mean_jaccard(ensemble, codes)
        sizes = count_group_sizes(codes)
        movable = np.bincount(codes + 1, ~is_isolated)[1:] > 0
        worst_first = np.argsort(jaccard, kind="stable")
        removed = worst_first[((jaccard < SPLINTER_JACCARD) & (sizes < min_size) & movable)[worst_first]]
        removed = removed[: len(removed) - min(len(removed) // 2, MAX_DEFERRED)]
        if not len(removed):
            excess = max(0, len(sizes) - counts.max())
            removed = worst_first[((jaccard < PROTECTED_JACCARD) & movable)[worst_first]][: (excess + 1) // 2]
        if not len(removed):
            return codes
        is_moved = np.isin(codes, removed)
        target = cell_scores.find_closest_group(cell_sums, np.where(is_moved, -1, codes), is_moved)
        if (target < 0).all():  # no other group matches: retain the best splinter as a target for the rest
            is_isolated |= codes == removed[-1]
        codes = np.where(target >= 0, target, codes)
