"""Resolve options and records into a protocol, and load its input data."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from .._adata import groups, scanpy_params
from .._base.errors import InputError
from .._base.workers import serial_blas
from .._runs import sampling
from .._runs.job import Source
from .._runs.protocol import Protocol
from .._storage import lineage
from .._storage.checksums import LIKE
from .._storage.store import Store, StoredEnsemble
from . import candidates, clusterings, graph_choice, inference, pca_inputs, sources
from .request import Request

type Purpose = Literal["runs", "sweep", "tree"]


class Plan(NamedTuple):
    protocol: Protocol
    source: Source
    fit: dict[str, Any]  # how well the protocol reproduces the clustering `protocol.like`
    data_digest: str


def _is_current(stored: StoredEnsemble, protocol: Protocol) -> bool:
    """Whether the runs still match the user's clustering, and their input data still exist."""
    adata = stored.adata
    has_same_data = sources.compute_data_digest(adata, protocol) == stored.record.get("data_digest")
    has_embedding = protocol.use_rep in adata.obsm and not stored.replaced_embedding
    if not (has_same_data or (protocol.graph == "rebuild" and has_embedding)):
        return False
    if not (name := lineage.find_repeated_column(stored)):
        return has_same_data and not clusterings.find_default(adata, restricted=False, strict=False)
    codes = groups.read_grouping(adata, name, limit=float("inf")).codes
    return bool(lineage.compare_partitions(codes, stored.checksums.get_entries(LIKE)))


def _find_template(store: Store, request: Request) -> StoredEnsemble | None:
    """Find the ensemble whose inputs a tree or sweep inherits, unless `request` specifies its own."""
    if request.use_rep is not None or request.neighbors_key is not None:
        return None
    for stored in store.ensembles:
        protocol = stored.protocol
        is_plain = protocol and not (stored.is_tree or stored.sweep_name or protocol.restrict_to)
        if protocol and is_plain and request.like in (None, protocol.like) and _is_current(stored, protocol):
            return stored
    return None


def inherit_data(request: Request, template: StoredEnsemble) -> Request:
    """Fill the unset options of `request` with the graph and embedding of `template`."""
    protocol = template.protocol
    assert protocol is not None
    options: dict[str, Any] = {
        "like": lineage.find_repeated_column(template) or None,
        "use_weights": protocol.use_weights,
    }
    if scanpy_params.has_graph(template.adata, protocol.neighbors_key):
        options["neighbors_key"] = protocol.neighbors_key
    can_use_graph = "neighbors_key" in options and (request.graph == "induced" or request.perturb == "seed")
    if protocol.graph == "rebuild" and not can_use_graph:
        names = ("use_rep", "n_pcs", "n_neighbors", "metric")
        options |= {name: getattr(protocol, name) for name in names} | {"graph_method": protocol.method}
        options["layer"] = protocol.layer if protocol.use_rep == "X" else None
    if (
        protocol.graph == "induced"
        and request.graph == "auto"
        and not (protocol.graph_reason or request.graph_options)
    ):
        request = replace(request, graph="induced")
    return replace(
        request, **{name: value for name, value in options.items() if getattr(request, name) is None}
    )


def _infer_tree_protocol(store: Store, request: Request, *, has_template: bool) -> Protocol:
    """A tree takes only the graph from a clustering, so an unambiguous graph needs no search."""
    adata = store.adata
    n_recorded = len(scanpy_params.list_graph_keys(adata))
    has_one_graph = n_recorded == 1 and not candidates.list_unrecorded_graphs(adata)
    is_named = request.use_rep is not None or request.neighbors_key is not None
    requested = request.build_protocol()
    if has_template or (request.like is None and (has_one_graph or is_named)):
        return replace(requested, like=request.like or "")
    protocol = inference.infer_protocol(adata, request, requested, store.workers, is_swept=True).protocol
    if request.like is None:  # a tree inherits a sub-clustering only from an explicit `like`
        return replace(
            protocol, restrict_to=requested.restrict_to, restrict_categories=requested.restrict_categories
        )
    return protocol


def plan_runs(store: Store, request: Request, purpose: Purpose = "runs") -> Plan:
    """Resolve the protocol and load its inputs. Sweeps and trees set their own resolutions."""
    adata, workers = store.adata, store.workers
    if adata.n_obs < 2:
        raise InputError("`adata` has a single cell, and clustering needs two or more. Check the subsetting.")
    template = None if purpose == "runs" else _find_template(store, request)
    has_same_data = not (request.restrict_to or request.n_pcs is not None or request.metric)
    request = inherit_data(request, template) if template else request
    with serial_blas:
        fit: dict[str, Any] = {}
        if purpose == "tree":
            protocol = _infer_tree_protocol(store, request, has_template=template is not None)
        else:
            protocol, fit = inference.infer_protocol(
                adata, request, request.build_protocol(), workers, is_swept=purpose == "sweep"
            )
        protocol = graph_choice.resolve_graph(adata, request, protocol, workers)
        if "cells" in protocol.perturb and not protocol.unit:
            protocol = replace(
                protocol, n_lots=sampling.count_sampling_blocks(adata.n_obs, protocol.cell_fraction)
            )
        if protocol.uses_expression:
            protocol = pca_inputs.resolve_pca_inputs(adata, request, protocol)
        elif (request.layer is not None and protocol.use_rep != "X") or request.mask_var is not None:
            raise InputError(
                '`layer` and `mask_var` need a PCA in each run: `perturb="features"` or `refit_pca=True`.'
            )
        function = request.algorithm if callable(request.algorithm) else None
        source = sources.load_source(adata, protocol, function)
        if source.expression is not None:
            is_same = pca_inputs.check_neighbor_overlap(adata, request, protocol, source.expression, workers)
            if fit and not is_same:  # forces the comparison in `protocol_check`
                fit |= {"origin": "options", "is_deliberate": True}
    if template and has_same_data:
        return Plan(protocol, source, fit, template.record.get("data_digest", ""))
    return Plan(protocol, source, fit, sources.compute_data_digest(adata, protocol))
