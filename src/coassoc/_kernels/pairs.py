"""S and m for all pairs by bit planes, and reductions that never materialise them.

Cells are stored in tiles of `TILE`. For each 64 runs a cell has one word that marks the runs that sampled it
and one word for each bit of its labels. Two cells agree in a run where no label word differs.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int64, ndarray, uint64

from .jit import helper, kernel, popcount
from .vectors import aligned_zeros

TILE = 128  # its words stay in the first-level cache
WORDS_PER_LOOP = 6  # label words compared in one loop
ONE = uint64(1)
SHIFT = uint64(32)  # a packed count is S + (m << SHIFT)
LOW_MASK = uint64(0xFFFFFFFF)
BITS_OF_ONE = np.float64(1).view(int64)


class Tiles(NamedTuple):
    planes: ndarray  # tile, 64 runs, 1 + label bits, cell
    occupancy: ndarray  # for each cluster of each run, a bit for every tile that has one of its cells
    offsets: ndarray  # each run's first row in `occupancy`
    absences: ndarray  # for each position, the number of runs from which the cell is absent
    max_absences: ndarray  # for each tile
    min_support: int


class RowBatch(NamedTuple):
    """The packed labels of some positions, for comparison with the tiles."""

    positions: ndarray
    words: ndarray  # position, 64 runs, 1 + label bits
    tile_mask: ndarray  # a bit for each tile with a nonzero or undefined pair; the last row is their union


class Scratch(NamedTuple):
    """Work arrays for comparing one row with one tile."""

    diff: ndarray
    counts: ndarray
    values: ndarray
    bits: ndarray  # of `values`, in the same sort order; only integer min and max vectorise
    ends: ndarray  # of the groups in the tile

    @classmethod
    def empty(cls) -> Scratch:
        diff, counts, bits, ends = aligned_zeros((4, TILE), int64)
        return cls(diff.view(uint64), counts.view(uint64), bits.view(float), bits, ends)


@kernel()
def pack_labels(labels: ndarray, cells: ndarray, planes: ndarray) -> None:
    for position in range(cells.size):
        row = labels[cells[position]]
        for word in range(planes.shape[1]):
            first = uint64(64 * word)
            width = uint64(min(64, row.size - 64 * word))
            sampled = uint64(0)
            for b in range(width):
                sampled |= uint64(row[first + b] >= 0) << b
            planes[position // TILE, word, 0, position % TILE] = sampled
            for plane in range(1, planes.shape[2]):
                bits = uint64(0)
                bit_mask = np.int32(1 << (plane - 1))
                for b in range(width):
                    bits |= uint64(row[first + b] & bit_mask != 0) << b
                planes[position // TILE, word, plane, position % TILE] = bits


@kernel()
def mark_occupancy(labels: ndarray, cells: ndarray, offsets: ndarray, occupancy: ndarray) -> None:
    for position in range(cells.size):
        row = labels[cells[position]]
        tile = uint64(position // TILE)
        for b in range(row.size):
            if row[b] >= 0:
                occupancy[uint64(offsets[b] + row[b]), tile >> uint64(6)] |= ONE << (tile & uint64(63))


@helper()
def _xor_words(words: Any, a: int, flat: Any, b: int) -> int:
    """Return the runs in which any of `WORDS_PER_LOOP` label words differ. Constant strides vectorise."""
    step = uint64(TILE)
    xor = (words[a] ^ flat[b]) | (words[a + ONE] ^ flat[b + step])
    xor |= (words[a + uint64(2)] ^ flat[b + uint64(2) * step]) | (
        words[a + uint64(3)] ^ flat[b + uint64(3) * step]
    )
    xor |= (words[a + uint64(4)] ^ flat[b + uint64(4) * step]) | (
        words[a + uint64(5)] ^ flat[b + uint64(5) * step]
    )
    return xor


@helper()
def _count_tile(
    source: ndarray, row: int, planes: ndarray, tile: int, diff: ndarray, counts: ndarray
) -> None:
    """Compute S + (m << 32) of a row of `source` with each cell of a tile."""
    n_words = uint64(planes.shape[1])
    depth = uint64(planes.shape[2])
    step = uint64(TILE)
    words = source.flat
    flat = planes.flat
    for word in range(n_words):
        a = (uint64(row) * n_words + word) * depth
        b = (uint64(tile) * n_words + word) * depth * step
        sampled = words[a]
        keep_counts = ~uint64(0) if word else uint64(0)
        if depth == 1 + WORDS_PER_LOOP:
            for j in range(step):
                both = sampled & flat[b + j]
                xor = _xor_words(words, a + ONE, flat, b + step + j)
                counts[j] = (counts[j] & keep_counts) + popcount(both & ~xor) + (popcount(both) << SHIFT)
            continue
        for p in range(ONE, depth, uint64(WORDS_PER_LOOP)):
            keep_diff = ~uint64(0) if p > ONE else uint64(0)
            for j in range(step):
                diff[j] = (diff[j] & keep_diff) | _xor_words(words, a + p, flat, b + p * step + j)
        for j in range(step):
            both = sampled & flat[b + j]
            counts[j] = (counts[j] & keep_counts) + popcount(both & ~diff[j]) + (popcount(both) << SHIFT)


@helper()
def _divide_counts(counts: ndarray, min_support: int, values: ndarray) -> None:
    """Compute C, with 0 for an undefined pair."""
    for j in range(TILE):
        matches = np.int32(counts[j] & LOW_MASK)
        support = np.int32(counts[j] >> SHIFT)
        values[j] = np.float64(matches) / np.float64(support) if support >= min_support else 0.0


@helper()
def _count_undefined(counts: ndarray, start: int, stop: int, min_support: int) -> int:
    n_undefined = 0
    for j in range(uint64(start), uint64(stop)):
        n_undefined += int64(counts[j] >> SHIFT) < min_support
    return n_undefined


@helper()
def _may_be_undefined(tiles: Tiles, position: int, tile: int) -> bool:
    return tiles.offsets.size - 1 - tiles.absences[position] - tiles.max_absences[tile] < tiles.min_support


@helper()
def _test_bit(tile_mask: ndarray, row: int, tile: int) -> bool:
    return tile_mask[row, tile >> 6] >> uint64(tile & 63) & ONE != 0


def gather_rows(tiles: Tiles, positions: ndarray, *, include_undefined: bool = True) -> RowBatch:
    words = np.empty((len(positions), *tiles.planes.shape[1:3]), uint64)
    rows = RowBatch(positions, words, np.zeros((len(positions) + 1, tiles.occupancy.shape[1]), uint64))
    _fill_rows(tiles, rows, include_undefined)
    return rows


@kernel()
def _fill_rows(tiles: Tiles, batch: RowBatch, include_undefined: bool) -> None:
    rows, packed, mask = batch
    planes, occupancy = tiles.planes, tiles.occupancy
    n_tiles, n_words, depth, _ = planes.shape
    sparsest = 0
    for tile in range(n_tiles):
        sparsest = tile if tiles.max_absences[tile] > tiles.max_absences[sparsest] else sparsest
    for r in range(rows.size):
        for word in range(n_words):
            for p in range(depth):
                packed[r, word, p] = planes[rows[r] // TILE, word, p, rows[r] % TILE]
        for b in range(tiles.offsets.size - 1):
            words = packed[r, b >> 6]
            shift = uint64(b & 63)
            if words[0] >> shift & ONE:
                cluster = uint64(tiles.offsets[b])
                for p in range(1, depth):
                    cluster += (words[p] >> shift & ONE) << uint64(p - 1)
                for mask_word in range(occupancy.shape[1]):
                    mask[r, mask_word] |= occupancy[cluster, mask_word]
        if include_undefined and _may_be_undefined(tiles, rows[r], sparsest):
            for tile in range(n_tiles):
                mask[r, tile >> 6] |= uint64(_may_be_undefined(tiles, rows[r], tile)) << uint64(tile & 63)
        for mask_word in range(occupancy.shape[1]):
            mask[rows.size, mask_word] |= mask[r, mask_word]


@kernel()
def count_block(
    words: ndarray, planes: ndarray, matches: ndarray, support: ndarray, scratch: Scratch
) -> None:
    """Compute S and m of the cells packed in `words` with all cells of `planes`."""
    diff, counts = scratch.diff, scratch.counts
    for tile in range(planes.shape[0]):
        first = uint64(tile * TILE)
        width = uint64(min(TILE, matches.shape[1] - tile * TILE))
        for r in range(words.shape[0]):
            _count_tile(words, r, planes, tile, diff, counts)
            for j in range(width):
                matches[r, first + j] = counts[j] & LOW_MASK
                support[r, first + j] = counts[j] >> SHIFT


@kernel(reassociate=True)
def sum_by_group(
    tiles: Tiles, batch: RowBatch, group: ndarray, slot: ndarray, out: tuple[ndarray, ...], scratch: Scratch
) -> None:
    """Sum C, and count undefined pairs, between each row and each group of the other positions.

    `out` has the sums and the counts by row, and then by column. Given a `slot` for each row, only
    later positions count, and each of them gets its sum over the rows of each slot. The sums by row
    may then be empty.
    """
    rows, packed, tile_mask = batch
    row_sums, row_undefined, column_sums, column_undefined = out
    diff, counts, values, _, ends = scratch
    triangle = slot.size > 0
    first_tile = rows[0] // TILE if triangle else 0
    for tile in range(first_tile, tiles.planes.shape[0]):
        if not _test_bit(tile_mask, rows.size, tile):
            continue
        base = tile * TILE
        width = min(TILE, group.size - base)
        n_segments = 0
        for j in range(1, width + 1):
            if j == width or group[base + j] != group[base + j - 1]:
                ends[n_segments] = j
                n_segments += 1
        for r in range(rows.size):
            offset = rows[r] - base
            if not _test_bit(tile_mask, r, tile) or (triangle and offset >= width - 1):
                continue
            _count_tile(packed, r, tiles.planes, tile, diff, counts)
            if 0 <= offset < TILE:  # a defined 0 contributes nothing
                for j in range(0 if triangle else offset, offset + 1):
                    counts[j] = uint64(tiles.min_support) << SHIFT
            _divide_counts(counts, tiles.min_support, values)
            check_support = _may_be_undefined(tiles, rows[r], tile)
            start, use_scalar = 0, 6 * n_segments > width and not check_support  # too short to vectorise
            for j in range(uint64(width if use_scalar and row_sums.size else 0)):
                row_sums[r, uint64(group[uint64(base) + j])] += values[j]
            for s in range(n_segments if row_sums.size and not use_scalar else 0):
                total = 0.0
                for j in range(uint64(start), uint64(ends[s])):
                    total += values[j]
                row_sums[r, group[base + start]] += total
                if check_support:
                    row_undefined[r, group[base + start]] += _count_undefined(
                        counts, start, ends[s], tiles.min_support
                    )
                start = ends[s]
            if triangle:
                first = uint64(base - first_tile * TILE)
                s = slot[r]
                for j in range(uint64(width)):
                    column_sums[s, first + j] += values[j]
                if check_support:
                    for j in range(uint64(width)):
                        column_undefined[s, first + j] += int64(counts[j] >> SHIFT) < tiles.min_support


class Segments(NamedTuple):
    """Row r is paired with the positions from `bounds[r, s]` to `bounds[r, s + 1]`, for each s."""

    bounds: ndarray
    slot: ndarray  # in which each row is counted
    first: ndarray  # each row's first unfinished segment, initially 0


@kernel(reassociate=True)
def describe_pairs(
    tiles: Tiles,
    batch: RowBatch,
    segments: Segments,
    edge_bits: ndarray,
    out: tuple[ndarray, ndarray, ndarray],
    scratch: Scratch,
) -> None:
    """Accumulate pair statistics by slot and segment, in the three arrays of `out`.

    `sums` has C and min(C, 1 - C); `counters` the undefined pairs, those above 0, and those at or above
    each of the ascending positive edges; `min_bits` the minimum C above 0.
    """
    rows, packed, mask = batch
    bounds, slot, segment = segments
    sums, counters, min_bits = out
    diff, counts, values, bits, _ = scratch
    n_segments = bounds.shape[1] - 1
    for tile in range(tiles.planes.shape[0]):
        if not _test_bit(mask, rows.size, tile):
            continue
        base = tile * TILE
        for r in range(rows.size):
            if not _test_bit(mask, r, tile) or bounds[r, 0] >= base + TILE or bounds[r, n_segments] <= base:
                continue
            _count_tile(packed, r, tiles.planes, tile, diff, counts)
            _divide_counts(counts, tiles.min_support, values)
            while bounds[r, segment[r] + 1] <= base:
                segment[r] += 1
            for s in range(segment[r], n_segments):
                start = max(bounds[r, s] - base, 0)
                stop = min(bounds[r, s + 1] - base, TILE)
                if start >= TILE:
                    break
                counter = counters[slot[r], s]
                if _may_be_undefined(tiles, rows[r], tile):
                    counter[0] += _count_undefined(counts, start, stop, tiles.min_support)
                total = 0.0
                ambiguity = 0.0
                n_positive = 0
                low = int64(2**62)
                high = int64(0)
                for j in range(uint64(start), uint64(stop)):
                    total += values[j]
                    ambiguity += values[j] if values[j] < 0.5 else 1 - values[j]
                    n_positive += bits[j] > 0
                    low = min(low, bits[j] if bits[j] > 0 else int64(2**62))
                    high = max(high, bits[j])
                sums[slot[r], s, 0] += total
                sums[slot[r], s, 1] += ambiguity
                counter[1] += n_positive
                min_bits[slot[r], s] = min(min_bits[slot[r], s], low)
                for e in range(edge_bits.size):
                    if edge_bits[e] > high:
                        break
                    n_at_least = n_positive
                    if edge_bits[e] > low:
                        n_at_least = 0
                        edge = edge_bits[e]
                        for j in range(uint64(start), uint64(stop)):
                            n_at_least += bits[j] >= edge
                    counter[2 + e] += n_at_least


@kernel()
def find_max_edges(
    tiles: Tiles,
    batch: RowBatch,
    segments: Segments,
    strength_bits: ndarray,
    ends: ndarray,
    scratch: Scratch,
) -> None:
    """For each slot, find the maximum C > 0 from its rows to outside their bounds, and its two `ends`."""
    rows, packed, mask = batch
    bounds, slot, _ = segments
    diff, counts, values, bits, _ = scratch
    n_tiles = tiles.planes.shape[0]
    for step in range(n_tiles):
        tile = (rows[0] // TILE + step) % n_tiles  # near tiles first: a C of 1 ends the search
        if not _test_bit(mask, rows.size, tile):
            continue
        for r in range(rows.size):
            start = max(bounds[r, 0] - tile * TILE, 0)
            stop = min(bounds[r, 1] - tile * TILE, TILE)
            if not _test_bit(mask, r, tile) or stop - start == TILE or strength_bits[slot[r]] == BITS_OF_ONE:
                continue
            _count_tile(packed, r, tiles.planes, tile, diff, counts)
            _divide_counts(counts, tiles.min_support, values)
            for j in range(start, stop):
                values[j] = 0
            high = int64(0)
            for j in range(TILE):
                high = max(high, bits[j])
            if high > strength_bits[slot[r]]:
                j = 0
                while bits[j] != high:
                    j += 1
                strength_bits[slot[r]] = high
                ends[slot[r], 0] = rows[r]
                ends[slot[r], 1] = tile * TILE + j
