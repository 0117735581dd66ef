"""The genes that tell two groups apart, and those that name a group."""

import numpy as np

from .._base.arithmetic import divide_or_nan
from .moments import Moments

VARIANCE_FLOOR = 0.1  # of the median variance
NAMING_QUANTILE = 0.95  # a higher floor, since a gene that names a group must be seen in many of its cells


def select_top_genes(effect: np.ndarray, n_genes: int) -> np.ndarray:
    """The genes of largest positive effect, largest first."""
    last = min(n_genes, len(effect)) - 1
    best = np.flatnonzero((effect > 0) & (-effect <= np.partition(-effect, last)[last]))
    return np.asarray(best[np.argsort(-effect[best], kind="stable")[:n_genes]])


def _compute_deviation(group: Moments, other: Moments, quantile: float, factor: float = 1) -> np.ndarray:
    """Pooled, and raised by a `quantile` of all variances so that a few stray counts cannot win."""
    variance = (group.variance + other.variance) / 2
    floor = np.quantile(variance[variance > 0], quantile) if (variance > 0).any() else 1.0
    return np.asarray(np.sqrt(variance + factor * floor))


def compute_cohens_d(group: Moments, other: Moments) -> np.ndarray:
    """For the moments of one group each; 0 for a gene that either lacks."""
    return np.nan_to_num((group.mean - other.mean) / _compute_deviation(group, other, 0.5, VARIANCE_FLOOR))


def compute_naming_effect(group: Moments, rest: Moments, highest_mean: np.ndarray) -> np.ndarray:
    """Cohen's d, times the share of the group's mean that is specific to it.

    The reference is halfway between the rest and the other group with the `highest_mean`, so a gene of the
    whole lineage ranks below one of the type. The share ranks down ribosomal and other ubiquitous genes.
    """
    excess = group.mean - (rest.mean + np.fmax(highest_mean, rest.mean)) / 2
    specific_share = np.clip(divide_or_nan(excess, np.abs(group.mean)), 0, 1)
    return np.nan_to_num(excess * specific_share / _compute_deviation(group, rest, NAMING_QUANTILE))
