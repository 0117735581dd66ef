import pandas as pd
import pytest
from prepare import find_majority_cluster, run_leiden, simulate_blobs, write_and_read
from sklearn.metrics import adjusted_rand_score

import coassoc as co


def test_methods_text_reports_a_merge_into_a_user_column(pbmc):
    expected = co.get.methods(co.tl.merge_clusters(pbmc, "leiden", key_added="final", copy=True), "leiden")
    pbmc.obs["final"] = "mine"
    co.tl.merge_clusters(pbmc, "leiden", key_added="final")
    assert co.get.methods(pbmc, "leiden") == expected
    assert '"final"' in expected


def test_overclustered_types_are_merged_but_not_across_gaps(overclustered, tmp_path):
    names = overclustered.obs["leiden"].cat.categories
    assert len(names) > 6
    overclustered.uns["leiden_colors"] = [f"#0000{k:02x}" for k in range(len(names))]
    co.tl.merge_clusters(overclustered, "leiden")
    merged, rare = overclustered.obs["leiden_merged"], find_majority_cluster(overclustered, 2)
    assert adjusted_rand_score(merged, overclustered.obs["truth"]) == 1
    assert (pd.crosstab(overclustered.obs["leiden"], merged) > 0).sum(axis=1).eq(1).all()
    assert merged.cat.categories.str.len().max() <= 12
    colors = dict(zip(merged.cat.categories, overclustered.uns["leiden_merged_colors"], strict=True))
    assert colors[rare] == overclustered.uns["leiden_colors"][names.get_loc(rare)]

    reloaded = write_and_read(overclustered, tmp_path / "merged.h5ad")
    table = reloaded.uns["coassoc"]["consensus"]["merges"]["leiden_merged"]["table"]
    assert len(table) == len(names) - 3
    first = table.iloc[0]
    mean_c = co.get.cluster_coassociation(overclustered, "leiden")
    assert first["consensus"] == pytest.approx(mean_c.loc[first["group"], first["partner"]])
    assert f"{first['group']} was merged with {first['partner']}" in co.get.methods(reloaded, "leiden_merged")
    assert len(co.get.cluster_stability(reloaded, "leiden_merged")) == 3


def test_correct_clustering_is_unchanged():
    adata = run_leiden(simulate_blobs([200, 200, 200], 10), resolution=0.3)
    co.tl.consensus_runs(adata, n_runs=20)
    co.tl.merge_clusters(adata, "leiden")
    pd.testing.assert_series_equal(adata.obs["leiden_merged"], adata.obs["leiden"], check_names=False)


def test_merging_preserves_user_columns(overclustered):
    overclustered.obs["leiden_merged"] = "mine"
    with pytest.raises(ValueError, match="leiden_merged"):
        co.tl.merge_clusters(overclustered, "leiden")
    assert set(overclustered.obs["leiden_merged"]) == {"mine"}
    co.tl.merge_clusters(overclustered, "leiden", key_added="final")
    overclustered.obs["final"] = overclustered.obs["final"].cat.rename_categories(["T", "B", "DC"])
    co.tl.consensus_runs(overclustered, n_runs=5, like="leiden")
    assert set(overclustered.obs["final"]) == {"T", "B", "DC"}


def test_getter_and_tool_give_identical_merges(overclustered):
    before = repr(overclustered)
    proposed = co.get.merge_clusters(overclustered, "leiden")
    assert repr(overclustered) == before
    co.tl.merge_clusters(overclustered, "leiden")
    assert proposed.labels.tolist() == overclustered.obs["leiden_merged"].tolist()
    assert len(proposed.table) == overclustered.obs["leiden"].nunique() - 3


@pytest.mark.parametrize("seed", [1, 5])
def test_many_slices_of_a_round_type_are_merged(seed):
    adata = run_leiden(simulate_blobs([500, 400, 20], 12, seed), resolution=2)
    co.tl.consensus_runs(adata, n_runs=30, rng=seed)
    assert adjusted_rand_score(co.get.merge_clusters(adata, "leiden").labels, adata.obs["truth"]) == 1
