"""The change in each group's share between two conditions. Samples are the replicates."""

import numpy as np
from scipy import special

from .._base.arithmetic import divide_or_nan

CONFIDENCE = 0.95
PSEUDOCOUNT = 0.5  # cells of a condition, so that an absent group has a finite change


def compute_mean_shares(counts: np.ndarray, side: np.ndarray) -> np.ndarray:
    """2 x groups, from samples x groups `counts`. Each sample that has cells counts once."""
    totals = counts.sum(axis=1, keepdims=True)
    shares = np.nan_to_num(divide_or_nan(counts, totals))
    masks = (side == np.arange(2)[:, None]) & (totals[:, 0] > 0)
    return np.asarray(divide_or_nan(masks @ shares, masks.sum(axis=1, keepdims=True)))


def _compute_floored_shares(
    counts: np.ndarray, side: np.ndarray, pools: np.ndarray | None = None
) -> np.ndarray:
    floors = divide_or_nan(PSEUDOCOUNT, np.array([[counts[side == index].sum()] for index in range(2)]))
    shares = compute_mean_shares(counts, side)
    shares = shares if pools is None else shares @ pools
    return np.where(shares > 0, shares, floors)


def compute_fold_changes(counts: np.ndarray, side: np.ndarray, pools: np.ndarray | None = None) -> np.ndarray:
    """log2 of the second condition's mean share over the first's; NaN for a group in neither.

    With a mask of groups x groups `pools`, each group's share is that of its whole pool.
    """
    first, second = _compute_floored_shares(counts, side, pools)
    return np.where(counts[side >= 0].any(axis=0), np.log2(second / first), np.nan)


def count_replicates(side: np.ndarray, pair: np.ndarray | None) -> int:
    """Of the smaller condition, or the pairs."""
    return int(np.bincount(side + 1)[1:].min()) if pair is None else len(np.unique(pair[side >= 0]))


def compute_half_widths(counts: np.ndarray, side: np.ndarray, pair: np.ndarray | None) -> np.ndarray:
    """Of Student's interval on log2 of the ratio of means, by the delta method. It needs two replicates."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    means = _compute_floored_shares(counts, side)
    relative = [shares[side == index] / means[index] for index in range(2)]
    # Few samples can agree by chance, but never better than the counting of their cells allows.
    floors = np.array(
        [(1 - means[index]) / (counts[side == index].sum(axis=0) + PSEUDOCOUNT) for index in range(2)]
    )
    if pair is None:
        replicates = relative
    else:
        masks = [pair[side == index] == np.unique(pair[side >= 0])[:, None] for index in range(2)]
        first, second = (
            mask @ values / mask.sum(axis=1, keepdims=True)
            for mask, values in zip(masks, relative, strict=True)
        )
        replicates, floors = [second - first], floors.sum(axis=0, keepdims=True)
    sizes = np.array([[len(values)] for values in replicates])
    estimates = np.array([values.var(axis=0, ddof=1) for values in replicates]) / sizes
    variance = np.maximum(estimates, floors).sum(axis=0)
    # Welch's degrees of freedom. A floor is known, so it adds to them.
    freedom = np.maximum(variance, 1e-12) ** 2 / np.maximum((estimates**2 / (sizes - 1)).sum(axis=0), 1e-30)
    return np.asarray(special.stdtrit(freedom, 0.5 + CONFIDENCE / 2) * np.sqrt(variance) / np.log(2))
