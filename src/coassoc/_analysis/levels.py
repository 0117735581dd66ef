"""A labelling that was refined by sub-clustering. Each group is judged by the runs of its own level.

The *inner* groups lie within the sub-clustered lineage, and its tree judges them. The *outer* labelling has
the lineage as it was before, and judges all others. It may itself have a level.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from .._adata import groups
from .._matrix.cell_scores import Scores
from .._matrix.labelling import count_group_sizes, remap_codes
from .._stability.evaluation import StabilityResult
from .._stability.verdicts import classify_gaps
from .._storage.checksums import PARENT
from .._storage.store import StoredEnsemble

if TYPE_CHECKING:
    from .analysis import Analysis

GAP_COLUMNS = ["separation", "separation_low", "separation_high"]


def mark_inner_groups(stored: StoredEnsemble, codes: np.ndarray) -> np.ndarray:
    return np.asarray(count_group_sizes(np.where(stored.runs.observed, -1, codes), codes.max() + 1) == 0)


class Level:
    """`inner_groups` and `outer_groups` give the labelling's code for each code of those analyses.

    The outer labelling ends with the groups that were sub-clustered, which have the code -1.
    """

    def __init__(self, analysis: Analysis, stored: StoredEnsemble, key: str | StoredEnsemble | None) -> None:
        self.analysis, self.stored = analysis, stored
        codes, names = analysis.grouping.codes, analysis.grouping.names.astype(str)
        is_inner = mark_inner_groups(stored, codes)
        self.inner_groups, unchanged = np.flatnonzero(is_inner), np.flatnonzero(~is_inner)
        inner_codes = remap_codes(codes, np.where(is_inner, np.cumsum(is_inner) - 1, -1))
        self._is_inner_cell = inner_codes >= 0
        parents = pd.factorize(stored.checksums.get_entries(PARENT)[self._is_inner_cell], sort=True)[0]
        outer_codes = remap_codes(codes, np.cumsum(~is_inner) - 1)
        outer_codes[self._is_inner_cell] = len(unchanged) + parents
        self.outer_groups = np.append(unchanged, np.full(parents.max() + 1, -1))
        outer_names = [*names[unchanged], *(f"{stored.key} {index}" for index in range(parents.max() + 1))]
        grouping = groups.create_grouping(stored.record["level"]["groupby"], outer_codes, outer_names)
        self.outer = analysis.derive_analysis(grouping, key, stored.key)
        self._inner_grouping = groups.create_grouping(stored.key, inner_codes, names[is_inner].tolist())

    @cached_property
    def inner(self) -> Analysis:
        inner = self.analysis.derive_analysis(self._inner_grouping, self.stored, self.stored.key)
        inner.options = self.analysis.options._replace(use_rep="", n_pcs=0, min_support=1)
        return inner

    def combine_codes(self, outer_codes: np.ndarray, inner_codes: np.ndarray) -> np.ndarray:
        """A cell that the outer labels put in the lineage takes its inner label."""
        is_inside = (outer_codes >= 0) & (self.outer_groups[outer_codes] < 0)
        return np.where(
            is_inside,
            remap_codes(inner_codes, self.inner_groups),
            remap_codes(outer_codes, self.outer_groups),
        )

    def combine_groups(self, outer_values: np.ndarray, inner_values: np.ndarray) -> np.ndarray:
        is_unchanged = self.outer_groups >= 0
        codes = np.append(self.outer_groups[is_unchanged], self.inner_groups)
        return np.asarray(np.append(outer_values[is_unchanged], inner_values)[np.argsort(codes)])

    @cached_property
    def _closest(self) -> np.ndarray:
        """Outer x outer codes: the group that stands for the second one, as the first one's neighbour.

        For a sub-clustered group, that is its part with the highest mean C to the first, or else its largest.
        """
        outer_codes, codes = self.outer.grouping.codes, self.analysis.grouping.codes
        closest = np.tile(self.outer_groups, (len(self.outer_groups), 1))
        mean_c = np.nan_to_num(self.analysis.mean_c)
        for parent in np.flatnonzero(self.outer_groups < 0):
            sizes = count_group_sizes(codes[outer_codes == parent], len(mean_c))
            preference = np.where(sizes >= 0.1 * sizes.max(), mean_c + 1e-9 * sizes / sizes.max(), -1)
            closest[:, parent] = preference.argmax(axis=1)[self.outer_groups]
        return closest

    def _translate_outer(self, viewer: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.where(other >= 0, self._closest[viewer, other], -1)

    def combine_scores(self) -> Scores:
        outer, inner = self.outer.cell_scores, self.inner.cell_scores
        outer = outer._replace(rival=self._translate_outer(self.outer.grouping.codes, outer.rival))
        inner = inner._replace(rival=remap_codes(inner.rival, self.inner_groups))
        by_cell = {
            name: np.where(self._is_inner_cell, getattr(inner, name), values)
            for name, values in outer._asdict().items()
            if name != "between_groups"
        }
        return Scores(**by_cell, between_groups=self.analysis.mean_c)

    def _combine_boundaries(self, outer: pd.DataFrame, inner: pd.DataFrame) -> pd.DataFrame:
        first, second = outer["first"].to_numpy(), outer["second"].to_numpy()
        ends = {"first": self._translate_outer(second, first), "second": self._translate_outer(first, second)}
        fringe = np.select([outer["fringe"] == first, outer["fringe"] == second], list(ends.values()), -1)
        outer = outer.assign(**ends, fringe=fringe)[
            (self.outer_groups[first] >= 0) | (self.outer_groups[second] >= 0)
        ]
        inner = inner.assign(
            **{end: remap_codes(inner[end].to_numpy(), self.inner_groups) for end in (*ends, "fringe")}
        )
        table = pd.concat([outer, inner]).sort_values("separation_low", kind="stable")
        table[list(ends)] = np.sort(table[list(ends)], axis=1)
        return table.drop_duplicates(list(ends)).sort_values(list(ends), ignore_index=True)

    def combine_evaluations(self) -> StabilityResult:
        """With groups under their codes."""
        outer, outer_boundaries, cutoffs = self.outer.evaluation
        inner, inner_boundaries, _ = self.inner.evaluation
        links = ("rival", "neighbor")
        outer = outer.assign(
            **{name: self._translate_outer(np.arange(len(outer)), outer[name].to_numpy()) for name in links}
        )
        inner = inner.assign(
            **{name: remap_codes(inner[name].to_numpy(), self.inner_groups) for name in links}
        )
        table = pd.concat(
            [outer.set_axis(self.outer_groups).drop(index=-1), inner.set_axis(self.inner_groups)]
        ).sort_index()
        boundaries = self._combine_boundaries(outer_boundaries, inner_boundaries)
        open_rows = boundaries[
            boundaries["separation"].notna() & ~boundaries["gap"] & (boundaries["fringe"] < 0)
        ]
        # A part is not distinct if the lineage runs into another group through it.
        for row, verdict in zip(open_rows.itertuples(), classify_gaps(open_rows, cutoffs), strict=True):
            for group, other in ((row.first, row.second), (row.second, row.first)):
                if (
                    group in self.inner_groups
                    and other not in self.inner_groups
                    and table.loc[group, "verdict"] == "distinct"
                ):
                    table.loc[group, ["verdict", "neighbor", *GAP_COLUMNS]] = [
                        verdict,
                        other,
                        *open_rows.loc[row.Index, GAP_COLUMNS],
                    ]
        graph = sparse.coo_array(
            (np.ones(len(open_rows)), (open_rows["first"], open_rows["second"])), (len(table),) * 2
        )
        island = np.where(table["island"].notna(), csgraph.connected_components(graph, directed=False)[1], -1)
        table["island"] = pd.Categorical.from_codes(island, range(island.max() + 1))
        return StabilityResult(table, boundaries, cutoffs)

    def list_parents(self) -> np.ndarray:
        """Each group's code after the outer merges. One that involves the lineage is not made."""
        parent = np.arange(len(self.analysis.grouping))
        for members in self.outer.merges.members:
            if (codes := self.outer_groups[members]).min() >= 0:
                parent[codes] = codes.min()
        return np.asarray(np.unique(parent, return_inverse=True)[1])
