"""How C is distributed within and between groups, and the loss that follows from it.

The cells are laid out group by group, so the partners of a cell fall into *segments*: the rest of its
group, then the rest of each coarser group. A *slot* is a set of cells whose pairs are counted together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base.arithmetic import divide_or_nan
from .._kernels import pairs
from .ensemble import Ensemble, Layout, split_bands
from .labelling import sort_cells_by_group

PAC_RANGE = (0.1, 0.9)


class PairStatistics(NamedTuple):
    """Defined pairs, by the slot of their first cell and by their segment."""

    n_pairs: np.ndarray
    total: np.ndarray  # of C
    ambiguity: np.ndarray  # of min(C, 1 - C)
    minimum: np.ndarray  # infinite where there is no pair
    n_at_least: np.ndarray  # a last axis for the edges: pairs with C >= edge


class _PairJob(NamedTuple):
    tiles: pairs.Tiles
    slot: np.ndarray
    edges: np.ndarray
    indptr: Sequence[np.ndarray]
    backward: bool


def make_exclusive(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return the next larger floats, so that `>= edge` is equivalent to `> value`."""
    return np.nextafter(np.asarray(values, float), 2)


def _count_span(job: _PairJob, span: tuple[int, int]) -> tuple[np.ndarray, ...]:
    rows = np.arange(*span)
    if job.backward:
        bounds = np.column_stack([0 * rows, job.indptr[0][np.searchsorted(job.indptr[0], rows, "right") - 1]])
    else:
        bounds = np.column_stack(
            [rows + 1, *(indptr[np.searchsorted(indptr, rows, "right")] for indptr in job.indptr)]
        )
    slot = job.slot[rows] - job.slot[rows[0]]
    shape = (slot[-1] + 1, bounds.shape[1] - 1)
    sums = np.zeros((*shape, 2))
    minimum = np.full(shape, np.inf)
    counters = np.zeros((*shape, 2 + len(job.edges)), np.int64)
    count = np.zeros(shape, np.int64)
    segments = pairs.Segments(bounds, slot, np.zeros_like(slot))
    out = sums, counters, minimum.view(np.int64)
    batch = pairs.gather_rows(job.tiles, rows)
    pairs.describe_pairs(job.tiles, batch, segments, job.edges.view(np.int64), out, pairs.Scratch.empty())
    np.add.at(count, slot, np.diff(bounds))
    count -= counters[..., 0]
    minimum = np.where(count > counters[..., 1], 0, np.where(count, minimum, np.inf))
    return count, sums[..., 0], sums[..., 1], minimum, counters[..., 2:]


def count_pairs(
    ensemble: Ensemble,
    layout: Layout,
    indptr: Sequence[np.ndarray],
    edges: np.ndarray,
    *,
    per_group: bool = False,
    backward: bool = False,
) -> PairStatistics:
    """Count each pair once, in the segment of the first of the nested labellings that joins it.

    `indptr` gives each labelling, finest first, as the positions where its groups start and the last
    ends. `per_group` has a slot for each group of the first. `backward` instead counts each cell's
    pairs with earlier groups.
    """
    sizes = np.diff(indptr[0]) if per_group else np.array([len(layout.cells)])
    job = _PairJob(layout.tiles, np.repeat(np.arange(len(sizes)), sizes), edges, indptr, backward)
    shape = (len(sizes), len(indptr))
    statistics = PairStatistics(
        np.zeros(shape, np.int64),
        np.zeros(shape),
        np.zeros(shape),
        np.full(shape, np.inf),
        np.zeros((*shape, len(edges)), np.int64),
    )
    tasks = list(split_bands(job.slot, layout.rows_per_task, layout.rows_per_task))
    results = ensemble.workers.map(_count_span, job, tasks, "pairs")
    for (start, stop), parts in zip(tasks, results, strict=True):
        for accumulator, part in zip(statistics, parts, strict=True):
            window = accumulator[job.slot[start] : job.slot[stop - 1] + 1]
            combine = np.minimum if accumulator is statistics.minimum else np.add
            combine(window, part, out=window)
    return statistics


