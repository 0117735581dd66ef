"""The five verdicts, their cut-offs, and the rules that choose among them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .matches import ROUNDING

VERDICTS = ("distinct", "continuous", "undetermined", "subdivided", "unstable")
LOWER_BOUND_SHARE = 0.6  # of `min_separation`, which the lower end of the interval must reach


class Cutoffs(NamedTuple):
    min_jaccard: float = 0.75
    min_separation: float = 0.65
    max_p_value: float = 0.1

    def has_gap(self, separation: np.ndarray, low: np.ndarray) -> np.ndarray:
        min_low = LOWER_BOUND_SHARE * self.min_separation
        return np.asarray((separation >= self.min_separation) & (low >= min_low))

    def is_continuous(self, high: np.ndarray) -> np.ndarray:
        return np.asarray(high < self.min_separation)

    def is_recovered(self, statistics: Mapping[str, Any]) -> np.ndarray:
        """From the means of `BestMatches.compute_statistics`. False for a group in no run."""
        is_whole = (statistics["split_rate"] <= 0.5) & (statistics["merge_rate"] <= 0.5)
        return np.asarray((statistics["jaccard"] >= self.min_jaccard - ROUNDING) & is_whole)

    def is_subdivided(self, statistics: Mapping[str, Any]) -> np.ndarray:
        is_split = (statistics["split_rate"] > statistics["merge_rate"]) & (statistics["merge_rate"] <= 0.5)
        stays_inside = statistics["union_jaccard"] >= self.min_jaccard - ROUNDING
        return np.asarray(is_split & stays_inside & ~self.is_recovered(statistics))

    def is_unstable(self, statistics: Mapping[str, Any]) -> np.ndarray:
        """Recovered neither whole nor in parts, by runs that hold its cells."""
        is_found = self.is_recovered(statistics) | self.is_subdivided(statistics)
        return np.asarray(~is_found & ~np.isnan(statistics["jaccard"]))


def classify_gaps(table: pd.DataFrame, cutoffs: Cutoffs) -> np.ndarray:
    has_gap = cutoffs.has_gap(table["separation"], table["separation_low"])
    is_continuous = cutoffs.is_continuous(table["separation_high"])
    return np.select([has_gap, is_continuous], ["distinct", "continuous"], "undetermined")


def assign_verdicts(table: pd.DataFrame, cutoffs: Cutoffs) -> pd.Categorical:
    cases = [cutoffs.is_recovered(table), cutoffs.is_subdivided(table), cutoffs.is_unstable(table)]
    verdicts: list[Any] = [classify_gaps(table, cutoffs), "subdivided", "unstable"]
    return pd.Categorical(np.select(cases, verdicts, "undetermined"), VERDICTS)
