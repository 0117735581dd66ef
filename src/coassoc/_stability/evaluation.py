"""Combine recovery and gaps into the table of groups and the table of their boundaries."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._base.arithmetic import divide_or_nan
from .._matrix.labelling import count_group_sizes
from . import boundaries, gaps
from .matches import ROUNDING, Matches
from .recovery import tabulate_recovery
from .verdicts import Cutoffs, assign_verdicts, classify_gaps


class StabilityResult(NamedTuple):
    groups: pd.DataFrame
    boundaries: pd.DataFrame
    cutoffs: Cutoffs

    @property
    def is_recovered(self) -> np.ndarray:
        return self.cutoffs.is_recovered(self.groups)

    @property
    def is_distinct(self) -> np.ndarray:
        return np.asarray(self.groups["verdict"] == "distinct")

    @property
    def n_islands(self) -> int:
        return int(self.groups["island"].nunique())

    def count_cells(self, group_mask: np.ndarray) -> int:
        return int(self.groups["n_cells"][group_mask].sum())

    def compute_share(self, group_mask: np.ndarray) -> float:
        """The share of the cells, of all groups that are in runs."""
        return float(
            divide_or_nan(self.count_cells(group_mask), self.count_cells(self.groups["jaccard"].notna()))
        )

    def explain_forced(self) -> str:
        """Why the whole partition looks forced; empty if it does not."""
        if len(self.groups) > 1 and self.n_islands == 1 and not self.is_distinct.any():
            return "no density gap separates its groups"
        if self.compute_share(self.groups["verdict"] == "unstable") > 0.5:
            return "most cells are in groups that the runs do not recover"
        return ""


def _tabulate_boundaries(
    sides: boundaries.Sides, consensus: np.ndarray, merge_rate: np.ndarray, cutoffs: Cutoffs
) -> pd.DataFrame:
    n = len(sides.group) // 2
    has_gap = cutoffs.has_gap(sides.separation, sides.low)
    strength = sides.separation + has_gap
    sparser = np.where(strength[n:] < strength[:n], np.arange(n, 2 * n), np.arange(n))
    table = pd.DataFrame(
        {
            "first": sides.group[:n],
            "second": sides.neighbor[:n],
            "separation": sides.separation[sparser],
            "separation_low": sides.low[sparser],
            "separation_high": sides.high[sparser],
            "fringe": np.where(has_gap[:n] != has_gap[n:], sides.group[sparser], -1),
            "consensus": consensus,
            "merge_rate": merge_rate,
            "gap": has_gap[sparser],
        }
    )
    cases = [np.isnan(merge_rate), 1 - merge_rate < cutoffs.min_jaccard - ROUNDING, table["fringe"] >= 0]
    verdicts = np.select(cases, ["undetermined", "unstable", "undetermined"], classify_gaps(table, cutoffs))
    return table.assign(
        verdict=pd.Categorical(verdicts, ["distinct", "continuous", "undetermined", "unstable"])
    )


def combine_evidence(
    table: pd.DataFrame,
    measured: boundaries.MeasuredSides,
    consensus: np.ndarray,
    merge_rate: np.ndarray,
    cutoffs: Cutoffs,
) -> StabilityResult:
    """From the table of `tabulate_recovery`, and each boundary's sides, mean C and merge rate."""
    is_unstable = cutoffs.is_unstable(table)
    # A group that the runs do not find, such as stray doublets, cannot show that one they find is continuous.
    sides = measured.discount_neighbors(
        is_unstable[measured.mutual.neighbor] & ~is_unstable[measured.mutual.group]
    )
    table = table.join(gaps.tabulate_weakest_sides(sides, len(table), cutoffs))
    island = gaps.find_islands(measured, cutoffs, table["n_cells"].to_numpy(), is_unstable)
    table["island"] = pd.Categorical.from_codes(island, range(island.max() + 1))
    table["verdict"] = assign_verdicts(table, cutoffs)
    return StabilityResult(table, _tabulate_boundaries(sides, consensus, merge_rate, cutoffs), cutoffs)


def evaluate_groups(
    codes: np.ndarray, matches: Matches, mean_c: np.ndarray, gap_test: gaps.GapTest
) -> StabilityResult:
    """Groups are given by their codes, and each has cells."""
    sides = gap_test.measure_sides(codes, mean_c)
    first, second = np.split(sides.mutual.group, 2)
    table = tabulate_recovery(matches, count_group_sizes(codes), mean_c, gap_test.cutoffs.min_jaccard)
    merge_rate = matches.compute_merge_rate(first, second)
    return combine_evidence(table, sides, mean_c[first, second], merge_rate, gap_test.cutoffs)
