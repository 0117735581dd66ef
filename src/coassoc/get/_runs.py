"""The ensembles and their runs."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import groups
from .._adata.accessors import public_function
from .._analysis import trees
from .._analysis.analysis import Analysis
from .._analysis.options import GivenOptions
from .._base import checks, log
from .._base.errors import CoassocError
from .._base.types import Executor
from .._matrix.labelling import count_group_sizes
from .._stability import agreement, recovery
from .._stability.convergence import compute_convergence
from .._stability.matches import match_runs
from .._storage import slots
from .._storage.store import Store
from ..results import Convergence, RunAgreement

EMPTY_ROW = {"kind": "runs", "sweep": "", "n_runs": 0, "perturb": "", "judged": [], "data": "", "problem": ""}


@public_function
def runs(
    adata: AnnData,
    *,
    key: str | None = None,
) -> pd.DataFrame:
    """The table of runs.

    Returns
    -------
    A row per run: `seed`, `resolution`, `n_neighbors` (0 where the stored graph is used) and `draw` (a
    checksum of what was sampled), or `name` for imported runs; then `n_cells` and `n_clusters`.

    Examples
    --------
    >>> int(co.get.runs(adata)["n_cells"].max())
    560
    """
    stored = Store(adata).open_ensemble(key)
    recorded = stored.record.get("runs", pd.DataFrame(index=range(stored.ensemble.n_runs)))
    if stored.is_tree:
        subsamples, levels = np.transpose(stored.ladder.pooled_runs)
        recorded = recorded.iloc[subsamples].assign(resolution=stored.ladder.resolutions[levels])
    table = recorded.reset_index(drop=True).rename_axis("run")
    return table.assign(n_cells=stored.ensemble.cells_per_run, n_clusters=stored.ensemble.clusters_per_run)


@public_function
def ensembles(adata: AnnData) -> pd.DataFrame:
    """List the ensembles that an object holds.

    Returns
    -------
    A row for each `key`, with these columns.

    `kind`, `sweep`
        `"runs"`, `"tree"` or `"sweep"`, and for the last the name of the sweep.
    `n_runs`, `perturb`
        The number of runs, and what they perturb.
    `judged`
        The labellings that :func:`coassoc.tl.cluster_stability` was called on.
    `data`
        A digest that is equal for ensembles of the same cells, graph and embedding. Imported runs have none.
    `problem`
        Why the ensemble cannot be read or is out of date. It is empty otherwise.

    Examples
    --------
    >>> co.get.ensembles(adata)["n_runs"].to_dict()
    {'consensus': 50}
    """
    store = Store(adata)
    keys = slots.list_ensembles(adata)
    return pd.DataFrame(
        [_describe_ensemble(store, key) for key in keys], pd.Index(keys, name="key"), list(EMPTY_ROW)
    )


def _describe_ensemble(store: Store, key: str) -> dict[str, Any]:
    stored = store.get_ensemble(key)
    row = EMPTY_ROW | {"judged": []}
    try:
        row["kind"] = "tree" if stored.is_tree else "sweep" if stored.sweep_name else "runs"
        row |= {
            "sweep": stored.sweep_name,
            "perturb": stored.protocol.perturbed if stored.protocol else "",
            "judged": stored.list_results("stability"),
            "data": stored.record.get("data_digest", ""),
        }
        row["n_runs"] = stored.runs.n_runs
        if stored.is_tree:
            trees.read_tree(stored)
    except CoassocError as error:
        return row | {"problem": str(error)}
    if stored.replaced_embedding:
        row["problem"] = f"`obsm[{stored.replaced_embedding!r}]` was replaced after the runs."
    return row


@public_function
def run_agreement(
    adata: AnnData,
    *,
    key: str | None = None,
    n_jobs: int | None = None,
) -> RunAgreement:
    """How much each two runs agree, on the cells that both hold.

    Returns
    -------
    Runs x runs tables of the adjusted Rand index (`ari`) and the variation of information in nats
    (`vi`), and their means over pairs of different runs (`mean_ari`, `mean_vi`).

    Examples
    --------
    >>> co.get.run_agreement(adata).ari.shape
    (50, 50)
    """
    result = agreement.compare_runs(Store(adata, n_jobs).open_ensemble(key).ensemble)
    tables = [
        pd.DataFrame(array).rename_axis(index="run", columns="run") for array in (result.ari, result.vi)
    ]
    means = [
        float(pd.Series(array[np.triu_indices(len(array), 1)]).dropna().mean())
        for array in (result.ari, result.vi)
    ]
    return RunAgreement(tables[0], tables[1], means[0], means[1])


@public_function
def convergence(
    adata: AnnData,
    groupby: str | None = None,
    *,
    precision: float = 0.05,
    key: str | None = None,
    n_jobs: int | None = None,
) -> Convergence:
    """How the estimates settle as runs are added, and how many runs a precision would take.

    C is followed on the pairs of 1,200 random cells. Its errors are root mean squares over the
    contested pairs, those with 0 < C < 1: the many pairs that never vary would flatter them.

    Parameters
    ----------
    precision
        The target standard error.

    Returns
    -------
    `table` has a row for growing numbers of runs: the standard error of C (`c_error`), its distance
    from the final C (`c_change`), the `pac`, and the largest standard error of a group's Jaccard index
    (`jaccard_error`). `jaccard` has each group's index at those numbers. `runs_needed` gives the runs
    at which `"c_error"` and `"jaccard_error"` would fall to `precision`; None if nothing shows it.

    Examples
    --------
    >>> needed = co.get.convergence(adata, "leiden", precision=0.02).runs_needed
    >>> needed["c_error"] > 50
    True
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, allow_unlabelled=True)
    stored, grouping = analysis.stored, analysis.grouping
    precision = checks.check_number("precision", precision, 1e-6, 1)
    table, jaccard = compute_convergence(stored.ensemble, grouping.codes if grouping.name else None)
    final = table.iloc[-1][["c_error", "jaccard_error"]]
    required = np.ceil(stored.ensemble.n_runs * (final / precision) ** 2)
    runs_needed = {str(name): max(2, int(count)) if count >= 0 else None for name, count in required.items()}
    return Convergence(
        table, jaccard.set_axis(grouping.names[: jaccard.shape[1]], axis=1), precision, runs_needed
    )


