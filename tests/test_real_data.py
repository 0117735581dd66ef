"""Checks on published data. They are skipped where the files are absent."""

import json
import shutil
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from prepare import (
    build_embedded_adata,
    call_without_warnings,
    capture_run_graphs,
    cluster_cells,
    find_majority_cluster,
    preprocess_counts,
    run_leiden,
)
from sklearn.metrics import adjusted_rand_score

import coassoc as co


def load_published_data(path):
    stored = call_without_warnings(ad.read_h5ad, path)
    return preprocess_counts(stored.X, stored.obs, stored.var)


def run_notebook(name):
    """Return its variables."""
    notebook = Path(__file__).parent.parent / "notebooks" / f"{name}.ipynb"
    scope = {}
    with sc.settings.override(verbosity=sc.settings.verbosity):
        for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), scope)
    return scope


def test_rare_pbmc_types_are_not_merged(shared):
    adata = load_published_data(shared / "data" / "pbmc3k.h5ad")
    genes = co.get.boundary_markers(adata, "leiden").genes
    pair = (genes["group"] == find_majority_cluster(adata, "FCGR3A+ Mono")) & (
        genes["versus"] == find_majority_cluster(adata, "CD14+ Mono")
    )
    assert "FCGR3A" in genes["gene"][pair].head(3).tolist()
    checked_types = set()
    for resolution in (1, 2, 3):
        co.tl.consensus_runs(run_leiden(adata, resolution=resolution), n_runs=30)
        co.tl.merge_clusters(adata, "leiden")
        for rare_type in ("Platelet", "DC"):
            cluster = find_majority_cluster(adata, rare_type)
            # Leiden itself does not always separate the dendritic cells from the monocytes.
            if (adata.obs["truth"][adata.obs["leiden"] == cluster] == rare_type).mean() > 0.5:
                assert cluster in adata.obs["leiden_merged"].cat.categories
                checked_types.add(rare_type)
    assert checked_types == {"Platelet", "DC"}


def test_beta_cell_markers_include_insulin(shared):
    adata = load_published_data(shared / "panel" / "baron_mouse.h5ad")
    genes = co.get.boundary_markers(adata, "truth").genes
    assert {"Ins1", "Ins2"} <= set(genes["gene"][genes["group"] == "beta"])


NAMING_GENES = {
    "data/pbmc3k": {
        "B": "MS4A1", "CD14+ Mono": "CD14", "CD8 T": "CD8A", "DC": "FCER1A", "FCGR3A+ Mono": "FCGR3A",
        "Memory CD4 T": "IL7R", "NK": "GNLY", "Naive CD4 T": "CCR7", "Platelet": "PPBP",
    },
    "panel/baron_mouse": {
        "B_cell": "Cd79a", "T_cell": "Trbc2", "activated_stellate": "Col1a1", "alpha": "Gcg", "beta": "Ins1",
        "delta": "Sst", "ductal": "Krt8", "endothelial": "Pecam1", "gamma": "Ppy", "macrophage": "C1qb",
        "quiescent_stellate": "Rgs5", "schwann": "Sox10",
    },
}  # fmt: skip


@pytest.mark.parametrize("name", NAMING_GENES)
def test_first_markers_include_a_canonical_gene(shared, name):
    adata = call_without_warnings(ad.read_h5ad, shared / f"{name}.h5ad")
    markers = co.get.cluster_markers(adata, "truth", n_genes=6)
    assert set(NAMING_GENES[name].items()) <= set(zip(markers["group"], markers["gene"], strict=True))


def test_published_pbmc_types_are_validated_and_not_flagged(shared):
    adata = load_published_data(shared / "data" / "pbmc3k.h5ad")
    co.tl.validate_boundaries(adata, "truth")
    table = co.get.cluster_boundaries(adata, "truth").set_index(["first", "second"])
    assert table["is_validated"]["Memory CD4 T", "Naive CD4 T"]
    assert co.get.cluster_stability(adata, "truth")["artefact"].isna().all()


def test_b_cells_of_two_conditions_are_one_type_under_any_column_name(shared):
    adata = load_published_data(shared / "data" / "kang_ifnb.h5ad")
    b_cells = adata.obs[adata.obs["truth"] == "B"]
    control, stimulated = b_cells.groupby("batch")["leiden"].agg(lambda labels: labels.mode()[0])
    for old_name, name in (("batch", "stim"), ("stim", "Donor")):
        adata.obs[name] = adata.obs.pop(old_name)
        step = co.get.cluster_stability(adata, "leiden")["next_step"][control]
        assert f'the same type as "{stimulated}" in another sample (see "{name}")' in step


@pytest.mark.filterwarnings("ignore", "error::FutureWarning")
@pytest.mark.parametrize("preset", [sc.Preset.ScanpyV1], indirect=True)  # it uses the scanpy 1 plot API
def test_notebook_annotates_pbmc_types(shared, monkeypatch, preset):
    counts = ad.read_h5ad(shared / "data" / "pbmc3k.h5ad")
    monkeypatch.setattr(sc.datasets, "pbmc3k", lambda: counts)
    obs = run_notebook("5-from-counts-to-names")["adata"].obs
    for name in ("B", "CD14+ Mono", "FCGR3A+ Mono", "DC", "Platelet"):
        assert obs["cell_type"][obs["truth"] == name].mode()[0] == name


