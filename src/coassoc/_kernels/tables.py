"""Passes over the label matrix itself. A run's clusters are numbered from its entry in `offsets`."""

import numpy as np
from numpy import ndarray, uint64

from .jit import kernel, prefetch


def scan_labels(labels: ndarray) -> tuple[ndarray, ndarray]:
    """Return the maximum label of each run, and the number of runs from which each cell is absent."""
    max_label = np.full(labels.shape[1], -1, np.int16)
    absences = np.empty(labels.shape[0], np.int32)
    _fill_label_summary(labels, max_label, absences)
    return max_label, absences


@kernel()
def _fill_label_summary(labels: ndarray, max_label: ndarray, absences: ndarray) -> None:
    for cell in range(labels.shape[0]):
        n_absent = np.int32(0)
        for run in range(labels.shape[1]):
            max_label[run] = max(max_label[run], labels[cell, run])
            n_absent += np.int32(labels[cell, run] < 0)
        absences[cell] = n_absent


def build_contingency(
    labels: ndarray, offsets: ndarray, members: ndarray, ends: ndarray, first_run: int
) -> tuple[ndarray, ndarray, ndarray]:
    """CSR counts of groups by clusters, for the runs from `first_run`. Groups are segments of `members`."""
    n_runs = labels.shape[1]
    n_clusters = offsets[-1]
    capacity = min(members.size * n_runs, (ends.size - 1) * n_clusters)
    columns = np.empty(capacity, np.int32)
    counts = np.empty(capacity, np.int32)
    indptr = np.zeros(ends.size, np.int64)
    counter = np.zeros(n_clusters + n_runs, np.int32)  # an extra entry before each run counts label -1
    _fill_contingency(labels, offsets, (members, ends), first_run, counter, (indptr, columns, counts))
    return indptr, columns[: indptr[-1]], counts[: indptr[-1]]


@kernel()
def _fill_contingency(
    labels: ndarray,
    offsets: ndarray,
    groups: tuple[ndarray, ndarray],
    first_run: int,
    counter: ndarray,
    table: tuple[ndarray, ndarray, ndarray],
) -> None:
    members, ends = groups
    indptr, columns, counts = table
    n_runs = labels.shape[1]
    n_clusters = offsets[-1]
    n_written = 0
    for g in range(ends.size - 1):
        for position in range(ends[g], ends[g + 1]):
            prefetch_index = members[min(position + 4, members.size - 1)] * n_runs
            prefetch(labels, prefetch_index + first_run)
            prefetch(labels, prefetch_index + n_runs - 1)
            row = labels[members[position]]
            for run in range(uint64(first_run), uint64(n_runs)):
                counter[uint64(offsets[run] + row[run] + 1) + run] += 1
        scan_clusters = (ends[g + 1] - ends[g]) * n_runs > n_clusters  # else rereading the cells is faster
        for run in range(first_run, n_runs):
            for k in range(offsets[run + 1] - offsets[run] if scan_clusters else ends[g + 1] - ends[g]):
                label = k if scan_clusters else labels[members[ends[g] + k], run]
                entry = offsets[run] + label + 1 + run
                if label >= 0 and counter[entry]:
                    columns[n_written] = offsets[run] + label
                    counts[n_written] = counter[entry]
                    counter[entry] = 0
                    n_written += 1
        indptr[g + 1] = n_written


@kernel(allocates=True)
def sum_cell_entries(
    labels: ndarray,
    offsets: ndarray,
    groups: tuple[ndarray, ndarray],
    first_run: int,
    table: tuple[ndarray, ndarray, ndarray],
) -> ndarray:
    """For each cell, sum the values of its (group, cluster) entries in a CSR contingency table."""
    members, ends = groups
    indptr, columns, values = table
    n_runs = labels.shape[1]
    sums = np.zeros(labels.shape[0])
    lookup = np.zeros(offsets[-1] + 1)
    for g in range(ends.size - 1):
        for entry in range(indptr[g], indptr[g + 1]):
            lookup[columns[entry] + 1] = values[entry]
        for position in range(ends[g], ends[g + 1]):
            row = labels[members[position]]
            total = 0.0
            for run in range(uint64(first_run), uint64(n_runs)):
                total += lookup[uint64((offsets[run] + row[run] + 1) * (row[run] >= 0))]
            sums[members[position]] = total
    return sums


def vote_clusters(labels: ndarray, offsets: ndarray, anchor: int) -> ndarray:
    """Assign each cell to a cluster of the run `anchor`, whether that run sampled it or not.

    Every cluster of every run votes for the anchor cluster that contains its majority. A cell's row has
    its first choice, its second (or -1), and the number of votes not for the first.
    """
    n_cells, n_runs = labels.shape
    choice = np.full(offsets[-1] + 1, -1, np.int32)
    margin = np.zeros(offsets[-1] + 1, np.int32)
    votes = np.zeros(offsets[anchor + 1] - offsets[anchor] + 1, np.int32)
    cell_votes = np.empty(n_runs, np.int32)
    majority = np.empty((n_cells, 3), np.int32)
    _fill_votes(labels, offsets, int(anchor), (choice, margin, votes, cell_votes), majority)
    return majority


@kernel()
def _fill_votes(
    labels: ndarray, offsets: ndarray, anchor: int, scratch: tuple[ndarray, ...], majority: ndarray
) -> None:
    n_cells, n_runs = labels.shape
    choice, margin, votes, cell_votes = scratch
    for i in range(0, n_cells, 1 + n_cells // 50_000):
        anchor_label = labels[i, anchor]
        if anchor_label >= 0:
            for run in range(n_runs):
                c = uint64((offsets[run] + labels[i, run] + 1) * (labels[i, run] >= 0))
                choice[c] = anchor_label if margin[c] == 0 else choice[c]
                margin[c] += 2 * (choice[c] == anchor_label) - 1
    choice[0] = -1
    for i in range(n_cells):
        n_votes = 0
        for run in range(n_runs):
            cell_votes[n_votes] = choice[uint64((offsets[run] + labels[i, run] + 1) * (labels[i, run] >= 0))]
            n_votes += cell_votes[n_votes] >= 0
        for run in range(n_votes):
            votes[uint64(cell_votes[run])] += 1
        row = majority[i]
        row[0] = row[1] = -1
        top_count = second_count = 0
        for run in range(n_votes):
            count = votes[uint64(cell_votes[run])]
            if count > top_count:
                row[1] = row[0]
                second_count = top_count
                row[0] = cell_votes[run]
                top_count = count
            elif count > second_count:
                row[1] = cell_votes[run]
                second_count = count
            votes[uint64(cell_votes[run])] = 0
        row[2] = n_votes - top_count


@kernel()
def count_pairs(labels: ndarray, first: ndarray, second: ndarray, matches: ndarray, support: ndarray) -> None:
    """Compute S and m of the pairs (first[k], second[k])."""
    for k in range(first.size):
        first_labels, second_labels = labels[first[k]], labels[second[k]]
        n_matches = n_sampled = np.int32(0)
        for run in range(first_labels.size):
            n_sampled += np.int32((first_labels[run] | second_labels[run]) >= 0)
            n_matches += np.int32((first_labels[run] == second_labels[run]) & (first_labels[run] >= 0))
        matches[k], support[k] = n_matches, n_sampled
