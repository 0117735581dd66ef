"""Preprocessing and shared test helpers. Only scanpy's own warnings are suppressed."""

import inspect
import json
import os
import re
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata.acc import A
from scipy import sparse

import coassoc as co

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals, links or permissions")


def call_without_warnings(function, *args, **options):
    with warnings.catch_warnings(action="ignore"):
        return function(*args, **options)


def compute_neighbors(adata, **options):
    call_without_warnings(sc.pp.neighbors, adata, **options)
    return adata


def run_leiden(adata, **options):
    call_without_warnings(sc.tl.leiden, adata, **{"flavor": "igraph", "n_iterations": 2} | options)
    return adata


def cluster_cells(adata, **options):
    return run_leiden(compute_neighbors(adata), **options)


def build_embedded_adata(points, truth=None):
    adata = ad.AnnData(obs=pd.DataFrame(index=[f"cell{i}" for i in range(len(points))]))
    adata.obsm["X_pca"] = np.asarray(points, np.float32)
    if truth is not None:
        adata.obs["truth"] = pd.Categorical(truth)
    return compute_neighbors(adata, use=A.obsm["X_pca"])


def get_embedding(adata, name):
    """Return the embedding under the key of scanpy's active preset."""
    return adata.obsm[getattr(sc.settings.preset, name).key_added or f"X_{name}"]


def simulate_blobs(sizes, distance, seed=0):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(truth), 30))
    return build_embedded_adata(noise + np.eye(30)[truth] * distance / np.sqrt(2), truth)


def simulate_continuum(shape, seed):
    rng = np.random.default_rng(seed)
    points, position = rng.normal(size=(1500, 10)), rng.uniform(size=1500)
    points[:, 0] *= 8 if shape == "elongated" else 1
    points[:, 0] += 40 * position * (shape == "line")
    points[:, :2] += (
        12 * np.column_stack([np.cos(np.pi * position), np.sin(np.pi * position)]) * (shape == "arc")
    )
    return build_embedded_adata(points)


def write_and_read(adata, path):
    """Write `adata` to `path` and read it back. The suffix selects h5ad or zarr."""
    zarr = str(path).endswith(".zarr")
    call_without_warnings(adata.write_zarr if zarr else adata.write_h5ad, path)
    return call_without_warnings(ad.read_zarr if zarr else ad.read_h5ad, path)


def capture_run_graphs(adata, **options):
    """Return the adjacency matrix and the mask of sampled cells for each run."""
    graphs = []

    def record_graph(adjacency, *, resolution, seed):
        graphs.append(adjacency)
        return np.zeros(adjacency.shape[0], int)

    co.tl.consensus_runs(adata, algorithm=record_graph, key_added="spied", **{"n_runs": 2} | options)
    return list(zip(graphs, (adata.obsm["spied_runs"] >= 0).T, strict=True))


def preprocess_counts(counts, obs=None, var=None, **options):
    """Return an AnnData of `counts` with standard preprocessing, `leiden` and 30 runs."""
    adata = call_without_warnings(ad.AnnData, sparse.csr_matrix(counts, dtype=np.float32), obs, var)
    adata.obs["total_counts"] = np.ravel(adata.X.sum(axis=1))
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    call_without_warnings(
        sc.pp.highly_variable_genes, adata, n_top_genes=min(2000, adata.n_vars), flavor="seurat"
    )
    call_without_warnings(sc.pp.pca, adata, n_comps=30)
    co.tl.consensus_runs(cluster_cells(adata, **options), n_runs=30)
    return adata


def find_majority_cluster(adata, label):
    """Return the `leiden` cluster with the most cells whose `truth` equals `label`."""
    return adata.obs["leiden"][adata.obs["truth"] == label].mode()[0]


def get_protocol(adata, key="consensus"):
    return adata.uns["coassoc"][key]["protocol"]


def compute_run_labels(adata, **options):
    co.tl.consensus_runs(adata, **{"n_runs": 3} | options)
    return np.asarray(adata.obsm["consensus_runs"])


def call_getters_and_plots(adata, groupby, plots=True):
    """Call each getter and plot that requires only runs and `groupby`, and return their count."""
    excluded_prefixes = ("resolution", "consensus_tree", "consensus_partition", "partition_comparison")
    excluded_prefixes += ("abundance", "replication")
    modules = (co.get, co.pl) if plots else (co.get,)
    functions = [
        getattr(m, name) for m in modules for name in m.__all__ if not name.startswith(excluded_prefixes)
    ]
    for function in functions:
        parameters = inspect.signature(function).parameters
        options = {
            name: value for name, value in {"groupby": groupby, "show": False}.items() if name in parameters
        }
        result = function(adata, **options)
        if "show" in parameters:
            figure = np.ravel(result)[0].figure
            figure.set_layout_engine(None)  # layout dominates the run time; the report tests cover it
            figure.draw_without_rendering()
    return len(functions)


def get_tick_labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def collect_results(adata):
    """Return the getter results for `adata`, on which every tool except the tree has run."""
    return [
        co.get.runs(adata),
        co.get.cluster_stability(adata, "leiden"),
        co.get.cluster_boundaries(adata, "leiden"),
        co.get.boundary_contrast(adata, "leiden"),
        co.get.consensus_partition(adata, "linked").chaining,
        co.get.resolution_sweep(adata).table,
        co.get.coverage(adata).checks,
        pd.DataFrame([co.get.methods(adata), *co.get.summary(adata, "leiden")["conclusion"]]),
    ]


def simulate_counts(cell_type, depth=2500, fold_change=8, seed=0):
    """Return Poisson counts of 600 genes, of which type t has the markers 20 t to 20 t + 19."""
    rng = np.random.default_rng(seed)
    types = np.arange(cell_type.max() + 1)
    rates = rng.lognormal(0, 1, 600) * np.where(np.arange(600) // 20 == types[:, None], fold_change, 1)
    depths = depth * rng.lognormal(0, 0.25, len(cell_type))
    return rng.poisson((rates / rates.sum(axis=1, keepdims=True))[cell_type] * depths[:, None])


def read_report_data(path="report.html"):
    """Return the data that the report's script reads."""
    page = Path(path).read_text(encoding="utf-8")
    return json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', page)[1])
