"""The gaps at each boundary, the one that decides for each group, and the islands between gaps."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from .._matrix.ensemble import Ensemble
from .._matrix.labelling import remap_codes
from . import boundaries, dropped_cells
from .verdicts import Cutoffs


class GapTest(NamedTuple):
    """What the test for gaps reads besides the runs."""

    points: boundaries.Points | None  # None without an embedding: no gap is then measured
    cutoffs: Cutoffs
    runs: Ensemble  # the stored runs, even where a ladder is judged: `original_moves` refers to them
    original_moves: np.ndarray | None = None  # if cells were dropped since the runs: see `dropped_cells`

    def measure_sides(self, codes: np.ndarray, mean_c: np.ndarray) -> boundaries.MeasuredSides:
        counts = boundaries.measure_pairs(self.points, codes, mean_c, self.runs.workers)
        n_dropped = np.zeros(len(counts))
        if self.original_moves is not None:
            ends = counts["first"].to_numpy(), counts["second"].to_numpy()
            n_dropped = dropped_cells.count_dropped_cells(self.original_moves, self.runs, codes, *ends)
        return boundaries.compute_sides(counts, n_dropped, self.cutoffs.max_p_value)


def tabulate_weakest_sides(sides: boundaries.Sides, n_groups: int, cutoffs: Cutoffs) -> pd.DataFrame:
    """For each group, the neighbour that it is least separated from."""
    has_gap = cutoffs.has_gap(sides.separation, sides.low)
    # Evidence of continuity decides before doubt, and doubt before a gap.
    deciding = boundaries.find_weakest_boundary(
        sides.group, sides.low + has_gap - cutoffs.is_continuous(sides.high), n_groups
    )
    return pd.DataFrame(
        {
            "neighbor": remap_codes(deciding, sides.neighbor),
            "separation": np.append(sides.separation, np.nan)[deciding],
            "separation_low": np.append(sides.low, np.nan)[deciding],
            "separation_high": np.append(sides.high, np.nan)[deciding],
        }
    )


def _label_components(first: np.ndarray, second: np.ndarray, n_nodes: int) -> np.ndarray:
    graph = sparse.csr_array((np.ones(len(first)), (first, second)), (n_nodes, n_nodes))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def find_islands(
    measured: boundaries.MeasuredSides, cutoffs: Cutoffs, sizes: np.ndarray, is_unstable: np.ndarray
) -> np.ndarray:
    """Each group's island, numbered by falling size; -1 if none of its boundaries was measured.

    Two groups are linked if neither has a gap to the other. A sparse group that is small or unstable, such as
    doublets, has no gap to denser ones that fall away towards it. It joins the closest, and bridges none.
    """
    k = len(sizes)
    group, neighbor = measured.mutual[:2]
    is_small = sizes[neighbor] < boundaries.FRINGE_FRACTION * sizes[group]
    sides = measured.discount_neighbors(is_small | is_unstable[neighbor])
    is_measured = np.isfinite(sides.separation)
    is_open = is_measured & ~cutoffs.has_gap(sides.separation, sides.low)
    is_mutual = is_open & np.roll(is_open, len(is_open) // 2)
    core = _label_components(sides.group[is_mutual], sides.neighbor[is_mutual], k)
    leads_out = is_open & (core[sides.group] != core[sides.neighbor])
    joins = boundaries.find_weakest_boundary(core[sides.group], np.where(leads_out, sides.low, np.nan), k)
    joins = joins[joins >= 0]
    island = _label_components(core[sides.group[joins]], core[sides.neighbor[joins]], k)[core]
    is_known = np.isin(np.arange(k), sides.group[is_measured])
    ranks = np.argsort(np.argsort(-np.bincount(island, sizes * is_known), kind="stable"))
    return np.where(is_known, ranks[island], -1)
