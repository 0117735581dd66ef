"""Execute the runs of a protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor

from .._base.errors import InputError
from .._base.limits import MAX_EDGES, require_label_memory, require_memory
from .._base.types import Sparse
from .._base.workers import Workers
from . import graphs, neighbors, one_run
from .job import Job, Source
from .neighbors import Neighbors
from .protocol import Protocol

BYTES_PER_EDGE = 14  # of a graph and the levels that Leiden builds on it
MAX_RUN_EXACT_CELLS = 8_192  # a per-run embedding is searched exactly up to the same size as in scanpy
N_RUN_CANDIDATES = 2_000
MIN_PROCESS_LABELS = 100_000  # for fewer, starting the processes takes longer than the runs


class Runs(NamedTuple):
    labels: np.ndarray  # cells x runs, int16, -1 where the cell is absent from the run
    table: pd.DataFrame


def execute_runs(
    protocol: Protocol, source: Source, runs: range, workers: Workers, sweep: list[float] | None = None
) -> list[Runs]:
    """One ensemble; or, with `sweep`, one for each resolution in it, all from the same graphs."""
    n_ensembles = len(sweep) if sweep else 1
    require_label_memory(source.n_cells, len(runs) * n_ensembles)
    job = prepare_job(protocol, source, sweep, workers)
    by_run = [np.empty((len(runs), source.n_cells), np.int16) for _ in range(n_ensembles)]
    checksums = []
    with _select_workers(job, workers, source.n_cells * len(runs) * n_ensembles) as selected:
        for position, (labels, checksum) in enumerate(selected.map(one_run.cluster_once, job, runs, "runs")):
            for rows, row in zip(by_run, labels, strict=True):
                rows[position] = row
            checksums.append(checksum)
    results = []
    for index in range(n_ensembles):
        rows = by_run.pop(0)
        table = pd.DataFrame(
            {
                "seed": [protocol.get_seed(run) for run in runs],
                "resolution": [sweep[index] if sweep else protocol.get_resolution(run) for run in runs],
                "n_neighbors": [protocol.get_n_neighbors(run) for run in runs],
                "draw": checksums,
            },
            index=runs,
        )
        results.append(Runs(np.ascontiguousarray(rows.T), table))
    return results


def _require_graph_memory(protocol: Protocol, source: Source, workers: Workers) -> None:
    if protocol.graph == "rebuild":
        edges_per_neighbor = 6 if protocol.method == "snn" else 2
        n_edges = edges_per_neighbor * source.n_cells * min(max(protocol.n_neighbors), source.n_cells)
    else:
        n_edges = cast(Sparse, source.adjacency).nnz
    if n_edges >= MAX_EDGES:
        raise InputError(
            f"The graph could have {n_edges:,} edges; the limit is {MAX_EDGES:,}. Use fewer neighbours."
        )
    n_graphs = 1 + (workers.n_jobs if workers.executor is None else 0)
    require_memory(
        BYTES_PER_EDGE * n_edges * n_graphs, f"Clustering on {workers.n_jobs} threads", "Lower `n_jobs`."
    )


@contextmanager
def _select_workers(job: Job, workers: Workers, n_labels: int) -> Iterator[Workers]:
    """Threads suit only the native flavor. igraph and leidenalg hold the GIL, so they get processes."""
    is_small = workers.n_jobs == 1 or n_labels < MIN_PROCESS_LABELS
    if workers.executor is not None or job.protocol.flavor == "native":
        yield workers
    elif is_small or job.source.function is not None:  # the user's function may not be thread-safe
        yield replace(workers, n_jobs=1)
    else:
        # loky needs no `__main__` guard. Its reusable pool is joblib's too, and would break `Parallel`.
        pool = ProcessPoolExecutor(workers.n_jobs)
        try:
            yield replace(workers, executor=pool)
        finally:
            pool.shutdown(kill_workers=True)


def prepare_job(protocol: Protocol, source: Source, sweep: list[float] | None, workers: Workers) -> Job:
    _require_graph_memory(protocol, source, workers)
    knn = None
    is_native = protocol.flavor == "native"
    if protocol.graph != "rebuild":
        adjacency = graphs.build_from_matrix(source.adjacency) if is_native else source.adjacency
        source = replace(source, adjacency=adjacency, space=None)
    elif protocol.uses_expression:
        source = replace(source, adjacency=None, space=None)
    else:
        source = replace(source, adjacency=None)
        depth = neighbors.choose_search_depth(
            max(protocol.n_neighbors) - 1, protocol.cell_fraction, source.n_cells
        )
        if source.space is not None and depth is not None and not protocol.changes_embedding:
            knn = source.space.search(depth, workers)
    job = Job(protocol, source, source.create_sampler(protocol), sweep, knn)
    if protocol.changes_embedding and len(cells := one_run.draw_cells(job, 0)) > MAX_RUN_EXACT_CELLS:
        job.bound_scale = one_run.build_run_space(job, 0, cells)[0].calibrate_bound_scale(
            max(protocol.n_neighbors) - 1, N_RUN_CANDIDATES, workers
        )
    return _renumber_cells(job, workers) if is_native and source.n_cells > graphs.MAX_CACHED_CELLS else job


def _renumber_cells(job: Job, workers: Workers) -> Job:
    """Neighbours that lie close in memory make Leiden up to twice as fast."""
    source, knn = job.source, job.knn
    if knn is not None and source.space is not None:
        nearest = Neighbors(*(np.ascontiguousarray(values[:, :8]) for values in knn))
        order = graphs.order_by_locality(graphs.build_from_neighbors(nearest, "umap"))
        knn = Neighbors(np.argsort(order).astype(np.uint32)[knn.indices[order]], knn.distances[order])
        source = replace(source, space=source.space.subset(order))
    elif source.space is not None and job.protocol.changes_embedding:
        order = graphs.order_by_locality(graphs.build_from_neighbors(source.space.search(8, workers), "umap"))
        source = replace(source, space=source.space.subset(order))
    elif source.adjacency is not None:
        order = graphs.order_by_locality(source.adjacency)
        source = replace(source, adjacency=graphs.induce_subgraph(source.adjacency, order))
    else:
        return job
    source = replace(source, clustered=None if source.clustered is None else source.clustered[order])
    return replace(job, source=source, knn=knn, order=order)
