"""Cells that were dropped from a boundary after the runs. Without them, a continuum shows a gap.

A cell on a boundary is clustered with one group in one run and with the other in the next. Tables of such
moves are stored with the runs. They contain counts only, and nothing about any one cell.
"""

import numpy as np

from .._matrix.ensemble import Ensemble
from .matches import match_runs

N_RUN_PAIRS = 10
MAX_ENTRIES = 30_000


def count_moves(ensemble: Ensemble) -> np.ndarray:
    """Rows of: a run, a cluster in it, a cluster in the next run, and the cells that are in both."""
    rows = [np.zeros((0, 4), np.int64)]
    for run in range(min(N_RUN_PAIRS, ensemble.n_runs - 1)):
        before, after = ensemble.labels[:, run : run + 2].T.astype(np.int64)
        is_sampled = (before >= 0) & (after >= 0)
        pairs, counts = np.unique((before[is_sampled] << 16) + after[is_sampled], return_counts=True)
        if len(pairs) <= MAX_ENTRIES:
            rows.append(np.column_stack([np.full(len(pairs), run), pairs >> 16, pairs % 2**16, counts]))
    return np.vstack(rows).astype(np.int32)


def _count_group_moves(
    moves: np.ndarray, ensemble: Ensemble, parent: np.ndarray, n_groups: int
) -> np.ndarray:
    run, before, after, counts = moves.T
    ends = []
    for runs, labels in ((run, before), (run + 1, after)):
        cluster = ensemble.offsets[runs] + labels
        ends.append(parent[np.where(cluster < ensemble.offsets[runs + 1], cluster, -1)])
    table = np.zeros((n_groups + 1, n_groups + 1))
    np.add.at(table, tuple(ends), counts)
    return np.asarray(table + table.T)[:-1, :-1]


def count_dropped_cells(
    original: np.ndarray, ensemble: Ensemble, codes: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Estimate the cells dropped from each boundary beyond the fraction dropped from its two groups."""
    current = count_moves(ensemble)
    runs = np.intersect1d(original[:, 0], current[:, 0])
    if not len(runs) or np.array_equal(original, current):
        return np.zeros(len(first))
    matches = match_runs(ensemble, codes)
    # Map each cluster to the group with most of its cells. The last entry is for removed clusters.
    parent = np.append(np.where(matches.cluster_sizes > 0, matches.table.argmax(axis=0), -1), -1)
    old_moves, new_moves = (
        _count_group_moves(moves[np.isin(moves[:, 0], runs)], ensemble, parent, matches.n_groups)
        for moves in (original, current)
    )
    old_stays, new_stays = (table[first, first] + table[second, second] for table in (old_moves, new_moves))
    retention = np.minimum(new_stays / np.maximum(old_stays, 1), 1)
    # Two runs share only some of the cells, and show a cell on the boundary moving half of the time at most.
    inclusion = 1 - ensemble.absences[ensemble.observed].mean() / ensemble.n_runs
    cells_per_move = 2 / len(runs) / inclusion**2
    expected = cells_per_move * old_moves[first, second] * retention
    missing = expected - cells_per_move * new_moves[first, second]
    noise_limit = 1 + 3 * np.sqrt(expected * (1 - retention))
    # An equal number lie close to the boundary, and rarely cross it.
    return np.where(missing > noise_limit, 2 * missing, 0)
