"""One score and one selection decide the merges, the next steps and the cut of the tree."""

import html
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prepare import build_embedded_adata, run_leiden, simulate_blobs, simulate_continuum, write_and_read

import coassoc as co
from coassoc._storage.store import Store
from coassoc._tree.selection import Dendrogram


def list_cuts(merges, node, n_atoms):
    """Every set of disjoint nodes that covers `node`."""
    if node < n_atoms:
        return [[node]]
    first, second = (list_cuts(merges, child, n_atoms) for child in merges[node - n_atoms])
    return [[node], *(left + right for left in first for right in second)]


@pytest.mark.parametrize("seed", range(5))
def test_selection_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    roots, merges = list(range(9)), []
    for node in range(9, 17):
        merges.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(node)
    gains = rng.normal(size=17)
    dendrogram = Dendrogram(None, np.eye(9), np.array(merges), None, None, None)
    expected = max(list_cuts(merges, 16, 9), key=lambda cut: gains[cut].sum())
    assert sorted(dendrogram.select_nodes(gains)) == sorted(expected)


def test_scores_match_their_definition(overclustered):
    co.tl.merge_clusters(overclustered, "leiden")
    ladder = overclustered.uns["coassoc"]["consensus"]["merge_ladder"]
    microclusters = overclustered.obsm["consensus_ladder"]
    codes = oracle.get_codes(overclustered, "leiden_merged")
    levels = np.where(microclusters >= 0, ladder["clusters"][:, microclusters + ladder["starts"][:-1]], -1)
    jaccard = np.array([oracle.compute_jaccard(labels, codes) for labels in levels])
    chance = np.maximum(0.4, np.bincount(codes) / len(codes))
    weights = np.exp(-(np.log2(ladder["resolutions"] / 0.5) ** 2) / 32)
    expected = np.average(np.maximum((jaccard - chance) / (1 - chance), 0), axis=0, weights=weights)
    table = co.get.merge_clusters(overclustered, "leiden").table
    indices = overclustered.obs["leiden_merged"].cat.categories.get_indexer(table["merged"])
    assert len(table)
    assert_allclose(table["merged_score"], expected[indices], atol=1e-6)


@pytest.mark.parametrize("is_imported", [False, True])
@pytest.mark.parametrize("resolution", [1, 3])
def test_next_steps_are_the_merges_and_merging_again_changes_nothing(pbmc, resolution, is_imported):
    co.tl.consensus_runs(run_leiden(pbmc, resolution=resolution), n_runs=20)
    if is_imported:
        co.tl.import_runs(pbmc, pbmc.obsm["consensus_runs"])
    steps = co.get.cluster_stability(pbmc, "leiden")["next_step"]
    assert co.get.cluster_stability(pbmc[::-1], "leiden")["next_step"].equals(steps)
    co.tl.merge_clusters(pbmc, "leiden")
    final_names = pbmc.obs.groupby("leiden")["leiden_merged"].first().astype(str)
    expected = ('merge it into "' + final_names + '"')[final_names.duplicated(keep=False)]
    assert steps[steps.str.startswith("merge")].to_dict() == expected.to_dict()
    assert len(expected) or is_imported
    reordered = write_and_read(pbmc[::-1].copy(), "merged.h5ad")
    assert co.get.merge_clusters(reordered, "leiden_merged").table.empty
    assert co.get.cluster_stability(reordered, "leiden")["next_step"].equals(steps)


def test_following_the_advice_does_not_worsen_the_summary(overclustered):
    co.tl.merge_clusters(overclustered, "leiden")
    before, after = (co.get.summary(overclustered, name) for name in ("leiden", "leiden_merged"))
    assert (after["n_weak_cells"], after["share_recovered"]) == (0, 1)
    assert before["n_weak_cells"] > 100


