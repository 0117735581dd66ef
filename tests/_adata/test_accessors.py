import mudata
import numpy as np
import oracle
import pandas as pd
import pytest
import scanpy as sc
from anndata.acc import A
from mudata.acc import A as M
from prepare import call_getters_and_plots, compute_neighbors, compute_run_labels, get_protocol, run_leiden

import coassoc as co


@pytest.mark.parametrize(
    ("option", "key", "accessor", "text"),
    [
        ("like", "kind", A.obs["kind"], "obs.kind"),
        ("unit", "donor", A.obs["donor"], "obs.donor"),
        ("stratify", "kind", A.obs["kind"], "obs.kind"),
        ("restrict_to", ("kind", ["a"]), (A.obs["kind"], ["a"]), ("obs.kind", ["a"])),
        ("use_rep", "X_pca", A.obsm["X_pca"], "obsm.X_pca"),
        ("use_rep", "X", A.X, "X"),
        ("neighbors_key", "neighbors", A.obsp["connectivities"], "obsp.connectivities"),
        ("layer", "scaled", A.layers["scaled"], "layers.scaled"),
        ("mask_var", "chosen", A.var["chosen"], "var.chosen"),
    ],
)
def test_accessor_and_key_give_identical_runs(cells, option, key, accessor, text):
    cells.layers["scaled"] = cells.X * np.linspace(1, 1.1, 120, dtype=np.float32)
    cells.var["chosen"] = np.arange(120) > 3
    perturb = "features" if option in ("layer", "mask_var") else "cells"
    expected = compute_run_labels(cells, perturb=perturb, **{option: key})
    for value in (accessor, text):
        np.testing.assert_array_equal(compute_run_labels(cells, perturb=perturb, **{option: value}), expected)


def test_a_layer_can_be_the_representation(cells):
    expected = compute_run_labels(cells, use_rep="X", resolution=1)
    cells.layers["moved"], cells.X = cells.X, None
    np.testing.assert_array_equal(
        compute_run_labels(cells, use_rep=A.layers["moved"], resolution=1), expected
    )


def test_x_accessor_overrides_raw(pbmc):
    expected = co.get.boundary_markers(pbmc, "leiden", use_raw=False).genes
    pd.testing.assert_frame_equal(co.get.boundary_markers(pbmc, A.obs["leiden"], layer=A.X).genes, expected)


def test_getters_plots_and_report_accept_accessors(pbmc, preset, tmp_path):
    assert call_getters_and_plots(pbmc, A.obs["leiden"]) > 25
    expected = oracle.compute_jaccard(pbmc.obsm["consensus_runs"], oracle.get_codes(pbmc, "leiden"))
    np.testing.assert_allclose(co.get.cluster_stability(pbmc, A.obs["leiden"])["jaccard"], expected)
    co.tl.merge_clusters(pbmc, A.obs["leiden"], key_added=A.obs["merged"])
    assert co.get.cells(pbmc, "obs.merged", basis=A.obsm["X_pca"]).embedding.columns.name == "X_pca"
    co.tl.consensus_tree(pbmc, n_runs=10, batch_key=A.obs["phase"])
    ax = co.pl.consensus_tree(pbmc, color=A.X[:, "CD52"], show=False)
    assert "CD52" in ax.figure.axes[-1].get_ylabel()
    path = tmp_path / "report.html"
    co.report.write(pbmc, path, A.obs["leiden"], color=A.obs["bulk_labels"], basis=A.obsm["X_umap"])
    assert 'The labels of "bulk_labels"' in path.read_text(encoding="utf-8")


def test_column_name_takes_precedence_over_accessor_string(pbmc):
    pbmc.obs["obs.leiden"] = pbmc.obs["phase"]
    assert set(co.get.cells(pbmc, "obs.leiden").groups) == set(pbmc.obs["phase"])


@pytest.mark.parametrize("options", [{"like": A.var["n_counts"]}, {"use_rep": A.obsp["distances"]}], ids=str)
def test_accessor_of_wrong_slot_is_rejected(pbmc, options):
    with pytest.raises(TypeError, match="must point to"):
        co.tl.consensus_runs(pbmc, **options)


def test_modality_runs_equal_anndata_runs_under_each_preset(cells, preset):
    del cells.obsm["X_pca"], cells.uns["pca"]
    sc.pp.pca(cells, n_comps=10)
    run_leiden(compute_neighbors(cells), resolution=0.3)
    cells.obsm[preset.umap.key_added or "X_umap"] = np.random.default_rng(0).normal(size=(300, 2))
    mdata = mudata.MuData({"rna": cells})
    co.tl.consensus_runs(mdata, n_runs=5, like=M.mod["rna"].obs["leiden"])
    assert (get_protocol(mdata)["like"], get_protocol(mdata)["resolution"]) == ("rna:leiden", [0.3])
    np.testing.assert_array_equal(mdata.obsm["consensus_runs"], compute_run_labels(cells.copy(), n_runs=5))
    assert set(co.get.cluster_stability(mdata, "rna:leiden")["verdict"]) == {"distinct"}
    for basis in (None, "rna:umap", "rna:X_umap"):
        embedding = co.get.cells(mdata, "rna:leiden", basis=basis).embedding
        np.testing.assert_array_equal(embedding, cells.obsm[preset.umap.key_added or "X_umap"])
