"""Sums of C over groups in linear time, for runs that sample cells in blocks.

All pairs from two blocks have the same m. So count the cells of each *entry*, a (cluster, group) pair, by
block. Those counts times the matrix 1 / m give what the entry adds to a cell of any block in that cluster.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base.arithmetic import ceil_div
from .._base.limits import get_available_memory
from .._base.workers import Workers, serial_blas, split_range
from .._kernels import sampling_blocks as kernels
from .ensemble import Ensemble
from .pair_sums import VALUES_PER_TASK, Sums
from .sampling_blocks import SamplingBlocks

# Approximate costs, in multiply-adds of a matrix product.
PAIR_COST = 1  # of two cells in 64 runs, given that most tiles of pairs are skipped
PACKING_COST = 600  # of preparing one cell in one run for the pair kernels
LABEL_COST = 300  # of one cell in one run
COUNT_COST = 40  # of storing one count

MAX_RUNS_PER_TASK = 32  # a cell's labels in these fill one cache line
COUNTS_PER_TASK = 2**22
MAX_PRODUCT_BYTES = 2**31  # of groups x groups products in flight


def is_faster(ensemble: Ensemble, codes: np.ndarray, n_groups: int, n_selected: int | None = None) -> bool:
    """Whether the runs have sampling blocks, and summing by block fits in memory and is faster than by pair.

    Block sums cost the same for any `n_selected`, whereas the pair kernels read only the selected rows.
    """
    n_cells, n_runs = ensemble.labels.shape
    row_cost = PAIR_COST * n_cells * ceil_div(n_runs, 64)
    budget = n_cells * row_cost - LABEL_COST * n_cells * n_runs
    if n_selected is not None:
        budget = min(budget, 2 * n_selected * row_cost + PACKING_COST * n_cells * n_runs)
    if budget <= 0 or ensemble.sampling_blocks is None:
        return False
    n_blocks = len(ensemble.sampling_blocks.support)

    def is_within_budget(n_entries: int) -> bool:
        n_counts = n_entries * n_blocks
        return n_counts * (n_blocks + COUNT_COST) < budget and 16 * n_counts < get_available_memory()

    return is_within_budget(n_groups * int(ensemble.offsets[-1])) or is_within_budget(
        ensemble.count_overlaps(codes, n_groups).nnz
    )


class _Entries(NamedTuple):
    """The entries of a few runs, sorted by cluster."""

    per_cluster: np.ndarray  # the number of entries
    group: np.ndarray
    counts: np.ndarray  # entries x blocks


class SamplingBlockSums:
    def __init__(self, ensemble: Ensemble, blocks: SamplingBlocks, codes: np.ndarray, n_groups: int) -> None:
        self.ensemble = ensemble
        self.block = blocks.cell_block
        self.n_groups = n_groups
        self.codes = codes.astype(np.int64, copy=False)
        self.is_defined = (blocks.support >= ensemble.min_support).astype(float)
        # B / m, so that complete runs are summed in integers.
        self.weights = self.is_defined * ensemble.n_runs / np.maximum(blocks.support, 1)
        n_blocks = len(blocks.support)
        sizes = np.bincount((self.codes + 1) * n_blocks + self.block, minlength=(n_groups + 1) * n_blocks)
        self.sizes = sizes.reshape(-1, n_blocks)[1:].astype(float)  # groups x blocks

    def _split_runs(self) -> list[tuple[int, int]]:
        counts_per_run = self.sizes.size * max(1, np.diff(self.ensemble.offsets).max())
        return split_range(self.ensemble.n_runs, min(MAX_RUNS_PER_TASK, COUNTS_PER_TASK // counts_per_run))

    def _count_entries(self, first_run: int, last_run: int) -> _Entries:
        offsets = self.ensemble.offsets[first_run : last_run + 1] - self.ensemble.offsets[first_run]
        rows = np.full((self.n_groups, offsets[-1]), -1, np.int32)
        max_entries = min(rows.size, len(self.codes) * (last_run - first_run))
        counts = np.zeros((max_entries, len(self.weights)), np.int32)  # unused rows take no memory
        kernels.count_entries(
            self.ensemble.labels, first_run, offsets[:-1], self.codes, self.block, rows, counts
        )
        cluster, group = np.nonzero(rows.T >= 0)
        per_cluster = np.bincount(cluster, minlength=offsets[-1])
        return _Entries(per_cluster, group.astype(np.uint32), counts[rows[group, cluster]].astype(float))

    def sum_by_cell(self, cells: np.ndarray) -> Iterator[tuple[np.ndarray, Sums]]:
        ensemble = self.ensemble
        workers = self.ensemble.workers.local

        def weight_entries(_: None, runs: tuple[int, int]) -> tuple[np.ndarray, ...]:
            entries = self._count_entries(*runs)
            return entries.per_cluster, entries.group, self.weights @ entries.counts.T

        parts = zip(*workers.map(weight_entries, None, self._split_runs()), strict=True)
        per_cluster, group, values = (np.concatenate(part, axis=-1) for part in parts)
        starts = np.append(0, np.cumsum(per_cluster))
        entries = (starts, group, values)
        with serial_blas:
            n_partners = (self.is_defined @ self.sizes.T).astype(np.int64)
        cells = cells[np.argsort(self.block[cells], kind="stable")]  # one block's values stay in cache

        def sum_chunk(_: None, span: tuple[int, int]) -> tuple[np.ndarray, Sums]:
            chunk = cells[slice(*span)]
            total = np.zeros((len(chunk), self.n_groups))
            block = self.block[chunk]
            kernels.sum_entries(ensemble.labels, ensemble.offsets, chunk, self.block, entries, total)
            total /= ensemble.n_runs
            n_pairs = n_partners[block]
            self_index = (np.arange(len(chunk)), self.codes[chunk])
            self_pairs = self.is_defined[block, block].astype(np.int64)
            total[self_index] -= self_pairs
            n_pairs[self_index] -= self_pairs
            return chunk, Sums(np.clip(total, 0, n_pairs, out=total), n_pairs)

        chunk_size = min(2**12, VALUES_PER_TASK // self.n_groups)
        yield from workers.map(sum_chunk, None, split_range(len(cells), chunk_size))

    def sum_by_group(self) -> Sums:
        def multiply_entries(_: None, runs: tuple[int, int]) -> list[tuple[np.ndarray, np.ndarray]]:
            entries = self._count_entries(*runs)
            offsets = np.cumsum(entries.per_cluster)[:-1]
            arrays = (entries.group, entries.counts, entries.counts @ self.weights)
            clusters = zip(*(np.split(values, offsets) for values in arrays), strict=True)
            return [(groups, weighted @ counts.T) for groups, counts, weighted in clusters]

        total = np.zeros((self.n_groups, self.n_groups))
        bytes_per_run = total.nbytes * max(1, np.diff(self.ensemble.offsets).max())  # upper bound
        n_jobs = int(np.clip(MAX_PRODUCT_BYTES // bytes_per_run, 1, self.ensemble.workers.n_jobs))
        for products in Workers(n_jobs).map(multiply_entries, None, self._split_runs()):
            for groups, product in products:
                kernels.add_submatrix(total, groups, product)
        with serial_blas:
            self_pairs = np.diag(self.sizes @ self.is_defined.diagonal())
            n_pairs = self.sizes @ self.is_defined @ self.sizes.T - self_pairs
        total = (total + total.T) / (2 * self.ensemble.n_runs) - self_pairs
        return Sums(np.clip(total, 0, n_pairs), n_pairs.astype(np.int64))
