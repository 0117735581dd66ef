"""Exact sums of C over groups: by sampling block where that is faster, and otherwise pair by pair."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from .._base.arithmetic import divide_or_nan
from .._base.limits import require_memory
from .._base.workers import serial_blas
from . import pair_sums, sampling_block_sums
from .ensemble import Ensemble, Layout
from .pair_sums import Sums
from .sampling_block_sums import SamplingBlockSums

Chunks = Iterator[tuple[np.ndarray, Sums]]
"""Cell indices, and their sums as cells x groups."""


def _create_block_sums(
    ensemble: Ensemble, codes: np.ndarray, n_groups: int, n_selected: int | None = None
) -> SamplingBlockSums | None:
    if sampling_block_sums.is_faster(ensemble, codes, n_groups, n_selected) and ensemble.sampling_blocks:
        return SamplingBlockSums(ensemble, ensemble.sampling_blocks, codes, n_groups)
    return None


class CellSums:
    """Sums of the cells that `codes` labels. Their groups may change from one call to the next."""

    def __init__(self, ensemble: Ensemble, codes: np.ndarray) -> None:
        self.ensemble = ensemble
        self._initial_codes = codes.copy()

    @cached_property
    def layout(self) -> Layout:
        return self.ensemble.build_layout(self._initial_codes)

    def iter_chunks(self, codes: np.ndarray, n_groups: int, mask: np.ndarray | None = None) -> Chunks:
        """Yield the sums of all cells, or of those in `mask`, in no particular order."""
        labelled = self._initial_codes >= 0
        n_selected = None if mask is None else int(mask.sum())
        if by_block := _create_block_sums(self.ensemble, np.where(labelled, codes, -1), n_groups, n_selected):
            return by_block.sum_by_cell(np.flatnonzero(labelled if mask is None else labelled & mask))
        if mask is None:
            return pair_sums.sum_by_cell(self.ensemble, self.layout, codes, n_groups)
        return pair_sums.sum_by_row(self.ensemble, self.layout, codes, n_groups, self.layout.find_rows(mask))


def sum_by_cell(ensemble: Ensemble, codes: np.ndarray, n_groups: int) -> Chunks:
    """Yield every labelled cell's sums with each group."""
    return CellSums(ensemble, codes).iter_chunks(codes, n_groups)


def sum_by_group(ensemble: Ensemble, codes: np.ndarray, n_groups: int) -> Sums:
    """Groups x groups, over ordered pairs: a pair within a group counts twice."""
    require_memory(32 * n_groups**2, f"A table of {n_groups:,} groups", "Use fewer groups.")
    if by_block := _create_block_sums(ensemble, codes, n_groups):
        return by_block.sum_by_group()
    return pair_sums.sum_by_group(ensemble, codes, n_groups)


def approximate_by_group(ensemble: Ensemble, codes: np.ndarray, n_groups: int) -> Sums:
    """As `sum_by_group`, with sum(S) / sum(m) for the mean of C. It needs no pairs or sampling blocks."""
    if ensemble.min_support > 1 or n_groups * ensemble.offsets[-1] > 2**24:
        return sum_by_group(ensemble, codes, n_groups)
    sizes = np.bincount(codes[codes >= 0], minlength=n_groups)
    count = np.outer(sizes, sizes) - np.diag(sizes)
    table = ensemble.count_overlaps(codes, n_groups).astype(float)
    runs = sparse.csr_array(
        (table.data, ensemble.run_of_cluster[table.indices], table.indptr), (n_groups, ensemble.n_runs)
    ).toarray()
    self_pairs = np.diag(runs.sum(axis=1))
    with serial_blas:
        matches = table @ table.T.toarray("C") - self_pairs
        support = runs @ runs.T - self_pairs
    return Sums(np.nan_to_num(divide_or_nan(matches, support)) * count, count * (support > 0))
