"""Select the matrix and genes for the per-run PCA."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from .._adata import arrays, scanpy_params
from .._base import log
from .._base.errors import InputError
from .._base.workers import Workers
from .._runs.neighbors import Space
from .._runs.pca import Expression
from .._runs.protocol import Protocol
from . import graph_checks
from .request import Request

MIN_OVERLAP = 0.7  # neighbour overlap between the stored embedding and a recomputed PCA
REMEDY = 'Use `perturb="dimensions"`, which resamples the columns of the embedding.'


def resolve_pca_inputs(adata: AnnData, request: Request, protocol: Protocol) -> Protocol:
    recorded = scanpy_params.read_pca_params(adata, protocol.use_rep)
    n_pcs = arrays.read_embedding(adata, protocol.use_rep, protocol.n_pcs).shape[1]
    protocol = replace(protocol, n_pcs=n_pcs, zero_center=recorded.get("zero_center") is not False)
    if recorded.get("obsm") and request.layer is None and request.mask_var is None:
        return replace(protocol, obsm=str(recorded["obsm"]))
    layer = str(recorded.get("layer") or "") if request.layer is None else request.layer
    if not (layer or arrays.has_expression(adata)):
        raise InputError(f"A PCA in each run needs an expression matrix, and there is none. {REMEDY}")
    mask = request.mask_var
    if mask is None:
        mask = recorded.get("mask_var", "highly_variable")
        mask = None if isinstance(mask, str) and mask not in adata.var.columns else mask
    name = mask if isinstance(mask, str) else ""
    mask = np.ones(adata.n_vars, bool) if mask is None else mask
    mask = np.asarray(arrays.read_column(adata, name, "mask_var", "var") if name else mask)
    if mask.dtype != bool or mask.shape != (adata.n_vars,) or mask.sum() < 2:
        raise InputError(
            f"`mask_var` must be True or False for each of the {adata.n_vars:,} genes, and keep two or more."
        )
    genes = [] if mask.all() else np.flatnonzero(mask).tolist()
    return replace(protocol, layer=layer, mask_var=name, genes=genes)


def measure_refit_overlap(
    original: Space, expression: Expression, n_neighbors: int, workers: Workers
) -> float:
    refitted = Space(expression.compute_pca(*map(np.arange, expression.matrix.shape)), original.metric)
    return graph_checks.measure_neighbor_overlap(
        original, refitted, min(n_neighbors, len(original)) - 1, workers
    )


def check_neighbor_overlap(
    adata: AnnData, request: Request, protocol: Protocol, expression: Expression, workers: Workers
) -> bool:
    """Whether a new PCA reproduces the embedding. If not, raise unless `request.layer` is set."""
    original = Space(arrays.read_embedding(adata, protocol.use_rep, protocol.n_pcs), protocol.metric)
    overlap = measure_refit_overlap(original, expression, protocol.n_neighbors[0], workers)
    if overlap >= MIN_OVERLAP:
        return True
    message = (
        f"A PCA of the genes in use shares only {overlap:.0%} of its neighbours with "
        f"`obsm[{protocol.use_rep!r}]`, so a PCA in each run would discard an integration or other "
        f"processing. {REMEDY} Or name the matrix and genes of your PCA with `layer=` and `mask_var=`."
    )
    if request.layer is None:
        raise InputError(message)
    log.warning(message)
    return False
