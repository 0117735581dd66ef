"""C and m themselves: dense blocks, listed pairs, and sparse matrices of all pairs."""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from .._base.arithmetic import divide_or_nan
from .._base.limits import require_memory
from .._base.types import Sparse
from .._base.workers import split_range
from .._kernels import export, pairs, tables
from .ensemble import Ensemble

MAX_SUPPORT_CELLS = 30_000  # the distribution of m is over the pairs of at most this many cells
MEMORY_HINT = "Read blocks with `get.coassociation(adata, rows, cols)`; no other function needs the matrix."


class _PairCounter:
    """Passes S and m to a callback, a few rows at a time."""

    def __init__(self, ensemble: Ensemble, rows: np.ndarray, cols: np.ndarray) -> None:
        self.workers = ensemble.workers
        self.n_cols = len(cols)
        self.planes = ensemble.pack_planes(cols)
        row_words = (self.planes if rows is cols else ensemble.pack_planes(rows)).transpose(0, 3, 1, 2)
        self.row_words = np.ascontiguousarray(row_words).reshape(-1, *row_words.shape[2:])[: len(rows)]

    def for_each_chunk(self, callback: Callable[[int, int, np.ndarray, np.ndarray], object]) -> None:
        step = max(8, 2**17 // max(1, self.n_cols))  # stays in cache

        def count_span(span: tuple[int, int]) -> None:
            buffers = np.empty((2, step, self.n_cols), np.uint16)
            scratch = pairs.Scratch.empty()
            for start in range(*span, step):
                stop = min(start + step, span[1])
                matches = buffers[0, : stop - start]
                support = buffers[1, : stop - start]
                pairs.count_block(self.row_words[start:stop], self.planes, matches, support, scratch)
                callback(start, stop, matches, support)

        self.workers.run(count_span, split_range(len(self.row_words), 8 * step), "pairs")


def compute_dense(ensemble: Ensemble, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """float64 C, NaN where undefined, and int32 m."""
    shape = (len(rows), len(cols))
    require_memory(12 * shape[0] * shape[1], f"C and m of {shape[0]:,} x {shape[1]:,} cells", MEMORY_HINT)
    values = np.empty(shape)
    supports = np.empty(shape, np.int32)

    def store_chunk(start: int, stop: int, matches: np.ndarray, support: np.ndarray) -> None:
        supports[start:stop] = support
        with np.errstate(invalid="ignore"):
            np.divide(matches, support, out=values[start:stop])
        if ensemble.min_support > 1:
            values[start:stop][support < ensemble.min_support] = np.nan

    _PairCounter(ensemble, rows, cols).for_each_chunk(store_chunk)
    return values, supports


def compute_dissimilarities(ensemble: Ensemble, cells: np.ndarray) -> np.ndarray:
    """1 - C in SciPy's condensed form, NaN where undefined."""
    n = len(cells)
    condensed = np.empty(n * (n - 1) // 2)

    def store_chunk(start: int, stop: int, matches: np.ndarray, support: np.ndarray) -> None:
        support = support[:, start:]
        values = 1 - divide_or_nan(matches[:, start:], support * (support >= ensemble.min_support))
        for i, row in enumerate(values, start):
            first = i * n - i * (i + 1) // 2
            condensed[first : first + n - i - 1] = row[i - start + 1 :]

    _PairCounter(ensemble, cells, cells).for_each_chunk(store_chunk)
    return condensed


def count_pairs(ensemble: Ensemble, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """S and m of the pairs (first[k], second[k])."""
    matches = np.empty(len(first), np.uint16)
    support = np.empty(len(first), np.uint16)

    def count_span(span: tuple[int, int]) -> None:
        part = slice(*span)
        cells = (first[part].astype(np.int64), second[part].astype(np.int64))
        tables.count_pairs(ensemble.labels, *cells, matches[part], support[part])

    ensemble.workers.run(count_span, split_range(len(first), 2**16))
    return matches, support


def compute_on_edges(ensemble: Ensemble, graph: Sparse) -> tuple[Sparse, Sparse]:
    """C and m where the graph has an edge in either direction. Neither stores a zero or NaN."""
    edges = sparse.csr_matrix(graph != 0)
    edges = edges + edges.T
    edges.sort_indices()
    rows = np.repeat(np.arange(edges.shape[0], dtype=np.int32), np.diff(edges.indptr))
    matches, support = count_pairs(ensemble, rows, edges.indices)
    matrices = []
    for data in (matches / np.maximum(support, 1).astype(np.float32), support):
        matrices.append(sparse.csr_matrix((data, edges.indices.copy(), edges.indptr.copy()), edges.shape))
        matrices[-1].eliminate_zeros()
    return matrices[0], matrices[1]


def require_all_pairs_memory(ensemble: Ensemble, n_values: float = 0) -> None:
    """m is nearly dense; C has at least the pairs that one run joins."""
    n = ensemble.n_cells
    n_joined = np.bincount(ensemble.run_of_cluster, ensemble.cluster_sizes.astype(float) ** 2, 1).max()
    index_bytes = 4 if n * n < 2**31 else 8
    n_bytes = (2 + index_bytes) * n * n + (4 + index_bytes) * max(n_joined, n_values)
    require_memory(n_bytes, f"C and m of all pairs of {n:,} cells", f'Use `pairs="neighbors"`. {MEMORY_HINT}')


def compute_all_pairs(ensemble: Ensemble) -> tuple[Sparse, Sparse]:
    """float32 C without zeros and with NaN where m = 0, and uint16 m."""
    require_all_pairs_memory(ensemble)
    n = ensemble.n_cells
    cells = np.arange(ensemble.n_cells)
    counter = _PairCounter(ensemble, cells, cells)
    lengths = np.zeros((2, n + 1), np.int64)
    counter.for_each_chunk(
        lambda start, stop, *counts: export.count_entries(*counts, *lengths[:, start + 1 : stop + 1])
    )
    value_ends, support_ends = lengths.cumsum(axis=1)
    require_all_pairs_memory(ensemble, value_ends[-1])
    index_dtype = np.int32 if n * n < 2**31 else np.int64
    values = (np.empty(value_ends[-1], index_dtype), np.empty(value_ends[-1], np.float32))
    supports = (np.empty(support_ends[-1], index_dtype), np.empty(support_ends[-1], np.uint16))

    def write_chunk(start: int, stop: int, matches: np.ndarray, support: np.ndarray) -> None:
        export.write_values(matches, support, *(a[value_ends[start] : value_ends[stop]] for a in values))
        export.write_supports(support, *(a[support_ends[start] : support_ends[stop]] for a in supports))

    counter.for_each_chunk(write_chunk)
    return (
        sparse.csr_matrix((values[1], values[0], value_ends.astype(index_dtype)), (n, n)),
        sparse.csr_matrix((supports[1], supports[0], support_ends.astype(index_dtype)), (n, n)),
    )


def compute_support_histogram(ensemble: Ensemble) -> tuple[np.ndarray, int]:
    """The number of pairs with each m from 0 to B, and the number of cells whose pairs were counted."""
    n = ensemble.n_cells
    if not ensemble.absences.any():
        return np.append(np.zeros(ensemble.n_runs, np.int64), n * (n - 1) // 2), n
    cells = np.random.default_rng(0).choice(n, min(n, MAX_SUPPORT_CELLS), replace=False)
    parts = []

    def count_chunk(start: int, _stop: int, _matches: np.ndarray, support: np.ndarray) -> None:
        parts.append(histogram := np.zeros(ensemble.n_runs + 1, np.int64))
        export.count_upper_support(support, start, histogram)

    _PairCounter(ensemble, cells, cells).for_each_chunk(count_chunk)
    return np.sum(parts, axis=0), len(cells)


def compute_wilson_interval(
    proportion: np.ndarray, n_trials: np.ndarray, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval. It keeps its width at 0 and 1, and is wide enough for any mean on [0, 1]."""
    z2 = special.ndtri(0.5 + confidence / 2) ** 2
    center = (proportion * n_trials + z2 / 2) / (n_trials + z2)
    half_width = np.sqrt(z2 * (n_trials * proportion * (1 - proportion) + z2 / 4)) / (n_trials + z2)
    return np.clip(center - half_width, 0, proportion), np.clip(center + half_width, proportion, 1)
