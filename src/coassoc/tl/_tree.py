"""Tools that cluster at many resolutions: the consensus tree and the sweep."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, Literal

from anndata import AnnData

from .._adata import groups
from .._adata.accessors import public_function
from .._analysis import sweeps, trees
from .._base import checks, log
from .._base.errors import InputError, InputTypeError
from .._base.limits import MAX_RESOLUTIONS, MAX_RUNS, require_label_memory
from .._base.types import NOT_FOR_TREES, Executor
from .._protocol import planning
from .._protocol.request import Request, check_resolutions
from .._runs.execution import execute_runs
from .._runs.protocol import Protocol
from .._storage import ownership, replacement, slots
from .._storage.checksums import USER_NAMED
from .._storage.store import Store
from .._storage.transaction import Transaction
from .._tree import ladder_runs, tree
from .._tree.ladder import POOLED_LEVELS
from ._execution import log_start, record_runs

RESOLUTIONS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0, 1.3, 1.6, 2.0)


@public_function
def consensus_tree(
    adata: AnnData,
    *,
    n_runs: int = 60,
    batch_key: str | None = None,
    key_added: str = slots.TREE_KEY,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
    **protocol_options: Any,
) -> AnnData | None:
    """Find the groups that keep coming back across subsamples and resolutions.

    Use it to start without clusters, or to look deeper; if you have clusters, see :func:`merge_clusters`.
    A real type comes back unchanged over a wide range of resolutions, and a slice over a narrow one.
    That range, in doublings, is a group's *persistence*.

    Parameters
    ----------
    n_runs
        The number of subsamples. Each is clustered at every resolution.
    batch_key
        A column of `obs`. Nodes that rest on few of its values are flagged. By default, `unit`.
    key_added
        The name of the tree. It replaces an earlier tree of that name.
    protocol_options
        Options of :func:`consensus_runs` for the graph and the sampling, such as `use_rep`, `neighbors_key`,
        `unit`, `restrict_to` or `rng`. By default it uses the data of your runs, or else of your clustering.

    Returns
    -------
    Writes the slots of :func:`consensus_runs`, and these columns of `obs`. Their labels are names of
    nodes, which show descent: "B.2" lies in "B".

    `{key_added}`
        The default cut, in which each lineage is cut at its own depth.
    `{key_added}_confidence`
        From 0 to 1: how far the cell's clusters lie in its group and are a main part of it.
    `{key_added}_coarse`
        The cut that parts only what gaps in density separate.
    `{key_added}_leaf`
        The finest nodes. The tree is read from this column, so leave it as it is.

    Examples
    --------
    >>> co.tl.consensus_tree(adata)
    >>> bool(adata.obs["tree"].nunique() >= adata.obs["tree_coarse"].nunique())
    True
    """
    store = Store(adata, n_jobs, executor)
    if unknown := set(protocol_options) - ({field.name for field in fields(Request)} - NOT_FOR_TREES):
        raise InputTypeError(
            f"`consensus_tree` has no option {checks.format_values(unknown)}. It runs Leiden at all "
            "resolutions."
        )
    require_label_memory(adata.n_obs, checks.check_integer("n_runs", n_runs, 1, MAX_RUNS // POOLED_LEVELS))
    if batch_key is not None:
        groups.read_grouping(store.adata, batch_key, "batch_key")
    transaction = Transaction(adata, copy=copy)
    old = store.get_ensemble(slots.check_key(key_added))
    ownership.check_runs_replaceable(old, transaction)
    columns = slots.get_tree_columns(key_added).values()
    for name in columns:
        ownership.choose_column(old, name)
    plan = planning.plan_runs(
        store, Request(**protocol_options, algorithm="leiden", objective_function="modularity"), "tree"
    )
    _check_inputs_survive(plan.protocol, columns)
    protocol = ladder_runs.convert_protocol(plan.protocol, plan.source)
    start = log_start(f"{n_runs} subsamples at {len(protocol.resolution)} resolutions", protocol)
    runs = ladder_runs.execute_ladder(protocol, plan.source, n_runs, store.workers)
    ladder = {"clusters": runs.clusters, "starts": runs.starts}
    stored = record_runs(
        old,
        transaction,
        plan._replace(protocol=protocol),
        runs.microclusters,
        batch_key=batch_key,
        ladder=ladder,
    )
    n_groups = len(trees.write_tree(stored, transaction, trees.find_gap_test(store, stored)).cut)
    stored.save(transaction)
    log.info("    finished", time=start, deep=f"found {n_groups} groups and added `.obs[{key_added!r}]`")
    return transaction.commit()


@public_function
def cut_tree(
    adata: AnnData,
    *,
    open: str | Sequence[str] = (),
    close: str | Sequence[str] = (),
    start: Literal["default", "coarse", "leaves"] = "default",
    key: str = slots.TREE_KEY,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Make your own cut of the tree, by opening and closing nodes.

    Parameters
    ----------
    open
        Nodes to replace by their children. A node below the cut opens its ancestors too.
    close
        Nodes to keep as one group. A node below the cut opens its ancestors.
    start
        The cut to start from: `"default"`, `"coarse"` or `"leaves"`.
    key
        The tree.
    key_added
        The column to write; by default `"{key}_cut"`. A column of your own is replaced only if named here.

    Returns
    -------
    Writes `obs[key_added]`, with the names of nodes as labels. It is yours: a new tree leaves it there.

    Examples
    --------
    >>> co.tl.consensus_tree(adata)
    >>> co.tl.cut_tree(adata, start="leaves", close="A")
    >>> "A" in adata.obs["tree_cut"].cat.categories
    True
    """
    stored = Store(adata).get_ensemble(key)
    hierarchy = trees.read_tree(stored)
    transaction = Transaction(adata, copy=copy)
    starts = {"default": hierarchy.cut, "coarse": hierarchy.coarse, "leaves": hierarchy.leaves}
    to_open = trees.check_nodes(hierarchy, "open", open)
    to_close = trees.check_nodes(hierarchy, "close", close)
    if leaves := [node for node in to_open if node in hierarchy.leaves]:
        raise InputError(f"`open`: {checks.format_values(leaves)} has no parts that persist. Leave it out.")
    name = ownership.choose_column(stored, slots.get_cut_column(key), key_added, (USER_NAMED,))
    if name == slots.get_tree_columns(key)["leaf"]:
        raise InputError(f"`obs[{name!r}]` holds the tree. Pass another `key_added=`.")

    def list_ancestors(nodes: Sequence[str]) -> set[str]:
        return {ancestor for node in nodes for ancestor in tree.list_ancestors(node)[:-1]}

    requested_open = set(to_open) | list_ancestors(to_open + to_close)
    if both := requested_open & set(to_close):
        raise InputError(
            f"`close`: {checks.format_values(both)} cannot be closed while it or a part of it is named too."
        )
    opened = (list_ancestors(starts[checks.check_choice("start", start, starts)]) | requested_open) - set(
        to_close
    )
    nodes = [
        node
        for node in tree.list_nodes(hierarchy.leaves)
        if node not in opened and list_ancestors([node]) <= opened
    ]
    ownership.write_column(
        stored, transaction, name, trees.label_cells(hierarchy, nodes), is_default_name=False
    )
    stored.set_result("cuts", name, {"nodes": nodes})
    stored.save(transaction)
    return transaction.commit()


