"""The number of batches or donors that contribute to each group."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from .._base.arithmetic import divide_or_nan
from .._matrix.cell_scores import find_row_max

SINGLE_BATCH_SHARE = 0.95
FEW_BATCHES_RATIO = 1 / 3  # of the expected batches beyond the first
SIGNIFICANCE_LEVEL = 0.001


def count_by_batch(codes: np.ndarray, n_groups: int, batches: np.ndarray) -> np.ndarray:
    """Count the cells as groups x batches."""
    valid = (codes >= 0) & (batches >= 0)
    shape = (n_groups, batches.max() + 1)
    return np.asarray(
        sparse.csr_array((np.ones(valid.sum()), (codes[valid], batches[valid])), shape).toarray()
    )


def describe_batches(counts: np.ndarray, totals: np.ndarray) -> pd.DataFrame:
    """Describe each group from groups x batches `counts` and the `totals` of cells in each batch."""
    sizes = counts.sum(axis=1)
    shares = divide_or_nan(counts, sizes[:, None])
    overall = divide_or_nan(totals, totals.sum())
    share, batch = find_row_max(shares)
    # Inverse Simpson indices: of the group, and of as many cells drawn at random.
    effective = 1 / np.square(shares).sum(axis=1)
    concentration = np.square(overall).sum()
    expected = 1 / (concentration + divide_or_nan(1 - concentration, sizes))
    n_main = counts[np.arange(len(counts)), batch]
    p_value = len(totals) * special.betainc(n_main, sizes - n_main + 1, overall[batch])  # of >= n_main
    is_few = (effective - 1 < FEW_BATCHES_RATIO * (expected - 1)) & (p_value < SIGNIFICANCE_LEVEL)
    is_pure = (share >= SINGLE_BATCH_SHARE) & (overall[batch] < SINGLE_BATCH_SHARE)
    return pd.DataFrame(
        {
            "batch": batch,
            "batch_share": share,
            "effective_batches": effective,
            "expected_batches": expected,
            "few_batches": is_few | is_pure,
            "single_batch": (is_few & (share > 0.5)) | is_pure,
        }
    )
