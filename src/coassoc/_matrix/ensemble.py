"""A label matrix, and the derived representations that the statistics read."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._base.arithmetic import ceil_div
from .._base.limits import require_memory
from .._base.types import Sparse
from .._base.workers import Workers, split_range
from .._kernels import pairs, tables
from .._kernels.vectors import aligned_zeros
from .labelling import sort_cells_by_group
from .sampling_blocks import SamplingBlocks, find_sampling_blocks

PAIR_WORDS_PER_TASK = 2**29  # a few tenths of a second, so that Ctrl-C is prompt


class Layout(NamedTuple):
    """Cells in an order, packed for the pair kernels."""

    cells: np.ndarray
    tiles: pairs.Tiles

    @property
    def all_defined(self) -> bool:
        n_runs = len(self.tiles.offsets) - 1
        return bool(n_runs - 2 * self.tiles.max_absences.max(initial=0) >= self.tiles.min_support)

    def find_rows(self, mask: np.ndarray) -> np.ndarray:
        return np.flatnonzero(mask[self.cells])

    @property
    def rows_per_task(self) -> int:
        n = max(1, len(self.cells))
        return int(np.clip(min(PAIR_WORDS_PER_TASK // (n * self.tiles.planes.shape[1]), n // 12), 256, 4096))


class Ensemble:
    """Cells x runs of int16 labels, negative for absent, with the settings that apply to every statistic."""

    def __init__(self, labels: np.ndarray, min_support: int = 1, workers: Workers | None = None) -> None:
        self.labels = np.require(labels, np.int16, ["C", "W"])
        self.n_cells, self.n_runs = labels.shape
        self.min_support = min(min_support, self.n_runs + 1)
        self.workers = workers or Workers()
        max_label, self.absences = tables.scan_labels(self.labels)
        self.offsets = np.concatenate([[0], np.cumsum(max_label.astype(np.int64) + 1)])
        self._label_bits = int(max_label.max(initial=1)).bit_length()

    def subset(
        self, cells: slice | np.ndarray = slice(None), runs: slice | np.ndarray = slice(None)
    ) -> Ensemble:
        return Ensemble(self.labels[cells][:, runs], self.min_support, self.workers)

    @property
    def observed(self) -> np.ndarray:
        """Whether any run sampled the cell."""
        return np.asarray(self.absences < self.n_runs)

    @property
    def single_group_codes(self) -> np.ndarray:
        return np.where(self.observed, 0, -1)

    @cached_property
    def sampling_blocks(self) -> SamplingBlocks | None:
        return find_sampling_blocks(self.labels)

    @cached_property
    def run_of_cluster(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_runs), np.diff(self.offsets))

    @property
    def label_of_cluster(self) -> np.ndarray:
        """Each cluster's label within its run."""
        return np.asarray(np.arange(self.offsets[-1]) - self.offsets[self.run_of_cluster])

    @cached_property
    def cluster_sizes(self) -> np.ndarray:
        return np.asarray(self.count_overlaps(np.zeros(self.n_cells, np.int64)).toarray()[0])

    @property
    def cells_per_run(self) -> np.ndarray:
        return np.bincount(self.run_of_cluster, self.cluster_sizes, self.n_runs).astype(np.int64)

    @property
    def clusters_per_run(self) -> np.ndarray:
        return np.bincount(self.run_of_cluster[self.cluster_sizes > 0], minlength=self.n_runs)

    def count_overlaps(self, codes: np.ndarray, n_groups: int | None = None, first_run: int = 0) -> Sparse:
        """Sparse counts of the groups by the clusters of all runs; a row's entries ascend by run."""
        cells, ends = sort_cells_by_group(codes, n_groups)
        indptr, columns, counts = tables.build_contingency(self.labels, self.offsets, cells, ends, first_run)
        return sparse.csr_array((counts.astype(np.int64), columns, indptr), (len(ends) - 1, self.offsets[-1]))

    @cached_property
    def majority_clusters(self) -> np.ndarray:
        """Each cell's majority cluster, runner-up and dissenting votes, in the labels of a typical run."""
        sizes, counts = self.cells_per_run, self.clusters_per_run
        large_runs = np.flatnonzero(sizes >= 0.9 * sizes.max())
        anchor = large_runs[np.argsort(counts[large_runs], kind="stable")[len(large_runs) // 2]]
        return np.asarray(tables.vote_clusters(self.labels, self.offsets, anchor))

    @cached_property
    def similarity_order(self) -> np.ndarray:
        first, second, n_dissenting = (self.majority_clusters.astype(np.int64) + 1).T
        return np.argsort((first << 32) + (second << 16) + n_dissenting, kind="stable")

    def pack_planes(self, cells: np.ndarray) -> np.ndarray:
        depth = 1 + pairs.WORDS_PER_LOOP * max(1, ceil_div(self._label_bits, pairs.WORDS_PER_LOOP))
        shape = (ceil_div(len(cells), pairs.TILE), ceil_div(self.n_runs, 64), depth, pairs.TILE)
        require_memory(8 * int(np.prod(shape)), "Packing the labels", "Use fewer runs or cells.")
        planes = aligned_zeros(shape, np.uint64)

        def pack_span(span: tuple[int, int]) -> None:
            pairs.pack_labels(self.labels, cells[slice(*span)], planes[span[0] // pairs.TILE :])

        self.workers.run(pack_span, split_range(len(cells), 64 * pairs.TILE))
        return planes

    def build_layout(self, codes: np.ndarray) -> Layout:
        """Pack the labelled cells by group, with similar cells adjacent so that most tiles can be skipped."""
        cells = self.similarity_order[sort_cells_by_group(codes[self.similarity_order])[0]]
        planes = self.pack_planes(cells)
        shape = (int(self.offsets[-1]), ceil_div(len(planes), 64))
        require_memory(8 * shape[0] * shape[1], "Indexing the runs' clusters", "Use fewer runs or clusters.")
        occupancy = np.zeros(shape, np.uint64)
        pairs.mark_occupancy(self.labels, cells, self.offsets, occupancy)
        absences = self.absences[cells]
        maxima = np.maximum.reduceat(absences, np.arange(0, len(cells), pairs.TILE))
        return Layout(cells, pairs.Tiles(planes, occupancy, self.offsets, absences, maxima, self.min_support))


def split_bands(groups: np.ndarray, n_rows: int, n_groups: int) -> Iterator[tuple[int, int]]:
    """Split sorted `groups` into spans of at most `n_rows` rows and `n_groups` consecutive groups."""
    start = 0
    while start < len(groups):
        stop = min(start + n_rows, int(np.searchsorted(groups, groups[start] + max(1, n_groups))))
        yield start, stop
        start = stop