@public_function
def resolution_sweep(
    adata: AnnData,
    resolutions: Sequence[float] = RESOLUTIONS,
    *,
    n_runs: int = 50,
    batch_key: str | None = None,
    key_added: str = slots.SWEEP_KEY,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
    **protocol_options: Any,
) -> AnnData | None:
    """Make an ensemble at each resolution, from the same perturbed graphs, and describe each.

    Parameters
    ----------
    resolutions
        The resolutions to try.
    n_runs
        The number of runs at each.
    batch_key
        A column of `obs`. Clusters that rest on few of its values are flagged. By default, `unit`.
    key_added
        The name of the sweep. It replaces the runs of an earlier sweep of that name.
    protocol_options
        Further options of :func:`consensus_runs`, such as `perturb`, `unit` or `rng`. By default it uses
        the data of your runs, or else of your clustering.

    Returns
    -------
    Writes for each resolution an ensemble named like `"sweep_0.5"`, which any function takes as
    `key`, and its consensus partition in `obs` under the same name.
    :func:`coassoc.get.resolution_sweep` has the table and the recommendation.

    Examples
    --------
    >>> co.tl.resolution_sweep(adata, [0.2, 1.0], n_runs=20)
    >>> table = co.get.cluster_stability(adata, key="sweep_0.2")
    """
    store = Store(adata, n_jobs, executor)
    if unknown := set(protocol_options) - {field.name for field in fields(Request)}:
        raise InputTypeError(f"`resolution_sweep` has no option {checks.format_values(unknown)}.")
    if "resolution" in protocol_options:
        raise InputTypeError("A sweep takes `resolutions`, not `resolution`.")
    values = sorted(set(check_resolutions("resolutions", resolutions)))
    by_key = {slots.get_sweep_member_key(slots.check_key(key_added), value): value for value in values}
    checks.check_integer("len(resolutions)", len(by_key), 1, MAX_RESOLUTIONS)
    require_label_memory(adata.n_obs, checks.check_integer("n_runs", n_runs, 1, MAX_RUNS) * len(by_key))
    if batch_key is not None:
        groups.read_grouping(store.adata, batch_key, "batch_key")
    transaction = Transaction(adata, copy=copy)
    obsolete = [old for old in store.ensembles if old.sweep_name == key_added and old.key not in by_key]
    for old in (*obsolete, *map(store.get_ensemble, by_key)):
        ownership.check_runs_replaceable(old, transaction)
    for key in by_key:
        ownership.choose_column(store.get_ensemble(key), key)
    plan = planning.plan_runs(store, Request(**protocol_options), "sweep")
    _check_inputs_survive(plan.protocol, by_key)
    start = log_start(f"{n_runs} runs at each of {len(by_key)} resolutions", plan.protocol)
    ensembles = execute_runs(plan.protocol, plan.source, range(n_runs), store.workers, list(by_key.values()))
    for old in obsolete:
        replacement.remove_runs(old, transaction)
    for (key, resolution), runs in zip(by_key.items(), ensembles, strict=True):
        member_plan = plan._replace(protocol=replace(plan.protocol, resolution=[resolution]), fit={})
        entries: dict[str, Any] = {"batch_key": batch_key, "sweep": {"name": key_added}}
        stored = record_runs(store.get_ensemble(key), transaction, member_plan, runs, **entries)
        sweeps.write_member(store, stored, transaction)
        stored.save(transaction)
    log.info(
        "    finished", time=start, deep=f"added the ensembles and partitions {checks.format_values(by_key)}"
    )
    return transaction.commit()


def _check_inputs_survive(protocol: Protocol, columns: Iterable[str]) -> None:
    if inputs := {protocol.stratify, protocol.unit, protocol.restrict_to}.intersection(columns):
        raise InputError(
            f"The runs read {checks.format_values(inputs)}, which they would replace. Pass another "
            "`key_added=`."
        )
