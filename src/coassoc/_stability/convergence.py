"""Convergence of the estimates with the number of runs."""

import numpy as np
import pandas as pd

from .._base.arithmetic import divide_or_nan
from .._matrix import blocks
from .._matrix.ensemble import Ensemble
from .._matrix.pair_statistics import PAC_RANGE
from . import recovery
from .matches import match_runs

N_CELLS = 1_200
N_STEPS = 15


def compute_convergence(ensemble: Ensemble, codes: np.ndarray | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Per run count: the errors of C on a sample of cells, and each group's cumulative mean Jaccard."""
    observed = np.flatnonzero(ensemble.observed)
    sample = ensemble.subset(np.random.default_rng(0).choice(observed, min(len(observed), N_CELLS), False))
    cells = np.arange(sample.n_cells)
    upper = np.triu(np.ones((sample.n_cells,) * 2, bool), 1)
    final = blocks.compute_dense(sample, cells, cells)[0][upper]
    is_ambiguous = (final > 0) & (final < 1)
    steps = np.unique(np.geomspace(min(2, ensemble.n_runs), ensemble.n_runs, N_STEPS).round().astype(int))
    run_jaccard = np.empty((0, ensemble.n_runs))
    if codes is not None:
        matches = match_runs(ensemble, codes)
        run_jaccard = matches.to_grid(matches.best.jaccard)

    def compute_rms(squares: np.ndarray) -> float:
        return (
            float(np.sqrt(divide_or_nan(np.nansum(squares), np.isfinite(squares).sum())))
            if len(squares)
            else 0.0
        )

    rows, jaccards = [], []
    for n_runs in steps:
        values, support = (
            a[upper] for a in blocks.compute_dense(sample.subset(runs=slice(n_runs)), cells, cells)
        )
        prefix = run_jaccard[:, :n_runs]
        rows.append(
            {
                "c_error": compute_rms(divide_or_nan(values * (1 - values), support - 1)[is_ambiguous]),
                "c_change": compute_rms(np.square(values - final)[is_ambiguous]),
                "pac": float(
                    divide_or_nan(
                        ((values > PAC_RANGE[0]) & (values <= PAC_RANGE[1])).sum(), (values >= 0).sum()
                    )
                ),
                "jaccard_error": np.fmax.reduce(recovery.compute_standard_error(prefix)[0], initial=np.nan),
            }
        )
        jaccards.append(divide_or_nan(np.nansum(prefix, axis=1), np.isfinite(prefix).sum(axis=1)))
    index = pd.Index(steps, name="n_runs")
    return pd.DataFrame(rows, index), pd.DataFrame(np.array(jaccards), index)
