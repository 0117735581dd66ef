"""Join the groups of a clustering whose union scores better than they do apart."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from .._matrix.labelling import remap_codes
from .._stability.boundaries import MeasuredSides, Sides
from .._stability.gaps import GapTest
from .._stability.verdicts import Cutoffs
from .ladder import Ladder
from .selection import GROUP_COST, Dendrogram, build_dendrogram

MAX_VALLEY = 0.2  # no merge crosses a boundary whose separation has a higher lower bound


class MergeResult(NamedTuple):
    parent: np.ndarray  # the final group of each given one, numbered in the order of their first parts
    scores: np.ndarray  # of the given groups
    merged_scores: np.ndarray  # of the final ones
    sides: MeasuredSides  # of the final ones, for callers that would measure them again


def _has_valley(sides: Sides, cutoffs: Cutoffs) -> np.ndarray:
    return np.asarray((sides.low > MAX_VALLEY) | cutoffs.has_gap(sides.separation, sides.low))


def _mark_open_boundaries(sides: Sides, similarity: np.ndarray, cutoffs: Cutoffs) -> np.ndarray:
    """Groups x groups: neighbours that share clusters, with no evidence of a valley between them."""
    is_open = np.zeros(similarity.shape, bool)
    is_open[sides.group, sides.neighbor] = ~_has_valley(sides, cutoffs)
    return np.asarray(is_open & (similarity > 0))


def _has_valley_between(dendrogram: Dendrogram, children: np.ndarray, gap_test: GapTest) -> bool:
    child_of_atom = np.full(len(dendrogram.similarity), -1)
    for index, child in enumerate(children):
        child_of_atom[dendrogram.get_atoms(child)] = index
    sides = gap_test.measure_sides(remap_codes(dendrogram.atom, child_of_atom), np.ones((2, 2)))
    return bool(_has_valley(sides.mutual, gap_test.cutoffs).any())


def _mark_allowed_nodes(dendrogram: Dendrogram, is_open: np.ndarray, gap_test: GapTest) -> np.ndarray:
    """The nodes whose groups are connected by open boundaries, and that span no valley."""
    is_connected = np.ones(len(dendrogram.sizes), bool)
    spans_valley = ~is_connected
    for node, children in enumerate(dendrogram.merges, len(is_open)):
        atoms = dendrogram.get_atoms(node)
        is_connected[node] = csgraph.connected_components(is_open[np.ix_(atoms, atoms)])[0] == 1
        spans_valley[node] = spans_valley[children].any()
        # Open boundaries alone would chain the types of a trajectory, so the two unions are measured too.
        if is_connected[node] and not spans_valley[node] and len(atoms) > 2:
            spans_valley[node] = _has_valley_between(dendrogram, children, gap_test)
    return is_connected & ~spans_valley


def merge_groups(
    ladder: Ladder,
    codes: np.ndarray,
    gap_test: GapTest,
    mark_protected: Callable[[np.ndarray], np.ndarray] | None = None,
) -> MergeResult:
    """Select until nothing changes, so that the result is its own selection.

    `mark_protected` takes a labelling, and returns groups x groups: the boundaries that must stay.
    """
    parent = np.arange(codes.max() + 1)
    scores = []
    while True:
        current = remap_codes(codes, parent)
        overlaps = ladder.count_overlaps(current)
        similarity = ladder.compute_mean_c(overlaps)
        sides = gap_test.measure_sides(current, similarity)
        is_open = _mark_open_boundaries(sides.mutual, similarity, gap_test.cutoffs)
        if mark_protected:
            is_open &= ~mark_protected(current)
        component = csgraph.connected_components(is_open, directed=False)[1]
        dendrogram = build_dendrogram(ladder, current, overlaps, similarity, component)
        scores.append(dendrogram.scores[: len(is_open)])
        is_allowed = _mark_allowed_nodes(dendrogram, is_open, gap_test)
        gains = np.where(is_allowed, dendrogram.scores - GROUP_COST, -np.inf)
        selected = sorted(map(dendrogram.get_atoms, dendrogram.select_nodes(gains)), key=np.min)
        if len(selected) == len(is_open):
            return MergeResult(parent, scores[0], scores[-1], sides)
        union = np.empty(len(is_open), np.int64)
        for index, members in enumerate(selected):
            union[members] = index
        parent = union[parent]
