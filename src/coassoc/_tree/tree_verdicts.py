"""Verdicts from a ladder, with each group at its own scale."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from .._matrix import cell_scores
from .._matrix.labelling import count_group_sizes
from .._stability import boundaries, gaps
from .._stability.evaluation import StabilityResult, combine_evidence
from .._stability.gaps import GapTest
from .._stability.matches import match_runs
from .._stability.recovery import tabulate_recovery
from .._stability.verdicts import Cutoffs, assign_verdicts
from . import tree
from .ladder import Ladder, Profile


def _tabulate_scales(profile: Profile, resolutions: np.ndarray, cutoffs: Cutoffs) -> pd.DataFrame:
    """Each group's persistence, its best resolution, and the range in which it is recovered."""
    recovering = np.where(cutoffs.is_recovered(profile._asdict()), resolutions, np.nan)
    return pd.DataFrame(
        {
            "persistence": profile.persistence,
            "resolution": np.where(np.isnan(profile.persistence), np.nan, resolutions[profile.best_level]),
            "resolution_low": np.fmin.reduce(recovering, axis=1),
            "resolution_high": np.fmax.reduce(recovering, axis=1),
        }
    )


def measure_sides(ladder: Ladder, codes: np.ndarray, gap_test: GapTest) -> boundaries.MeasuredSides:
    """Neighbours are chosen by C pooled over the ladder."""
    return gap_test.measure_sides(codes, ladder.compute_mean_c(ladder.count_overlaps(codes)))


def evaluate_groups(
    ladder: Ladder, codes: np.ndarray, gap_test: GapTest, min_support: int
) -> tuple[StabilityResult, cell_scores.Scores]:
    """The row of each group, and the scores of its cells, come from the level that recovers it best."""
    cutoffs = gap_test.cutoffs
    sizes = count_group_sizes(codes)
    profile = ladder.compute_profile(ladder.count_overlaps(codes), None, cutoffs.min_jaccard)
    best_level = profile.best_level
    sides = measure_sides(ladder, codes, gap_test)
    first, second = np.split(sides.mutual.group, 2)
    # Two groups can only be told apart at the finer of their scales.
    finer = np.where(best_level[first] >= best_level[second], first, second)
    merge_rate = np.full(len(first), np.nan)
    rows = []
    scores = None
    for level in np.unique(best_level):
        ensemble = ladder.select_level(level, min_support)
        group_mask = best_level == level
        level_scores = cell_scores.compute_scores(ensemble, codes, len(sizes), group_mask)
        scores = scores or level_scores
        for values, level_values in zip(scores, level_scores, strict=True):
            mask = group_mask if values is scores.between_groups else group_mask[codes]
            values[mask] = level_values[mask]
        matches = match_runs(ensemble, codes)
        rows.append(tabulate_recovery(matches, sizes, scores.between_groups, cutoffs.min_jaccard)[group_mask])
        merge_rate[group_mask[finer]] = matches.compute_merge_rate(first, second)[group_mask[finer]]
    assert scores is not None
    table = _tabulate_scales(profile, ladder.resolutions, cutoffs).join(pd.concat(rows))
    table.insert(0, "n_cells", table.pop("n_cells"))
    consensus = scores.between_groups[finer, first + second - finer]
    return combine_evidence(table, sides, consensus, merge_rate, cutoffs), scores


def _select_node_sides(inside: np.ndarray, sides: boundaries.Sides, sizes: np.ndarray) -> boundaries.Sides:
    """The sides that lead out of each node. `inside` is nodes x groups."""
    node, side = np.nonzero(inside[:, sides.group] & ~inside[:, sides.neighbor])
    opposite = (side + len(sides.group) // 2) % max(1, len(sides.group))
    # A small fringe within the node does not decide for it either.
    is_fringe = sizes[sides.group[side]] < boundaries.FRINGE_FRACTION * (inside @ sizes)[node]
    view = np.where(is_fringe & (sides.low[opposite] > sides.low[side]), opposite, side)
    return boundaries.Sides(
        node, sides.neighbor[side], sides.separation[view], sides.low[view], sides.high[view]
    )


def _measure_node_gaps(
    nodes: list[str],
    leaves: list[str],
    cut: list[str],
    measure_cut: Callable[[list[str], Cutoffs], tuple[boundaries.Sides, np.ndarray]],
    cutoffs: Cutoffs,
) -> pd.DataFrame:
    """A node at or above the cut has the boundaries of its groups. Lower ones appear as the cut is opened.

    A lineage is not convex, so one axis between it and its siblings would say little.
    """
    # The nodes below the cut are many and small, and were picked for standing out.
    strict = cutoffs._replace(max_p_value=cutoffs.max_p_value / 10)
    tables = []
    measured: set[str] = set()
    groups = cut
    while new := [node for node in nodes if node not in measured and tree.map_leaves([node], groups).any()]:
        sides, sizes = measure_cut(groups, cutoffs if groups is cut else strict)
        table = gaps.tabulate_weakest_sides(
            _select_node_sides(tree.map_leaves(new, groups), sides, sizes), len(new), cutoffs
        )
        table["neighbor"] = np.array([*groups, None])[table["neighbor"]]
        tables.append(table.set_axis(new))
        measured |= set(new)
        groups = [
            node for node in nodes if tree.get_parent(node) in groups or (node in groups and node in leaves)
        ]
    return pd.concat(tables).loc[nodes]


def evaluate_nodes(ladder: Ladder, hierarchy: tree.Tree, gap_test: GapTest) -> pd.DataFrame:
    """A row for each node. Every leaf has cells."""
    leaf, leaves, cut, _ = hierarchy
    cutoffs = gap_test.cutoffs
    nodes = tree.list_nodes(leaves)
    inside = tree.map_leaves(nodes, leaves)
    profile = ladder.compute_profile(
        ladder.count_overlaps(leaf), sparse.csr_array(inside, dtype=np.float32), cutoffs.min_jaccard
    )
    table = _tabulate_scales(profile, ladder.resolutions, cutoffs).set_axis(nodes)
    table.insert(0, "n_cells", inside @ count_group_sizes(leaf))
    table = table.assign(**profile.best_statistics)

    def measure_cut(groups: list[str], limits: Cutoffs) -> tuple[boundaries.Sides, np.ndarray]:
        codes = tree.compute_cut_codes(leaf, leaves, groups)
        sides = measure_sides(ladder, codes, gap_test._replace(cutoffs=limits))
        is_unstable = cutoffs.is_unstable(table.loc[groups])
        return sides.discount_neighbors(is_unstable[sides.mutual.neighbor]), count_group_sizes(codes)

    table = table.join(_measure_node_gaps(nodes, leaves, cut, measure_cut, cutoffs))
    table["verdict"] = assign_verdicts(table, cutoffs)
    # A remainder of nearly all cells matches a single cluster of them all, which is no recovery.
    is_trivial = (table["persistence"] < tree.MIN_PERSISTENCE) & (table["verdict"] == "distinct")
    table.loc[is_trivial | (table.index == tree.ROOT), "verdict"] = "undetermined"
    return table
