"""PCA of a subset of the genes and cells, started from the PCA of all of them.

The leading axes of a subset lie almost within the span of twice as many axes of the full data. So they
are initialised there, which takes no pass over the selected genes, and refined only as far as needed.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._base.types import Matrix
from .._base.workers import split_range
from .._kernels import products

N_EXTRA_AXES = 14  # that are refined along with the components
AXES_FACTOR = 2  # the PCA of the full data has this many times as many axes
N_CHECKED = 8  # of the trailing components, which converge last
TOLERANCE = 0.002  # of their squared residuals, over their squared variances
FULL_TOLERANCE = 2e-4
MAX_ITERATIONS = 100
MAX_UNSCALED = 1e10
MAX_SPARSE_DENSITY = 1 / 3


class _Axes(NamedTuple):
    """Orthonormal, by descending variance."""

    loadings: np.ndarray  # genes x axes, 0 for excluded genes
    scores: np.ndarray  # cells x axes, centred


def _multiply_dense(matrix: Matrix, dense: np.ndarray) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix @ dense)
    matrix = matrix.tocsr()
    return products.multiply_csr(matrix.indptr, matrix.indices, matrix.data, dense)


def _convert_to_sparse(matrix: Matrix) -> Matrix:
    """Convert to CSR if sparse enough. Scaling maps a gene's zeros to its minimum; PCA ignores the shift."""
    if sparse.issparse(matrix):
        return matrix
    minimum = matrix.min(axis=0)
    if np.mean(matrix[:: 1 + len(matrix) // 200] != minimum) > MAX_SPARSE_DENSITY:
        return matrix
    chunks = (matrix[slice(*span)] - minimum for span in split_range(len(matrix), 2**22 // len(minimum)))
    return sparse.vstack([sparse.csr_matrix(chunk) for chunk in chunks], format="csr")


def _compute_gram(columns: np.ndarray) -> np.ndarray:
    columns = columns.astype(float)
    return np.asarray(columns.T @ columns)


def _compute_whitening(gram: np.ndarray, min_eigenvalue: float) -> np.ndarray:
    """Return the map that orthonormalises columns with this Gram matrix. Small eigenvalues map to 0."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    return np.asarray(eigenvectors / np.sqrt(np.where(eigenvalues > min_eigenvalue, eigenvalues, np.inf)))


def _find_leading_axes(spanning: np.ndarray, scores: np.ndarray, whitening: np.ndarray, n_axes: int) -> _Axes:
    """The axes of most variance within a span (Rayleigh-Ritz)."""
    rotation = np.linalg.eigh(whitening.T @ (scores.T @ scores) @ whitening)[1]
    mixing = (whitening @ rotation[:, ::-1][:, :n_axes]).astype(np.float32)
    return _Axes(spanning @ mixing, scores @ mixing)


class Expression:
    """A finite float32 cells x genes matrix, dense or CSR. It is never densified as a whole.

    With `is_isolated`, each PCA starts from random axes. That is slower, but the genes that it leaves out
    then have no influence on it at all.
    """

    def __init__(
        self, matrix: Matrix, n_pcs: int, *, zero_center: bool = True, is_isolated: bool = False
    ) -> None:
        self.is_isolated = is_isolated
        self.zero_center = zero_center
        if zero_center:
            matrix = _convert_to_sparse(matrix)
        values = matrix if isinstance(matrix, np.ndarray) else matrix.data
        max_abs = max(values.max(initial=0), -values.min(initial=0))
        if max_abs and not 1 / MAX_UNSCALED < max_abs < MAX_UNSCALED:  # squared sums must fit float32
            matrix = (matrix / max_abs).astype(np.float32)
        self.matrix, self.n_pcs = matrix, n_pcs
        self.by_gene = matrix if isinstance(matrix, np.ndarray) else matrix.tocsc()
        if is_isolated:
            return
        cells = np.arange(matrix.shape[0])
        gene_mask = np.ones(matrix.shape[1], bool)
        initial = self._draw_random_axes(
            cells, gene_mask, min(AXES_FACTOR * (n_pcs + N_EXTRA_AXES), len(gene_mask))
        )
        self.full = self._refine_axes(initial, cells, gene_mask, FULL_TOLERANCE)
        self.gram = _compute_gram(self.full.loadings)

    def compute_pca(self, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """The cells' coordinates on the leading components."""
        gene_mask = np.zeros(self.matrix.shape[1], bool)
        gene_mask[genes] = True
        n_axes = min(self.n_pcs + N_EXTRA_AXES, len(genes))
        axes = None if self.is_isolated else self._restrict_full_axes(cells, gene_mask, n_axes)
        axes = axes or self._draw_random_axes(cells, gene_mask, n_axes)
        return self._refine_axes(axes, cells, gene_mask, TOLERANCE).scores[:, : self.n_pcs]

    def _restrict_full_axes(self, cells: np.ndarray, gene_mask: np.ndarray, n_axes: int) -> _Axes | None:
        """None if their span has too low a rank without the other genes."""
        dropped = np.flatnonzero(~gene_mask)
        removed = self.full.loadings[dropped]
        whitening = _compute_whitening(self.gram - _compute_gram(removed), 1e-3)  # less amplifies rounding
        if np.count_nonzero(whitening.any(axis=0)) < n_axes:
            return None
        scores = self.full.scores
        if len(dropped):
            scores = scores - _multiply_dense(self.by_gene[:, dropped], removed)
        axes = _find_leading_axes(self.full.loadings, self._center_scores(scores[cells]), whitening, n_axes)
        axes.loadings[dropped] = 0
        return axes

    def _center_scores(self, scores: np.ndarray) -> np.ndarray:
        """Without `zero_center`, the components are those of a truncated SVD, as in scanpy."""
        if self.zero_center:
            scores -= scores.mean(axis=0, dtype=np.float64).astype(np.float32)
        return scores

    def _draw_random_axes(self, cells: np.ndarray, gene_mask: np.ndarray, n_axes: int) -> _Axes:
        spanning = np.random.default_rng(0).standard_normal((len(gene_mask), n_axes), np.float32)
        return self._fit_in_span(spanning * gene_mask[:, None], cells)

    def _fit_in_span(self, spanning: np.ndarray, cells: np.ndarray) -> _Axes:
        spanning = spanning.astype(float)
        norms = np.linalg.norm(spanning, axis=0)
        spanning /= np.where(norms, norms, 1)
        basis = (spanning @ _compute_whitening(spanning.T @ spanning, 1e-12)).astype(np.float32)
        scores = self._center_scores(_multiply_dense(self.matrix, basis)[cells])
        return _find_leading_axes(basis, scores, np.eye(len(norms)), len(norms))

    def _refine_axes(self, axes: _Axes, cells: np.ndarray, gene_mask: np.ndarray, tolerance: float) -> _Axes:
        """Subspace iteration, until the residuals of the trailing components are within `tolerance`."""
        n_components = min(self.n_pcs, axes.scores.shape[1], len(cells) - 1)
        checked = slice(max(0, n_components - N_CHECKED), n_components)
        padded_scores = np.zeros((self.matrix.shape[0], axes.scores.shape[1]), np.float32)
        for _ in range(MAX_ITERATIONS):
            padded_scores[cells] = axes.scores
            multiplied = (
                _multiply_dense(self.by_gene.T, padded_scores) * gene_mask[:, None]
            )  # scatter @ loadings
            variances = np.square(axes.scores[:, checked], dtype=float).sum(axis=0)
            residuals = multiplied[:, checked] - axes.loadings[:, checked] * variances
            rounding = 1e-6 * np.square(axes.scores[:, 0], dtype=float).sum()
            if np.square(residuals).sum() <= np.sum(tolerance * variances**2 + rounding**2):
                break
            axes = self._fit_in_span(multiplied, cells)
        return axes
