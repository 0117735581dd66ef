import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from prepare import capture_run_graphs, compute_neighbors, compute_run_labels, get_protocol, run_leiden
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, pairwise_distances

import coassoc as co


def set_batch_balanced_graph(adata):
    """Connect the 5 nearest cells of each batch, as BBKNN does, without changing `uns["neighbors"]`."""
    points, batch = adata.obsm["X_pca"], adata.obs["kind"].to_numpy()
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    is_neighbor = sum(
        np.argsort(np.argsort(np.where(batch == b, distances, np.inf)), axis=1) < 5 for b in "abc"
    )
    adata.obsp["distances"] = sparse.csr_matrix(distances * is_neighbor)
    adata.obsp["connectivities"] = sparse.csr_matrix(
        (is_neighbor + is_neighbor.T > 0) * (distances > 0) / (1 + distances)
    )


def insert_stored_zeros(adata):
    adata.obsp["connectivities"].data[::2] = 0


def isolate_cells(adata):
    connected = sparse.diags((np.arange(300) >= 10) * 1.0)
    adata.obsp["connectivities"] = (connected @ adata.obsp["connectivities"] @ connected).tocsr()
    adata.uns.pop("neighbors")


GRAPH_MODIFIERS = {
    "batch balanced": set_batch_balanced_graph,
    "directed": lambda a: a.obsp.update(connectivities=(a.obsp["distances"] > 0).astype(float)),
    "unweighted": lambda a: a.obsp.update(connectivities=a.obsp["connectivities"] > 0),
    "dense with loops": lambda a: a.obsp.update(
        connectivities=a.obsp["connectivities"].toarray() + np.eye(300)
    ),
    "stored zeros": insert_stored_zeros,
    "isolated cells": isolate_cells,
    "new PCA": lambda a: sc.pp.pca(a, n_comps=4, out=A.obsm["X_pca"]),
    "embedding gone": lambda a: a.obsm.pop("X_pca"),
    "subset": lambda a: a[np.arange(300) % 10 > 0].copy(),
}


@pytest.mark.parametrize("name", GRAPH_MODIFIERS)
def test_non_reproducible_graphs_use_induced_subgraphs(cells, name):
    changed = GRAPH_MODIFIERS[name](cells)
    adata = changed if name == "subset" else cells
    stored = sparse.csr_matrix(adata.obsp["connectivities"], dtype=float, copy=True)
    for graph, is_sampled in capture_run_graphs(adata):
        assert abs(graph - stored[is_sampled][:, is_sampled]).max() == 0
    recorded = get_protocol(adata, "spied")
    assert (recorded["graph"], bool(recorded["graph_reason"])) == ("induced", True)
    native, library = (
        compute_run_labels(adata, perturb="seed", flavor=flavor, resolution=0.2)[:, 0]
        for flavor in ("native", "igraph")
    )
    assert adjusted_rand_score(native, library) > 0.9
    assert abs(sparse.csr_matrix(adata.obsp["connectivities"], dtype=float) - stored).max() == 0
    with pytest.raises(ValueError, match='graph="rebuild"'):
        co.tl.consensus_runs(adata, perturb="dimensions")


def test_graph_option_forces_induced_or_rebuilt_graph(cells):
    (graph, is_sampled), _ = capture_run_graphs(cells, graph="induced")
    assert (graph != cells.obsp["connectivities"][is_sampled][:, is_sampled]).nnz == 0
    set_batch_balanced_graph(cells)
    (graph, is_sampled), _ = capture_run_graphs(cells, graph="rebuild")
    assert abs(graph - compute_neighbors(cells[is_sampled].copy()).obsp["connectivities"]).max() < 1e-4


@pytest.mark.parametrize("scale", [0, 1e-30, 1e12])
def test_zero_and_extreme_weights_give_expected_cluster_count(cells, scale):
    cells.obsp["connectivities"] = cells.obsp["connectivities"].astype(float) * scale
    assert len(set(compute_run_labels(cells, perturb="seed", resolution=0.2)[:, 0])) == (3 if scale else 300)


def test_corrupt_graph_is_rejected(cells):
    cells.obsp["connectivities"].indices[0] = 10**6
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        co.tl.consensus_runs(cells, perturb="seed")


@pytest.mark.parametrize("slot", ["connectivities", "mine"])
@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("has_stale_record", [False, True])
def test_a_record_is_found_by_its_key_in_obsp(cells, slot, is_named, has_stale_record):
    cells.obsp = {}
    if not has_stale_record:
        del cells.uns["neighbors"]
    run_leiden(compute_neighbors(cells, n_neighbors=9, out=A.obsp[slot]), use=A.obsp[slot])
    co.tl.consensus_runs(cells, n_runs=2, neighbors_key=slot if is_named else None)
    assert (get_protocol(cells)["graph"], get_protocol(cells)["n_neighbors"]) == ("rebuild", [9])


def test_precomputed_distances_fall_back_to_euclidean_metric(cells):
    run_leiden(compute_neighbors(cells, distances=pairwise_distances(cells.obsm["X_pca"])))
    co.tl.consensus_runs(cells, n_runs=2, graph="rebuild")
    assert (get_protocol(cells)["metric"], get_protocol(cells)["use_rep"]) == ("euclidean", "X_pca")
    co.tl.consensus_runs(cells, n_runs=5)
    assert co.get.cluster_stability(cells, "leiden")["separation"].notna().all()


def test_bbknn_graph_uses_induced_subgraphs(cells):
    sc.pp.bbknn(cells, batch=A.obs["donor"])
    co.tl.consensus_runs(run_leiden(cells), n_runs=2)
    assert (get_protocol(cells)["graph"], get_protocol(cells)["graph_reason"]) == (
        "induced",
        "it was made by BBKNN",
    )
