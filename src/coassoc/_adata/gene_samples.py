"""Read the expression of a bounded sample of cells, on a logarithmic scale."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._base.arithmetic import divide_or_nan
from .._base.types import Matrix, Sparse
from .._base.workers import split_range
from .._matrix.labelling import count_group_sizes, sort_cells_by_group
from . import arrays
from .gene_values import Features, is_column_major

TARGET_SUM = 1e4
BLOCK_ENTRIES = 2**22  # read at a time, counting zeros
MIN_QUOTA = 50  # cells of each group, however many groups there are
MAX_SCALED_DENSITY = 0.9  # with more values above each gene's minimum, that minimum was no zero


class GeneSample(NamedTuple):
    matrix: Sparse  # float32 CSR without stored zeros. A missing value is NaN
    baseline: np.ndarray  # was subtracted from each gene, so that scaled zeros are zeros again
    has_zeros: bool  # whether a zero means that the gene was not detected
    total: np.ndarray | None  # of each cell's counts, if there were counts

    @property
    def n_detected(self) -> np.ndarray:
        return np.diff((self.matrix > 0).indptr if np.isnan(self.matrix.data).any() else self.matrix.indptr)

    def select_rows(self, rows: np.ndarray) -> GeneSample:
        return self._replace(matrix=self.matrix[rows], total=None if self.total is None else self.total[rows])

    def compute_share(self, gene_mask: np.ndarray) -> np.ndarray:
        """Each cell's share of counts in these genes. The values must be log-normalised."""
        linear = self.matrix.expm1()
        linear.data = np.nan_to_num(linear.data, posinf=0)
        return np.asarray(divide_or_nan(*(linear @ np.column_stack([gene_mask, np.ones(len(gene_mask))])).T))


def hash_cell_names(adata: AnnData) -> np.ndarray:
    return np.asarray(pd.util.hash_array(adata.obs_names.to_numpy(object), categorize=False))


def compute_quota(sizes: np.ndarray, budget: int) -> int:
    """The most cells that can be taken from each group with `budget` cells in all."""
    ascending = np.sort(sizes)
    n_before = np.cumsum(ascending) - ascending
    return max(MIN_QUOTA, int(((budget - n_before) // np.arange(len(sizes), 0, -1)).max()))


def select_first(codes: np.ndarray, budget: int, max_quota: int) -> np.ndarray:
    """The ascending indices of the first cells of each group: equally many, or all of a small group."""
    quota = min(compute_quota(count_group_sizes(codes), budget), max_quota)
    indices, bounds = sort_cells_by_group(codes)
    return np.sort(np.concatenate([part[:quota] for part in np.split(indices, bounds[1:-1])]))


def _read_blocks(matrix: Any, rows: np.ndarray, columns: np.ndarray | None) -> Iterator[Matrix]:
    """The ascending `rows`, in consecutive blocks."""
    blocks: Iterable[Matrix]
    if sparse.issparse(matrix):
        blocks = [matrix[rows]]
    elif is_column_major(matrix):  # on disk, a row cannot be read without its whole columns
        spans = split_range(matrix.shape[1], BLOCK_ENTRIES // matrix.shape[0])
        blocks = [sparse.hstack([arrays.load_array(matrix[:, slice(*span)])[rows] for span in spans], "csc")]
    else:
        spans = split_range(len(rows), BLOCK_ENTRIES // matrix.shape[1])
        blocks = (arrays.load_array(matrix[rows[slice(*span)]]) for span in spans)
    return (block if columns is None else block[:, columns] for block in blocks)


def read_rows(
    matrix: Any, rows: np.ndarray, columns: np.ndarray | None = None, *, restores_zeros: bool
) -> tuple[Sparse, np.ndarray]:
    """float32 CSR, and what was subtracted from each column: with `restores_zeros`, a negative minimum."""
    matrix = matrix.to_numpy() if isinstance(matrix, pd.DataFrame) else matrix
    ascending, positions = np.unique(rows, return_inverse=True)
    baseline = np.zeros(matrix.shape[1] if columns is None else len(columns), np.float32)
    if restores_zeros and not hasattr(matrix, "format"):  # centring makes a matrix dense
        for block in _read_blocks(matrix, ascending, columns):
            values = arrays.to_dense(block).astype(np.float32)
            baseline = np.minimum(baseline, values.min(axis=0, where=np.isfinite(values), initial=0))

    def convert_block(block: Matrix) -> Sparse:
        block = block.astype(np.float32, copy=False)
        return sparse.csr_array(arrays.to_dense(block) - baseline if baseline.any() else block)

    blocks = [convert_block(block) for block in _read_blocks(matrix, ascending, columns)]
    result = (sparse.vstack(blocks, "csr") if len(blocks) > 1 else blocks[0])[positions]
    result.sum_duplicates()
    result.eliminate_zeros()
    return result, baseline


def _read_sample(features: Features, cells: np.ndarray) -> GeneSample:
    is_scaled = features.scale == "scaled"
    matrix, baseline = read_rows(features.matrix, features.locate_cells(cells), restores_zeros=is_scaled)
    is_missing = ~np.isfinite(matrix.data)
    total = None
    if features.scale == "linear":
        matrix.data[is_missing] = 0
        total = matrix.sum(axis=1, dtype=float)
        factors = np.nan_to_num(divide_or_nan(TARGET_SUM, total)).astype(np.float32)
        matrix.data = np.log1p(np.maximum(matrix.data, 0) * np.repeat(factors, np.diff(matrix.indptr)))
    matrix.data[is_missing] = np.nan
    max_entries = (MAX_SCALED_DENSITY if is_scaled else 1) * np.prod(matrix.shape, dtype=float)
    return GeneSample(matrix, baseline, bool(matrix.nnz < max_entries), total)


class CellSampler:
    """Samples of the cells of one object, for the length of one call."""

    def __init__(self, adata: AnnData) -> None:
        self._adata = adata
        self._largest: dict[str, tuple[pd.Index, GeneSample]] = {}  # by slot

    @cached_property
    def name_hashes(self) -> np.ndarray:
        return hash_cell_names(self._adata)

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.name_hashes, kind="stable")

    def sample_cells(self, codes: np.ndarray, budget: int, max_quota: int) -> np.ndarray:
        """As `select_first`, in an effectively random order that the order of the rows does not affect."""
        return np.asarray(self.order[select_first(codes[self.order], budget, max_quota)])

    def read_genes(self, features: Features, cells: np.ndarray) -> GeneSample:
        """The largest sample is kept, since later ones often lie within it."""
        known_cells, known = self._largest.get(features.slot, (pd.Index([]), None))
        if known and (rows := known_cells.get_indexer(cells)).min() >= 0:
            return known.select_rows(rows)
        sample = _read_sample(features, cells)
        if len(cells) > len(known_cells):
            self._largest[features.slot] = pd.Index(cells), sample
        return sample
