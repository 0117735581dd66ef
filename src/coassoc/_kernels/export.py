"""Convert dense blocks of S and m to sparse matrices and histograms."""

import numpy as np
from numpy import ndarray, uint64

from .jit import kernel


@kernel()
def count_entries(matches: ndarray, support: ndarray, n_values: ndarray, n_supports: ndarray) -> None:
    """Count the entries of each row in sparse C (all but defined zeros) and in sparse m."""
    for row in range(matches.shape[0]):
        value_count = support_count = np.int32(0)
        for j in range(matches.shape[1]):
            value_count += np.int32((matches[row, j] > 0) | (support[row, j] == 0))
            support_count += np.int32(support[row, j] > 0)
        n_values[row], n_supports[row] = value_count, support_count


@kernel(allocates=True)
def write_values(matches: ndarray, support: ndarray, indices: ndarray, values: ndarray) -> None:
    """Fill the segment of sparse C that belongs to these rows."""
    columns = np.empty(matches.shape[1] + 1, np.uint32)
    offset = uint64(0)
    for row in range(matches.shape[0]):
        count = uint64(0)
        for j in range(matches.shape[1]):
            columns[count] = j
            count += uint64((matches[row, j] > 0) | (support[row, j] == 0))
        for k in range(count):
            indices[offset + k] = columns[k]
            values[offset + k] = np.float32(matches[row, columns[k]]) / np.float32(support[row, columns[k]])
        offset += count


@kernel()
def write_supports(support: ndarray, indices: ndarray, values: ndarray) -> None:
    """Fill the segment of sparse m that belongs to these rows."""
    width = uint64(support.shape[1])
    offset = uint64(0)
    for row in range(support.shape[0]):
        if indices.size == support.size:
            for j in range(width):
                indices[offset + j] = j
                values[offset + j] = support[row, j]
            offset += width
        else:
            for j in range(width):
                if support[row, j]:
                    indices[offset] = j
                    values[offset] = support[row, j]
                    offset += uint64(1)


@kernel()
def count_upper_support(support: ndarray, first_row: int, histogram: ndarray) -> None:
    """Add the values of m above the diagonal to `histogram`."""
    for row in range(support.shape[0]):
        for j in range(uint64(first_row + row + 1), uint64(support.shape[1])):
            histogram[support[row, j]] += 1
