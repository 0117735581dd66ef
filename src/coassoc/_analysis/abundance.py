"""Each run in the names of the user's groups, and whether a change in abundance holds across the runs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from .._adata.designs import Design
from .._base import log
from .._base.arithmetic import divide_or_nan
from .._base.errors import InputError
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import count_group_sizes
from .._stability import fold_changes
from .._stability.separation import MIN_CELLS
from .analysis import Analysis

MIN_SIGN_AGREEMENT = 0.9
MIN_POOLED_SHARE = 0.5  # of a group's log2 fold change, which that of its pool must reach


def _select_runs(analysis: Analysis) -> Ensemble:
    """For a tree, its subsamples at the finest resolution that a group needs."""
    if not analysis.stored.is_tree:
        return analysis.stored.runs
    ladder, codes = analysis.stored.ladder, analysis.grouping.codes
    best_level = ladder.compute_profile(ladder.count_overlaps(codes)).best_level
    return ladder.select_level(best_level[count_group_sizes(codes) >= MIN_CELLS].max(initial=0))


def match_runs(analysis: Analysis) -> Iterator[np.ndarray]:
    """For each run, each cell's group: the one that holds most of its cluster. -1 outside the run."""
    if level := analysis.level:
        inner_runs = list(match_runs(level.inner))
        for run, outer_codes in enumerate(match_runs(level.outer)):
            yield level.combine_codes(outer_codes, inner_runs[run % len(inner_runs)])
        return
    runs = _select_runs(analysis)
    table = runs.count_overlaps(analysis.grouping.codes)
    group_of_cluster = np.where(table.sum(axis=0) > 0, table.argmax(axis=0), -1).astype(np.int16)
    for labels, start, stop in zip(
        np.ascontiguousarray(runs.labels.T), runs.offsets, runs.offsets[1:], strict=False
    ):
        yield np.append(group_of_cluster[start:stop], np.int16(-1))[labels]


def _count_cells(design: Design, codes: np.ndarray, n_groups: int) -> np.ndarray:
    """Samples x groups."""
    counts = np.bincount(
        design.sample * (n_groups + 1) + codes + 1, minlength=len(design.side) * (n_groups + 1)
    )
    return counts.reshape(-1, n_groups + 1)[:, 1:]


def _compute_run_changes(analysis: Analysis, design: Design, change: np.ndarray) -> np.ndarray:
    """Runs x groups twice: the change in each run, and that of the user's labels on the run's cells.

    The first is corrected by the second, so that the subsample adds no noise. NaN means that the group is
    absent.
    """
    codes, n_groups = analysis.grouping.codes, len(analysis.grouping)

    def compute_change(labels: np.ndarray) -> np.ndarray:
        return fold_changes.compute_fold_changes(_count_cells(design, labels, n_groups), design.side)

    changes = []
    for matched in match_runs(analysis):
        is_shared = (matched >= 0) & (codes >= 0)
        baseline = compute_change(np.where(is_shared, codes, -1))
        run_change = change + compute_change(np.where(is_shared, matched, -1)) - baseline
        changes.append([run_change, baseline])
    return np.array(changes).swapaxes(0, 1)


def _list_pools(analysis: Analysis) -> np.ndarray:
    """Groups x groups: those on one island, those to be merged, and one type in several samples."""
    island = analysis.stability.groups["island"].cat.codes.to_numpy()
    is_open = ~analysis.stability.is_distinct
    is_linked = (island[:, None] == island) & (island >= 0) & is_open & is_open[:, None]
    for members in analysis.merges.members:
        is_linked[members[0], members] = True
    splits = analysis.evidence.artefacts.query("cause == 'sample'")
    is_linked[splits["group"].cat.codes, splits["first"].cat.codes] = True
    component = csgraph.connected_components(is_linked, directed=False)[1]
    return np.asarray(component[:, None] == component)


def tabulate_abundance(analysis: Analysis, design: Design) -> pd.DataFrame:
    analysis.check_protocol()
    counts = _count_cells(design, analysis.grouping.codes, len(analysis.grouping))
    design = design._replace(side=np.where(counts.any(axis=1), design.side, -1))
    if empty := [name for index, name in enumerate(design.conditions) if index not in design.side]:
        raise InputError(
            f"No cell of the condition {empty[0]!r} has a label in `obs[{analysis.grouping.name!r}]`. "
            "Label them."
        )
    shares = fold_changes.compute_mean_shares(counts, design.side)
    change = fold_changes.compute_fold_changes(counts, design.side)
    note = ""
    half_width: np.ndarray | float = np.nan
    if fold_changes.count_replicates(design.side, design.pair) < 2:
        note = "There is no interval over samples: a condition has only one, and cells are no replicates."
        log.warning(note)
    else:
        half_width = fold_changes.compute_half_widths(counts, design.side, design.pair)

    by_run, baselines = _compute_run_changes(analysis, design, change)
    tail = (1 - fold_changes.CONFIDENCE) / 2
    run_low, run_high = pd.DataFrame(by_run).quantile([tail, 1 - tail]).to_numpy()
    # A run that swallows the group disagrees. One that drew none of its cells has no say.
    agreement = divide_or_nan(
        (np.sign(by_run) == np.sign(change)).sum(axis=0), np.isfinite(baselines).sum(axis=0)
    )
    pooled = fold_changes.compute_fold_changes(counts, design.side, _list_pools(analysis))
    is_local = pooled * np.sign(change) < MIN_POOLED_SHARE * np.abs(change)
    table = pd.DataFrame(
        {
            "n_cells": counts[design.side >= 0].sum(axis=0),
            "share_first": shares[0],
            "share_second": shares[1],
            "log2_fold_change": change,
            "sample_low": change - half_width,
            "sample_high": change + half_width,
            "run_low": run_low,
            "run_high": run_high,
            "sign_agreement": agreement,
            "pooled_log2_fold_change": pooled,
            "depends_on_clustering": (agreement < MIN_SIGN_AGREEMENT) | is_local,
        },
        analysis.grouping.names,
    )
    table.attrs = {"conditions": design.conditions, "note": note}
    return table
