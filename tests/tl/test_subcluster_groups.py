import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal
from prepare import (
    call_getters_and_plots,
    call_without_warnings,
    preprocess_counts,
    read_report_data,
    write_and_read,
)
from sklearn.metrics import adjusted_rand_score

import coassoc as co
from coassoc import cli

SUBTYPES = np.repeat(np.arange(5), [150, 100, 70, 300, 120])


@pytest.fixture(scope="module")
def _tissue():
    """The first three subtypes are one lineage. Two donors differ in all cells."""
    rng = np.random.default_rng(0)
    lineage, donor = np.maximum(SUBTYPES - 2, 0), np.arange(740) % 2
    rates = rng.lognormal(0, 1, 600) * rng.lognormal(0, 1, (3, 600))[lineage]
    rates *= (
        np.where(np.arange(600) // 20 == SUBTYPES[:, None], 3, 1) * rng.lognormal(0, 0.3, (2, 600))[donor]
    )
    obs = pd.DataFrame({"subtype": SUBTYPES, "donor": donor}).rename(index=str)
    adata = preprocess_counts(rng.poisson(rates), obs)
    adata.obs["type"] = pd.Categorical.from_codes(lineage, ["T", "B", "M"])
    return adata


@pytest.fixture
def tissue(_tissue):
    return _tissue.copy()


def test_subtypes_are_found_within_batches_and_judged_by_their_own_level(tissue):
    before = co.get.cluster_stability(tissue, "type", batch_key="donor")
    co.tl.subcluster_groups(tissue, "type", "T", batch_key="donor", n_runs=20, key_added="fine")
    assert tissue.obs["fine"].cat.categories.tolist() == ["T,0", "T,1", "T,2", "B", "M"]
    assert adjusted_rand_score(SUBTYPES, tissue.obs["fine"]) > 0.98
    assert_frame_equal(co.get.cluster_stability(tissue, "type", batch_key="donor"), before)

    adata = write_and_read(tissue[::-1].copy(), "fine.h5ad")
    adata.obs["named"] = adata.obs.pop("fine").cat.rename_categories({"T,0": "naive"})
    table = co.get.cluster_stability(adata, "named")
    nodes = (
        co.get.consensus_tree(adata, key="fine_level1")
        .nodes.query("in_cut")
        .sort_values("n_cells", ascending=False)
    )
    assert table["jaccard"].tolist() == pytest.approx([*nodes["jaccard"], *before["jaccard"][["B", "M"]]])
    assert table["verdict"].tolist() == [*["distinct"] * 3, *before["verdict"][["B", "M"]]]
    methods = co.get.methods(adata, "named")
    assert 'cells of "T" in "type" were then sub-clustered' in methods
    assert 'centred within each batch of "donor"' in methods
    co.report.write(adata, "report.html", "named")
    assert [entry["verdict"] for entry in read_report_data()["entries"]] == table["verdict"].tolist()
    matched = co.get.matched_runs(adata, "named")[0].dropna()
    assert (matched == adata.obs["named"][matched.index]).mean() > 0.95
    assert call_getters_and_plots(adata, "named") > 20


def test_it_repeats_on_its_own_result(tissue):
    tissue.obs["type"] = tissue.obs["type"].astype(str).replace({"B": "other", "M": "other"})
    for name in ("other", "T"):
        co.tl.subcluster_groups(tissue, "type", name, batch_key="donor", n_runs=20, key_added="type")
    assert adjusted_rand_score(SUBTYPES, tissue.obs["type"]) > 0.98
    assert co.get.methods(tissue, "type").count("were then sub-clustered") == 2
    assert (co.get.cluster_stability(tissue, "type")["verdict"] == "distinct").all()


def test_a_lineage_without_structure_stays_whole(tissue):
    call_without_warnings(tissue.write_h5ad, "in.h5ad")
    arguments = "subcluster in.h5ad -o out.h5ad --groupby type --group B --batch-key donor"
    assert CliRunner().invoke(cli.commands, arguments, catch_exceptions=False).exit_code == 0
    assert ad.read_h5ad("out.h5ad").obs["type_fine"].equals(tissue.obs["type"])


def test_slices_by_depth_are_not_kept():
    rng = np.random.default_rng(0)
    adata = preprocess_counts(rng.poisson(rng.lognormal(0, 1, 400) * rng.choice([0.3, 2], (400, 1))))
    adata.obs["type"] = "all"
    co.tl.subcluster_groups(adata, "type", "all", n_runs=10)
    assert (adata.obs["type_fine_level1"].nunique(), adata.obs["type_fine"].nunique()) == (2, 1)


def test_without_genes_it_uses_the_embedding(overclustered):
    overclustered.obs["type"] = np.where(overclustered.obs["truth"] == 2, "rare", "common")
    co.tl.subcluster_groups(overclustered, "type", ["common"], n_runs=10)
    assert adjusted_rand_score(overclustered.obs["truth"], overclustered.obs["type_fine"]) == 1
    assert 'sub-clustered on the embedding "X_pca"' in co.get.methods(overclustered, "type_fine")


def test_bad_input_changes_nothing(tissue):
    tissue.obs["type_fine"] = "mine"
    tissue.obsm["own_level1_pca"] = np.ones((740, 2))
    obs = tissue.obs.copy()
    for groups, key_added, message in (
        ("X", "new", "no cells in 'X'"),
        ("T", None, "exists"),
        ("T", "own", "is your own"),
    ):
        with pytest.raises(ValueError, match=message):
            co.tl.subcluster_groups(tissue, "type", groups, key_added=key_added)
    assert_frame_equal(tissue.obs, obs)
