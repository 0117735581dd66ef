"""The recommended merges."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._base.workers import serial_blas
from .._matrix.labelling import count_group_sizes, remap_codes
from .._stability.boundaries import FRINGE_FRACTION
from .._stability.matches import ROUNDING, Matches, match_runs
from .._storage import record
from .._tree import merging
from .._tree.ladder import Ladder

if TYPE_CHECKING:
    from .analysis import Analysis

MAX_NAME_LENGTH = 12  # of a merged group that is named after all its parts


class MergePlan(NamedTuple):
    labels: pd.Categorical
    members: list[list[int]]  # the codes of each final group's parts, largest first
    table: pd.DataFrame
    merged_names: pd.Series  # the final name of each group that is merged, by its own name


def _mark_confirmed_boundaries(matches: Matches, min_jaccard: float) -> np.ndarray:
    """Groups x groups: the boundaries that the user's own runs speak for."""
    statistics = matches.average_statistics(0)
    is_firm = np.maximum(statistics["jaccard"], statistics["union_jaccard"]) >= min_jaccard - ROUNDING
    # Leiden cuts one type into slices of similar size. A much smaller cluster is a rare type, not a slice.
    sizes = pd.Series(matches.best.main_size).groupby(matches.group).median().reindex(range(matches.n_groups))
    is_rare = sizes.to_numpy() < FRINGE_FRACTION * sizes.to_numpy()[:, None]
    return np.asarray(np.outer(is_firm, is_firm) | is_rare | is_rare.T)


def _select_merges(analysis: Analysis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's final group, and the scores of the groups before and after."""
    codes, n_groups = analysis.grouping.codes, len(analysis.grouping)
    if analysis.level:
        parent = analysis.level.list_parents()
        return parent, np.full(n_groups, np.nan), np.full(n_groups, np.nan)
    runs = analysis.stored.runs

    def mark_protected(current: np.ndarray) -> np.ndarray:
        is_foreign = np.bincount(current + 1, analysis.is_out_of_scope[codes])[1:] > 0
        is_protected = is_foreign | is_foreign[:, None]
        if not analysis.stored.is_tree:
            matches = analysis.matches if len(is_foreign) == n_groups else match_runs(runs, current)
            is_protected |= _mark_confirmed_boundaries(matches, analysis.options.merge_jaccard)
        return np.asarray(is_protected)

    ladder = analysis.ladder or Ladder.from_runs(runs)
    with serial_blas:
        return merging.merge_groups(ladder, codes, analysis.gap_test, mark_protected)[:3]


def _name_unions(names: pd.Index, members: list[list[int]]) -> list[str]:
    """Such as "2+7"; or "2+" after its largest part, if that would be long."""
    result: list[str] = []
    for parts in members:
        name = "+".join(names[sorted(parts)])
        if len(parts) > 1 and len(name) > MAX_NAME_LENGTH:
            name = f"{names[parts[0]]}+"
        while len(parts) > 1 and (name in names or name in result):
            name = f"({name})"
        result.append(name)
    return result


def plan_merges(analysis: Analysis) -> MergePlan:
    return (
        _build_plan(analysis, *_select_merges(analysis))
        if analysis.allows_merges
        else plan_no_merges(analysis)
    )


def plan_no_merges(analysis: Analysis) -> MergePlan:
    no_scores = np.full(len(analysis.grouping), np.nan)
    return _build_plan(analysis, np.arange(len(no_scores)), no_scores, no_scores)


def build_merge_entry(analysis: Analysis) -> dict[str, Any]:
    """What the record and the methods say of the merges."""
    is_tree = analysis.stored.is_tree
    return {
        "groupby": analysis.grouping.name,
        "min_jaccard": analysis.options.merge_jaccard,
        "rule": "tree" if is_tree else "ladder" if analysis.ladder else "runs",
        "keeps_rare_types": not is_tree,
        "has_gap_test": analysis.embedding is not None,
        "table": record.convert_table(analysis.merge_table),
    }


def _build_plan(
    analysis: Analysis, parent: np.ndarray, scores: np.ndarray, merged_scores: np.ndarray
) -> MergePlan:
    grouping, stability = analysis.grouping, analysis.stability
    names = grouping.names.astype(str)
    by_size = np.argsort(-count_group_sizes(grouping.codes), kind="stable")
    members = [by_size[parent[by_size] == index].tolist() for index in range(parent.max() + 1)]
    final_names = np.array(_name_unions(names, members), object)

    # A row for each part but the largest, with the larger part that it goes with most.
    group = np.array([code for parts in members for code in parts[1:]], np.int64)
    mean_c = np.nan_to_num(analysis.mean_c) if len(group) else np.zeros((0, 0))
    larger = [parts[:index] for parts in members for index in range(1, len(parts))]
    partner = np.array(
        [max(parts, key=mean_c[code].item) for code, parts in zip(group, larger, strict=True)], np.int64
    )
    separation = np.full((len(names),) * 2, np.nan)
    first, second = (stability.boundaries[end].cat.codes for end in ("first", "second"))
    separation[first, second] = separation[second, first] = stability.boundaries["separation"]
    table = pd.DataFrame(
        {
            "group": names.to_numpy(object)[group],
            "partner": names.to_numpy(object)[partner],
            "merged": final_names[parent[group]],
            "score": scores[group],
            "merged_score": merged_scores[parent[group]],
            "jaccard": stability.groups["jaccard"].to_numpy()[group],
            "consensus": mean_c[group, partner],
            "separation": separation[group, partner],
        }
    )
    categories = final_names.tolist() if len(table) else grouping.names.rename(None)
    labels = pd.Categorical.from_codes(remap_codes(grouping.codes, parent), categories)
    is_merged = np.bincount(parent)[parent] > 1
    return MergePlan(labels, members, table, pd.Series(final_names[parent], grouping.names)[is_merged])
