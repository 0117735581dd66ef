"""Groups that are one type, split by sample."""

import numpy as np
from scipy import sparse

from .._base.arithmetic import divide_or_nan
from .._base.types import Matrix
from .._stability.separation import MIN_CELLS
from .artefacts import Artefact
from .covariates import Covariate

MIN_SPLIT_AUC = 0.85
MIN_CORRELATION = 0.6
TOLERANCE = 0.1  # by which a group's match may fall short of that match's best one


def _correlate_profiles(
    values: Matrix, codes: np.ndarray, batch: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Groups x groups. A profile is a group's mean, less that of the groups in its own batches."""
    cells = np.flatnonzero(batch >= 0)

    def average_cells(labels: np.ndarray, n_labels: int, weights: np.ndarray) -> np.ndarray:
        weights = weights / np.bincount(labels, weights)[labels]
        means = (
            sparse.csr_array((weights.astype(np.float32), (labels, cells)), (n_labels, len(codes))) @ values
        )
        return np.asarray(means.toarray() if sparse.issparse(means) else means, float)

    # Each group of a batch counts once, so that the batches' compositions matter little.
    batch_means = average_cells(
        batch[cells], counts.shape[1], 1 / np.maximum(counts[codes, batch][cells], MIN_CELLS)
    )
    expected = divide_or_nan(counts, counts.sum(axis=1, keepdims=True)) @ batch_means
    profiles = np.nan_to_num(average_cells(codes[cells], len(counts), np.ones(len(cells))) - expected)
    profiles = np.nan_to_num(divide_or_nan(profiles, np.linalg.norm(profiles, axis=1, keepdims=True)))
    return np.asarray(profiles @ profiles.T)


def find_sample_splits(values: Matrix, codes: np.ndarray, covariate: Covariate) -> list[Artefact]:
    """Each group that `covariate` tells from another, although both differ from their own batches alike."""
    batch = covariate.values.cat.codes.to_numpy(np.int64)
    counts = covariate.count_by_value(codes)
    is_large = counts.sum(axis=1) >= MIN_CELLS
    is_split = (covariate.estimate_all_aucs(codes) >= MIN_SPLIT_AUC) & is_large & is_large[:, None]
    if not is_split.any():
        return []
    correlation = np.where(is_split, _correlate_profiles(values, codes, batch, counts), -1)
    best, match = correlation.max(axis=1), correlation.argmax(axis=1)
    return [
        Artefact(group, "sample", match[group], covariate=covariate.name, level=best[group])
        for group in np.flatnonzero((best >= MIN_CORRELATION) & (best >= best[match] - TOLERANCE)).tolist()
        if covariate.compute_auc(codes, group, match[group]) >= MIN_SPLIT_AUC
    ]
