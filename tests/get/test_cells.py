import importlib

from numpy.testing import assert_array_equal
from prepare import call_without_warnings, get_embedding

import coassoc as co


def test_labels_and_coordinates_match_the_object(pbmc):
    cell_data = co.get.cells(pbmc, "leiden", color="phase")
    assert cell_data.groups.tolist() == pbmc.obs["leiden"].tolist()
    assert cell_data.annotations["phase"].tolist() == pbmc.obs["phase"].tolist()
    assert_array_equal(cell_data.embedding, get_embedding(pbmc, "umap"))
    assert_array_equal(co.get.cells(pbmc, "leiden", basis="pca").embedding, get_embedding(pbmc, "pca")[:, :2])


def test_embedding_is_none_when_absent(cells):
    del cells.obsm["X_pca"]
    assert co.get.cells(cells, "kind").embedding is None


def test_mudata_uses_the_umap_of_a_modality(pbmc):
    mudata = call_without_warnings(importlib.import_module, "mudata")
    mdata = call_without_warnings(mudata.MuData, {"rna": pbmc})
    mdata.obs["joint"] = pbmc.obs["leiden"]
    assert_array_equal(co.get.cells(mdata, "joint").embedding, get_embedding(pbmc, "umap"))
    co.tl.consensus_runs(mdata, n_runs=3, like="joint")
    for options in ({}, {"basis": "rna:X_umap"}):
        ax = co.pl.cluster_boundaries(mdata, "joint", show=False, **options)
        assert_array_equal(ax.collections[0].get_offsets(), get_embedding(pbmc, "umap"))
