"""Kernels for runs that sample cells in blocks. An *entry* is a (cluster, group) pair."""

from numpy import ndarray, uint64

from .jit import kernel, prefetch


@kernel()
def count_entries(
    labels: ndarray,
    first_run: int,
    offsets: ndarray,
    codes: ndarray,
    cell_block: ndarray,
    rows: ndarray,
    counts: ndarray,
) -> None:
    """Count each entry's cells by block, in the runs from `first_run` with cluster `offsets`.

    `rows` is groups x clusters, initially -1. An entry is assigned its row of `counts` on first use.
    """
    n_rows = 0
    for cell in range(codes.size):
        prefetch(labels, (cell + 16) * labels.shape[1] + first_run)
        if codes[cell] < 0:
            continue
        group, block = uint64(codes[cell]), uint64(cell_block[cell])
        for run in range(offsets.size):
            label = labels[cell, uint64(first_run + run)]
            if label >= 0:
                cluster = uint64(offsets[run] + label)
                if rows[group, cluster] < 0:
                    rows[group, cluster] = n_rows
                    n_rows += 1
                counts[uint64(rows[group, cluster]), block] += 1


@kernel()
def sum_entries(
    labels: ndarray,
    offsets: ndarray,
    cells: ndarray,
    cell_block: ndarray,
    entries: tuple[ndarray, ndarray, ndarray],
    totals: ndarray,
) -> None:
    """Add to cells x groups `totals` the entries of each cell's clusters.

    `entries` has each cluster's start offset, the entries' groups, and their values as blocks x entries.
    """
    starts, group, values = entries
    n_runs = labels.shape[1]
    for row in range(cells.size):
        prefetch_index = cells[min(row + 2, cells.size - 1)] * n_runs
        for step in range(0, n_runs, 32):
            prefetch(labels, prefetch_index + step)
        block_values = values[cell_block[cells[row]]]
        total = totals[row]
        for run in range(n_runs):
            label = labels[cells[row], run]
            if label >= 0:
                cluster = uint64(offsets[run] + label)
                for entry in range(uint64(starts[cluster]), uint64(starts[cluster + uint64(1)])):
                    total[group[entry]] += block_values[entry]


@kernel()
def add_submatrix(totals: ndarray, groups: ndarray, submatrix: ndarray) -> None:
    """`totals[np.ix_(groups, groups)] += block`, several times as fast."""
    for row in range(groups.size):
        total = totals[groups[row]]
        for column in range(groups.size):
            total[groups[column]] += submatrix[row, column]
