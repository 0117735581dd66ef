"""Per-cell scores derived from item consensus."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._base.arithmetic import divide_or_nan
from .._base.limits import require_memory
from . import sums
from .ensemble import Ensemble

WEAK_MARGIN = 0.5


class Scores(NamedTuple):
    """One value per cell (NaN or -1 for an excluded cell), and the groups x groups mean C."""

    contrast: np.ndarray
    margin: np.ndarray
    rival: np.ndarray
    silhouette: np.ndarray
    cohesion: np.ndarray  # the item consensus with its own group
    between_groups: np.ndarray


def is_weak(margin: np.ndarray) -> np.ndarray:
    return np.asarray(margin < WEAK_MARGIN)


def find_row_max(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's maximum, ignoring NaN, and its column index: -1 unless the maximum is positive."""
    maximum = np.fmax.reduce(values, axis=1, initial=np.nan)
    # Sums that are equal in exact arithmetic differ in the last bits; ties select the first column.
    column = (values >= maximum[:, None] - 1e-12).argmax(axis=1)
    return maximum, np.where(maximum > 0, column, -1)


def compute_item_consensus(ensemble: Ensemble, codes: np.ndarray, n_groups: int) -> np.ndarray:
    task = f"The item consensus of {ensemble.n_cells:,} cells with {n_groups:,} groups"
    require_memory(8 * ensemble.n_cells * n_groups, task, "Use fewer groups, or `tl.boundary_contrast`.")
    means = np.full((ensemble.n_cells, n_groups), np.nan)
    for cells, chunk in sums.sum_by_cell(ensemble, codes, n_groups):
        means[cells] = chunk.mean
    return means


def compute_scores(
    ensemble: Ensemble, codes: np.ndarray, n_groups: int, group_mask: np.ndarray | None = None
) -> Scores:
    """With `group_mask`, only the cells and rows of those groups are scored."""
    contrast, margin, silhouette, cohesion = np.full((4, ensemble.n_cells), np.nan)
    rival = np.full(ensemble.n_cells, -1)
    total, count = np.zeros((2, n_groups, n_groups))
    sizes = np.bincount(codes[codes >= 0], minlength=n_groups)
    cell_mask = None if group_mask is None else group_mask[codes]
    for cells, chunk in sums.CellSums(ensemble, codes).iter_chunks(codes, n_groups, cell_mask):
        index = (np.arange(len(cells)), codes[cells])
        present, inverse = np.unique(index[1], return_inverse=True)
        membership = sparse.csr_array((np.ones(len(cells)), (inverse, index[0])))
        total[present] += membership @ chunk.total
        count[present] += membership @ chunk.n_pairs
        means = chunk.mean
        within = cohesion[cells] = means[index]
        means[index] = np.nan
        chunk.total[index] = 0
        chunk.n_pairs[index] = 0
        maximum, rival[cells] = find_row_max(means)
        contrast[cells] = within - divide_or_nan(chunk.total.sum(axis=1), chunk.n_pairs.sum(axis=1))
        # Floating-point error must not move a margin of exactly `WEAK_MARGIN` below it.
        margin[cells] = np.round(within - maximum, 13)
        widths = margin[cells] / np.maximum(1 - np.minimum(within, maximum), 1e-300)
        silhouette[cells] = np.where((sizes[index[1]] == 1) & ~np.isnan(maximum), 0, widths)
    return Scores(contrast, margin, rival, silhouette, cohesion, divide_or_nan(total, count))


def find_closest_group(cell_sums: sums.CellSums, targets: np.ndarray, cell_mask: np.ndarray) -> np.ndarray:
    """For each cell in `cell_mask`, the group of `targets` with the maximum item consensus, or -1."""
    target_codes, groups = np.unique(np.append(targets, -1), return_inverse=True)  # group 0: not a target
    closest = np.full(len(targets), -1)
    for cells, chunk in cell_sums.iter_chunks(groups[:-1], len(target_codes), cell_mask):
        means = chunk.mean
        means[:, 0] = np.nan
        closest[cells] = target_codes[np.maximum(find_row_max(means)[1], 0)]
    return closest