class GroupStatistics(NamedTuple):
    """The statistics of each group of one labelling: segment 0 is within, segment 1 with later groups."""

    statistics: PairStatistics

    @property
    def loss(self) -> float:
        count = self.statistics.n_pairs.sum(axis=0)
        total = self.statistics.total.sum(axis=0)
        return float(count[0] - total[0] + total[1])

    @property
    def lower_bound(self) -> float:
        return float(self.statistics.ambiguity.sum())

    @property
    def n_pairs(self) -> int:
        return int(self.statistics.n_pairs.sum())


def compute_by_group(ensemble: Ensemble, codes: np.ndarray, edges: Sequence[float] = ()) -> GroupStatistics:
    layout = ensemble.build_layout(codes)
    indptr = [sort_cells_by_group(codes)[1], np.array([0, len(layout.cells)])]
    return GroupStatistics(count_pairs(ensemble, layout, indptr, np.array(edges, float), per_group=True))


def compute_pac(ensemble: Ensemble) -> float:
    edges = make_exclusive(PAC_RANGE).tolist()
    statistics = compute_by_group(ensemble, ensemble.single_group_codes, edges).statistics
    above_low, above_high = statistics.n_at_least.sum(axis=(0, 1))
    return float(divide_or_nan(above_low - above_high, statistics.n_pairs.sum()))


class Histograms(NamedTuple):
    """Groups x bins. The first bin is C = 0; the others run from above one edge up to the next."""

    edges: np.ndarray
    within: np.ndarray
    between: np.ndarray  # a pair counts for both of its groups
    within_total: np.ndarray
    between_total: np.ndarray
    pac: float
    pac_error: float = 0.0
    share_error: np.ndarray | float = 0.0  # for each group, the largest standard error of a bin's share


def compute_histograms(ensemble: Ensemble, codes: np.ndarray, n_groups: int, n_bins: int) -> Histograms:
    edges = np.arange(n_bins + 1) / n_bins
    limits = np.union1d(edges, PAC_RANGE)
    layout = ensemble.build_layout(codes)
    indptr = sort_cells_by_group(codes, n_groups)[1]
    later = count_pairs(ensemble, layout, [indptr, indptr[[0, -1]]], make_exclusive(limits), per_group=True)
    earlier = count_pairs(ensemble, layout, [indptr], make_exclusive(limits), per_group=True, backward=True)

    def count_bins(statistics: PairStatistics, segment: int) -> np.ndarray:
        above = statistics.n_at_least[:, segment][:, np.searchsorted(limits, edges)]
        return -np.diff(above, prepend=statistics.n_pairs[:, segment, None])

    above_low, above_high = later.n_at_least.sum(axis=(0, 1))[np.searchsorted(limits, PAC_RANGE)]
    return Histograms(
        edges,
        count_bins(later, 0),
        count_bins(later, 1) + count_bins(earlier, 0),
        later.total[:, 0],
        later.total[:, 1] + earlier.total[:, 0],
        float(divide_or_nan(above_low - above_high, later.n_pairs.sum())),
    )


class NestedStats(NamedTuple):
    """One value for each of several nested labellings."""

    loss: np.ndarray
    minimum: np.ndarray  # C of a joined pair
    share_below: np.ndarray  # of joined pairs, below the labelling's threshold


def compute_nested(
    ensemble: Ensemble, rank: np.ndarray, indptr: Sequence[np.ndarray], thresholds: np.ndarray | None = None
) -> NestedStats:
    """`rank` numbers the finest groups so that every coarser group is a contiguous range of them."""
    layout = ensemble.build_layout(rank)
    edges = np.empty(0) if thresholds is None else thresholds[::-1].copy()
    statistics = count_pairs(ensemble, layout, [*indptr, np.array([0, len(layout.cells)])], edges)
    count = statistics.n_pairs[0].cumsum()
    total = statistics.total[0].cumsum()
    minimum = np.minimum.accumulate(statistics.minimum[0, :-1])
    below = np.full(len(indptr), np.nan)
    if thresholds is not None:
        below = 1 - divide_or_nan(statistics.n_at_least[0].cumsum(axis=0)[:-1, ::-1].diagonal(), count[:-1])
    return NestedStats((count - 2 * total + total[-1])[:-1], np.where(count[:-1], minimum, np.nan), below)
