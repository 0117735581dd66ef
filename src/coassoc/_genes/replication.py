"""Whether a sample that is clustered alone shows each group, and with the markers of the other samples."""

import numpy as np

from .._base.arithmetic import divide_or_nan
from .._base.types import Matrix
from .._base.workers import Workers
from .._matrix.ensemble import Ensemble
from .._runs.job import Source
from .._runs.neighbors import Space
from .._runs.protocol import Protocol
from .._stability.separation import MIN_CELLS
from .._tree import ladder_runs
from .._tree.ladder import Ladder, rescale_jaccard
from .._tree.selection import CENTRAL_RESOLUTION

N_SEEDS = 3
N_NEIGHBORS = 10  # fewer than usual, since a type may have only that many cells in one sample
MIN_CORRELATION = 0.5


def mark_testable(sizes: np.ndarray) -> np.ndarray:
    """A group needs cells of its own, and others to stand apart from. The last axis of `sizes` is groups."""
    return np.asarray((sizes >= MIN_CELLS) & (sizes.sum(axis=-1, keepdims=True) - sizes >= MIN_CELLS))


def measure_jaccard(space: Space, codes: np.ndarray, n_groups: int) -> np.ndarray:
    """2 x groups: the best mean Jaccard index with a cluster, and with a union of coarse clusters.

    The second finds a type that the sample has in two states, as when a donor is in two conditions.
    """
    source = Source(len(codes), space=space)
    protocol = ladder_runs.convert_protocol(Protocol(["seed"], 0, [], [N_NEIGHBORS], "rebuild"), source)
    runs = ladder_runs.execute_ladder(protocol, source, N_SEEDS, Workers())
    ladder = Ladder(Ensemble(runs.microclusters.labels), runs.clusters, runs.starts, protocol.resolution)
    profile = ladder.compute_profile(ladder.count_overlaps(codes, n_groups))
    is_coarse = ladder.resolutions <= CENTRAL_RESOLUTION
    return np.array([profile.jaccard.max(axis=1), profile.union_jaccard[:, is_coarse].max(axis=1)])


def compute_effects(values: Matrix, codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`groups` x genes: the mean in each group, less that of the other cells."""
    is_inside = codes[:, None] == groups
    contrast = is_inside / is_inside.sum(axis=0) - ~is_inside / (~is_inside).sum(axis=0)
    return np.asarray((values.T @ contrast.astype(np.float32)).T)


def correlate_effects(effects: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each row of samples x genes with the mean of the others.

    Only rises count, since any two rare groups lack the same markers of the common ones. Their squares let a
    few strong markers outweigh the noise of many genes.
    """
    if len(effects) < 2:
        return np.full(len(effects), np.nan)
    others = sizes @ effects - sizes[:, None] * effects
    first, second = (np.maximum(values, 0) ** 2 for values in (effects, others))
    first, second = (values - values.mean(axis=1, keepdims=True) for values in (first, second))
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.asarray(divide_or_nan((first * second).sum(axis=1), norms))


def mark_found(jaccard: np.ndarray, share: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """The match must beat chance for this `share` of the sample. An unknown correlation passes."""
    return np.asarray((rescale_jaccard(jaccard, share) > 0) & ~(correlation < MIN_CORRELATION))
