"""The order of cells and groups that shows the blocks of C, and C at the resolution of the heatmap."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from .._base.arithmetic import ceil_div, divide_or_nan
from . import atoms, blocks, sums
from .ensemble import Ensemble
from .labelling import remap_codes, sort_cells_by_group

N_ATOMS = 400
CELLS_PER_ATOM = 16  # enough to order the atoms; the heatmap itself counts every cell
MAX_OPTIMAL_LEAVES = 500


def _order_leaves(condensed: np.ndarray) -> np.ndarray:
    if not len(condensed):
        return np.zeros(1, np.int64)
    optimal = len(condensed) < MAX_OPTIMAL_LEAVES**2 / 2
    return np.asarray(
        hierarchy.leaves_list(hierarchy.linkage(condensed, "average", optimal_ordering=optimal))
    )


def order_groups(between_groups: np.ndarray) -> np.ndarray:
    """Order the groups so that similar ones are adjacent, and otherwise close to the given order."""
    index = np.arange(len(between_groups))
    distances = np.maximum(1 - np.sqrt(np.nan_to_num(between_groups)), 0) + 1e-9 * np.abs(
        index - index[:, None]
    )
    order = _order_leaves(squareform(distances, checks=False))
    return order if order[0] <= order[-1] else order[::-1]


def order_cells(
    ensemble: Ensemble, codes: np.ndarray, n_groups: int, *, keep_order: bool = False
) -> np.ndarray:
    """Order the labelled cells by group. Sub-blocks stay contiguous, on the side of their closest group."""
    atom, group = atoms.split_groups(ensemble, codes, N_ATOMS + min(5 * n_groups, 1000))
    cells, offsets = sort_cells_by_group(atom)
    sample = np.concatenate(
        [part[:: ceil_div(len(part), CELLS_PER_ATOM)] for part in np.split(cells, offsets[1:-1])]
    )
    similarity = np.nan_to_num(sums.sum_by_group(ensemble.subset(sample), atom[sample], len(group)).mean)
    np.fill_diagonal(similarity, similarity.max(axis=1, initial=0))
    weighted = similarity * np.diff(offsets)
    membership = group[:, None] == np.arange(n_groups)
    group_order = np.arange(n_groups)
    if not keep_order:
        n_atoms = membership.sum(axis=0)
        group_order = order_groups(
            divide_or_nan(membership.T @ similarity @ membership, np.outer(n_atoms, n_atoms))
        )
    mean_rank = np.nan_to_num(divide_or_nan(weighted @ np.argsort(group_order)[group], weighted.sum(axis=1)))
    atom_order = []
    for g in group_order:
        ids = np.flatnonzero(group == g)
        ids = ids[_order_leaves(pdist(similarity[ids] * np.sqrt(np.diff(offsets))))]
        half = len(ids) // 2
        atom_order.append(
            ids[::-1] if mean_rank[ids[:half]].sum() > mean_rank[ids[len(ids) - half :]].sum() else ids
        )
    rank = remap_codes(atom, np.argsort(np.concatenate(atom_order)))
    return np.asarray(ensemble.similarity_order[sort_cells_by_group(rank[ensemble.similarity_order])[0]])


def compute_pixels(ensemble: Ensemble, cells: np.ndarray, n_pixels: int, *, support: bool) -> np.ndarray:
    """The mean of C over the defined pairs in each pixel, or of m over all of them."""
    if len(cells) <= n_pixels:
        return blocks.compute_dense(ensemble, cells, cells)[int(support)].astype(float)
    codes = np.full(ensemble.n_cells, -1)
    codes[cells] = np.arange(len(cells)) * n_pixels // len(cells)
    if support:
        fractions = np.array(
            [
                (ensemble.labels[part] >= 0).mean(axis=0)
                for part in np.split(cells, sort_cells_by_group(codes)[1][1:-1])
            ]
        )
        return np.asarray(fractions @ fractions.T)
    between = sums.sum_by_group(ensemble, codes, n_pixels)
    diagonal = np.diag(
        np.bincount(codes[cells], ensemble.n_runs - ensemble.absences[cells] >= ensemble.min_support)
    )
    return np.asarray(divide_or_nan(between.total + diagonal, between.n_pairs + diagonal))