@pytest.mark.filterwarnings("ignore", "error::FutureWarning")
@pytest.mark.parametrize("preset", [sc.Preset.ScanpyV1], indirect=True)  # it uses the scanpy 1 plot API
def test_notebook_names_and_replicates_the_types_of_three_donors(shared, preset):
    shutil.copy(shared / "data" / "kang_6samples.h5ad", "kang.h5ad")
    adata = run_notebook("4-donors-and-conditions")["adata"]
    assert adata.obs["cell_type"][adata.obs["truth"] == "CD14+ Monocytes"].mode()[0] == "CD14 Mono"
    assert co.get.summary(adata, "cell_type")["replication"]["CD14 Mono"] == "found again in 3 of 3 donors"


def test_the_sweep_finds_five_cell_lines(shared):
    adata = call_without_warnings(ad.read_h5ad, shared / "data" / "cellbench_5cl.h5ad")
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    call_without_warnings(sc.pp.highly_variable_genes, adata, n_top_genes=2000)
    call_without_warnings(sc.pp.pca, adata)
    co.tl.resolution_sweep(cluster_cells(adata))
    sweep = co.get.resolution_sweep(adata)
    assert adjusted_rand_score(adata.obs["truth"], sweep.partitions[sweep.recommended]) >= 0.95
    assert set(sweep.verdicts.loc[sweep.recommended]) == {"distinct"}


@pytest.mark.parametrize("preset", [sc.Preset.ScanpyV1], indirect=True)  # clusters depend on the preset
def test_rare_dendritic_cells_are_distinct(shared, preset):
    adata = call_without_warnings(ad.read_h5ad, shared / "data" / "pbmc3k.h5ad")
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    call_without_warnings(sc.pp.highly_variable_genes, adata, n_top_genes=2000, subset=True)
    call_without_warnings(sc.pp.scale, adata, zero_center=True, max_value=10)
    call_without_warnings(sc.pp.pca, adata, n_comps=30)
    co.tl.consensus_runs(cluster_cells(adata), n_runs=30)
    majority_cluster = adata.obs["leiden"][adata.obs["truth"] == "DC"].mode()[0]
    assert co.get.cluster_stability(adata, "leiden")["verdict"][majority_cluster] == "distinct"


def test_graphs_of_imaging_data_with_duplicate_cells_match_scanpy(shared):
    points = call_without_warnings(ad.read_h5ad, shared / "data" / "risom_mibi70k.h5ad").X[::20].toarray()
    adata = build_embedded_adata(points)
    graph, is_sampled = capture_run_graphs(adata)[0]
    assert adata.uns["coassoc"]["spied"]["protocol"]["graph"] == "rebuild"
    copies = ~points[is_sampled].any(axis=1)
    assert copies.sum() > 100
    assert (graph[copies][:, copies].data == 1).all()
    expected = build_embedded_adata(points[is_sampled]).obsp["connectivities"]
    differences = abs(graph - expected)[~copies][:, ~copies].max(axis=1).toarray()
    assert np.mean(differences < 1e-4) > 0.95  # the remaining cells have tied neighbors


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("cellbench_5cl", ["A549", "H1975", "H2228", "HCC827"]),
        ("hashing_4lines", ["HEK", "K562", "KG1", "THP1"]),
        ("pbmc3k", ["B", "Platelet"]),
        ("null_naive_cd8", []),
    ],
)
def test_known_types_are_distinct(shared, name, types):
    stored = np.load(shared / "panel" / f"{name}.npz")
    adata = run_leiden(build_embedded_adata(stored["pca"], stored["truth"]))
    co.tl.consensus_runs(adata, n_runs=30)
    verdicts = co.get.cluster_stability(adata, "leiden")["verdict"]
    majority_clusters = pd.crosstab(adata.obs["truth"], adata.obs["leiden"]).idxmax(axis=1)
    assert (verdicts[majority_clusters[types]] == "distinct").all()
    assert (verdicts == "distinct").any() == bool(types)
    co.tl.consensus_tree(adata, n_runs=20)
    assert (co.get.consensus_tree(adata).nodes["verdict"] == "distinct").any() == bool(types)


def load_panel_set(shared, name, label_key):
    stored = np.load(shared / "panel" / f"{name}.npz")
    adata = run_leiden(build_embedded_adata(stored["pca"], stored[label_key]))
    co.tl.consensus_runs(adata)
    co.tl.merge_clusters(adata, "leiden")
    return adata


@pytest.mark.parametrize("preset", [sc.Preset.ScanpyV1], indirect=True)  # clusters depend on the preset
def test_merging_keeps_a_rare_type_that_the_runs_do_not_recover(shared, preset):
    adata = load_panel_set(shared, "pbmc3k", "truth")
    cluster = find_majority_cluster(adata, "DC")
    assert co.get.cluster_stability(adata, "leiden")["verdict"][cluster] == "unstable"
    assert cluster in adata.obs["leiden_merged"].cat.categories


@pytest.mark.parametrize("preset", [sc.Preset.ScanpyV1], indirect=True)  # clusters depend on the preset
def test_merging_does_not_chain_the_stages_of_a_trajectory(shared, preset):
    obs = load_panel_set(shared, "endocrinogenesis", "truth_fine").obs
    before, after = (adjusted_rand_score(obs["truth"], obs[key]) for key in ("leiden", "leiden_merged"))
    assert obs["leiden_merged"].nunique() < obs["leiden"].nunique()
    assert after > before - 0.05
