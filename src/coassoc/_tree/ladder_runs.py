"""Cluster each subsample at a whole ladder of resolutions, for less than the cost of one plain run."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._base.workers import Workers
from .._kernels import leiden
from .._runs import clustering, execution, one_run
from .._runs.job import Job, Source
from .._runs.protocol import Protocol
from .ladder import STEP

LAG = 6  # a level joins the clusters of this many levels above it


def list_resolutions(n_cells: int) -> list[float]:
    """More cells can show both rarer types and larger lineages, so the ladder grows at both ends."""
    lowest = min(-2, np.log2(100 / n_cells))
    highest = np.clip(np.log2(n_cells / 500), 3, 6)
    steps = np.arange(round(lowest / STEP), round(highest / STEP) + 1)
    return [float(f"{resolution:.3g}") for resolution in 2.0 ** (STEP * steps)]


def convert_protocol(protocol: Protocol, source: Source) -> Protocol:
    """The protocol of a ladder on the same data and samples."""
    n_cells = source.n_cells if source.clustered is None else int(source.clustered.sum())
    return replace(protocol, resolution=list_resolutions(n_cells), is_ladder=True, n_iterations=1)


class LadderRuns(NamedTuple):
    microclusters: execution.Runs
    clusters: np.ndarray  # levels x the microclusters of all subsamples
    starts: np.ndarray


def _cluster_subsample(job: Job, run: int) -> tuple[np.ndarray, np.ndarray, int]:
    protocol = job.protocol
    cells, graph, draw = one_run.sample_graph(job, run)
    labels = np.full(job.source.n_cells, -1, np.int16)
    if not len(cells):
        return labels, np.zeros((len(protocol.resolution), 0), np.int16), draw
    cluster = clustering.build_clusterer(graph, replace(protocol, n_iterations=1))
    microclusters = labels[cells] = clustering.compact_labels(
        cluster(protocol.resolution[-1] * 2**STEP, protocol.get_seed(run))
    )
    graph = clustering.apply_weighting(graph, protocol)
    sizes, penalty = clustering.compute_node_sizes(graph, protocol)
    scales = penalty * np.array(protocol.resolution)
    levels = np.empty((len(scales), int(microclusters.max()) + 1), np.uint32)
    buffers = tuple(leiden.Level.empty(levels.shape[1], len(graph.indices)) for _ in range(4))
    scratch = leiden.Scratch.allocate(graph.n_nodes, np.random.SeedSequence([protocol.get_seed(run), 1]))
    level = leiden.Level(graph.indptr, graph.indices, graph.weights, sizes)
    leiden.cluster_microclusters(
        level, microclusters.astype(np.uint32), scales, LAG, levels, buffers, scratch
    )
    return labels, levels.astype(np.int16), draw


def execute_ladder(protocol: Protocol, source: Source, n_runs: int, workers: Workers) -> LadderRuns:
    job = execution.prepare_job(protocol, source, None, workers)
    by_run = np.empty((n_runs, source.n_cells), np.int16)
    levels = []
    draws = []
    for run, (labels, clusters, draw) in enumerate(
        workers.map(_cluster_subsample, job, range(n_runs), "subsamples")
    ):
        by_run[run] = labels
        levels.append(clusters)
        draws.append(draw)
    table = pd.DataFrame(
        {
            "seed": [protocol.get_seed(run) for run in range(n_runs)],
            "n_neighbors": [protocol.get_n_neighbors(run) for run in range(n_runs)],
            "draw": draws,
        }
    )
    starts = np.cumsum([0] + [clusters.shape[1] for clusters in levels])
    return LadderRuns(execution.Runs(np.ascontiguousarray(by_run.T), table), np.hstack(levels), starts)