def test_single_cells_join_their_type():
    adata = run_leiden(simulate_blobs([200] * 3, 12), resolution=0.3)
    co.tl.consensus_runs(adata, n_runs=10)
    labels = adata.obs["leiden"].to_numpy(object)
    labels[::40] = [f"cell_{index}" for index in range(15)]
    adata.obs["fragments"] = pd.Categorical(labels)
    assert oracle.is_same_partition(co.get.merge_clusters(adata, "fragments").labels, adata.obs["truth"])


def test_an_annotation_is_judged_at_its_own_scales_and_merged_on_request(overclustered):
    names = np.array(["T", "B", "DC"], object)[overclustered.obs["truth"].to_numpy(int)]
    names[:500:2] = "NK"  # half of one type, at random
    overclustered.obs["cell_type"] = pd.Categorical(names)
    table = co.get.cluster_stability(overclustered, "cell_type")
    assert table["verdict"].to_dict() == {
        "B": "distinct",
        "DC": "distinct",
        "NK": "unstable",
        "T": "unstable",
    }
    assert not table["next_step"].str.startswith("merge").any()
    co.report.write(overclustered, "report.html", "cell_type")
    assert "Accept or reject" not in html.unescape(Path("report.html").read_text(encoding="utf-8"))
    with pytest.raises(ValueError, match="merge_annotation=True"):
        co.tl.merge_clusters(overclustered, "cell_type")
    co.tl.merge_clusters(overclustered, "cell_type", merge_annotation=True)
    assert set(overclustered.obs["cell_type_merged"]) == {"B", "DC", "NK+T"}
    assert co.get.cluster_stability(overclustered, "cell_type")["next_step"]["T"] == 'merge it into "NK+T"'


def test_the_ladder_is_removed_with_its_runs_and_never_replaces_user_data(overclustered):
    co.tl.merge_clusters(overclustered, "leiden")
    expected = overclustered.obs["leiden_merged"].copy()
    co.tl.add_runs(overclustered, 1)
    assert "consensus_ladder" not in overclustered.obsm
    overclustered.obsm["consensus_ladder"] = np.ones((920, 2))
    co.tl.merge_clusters(overclustered, "leiden")
    assert overclustered.obs["leiden_merged"].equals(expected)
    assert overclustered.obsm["consensus_ladder"].shape == (920, 2)


def test_confidence_is_low_for_a_rare_type_inside_a_large_group():
    adata = simulate_blobs([600, 500, 20], 14)
    co.tl.consensus_tree(adata, n_runs=10)
    truth = adata.obs["truth"].to_numpy(int)
    assert oracle.is_same_partition(adata.obs["tree"], truth)
    confidence = Store(adata).get_ensemble("tree").ladder.compute_confidence(truth % 2)
    assert np.median(confidence[truth == 2]) < 0.6
    assert np.median(confidence[truth == 0]) > 0.9


def test_the_tree_separates_small_types_on_a_dense_graph():
    adata = simulate_blobs([150] * 4, 14)
    co.tl.consensus_tree(adata, n_runs=10, use_rep="X_pca", graph_method="snn", n_neighbors=20)
    assert oracle.is_same_partition(adata.obs["tree"], adata.obs["truth"])


def test_a_continuum_has_one_coarse_group_and_no_distinct_merged_group():
    adata = run_leiden(simulate_continuum("line", 0))
    co.tl.consensus_runs(adata, n_runs=20)
    co.tl.merge_clusters(adata, "leiden")
    assert not co.get.summary(adata, "leiden_merged")["verdicts"]["distinct"]


@pytest.mark.parametrize("n_cells", [450, 900])
def test_a_recovered_neighbor_decides_the_verdict_whatever_its_size(n_cells):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n_cells + 200, 5))
    points[n_cells:, 0] = rng.uniform(2, 14, 200)  # a sparse tail
    truth = (np.arange(len(points)) >= n_cells).astype(int)
    adata = build_embedded_adata(points, truth)
    co.tl.import_runs(adata, np.column_stack([truth] * 4))
    assert co.get.cluster_stability(adata, "truth")["verdict"].tolist() == ["continuous"] * 2
