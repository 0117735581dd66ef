"""What the runs alone say about each group, with Monte Carlo intervals."""

import numpy as np
import pandas as pd
from scipy import special

from .._base.arithmetic import divide_or_nan
from .._matrix.cell_scores import find_row_max
from .matches import Matches


def compute_standard_error(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each row's mean, NaN aside, and the number of values behind it."""
    count = np.isfinite(grid).sum(axis=1)
    squares = np.nansum(np.square(grid - divide_or_nan(np.nansum(grid, axis=1), count)[:, None]), axis=1)
    return np.sqrt(divide_or_nan(squares, count * (count - 1))), count


def _compute_interval(centre: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A 95% t interval for the mean of values from 0 to 1.

    Runs that all agree do not show that the next one will. So each end counts one more run, at 0 or at 1.
    """
    ends = []
    for extreme, sign in ((0, -1), (1, 1)):
        error, count = compute_standard_error(np.column_stack([grid, np.full(len(grid), extreme)]))
        half = np.where(count > 2, special.stdtrit(np.maximum(count - 1, 1), 0.975) * error, 1)
        ends.append(np.clip(centre + (extreme - centre) / count + sign * half, 0, 1))
    return ends[0], ends[1]


def tabulate_recovery(
    matches: Matches, sizes: np.ndarray, mean_c: np.ndarray, min_jaccard: float
) -> pd.DataFrame:
    statistics = matches.best.compute_statistics(min_jaccard)
    means = {name: matches.average_runs(values) for name, values in statistics.items()}
    consensus = mean_c.diagonal().copy()
    consensus_low, consensus_high = _compute_interval(consensus, matches.to_grid(matches.joined_share))
    jaccard_low, jaccard_high = _compute_interval(means["jaccard"], matches.to_grid(matches.best.jaccard))
    rival_consensus, rivals = find_row_max(np.where(np.eye(len(mean_c), dtype=bool), np.nan, mean_c))
    return pd.DataFrame(
        {
            "n_cells": sizes,
            "consensus": consensus,
            "consensus_low": consensus_low,
            "consensus_high": consensus_high,
            "jaccard": means.pop("jaccard"),
            "jaccard_low": jaccard_low,
            "jaccard_high": jaccard_high,
            **means,
            "rival": rivals,
            "rival_consensus": rival_consensus,
        }
    )
