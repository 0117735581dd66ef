"""Candidate source graphs of a labelling: stored graphs, and graphs built from each embedding."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
from anndata import AnnData

from .._adata import arrays, scanpy_params
from .._base.workers import Workers
from .._runs import graphs
from .._runs.neighbors import Neighbors, Space
from .._runs.protocol import Protocol
from .._storage import slots
from . import misfit
from .fitting import Candidate
from .request import Request

TRIAL_N_PCS = (40, 30, 20, 15, 10)
TRIAL_GRAPHS = (("umap", 15), ("umap", 10), ("umap", 30))
MAX_SMALL_CELLS = 30_000  # above this, a neighbour search costs over a tenth of 100 runs
SEURAT_GRAPH = ("snn", 20)
MAX_DIMENSIONS = 1_500  # wider embeddings are tried only if `use_rep` names them
_LAYOUT = re.compile(r"umap|t-?sne|draw_graph|(^|:)graph_|spatial|_fa$|_fle$|phate", re.IGNORECASE)


def list_unrecorded_graphs(adata: AnnData) -> list[str]:
    """List the possible graphs in `obsp` that have no record, excluding distances and all-pairs C."""
    excluded = set(scanpy_params.list_graph_slots(adata))
    for key in slots.list_ensembles(adata):
        excluded |= {*slots.get_pair_keys(key)["all"], slots.get_pair_keys(key)["neighbors"][1]}
    names = [name for name in adata.obsp if name not in excluded and not name.endswith("distances")]
    return [name for name in names if not isinstance(adata.obsp[name], np.ndarray)]


def list_embeddings(adata: AnnData) -> list[str]:
    """List the possible clustering inputs, excluding layouts such as UMAP and stored runs."""
    names = [
        name
        for name, values in adata.obsm.items()
        if len(values.shape) == 2 and 1 < values.shape[1] <= MAX_DIMENSIONS
        if not (_LAYOUT.search(name) or name.endswith((slots.get_runs_key(""), slots.get_checksums_key(""))))
    ]
    return list(dict.fromkeys([name for name, _ in scanpy_params.guess_embeddings(adata, None)] + names))


class Candidates:
    """`cells` masks the clustered cells, or is None for all. `request` restricts the candidates."""

    def __init__(
        self,
        adata: AnnData,
        request: Request,
        protocol: Protocol,
        codes: np.ndarray,
        cells: np.ndarray | None,
        workers: Workers,
    ) -> None:
        self.adata = adata
        self.request = request
        self.protocol = protocol
        self.codes = codes
        self.cells = cells
        self.workers = workers

    def _create_candidate(self, graph: graphs.Graph, protocol: Protocol) -> Candidate:
        if self.cells is None:
            return Candidate(protocol, graph, self.codes)
        return Candidate(
            protocol, graphs.induce_subgraph(graph, np.flatnonzero(self.cells)), self.codes[self.cells]
        )

    def _vary_weights(self, default: Candidate) -> list[Candidate]:
        weights = default.graph.weights
        if self.request.use_weights is not None or (weights == weights[:1]).all():
            return [default]
        protocol = replace(default.protocol, use_weights=not default.protocol.use_weights)
        return [default, Candidate(protocol, default.graph, default.codes, is_unusual=True)]

    def list_stored(self) -> list[Candidate]:
        if self.request.neighbors_key is not None:
            return self._load_stored(self.request.neighbors_key)
        recorded = scanpy_params.list_graph_keys(self.adata)
        candidates = [candidate for key in recorded for candidate in self._load_stored(key)]
        for key in list_unrecorded_graphs(self.adata):
            with suppress(ValueError, TypeError):  # skip invalid `obsp` entries
                candidates += self._load_stored(key)
        return candidates

    def _load_stored(self, key: str) -> list[Candidate]:
        matrix = arrays.read_graph(self.adata, scanpy_params.get_graph_record(self.adata, key).connectivities)
        protocol = replace(self.protocol, neighbors_key=key)
        return self._vary_weights(self._create_candidate(graphs.build_from_matrix(matrix), protocol))

    def _load_space(self, use_rep: str, n_pcs: int) -> Space:
        return Space(
            arrays.read_embedding(self.adata, use_rep, n_pcs, self.request.layer or ""),
            self.request.metric or "euclidean",
        )

    def _rank_embeddings(self) -> list[tuple[str, int]]:
        """Return (`use_rep`, `n_pcs`) pairs in ascending order of the labelling's misfit."""
        request = self.request
        widths = {}
        for name in [request.use_rep] if request.use_rep else list_embeddings(self.adata):
            with suppress(ValueError, TypeError):  # skip invalid `obsm` entries
                widths[name] = self._load_space(name, request.n_pcs or 0).embedding.shape[1]
        options = [(name, 0 if name == "X" else request.n_pcs or 0) for name in widths]
        if request.n_pcs is None:
            options += [(name, n) for n in TRIAL_N_PCS for name in widths if n < widths[name] and name != "X"]
        if len(options) < 2:
            return options
        probes = misfit.select_border_cells(self._load_space(*options[0]), self.codes, self.workers)
        return sorted(
            options,
            key=lambda rep: misfit.measure_in_space(self._load_space(*rep), self.codes, probes, self.workers),
        )

    def build_graphs(self, *, is_seurat: bool) -> list[Candidate]:
        request = self.request
        settings = [SEURAT_GRAPH, TRIAL_GRAPHS[0]] if is_seurat else list(TRIAL_GRAPHS)
        k_values = request.check_n_neighbors()
        settings = [
            (request.graph_method or method, k_values[0] if k_values else k) for method, k in settings
        ]
        embeddings = self._rank_embeddings()[: 3 if len(self.codes) <= MAX_SMALL_CELLS else 2]
        max_k = max(k for _, k in settings) - 1
        knn = {
            embedding: self._load_space(*embedding).search(max_k, self.workers) for embedding in embeddings
        }

        def build_candidate(embedding: tuple[str, int], method: str, k: int) -> Candidate:
            nearest = Neighbors(*(np.ascontiguousarray(values[:, : k - 1]) for values in knn[embedding]))
            use_rep, n_pcs = embedding
            protocol = replace(self.protocol, use_rep=use_rep, n_pcs=n_pcs, n_neighbors=[k], method=method)
            return self._create_candidate(graphs.build_from_neighbors(nearest, method), protocol)

        # The embedding dominates the fit, so k and the weights are varied only for the best one.
        candidates = [build_candidate(embedding, *settings[0]) for embedding in embeddings]
        if not candidates:
            return []
        best = min(candidates, key=lambda candidate: candidate.min_misfit)
        others = [
            build_candidate((best.protocol.use_rep, best.protocol.n_pcs), *setting)
            for setting in settings[1:]
            if setting != settings[0]
        ]
        others = [replace(candidate, is_unusual=True) for candidate in others]
        return [*candidates, *others, *self._vary_weights(best)[1:]]
