"""A sparse matrix times a dense one. SciPy's product keeps no sums in registers, and is far slower."""

import numpy as np
from numpy import float32, ndarray, uint64

from .jit import kernel
from .vectors import LANES, add_product, aligned_zeros, broadcast, load, store

BLOCK_COLUMNS = 4 * LANES


def multiply_csr(indptr: ndarray, indices: ndarray, data: ndarray, dense: ndarray) -> ndarray:
    """Multiply a float32 CSR matrix by `dense`."""
    product = np.empty((len(indptr) - 1, dense.shape[1]), float32)
    block = aligned_zeros((len(dense), BLOCK_COLUMNS), float32)
    block_product = np.empty((len(product), BLOCK_COLUMNS), float32)
    for start in range(0, dense.shape[1], BLOCK_COLUMNS):
        width = min(BLOCK_COLUMNS, dense.shape[1] - start)
        block[:, :width] = dense[:, start : start + width]
        _multiply_block(indptr, indices, data, block, block_product)
        product[:, start : start + width] = block_product[:, :width]
    return product


@kernel()
def _multiply_block(indptr: ndarray, indices: ndarray, data: ndarray, block: ndarray, out: ndarray) -> None:
    for row in range(indptr.size - 1):
        a = b = c = d = broadcast(float32(0))
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            value = broadcast(data[entry])
            start = np.int64(indices[entry]) * BLOCK_COLUMNS
            a = add_product(a, value, load(block, start))
            b = add_product(b, value, load(block, start + LANES))
            c = add_product(c, value, load(block, start + 2 * LANES))
            d = add_product(d, value, load(block, start + 3 * LANES))
        store(out, row * BLOCK_COLUMNS, a)
        store(out, row * BLOCK_COLUMNS + LANES, b)
        store(out, row * BLOCK_COLUMNS + 2 * LANES, c)
        store(out, row * BLOCK_COLUMNS + 3 * LANES, d)
