"""The embedding and graph in which groups are compared."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._adata import arrays, scanpy_params
from .._base.workers import serial_blas
from .._runs.neighbors import Space
from .._stability.boundaries import Points, reduce_dimensions
from .._storage.checksums import hash_rows
from .._storage.store import Store, StoredEnsemble


def prepare_points(values: np.ndarray, metric: str) -> Points:
    order = np.argsort(pd.util.hash_array(hash_rows(values)))
    with serial_blas:
        return reduce_dimensions(Points(Space(values, metric).points, order))


class Embedding(NamedTuple):
    use_rep: str
    n_pcs: int
    metric: str
    layer: str = ""

    def load_points(self, store: Store) -> Points:
        if self not in store.points:
            values = arrays.read_embedding(store.adata, self.use_rep, self.n_pcs, self.layer)
            store.points[self] = prepare_points(values, self.metric)
        return store.points[self]


def choose_graph(
    stored: StoredEnsemble, neighbors_key: str | None = None
) -> scanpy_params.GraphRecord | None:
    """The named graph; by default that of the runs, or else the usual one."""
    if neighbors_key is not None:
        return scanpy_params.get_graph_record(stored.adata, neighbors_key)
    for key in (stored.protocol.neighbors_key if stored.protocol else "", "neighbors"):
        if scanpy_params.has_graph(stored.adata, key):
            return scanpy_params.get_graph_record(stored.adata, key)
    return None


def choose_embedding(stored: StoredEnsemble, use_rep: str = "", n_pcs: int = 0) -> Embedding | None:
    """The named embedding; by default that of the runs if it is still there, or else that of the graph."""
    adata, protocol = stored.adata, stored.protocol
    if use_rep:
        return Embedding(use_rep, n_pcs, "euclidean")
    if protocol:
        has_matrix = protocol.layer in adata.layers if protocol.layer else arrays.has_expression(adata)
        if protocol.use_rep in adata.obsm or (protocol.use_rep == "X" and has_matrix):
            return Embedding(protocol.use_rep, n_pcs or protocol.n_pcs, protocol.metric, protocol.layer)
    graph = choose_graph(stored)
    candidates = scanpy_params.guess_embeddings(adata, graph) + scanpy_params.guess_embeddings(adata, None)
    if not candidates:
        return None
    layer = str(graph.params.get("layer") or "") if graph else ""
    return Embedding(
        candidates[0][0], n_pcs or candidates[0][1], graph.metric if graph else "euclidean", layer
    )
