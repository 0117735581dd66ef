"""Per-cell covariates, and how well each alone separates two groups."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from .._base.arithmetic import divide_or_nan
from .._stability.batches import count_by_batch

MIN_TECHNICAL_AUC = 0.9

type Kind = Literal["depth", "mitochondria", "doublet score", "batch", "other"]


class Covariate(NamedTuple):
    name: str
    kind: Kind
    values: pd.Series

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in "fiu"

    def compute_auc(self, codes: np.ndarray, first: int, second: int) -> float:
        """The probability that a cell of `first` has a higher value than one of `second`.

        A categorical value is encoded by its leave-one-out enrichment in `first`.
        """
        cells = np.flatnonzero(((codes == first) | (codes == second)) & self.values.notna().to_numpy())
        values, is_first = self.values.iloc[cells], codes[cells] == first
        if is_first.all() or not is_first.any():
            return np.nan
        if self.is_numeric:
            return compute_auc(values.to_numpy(float), is_first)
        labels = pd.factorize(values)[0]
        in_first = (np.bincount(labels, is_first)[labels] - is_first) / is_first.sum()
        in_second = (np.bincount(labels, ~is_first)[labels] - ~is_first) / (~is_first).sum()
        return max(compute_auc(np.sign(in_first - in_second), is_first), 0.5)

    def count_by_value(self, codes: np.ndarray) -> np.ndarray:
        """Groups x values, for a categorical covariate."""
        return count_by_batch(codes, codes.max() + 1, self.values.cat.codes.to_numpy(np.int64))

    def estimate_all_aucs(self, codes: np.ndarray) -> np.ndarray:
        """Groups x groups: 1 less half the overlap of their values. It is too high for small groups."""
        counts = self.count_by_value(codes)
        shares = divide_or_nan(counts, counts.sum(axis=1, keepdims=True))
        return np.nan_to_num([1 - np.minimum(row, shares).sum(axis=1) / 2 for row in shares], nan=0.5)

    def compute_medians(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(pd.Series(self.values.to_numpy(float, na_value=np.nan)).groupby(codes).median())


def compute_auc(values: np.ndarray, is_first: np.ndarray) -> float:
    """The Mann-Whitney statistic, with half a count for a tie."""
    first, second = values[is_first], np.sort(values[~is_first])
    n_lower = (second.searchsorted(first, "left") + second.searchsorted(first, "right")) / 2
    return float(n_lower.mean() / len(second))
