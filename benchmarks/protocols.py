"""Sections on finding the protocol of a clustering.

Each way of clustering writes `obs["mine"]` or another column, and returns its name and the true options.
"""

import random
from functools import partial

import datasets
import igraph
import numpy as np
import panel
import scanpy as sc
from measure import cost
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

import coassoc as co
from coassoc._base.workers import Workers, serial_blas
from coassoc._protocol import inference
from coassoc._protocol.request import Request

RESOLUTIONS = (0.3, 0.5, 0.8, 1.0, 1.5, 0.65)


def _louvain(graph, resolution, *, weighted, n_starts=1):
    network = igraph.Graph.Weighted_Adjacency(sparse.triu(graph, 1).tocsr(), "upper")
    weights = "weight" if weighted else None
    random.seed(0)
    found = [network.community_multilevel(weights, resolution=resolution).membership for _ in range(n_starts)]
    return np.array(max(found, key=lambda labels: network.modularity(labels, weights, resolution))).astype(
        str
    )


def _snn(points):
    """As Seurat's `FindNeighbors`."""
    lists = kneighbors_graph(points, 20, include_self=True)
    shared = (lists @ lists.T).tocsr()
    shared.data /= 40 - shared.data
    shared.data[shared.data < 1 / 15] = 0
    shared.eliminate_zeros()
    return shared


def right_record(adata, resolution):
    datasets.neighbors(adata)
    datasets.leiden(adata, resolution=resolution)
    return "leiden", {"resolution": resolution}


def no_record(adata, resolution):
    right_record(adata, resolution)
    adata.obs["mine"] = adata.obs.pop("leiden")
    del adata.uns["leiden"]
    return "mine", {"resolution": resolution}


def overwritten_record(adata, resolution):
    found = right_record(adata, resolution)
    adata.uns["leiden"]["params"]["resolution"] = 2 if resolution < 1 else 0.5
    return found


def rapids(adata, resolution):
    right_record(adata, resolution)
    adata.obs[name := f"leiden_{resolution}"] = adata.obs.pop("leiden")
    adata.uns["leiden"]["params"]["resolution"] = [0.1, resolution]
    adata.uns["neighbors"]["params"]["method"] = "rapids"
    return name, {"resolution": resolution}


def cpm(adata, resolution):
    datasets.neighbors(adata)
    options = {"objective_function": "CPM", "resolution": float(f"{14 * resolution / adata.n_obs:.1g}")}
    datasets.leiden(adata, **options)
    return "leiden", options


def three_k(adata, resolution):
    for k in (10, 15, 30):
        sc.pp.neighbors(adata, n_neighbors=k, use="obsm.X_pca", out=f"obsp.k{k}")
    key = f"k{(10, 15, 30)[adata.n_obs % 3]}"
    datasets.leiden(adata, resolution=resolution, use=f"obsp.{key}")
    return "leiden", {"resolution": resolution, "neighbors_key": key}


def _add_batches(adata):
    """The real embedding becomes the corrected one, and the PCA gets three simulated batches."""
    points = adata.obsm["X_harmony"] = adata.obsm["X_pca"]
    shifts = np.random.default_rng(0).normal(size=(3, points.shape[1])) * points.std()
    adata.obsm["X_pca"] = (points + shifts[np.arange(len(points)) % 3]).astype(np.float32)


def two_graphs(adata, resolution):
    _add_batches(adata)
    datasets.neighbors(adata)
    sc.pp.neighbors(adata, use="obsm.X_harmony", out="obsp.harmony")
    datasets.leiden(adata, resolution=resolution, use="obsp.harmony")
    return "leiden", {"resolution": resolution, "neighbors_key": "harmony"}


def graph_without_record(adata, resolution):
    adata.obsp["joint"] = _snn(adata.obsm["X_pca"][:, :5])
    datasets.neighbors(adata)
    datasets.leiden(adata, resolution=resolution, use="obsp.joint")
    return "leiden", {"resolution": resolution, "neighbors_key": "joint"}


def merged(adata, resolution):
    found = right_record(adata, resolution)
    adata.obs["leiden"] = adata.obs["leiden"].astype(str).replace({"0": "0,2", "2": "0,2"}).astype("category")
    return found


def renamed_subclusters(adata, resolution):
    right_record(adata, 0.3)
    largest = adata.obs["leiden"].mode()[0]
    datasets.leiden(adata, resolution=resolution, restrict_to=("leiden", [largest]), out="obs.mine")
    adata.obs["mine"] = adata.obs["mine"].cat.rename_categories(lambda name: f"type {name.replace(',', '.')}")
    return "mine", {"resolution": resolution, "restrict_to": ("leiden", [largest])}


def scanpy_louvain(adata, resolution):
    datasets.neighbors(adata)
    adata.obs["louvain"] = _louvain(adata.obsp["connectivities"], resolution, weighted=False)
    adata.uns["louvain"] = {"params": {"resolution": resolution, "random_state": 0}}
    return "louvain", {"resolution": resolution, "algorithm": "louvain", "use_weights": False}


