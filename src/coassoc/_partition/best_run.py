"""The run that disagrees least with the rest, as a partition of all cells."""

import numpy as np

from .._base.arithmetic import divide_or_nan
from .._matrix import cell_scores, sums
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import renumber_by_size
from .._stability import agreement
from . import spanning_forest


def select_best_run(ensemble: Ensemble) -> tuple[np.ndarray, int]:
    pairwise = agreement.compare_runs(ensemble)
    rates = divide_or_nan(pairwise.disagreements.sum(axis=1), pairwise.shared_pairs.sum(axis=1))
    run = int(np.lexsort((-ensemble.cells_per_run, np.nan_to_num(rates, nan=np.inf)))[0])
    codes = np.maximum(ensemble.labels[:, run].astype(np.int64), -1)
    if (is_absent := ensemble.observed & (codes < 0)).any():
        cell_sums = sums.CellSums(ensemble, np.where(is_absent, codes.max() + 1, codes))
        codes[is_absent] = cell_scores.find_closest_group(cell_sums, codes, is_absent)[is_absent]
    if (isolated := ensemble.observed & (codes < 0)).any():  # never co-clustered with any of its clusters
        forest = spanning_forest.build_forest(ensemble.subset(isolated), 0.5)
        codes[isolated] = codes.max() + 1 + forest.find_components(0.5)
    return renumber_by_size(codes), run
