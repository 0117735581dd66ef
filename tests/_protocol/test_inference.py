"""The inferred protocol reproduces the user's clustering, or evaluation raises an error."""

import anndata as ad
import mudata
import numpy as np
import oracle
import pandas as pd
import pytest
import scanpy as sc
from prepare import call_without_warnings, capture_run_graphs, compute_neighbors, run_leiden
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import coassoc as co

TYPE_CODES = np.repeat(range(12), 50)  # six pairs of similar types


@pytest.fixture(scope="module")
def _paired_types():
    noise = np.random.default_rng(0).normal(size=(600, 24))
    points = (np.eye(24)[TYPE_CODES // 2] * 12 + np.eye(24)[6 + TYPE_CODES] * 3.2 + noise).astype(np.float32)
    return compute_neighbors(
        ad.AnnData(shape=(600, 0), obsm={"X_pca": points}), use_rep="X_pca", n_neighbors=30
    )


@pytest.fixture
def paired_types(_paired_types):
    return _paired_types.copy()


def infer_verified_protocol(adata, groupby="leiden", **options):
    """Return the inferred protocol, after asserting that its runs recover every group of `groupby`."""
    co.tl.consensus_runs(adata, n_runs=12, **options)
    assert co.get.cluster_stability(adata, groupby)["jaccard"].min() > 0.8
    return adata.uns["coassoc"]["consensus"]["protocol"]


def add_batch_effect(adata):
    adata.obsm["X_harmony"] = adata.obsm["X_pca"]
    adata.obsm["X_pca"] = adata.obsm["X_pca"] + 8 * np.eye(24, dtype=np.float32)[20 + np.arange(600) % 3]
    return compute_neighbors(adata, use_rep="X_pca")


def build_seurat_snn(points, k=20):
    neighbor_matrix = kneighbors_graph(points, k, include_self=True)
    shared = (neighbor_matrix @ neighbor_matrix.T).toarray()
    jaccard = shared / (2 * k - shared)
    return sparse.csr_matrix(jaccard * (jaccard >= 1 / 15))


@pytest.mark.parametrize(
    "recorded", [3, [3.0], [0.5, 3.0], np.array([3]), {"rna": 3}, None, 0.5, "high"], ids=str
)
def test_resolution_is_inferred_for_any_recorded_value(paired_types, recorded):
    run_leiden(paired_types, resolution=3).uns["leiden"]["params"]["resolution"] = recorded
    paired_types.uns["neighbors"]["params"]["method"] = "rapids"
    protocol = infer_verified_protocol(paired_types)
    assert protocol["graph"] == "rebuild"
    is_record_correct = "3" in str(recorded)
    assert ("inferred by a search" in co.get.methods(paired_types, "leiden")) != is_record_correct
    assert protocol["resolution"] == [3] or not is_record_correct


def test_too_high_recorded_resolution_is_not_explained_by_merges(paired_types):
    run_leiden(paired_types, resolution=0.3).uns["leiden"]["params"]["resolution"] = 3
    assert infer_verified_protocol(paired_types)["resolution"][0] < 1


@pytest.mark.parametrize("name", ["leiden_3", "leiden_res_3.0", "RNA_snn_res.3", "mine"])
def test_protocol_is_inferred_for_columns_without_a_record(paired_types, name):
    del run_leiden(paired_types, resolution=3, key_added=name).uns[name]
    protocol = infer_verified_protocol(paired_types, name)
    assert (protocol["like"], protocol["algorithm"]) == (name, "louvain" if "snn" in name else "leiden")
    assert protocol["resolution"] == [3] or name == "mine"


@pytest.mark.parametrize("resolution", [1, 2.5])
def test_correct_recorded_resolution_is_used_on_unstable_data(resolution):
    noise = ad.AnnData(np.random.default_rng(0).normal(size=(500, 20)).astype(np.float32))
    co.tl.consensus_runs(run_leiden(compute_neighbors(noise), resolution=resolution), n_runs=8)
    assert co.get.runs(noise)["resolution"][0] == resolution
    assert not co.get.summary(noise, "leiden")["verdicts"]["distinct"]


@pytest.mark.parametrize("k", [10, 15, 30])
def test_clustered_graph_is_selected_among_several_n_neighbors(pbmc, k):
    for other in (10, 15, 30):
        compute_neighbors(pbmc, n_neighbors=other, key_added=f"k{other}")
    del pbmc.uns["neighbors"], pbmc.obsp["connectivities"]
    co.tl.consensus_runs(run_leiden(pbmc, neighbors_key=f"k{k}", resolution=2), n_runs=1)
    assert co.get.runs(pbmc)["n_neighbors"][0] == k


def test_integrated_graph_is_preferred_in_a_tie(paired_types):
    compute_neighbors(add_batch_effect(paired_types), use_rep="X_harmony", key_added="harmony")
    assert (
        infer_verified_protocol(run_leiden(paired_types, neighbors_key="harmony", resolution=0.3))["use_rep"]
        == "X_harmony"
    )


def test_embedding_is_inferred_without_graph_record_or_graph(paired_types):
    paired_types.obsp["joint"] = paired_types.obsp["connectivities"]
    protocol = infer_verified_protocol(
        run_leiden(add_batch_effect(paired_types), obsp="joint", resolution=0.3)
    )
    assert (protocol["neighbors_key"], protocol["use_rep"]) == ("joint", "X_harmony")
    paired_types.obsp, paired_types.uns = {}, {}
    paired_types.obsm["X_umap"] = np.column_stack([TYPE_CODES // 2, TYPE_CODES // 2]) * 100.0
    assert infer_verified_protocol(paired_types)["use_rep"] == "X_harmony"


@pytest.mark.parametrize("writer", ["anndataR", "SeuratDisk snn", "SeuratDisk wsnn", "zellkonverter"])
def test_seurat_protocol_is_inferred_for_each_converter(paired_types, writer):
    points = paired_types.obsm["X_pca"]
    snn, adata = build_seurat_snn(points), ad.AnnData(obs=paired_types.obs)
    adata.obs["seurat_clusters"] = adata.obs["RNA_snn_res.0.1"] = pd.Categorical(
        (TYPE_CODES // 2).astype(str)
    )
    if writer == "anndataR":
        adata.obsm["pca"], adata.obsp["snn"] = points, snn
    elif writer.startswith("SeuratDisk"):
        adata.obsm["X_pca"], adata.obsp["distances"] = points, snn
        adata.uns["neighbors"] = {
            "params": {"method": np.array(writer.split()[1:]), "n_neighbors": np.array([20])}
        }
    else:
        adata.obsm["PCA"] = pd.DataFrame(points, adata.obs_names)
    protocol = infer_verified_protocol(adata, "seurat_clusters")
    assert (protocol["algorithm"], protocol["resolution"]) == ("louvain", [0.1])
    assert (protocol["n_starts"], protocol["n_iterations"]) == (10, 10)
    assert protocol["graph"] == ("rebuild" if writer == "zellkonverter" else "induced")
    assert protocol["graph"] == "induced" or protocol["method"] == "snn"
    assert "up to 10 iterations, best of 10 random starts" in co.get.methods(adata, "seurat_clusters")
    assert len(co.get.summary(adata, "seurat_clusters")["verdicts"]["distinct"]) == 6


def test_rebuilt_snn_graphs_match_seurat(cells):
    for graph, is_sampled in capture_run_graphs(cells, graph_method="snn", n_neighbors=20, use_rep="X_pca"):
        expected = build_seurat_snn(cells.obsm["X_pca"][is_sampled]).toarray() - np.eye(is_sampled.sum())
        assert abs(graph - expected).max() < 1e-6


@pytest.mark.parametrize(
    "options", [{"objective_function": "CPM", "resolution": 0.02}, {"use_weights": False}], ids=str
)
def test_cpm_and_unweighted_runs_match_scanpy(pbmc, options, preset):
    options = {"resolution": 2} | options
    co.tl.consensus_runs(run_leiden(pbmc, **options), n_runs=20, perturb="seed")
    assert options.items() - {("resolution", options["resolution"])} <= {
        item for item in pbmc.uns["coassoc"]["consensus"]["protocol"].items() if not isinstance(item[1], list)
    }
    assert co.get.runs(pbmc)["resolution"][0] == options["resolution"]
    native = co.get.runs(pbmc)["n_clusters"].mean()
    co.tl.consensus_runs(pbmc, n_runs=20, perturb="seed", flavor="igraph")
    assert native == pytest.approx(co.get.runs(pbmc)["n_clusters"].mean(), rel=0.06)
    run_leiden(pbmc, **options, random_state=co.get.runs(pbmc)["seed"][0])
    assert oracle.is_same_partition(pbmc.obsm["consensus_runs"][:, 0], pbmc.obs["leiden"])


@pytest.mark.parametrize("options", [{}, {"objective_function": "CPM"}], ids=str)
@pytest.mark.parametrize("clustering_preset", list(sc.Preset), ids=str)
def test_cpm_resolution_is_preserved_under_either_preset(pbmc, options, clustering_preset, preset):
    with sc.settings.override(preset=clustering_preset):
        run_leiden(pbmc, objective_function="CPM", resolution=0.02)
    co.tl.consensus_runs(pbmc, n_runs=10, perturb="seed", **options)
    runs = co.get.runs(pbmc)
    assert runs["resolution"][0] == 0.02
    assert runs["n_clusters"].mean() == pytest.approx(pbmc.obs["leiden"].nunique(), rel=0.15)


@pytest.mark.parametrize(("column", "record_key"), [("clusters", "clusters"), ("louvain_0.3", "louvain")])
def test_rapids_louvain_is_repeated_with_weights(paired_types, column, record_key):
    paired_types.obs[column] = pd.Categorical((TYPE_CODES // 2).astype(str))
    paired_types.uns[record_key] = {"params": {"resolution": 0.3, "n_iterations": 100, "threshold": 1e-7}}
    protocol = infer_verified_protocol(paired_types, column, like=column)
    assert (protocol["algorithm"], protocol["use_weights"], protocol["n_starts"]) == ("louvain", True, 1)


@pytest.mark.parametrize(
    ("column", "parent", "first_index"), [("sub.cluster", "1", 0), ("fine", "1", 1), ("fine", "T cell", 0)]
)
def test_seurat_subclusters_are_repeated_within_their_parent(paired_types, column, parent, first_index):
    parents = np.where(TYPE_CODES // 2 == 1, parent, (TYPE_CODES // 2).astype(str))
    children = np.strings.add(f"{parent}_", (TYPE_CODES % 2 + first_index).astype(str))
    paired_types.obs["coarse"] = pd.Categorical(parents)
    paired_types.obs[column] = pd.Categorical(np.where(parents == parent, children, parents))
    co.tl.consensus_runs(paired_types, n_runs=12, like=column)
    protocol = paired_types.uns["coassoc"]["consensus"]["protocol"]
    assert (protocol["restrict_categories"], protocol["n_starts"]) == (sorted(set(children)), 10)
    assert co.get.cluster_stability(paired_types, column)["jaccard"].dropna().min() > 0.8


def test_numbered_labels_are_not_treated_as_subclusters(paired_types):
    paired_types.obs["types"] = pd.Categorical([f"{'TB'[kind % 2]}_{kind // 2}" for kind in TYPE_CODES // 2])
    assert not infer_verified_protocol(paired_types, "types", like="types")["restrict_to"]


def test_a_louvain_record_is_repeated_with_louvain(paired_types):
    paired_types.obs["louvain"] = pd.Categorical(TYPE_CODES // 2)
    paired_types.uns["louvain"] = {"params": {"resolution": 0.3, "random_state": 0}}
    protocol = infer_verified_protocol(paired_types, "louvain")
    assert (protocol["algorithm"], protocol["resolution"], protocol["use_weights"]) == (
        "louvain",
        [0.3],
        False,
    )
    assert (
        infer_verified_protocol(paired_types, "louvain", algorithm="leiden", use_weights=True)["algorithm"]
        == "leiden"
    )


def test_merged_clusters_use_recorded_resolution_and_all_cells(paired_types):
    labels = run_leiden(paired_types, resolution=3).obs["leiden"].astype(str)
    paired_types.obs["leiden"] = labels.replace({"0": "0,5", "5": "0,5"}).astype("category")
    co.tl.consensus_runs(paired_types, n_runs=12)
    assert co.get.runs(paired_types).loc[0, ["resolution", "n_cells"]].tolist() == [3, 480]
    assert co.get.cluster_stability(paired_types, "leiden")["verdict"]["0,5"] == "subdivided"


def test_renamed_subclusters_keep_their_restriction(paired_types):
    run_leiden(
        run_leiden(paired_types, resolution=0.1),
        resolution=0.7,
        restrict_to=("leiden", ["0"]),
        key_added="fine",
    )
    paired_types.obs["fine"] = paired_types.obs["fine"].cat.rename_categories(
        {"0,0": "naive", "0,1": "memory"}
    )
    co.tl.consensus_runs(paired_types, n_runs=12)
    with pytest.raises(ValueError, match="like='fine'"):
        co.get.cluster_stability(paired_types, "fine")
    assert infer_verified_protocol(paired_types, "fine", like="fine")["restrict_categories"] == [
        "naive",
        "memory",
    ]


@pytest.mark.parametrize("call", [co.get.cluster_stability, co.get.summary, co.get.cluster_boundaries])
def test_stale_runs_are_rejected_for_a_new_clustering(paired_types, call):
    co.tl.consensus_runs(run_leiden(add_batch_effect(paired_types), resolution=0.3), n_runs=8)
    run_leiden(compute_neighbors(paired_types, use_rep="X_harmony"), resolution=0.3)
    with pytest.raises(ValueError, match=r"do not repeat.*like='leiden'"):
        call(paired_types, "leiden")


def test_the_partition_of_another_ensemble_is_evaluated_with_its_own_runs(paired_types):
    co.tl.consensus_runs(run_leiden(paired_types, resolution=3), n_runs=8)
    co.tl.resolution_sweep(paired_types, [0.2], n_runs=4)
    expected = co.get.cluster_stability(paired_types, "sweep_0.2", key="sweep_0.2")
    assert co.get.cluster_stability(paired_types, "sweep_0.2").equals(expected)
    with pytest.raises(ValueError, match=r"key='sweep_0.2'"):
        co.report.write(paired_types, "report.html", "sweep_0.2", key="consensus")


def test_annotations_edits_and_explicit_runs_are_evaluated(paired_types, caplog):
    co.tl.consensus_runs(run_leiden(paired_types, resolution=3), n_runs=8)
    co.tl.add_runs(paired_types, 1)
    paired_types.obs["leiden"] = (
        paired_types.obs["leiden"].astype(int).clip(upper=3).astype(str).astype("category")
    )
    assert not co.get.summary(paired_types[::-1], "leiden")["resolution_conflict"]
    co.tl.consensus_runs(run_leiden(paired_types, resolution=3), n_runs=8, resolution=0.1)
    with pytest.raises(ValueError, match="like='leiden'"):
        co.get.summary(paired_types, "leiden")
    co.tl.consensus_runs(paired_types, n_runs=8, resolution=0.1, like="leiden")
    assert "do not repeat" in co.get.summary(paired_types, "leiden")["conclusion"][-1]
    paired_types.obs["types"] = np.random.default_rng(0).choice(["T", "B", "NK"], 600)
    sc.settings._root_logger.addHandler(caplog.handler)
    co.tl.consensus_runs(paired_types, n_runs=8, like="types")
    sc.settings._root_logger.removeHandler(caplog.handler)
    assert "at its own scale" in caplog.text
    assert "No protocol that was tried reproduces" in co.get.methods(paired_types, "types")
    assert set(co.get.cluster_stability(paired_types, "types")["verdict"]) == {"unstable"}


def test_replaced_graph_is_rebuilt_with_like(paired_types):
    co.tl.consensus_runs(add_batch_effect(run_leiden(paired_types, resolution=0.3)), n_runs=8)
    with pytest.raises(ValueError, match="like='leiden'"):
        co.get.cluster_stability(paired_types, "leiden")
    assert infer_verified_protocol(paired_types, like="leiden")["use_rep"] == "X_harmony"


def test_clustering_without_its_graph_is_rejected(paired_types):
    run_leiden(paired_types, resolution=0.3).obsm["X_pca"] = np.random.default_rng(1).normal(size=(600, 3))
    co.tl.consensus_runs(compute_neighbors(paired_types, use_rep="X_pca"), n_runs=8)
    with pytest.raises(ValueError, match="No graph or embedding"):
        co.get.cluster_stability(paired_types, "leiden")


def test_pca_is_detected_under_a_custom_key(cells):
    del cells.obsm["X_pca"], cells.obs["leiden"]
    cells.obsp, cells.uns, cells.var["chosen"] = {}, {}, np.arange(120) < 100
    call_without_warnings(sc.pp.pca, cells, n_comps=10, key_added="mine", mask_var="chosen")
    protocol = infer_verified_protocol(cells, "kind", perturb="features", resolution=0.2)
    assert (protocol["use_rep"], protocol["mask_var"]) == ("mine", "chosen")


def test_layer_is_inferred_from_the_graph_record(cells):
    compute_neighbors(cells, use_rep="X").layers["kept"], cells.X = cells.X, None
    cells.uns["neighbors"]["params"] = {
        "n_neighbors": 15,
        "layer": "kept",
    }  # as `use=A.layers["kept"]` records it
    protocol = infer_verified_protocol(run_leiden(cells, resolution=0.3))
    assert (protocol["graph"], protocol["use_rep"], protocol["layer"]) == ("rebuild", "X", "kept")


@pytest.mark.parametrize("mode", ["embedding", "wnn", "multiplex"])
def test_mudata_representation_is_inferred(paired_types, mode):
    points = paired_types.obsm["X_pca"]
    parts = {
        "rna": np.eye(24)[np.minimum(TYPE_CODES // 2, 4)] * 12,
        "adt": np.eye(24)[np.maximum(TYPE_CODES // 2, 1)] * 12,
    }
    noise = np.random.default_rng(1).normal(size=(2, 600, 24))
    modalities = {
        name: compute_neighbors(ad.AnnData(part + noise[k])) for k, (name, part) in enumerate(parts.items())
    }
    modalities["adt"] = modalities["adt"][::-1].copy()
    mdata = call_without_warnings(mudata.MuData, modalities)
    mdata.obs["leiden"] = pd.Categorical((TYPE_CODES // 2).astype(str))
    if mode == "embedding":
        mdata.obsm["X_joint"] = points
        compute_neighbors(mdata, use_rep="X_joint")
    elif mode == "wnn":
        mdata.obsp["connectivities"] = paired_types.obsp["connectivities"]
        recorded = {"n_neighbors": 20, "method": "umap", "use_rep": {"rna": -1, "adt": -1}}
        mdata.uns["neighbors"] = {"connectivities_key": "connectivities", "params": recorded}
    assert infer_verified_protocol(mdata, perturb="seed")["use_rep"] == (
        "X_joint" if mode == "embedding" else "modalities"
    )
    co.tl.consensus_partition(mdata)
    assert adjusted_rand_score(mdata.obs["consensus"], TYPE_CODES // 2) > 0.98
    assert len(co.get.summary(mdata, "leiden")["verdicts"]["distinct"]) == 6
    assert not any("consensus" in name for name in mdata["rna"].obsm)
