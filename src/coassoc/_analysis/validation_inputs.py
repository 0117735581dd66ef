"""The matrix on which boundaries are validated: that of the user's PCA, or else the variable genes."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._adata import arrays, gene_samples, gene_values
from .._base.errors import CoassocError, InputError
from .._genes import held_out
from .._protocol import pca_inputs
from .._protocol.request import Request
from .._runs.neighbors import Space
from .._runs.pca import Expression
from .._runs.protocol import Protocol
from .gene_space import N_PCS, N_VARIABLE_GENES, center_batches, choose_layout
from .genes import GroupExpression

if TYPE_CHECKING:
    from .analysis import Analysis

MAX_CELLS = 15_000


class ValidationInput(NamedTuple):
    data: held_out.HeldOutData
    description: dict[str, Any]  # for the record


def _read_pca_matrix(analysis: Analysis, cells: np.ndarray) -> tuple[Expression, str] | None:
    """The input of the user's PCA and its slot; None unless a new PCA of it reproduces the embedding."""
    adata, embedding = analysis.adata, analysis.embedding
    if not embedding or embedding.use_rep == "X":
        return None
    protocol = Protocol(["features"], 0, [], [], "rebuild", use_rep=embedding.use_rep, n_pcs=embedding.n_pcs)
    try:
        protocol = pca_inputs.resolve_pca_inputs(adata, Request(), protocol)
        slot, stored = arrays.locate_expression(adata, protocol.layer, protocol.obsm)
    except CoassocError:
        return None
    matrix = gene_samples.read_rows(
        stored, cells, np.array(protocol.genes) if protocol.genes else None, restores_zeros=True
    )[0]
    if matrix.shape[1] < held_out.MIN_FEATURES or not np.isfinite(matrix.data).all():
        return None
    expression = Expression(choose_layout(matrix), protocol.n_pcs, is_isolated=True)
    original = Space(arrays.read_embedding(adata, protocol.use_rep, protocol.n_pcs)[cells], embedding.metric)
    overlap = pca_inputs.measure_refit_overlap(
        original, expression, held_out.N_NEIGHBORS, analysis.store.workers.local
    )
    expression.n_pcs = min(N_PCS, protocol.n_pcs)  # half of the genes support fewer components
    return (expression, slot) if overlap >= pca_inputs.MIN_OVERLAP else None


def _read_variable_genes(genes: GroupExpression, batch: np.ndarray) -> Expression:
    assert genes.sample is not None
    matrix = genes.sample.matrix[:, genes.select_variable_genes(N_VARIABLE_GENES)]
    if matrix.shape[1] < held_out.MIN_FEATURES:
        raise InputError(
            f"Validation holds out half of the features, and needs {held_out.MIN_FEATURES} or more that vary "
            f"and have no missing values. There are {matrix.shape[1]}, so each half would lack markers of "
            "its own. Rely on `co.get.cluster_stability` instead."
        )
    values = center_batches(matrix, batch)
    return Expression(values, min(N_PCS, matrix.shape[1] // 2), is_isolated=True)


def read_validation_input(analysis: Analysis, layer: str | None, use_raw: bool | None) -> ValidationInput:
    features = gene_values.select_features(analysis.store.source, layer, use_raw)
    genes = GroupExpression(analysis.store, analysis.grouping.codes, features, MAX_CELLS, MAX_CELLS)
    batch = np.zeros(len(genes.cells), np.int64)
    batch_key = ""
    if refitted := layer is None and use_raw is None and _read_pca_matrix(analysis, genes.cells):
        expression, slot = refitted
    elif features:
        for covariate in analysis.evidence.batches[:1]:
            batch_key = covariate.name
            batch = pd.factorize(genes.read_covariate(batch_key, "batch").values, use_na_sentinel=False)[0]
        expression, slot = _read_variable_genes(genes, batch), features.description
    else:
        raise InputError(
            "Validation holds out genes, and `adata` has no expression matrix. Add `X`, `raw` or a layer."
        )
    data = held_out.HeldOutData(expression, genes.codes, genes.compute_log_depth(), batch)
    n_cells, n_features = expression.matrix.shape
    description = {
        "matrix": slot,
        "is_refitted": bool(refitted),
        "batch_key": batch_key,
        "n_cells": n_cells,
        "n_features": n_features,
        "n_pcs": expression.n_pcs,
    }
    return ValidationInput(data, description)
