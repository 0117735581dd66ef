"""Lists of nearest neighbours.

Distances are summed from differences, so they keep their precision however far the cells lie from the
origin or from each other. A *key* is the bits of a squared distance above those of a cell, and sorts
as the distance does.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, int64, ndarray, uint32, uint64

from .jit import float_from_bits, float_to_bits, helper, kernel, popcount
from .vectors import KEY_LANES, LANES, add_square, broadcast, insert_sorted, load, lt_mask, store

ONE = uint64(1)
TILE = 2 * LANES  # cells whose distances from four queries fill the registers
TILES_IN_CACHE = 8
STRIDE = 16  # dimensions between two checks of whether a tile can be skipped
NO_KEY = int64(np.array(np.inf, float32).view(np.int32)) << 32
EPSILON = float32(1e-5)  # of a squared distance


class Tiles(NamedTuple):
    """Cells by region. Each region pads its last tile with infinite coordinates."""

    values: ndarray  # tiles x dimensions x TILE
    cells: ndarray  # tiles x TILE
    starts: ndarray  # the first tile of each region, and the number of tiles


class Scratch(NamedTuple):
    """Work arrays for a batch of queries."""

    lower_bounds: ndarray  # regions x queries: on the squared distance to any cell of the region
    keys: ndarray  # queries x neighbours, padded to `KEY_LANES`
    radii: ndarray  # the squared distance of each query's last neighbour so far
    active: ndarray  # the queries that read the current region
    distances: ndarray  # 4 x TILE


@kernel()
def pack_points(points: ndarray, cells: ndarray, values: ndarray) -> None:
    """Fill the tiles. An entry whose cell is -1 gets infinite coordinates."""
    for tile in range(cells.shape[0]):
        for index in range(TILE):
            cell = cells[tile, index]
            for d in range(points.shape[1]):
                values[tile, d, index] = points[cell, d] if cell >= 0 else np.inf


@helper()
def _measure_tile(
    points: ndarray, quad: tuple[int, ...], radii: tuple[float, ...], values: ndarray, tile: int, out: ndarray
) -> bool:
    """Write the squared distances of four points from a tile. Return False if none is within `radii`."""
    n_dims = points.shape[1]
    a = uint64(quad[0])
    b = uint64(quad[1])
    c = uint64(quad[2])
    d = uint64(quad[3])
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = broadcast(float32(0))
    for start in range(0, n_dims, STRIDE):
        for dim in range(uint64(start), uint64(min(start + STRIDE, n_dims))):
            index = (tile * n_dims + int64(dim)) * TILE
            left = load(values, index)
            right = load(values, index + LANES)
            point = broadcast(points[a, dim])
            a0, a1 = add_square(a0, left, point), add_square(a1, right, point)
            point = broadcast(points[b, dim])
            b0, b1 = add_square(b0, left, point), add_square(b1, right, point)
            point = broadcast(points[c, dim])
            c0, c1 = add_square(c0, left, point), add_square(c1, right, point)
            point = broadcast(points[d, dim])
            d0, d1 = add_square(d0, left, point), add_square(d1, right, point)
        hits = lt_mask(a0, radii[0]) | lt_mask(a1, radii[0]) | lt_mask(b0, radii[1]) | lt_mask(b1, radii[1])
        hits |= lt_mask(c0, radii[2]) | lt_mask(c1, radii[2]) | lt_mask(d0, radii[3]) | lt_mask(d1, radii[3])
        if not hits:
            return False
    store(out, 0 * LANES, a0), store(out, 1 * LANES, a1), store(out, 2 * LANES, b0), store(out, 3 * LANES, b1)
    store(out, 4 * LANES, c0), store(out, 5 * LANES, c1), store(out, 6 * LANES, d0), store(out, 7 * LANES, d1)
    return True


@kernel()
def compute_distances(points: ndarray, values: ndarray, distances: ndarray, out: ndarray) -> None:
    """Fill `out` with the squared distances of each point from each entry of the tiles."""
    last = points.shape[0] - 1
    inf = float32(np.inf)
    for row in range(0, last + 1, 4):
        quad = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for tile in range(values.shape[0]):
            _measure_tile(points, quad, (inf, inf, inf, inf), values, tile, distances)
            for slot in range(4):
                index = quad[slot] * out.shape[1] + tile * TILE
                store(out, index, load(distances, slot * TILE))
                store(out, index + LANES, load(distances, slot * TILE + LANES))


@kernel()
def compute_region_bounds(to_centers: ndarray, region: int, slopes: ndarray) -> None:
    """Turn squared distances from the centers, regions x cells of one region, into lower bounds.

    No cell of another region is nearer than the plane halfway between the two centers. Its distance is
    the difference of the squares times `slopes`: 1 over twice the distance between the centers.
    """
    base = to_centers[region]
    for other in range(to_centers.shape[0]):
        row = to_centers[other]
        for q in range(0 if other == region else row.size):
            gap = max(row[q] - base[q] - EPSILON * (row[q] + base[q]), float32(0)) * slopes[other]
            row[q] = gap * gap
    for q in range(base.size):
        base[q] = 0


@helper()
def _insert_nearest(query: int, query_cell: int, slot: int, cells: ndarray, k: int, scratch: Scratch) -> None:
    """Insert the tile's `cells` that are within the query's radius. Its distances are in row `slot`."""
    keys = scratch.keys
    distances = scratch.distances
    radius = scratch.radii[query]
    mask = lt_mask(load(distances, slot * TILE), radius)
    mask |= lt_mask(load(distances, slot * TILE + LANES), radius) << uint64(LANES)
    if not mask:
        return
    while mask:
        index = popcount((mask - ONE) & ~mask)
        mask &= mask - ONE
        key = (int64(float_to_bits(distances[slot, index])) << 32) + cells[index]
        key = NO_KEY if cells[index] == query_cell else key
        previous_key = 0
        for column in range(0, keys.shape[1], KEY_LANES):
            previous_key = insert_sorted(keys, query * keys.shape[1] + column, key, previous_key)
    scratch.radii[query] = float_from_bits(np.int32(keys[query, k - 1] >> 32))


@kernel()
def scan_regions(
    points: ndarray, rows: ndarray, tiles: Tiles, order: ndarray, k: int, scratch: Scratch
) -> None:
    """Fill `scratch.keys` with the k nearest other cells of the points in `rows`.

    The regions are read in `order`. A query skips those whose lower bound reaches its radius.
    """
    radii, active = scratch.radii, scratch.active
    for query in range(rows.size):
        radii[query] = np.inf
        for column in range(scratch.keys.shape[1]):
            scratch.keys[query, column] = NO_KEY
    for region in order:
        n_active = 0
        lower_bounds = scratch.lower_bounds[region]
        for query in range(uint64(rows.size)):
            n_active += lower_bounds[query] < radii[query]
        if n_active == 0:
            continue
        n_active = 0
        for query in range(uint64(rows.size)):
            active[uint64(n_active)] = query
            n_active += lower_bounds[query] < radii[query]
        for padding in range(3):  # pad the last group of four
            active[n_active + padding] = active[n_active - 1]
        for first_tile in range(tiles.starts[region], tiles.starts[region + 1], TILES_IN_CACHE):
            for first in range(0, n_active, 4):
                a = active[first]
                b = active[first + 1]
                c = active[first + 2]
                d = active[first + 3]
                quad = rows[a], rows[b], rows[c], rows[d]
                for tile in range(first_tile, min(first_tile + TILES_IN_CACHE, tiles.starts[region + 1])):
                    quad_radii = radii[a], radii[b], radii[c], radii[d]
                    if _measure_tile(points, quad, quad_radii, tiles.values, tile, scratch.distances):
                        for slot in range(min(4, n_active - first)):
                            query = active[first + slot]
                            _insert_nearest(query, rows[query], slot, tiles.cells[tile], k, scratch)


def filter_neighbors(
    all_indices: ndarray, all_distances: ndarray, cells: ndarray, k: int
) -> tuple[ndarray, ndarray, ndarray]:
    """Return the first `k` sampled neighbours of each sampled cell, and a mask of the rows with fewer."""
    position = np.full(len(all_indices), -1, np.int32)
    position[cells] = np.arange(len(cells))
    out = np.empty((len(cells), k), uint32), np.empty((len(cells), k), float32), np.empty(len(cells), bool)
    _fill_filtered(all_indices, all_distances, cells, position, out)
    return out


@kernel()
def _fill_filtered(
    all_indices: ndarray,
    all_distances: ndarray,
    cells: ndarray,
    position: ndarray,
    out: tuple[ndarray, ...],
) -> None:
    indices, distances, is_incomplete = out
    k = indices.shape[1]
    for r in range(cells.size):
        i = uint64(cells[r])
        n_found = uint64(0)
        for c in range(all_indices.shape[1]):
            j = position[all_indices[i, c]]
            indices[r, n_found] = j
            distances[r, n_found] = all_distances[i, c]
            n_found += uint64(j >= 0)
            if n_found == uint64(k):
                break
        is_incomplete[r] = n_found < uint64(k)
