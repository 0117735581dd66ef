"""A single run: draw its cells and columns, build their graph, and cluster it."""

import zlib

import numpy as np

from .._base.workers import Workers
from . import clustering, graphs, neighbors
from .graphs import AnyGraph
from .job import Job
from .neighbors import Space
from .protocol import Protocol
from .sampling import Sampler


def draw_cells(job: Job, run: int) -> np.ndarray:
    if "cells" not in job.protocol.perturb:
        return np.arange(job.source.n_cells)
    drawn = job.sampler.draw(job.protocol.create_generator(run, "cells"))
    return np.flatnonzero(drawn if job.order is None else drawn[job.order])


def sample_graph(job: Job, run: int) -> tuple[np.ndarray, AnyGraph, int]:
    """The cells that a run clusters, their graph, and a checksum of what it drew."""
    protocol = job.protocol
    cells = draw_cells(job, run)
    graph, checksum = _build_graph(job, run, cells)
    if job.source.clustered is not None:  # as in scanpy, the graph is built on all cells and then subset
        retained_index = np.flatnonzero(job.source.clustered[cells])
        cells = cells[retained_index]
        graph = graphs.induce_subgraph(graph, retained_index)
    if job.order is not None:
        cells = job.order[cells]
    if protocol.perturb == ["seed"]:
        checksum = 0
    return cells, graph, checksum


def cluster_once(job: Job, run: int) -> tuple[np.ndarray, int]:
    """The labels of one run at each resolution, and a checksum of what it drew."""
    protocol = job.protocol
    k = protocol.get_n_neighbors(run)
    if k in job.clusterers:
        cells, cluster = job.clusterers[k]
        checksum = 0
    else:
        cells, graph, checksum = sample_graph(job, run)
        cluster = clustering.build_clusterer(graph, protocol, job.source.function)
        if protocol.perturb == ["seed"]:
            job.clusterers[k] = cells, cluster
    resolutions = job.sweep or [protocol.get_resolution(run)]
    labels = np.full((len(resolutions), job.source.n_cells), -1, np.int16)
    if not len(cells):
        return labels, checksum
    for row, resolution in zip(labels, resolutions, strict=True):
        row[cells] = clustering.compact_labels(cluster(resolution, protocol.get_seed(run)))
    return labels, checksum


def draw_columns(protocol: Protocol, run: int, perturbation: str, size: int) -> np.ndarray:
    fraction = protocol.feature_fraction if perturbation in protocol.perturb else 1.0
    return np.flatnonzero(Sampler(size, fraction).draw(protocol.create_generator(run, perturbation)))


def build_run_space(job: Job, run: int, cells: np.ndarray) -> tuple[Space, int]:
    """The embedding of a run that draws columns or refits the PCA, and a checksum of what it drew."""
    protocol, source = job.protocol, job.source
    checksum = zlib.crc32(cells.data)

    def draw_and_record(perturbation: str, size: int) -> np.ndarray:
        nonlocal checksum
        drawn = draw_columns(protocol, run, perturbation, size)
        checksum = zlib.crc32(drawn.data, checksum)
        return drawn

    if source.expression is not None:
        points = source.expression.compute_pca(
            cells, draw_and_record("features", source.expression.matrix.shape[1])
        )
        columns = draw_and_record("dimensions", points.shape[1])
    elif source.space is not None:
        embedding = source.space.embedding
        points = embedding if len(cells) == len(embedding) else embedding[cells]
        features = draw_and_record("features", points.shape[1])
        columns = features[draw_and_record("dimensions", len(features))]
    return Space(points.take(columns, axis=1), protocol.metric), checksum


def _build_graph(job: Job, run: int, cells: np.ndarray) -> tuple[AnyGraph, int]:
    protocol, source = job.protocol, job.source
    checksum = zlib.crc32(cells.data)
    if protocol.graph == "stored":
        return source.adjacency, checksum
    if protocol.graph == "induced":
        return graphs.induce_subgraph(source.adjacency, cells), checksum
    k = protocol.get_n_neighbors(run)
    if k > len(cells):
        k = 1 + len(cells) // 2  # scanpy's rule for very few cells
    k -= 1  # scanpy counts the cell itself
    if source.space is not None and not protocol.changes_embedding:
        nearest = neighbors.search_subsample(source.space, job.knn, cells, k)
    else:
        space, checksum = build_run_space(job, run, cells)
        nearest = space.search(k, Workers(), bound_scale=job.bound_scale)
    return graphs.build_from_neighbors(nearest, protocol.method), checksum
