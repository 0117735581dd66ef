"""Tools that make, extend and import runs."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import imported
from .._adata.accessors import public_function
from .._base import checks, log
from .._base.errors import InputError
from .._base.limits import MAX_RUNS, require_label_memory
from .._base.types import (
    Algorithm,
    ClusteringFunction,
    Executor,
    Flavor,
    GraphMethod,
    GraphUse,
    Metric,
    Objective,
    Perturbation,
    Seed,
)
from .._protocol import planning, sources
from .._protocol.request import Request
from .._runs.execution import Runs, execute_runs
from .._storage import ownership, replacement, slots
from .._storage.store import Store
from .._storage.transaction import Transaction
from ._execution import log_fit, log_start, record_runs


@public_function
def consensus_runs(
    adata: AnnData,
    *,
    n_runs: int = 100,
    perturb: Perturbation | Sequence[Perturbation] = "cells",
    like: str | None = None,
    resolution: float | Sequence[float] | None = None,
    cell_fraction: float = 0.8,
    feature_fraction: float = 0.8,
    stratify: str | None = None,
    unit: str | None = None,
    refit_pca: bool = False,
    graph: GraphUse = "auto",
    neighbors_key: str | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    n_neighbors: int | Sequence[int] | None = None,
    metric: Metric | None = None,
    graph_method: GraphMethod | None = None,
    layer: str | None = None,
    mask_var: str | np.ndarray | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    algorithm: Algorithm | ClusteringFunction | None = None,
    objective_function: Objective | None = None,
    use_weights: bool | None = None,
    flavor: Flavor = "native",
    n_iterations: int | None = None,
    n_starts: int | None = None,
    rng: Seed = 0,
    key_added: str = slots.DEFAULT_KEY,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Repeat your clustering under perturbation.

    The graph, resolution and algorithm are those that reproduce your clustering. Records and names
    are first guesses; if they fail, the object's graphs, embeddings and resolutions are searched.
    Any option that you pass wins.

    Parameters
    ----------
    n_runs
        The number of runs. The first 50 of 100 runs are the 50-run ensemble.
    perturb
        What changes between runs, besides the seed; one or a list. `"seed"`: nothing else.
        `"cells"`: a subsample, with the graph that scanpy would build on it. `"features"`: a subset
        of the genes, with a new PCA and graph. `"dimensions"`: a subset of the embedding's columns.
    like
        The clustering to repeat: any column of `obs`. By default `"leiden"`, `"seurat_clusters"`, or
        the only one.
    resolution
        By default that of `like`, or 1. A list is cycled through, run by run.
    cell_fraction
        The share of cells, or of units, in each run.
    feature_fraction
        The share of genes or dimensions in each run.
    stratify
        A column of `obs` whose groups keep their share in every subsample.
    unit
        A column of `obs`, such as the donor, whose groups are sampled whole.
    refit_pca
        Redo the PCA within each subsample of cells.
    graph
        `"rebuild"` builds each run's graph from the embedding, and `"induced"` cuts the stored graph
        down to the sampled cells. `"auto"` rebuilds if the stored graph is the embedding's own.
    neighbors_key
        The graph, by its key in `uns` or `obsp`. By default, the one that fits `like` best.
    use_rep
        The embedding in `obsm`, or `"X"`.
    n_pcs
        The number of its columns to use.
    n_neighbors
        As in scanpy, the cell itself counts. A list is cycled through, crossed with `resolution`.
    metric
        The distance in the embedding.
    graph_method
        The weights of rebuilt graphs: scanpy's `"umap"`, `"gauss"` or `"jaccard"`, or Seurat's `"snn"`.
    layer
        The matrix for a PCA in each run. By default, that of your PCA.
    mask_var
        The genes for a PCA in each run. By default, those of your PCA or the highly variable ones.
    restrict_to
        `(column, categories)`: cluster these cells only, as in scanpy. The others are in no run.
    algorithm
        `"leiden"`, `"louvain"`, or a function `f(adjacency, *, resolution, seed) -> labels`. By default
        that of `like`, or Leiden.
    objective_function
        `"modularity"` or `"CPM"`. By default that of `like`, unless you pass another `resolution`.
    use_weights
        Whether edges have their weights, or all count the same. By default, as for `like`.
    flavor
        `"native"` is fastest. `"igraph"` and `"leidenalg"` give exactly the partition of
        `sc.tl.leiden(random_state=seed)` for each run's recorded seed.
    n_iterations
        Iterations of each start; -1 goes on until nothing moves. By default 2 for Leiden, 1 for Louvain,
        and up to 10 for a clustering from Seurat.
    n_starts
        Each run keeps the best of this many random starts. By default 1, and 10 for a clustering from Seurat.
    key_added
        The name of the ensemble. It replaces earlier runs of that name and their scores; labels stay.

    Returns
    -------
    Writes `obsm["{key_added}_runs"]` (cells x runs, -1 where a run lacks the cell),
    `obs["{key_added}_ensemble"]`, `obsm["{key_added}_witness"]` and `uns["coassoc"][key_added]`.

    Examples
    --------
    >>> co.tl.consensus_runs(adata, n_runs=20, perturb="seed", key_added="seeds")
    >>> adata.obsm["seeds_runs"].shape
    (700, 20)
    """
    arguments = locals()
    request = Request(**{field.name: arguments[field.name] for field in fields(Request)})
    store = Store(adata, n_jobs, executor)
    require_label_memory(adata.n_obs, checks.check_integer("n_runs", n_runs, 1, MAX_RUNS))
    transaction = Transaction(adata, copy=copy)
    old = store.get_ensemble(slots.check_key(key_added))
    ownership.check_runs_replaceable(old, transaction)
    plan = planning.plan_runs(store, request)
    resolutions = ", ".join(f"{resolution:g}" for resolution in plan.protocol.resolution)
    start = log_start(f"{n_runs} runs at resolution {resolutions}", plan.protocol)
    log_fit(plan)
    (runs,) = execute_runs(plan.protocol, plan.source, range(n_runs), store.workers)
    record_runs(old, transaction, plan, runs).save(transaction)
    log.info("    finished", time=start, deep=f"added `.obsm['{key_added}_runs']`, the labels of each run")
    return transaction.commit()


