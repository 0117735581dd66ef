"""Compile the kernels of the statistics on a small ensemble. Two processes share the work."""

import numpy as np

from .._base import processes
from .._matrix import pair_statistics, sums
from .._matrix.ensemble import Ensemble
from . import binder


def _create_ensemble() -> Ensemble:
    return Ensemble(np.random.default_rng(0).integers(-1, 3, (600, 8)))


def compile_loss() -> None:
    pair_statistics.compute_pac(_create_ensemble())


def _compile_partition() -> None:
    ensemble = _create_ensemble()
    sums.sum_by_group(ensemble, ensemble.single_group_codes, 1)  # first: the other process needs them too
    binder.minimise_loss(ensemble, 0, thorough=False)


if __name__ == "__main__":
    processes.reduce_gc_frequency()
    _compile_partition()
