"""Select the graph mode: the stored graph, induced subgraphs, or graphs rebuilt from an embedding."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from anndata import AnnData

from .._adata import arrays, scanpy_params
from .._adata.scanpy_params import GraphRecord
from .._base import checks
from .._base.errors import InputError
from .._base.workers import Workers
from .._runs import graphs
from .._runs.neighbors import METRICS, Space
from .._runs.protocol import Protocol
from . import graph_checks
from .candidates import list_embeddings
from .request import Request


def resolve_graph(adata: AnnData, request: Request, protocol: Protocol, workers: Workers) -> Protocol:
    """Complete the protocol with its graph, embedding, metric and k."""
    if protocol.n_neighbors:  # no stored graph reproduces the clustering, but one of an embedding does
        n_neighbors = request.check_n_neighbors() or protocol.n_neighbors
        metric = request.metric or "euclidean"
        layer = _resolve_layer(request, {}) if protocol.use_rep == "X" else ""
        return replace(protocol, graph="rebuild", n_neighbors=n_neighbors, metric=metric, layer=layer)

    key = request.neighbors_key or protocol.neighbors_key or scanpy_params.find_default_graph(adata)
    record = scanpy_params.get_graph_record(adata, key) if key else None
    if request.graph == "induced":
        _require_no_new_graphs(request, protocol, record)
    protocol = _apply_settings(adata, request, replace(protocol, neighbors_key=key), record, workers)

    if record and request.graph != "rebuild" and not request.graph_options and protocol.perturb == ["seed"]:
        return replace(protocol, graph="stored")
    if request.graph == "induced":
        return replace(protocol, graph="induced")
    if record and request.graph == "auto" and request.use_rep is None:
        protocol, reason = _match_embedding(
            adata, record, protocol, workers, keep_embedding=request.n_pcs is not None
        )
        if reason and (request.graph_options or protocol.changes_embedding):
            raise InputError(
                f"These runs would build graphs from an embedding, but the stored graph {key!r} "
                f"is not its plain neighbour graph: {reason}. "
                'Run `sc.pp.neighbors` again, use `perturb="cells"` without further graph options, '
                'or pass `graph="rebuild"` to set the stored graph aside.'
            )
        if reason:
            return replace(protocol, graph="induced", graph_reason=reason)

    if not protocol.use_rep:
        raise InputError(
            "There is no embedding to build graphs from. "
            f"First run {', '.join(_list_missing_steps(adata))}; or name one with `use_rep=`."
        )
    checks.check_choice("metric", protocol.metric, METRICS)
    recorded = record.params if record else {}
    recorded_k = checks.check_integer("n_neighbors", int(recorded.get("n_neighbors", 15)), 2, 1000)
    return replace(protocol, graph="rebuild", n_neighbors=request.check_n_neighbors() or [recorded_k])


def _require_no_new_graphs(request: Request, protocol: Protocol, record: GraphRecord | None) -> None:
    if request.graph_options:
        cause = f"`{request.graph_options[0]}`"
    elif record is None:
        cause = "Having no graph"
    elif protocol.changes_embedding:
        cause = "A new embedding in each run"
    else:
        return
    raise InputError(f'{cause} means building graphs, which `graph="induced"` rules out.')


def _list_missing_steps(adata: AnnData) -> list[str]:
    """List the remaining steps of scanpy's standard workflow."""
    steps = []
    if "log1p" not in adata.uns:
        steps.append("sc.pp.normalize_total and sc.pp.log1p (on raw counts)")
    if "highly_variable" not in adata.var.columns:
        steps.append("sc.pp.highly_variable_genes")
    return [*steps, "sc.pp.pca", "sc.pp.neighbors", "sc.tl.leiden"]


def _apply_settings(
    adata: AnnData, request: Request, protocol: Protocol, record: GraphRecord | None, workers: Workers
) -> Protocol:
    """Take each setting from `request`, or else from `record`, or else from scanpy's defaults."""
    recorded = record.params if record else {}
    recorded_method = record.method if record and record.method in graphs.METHODS else "umap"
    use_rep, n_pcs = _resolve_embedding(adata, request, record, workers)
    return replace(
        protocol,
        use_rep=use_rep,
        n_pcs=n_pcs,
        metric=request.metric or (record.metric if record else "euclidean"),
        method=request.graph_method or recorded_method,
        layer=_resolve_layer(request, recorded) if use_rep == "X" else "",
    )


def _resolve_layer(request: Request, recorded: dict[str, Any]) -> str:
    """Return the layer for a graph built directly on expression values."""
    return str(recorded.get("layer") or "") if request.layer is None else request.layer


def _find_closest_embedding(adata: AnnData, record: GraphRecord, workers: Workers) -> list[tuple[str, int]]:
    """For a graph with no recorded embedding, return the embedding with the highest edge overlap."""
    names = list_embeddings(adata)
    if len(names) < 2:
        return [(name, 0) for name in names]
    graph = arrays.read_graph(adata, record.connectivities)
    overlaps = {}
    for name in names:
        with suppress(ValueError, TypeError):  # skip invalid `obsm` entries
            overlaps[name] = graph_checks.measure_edge_overlap(
                Space(arrays.read_embedding(adata, name, 0)), graph, workers
            )
    return [(max(overlaps, key=overlaps.__getitem__), 0)] if overlaps else []


def _resolve_embedding(
    adata: AnnData, request: Request, record: GraphRecord | None, workers: Workers
) -> tuple[str, int]:
    """Return `use_rep` and `n_pcs` from `request`, or else from `record`."""
    candidates = scanpy_params.guess_embeddings(adata, record)
    if record and not record.identifies_embedding and request.use_rep is None:
        candidates = _find_closest_embedding(adata, record, workers)
    if request.use_rep is None and request.n_pcs is None:
        return candidates[0] if candidates else ("", 0)
    reduced = next((name for name, _ in candidates if name != "X"), "X_pca")
    use_rep = request.use_rep or ("X" if request.n_pcs == 0 else reduced)
    return use_rep, 0 if use_rep == "X" else int(request.n_pcs or 0)


def _match_embedding(
    adata: AnnData, record: GraphRecord, protocol: Protocol, workers: Workers, *, keep_embedding: bool
) -> tuple[Protocol, str]:
    """Find the embedding whose neighbour graph is the stored one, or return the mismatch reason."""
    recorded = record.params
    metric = record.metric
    if record.is_batch_balanced:
        return protocol, "it was made by BBKNN"
    if record.is_joint:
        return protocol, "it joins several modalities"
    if not record.distances or "n_neighbors" not in recorded or record.method not in graphs.METHODS:
        return protocol, "it has no record of `sc.pp.neighbors`"
    if recorded.get("metric_kwds") or metric not in METRICS:
        return protocol, "its metric cannot be repeated"
    weights = arrays.read_graph(adata, record.connectivities)
    distances = arrays.read_distances(adata, record.distances)
    k = int(recorded["n_neighbors"]) - 1
    reasons = []
    for use_rep, n_pcs in scanpy_params.guess_embeddings(adata, record):
        space = Space(arrays.read_embedding(adata, use_rep, n_pcs, protocol.layer), metric)
        reason = graph_checks.explain_mismatch(space, distances, weights, k, record.method, workers)
        if reason is not None:
            reasons.append(reason)
        elif keep_embedding:
            return protocol, ""
        else:
            return replace(protocol, use_rep=use_rep, n_pcs=n_pcs), ""
    return protocol, reasons[0] if reasons else "the embedding that it was built from is gone"
