"""Nearest neighbours under a metric, in the full data and in subsamples."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, get_args

import numpy as np

from .._base.types import Metric
from .._base.workers import Workers, split_range
from .._kernels import nearest as kernels
from .index import Index

MAX_EXACT_CELLS = 40_000  # with more, the search may miss one neighbour in a hundred
N_CANDIDATES = 8_000  # for each query: below this, reading fewer saves little time
ROWS_PER_TASK = 160
N_FRAME_CELLS = 200
MAX_UNSCALED_UNIT = 2**16
MAX_COORDINATE = 1e15  # in units; squared distances must fit float32
_ANGULAR = ("cosine", "correlation")
METRICS = get_args(Metric)


class Neighbors(NamedTuple):
    """A row per cell, nearest first, without the cell itself."""

    indices: np.ndarray  # uint32
    distances: np.ndarray  # float32


def _normalise_rows(embedding: np.ndarray, *, centred: bool) -> np.ndarray:
    points = embedding - embedding.mean(axis=1, keepdims=True) if centred else embedding
    max_abs = np.abs(points).max(axis=1, keepdims=True)  # the squares of tiny values would vanish
    points = (points / np.where(max_abs, max_abs, 1)).astype(np.float32)
    norms = np.linalg.norm(points, axis=1, keepdims=True)
    # A zero vector gets an extra axis, which puts it at distance 1 from all other cells.
    return np.ascontiguousarray(np.hstack([points / np.where(norms, norms, 1), norms == 0]))


class Frame(NamedTuple):
    """The approximate location and scale of an embedding, robust to outliers."""

    origin: np.ndarray
    unit: float  # a power of two, so that dividing by it is exact

    @classmethod
    def estimate(cls, embedding: np.ndarray) -> Frame:
        sample = embedding[:: 1 + len(embedding) // N_FRAME_CELLS].astype(np.float64)
        median = np.sort(sample, axis=0)[len(sample) // 2]
        spreads = np.abs(sample - median).max(axis=1)
        if not spreads.any():  # the sampled cells are identical
            spreads = np.array([np.abs(embedding).max() or 1.0])
        spread = np.median(spreads[spreads > 0])
        unit = 2.0 ** np.round(np.log2(float(spread)))
        # Typical points need neither a shift nor a scale, and float32 ones cannot gain from a shift.
        origin = np.zeros_like(median)
        if embedding.dtype == np.float64:
            origin = median - np.fmod(median, 64 * unit)
        return cls(origin, 1.0 if 1 / MAX_UNSCALED_UNIT < unit < MAX_UNSCALED_UNIT else float(unit))


class Space:
    """Finite points under a metric. Distances are given in `unit`s."""

    def __init__(self, embedding: np.ndarray, metric: str = "euclidean", frame: Frame | None = None) -> None:
        self.embedding = embedding
        self.metric = "euclidean" if metric == "l2" else metric
        self.frame = frame or Frame.estimate(embedding)
        self.unit = self.frame.unit if self.metric == "euclidean" else 1.0
        self._is_euclidean = self.metric in ("euclidean", *_ANGULAR)  # in `points`

    def __len__(self) -> int:
        return len(self.embedding)

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.embedding, self.metric, self.frame)

    def subset(self, cells: np.ndarray) -> Space:
        return Space(self.embedding[cells], self.metric, self.frame)

    @cached_property
    def points(self) -> np.ndarray:
        """float32 coordinates whose Euclidean distances rank pairs as the metric does."""
        if self.metric in _ANGULAR:
            return _normalise_rows(self.embedding, centred=self.metric == "correlation")
        points, (origin, unit) = self.embedding, self.frame
        if origin.any() or unit != 1:
            with np.errstate(over="ignore"):
                points = np.clip((points - origin) / unit, -MAX_COORDINATE, MAX_COORDINATE)
        return np.require(points, np.float32, ["C", "W"])

    def compute_distances(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Compute the distances from each of `rows` to the cells in its row of `others`."""
        if self._is_euclidean:
            return self._convert_squared(np.square(self.points[others] - self.points[rows, None]).sum(axis=2))
        from sklearn.metrics import pairwise_distances

        pairs = zip(self.embedding[rows, None], self.embedding[others], strict=True)
        return np.vstack([pairwise_distances(cell, targets, metric=self.metric) for cell, targets in pairs])

    def calibrate_bound_scale(self, k: int, n_candidates: int, workers: Workers) -> float:
        """Return the `bound_scale` for `search`, in this space or a similar one."""
        if not self._is_euclidean:
            return 1.0
        index = Index(self.points, workers, partition=True)
        index.calibrate(min(k, len(self) - 1), n_candidates, workers)
        return index.bound_scale

    def search(
        self, k: int, workers: Workers, rows: np.ndarray | None = None, bound_scale: float | None = None
    ) -> Neighbors:
        """The k nearest other cells of all cells, or exactly of a few `rows`; the same for any `workers`."""
        is_full_search = rows is None
        k = min(k, len(self) - 1)
        rows = np.arange(len(self)) if rows is None else rows.astype(np.int64)
        result = Neighbors(np.zeros((len(rows), k), np.uint32), np.zeros((len(rows), k), np.float32))
        batches = [np.arange(*span) for span in split_range(len(rows) * (k > 0), ROWS_PER_TASK)]
        if not self._is_euclidean:
            search_batch = self._build_sklearn_search(k)
        else:
            index = Index(self.points, workers, partition=is_full_search)
            if bound_scale:
                index.bound_scale = bound_scale
            elif is_full_search and len(self) > MAX_EXACT_CELLS:
                index.calibrate(k, N_CANDIDATES, workers)
            batches = index.split_batches() if is_full_search and k else batches

            def search_batch(cells: np.ndarray) -> Neighbors:
                indices, squared = index.find_nearest(cells, k)
                return Neighbors(indices, self._convert_squared(squared))

        def fill_batch(batch: np.ndarray) -> None:
            result.indices[batch], result.distances[batch] = search_batch(rows[batch])

        workers.run(fill_batch, batches, "neighbours")
        return result

    def _convert_squared(self, squared: np.ndarray) -> np.ndarray:
        return squared / 2 if self.metric in _ANGULAR else np.sqrt(squared)

    def _build_sklearn_search(self, k: int) -> Callable[[np.ndarray], Neighbors]:
        from sklearn.neighbors import NearestNeighbors

        index = NearestNeighbors(n_neighbors=k + 1, metric=self.metric, n_jobs=1).fit(self.embedding)

        def search_batch(rows: np.ndarray) -> Neighbors:
            distances, indices = index.kneighbors(self.embedding[rows])
            others = np.argsort(indices == rows[:, None], axis=1, kind="stable")[:, :k]
            return Neighbors(*(np.take_along_axis(values, others, 1) for values in (indices, distances)))

        return search_batch


def choose_search_depth(k: int, fraction: float, n_cells: int) -> int | None:
    """Return the list length that leaves `k` neighbours in nearly every subsample; None if too costly."""
    from scipy.special import bdtr

    depths = np.arange(k, max(128, 3 * k))
    sufficient = depths[(bdtr(k - 1, depths, fraction) * n_cells < 0.1) | (depths >= n_cells - 1)]
    return int(sufficient[0]) if len(sufficient) else None


def search_subsample(space: Space, knn: Neighbors | None, cells: np.ndarray, k: int) -> Neighbors:
    """The k nearest neighbours within the sorted subsample `cells`, numbered by their index in it."""
    k = min(k, len(cells) - 1)
    if knn is None or k == 0:
        return space.subset(cells).search(k, Workers())
    indices, distances, is_incomplete = kernels.filter_neighbors(*knn, cells, k)
    if len(incomplete := np.flatnonzero(is_incomplete)):
        indices[incomplete], distances[incomplete] = space.subset(cells).search(k, Workers(), incomplete)
    return Neighbors(indices, distances)
