"""The same jobs, done with other tools."""

import subprocess
import tempfile
import time
from pathlib import Path

import anndata as ad
import datasets
import igraph
import numpy as np
import scanpy as sc
from joblib import Parallel, delayed
from scipy import sparse

import coassoc as co


def subsample_loop(adata, n_runs):
    for seed in range(n_runs):
        cells = np.random.default_rng(seed).choice(adata.n_obs, int(0.8 * adata.n_obs), replace=False)
        part = ad.AnnData(obs=adata.obs.iloc[cells, :0].copy(), obsm={"X_pca": adata.obsm["X_pca"][cells]})
        datasets.neighbors(part)
        datasets.leiden(part, random_state=seed)


def seed_loop(adata, n_runs, first_seed=0):
    runs = []
    for seed in range(first_seed, first_seed + n_runs):
        datasets.leiden(adata, random_state=seed, out="obs.peer")
        runs.append(adata.obs.pop("peer").cat.codes)
    return np.column_stack(runs)


def pca_loop(adata, cell_fraction, gene_fraction, n_runs, first_seed=0):
    variable = adata[:, adata.var["highly_variable"]].X
    runs = np.full((adata.n_obs, n_runs), -1)
    for run in range(n_runs):
        rng = np.random.default_rng(first_seed + run)
        cells, genes = rng.random(adata.n_obs) < cell_fraction, rng.random(variable.shape[1]) < gene_fraction
        part = ad.AnnData(variable[cells][:, genes])
        sc.pp.pca(part, n_comps=50)
        datasets.neighbors(part)
        datasets.leiden(part, random_state=first_seed + run)
        runs[cells, run] = part.obs["leiden"].cat.codes
    return runs


def scstability_sweep(adata, resolutions, n_runs):
    import scstability

    bare = ad.AnnData(obs=adata.obs[[]].copy(), obsm={"X_pca": adata.obsm["X_pca"]})
    return scstability.stability_sweep(
        bare, resolutions, n_boot=n_runs, frac=0.8, use_rep="X_pca", progress=False
    )


def _igraph_seconds(upper, n_runs):
    network, weights = (
        igraph.Graph(upper.shape[0], np.column_stack([upper.row, upper.col])),
        upper.data.tolist(),
    )
    start = time.perf_counter()
    for _ in range(n_runs):
        network.community_leiden("modularity", weights=weights, n_iterations=2)
    return time.perf_counter() - start


def igraph_seconds(adata, n_runs):
    """Two processes at once, each edge once, and only the clustering timed."""
    upper = sparse.triu(adata.obsp["connectivities"]).tocoo()
    return max(Parallel(2)(delayed(_igraph_seconds)(upper, n_runs // 2) for _ in range(2)))


def crest_runs(adata):
    """The compiled core of `crest.tl.leiden_sweep`, without its tables of agreement."""
    from crest import tl

    upper = sparse.triu(adata.obsp["connectivities"]).tocoo()
    edges = (upper.row.astype(np.uint32), upper.col.astype(np.uint32), upper.data)
    return lambda n_runs: tl._native.leiden_sweep(adata.n_obs, *edges, [1.0] * n_runs, list(range(n_runs)), 2)


def one_hot_products(labels):
    one_hot = np.hstack([run[:, None] == np.arange(run.max() + 1) for run in labels.T]).astype(np.float32)
    held = (labels >= 0).astype(np.float32)
    together, support = one_hot @ one_hot.T, held @ held.T
    return np.divide(together, support, out=together), support


def group_means(labels, codes):
    membership = (codes[:, None] == np.arange(codes.max() + 1)).astype(np.float32)
    return (one_hot_products(labels)[0] @ membership - membership) / (membership.sum(axis=0) - membership)


SALSO = """
runs <- as.matrix(read.table("runs.txt"))
took <- system.time(found <- salso::salso(t(runs), salso::binder(), maxNClusters = 500, nCores = 2))
cat(took[["elapsed"]], found)
"""


def salso(labels):
    """Its seconds and partition. It takes complete runs only."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "runs.txt"), labels + 1, "%d")
        seconds, *found = subprocess.check_output(["Rscript", "-e", SALSO], cwd=folder, text=True).split()
    return float(seconds), np.array(found, int)


def neighbor_searches(points, k):
    """Each finds the k nearest cells of every cell, index building included."""
    import faiss
    from pynndescent import NNDescent
    from usearch.index import Index

    def inverted_file():
        index = faiss.index_factory(points.shape[1], f"IVF{int(2 * len(points) ** 0.5)},Flat")
        index.train(points)
        index.add(points)
        index.nprobe = 24
        return index.search(points, k)[1]

    def hnsw():
        index = faiss.index_factory(points.shape[1], "HNSW32")
        index.add(points)
        index.hnsw.efSearch = 64
        return index.search(points, k)[1]

    def usearch():
        index = Index(ndim=points.shape[1], metric="l2sq", dtype="f32")
        index.add(np.arange(len(points)), points)
        return index.search(points, k).keys

    return {
        "faiss inverted file": inverted_file,
        "faiss HNSW": hnsw,
        "usearch": usearch,
        "pynndescent, one thread (repeatable)": lambda: NNDescent(
            points, n_neighbors=k, random_state=0, n_jobs=1
        ).neighbor_graph[0],
    }


def chooser_rule(adata, sweep):
    """The resolution with most clusters whose median silhouette reaches the best lower 95% bound of any."""
    medians, bounds = {}, []
    for resolution, key in sweep.table["key"].items():
        items = co.get.item_consensus(adata, key=key).to_numpy(copy=True)
        own = (np.arange(adata.n_obs), adata.obs[key].cat.codes.to_numpy())
        inside, items[own] = items[own], np.nan
        rival = np.fmax.reduce(items, axis=1)
        widths = (inside - rival) / np.maximum(1 - np.minimum(inside, rival), 1e-12)
        means = np.bincount(own[1], np.nan_to_num(widths)) / np.bincount(own[1])
        resampled = np.random.default_rng(0).choice(means, (2000, len(means)))
        medians[resolution] = np.median(means)
        bounds.append(np.quantile(np.median(resampled, axis=1), 0.025))
    passing = [resolution for resolution, median in medians.items() if median >= max(bounds)]
    return sweep.table["n_clusters"][passing].idxmax()
