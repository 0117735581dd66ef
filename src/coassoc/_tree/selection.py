"""The one score of a group, and the one selection. The cut, the merges and the sweep all use them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._base.types import Sparse
from .._matrix.labelling import count_group_sizes
from .._partition import hierarchy
from .ladder import Ladder, Overlaps, rescale_jaccard

SCORE_CHANCE = 0.4  # a mean Jaccard index up to this scores 0
CENTRAL_RESOLUTION = 0.5
DEVIATION = 4  # of the Gaussian weights, in doublings of the resolution
CANDIDATE_COST = 0.1  # the score that a group needs to be found among atoms
GROUP_COST = 0.2  # the score that it needs to stay apart from a neighbour, unless a valley parts them


def compute_scores(
    jaccard: np.ndarray, shares: np.ndarray, resolutions: np.ndarray, doublings: np.ndarray | float = 1
) -> np.ndarray:
    """From 0 to 1, for groups x resolutions of mean Jaccard indices and each group's share of the cells.

    `doublings` is the range of log2 resolution that each resolution covers, if they are unevenly spaced.
    """
    weights = doublings * np.exp(-0.5 * (np.log2(resolutions / CENTRAL_RESOLUTION) / DEVIATION) ** 2)
    rescaled = rescale_jaccard(np.nan_to_num(jaccard), shares[:, None], SCORE_CHANCE)
    return np.where(shares < 1, rescaled @ weights / weights.sum(), 0)


class Dendrogram(NamedTuple):
    """Average linkage of atoms on pooled C. Its nodes are the atoms, and then the merges."""

    atom: np.ndarray  # of each cell
    similarity: np.ndarray  # atoms x atoms
    merges: np.ndarray
    members: Sparse  # nodes x atoms
    sizes: np.ndarray
    scores: np.ndarray

    def get_atoms(self, node: int) -> np.ndarray:
        return np.asarray(self.members.indices[self.members.indptr[node] : self.members.indptr[node + 1]])

    def count_overlaps(self, groups: np.ndarray) -> np.ndarray:
        """Atoms x groups: the cells in both."""
        is_labelled = groups >= 0
        indices = self.atom[is_labelled], groups[is_labelled]
        shape = (len(self.similarity), groups.max() + 1)
        return np.asarray(sparse.coo_array((np.ones(is_labelled.sum()), indices), shape).toarray())

    def fill_labels(self, labels: np.ndarray, atom_mask: np.ndarray) -> np.ndarray:
        """Give the unlabelled atoms of `atom_mask` the label of the group with their highest mean C."""
        is_labelled = atom_mask & (labels >= 0)
        names = np.unique(labels[is_labelled])
        weights = (is_labelled & (labels == names[:, None])) * self.sizes[: len(labels)]
        closest = names[(self.similarity @ weights.T / weights.sum(axis=1)).argmax(axis=1)]
        return np.where(atom_mask & (labels < 0), closest, labels)

    def select_nodes(self, gains: np.ndarray) -> list[int]:
        """The disjoint nodes that hold all atoms and have the greatest sum of `gains`. A tie splits."""
        best = [[atom] for atom in range(len(self.similarity))]
        for node, (first, second) in enumerate(self.merges, len(best)):
            below = best[first] + best[second]
            best.append([node] if gains[node] > gains[below].sum() else below)
        return best[-1]


def build_dendrogram(
    ladder: Ladder,
    atom: np.ndarray,
    overlaps: Overlaps,
    similarity: np.ndarray,
    component: np.ndarray | None = None,
) -> Dendrogram:
    """`overlaps` are those of the atoms. Atoms of one `component` are joined before any others."""
    sizes = count_group_sizes(atom)
    distances = 1 - similarity if component is None else 1 - similarity + (component[:, None] != component)
    merges = hierarchy.compute_average_linkage(distances, sizes.astype(float))[:, :2].astype(np.int64)
    members = np.eye(len(sizes) + len(merges), len(sizes), dtype=bool)
    for node, (first, second) in enumerate(merges, len(sizes)):
        members[node] = members[first] | members[second]
    unions = sparse.csr_array(members, dtype=np.float32)
    jaccard = ladder.compute_profile(overlaps, unions).jaccard
    # Cells in no subsample, as outside `restrict_to`, must not dilute a group's share.
    n_observed = members @ count_group_sizes(np.where(ladder.microclusters.observed, atom, -1), len(sizes))
    scores = compute_scores(jaccard, n_observed / max(1, n_observed[-1]), ladder.resolutions)
    return Dendrogram(atom, similarity, merges, unions, members @ sizes, scores)
