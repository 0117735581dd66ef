"""Test boundaries on genes that played no part in drawing them.

A split clusters the cells on half of the genes, and names each cluster after the group that holds most of it.
The cells under two names are then told apart on the other half. The user's labels never label a single cell.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._base.arithmetic import divide_or_nan
from .._base.types import Matrix
from .._base.workers import Workers
from .._matrix.blocks import compute_wilson_interval
from .._runs import execution, one_run
from .._runs.job import Source
from .._runs.pca import Expression
from .._runs.protocol import Protocol
from .._stability.batches import count_by_batch
from .._stability.separation import MIN_CELLS
from .covariates import compute_auc

N_SPLITS = 8
MIN_FEATURES = 50
MIN_AUC = 0.55  # the lower end of the interval must exceed it
CONFIDENCE = 0.95
RESOLUTION = 4
GROUPS_PER_RESOLUTION = 3
CELLS_PER_RESOLUTION = 250
MAX_CELLS_PER_SIDE = 500
N_NEIGHBORS = 15


type Pair = tuple[tuple[int, ...], ...]  # the codes of the groups on either side


class HeldOutData(NamedTuple):
    """Of the sampled cells, in an effectively random order."""

    expression: Expression
    codes: np.ndarray
    log_depth: np.ndarray  # 0 if it is unknown
    batch: np.ndarray  # regressed out with the depth; 0 if the batches are left as they are


def choose_resolution(n_groups: int, n_cells: int) -> float:
    """Fine enough to draw rare groups, but with clusters too large for the user's labels to pick cells."""
    return round(
        min(max(RESOLUTION, n_groups / GROUPS_PER_RESOLUTION), 1 + n_cells / CELLS_PER_RESOLUTION), 1
    )


def _remove_nuisance(values: np.ndarray, log_depth: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """The residuals of `values` on the batches, log depth and its square."""
    centred = log_depth - log_depth.mean()
    design = np.column_stack([batch[:, None] == np.unique(batch), centred, centred**2])
    return np.asarray(values - design @ np.linalg.lstsq(design, values, rcond=1e-8)[0])


def measure_held_out_auc(
    values: Matrix, is_first: np.ndarray, log_depth: np.ndarray, batch: np.ndarray
) -> float:
    """Learn the difference of the means on every other cell, rank the rest by it, and swap.

    Each half has a regression of its own, since a shared one would make the halves' residuals anticorrelated.
    Regression is linear, so it is applied to the contrast and the scores instead of every gene.
    """
    areas = []
    for training, test in ((slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2))):
        contrast = _remove_nuisance(is_first[training].astype(float), log_depth[training], batch[training])
        contrast[np.abs(contrast) < 1e-9] = 0  # if the batch explains all, rounding must not give a direction
        scores = values[test] @ (values[training].T @ contrast)
        areas.append(compute_auc(_remove_nuisance(scores, log_depth[test], batch[test]), is_first[test]))
    return float(np.mean(areas))


def _evaluate_split(
    data: HeldOutData, labels: np.ndarray, genes: np.ndarray, pairs: list[Pair]
) -> np.ndarray:
    """Pairs x 2: the AUC on the held-out `genes` and its effective number of trials; NaN if undrawn."""
    counts = count_by_batch(labels.astype(np.int64), labels.max() + 1, data.codes)
    side = np.where(counts.sum(axis=1) >= MIN_CELLS, counts.argmax(axis=1), -1)[labels]
    values = data.expression.matrix[:, genes]
    results = np.full((len(pairs), 2), np.nan)
    for row, pair in zip(results, pairs, strict=True):
        first, second = (np.flatnonzero(np.isin(side, groups))[:MAX_CELLS_PER_SIDE] for groups in pair)
        if len(first) and len(second):
            cells = np.append(first, second)
            is_first = np.arange(len(cells)) < len(first)
            row[0] = measure_held_out_auc(values[cells], is_first, data.log_depth[cells], data.batch[cells])
            row[1] = 3 * len(first) * len(second) / len(cells)  # gives the variance of an AUC of 0.5
    return results


def _summarize_splits(areas: np.ndarray, n_trials: np.ndarray) -> pd.DataFrame:
    """From splits x pairs. The splits share their cells, so more of them narrow only their own spread."""
    n_splits = np.isfinite(areas).sum(axis=0)
    auc = divide_or_nan(np.nansum(areas, axis=0), n_splits)
    spread = divide_or_nan(np.nansum((areas - auc) ** 2, axis=0), n_splits * np.maximum(n_splits - 1, 1))
    inverse_trials = divide_or_nan(n_splits, np.nansum(n_trials, axis=0)) + spread / np.maximum(
        auc * (1 - auc), 1e-9
    )
    low, high = compute_wilson_interval(auc, 1 / inverse_trials, CONFIDENCE)
    return pd.DataFrame(
        {
            "held_out_auc": auc,
            "held_out_auc_low": low,
            "held_out_auc_high": high,
            "n_splits": n_splits,
            "is_validated": low > MIN_AUC,
        }
    )


def validate_pairs(
    data: HeldOutData, pairs: list[Pair], n_splits: int, seed: int, workers: Workers
) -> pd.DataFrame:
    """A row for each of `pairs`."""
    n_cells, n_genes = data.expression.matrix.shape
    resolution = choose_resolution(data.codes.max() + 1, n_cells)
    protocol = Protocol(["features"], seed, [resolution], [N_NEIGHBORS], "rebuild", feature_fraction=0.5)
    (runs,) = execution.execute_runs(
        protocol, Source(n_cells, expression=data.expression), range(n_splits), workers
    )

    def evaluate_split(_: None, run: int) -> np.ndarray:
        held_out = np.setdiff1d(np.arange(n_genes), one_run.draw_columns(protocol, run, "features", n_genes))
        return _evaluate_split(data, runs.labels[:, run], held_out, pairs)

    results = np.array(list(workers.local.map(evaluate_split, None, range(n_splits))))
    return _summarize_splits(results[..., 0], results[..., 1])
