"""Results stored by every earlier release are fully readable."""

from pathlib import Path

import anndata as ad
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from prepare import collect_results, write_and_read

import coassoc as co


def read_stored_file(version):
    return ad.read_h5ad(Path(__file__).parent.parent / "data" / f"format_{version}.h5ad")


@pytest.mark.parametrize("cells", [slice(None), slice(45, None, -1)])
def test_version_1_migration_preserves_user_edits(cells):
    adata = read_stored_file(1)[cells].copy()
    adata.obs.loc[adata.obs_names[3], "leiden_margin"] = 7
    assert co.get.consensus_partition(adata, "linked").rule["threshold"] == 0.9
    co.tl.consensus_partition(adata)
    adata = write_and_read(adata, "migrated.h5ad")
    assert adata.uns["coassoc"]["consensus"]["format_version"] == 3
    assert "single_batch" in co.get.cluster_stability(adata, "leiden")
    co.tl.consensus_runs(adata, n_runs=2, resolution=1)
    retained_columns = [name for name in adata.obs if not name.startswith("sweep")]
    assert set(retained_columns) == {
        "donor",
        "leiden",
        "consensus_ensemble",
        "leiden_margin",
        "consensus",
        "linked",
    }
    assert set(adata.obsp) == {"connectivities", "distances"}


def test_version_1_columns_with_unverifiable_checksums_are_preserved():
    adata = read_stored_file(1)[:50].copy()
    adata.obs_names = [*adata.obs_names[:49], "renamed"]
    assert co.get.consensus_partition(adata).rule["method"] == "binder"
    co.tl.consensus_runs(adata, n_runs=2, resolution=1)
    assert {"consensus", "linked", "leiden_margin"} <= set(adata.obs)


def test_format_version_1_is_fully_readable():
    adata = read_stored_file(1)
    record, labels = adata.uns["coassoc"]["consensus"], adata.obsm["consensus_runs"]
    assert record["format_version"] == 1
    assert co.get.runs(adata)["seed"].tolist() == record["runs"]["seed"].tolist()
    assert_array_equal(
        adata.obsp["consensus_coassociation"].toarray(),
        oracle.compute_coassociation(labels).astype(np.float32),
    )
    assert co.get.consensus_partition(adata).loss == pytest.approx(
        oracle.compute_loss(oracle.compute_coassociation(labels), oracle.get_codes(adata))
    )
    table = co.get.cluster_stability(adata, "leiden")
    assert_allclose(table["jaccard"], oracle.compute_jaccard(labels, oracle.get_codes(adata, "leiden")))
    common_columns = [
        "n_cells",
        "consensus",
        "jaccard",
        "union_jaccard",
        "split_rate",
        "merge_rate",
        "batch_share",
    ]
    assert_allclose(table[common_columns], record["stability"]["leiden"]["table"][common_columns])
    assert "single_batch" in table
    assert co.get.resolution_sweep(adata).table.index.tolist() == [0.5, 2]
    assert "80% of the cells" in co.get.methods(adata)
    assert [len(result) > 0 for result in collect_results(adata)] == [True] * 8
    co.tl.add_runs(adata, 2)
    assert "leiden_margin" not in adata.obs


def test_format_version_2_is_fully_readable():
    adata = read_stored_file(2)
    record, labels = adata.uns["coassoc"]["consensus"], adata.obsm["consensus_runs"]
    assert record["format_version"] == 2
    assert co.get.runs(adata)["seed"].tolist() == record["runs"]["seed"].tolist()
    assert co.get.consensus_partition(adata).loss == pytest.approx(
        oracle.compute_loss(oracle.compute_coassociation(labels), oracle.get_codes(adata))
    )
    table = co.get.cluster_stability(adata, "leiden")
    assert_allclose(table["jaccard"], oracle.compute_jaccard(labels, oracle.get_codes(adata, "leiden")))
    assert "single_batch" in table
    assert co.get.resolution_sweep(adata).table.index.tolist() == [0.5, 2]
    assert co.get.consensus_tree(adata).nodes.query("in_cut")["n_cells"].tolist() == [30, 25, 20]
    assert "leiden_merged" in co.get.methods(adata, "leiden")
    co.tl.add_runs(adata, 2)
    assert ("leiden_margin" in adata.obs, "leiden_merged" in adata.obs) == (False, True)


def test_newer_format_version_is_rejected(pbmc):
    pbmc.uns["coassoc"]["consensus"]["format_version"] = 99
    for call in (co.get.runs, co.tl.consensus_runs):
        with pytest.raises(ValueError, match="later version"):
            call(pbmc)


def test_record_with_missing_option_is_readable(pbmc):
    expected = co.get.methods(pbmc, "leiden")
    del pbmc.uns["coassoc"]["consensus"]["protocol"]["refit_pca"]
    assert co.get.methods(pbmc, "leiden") == expected
    del pbmc.uns["coassoc"]["consensus"]["protocol"]["resolution"]
    assert "not on record" in co.get.methods(pbmc, "leiden")


def test_format_version_3_is_fully_readable():
    adata = read_stored_file(3)
    assert adata.uns["coassoc"]["consensus"]["format_version"] == 3
    table = co.get.cluster_stability(adata, "leiden_merged")
    codes = oracle.get_codes(adata, "leiden_merged")
    assert_allclose(table["jaccard"], oracle.compute_jaccard(adata.obsm["consensus_runs"], codes))
    assert "single_batch" in table
    assert co.get.merge_clusters(adata, "leiden").labels.tolist() == adata.obs["leiden_merged"].tolist()
    methods = co.get.methods(adata, "leiden_merged")
    assert "coassoc 0.4.0" in methods
    assert "Jaccard index of 0.7 or more" in methods
    assert co.get.resolution_sweep(adata).table.index.tolist() == [0.5, 2]
    assert co.get.consensus_tree(adata).nodes.query("in_cut")["n_cells"].tolist() == [30, 25, 20]
