"""Pairwise comparison of runs, on the cells sampled in both."""

from typing import NamedTuple

import numpy as np

from .._base.arithmetic import divide_or_nan
from .._base.limits import require_memory
from .._kernels import tables
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import sort_cells_by_group
from .matches import Matches, count_pairs, match_runs


class Agreement(NamedTuple):
    """Runs x runs."""

    ari: np.ndarray
    vi: np.ndarray
    disagreements: np.ndarray
    shared_pairs: np.ndarray


def _match_later_runs(ensemble: Ensemble, run: int) -> tuple[np.ndarray, Matches]:
    codes = np.maximum(ensemble.labels[:, run].astype(np.int64), -1)
    return codes, match_runs(ensemble, codes, first_run=run + 1)


def _compare_run(ensemble: Ensemble, run: int) -> Agreement:
    matches = _match_later_runs(ensemble, run)[1]
    shared, first, second, both = matches.count_joined_pairs()
    expected = divide_or_nan(first * second, shared)
    differing = first + second - 2 * both
    ari = np.where(
        (differing == 0) & (shared > 0), 1, divide_or_nan(both - expected, (first + second) / 2 - expected)
    )
    return Agreement(ari, matches.compute_variation_of_information(), differing, shared)


def compare_runs(ensemble: Ensemble) -> Agreement:
    runs = range(ensemble.n_runs)
    require_memory(64 * len(runs) ** 2, f"Comparing {len(runs):,} runs with each other", "Use fewer runs.")
    matrices = np.zeros((4, len(runs), len(runs)))
    for run, rows in enumerate(ensemble.workers.local.map(_compare_run, ensemble, runs, "pairs of runs")):
        matrices[:, run, run + 1 :] = matrices[:, run + 1 :, run] = np.array(rows)[:, run + 1 :]
    np.fill_diagonal(matrices[0], 1)
    return Agreement(*matrices)


def _sum_overlaps(ensemble: Ensemble, run: int) -> np.ndarray:
    codes, matches = _match_later_runs(ensemble, run)
    fractions = matches.overlap / np.maximum(
        matches.n_sampled[matches.segment], matches.cluster_sizes[matches.cluster]
    )
    entries = (matches.table.indptr.astype(np.int64), matches.cluster.astype(np.int64), fractions)
    return np.asarray(
        tables.sum_cell_entries(
            ensemble.labels, ensemble.offsets, sort_cells_by_group(codes), run + 1, entries
        )
    )


def compute_consistency(ensemble: Ensemble) -> np.ndarray:
    """One value per cell; NaN for a cell sampled in fewer than two runs."""
    runs = range(ensemble.n_runs)
    total = sum(ensemble.workers.local.map(_sum_overlaps, ensemble, runs, "pairs of runs"))
    return np.asarray(divide_or_nan(total, count_pairs(ensemble.n_runs - ensemble.absences.astype(np.int64))))


def compute_inconsistency(ensemble: Ensemble) -> float:
    values = compute_consistency(ensemble)
    mean = divide_or_nan(np.nansum(values), np.isfinite(values).sum())
    return float(1 / (1 / ensemble.n_runs + (1 - 1 / ensemble.n_runs) * mean))
