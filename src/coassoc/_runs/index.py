"""Euclidean search over k-means regions.

A region that lies beyond a query's current neighbours can be skipped without loss. For large data,
`bound_scale` multiplies the lower bound on its distance.
"""

import numpy as np
from scipy import sparse

from .._base.arithmetic import ceil_div
from .._base.workers import Workers, split_range
from .._kernels import nearest as kernels
from .._kernels.nearest import TILE
from .._kernels.vectors import KEY_LANES, aligned_zeros

MAX_BATCH = 1024
ASSIGN_BATCH = 2048
REGION_CELLS = 256
MIN_RECALL = 0.99
N_PROBES = 1_000


def _pack_tiles(points: np.ndarray, order: np.ndarray, sizes: np.ndarray) -> kernels.Tiles:
    """Pack the cells of `order` into regions of the given `sizes`."""
    starts = np.append(0, np.cumsum(ceil_div(sizes, TILE)))
    offsets = starts[:-1] * TILE - (np.cumsum(sizes) - sizes)
    cells = np.full((starts[-1], TILE), -1, np.int32)
    cells.ravel()[np.repeat(offsets, sizes) + np.arange(len(order))] = order
    values = aligned_zeros((len(cells), points.shape[1], TILE), np.float32)
    kernels.pack_points(points, cells, values)
    return kernels.Tiles(values, cells, starts)


def _compute_squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Points x others, padded with infinite columns to a multiple of `TILE`."""
    tiles = _pack_tiles(others, np.arange(len(others)), np.array([len(others)]))
    squared = np.empty((len(points), tiles.cells.size), np.float32)
    kernels.compute_distances(points, tiles.values, np.empty((4, TILE), np.float32), squared)
    return squared


def _assign_regions(points: np.ndarray, centres: np.ndarray, workers: Workers) -> np.ndarray:
    def assign(_: None, span: tuple[int, int]) -> np.ndarray:
        return np.asarray(_compute_squared_distances(points[slice(*span)], centres).argmin(axis=1))

    return np.concatenate(list(workers.local.map(assign, None, split_range(len(points), ASSIGN_BATCH))))


def _fit_k_means(points: np.ndarray, n_regions: int, workers: Workers) -> np.ndarray:
    """Lloyd's steps on a sample. A library's threaded ones would round differently for each `n_jobs`."""
    sample = points[np.random.default_rng(0).choice(len(points), 32 * n_regions, replace=False)]
    centres = sample[:n_regions]
    for _ in range(4):
        region = np.unique(_assign_regions(sample, centres, workers), return_inverse=True)[1]
        weights = sparse.csc_array((1 / np.bincount(region)[region], region, np.arange(len(sample) + 1)))
        centres = np.asarray(weights @ sample, np.float32)
    return centres


class Index:
    """An index of C-ordered float32 points. Without `partition`, all are in one region."""

    def __init__(self, points: np.ndarray, workers: Workers, *, partition: bool) -> None:
        self.points, self.bound_scale = points, 1.0
        n_regions = min(len(points) // REGION_CELLS, int(np.sqrt(len(points)))) if partition else 0
        if n_regions > 3:
            self.centres = _fit_k_means(points, n_regions, workers)
            self.region = _assign_regions(points, self.centres, workers).astype(np.int16)
        else:
            self.centres = points[:1]
            self.region = np.zeros(len(points), np.int16)
        self.order = np.argsort(self.region, kind="stable")
        self.sizes = np.bincount(self.region, minlength=len(self.centres))
        self.tiles = _pack_tiles(points, self.order, self.sizes)

    def split_batches(self) -> list[np.ndarray]:
        """All cells, in batches from one region each."""
        regions = filter(len, np.split(self.order, np.cumsum(self.sizes)[:-1]))
        return [
            batch for cells in regions for batch in np.array_split(cells, ceil_div(len(cells), MAX_BATCH))
        ]

    def _compute_bounds(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A lower bound on squared distances, regions x cells of one region; and the centres' distances."""
        region = int(self.region[cells[0]])
        spacing = np.sqrt(np.square(self.centres - self.centres[region]).sum(axis=1))
        slopes = np.float32(self.bound_scale / 2) / np.where(spacing > 1e-15, spacing, np.float32(np.inf))
        bounds = _compute_squared_distances(self.centres, self.points[cells])
        kernels.compute_region_bounds(bounds, region, slopes)
        return bounds, spacing

    def calibrate(self, k: int, n_candidates: int, workers: Workers) -> None:
        """Scale the bound until a query reads `n_candidates`, as far as `MIN_RECALL` on probes allows."""
        n_cells = len(self.points)
        cells = np.random.default_rng(0).choice(n_cells, min(n_cells, N_PROBES), replace=False)
        batches = np.array_split(cells, 4)
        lists = workers.local.map(lambda _, batch: self.find_nearest(batch, k, scan_all=True), None, batches)
        true_neighbors, squared = (np.vstack(parts) for parts in zip(*lists, strict=True))
        bounds = np.array([self._compute_bounds(cell)[0][:, 0].copy() for cell in cells[:, None]])
        ratios = bounds / np.maximum(squared[:, -1:], 1e-20, dtype=float)
        required = np.quantile(np.take_along_axis(ratios, self.region[true_neighbors], axis=1), MIN_RECALL)
        ratios = ratios[:100]  # enough for a mean
        sizes = np.broadcast_to(self.sizes, ratios.shape)
        fraction = min(1, n_candidates / n_cells)
        budget_ratio = np.quantile(ratios, fraction, weights=sizes, method="inverted_cdf")
        self.bound_scale = float(np.clip(max(required, budget_ratio), 0.001, 1)) ** -0.5

    def find_nearest(
        self, cells: np.ndarray, k: int, *, scan_all: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest other cells, and their squared distances.

        `cells` must be from one region, unless `scan_all` is set, which reads all regions.
        """
        bounds, spacing = self._compute_bounds(cells)
        if scan_all:
            bounds[:] = 0
        scratch = kernels.Scratch(
            bounds,
            keys=np.empty((len(cells), ceil_div(k, KEY_LANES) * KEY_LANES), np.int64),
            radii=np.empty(len(cells), np.float32),
            active=np.empty(len(cells) + 3, np.uint32),
            distances=np.empty((4, TILE), np.float32),
        )
        kernels.scan_regions(self.points, cells, self.tiles, np.argsort(spacing, kind="stable"), k, scratch)
        keys = scratch.keys[:, :k]
        return keys.astype(np.uint32), (keys >> 32).astype(np.int32).view(np.float32)
