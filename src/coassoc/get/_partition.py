"""The loss of labellings, and the rules that made consensus partitions."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.accessors import public_function
from .._analysis import partitions
from .._analysis.analysis import Analysis
from .._base import checks
from .._base.arithmetic import divide_or_nan
from .._base.errors import InputError
from .._base.types import Executor, Linkage
from .._matrix import estimates, pair_statistics
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import renumber_by_size, sort_cells_by_group
from .._partition import hierarchy, spanning_forest
from .._stability.matches import match_runs
from .._storage import lineage
from .._storage.store import Store
from ..results import PartitionLoss, PartitionRecord

MAX_LEVELS = 400


@public_function
def consensus_partition(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    n_jobs: int | None = None,
) -> PartitionRecord:
    """How a consensus partition was made, and how well it fits.

    Returns
    -------
    The `rule` with its options, `n_clusters`, and the `loss`, `lower_bound`, `lower_bound_error` and
    `n_pairs` of :func:`partition_loss`. Under the threshold rule, `chaining` gives each component's size,
    its lowest direct C (`min_c`) and the share of its pairs below the threshold (`share_below`).

    Examples
    --------
    >>> co.tl.consensus_partition(adata, method="threshold", threshold=0.9, key_added="linked")
    >>> co.get.consensus_partition(adata, "linked").chaining.columns.tolist()
    ['n_cells', 'min_c', 'share_below']
    """
    store = Store(adata, n_jobs)
    if groupby is None and (default := store.open_ensemble(key)).has_partition:
        groupby = default.key
    analysis = Analysis(store, groupby, key, max_groups=np.inf)
    stored, grouping, rule = analysis.stored, analysis.grouping, analysis.rule
    if not rule:
        raise InputError(
            f"`obs[{grouping.name!r}]` is not on record as a consensus partition of "
            f"{stored.key!r}, or was edited since. Run `co.tl.consensus_partition`. "
            "`co.get.partition_loss` takes any labelling."
        )
    codes = renumber_by_size(grouping.codes)
    result = partitions.measure_partition(stored, grouping.name, codes, rule)
    chaining = result.get("chaining")
    if chaining is not None:
        position = np.zeros(len(grouping) + 1, np.int64)
        position[grouping.codes] = codes
        chaining = chaining.iloc[position[:-1]].set_axis(grouping.names)
    fit = (float(result["loss"]), float(result["lower_bound"]), int(result["n_pairs"]))
    return PartitionRecord(rule, len(grouping), *fit, chaining, float(result.get("lower_bound_error", 0)))


@public_function
def partition_loss(
    adata: AnnData,
    groupby: str | None = None,
    *,
    exact: bool = False,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> PartitionLoss:
    """Binder's loss of any labelling, over the defined pairs of its labelled cells.

    Parameters
    ----------
    exact
        Count all pairs for the lower bound above 100,000 cells too, instead of four million random ones.
        The loss itself is always exact.

    Returns
    -------
    `loss` is the sum of 1 - C over joined pairs and C over parted ones. No partition can go under
    `lower_bound`, the sum of min(C, 1 - C); `lower_bound_error` is its standard error, or 0 if it is
    exact. `n_pairs` counts the pairs. `runs` has a row per run: the pairs on which it and the labelling
    disagree (`D_b`), the pairs that it holds (`M_b`), and their ratio (`rate`). With complete runs, the
    loss is the mean of `D_b`.

    Examples
    --------
    >>> found = co.get.partition_loss(adata, "leiden")
    >>> found.loss >= found.lower_bound
    True
    """
    analysis = Analysis(
        adata, groupby, key, n_jobs=n_jobs, executor=executor, min_support=min_support, max_groups=np.inf
    )
    codes = analysis.grouping.codes
    result = estimates.compute_loss(analysis.ensemble, codes, exact=exact)
    n_pairs, by_labelling, by_run, by_both = match_runs(analysis.ensemble, codes).count_joined_pairs()
    differing = by_labelling + by_run - 2 * by_both
    runs = pd.DataFrame(
        {
            "D_b": differing.astype(np.int64),
            "M_b": n_pairs.astype(np.int64),
            "rate": divide_or_nan(differing, n_pairs),
        }
    )
    return PartitionLoss(runs=runs.rename_axis("run"), **result._asdict())


@public_function
def partition_comparison(
    adata: AnnData,
    labellings: Sequence[str] | None = None,
    *,
    min_support: int = 1,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Compare labellings, and the rules behind them, on the cells that all of them label.

    Parameters
    ----------
    labellings
        Columns of `obs`. By default, the clustering that the runs repeat and each consensus partition.

    Returns
    -------
    A row per labelling: its `rule` if it is a consensus partition, `n_clusters`; the `loss`, `lower_bound`,
    `n_pairs` and `lower_bound_error` of :func:`partition_loss`; and its adjusted Rand index with each
    labelling, in columns named `ari_{labelling}`.

    Examples
    --------
    >>> co.get.partition_comparison(adata, ["leiden", "consensus"])["rule"].tolist()
    ['', 'binder']
    """
    from sklearn.metrics import adjusted_rand_score

    store = Store(adata, n_jobs, executor)
    stored = store.open_ensemble(key)
    if labellings is None:
        names = (lineage.find_repeated_column(stored), *stored.list_results("partitions"))
        labellings = [name for name in names if name in store.adata.obs.columns]
    analyses = [
        Analysis(store, name, stored, max_groups=np.inf) for name in dict.fromkeys(checks.as_list(labellings))
    ]
    groupings = [analysis.grouping for analysis in analyses]
    if not groupings:
        raise InputError("There is nothing to compare. Name columns of `obs` in `labellings`.")
    if not (common := np.all([grouping.codes >= 0 for grouping in groupings], axis=0)).any():
        raise InputError("No cell has a label in all of the `labellings`. Leave some of them out.")
    ensemble = stored.get_ensemble(min_support)
    rows = {}
    for analysis, grouping in zip(analyses, groupings, strict=True):
        codes = renumber_by_size(np.where(common, grouping.codes, -1))
        rows[grouping.name] = {
            "rule": analysis.rule.get("method", ""),
            "n_clusters": codes.max() + 1,
            **estimates.compute_loss(ensemble, codes)._asdict(),
            **{
                f"ari_{other.name}": adjusted_rand_score(codes[common], other.codes[common])
                for other in groupings
            },
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("labelling")


def _sweep_thresholds(ensemble: Ensemble, requested: Sequence[float] | None) -> pd.DataFrame:
    levels = np.unique([checks.check_number("values", t, 0, 1, strict=True) for t in requested or ()])
    forest = spanning_forest.build_forest(ensemble, levels[0] if requested else 1e-9)
    if not requested:
        levels = np.union1d(forest.strength, [1.0])
        levels = np.unique(np.quantile(levels, np.linspace(0, 1, MAX_LEVELS), method="nearest"))
    rank, strength = forest.order_cells()
    cuts = [np.flatnonzero(np.append(strength, 0) < level) for level in levels[::-1]]
    nested = pair_statistics.compute_nested(ensemble, rank, cuts, levels[::-1])
    return _tabulate(cuts, nested, pd.Index(levels[::-1], name="threshold")).assign(
        share_below=nested.share_below
    )[::-1]


def _sweep_cluster_counts(
    ensemble: Ensemble, requested: Sequence[float] | None, linkage: str, fill: float | None
) -> pd.DataFrame:
    limit = min(MAX_LEVELS, 2 * ensemble.clusters_per_run.max(), ensemble.observed.sum())
    counts = np.unique([checks.check_integer("values", k, 1) for k in requested or range(1, limit + 1)])[::-1]
    fill = None if fill is None else checks.check_number("fill_undefined", fill, 0, 1)
    tree = hierarchy.build_tree(ensemble, checks.check_choice("linkage", linkage, hierarchy.LINKAGES), fill)
    order = sort_cells_by_group(rank := tree.rank)[0]
    cuts = [np.flatnonzero(np.diff(tree.cut(k)[order], prepend=-1, append=-1)) for k in counts]
    return _tabulate(
        cuts, pair_statistics.compute_nested(ensemble, rank, cuts), pd.Index(counts, name="max_clusters")
    )[::-1]


def _tabulate(cuts: list[np.ndarray], nested: pair_statistics.NestedStats, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(
        {"n_clusters": [len(c) - 1 for c in cuts], "loss": nested.loss, "min_c": nested.minimum}, index
    )


@public_function
def rule_sensitivity(
    adata: AnnData,
    *,
    method: Literal["threshold", "hierarchical"] = "threshold",
    values: Sequence[float] | None = None,
    linkage: Linkage = "average",
    fill_undefined: float | None = None,
    min_support: int = 1,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """How the partition changes with the one setting of its rule.

    Parameters
    ----------
    method
        `"threshold"` or `"hierarchical"`.
    values
        Up to 400 thresholds or cluster counts. By default every threshold at which components merge
        (400 of them if there are more), or each count up to twice that of the run with the most.
    linkage
        As in :func:`coassoc.tl.consensus_partition`.
    fill_undefined
        Likewise.

    Returns
    -------
    A row per setting: `n_clusters`, `loss`, the lowest C of a joined pair (`min_c`) and, for
    thresholds, the share of joined pairs below the threshold (`share_below`).

    Examples
    --------
    >>> co.get.rule_sensitivity(adata, values=[0.5, 0.9]).index.tolist()
    [0.5, 0.9]
    """
    ensemble = Store(adata, n_jobs, executor).open_ensemble(key).get_ensemble(min_support)
    requested = None if values is None else checks.as_list(values)
    if requested is not None:
        checks.check_integer("len(values)", len(requested), 1, MAX_LEVELS)
    if checks.check_choice("method", method, ("threshold", "hierarchical")) == "threshold":
        return _sweep_thresholds(ensemble, requested)
    return _sweep_cluster_counts(ensemble, requested, linkage, fill_undefined)
