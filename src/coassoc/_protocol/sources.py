"""Load the input data of a protocol."""

import numpy as np
from anndata import AnnData

from .._adata import arrays, designs, groups, scanpy_params
from .._base.errors import InputError
from .._base.types import ClusteringFunction
from .._base.workers import serial_blas
from .._runs.job import Source
from .._runs.neighbors import Space
from .._runs.pca import Expression
from .._runs.protocol import Protocol
from .._storage.checksums import hash_rows


def _read_design_codes(adata: AnnData, option: str, name: str) -> np.ndarray | None:
    if not name:
        return None
    codes = designs.read_complete_column(adata, name, option, np.inf).codes
    if option == "unit" and codes.max() == 0:
        raise InputError(f"`unit`: `obs[{name!r}]` has a single value, so there is nothing to resample.")
    return codes


def get_restriction_mask(adata: AnnData, protocol: Protocol) -> np.ndarray | None:
    """A mask of the cells that `restrict_to` keeps, or None."""
    if not (protocol.restrict_to or protocol.restrict_categories):
        return None
    grouping = groups.read_grouping(adata, protocol.restrict_to, "restrict_to", limit=np.inf)
    return np.isin(grouping.codes, groups.select_codes(grouping, protocol.restrict_categories, "restrict_to"))


def load_source(adata: AnnData, protocol: Protocol, function: ClusteringFunction | None) -> Source:
    """Read only the elements that `protocol` requires."""
    strata = _read_design_codes(adata, "stratify", protocol.stratify)
    units = _read_design_codes(adata, "unit", protocol.unit)
    source = Source(adata.n_obs, strata=strata, units=units, function=function)
    source.clustered = get_restriction_mask(adata, protocol)
    if protocol.graph != "rebuild":
        slot = scanpy_params.get_graph_record(adata, protocol.neighbors_key).connectivities
        data = source.adjacency = arrays.read_graph(adata, slot)
    elif protocol.uses_expression:
        data = arrays.read_expression(adata, protocol.layer, protocol.genes, protocol.obsm)
        with serial_blas:
            source.expression = Expression(data, protocol.n_pcs, zero_center=protocol.zero_center)
    else:
        data = arrays.read_embedding(adata, protocol.use_rep, protocol.n_pcs, protocol.layer)
        source.space = Space(data, protocol.metric)
    source.digest = arrays.compute_digest(data, strata, units, source.clustered)
    return source


def compute_data_digest(adata: AnnData, protocol: Protocol) -> str:
    """Equal for ensembles of the same cells, graph and embedding, regardless of order and `perturb`."""
    parts: list[object] = [protocol.use_rep, protocol.metric, protocol.restrict_categories]
    if protocol.use_rep in adata.obsm:
        values = arrays.to_dense(arrays.load_array(adata.obsm[protocol.use_rep]))
        parts.append(hash_rows(values[:, : protocol.n_pcs or None]).sum())
    if protocol.neighbors_key and scanpy_params.has_graph(adata, protocol.neighbors_key):
        weights = arrays.read_graph(
            adata, scanpy_params.get_graph_record(adata, protocol.neighbors_key).connectivities
        ).data
        parts.append(weights.astype(np.float32, copy=False).view(np.uint32).sum(dtype=np.uint64))
    return arrays.compute_digest(*parts)
