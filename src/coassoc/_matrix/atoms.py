"""Small groups of near-identical cells, which represent their cells where all pairs would be too many."""

import numpy as np

from .._kernels import partition_search
from .ensemble import Ensemble
from .labelling import sort_cells_by_group


def split_groups(
    ensemble: Ensemble, codes: np.ndarray, n_atoms: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Split the groups into about `n_atoms` atoms. Return each cell's atom and each atom's group."""
    cells, offsets = sort_cells_by_group(codes)
    if len(cells) <= n_atoms:
        starts = np.arange(len(cells))
    else:
        initial = np.unique(offsets)[:-1]
        starts = np.zeros(max(n_atoms, len(initial)), np.int64)
        starts[: len(initial)] = initial
        starts = np.sort(
            starts[: partition_search.bisect_groups(ensemble.labels, cells, starts, len(initial), seed)]
        )
    atoms = np.full(ensemble.n_cells, -1)
    atoms[cells] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(cells)))
    return atoms, codes[cells[starts]]
