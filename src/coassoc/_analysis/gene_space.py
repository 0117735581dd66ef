"""Principal components of the variable genes of some cells, whatever embedding the user has."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .._adata import arrays
from .._base.types import Matrix, Sparse
from .._base.workers import split_range
from .._runs.pca import MAX_SPARSE_DENSITY, Expression
from .genes import GroupExpression

N_VARIABLE_GENES = 2_000
N_PCS = 30
CHUNK_CELLS = 20_000  # whose genes are read at a time


def choose_layout(matrix: Sparse) -> Matrix:
    return matrix.toarray() if matrix.nnz > MAX_SPARSE_DENSITY * np.prod(matrix.shape) else matrix


def center_batches(values: Matrix, batch: np.ndarray) -> Matrix:
    """With a single batch they stay as they are, since a PCA centres them anyway."""
    if not batch.any():
        return choose_layout(values) if sparse.issparse(values) else values
    centred = np.array(arrays.to_dense(values))
    for label in np.unique(batch):
        centred[batch == label] -= centred[batch == label].mean(axis=0)
    return centred


def compute_components(values: Matrix) -> np.ndarray:
    """Of all rows and columns."""
    n_pcs = min(N_PCS, values.shape[1], values.shape[0] - 1)
    return Expression(values, n_pcs, is_isolated=True).compute_pca(*map(np.arange, values.shape))


def read_chunks(genes: GroupExpression, cells: np.ndarray, columns: np.ndarray) -> Iterator[Sparse]:
    """These `columns` for consecutive `cells`. A missing value becomes 0."""
    for span in split_range(len(cells), CHUNK_CELLS):
        matrix = genes.read_cells(cells[slice(*span)]).matrix[:, columns]
        matrix.data = np.nan_to_num(matrix.data)
        yield matrix


def embed_cells(
    genes: GroupExpression, cells: np.ndarray, batch: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """A PCA of `cells` within batches, fitted on the sample of `genes`. `batch` is of all cells."""
    assert genes.sample is not None
    values = center_batches(genes.sample.matrix[:, columns], batch[genes.cells])
    scores = compute_components(values)
    loadings = values.T @ scores / np.maximum(np.square(scores).sum(axis=0), 1e-30)
    projected = np.vstack([chunk @ loadings for chunk in read_chunks(genes, cells, columns)])
    return np.asarray(center_batches(projected - projected.mean(axis=0), batch[cells]), np.float32)
