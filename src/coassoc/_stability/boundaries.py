"""Find neighbouring groups, and measure the separation of each pair."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from .._base.workers import Workers
from .._matrix.labelling import sort_cells_by_group
from . import separation

MAX_DIMENSIONS = 100
FRINGE_FRACTION = 1 / 3  # a neighbour below this fraction of a group's size is its fringe
MIXTURE_COSINE = -0.25  # of the angle at a mixture between its two parents
N_NEIGHBORS = 3  # by mean C, and as many by centroid distance


class Points(NamedTuple):
    values: np.ndarray
    order: np.ndarray  # cell indices sorted by coordinate checksum, independent of the row order


def reduce_dimensions(points: Points) -> Points:
    if points.values.shape[1] <= MAX_DIMENSIONS:
        return points
    from sklearn.decomposition import PCA

    blocks = np.array_split(
        points.order[:10_000], 1 + min(9, len(points.order) // separation.MAX_FITTED_CELLS)
    )
    fitted = points.values[np.concatenate([separation.drop_outliers(points.values, b) for b in blocks])]
    with np.errstate(all="ignore"):
        pca = PCA(min(MAX_DIMENSIONS // 2, len(fitted)), random_state=0).fit(fitted)
    return points._replace(values=pca.transform(points.values))


def _mark_nearest(distances: np.ndarray) -> np.ndarray:
    """Mark each row's lowest finite entries, excluding the diagonal."""
    distances = np.where(np.eye(len(distances), dtype=bool), np.inf, distances)
    columns = np.argsort(distances, axis=1, kind="stable")[:, :N_NEIGHBORS]
    mask = np.zeros(distances.shape, bool)
    np.put_along_axis(mask, columns, True, axis=1)
    return np.asarray(mask & np.isfinite(distances))


def _mark_mixtures(centroids: np.ndarray, sizes: np.ndarray, is_near: np.ndarray) -> np.ndarray:
    """The groups that lie on the line between two much larger neighbours, as their doublets would."""
    is_mixture = np.zeros(len(sizes), bool)
    for group, size in enumerate(sizes):
        offsets = centroids[is_near[group] & (size < FRINGE_FRACTION * sizes)] - centroids[group]
        distances = np.linalg.norm(offsets, axis=1)
        is_mixture[group] = (offsets @ offsets.T < MIXTURE_COSINE * np.outer(distances, distances)).any()
    return is_mixture


def measure_pairs(
    points: Points | None, codes: np.ndarray, mean_c: np.ndarray, workers: Workers
) -> pd.DataFrame:
    """One row per pair of neighbours: `first`, `second`, which is a mixture, and `separation.Counts`."""
    k = len(mean_c)
    mean_c = np.round(mean_c, 10)  # the summation order changes the last bits
    is_near = _mark_nearest(np.where(mean_c > 0, -mean_c, np.inf))
    groups: dict[int, separation.Group] = {}
    is_mixture = np.zeros(k, bool)
    if points is not None:
        values = points.values
        positions, offsets = sort_cells_by_group(codes[points.order], k)
        cells = np.split(points.order[positions], offsets[1:-1])
        large = np.flatnonzero(np.diff(offsets) >= separation.MIN_CELLS).tolist()
        summaries = workers.local.map(separation.summarise_group, values, [cells[g] for g in large])
        groups = dict(zip(large, summaries, strict=True))
        centroids = np.array(
            [groups[g].mean if g in groups else values[cells[g]].mean(axis=0) for g in range(k)]
        )
        distances = np.where(np.isin(np.arange(k), large), cdist(centroids, centroids), np.inf)
        is_near |= _mark_nearest(distances)
        # Without these, a lineage of more than `N_NEIGHBORS` groups could have no boundary with the rest.
        is_near[np.ix_(large, large)] |= minimum_spanning_tree(distances[np.ix_(large, large)]).toarray() > 0
        is_mixture = _mark_mixtures(centroids, np.diff(offsets), is_near | is_near.T)
    first, second = np.nonzero(np.triu(is_near | is_near.T, 1))

    def count_pair(_: None, pair: tuple[int, int]) -> separation.Counts:
        if not all(g in groups for g in pair):
            return separation.Counts(np.nan, np.nan, np.nan, np.nan)
        return separation.count_boundary_cells(values, groups[pair[0]], groups[pair[1]])

    counts = list(workers.local.map(count_pair, None, list(zip(first, second, strict=True))))
    table = pd.DataFrame(np.reshape(counts, (-1, 4)), columns=["valley", "first_peak", "second_peak", "rate"])
    return table.assign(
        first=first, second=second, first_is_mixture=is_mixture[first], second_is_mixture=is_mixture[second]
    )


class Sides(NamedTuple):
    """Directed boundaries: all from `first` to `second`, then all from `second` to `first`."""

    group: np.ndarray
    neighbor: np.ndarray
    separation: np.ndarray  # NaN where it was not measured
    low: np.ndarray
    high: np.ndarray


class MeasuredSides(NamedTuple):
    """The same boundaries, with the fall in density taken from two different peaks."""

    mutual: Sides  # from the lower of the two peaks, so that both directions agree
    one_sided: Sides  # from the peak of `group`
    faces_mixture: np.ndarray  # whether `neighbor` looks like doublets of two larger groups

    def discount_neighbors(self, side_mask: np.ndarray) -> Sides:
        """On these sides, and towards a mixture, the neighbour's low peak cannot deny the group a gap."""
        side_mask = side_mask | self.faces_mixture
        return Sides(
            *(np.where(side_mask, *values) for values in zip(self.one_sided, self.mutual, strict=True))
        )


def compute_sides(counts: pd.DataFrame, n_dropped: np.ndarray, max_p_value: float) -> MeasuredSides:
    """`n_dropped` counts the cells removed at each boundary. The worst case adds them all to its valley."""
    group = np.concatenate([counts["first"], counts["second"]])
    neighbor = np.concatenate([counts["second"], counts["first"]])
    valley = np.tile(counts["valley"].to_numpy(), 2)
    max_valley = valley + np.tile(n_dropped * counts["rate"].to_numpy(), 2)

    def compare_with_peak(peak: np.ndarray) -> Sides:
        estimate = np.maximum(1 - max_valley / peak, 0)
        low = np.minimum(separation.compute_lower_bound(max_valley, peak, 1 - max_p_value), estimate)
        high = np.maximum(separation.compute_lower_bound(valley, peak, max_p_value), estimate)
        return Sides(group, neighbor, estimate, low, high)

    peaks = counts["first_peak"].to_numpy(), counts["second_peak"].to_numpy()
    return MeasuredSides(
        compare_with_peak(np.tile(np.minimum(*peaks), 2)),
        compare_with_peak(np.append(*peaks)),
        np.append(counts["second_is_mixture"], counts["first_is_mixture"]),
    )


def find_weakest_boundary(group_index: np.ndarray, lower_bound: np.ndarray, n_groups: int) -> np.ndarray:
    """For each group, the index of its side with the minimum `lower_bound`; -1 if none is finite."""
    positions = np.flatnonzero(np.isfinite(lower_bound))
    positions = positions[np.argsort(lower_bound[positions], kind="stable")]
    present, first_index = np.unique(group_index[positions], return_index=True)
    weakest_index = np.full(n_groups, -1)
    weakest_index[present] = positions[first_index]
    return weakest_index