def seurat_with_graph(adata, resolution):
    adata.obsm["pca"] = adata.obsm.pop("X_pca")
    adata.obsp["snn"] = _snn(adata.obsm["pca"][:, :20])
    adata.obsp["nn"] = kneighbors_graph(adata.obsm["pca"][:, :20], 20, include_self=True)
    adata.obs["seurat_clusters"] = _louvain(adata.obsp["snn"], resolution, weighted=True, n_starts=10)
    return "seurat_clusters", {"resolution": resolution, "algorithm": "louvain", "neighbors_key": "snn"}


def seurat_without_graph(adata, resolution):
    name, _ = seurat_with_graph(adata, resolution)
    adata.obsp, adata.obsm = {}, {"PCA": adata.obsm["pca"]}
    adata.obs[f"RNA_snn_res.{resolution:g}"] = adata.obs[name]
    graph = {
        "use_rep": "PCA",
        "n_pcs": min(20, adata.obsm["PCA"].shape[1]),
        "n_neighbors": 20,
        "graph_method": "snn",
    }
    return name, {"resolution": resolution, "algorithm": "louvain", **graph}


def cellxgene(adata, resolution):
    _add_batches(adata)
    n_pcs = min(30, adata.obsm["X_harmony"].shape[1])
    sc.pp.neighbors(adata, use="obsm.X_harmony", n_pcs=n_pcs)
    datasets.leiden(adata, resolution=resolution, out="obs.author_cluster")
    adata.obsp, adata.uns = {}, {}
    return "author_cluster", {
        "resolution": resolution,
        "use_rep": "X_harmony",
        "n_pcs": n_pcs,
        "n_neighbors": 15,
    }


WAYS = (
    right_record, no_record, overwritten_record, rapids, cpm, three_k, two_graphs, graph_without_record,
    merged, renamed_subclusters, scanpy_louvain, seurat_with_graph, seurat_without_graph, cellxgene,
)  # fmt: skip


def _mean_jaccard(adata, name, **options):
    """NaN for a refusal."""
    try:
        co.tl.consensus_runs(adata, n_runs=50, **options)
        return co.get.cluster_stability(adata, name)["jaccard"].mean()
    except ValueError:
        return np.nan


def trial(way, adata, resolution):
    name, options = way(adata, resolution)
    usual = {"algorithm": "leiden", "use_weights": True, "objective_function": "modularity"}
    true = _mean_jaccard(adata, name, like=name, **usual | options)
    unaided = _mean_jaccard(adata, name)
    found = _mean_jaccard(adata, name, like=name)
    protocol = adata.uns["coassoc"]["consensus"]["protocol"]
    return found - true, unaided - true, protocol["resolution"] == [options["resolution"]]


def inferred(inputs):
    for half, paths in panel.halves(inputs.panel).items():
        sets = [adata for _, adata in panel.sets(paths, most_cells=4000)]
        for number, way in enumerate(WAYS):
            resolutions = np.roll(np.resize(RESOLUTIONS, len(sets)), number).tolist()
            found, unaided, exact = np.transpose(
                [trial(way, a.copy(), r) for a, r in zip(sets, resolutions, strict=True)]
            )
            yield {
                "half": half,
                "clustered as": way.__name__.replace("_", " "),
                "within 0.05": f"{np.sum(abs(found) <= 0.05)} of {len(sets)}",
                "largest difference": f"{np.nanmax(abs(found)):.3f}",
                "true resolution": int(exact.sum()),
                "unaided: right, refused, off": f"{np.sum(abs(unaided) <= 0.05)}, {np.isnan(unaided).sum()}, "
                f"{np.sum(abs(unaided) > 0.05)}",
            }


def _infer(adata, like):
    request = Request(like=like)
    with serial_blas:
        inference.infer_protocol(adata, request, request.build_protocol(), Workers(2), is_swept=False)


def inference_cost(inputs):
    """As a share of 100 runs under the protocol that is found."""
    for name, adata in inputs.pick("pbmc3k", "stephenson10k_pca", "atlas 100000"):
        adata.obs["mine"] = adata.obs["leiden"].cat.rename_categories(lambda label: f"type {label}")
        unrecorded = adata.copy()
        del unrecorded.obs["leiden"], unrecorded.uns["leiden"]
        bare = unrecorded.copy()
        bare.obsp, bare.uns = {}, {}
        cases = {
            "right record": (adata, "leiden"),
            "no record": (unrecorded, "mine"),
            "no graph": (bare, "mine"),
        }
        repeats = 3 if adata.n_obs <= 10_000 else 1
        runs = cost(partial(co.tl.consensus_runs, bare, resolution=1, copy=True), repeats).seconds
        row = {"data": name, "100 runs, seconds": f"{runs:.3g}"}
        for case, arguments in (cases | {"annotation": (adata, "truth")}).items():
            row[case] = f"{cost(partial(_infer, *arguments), repeats).seconds / runs:.0%}"
        yield row
