"""How far the density falls between two groups.

Their cells are projected on the axis that best separates the groups. A triangular window slides
from one group's median to the other's, and counts cells. Their separation is 1 minus the lowest count
over the lower of the counts at the medians.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

MIN_CELLS = 10
MAX_FITTED_CELLS = 1_000  # of each group, for the axis
MAX_COUNTED_CELLS = 2_000  # of the smaller group; the larger is subsampled at the same rate
WINDOW_CELLS = 150  # or half of the smaller group
WINDOW_RADIUS = 0.9  # of a window to either side, in units of the width of those cells
NEAR_CELLS, MAX_SEARCHED_CELLS = 60, 5_000
MAX_VALLEY_RATIO = 0.4  # on the near sides, a valley above this fraction of the higher peak is not a gap
MAX_WINDOWS = 100
OUTLIER_FACTOR = 30  # times the median distance from a group's median


class Group(NamedTuple):
    cells: np.ndarray  # in effectively random order
    mean: np.ndarray
    centred: np.ndarray  # the first cells
    scatter: np.ndarray


class Counts(NamedTuple):
    """Cells in the window with the lowest count, and in those at the two medians."""

    valley: float
    first: float
    second: float
    rate: float  # the fraction of each group's cells that was counted


def drop_outliers(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Drop outliers among the first `MAX_FITTED_CELLS` cells, which would dominate any fitted axis."""
    fitted = cells[:MAX_FITTED_CELLS]
    values = points[fitted]
    median = np.sort(values[:100], axis=0)[min(100, len(values)) // 2]
    distances = np.abs(values - median).max(axis=1)
    median_distance = np.median(distances[distances > 0]) if distances.any() else 0
    is_outlier = distances > OUTLIER_FACTOR * median_distance
    if not is_outlier.any() or len(cells) - is_outlier.sum() < 2:
        return cells
    return drop_outliers(points, np.delete(cells, np.flatnonzero(is_outlier)))


def summarise_group(points: np.ndarray, cells: np.ndarray) -> Group:
    cells = drop_outliers(points, cells)
    values = points[cells[:MAX_FITTED_CELLS]].astype(np.float64)
    mean = values.mean(axis=0)
    centred = values - mean
    return Group(cells, mean, centred, centred.T @ centred)


def project_groups(points: np.ndarray, first: Group, second: Group, rate: float) -> list[np.ndarray]:
    """Each group's positions on a shrinkage discriminant, `first` on the low side.

    An axis that was fitted to a cell biases it towards its group, and so finds gaps in noise. Each
    fitted cell is therefore projected on its leave-one-out axis, by the Sherman-Morrison formula.
    """
    n_dims = len(first.mean)
    n_fitted = len(first.centred) + len(second.centred)
    covariance = (first.scatter + second.scatter) / n_fitted
    ridge = (0.01 + 3 * n_dims / n_fitted) * np.trace(covariance) / n_dims or 1.0
    precision = np.linalg.inv(covariance + ridge * np.eye(n_dims))
    axis = precision @ (second.mean - first.mean)
    half_distance = (second.mean - first.mean) @ axis / 2
    positions = []
    for group, side in ((first, -1), (second, 1)):
        size = len(group.centred)
        offset = group.centred @ axis
        leverage = np.einsum("ij,ij->i", group.centred @ precision, group.centred)
        influence = leverage + side * offset / 2
        mean_corrected = offset + side * half_distance - side * influence / (size - 1)
        weight = size / (size - 1) / n_fitted
        scatter_term = weight * influence * (offset - side * leverage / (size - 1)) / (1 - weight * leverage)
        n_counted = round(rate * len(group.cells))
        unfitted = (points[group.cells[size:n_counted]] - group.mean) @ axis + side * half_distance
        positions.append(np.concatenate([mean_corrected + scatter_term, unfitted])[:n_counted])
    return positions


def _measure_width(positions: np.ndarray, n_cells: int) -> float:
    """Return the range of the central `n_cells` of the sorted `positions`."""
    start = (len(positions) - n_cells) // 2
    return float(positions[start + n_cells] - positions[start])


def _count_in_windows(positions: np.ndarray, centres: np.ndarray, radius: float) -> np.ndarray:
    """Sorted positions, counted with a weight that falls from 1 at a centre to 0 at `radius` from it."""
    positions = np.clip(positions, centres[0] - radius, centres[-1] + radius)  # outliers would dominate sums
    sums = np.append(0, np.cumsum(positions))

    def sum_distances(ends: np.ndarray) -> np.ndarray:
        n_below = positions.searchsorted(ends)
        return np.asarray(n_below * ends - sums[n_below])

    weights = sum_distances(centres + radius) - 2 * sum_distances(centres) + sum_distances(centres - radius)
    return np.asarray(np.maximum(weights / radius, 0))


def _count_along_axis(points: np.ndarray, first: Group, second: Group) -> Counts:
    rate = min(1.0, MAX_COUNTED_CELLS / min(len(first.cells), len(second.cells)))
    groups = [np.sort(positions) for positions in project_groups(points, first, second, rate)]
    n_cells = min(WINDOW_CELLS, *(len(positions) // 2 for positions in groups))
    start, stop = (positions[len(positions) // 2] for positions in groups)
    if stop <= start:  # no axis separates them
        return Counts(n_cells, n_cells, n_cells, rate)
    widths = [_measure_width(positions, n_cells) for positions in groups]
    max_width = max(*widths, (stop - start) / MAX_WINDOWS)
    centres = np.linspace(start, stop, 3 + int(8 * (stop - start) / max_width))
    counts = np.zeros(len(centres))
    for positions, width in zip(groups, widths, strict=True):
        # A dense group gets a narrower window, which leaks less of its mass into the valley.
        width = max(width, max_width / 2)
        counts += _count_in_windows(positions, centres, WINDOW_RADIUS * width) * max_width / width
    counts = np.round(1.5 * counts, 6)  # at this scale a triangular window has the variance of a count
    return Counts(counts.min(), counts[0], counts[-1], rate)


def _select_near_side(points: np.ndarray, group: Group, other: Group) -> Group:
    """Select the third of `group` closest to its contact with `other`. A small group is not reduced."""
    if len(group.cells) < 2 * NEAR_CELLS:
        return group
    cells = group.cells[:MAX_SEARCHED_CELLS]
    group_points, other_points = points[cells], points[other.cells[:MAX_SEARCHED_CELLS]]
    contact = group.mean
    for candidates in (
        other_points,
        group_points,
        other_points,
        group_points,
    ):  # each step moves closer to the contact
        closest = np.argsort(np.square(candidates - contact).sum(axis=1), kind="stable")
        contact = candidates[closest[: max(MIN_CELLS, len(closest) // 20)]].mean(axis=0)
    closest = np.argsort(np.square(group_points - contact).sum(axis=1), kind="stable")
    return summarise_group(points, cells[np.sort(closest[: max(NEAR_CELLS, len(cells) // 3)])])


def count_boundary_cells(points: np.ndarray, first: Group, second: Group) -> Counts:
    """Where a large group curves, its cells concentrate on the axis, and a uniform density shows a valley.

    So a deep, non-empty valley is measured again on the near sides. If it vanishes, those counts apply.
    """
    overall = _count_along_axis(points, first, second)
    sizes = len(first.cells), len(second.cells)
    is_partial = 1 < overall.valley < max(overall.first, overall.second) / 2
    if not is_partial or max(sizes) < 2 * NEAR_CELLS:
        return overall
    sides = _select_near_side(points, first, second), _select_near_side(points, second, first)
    near = _count_along_axis(points, *sides)
    return near if near.valley > MAX_VALLEY_RATIO * max(near.first, near.second) else overall


def compute_lower_bound(valley: np.ndarray, peak: np.ndarray, level: float) -> np.ndarray:
    """The separation that the true one exceeds with probability `level`: Jeffreys' bound for two counts."""
    quantile = special.betaincinv(valley + 0.5, peak + 0.5, level)
    with np.errstate(divide="ignore"):
        return np.asarray(np.clip(1 - quantile / (1 - quantile), 0, 1))
