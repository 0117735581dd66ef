"""The parameters that scanpy records in `uns` for graphs and embeddings."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from .._base import checks
from .._base.errors import InputError, MissingInputError
from . import arrays

ALL_MODALITIES = "modalities"  # key of the joint embedding and the joint graph of a MuData
MAX_VARS_FOR_X = 50  # up to this `n_vars`, scanpy computes neighbours on `X`


def is_preview_preset() -> bool:
    """Whether scanpy is loaded and has its 2.0 preset. Avoids the import, which outlasts most jobs."""
    scanpy = sys.modules.get("scanpy")
    return scanpy is not None and scanpy.settings.preset is scanpy.Preset.ScanpyV2Preview


def read_params(adata: AnnData, name: str) -> dict[str, Any]:
    """`uns[name]["params"]`. Old files wrap each value in an array."""
    entry = adata.uns.get(name)
    recorded = entry.get("params") if isinstance(entry, Mapping) else None
    items = arrays.load_uns_entry(recorded).items() if isinstance(recorded, Mapping) else ()
    return {k: v.item() if isinstance(v, np.ndarray) and v.size == 1 else v for k, v in items}


class GraphRecord(NamedTuple):
    key: str
    connectivities: str
    distances: str  # empty if they are not stored
    params: dict[str, Any]

    @property
    def method(self) -> str:
        """rapids-singlecell computes UMAP's weights. SeuratDisk records the graph's name, such as "wsnn"."""
        method = str(self.params.get("method") or "umap")
        if method.endswith("snn"):
            return "snn"
        return "umap" if method == "rapids" else method

    @property
    def metric(self) -> str:
        """For precomputed distances scanpy records None."""
        return str(self.params.get("metric") or "euclidean")

    @property
    def is_from_seurat(self) -> bool:
        return self.method not in ("umap", "gauss", "jaccard")

    @property
    def is_batch_balanced(self) -> bool:
        """The package bbknn records the first key, and `sc.pp.bbknn` the second."""
        return "bbknn" in self.params or "neighbors_within_batch" in self.params

    @property
    def identifies_embedding(self) -> bool:
        """Whether the record follows scanpy's convention, where a missing `use_rep` means the PCA."""
        is_precomputed = self.params.get("metric", "") is None
        return "n_neighbors" in self.params and not (self.is_from_seurat or is_precomputed)

    @property
    def is_joint(self) -> bool:
        """muon records an embedding for each modality."""
        return isinstance(self.params.get("use_rep"), Mapping)


def _read_graph_record(adata: AnnData, key: str) -> GraphRecord | None:
    """None unless `uns[key]` describes a graph in `obsp`. Only "neighbors" may omit its keys."""
    entry = adata.uns.get(key, {})
    if not isinstance(entry, Mapping) or not (key == "neighbors" or "connectivities_key" in entry):
        return None
    weights = str(entry.get("connectivities_key", "connectivities"))
    distances = str(entry.get("distances_key", "distances" if key == "neighbors" else ""))
    record = GraphRecord(key, weights, distances if distances in adata.obsp else "", read_params(adata, key))
    if weights not in adata.obsp and record.is_from_seurat:  # SeuratDisk stores the graph as distances
        record = record._replace(connectivities=distances, distances="")
    return record if record.connectivities in adata.obsp else None


def _index_graphs(adata: AnnData) -> dict[str, GraphRecord]:
    """Map `obsp` keys to records. As in scanpy, a record with that key has priority, then "neighbors"."""
    keys = dict.fromkeys(["neighbors", *adata.uns] if "neighbors" in adata.uns else [*adata.uns, "neighbors"])
    records: dict[str, GraphRecord] = {}
    for record in filter(None, (_read_graph_record(adata, key) for key in keys)):
        if record.key == record.connectivities or record.connectivities not in records:
            records[record.connectivities] = record
    return records


def _find_graph_record(adata: AnnData, neighbors_key: str) -> GraphRecord | None:
    if neighbors_key in adata.uns and (record := _read_graph_record(adata, neighbors_key)):
        return record
    slot = "connectivities" if neighbors_key == "neighbors" else neighbors_key
    return _index_graphs(adata).get(slot, GraphRecord(slot, slot, "", {})) if slot in adata.obsp else None


def get_graph_record(adata: AnnData, neighbors_key: str) -> GraphRecord:
    """Look up `neighbors_key` in `uns`, then in `obsp`."""
    if record := _find_graph_record(adata, neighbors_key):
        return record
    raise MissingInputError(
        f"There is no graph {neighbors_key!r}. On record: {checks.format_values(list_graph_keys(adata))}; "
        f"in `obsp`: {checks.format_values(adata.obsp)}. Run `sc.pp.neighbors`."
    )


def list_graph_keys(adata: AnnData) -> list[str]:
    return [record.key for record in _index_graphs(adata).values()]


def has_graph(adata: AnnData, neighbors_key: str) -> bool:
    return _find_graph_record(adata, neighbors_key) is not None


def find_default_graph(adata: AnnData) -> str:
    """Return the graph key for runs without a reference clustering, or "" if there is no graph."""
    keys = [key for key in list_graph_keys(adata) if not key.endswith(":neighbors")]  # not per modality
    if has_graph(adata, "neighbors"):
        return get_graph_record(adata, "neighbors").key
    if len(keys) > 1:
        raise InputError(
            f"There are several graphs: {checks.format_values(keys)}. Pick one with `neighbors_key=`."
        )
    return keys[0] if keys else ""


def find_pca_key(adata: AnnData) -> str:
    """Try scanpy's default keys, zellkonverter's, then those from `sc.pp.pca(key_added=)`."""
    custom = [
        name for name, entry in adata.uns.items() if isinstance(entry, Mapping) and "variance_ratio" in entry
    ]
    return next((name for name in ("X_pca", "pca", "PCA", *custom, ALL_MODALITIES) if name in adata.obsm), "")


def read_pca_params(adata: AnnData, use_rep: str) -> dict[str, Any]:
    return read_params(adata, use_rep) or read_params(adata, "pca")


def guess_embeddings(adata: AnnData, record: GraphRecord | None) -> list[tuple[str, int]]:
    """The `use_rep` and `n_pcs` that a graph may have been built from, likeliest first."""
    if record and record.is_joint:
        return [(ALL_MODALITIES, 0)] if ALL_MODALITIES in adata.obsm else []
    recorded = record.params if record else {}
    use_rep, n_pcs = recorded.get("use_rep"), recorded.get("n_pcs")
    if use_rep is None and recorded.get("layer") in set(adata.layers) - {None}:
        return [("X", 0)]
    x_source = [("X", 0)] if arrays.has_expression(adata) else []
    if use_rep == "X" or (use_rep is None and n_pcs == 0):
        return x_source
    small_x = x_source if adata.n_vars <= MAX_VARS_FOR_X and use_rep is None else []
    name = str(use_rep or find_pca_key(adata))
    is_present = name in adata.obsm and adata.obsm[name].shape[-1] >= (n_pcs or 0)
    reduced = [(name, int(n_pcs or 0))] if is_present else []
    return small_x + reduced if record else reduced + small_x


def list_graph_slots(adata: AnnData) -> list[str]:
    """The keys in `obsp` of the graphs that have a record."""
    return list(_index_graphs(adata))
