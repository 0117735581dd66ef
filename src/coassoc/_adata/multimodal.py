"""Flatten a MuData into one AnnData: its global slots, and each modality's under prefixed keys."""

from typing import Any

import numpy as np
from anndata import AnnData

from . import arrays, scanpy_params


def to_anndata(data: Any) -> AnnData:
    """Return a read-only AnnData; results are written to `data`. Modalities missing cells are skipped."""
    if not hasattr(data, "mod"):
        return data
    obs, modalities = data.obs, data.mod
    obsm = {name: value for name, value in data.obsm.items() if name not in modalities}  # excludes the masks
    obsp, uns = dict(data.obsp), dict(data.uns)
    embeddings, graphs = [], []
    columns: dict[str, Any] = {}
    for prefix, modality in modalities.items():
        if not obs.index.equals(modality.obs_names):
            if not (modality.obs_names.is_unique and obs.index.isin(modality.obs_names).all()):
                continue
            modality = modality[obs.index]
        columns |= {f"{prefix}:{name}": values for name, values in modality.obs.items()}
        obsm |= {f"{prefix}:{name}": values for name, values in modality.obsm.items()}
        uns |= {
            f"{prefix}:{name}": entry for name, entry in modality.uns.items() if name in modality.obs.columns
        }
        graph = None
        if scanpy_params.has_graph(modality, "neighbors"):
            graph = scanpy_params.get_graph_record(modality, "neighbors")
            graphs.append(arrays.read_graph(modality, graph.connectivities))
            obsp[f"{prefix}:{graph.connectivities}"] = graphs[-1]
        for use_rep, n_pcs in scanpy_params.guess_embeddings(modality, graph)[:1]:
            embeddings.append(_scale_embedding(modality, use_rep, n_pcs))
            if graph and graph.distances and use_rep != "X":
                obsp[f"{prefix}:{graph.distances}"] = modality.obsp[graph.distances]
                uns[f"{prefix}:neighbors"] = {
                    "connectivities_key": f"{prefix}:{graph.connectivities}",
                    "distances_key": f"{prefix}:{graph.distances}",
                    "params": graph.params | {"use_rep": f"{prefix}:{use_rep}"},
                }
    if len(embeddings) == len(modalities) > 0:
        obsm.setdefault(scanpy_params.ALL_MODALITIES, np.hstack(embeddings))
    if len(graphs) == len(modalities) > 1:  # `mu.tl.leiden` sums the modalities' modularities
        obsp.setdefault(scanpy_params.ALL_MODALITIES, sum(graphs[1:], graphs[0]))
    obs = obs.assign(**{name: values.array for name, values in columns.items() if name not in obs.columns})
    return AnnData(obs=obs, obsm=obsm, obsp=obsp, uns=uns)


def _scale_embedding(modality: AnnData, use_rep: str, n_pcs: int) -> np.ndarray:
    """Scale to a total variance of 1, so that all modalities have equal weight."""
    points = arrays.read_embedding(modality, use_rep, n_pcs)
    return np.asarray(points / (np.sqrt(points.var(axis=0).sum()) or 1), np.float32)
