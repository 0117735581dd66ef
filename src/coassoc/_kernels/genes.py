"""Passes over a sparse expression matrix."""

from numpy import isnan, ndarray, uint64

from .jit import kernel


@kernel()
def add_moments(indptr: ndarray, indices: ndarray, data: ndarray, rows: ndarray, sums: ndarray) -> None:
    """Add to genes x 4 `sums` the sum, sum of squares, nonzeros and NaNs of `rows` of a CSR matrix."""
    for row in rows:
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            gene = uint64(indices[entry])
            value = float(data[entry])
            if isnan(value):
                sums[gene, 3] += 1
                continue
            sums[gene, 0] += value
            sums[gene, 1] += value * value
            sums[gene, 2] += value != 0
