import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from prepare import call_without_warnings, simulate_counts
from scipy import sparse

import coassoc as co
from coassoc._adata import gene_samples

TYPES = np.repeat([0, 1, 2], [120, 80, 40])


@pytest.fixture
def counts():
    """Type 0 is four times as deep as the others."""
    values = simulate_counts(TYPES, np.array([4000, 1000, 1000])[TYPES], fold_change=4)
    obs = pd.DataFrame({"type": pd.Categorical(TYPES.astype(str))}).rename(index=str)
    var = pd.DataFrame(index=[f"G{index}" for index in range(600)])
    return ad.AnnData(sparse.csr_matrix(values, dtype=np.float32), obs, var)


@pytest.fixture
def logged(counts):
    adata = counts.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def test_markers_are_the_simulated_ones_and_shares_equal_pandas(logged):
    markers = co.get.cluster_markers(logged, "type", n_genes=8)
    assert (markers["gene"].str[1:].astype(int) // 20 == markers["group"].astype(int)).all()
    assert markers.groupby("group")["effect"].is_monotonic_decreasing.all()
    is_expressed = logged.to_df() > 0
    for row in markers.itertuples():
        expected = is_expressed[row.gene].groupby(logged.obs["type"] == row.group).mean()
        assert_allclose([row.share_rest, row.share], expected)


@pytest.mark.parametrize(
    "layout", ["counts in X", "counts in raw", "scaled X and raw", "scaled X and a layer"]
)
def test_each_layout_gives_the_markers_of_logged_values(counts, logged, layout):
    expected = co.get.cluster_markers(logged, "type")
    adata, slot = logged, "X"
    if layout == "counts in X":
        adata = counts
    elif layout == "scaled X and a layer":
        adata.layers["counts"], slot = counts.X, "layers['counts']"
    else:
        adata.raw, slot = counts, "X" if layout == "counts in raw" else "raw.X"
    if layout.startswith("scaled"):
        call_without_warnings(sc.pp.scale, adata, zero_center=True)
    markers = co.get.cluster_markers(adata, "type")
    assert_frame_equal(markers, expected, atol=1e-4)
    assert markers.attrs["matrix"].split(",")[0] == slot


def test_scaled_values_keep_their_shares_and_missing_values_affect_only_their_gene(logged):
    shares = (logged.to_df() > 0).groupby(logged.obs["type"]).mean().stack()
    call_without_warnings(sc.pp.scale, logged, zero_center=True)
    logged.X[::2, 590:], logged.X[:, 589] = np.nan, np.inf
    markers = co.get.cluster_markers(logged, "type").set_index(["group", "gene"])
    is_saturated = shares.unstack().min()[markers.index.get_level_values("gene")].to_numpy() == 1
    assert len(markers) == 30
    assert_allclose(markers["share"][~is_saturated], shares[markers.index][~is_saturated], atol=0.03)


@pytest.mark.parametrize("layout", ["var", "raw with identifiers", "raw with row numbers"])
def test_symbols_replace_identifiers(logged, layout):
    expected = co.get.cluster_markers(logged, "type")["gene"].tolist()
    logged.var["feature_name"] = logged.var_names
    logged.var_names = [f"ENSG{index:011}" for index in range(600)]
    if layout != "var":
        logged.raw = ad.AnnData(logged.X, var=logged.var[[]] if "identifiers" in layout else None)
    assert co.get.cluster_markers(logged, "type")["gene"].tolist() == expected


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_matrix.toarray])
def test_backed_and_reordered_objects_give_the_same_markers(counts, container, monkeypatch):
    expected = co.get.cluster_markers(counts, "type")
    monkeypatch.setattr(gene_samples, "BLOCK_ENTRIES", 20_000)
    reordered = counts[::-1].copy()
    reordered.X = container(reordered.X)
    reordered.write_h5ad("counts.h5ad")
    backed = ad.read_h5ad("counts.h5ad", backed="r")
    assert_frame_equal(co.get.cluster_markers(backed, "type"), expected)
    backed.file.close()


def test_a_mudata_gives_the_markers_of_its_rna(counts):
    protein = ad.AnnData(np.ones((240, 2)), counts.obs[[]][::-1], pd.DataFrame(index=["a", "b"]))
    mdata = call_without_warnings(mudata.MuData, {"protein": protein, "rna": counts})
    mdata.obs["type"] = counts.obs["type"]
    assert_frame_equal(co.get.cluster_markers(mdata, "type"), co.get.cluster_markers(counts, "type"))


def test_nodes_have_the_shares_of_their_cells(pbmc):
    co.tl.consensus_tree(pbmc, n_runs=10)
    membership = co.get.consensus_tree(pbmc).membership
    markers = co.get.cluster_markers(pbmc, "tree", nodes=True, n_genes=1)
    assert markers["group"].tolist() == membership.columns[1:].tolist()
    is_expressed = (pbmc.raw.to_adata().to_df() if pbmc.raw else pbmc.to_df("counts")) > 0
    expected = [is_expressed[row.gene][membership[row.group]].mean() for row in markers.itertuples()]
    assert_allclose(markers["share"], expected)


def test_an_object_without_genes_has_no_markers(overclustered):
    assert co.get.cluster_markers(overclustered, "leiden").empty
