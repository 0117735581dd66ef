"""Sums of C over groups, pair by pair: for each cell, and for each group."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base.arithmetic import divide_or_nan
from .._base.limits import get_available_memory
from .._base.workers import split_range
from .._kernels import pairs
from .ensemble import Ensemble, Layout, split_bands

VALUES_PER_TASK = 2**21
SYMMETRIC_BYTES = 2**30  # above this, each pair is counted twice instead of storing cells x groups


class Sums(NamedTuple):
    """C summed over defined pairs of different cells, and the number of those pairs."""

    total: np.ndarray
    n_pairs: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(divide_or_nan(self.total, self.n_pairs))


class _PairJob(NamedTuple):
    tiles: pairs.Tiles
    group: np.ndarray  # by position
    n_groups: int


def _sum_pairs(job: _PairJob, rows: np.ndarray, *, by_row: bool, triangle: bool) -> tuple[np.ndarray, ...]:
    slot = job.group[rows] - job.group[rows[0]] if triangle else job.group[:0]
    first = rows[0] // pairs.TILE * pairs.TILE
    shapes = [(len(rows) * by_row, job.n_groups), (slot[-1] + 1 if triangle else 0, len(job.group) - first)]
    out = [np.zeros(shape, dtype) for shape in shapes for dtype in (np.float64, np.int32)]
    pairs.sum_by_group(
        job.tiles, pairs.gather_rows(job.tiles, rows), job.group, slot, tuple(out), pairs.Scratch.empty()
    )
    return (*out[:2], *(columns[:, rows[0] - first :] for columns in out[2:]))


def _sum_rows(job: _PairJob, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    return _sum_pairs(job, rows, by_row=True, triangle=False)[:2]


def _sum_triangle(job: _PairJob, span: tuple[int, int]) -> tuple[np.ndarray, ...]:
    return _sum_pairs(job, np.arange(*span), by_row=True, triangle=True)


def _sum_group_triangle(job: _PairJob, span: tuple[int, int]) -> tuple[np.ndarray, ...]:
    groups = job.group[span[0] :]
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    columns = _sum_pairs(job, np.arange(*span), by_row=False, triangle=True)[2:]
    return groups[starts], *(np.add.reduceat(values, starts, axis=1, dtype=np.float64) for values in columns)


def _split_tasks(layout: Layout, job: _PairJob) -> list[tuple[int, int]]:
    return list(split_bands(job.group, layout.rows_per_task, VALUES_PER_TASK // max(1, len(job.group))))


def _build_sums(codes: np.ndarray, sizes: np.ndarray, total: np.ndarray, undefined: np.ndarray) -> Sums:
    count = np.broadcast_to(sizes, total.shape) - undefined
    count[np.arange(len(codes)), codes] -= 1
    return Sums(total, count)


def sum_by_cell(
    ensemble: Ensemble, layout: Layout, codes: np.ndarray, n_groups: int
) -> Iterator[tuple[np.ndarray, Sums]]:
    """Yield the sums of every cell of a layout that was built from these `codes`."""
    sizes = np.bincount(codes[codes >= 0], minlength=n_groups)
    chunks = split_range(int(sizes.sum()), min(2**14, VALUES_PER_TASK // max(1, n_groups)))
    n = len(layout.cells)
    if (size := 12 * n * n_groups) > SYMMETRIC_BYTES or (size > 2**26 and 2 * size > get_available_memory()):
        yield from sum_by_row(ensemble, layout, codes, n_groups, np.arange(n))
        return
    job = _PairJob(layout.tiles, codes[layout.cells].astype(np.int64), n_groups)
    total = np.zeros((n_groups, n))
    undefined = np.zeros((n_groups, n), np.int32)
    accumulators: list[np.ndarray] = [total] if layout.all_defined else [total, undefined]
    tasks = _split_tasks(layout, job)
    for (start, stop), parts in zip(
        tasks, ensemble.workers.map(_sum_triangle, job, tasks, "pairs"), strict=True
    ):
        for k, accumulator in enumerate(accumulators):
            accumulator[:, start:stop] += parts[k].T
            accumulator[job.group[start] : job.group[stop - 1] + 1, start:] += parts[k + 2]
    for span in chunks:
        part = slice(*span)
        yield layout.cells[part], _build_sums(job.group[part], sizes, total[:, part].T, undefined[:, part].T)


def sum_by_row(
    ensemble: Ensemble, layout: Layout, codes: np.ndarray, n_groups: int, rows: np.ndarray
) -> Iterator[tuple[np.ndarray, Sums]]:
    """As `sum_by_cell`, for some positions of a layout. `codes` may have changed since it was made."""
    job = _PairJob(layout.tiles, codes[layout.cells].astype(np.int64), n_groups)
    sizes = np.bincount(job.group, minlength=n_groups)
    size = min(layout.rows_per_task, VALUES_PER_TASK // n_groups, max(64, len(rows) // 4))
    tasks = [rows[slice(*span)] for span in split_range(len(rows), size)]
    # Sending the layout to a cluster is only worthwhile for a full pass.
    workers = ensemble.workers if len(rows) == len(layout.cells) else ensemble.workers.local
    for task, parts in zip(tasks, workers.map(_sum_rows, job, tasks, "pairs"), strict=True):
        yield layout.cells[task], _build_sums(job.group[task], sizes, *parts)


def sum_by_group(ensemble: Ensemble, codes: np.ndarray, n_groups: int) -> Sums:
    sizes = np.bincount(codes[codes >= 0], minlength=n_groups)
    count = np.outer(sizes, sizes) - np.diag(sizes)
    layout = ensemble.build_layout(codes)
    job = _PairJob(layout.tiles, codes[layout.cells].astype(np.int64), n_groups)
    total = np.zeros((n_groups, n_groups))
    undefined = np.zeros((n_groups, n_groups))
    for groups, *parts in ensemble.workers.map(_sum_group_triangle, job, _split_tasks(layout, job), "pairs"):
        for accumulator, part in zip((total, undefined), parts, strict=True):
            accumulator[groups[0] : groups[0] + len(part), groups] += part
    return Sums(total + total.T, count - (undefined + undefined.T).astype(np.int64))