@public_function
def add_runs(
    adata: AnnData,
    n_runs: int = 100,
    *,
    algorithm: ClusteringFunction | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Add runs to an ensemble, with the same result as asking for them all at once.

    The cells, and the graph or embedding, must be as they were.

    Parameters
    ----------
    n_runs
        The number of runs to add.
    algorithm
        Your clustering function again, if the runs used one. Functions are not stored.

    Returns
    -------
    Extends the slots of :func:`consensus_runs`, and removes the scores of the fewer runs. Labels and
    options stay.

    Examples
    --------
    >>> co.tl.add_runs(adata, 10)
    >>> len(co.get.runs(adata))
    60
    """
    stored = Store(adata, n_jobs, executor).open_ensemble(key)
    key, protocol, old = stored.key, stored.protocol, stored.runs
    transaction = Transaction(adata, copy=copy)
    if protocol is None:
        raise InputError(
            f"The runs of {key!r} were imported, or their record is lost. Run `co.tl.consensus_runs`."
        )
    if stored.is_tree:
        raise InputError(f"{key!r} is a tree. Run `co.tl.consensus_tree` again with a higher `n_runs`.")
    total = old.n_runs + checks.check_integer("n_runs", n_runs, 1, MAX_RUNS - old.n_runs)
    require_label_memory(adata.n_obs, total)
    if (protocol.flavor == "custom") != callable(algorithm):
        raise InputError(
            f"The runs used {protocol.algorithm!r}. Pass `algorithm=` if, and only if, that is your function."
        )
    advice = f"changed since {key!r} was made, so new runs would not match. Run `co.tl.consensus_runs` again."
    if not stored.has_original_cells:
        raise InputError(f"The cells {advice}")
    source = sources.load_source(stored.adata, protocol, algorithm)
    if source.digest != stored.record["source_digest"]:
        raise InputError(f"The data that the runs read {advice}")
    ownership.check_runs_replaceable(stored, transaction)
    start = log_start(f"{n_runs} more runs", protocol)
    (new,) = execute_runs(protocol, source, range(old.n_runs, total), old.workers)
    table = pd.concat([stored.record["runs"][new.table.columns], new.table])
    plan = planning.Plan(protocol, source, stored.record.get("fit", {}), stored.record["data_digest"])
    runs = Runs(np.hstack([old.labels, new.labels]), table)
    record_runs(stored, transaction, plan, runs, is_extension=True).save(transaction)
    log.info("    finished", time=start, deep=f"`.obsm['{key}_runs']` now has {total} runs")
    return transaction.commit()


@public_function
def import_runs(
    adata: AnnData,
    labels: pd.DataFrame | np.ndarray | Sequence[str],
    *,
    key_added: str = slots.DEFAULT_KEY,
    copy: bool = False,
) -> AnnData | None:
    """Take runs that were made elsewhere.

    Parameters
    ----------
    labels
        Cells x runs: a DataFrame, aligned by cell name; an array, in the order of the cells; or a
        list of `obs` columns. Labels are strings or whole numbers. A missing value, or the number
        -1, means that the run lacks the cell.
    key_added
        The name of the ensemble. It replaces earlier runs of that name and their scores; labels stay.

    Returns
    -------
    Writes the slots of :func:`consensus_runs`. Each run's clusters are renumbered by size.

    Examples
    --------
    >>> co.tl.import_runs(adata, ["leiden", "louvain", "bulk_labels"], key_added="three")
    >>> co.get.runs(adata, key="three")["name"].tolist()
    ['leiden', 'louvain', 'bulk_labels']
    """
    old = Store(adata).get_ensemble(slots.check_key(key_added))
    transaction = Transaction(adata, copy=copy)
    ownership.check_runs_replaceable(old, transaction, imported=labels)
    matrix, names = imported.build_label_matrix(old.adata, labels)
    table = pd.DataFrame({"name": names}).rename(index=str)
    stored = replacement.store_runs(old, transaction, matrix, None, {"runs": table})
    stored.save(transaction)
    if n_missing := np.count_nonzero(~stored.runs.observed):
        log.warning(f"{n_missing:,} of the {adata.n_obs:,} cells are in no run")
    log.info(
        f"imported {len(names)} runs: {checks.format_values(names)}",
        deep=f"added `.obsm['{key_added}_runs']`",
    )
    return transaction.commit()
