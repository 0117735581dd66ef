"""Candidate groups from a ladder, and the default cut through them."""

import numpy as np

from .._matrix import atoms
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import count_group_sizes, remap_codes, renumber_by_size
from .._stability.boundaries import MeasuredSides
from .._stability.gaps import GapTest, find_islands
from .._stability.separation import MIN_CELLS
from .._stability.verdicts import Cutoffs
from . import merging
from .ladder import Ladder
from .selection import CANDIDATE_COST, Dendrogram, build_dendrogram

N_VOTES = 2


def link_atoms(ladder: Ladder) -> Dendrogram:
    """Atoms come from all resolutions: at the finest alone, the cells of a small data set share no labels."""
    n_atoms = int(np.clip(ladder.microclusters.observed.sum() // 100, 300, 1000))
    pooled = ladder.pool_levels()
    # The low resolutions go first. At high ones the slices of a large type would use up all atoms.
    coarse_labels = np.ascontiguousarray(pooled.labels[:, : max(1, 3 * pooled.n_runs // 5)])
    coarse = Ensemble(coarse_labels, 1, pooled.workers)
    atom = atoms.split_groups(coarse, pooled.single_group_codes, n_atoms // 3)[0]
    atom = atoms.split_groups(pooled, atom, n_atoms)[0]
    overlaps = ladder.count_overlaps(atom)
    return build_dendrogram(ladder, atom, overlaps, ladder.compute_mean_c(overlaps))


def reassign_cells(ladder: Ladder, codes: np.ndarray, parent_group: np.ndarray | None = None) -> np.ndarray:
    """Atoms draw borders roughly, so each cell follows its votes, to groups of the same `parent_group`."""
    allowed = None if parent_group is None else parent_group[:, None] == parent_group
    for _ in range(N_VOTES):
        n_groups = codes.max() + 1
        codes = ladder.count_votes(codes, None if allowed is None else allowed[:n_groups, :n_groups])
    return codes


def _select_candidates(ladder: Ladder, dendrogram: Dendrogram) -> np.ndarray:
    # An atom outside every candidate costs nothing, and joins the closest one afterwards.
    gains = np.maximum(dendrogram.scores - CANDIDATE_COST, 0) * (dendrogram.sizes >= MIN_CELLS)
    selected = [node for node in dendrogram.select_nodes(gains) if gains[node]]
    if not selected:
        return ladder.microclusters.single_group_codes
    labels = np.full(len(dendrogram.similarity), -1)
    for index, node in enumerate(selected):
        labels[dendrogram.get_atoms(node)] = index
    labels = dendrogram.fill_labels(labels, np.ones(len(labels), bool))
    return renumber_by_size(reassign_cells(ladder, remap_codes(dendrogram.atom, labels)))


def _find_islands(ladder: Ladder, codes: np.ndarray, sides: MeasuredSides, cutoffs: Cutoffs) -> np.ndarray:
    """A group that is too small to measure goes with the group most like it."""
    overlaps = ladder.count_overlaps(codes)
    is_unstable = cutoffs.is_unstable(
        ladder.compute_profile(overlaps, None, cutoffs.min_jaccard).best_statistics
    )
    island = find_islands(sides, cutoffs, count_group_sizes(codes), is_unstable)
    if island.min() >= 0 or island.max() < 0:
        return island
    closest = np.where(island >= 0, ladder.compute_mean_c(overlaps), -1).argmax(axis=1)
    return np.where(island >= 0, island, island[closest])


def compute_default_cut(
    ladder: Ladder, dendrogram: Dendrogram, gap_test: GapTest
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's group (-1 for a cell in no run), and each group's island."""
    candidates = _select_candidates(ladder, dendrogram)
    merged = merging.merge_groups(ladder, candidates, gap_test)
    codes = remap_codes(candidates, merged.parent)
    return codes, _find_islands(ladder, codes, merged.sides, gap_test.cutoffs)
