"""The loss with its lower bound, PAC and the histograms of C, at any size.

Only the loss is linear in C, so block sums do not apply to the others. On large data with sampling blocks
they come from a seeded sample of pairs, with a standard error. Otherwise they are counted over all pairs.
"""

from typing import NamedTuple

import numpy as np

from .._base.arithmetic import divide_or_nan
from .._base.limits import MAX_GROUPS
from . import blocks, pair_statistics, sums
from .ensemble import Ensemble
from .labelling import sort_cells_by_group
from .pair_statistics import PAC_RANGE, Histograms

MAX_EXACT_CELLS = 100_000
N_PAIRS = 4_000_000
MIN_PAIRS = 1_000  # within a group, and as many between it and the rest


class Loss(NamedTuple):
    loss: float
    lower_bound: float
    n_pairs: int
    lower_bound_error: float = 0.0


def _should_sample(ensemble: Ensemble, codes: np.ndarray) -> bool:
    is_large = np.count_nonzero(codes >= 0) > MAX_EXACT_CELLS
    return bool(is_large and codes.max() < MAX_GROUPS and ensemble.sampling_blocks is not None)


def _sample_pairs(
    ensemble: Ensemble, first: np.ndarray, pool: np.ndarray, size: int, seed: int
) -> np.ndarray:
    """C of random pairs of a cell from `first` and one from `pool`; undefined pairs are excluded."""
    generator = np.random.default_rng(seed)
    cells = np.sort(generator.choice(first, size))
    partners = generator.choice(pool, size)
    matches, support = blocks.count_pairs(ensemble, cells, partners)
    is_defined = (support >= ensemble.min_support) & (cells != partners)
    return np.asarray(matches[is_defined] / support[is_defined])


def _sample_all_pairs(ensemble: Ensemble, codes: np.ndarray) -> np.ndarray:
    cells = np.flatnonzero(codes >= 0)
    return _sample_pairs(ensemble, cells, cells, N_PAIRS, 0)


def _estimate_mean(values: np.ndarray) -> tuple[float, float]:
    if not len(values):
        return np.nan, np.nan
    return float(values.mean()), float(values.std() / np.sqrt(len(values)))


def compute_loss(ensemble: Ensemble, codes: np.ndarray, *, exact: bool = False) -> Loss:
    if exact or not _should_sample(ensemble, codes):
        statistics = pair_statistics.compute_by_group(ensemble, codes)
        return Loss(statistics.loss, statistics.lower_bound, statistics.n_pairs)
    total, count = sums.sum_by_group(ensemble, codes, codes.max() + 1)
    within = (count.diagonal() - total.diagonal()).sum() / 2
    value = float(within + np.triu(total, 1).sum())
    n_pairs = int(count.sum() // 2)
    values = _sample_all_pairs(ensemble, codes)
    bound, error = np.nan_to_num(_estimate_mean(np.minimum(values, 1 - values))) * n_pairs
    return Loss(value, min(float(bound), value), n_pairs, float(error))


def _estimate_pac(ensemble: Ensemble, codes: np.ndarray) -> tuple[float, float]:
    values = _sample_all_pairs(ensemble, codes)
    return _estimate_mean((values > PAC_RANGE[0]) & (values <= PAC_RANGE[1]))


def compute_pac(ensemble: Ensemble) -> float:
    codes = ensemble.single_group_codes
    return (
        _estimate_pac(ensemble, codes)[0]
        if _should_sample(ensemble, codes)
        else pair_statistics.compute_pac(ensemble)
    )


def compute_histograms(
    ensemble: Ensemble, codes: np.ndarray, n_groups: int, n_bins: int, *, exact: bool = False
) -> Histograms:
    """Each group is sampled separately, so that rare groups are estimated too."""
    if exact or not _should_sample(ensemble, codes):
        return pair_statistics.compute_histograms(ensemble, codes, n_groups, n_bins)
    edges = np.arange(n_bins + 1) / n_bins
    total, count = sums.sum_by_group(ensemble, codes, n_groups)
    n_pairs = np.array([count.diagonal() // 2, count.sum(axis=1) - count.diagonal()])
    cells, offsets = sort_cells_by_group(codes, n_groups)
    sqrt_sizes = np.sqrt(np.diff(offsets))
    sample_sizes = np.maximum(MIN_PAIRS, N_PAIRS / 2 * sqrt_sizes / sqrt_sizes.sum()).astype(int)
    counts = np.zeros((2, n_groups, n_bins + 1), np.int64)
    n_sampled = np.full((2, n_groups), np.inf)
    for side, group in zip(*np.nonzero(n_pairs), strict=True):
        group_slice = slice(offsets[group], offsets[group + 1])
        pool = np.delete(cells, group_slice) if side else cells[group_slice]
        values = _sample_pairs(ensemble, cells[group_slice], pool, sample_sizes[group], 2 * group + side)
        bin_counts = np.bincount(np.searchsorted(edges, values), minlength=n_bins + 1)
        # Rounding the cumulative sum preserves the exact number of pairs.
        cumulative = np.round(np.cumsum(bin_counts) / max(1, len(values)) * n_pairs[side, group])
        counts[side, group] = np.diff(cumulative, prepend=0)
        n_sampled[side, group] = len(values)
    within_total = total.diagonal() / 2
    between_total = total.sum(axis=1) - total.diagonal()
    pac, error = _estimate_pac(ensemble, codes)
    share_error = divide_or_nan(0.5, np.sqrt(n_sampled.min(axis=0)))
    return Histograms(edges, counts[0], counts[1], within_total, between_total, pac, error, share_error)
