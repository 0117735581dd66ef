"""The mean, variance and detection rate of each gene in each group."""

from typing import NamedTuple

import numpy as np

from .._base.arithmetic import divide_or_nan
from .._base.types import Sparse
from .._base.workers import Workers
from .._kernels.genes import add_moments
from .._matrix.labelling import sort_cells_by_group


class Moments(NamedTuple):
    """Groups x genes. NaN where no cell of the group has a value for the gene."""

    mean: np.ndarray
    mean_square: np.ndarray
    share: np.ndarray  # of cells that express the gene; NaN if zeros have no meaning

    @classmethod
    def from_matrix(cls, matrix: Sparse, codes: np.ndarray, workers: Workers) -> Moments:
        """`matrix` is CSR, and `codes` assigns its rows to groups."""

        def average_rows(_: None, rows: np.ndarray) -> np.ndarray:
            sums = np.zeros((matrix.shape[1], 4))
            add_moments(matrix.indptr, matrix.indices, matrix.data, rows, sums)
            return np.asarray(divide_or_nan(sums.T[:3], len(rows) - sums[:, 3]))

        cells, offsets = sort_cells_by_group(codes)
        return cls(*np.stack(list(workers.map(average_rows, None, np.split(cells, offsets[1:-1]))), axis=1))

    @property
    def variance(self) -> np.ndarray:
        return np.asarray(np.maximum(self.mean_square - self.mean**2, 0))

    def select_groups(self, groups: int | np.ndarray) -> Moments:
        return Moments(*(values[groups] for values in self))

    def pool_groups(self, weights: np.ndarray) -> Moments:
        """The moments of unions. `weights` is unions x groups: the cells that each group contributes."""
        is_measured = np.isfinite(self.mean)
        totals = weights.sum(axis=1, keepdims=True) if is_measured.all() else weights @ is_measured
        return Moments(*(divide_or_nan(weights @ np.where(is_measured, v, 0), totals) for v in self))