@public_function
def ensemble_comparison(
    adata: AnnData,
    groupby: str | None = None,
    keys: Sequence[str] | None = None,
    *,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[GivenOptions],
) -> pd.DataFrame:
    """Set ensembles side by side, to see which perturbation breaks which group.

    Parameters
    ----------
    keys
        The ensembles. By default, all that are not part of a sweep or a tree.

    Returns
    -------
    A row per group and ensemble: what was perturbed (`perturb`), the runs' `resolution`, and the
    columns of :func:`cluster_stability` that depend on the runs, and whether it is `recovered`.

    Examples
    --------
    >>> co.tl.consensus_runs(adata, n_runs=20, perturb="seed", key_added="seeds")
    >>> co.get.ensemble_comparison(adata, "leiden")["jaccard"].unstack().columns.tolist()
    ['consensus', 'seeds']
    """
    store = Store(adata, n_jobs, executor)
    grouping = (
        Analysis(store, groupby).grouping if groupby is None else groups.read_grouping(store.adata, groupby)
    )
    if keys is None:
        keys = [
            key
            for key in slots.list_ensembles(adata)
            if not ((stored := store.get_ensemble(key)).is_tree or stored.sweep_name)
        ]
    tables = {}
    for key in checks.as_list(keys) or [slots.DEFAULT_KEY]:
        analysis = Analysis(store, grouping, key, **options)
        if analysis.mismatch:
            log.warning(f"ensemble {key!r}: {analysis.mismatch.reason}")
        cutoffs, protocol = analysis.options.cutoffs, analysis.stored.protocol
        matches = match_runs(analysis.ensemble, grouping.codes)
        table = recovery.tabulate_recovery(
            matches, count_group_sizes(grouping.codes), analysis.mean_c, cutoffs.min_jaccard
        )
        table.insert(0, "perturb", protocol.perturbed if protocol else "unknown")
        table.insert(1, "resolution", float(np.mean(protocol.resolution)) if protocol else np.nan)
        tables[key] = table.assign(
            recovered=cutoffs.is_recovered(table), rival=grouping.decode_labels(table["rival"].to_numpy())
        )
    index = pd.MultiIndex.from_product([grouping.names, list(tables)], names=[grouping.name, "ensemble"])
    return pd.concat(tables.values()).sort_index(kind="stable").set_axis(index)
