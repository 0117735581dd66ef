"""Tools that summarise the runs: in one partition, or as C and m."""

from typing import Any, Literal, get_args

import numpy as np
from anndata import AnnData

from .._adata import arrays
from .._adata.accessors import public_function
from .._analysis import embeddings, partitions
from .._base import checks, log
from .._base.errors import InputError
from .._base.types import Executor, Linkage, PartitionRule, Seed
from .._matrix import blocks
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import renumber_by_size
from .._partition import best_run, binder, hierarchy, spanning_forest, splinters
from .._storage import ownership, slots
from .._storage.store import Store
from .._storage.transaction import Transaction

ALL_PAIRS_UP_TO = 10_000


@public_function
def consensus_partition(
    adata: AnnData,
    *,
    method: PartitionRule = "binder",
    refine_splinters: bool | None = None,
    threshold: float | None = None,
    n_clusters: int | None = None,
    height: float | None = None,
    linkage: Linkage | None = None,
    fill_undefined: float | None = None,
    min_support: int = 1,
    rng: Seed = 0,
    key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Summarise the runs in one partition.

    Parameters
    ----------
    method
        `"binder"` searches for the least loss: the sum over defined pairs of 1 - C for a joined pair
        and C for a parted one. `"threshold"` takes the connected components of C >= `threshold`.
        `"hierarchical"` links 1 - C, as SciPy does up to 15,000 cells and on groups of near-identical
        cells above. `"best_run"` takes the run that disagrees least with the rest per shared pair.
    refine_splinters
        For `"binder"`: dissolve small groups that the runs do not themselves produce. On unless False.
    threshold
        For `"threshold"`: above 0, up to 1.
    n_clusters
        For `"hierarchical"`: the most clusters. Tied merges can leave fewer.
    height
        For `"hierarchical"`: cut at this value of 1 - C instead.
    linkage
        For `"hierarchical"`: `"average"` (the default), `"complete"` or `"single"`.
    fill_undefined
        For `"hierarchical"`: the C to assume for undefined pairs, which are otherwise an error.
    key_added
        The column to write; by default `key`. A column of your own is replaced only if named here.

    Returns
    -------
    Writes `obs[key_added]`, with "0" the largest cluster and no label for a cell in no run, and
    records the rule and loss for :func:`coassoc.get.consensus_partition`.

    Examples
    --------
    >>> co.tl.consensus_partition(adata, method="hierarchical", n_clusters=6, key_added="six")
    >>> adata.obs["six"].nunique()
    6
    """
    checks.check_choice("method", method, get_args(PartitionRule))
    _require_unused(method, "binder", refine_splinters=refine_splinters)
    _require_unused(method, "threshold", threshold=threshold)
    _require_unused(
        method,
        "hierarchical",
        n_clusters=n_clusters,
        height=height,
        linkage=linkage,
        fill_undefined=fill_undefined,
    )
    stored = Store(adata, n_jobs, executor).open_ensemble(key)
    ensemble = stored.get_ensemble(min_support)
    transaction = Transaction(adata, copy=copy)
    if stored.is_tree and key_added in (None, slots.get_tree_columns(stored.key)["leaf"]):
        raise InputError(
            f"`obs[{key_added or stored.key!r}]` belongs to the tree. Name another column with `key_added=`."
        )
    name = ownership.choose_column(stored, stored.key, key_added)
    start = log.info(f"computing the consensus partition by the {method} rule")
    rule: dict[str, Any]
    if method == "binder":
        rule = {"refine_splinters": refine_splinters is None or bool(refine_splinters)}
        rule["rng"] = checks.resolve_seed(rng)
        search = splinters.compute_default_partition if rule["refine_splinters"] else binder.minimise_loss
        codes = search(ensemble, rule["rng"])
    elif method == "threshold":
        rule = {"threshold": checks.check_number("threshold", threshold, 0, 1, strict=True)}
        codes = renumber_by_size(
            spanning_forest.build_forest(ensemble, rule["threshold"]).find_components(rule["threshold"])
        )
    elif method == "hierarchical":
        codes, rule = _hierarchical(ensemble, n_clusters, height, linkage or "average", fill_undefined)
    else:
        codes, run = best_run.select_best_run(ensemble)
        rule = {"run": run}
    partitions.write_partition(
        stored, transaction, name, codes, {"method": method, "min_support": int(min_support), **rule}
    )
    stored.save(transaction)
    log.info("    finished", time=start, deep=f"found {codes.max() + 1} clusters and added `.obs[{name!r}]`")
    return transaction.commit()


def _require_unused(method: PartitionRule, owner: PartitionRule, **options: object) -> None:
    """Refuse the options of the rule `owner` under any other rule."""
    for name, value in options.items():
        if value is not None and method != owner:
            raise InputError(f'`{name}` belongs to `method="{owner}"`, but the method is "{method}".')


def _hierarchical(
    ensemble: Ensemble, n_clusters: int | None, height: float | None, linkage: str, fill: float | None
) -> tuple[np.ndarray, dict[str, Any]]:
    if (n_clusters is None) == (height is None):
        raise InputError('`method="hierarchical"` needs one of `n_clusters` and `height`.')
    rule: dict[str, Any] = {"linkage": checks.check_choice("linkage", linkage, hierarchy.LINKAGES)}
    if height is None:
        rule["n_clusters"] = checks.check_integer("n_clusters", n_clusters, 1, int(ensemble.observed.sum()))
    else:
        rule["height"] = checks.check_number("height", height, 0, 1)
    if fill is not None:
        rule["fill_undefined"] = checks.check_number("fill_undefined", fill, 0, 1)
    tree = hierarchy.build_tree(ensemble, linkage, fill)
    codes = tree.cut(n_clusters, height)
    rule["exact"] = tree.exact
    if not tree.exact:
        rule["n_atoms"] = len(tree.merges) + 1
        rule["ari_with_exact"] = hierarchy.compare_with_exact(ensemble, codes, linkage, fill, height)
        log.info(f"    linked {rule['n_atoms']:,} groups of near-identical cells")
    if n_clusters and codes.max() + 1 < n_clusters:
        log.warning(
            f"merges tie, so no cut gives {n_clusters} clusters; the nearest below gives {codes.max() + 1}"
        )
    return codes, rule


@public_function
def coassociation(
    adata: AnnData,
    *,
    pairs: Literal["all", "neighbors"] | None = None,
    neighbors_key: str | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Export C and m to `obsp`. No other function of coassoc needs this to have run.

    m counts the runs that hold both cells, and C is the share of those that put them together.

    Parameters
    ----------
    pairs
        `"all"`, or `"neighbors"` for the edges of the neighbour graph. By default the edges whenever
        there is a graph, and all pairs up to 10,000 cells.
    neighbors_key
        The graph. By default, that of the runs.

    Returns
    -------
    For all pairs, writes `obsp["{key}_coassociation"]` (float32, no stored zeros, NaN where m = 0)
    and `obsp["{key}_support"]`. For edges, writes `obsp["{key}_knn_coassociation"]`, a weighted graph
    without NaN, and `obsp["{key}_knn_support"]`, which marks the pairs that it speaks of.

    Examples
    --------
    >>> co.tl.coassociation(adata)
    >>> float(adata.obsp["consensus_coassociation"][0, 0])
    1.0
    """
    stored = Store(adata, n_jobs).open_ensemble(key)
    key = stored.key
    transaction = Transaction(adata, copy=copy)
    if pairs is not None:
        checks.check_choice("pairs", pairs, slots.get_pair_keys(key))
    graph = embeddings.choose_graph(stored, neighbors_key) if pairs != "all" else None
    everything = pairs == "all" or (pairs is None and adata.n_obs <= ALL_PAIRS_UP_TO)
    if graph is None and not everything:
        raise InputError(
            "There is no neighbour graph to take pairs from. Run `sc.pp.neighbors`, or ask for "
            f'`pairs="all"`, which is not the default above {ALL_PAIRS_UP_TO:,} cells.'
        )
    for kind, wanted in (("all", everything), ("neighbors", graph is not None)):
        if wanted and (foreign := ownership.list_foreign_exports(stored, kind)):
            raise InputError(
                f"`obsp[{foreign[0]!r}]` is not an export of these runs, or was edited. Rename or delete it."
            )
    start = log.info("computing co-association")
    matrices = {"all": blocks.compute_all_pairs(stored.ensemble)} if everything else {}
    if graph is not None:
        matrices["neighbors"] = blocks.compute_on_edges(
            stored.ensemble, arrays.read_graph(stored.adata, graph.connectivities)
        )
    if pairs is None and not everything:
        log.warning(
            f'above {ALL_PAIRS_UP_TO:,} cells only the edges are written; `pairs="all"` writes every pair'
        )
    written = {
        s: m for kind in matrices for s, m in zip(slots.get_pair_keys(key)[kind], matrices[kind], strict=True)
    }
    for slot, matrix in written.items():
        transaction.set("obsp", slot, matrix)
    log.info("    finished", time=start, deep=f"added {checks.format_values(written)} to `.obsp`")
    return transaction.commit()
