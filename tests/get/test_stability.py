"""Verdicts and their summary."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prepare import run_leiden, simulate_blobs
from sklearn.metrics import adjusted_rand_score

import coassoc as co


def test_verdicts_are_consistent_with_oracle_statistics(pbmc):
    for groupby in ("leiden", "bulk_labels", "phase", "consensus"):
        table = co.get.cluster_stability(pbmc, groupby, check_resolution=False)
        labels, codes = pbmc.obsm["consensus_runs"], oracle.get_codes(pbmc, groupby)
        assert_allclose(table["jaccard"], oracle.compute_jaccard(labels, codes))
        expected = [oracle.is_recovered(labels, codes == code) for code in np.unique(codes)]
        assert table["verdict"].isin(["distinct", "continuous", "undetermined"]).tolist() == expected
        rows = dict(list(table.groupby("verdict", observed=False)))
        recovered = pd.concat([rows[verdict] for verdict in ("distinct", "continuous", "undetermined")])
        assert (
            (recovered["jaccard"] >= 0.75) & (recovered[["split_rate", "merge_rate"]].max(axis=1) <= 0.5)
        ).all()
        assert (rows["subdivided"]["split_rate"] > rows["subdivided"]["merge_rate"]).all()
        assert (rows["distinct"][["separation", "separation_low"]] >= [0.65, 0.39]).all(axis=None)
        assert (rows["continuous"]["separation_high"] < 0.65).all()


def test_type_merged_by_low_resolution_is_recommended_for_retention():
    adata = simulate_blobs([300, 300, 25], 9)
    co.tl.import_runs(adata, np.repeat([0, 1, 1], [300, 300, 25])[:, None])
    row = co.get.cluster_stability(adata, "truth").loc[2]
    assert (row["verdict"], row["rival"], row["next_step"][:7]) == ("unstable", 1, "keep it")


def test_groups_from_few_donors_are_flagged():
    adata = simulate_blobs([1000, 1000, 34, 60], 12)
    donors = np.arange(2094) % 20
    donors[2000:2018], donors[2034:] = 7, np.resize([2, 3, 4], 60)
    adata.obs["donor"] = pd.Categorical(donors)
    co.tl.consensus_runs(adata, n_runs=6, unit="donor", resolution=0.2)
    table = co.get.cluster_stability(adata, "truth")
    assert table["few_batches"].tolist() == [False, False, True, True]
    assert table["single_batch"].tolist() == [False, False, True, False]
    assert_allclose(table["effective_batches"][[0, 3]], [20, 3])
    donor_samples = np.random.default_rng(0).choice(donors, (2000, 34))
    simpson = [np.square(np.bincount(cells) / 34).sum() for cells in donor_samples]
    assert table["expected_batches"][2] == pytest.approx(1 / np.mean(simpson), rel=0.01)
    assert 'than expected: group "3".' in " ".join(co.get.summary(adata, "truth")["conclusion"])
    co.tl.resolution_sweep(adata, [0.2], n_runs=4, batch_key="donor")
    assert co.get.resolution_sweep(adata).table["n_few_batches"][0.2] == 2


@pytest.mark.parametrize("split_probability", [0.01, 0.1, 0.5])
def test_the_intervals_cover_the_true_values(split_probability):
    """Each run splits each of 200 groups in half with probability `split_probability`."""
    codes, half = np.repeat(range(200), 4), np.resize([0, 0, 1, 1], 800)
    is_split = np.random.default_rng(0).random((200, 30)) < split_probability
    table = co.get.cluster_stability(
        oracle.build_adata_with_runs(2 * codes[:, None] + half[:, None] * is_split[codes], codes), "groups"
    )
    for name, expected in (
        ("consensus", 1 - split_probability * 2 / 3),
        ("jaccard", 1 - split_probability / 2),
    ):
        assert ((table[f"{name}_low"] <= expected) & (expected <= table[f"{name}_high"])).mean() >= 0.94
        assert (table[f"{name}_high"] - table[f"{name}_low"]).max() < 0.32


@pytest.fixture(scope="module")
def six_blobs():
    adata = simulate_blobs([500] * 6, 6)
    co.tl.consensus_runs(adata, n_runs=20)
    return adata


def test_blobs_are_distinct_and_recovered_by_the_sweep(six_blobs):
    assert (co.get.cluster_stability(six_blobs, "truth")["verdict"] == "distinct").all()
    assert (co.get.cluster_boundaries(six_blobs, "truth")["verdict"] == "distinct").all()
    adata = co.tl.resolution_sweep(six_blobs, [0.01, 0.5, 4], n_runs=12, copy=True)
    sweep = co.get.resolution_sweep(adata)
    assert (sweep.recommended, sweep.table["n_clusters"][0.5]) == (0.5, 6)
    assert adjusted_rand_score(adata.obs["truth"], adata.obs["sweep_0.5"]) > 0.95


@pytest.mark.parametrize("sizes", [[2000, 20], [5000, 100]])
def test_rare_types_are_distinct(sizes):
    adata = simulate_blobs(sizes, 10)
    co.tl.consensus_runs(adata, n_runs=20)
    assert co.get.cluster_stability(adata, "truth")["verdict"].tolist() == ["subdivided", "distinct"]


def test_false_splits_and_merges_are_detected(six_blobs):
    adata, truth = six_blobs.copy(), six_blobs.obs["truth"].to_numpy(int)
    halves = np.where(np.random.default_rng(0).random(3000) < 0.5, "left", "right")
    adata.obs["edited"] = np.select([truth == 0, truth <= 2], [halves, "merged"], truth.astype(str))
    table = co.get.cluster_stability(adata, "edited")
    assert table["verdict"][["left", "right", "merged", "5"]].tolist() == [
        "unstable",
        "unstable",
        "subdivided",
        "distinct",
    ]
    assert (table["rival"]["left"], table["merge_rate"]["left"], table["split_rate"]["merged"]) == (
        "right",
        1,
        1,
    )
    assert (
        co.get.cluster_boundaries(adata, "edited").set_index(["first", "second"])["verdict"]["left", "right"]
        == "unstable"
    )
    scores = co.get.boundary_contrast(adata, "edited")[truth == 0]
    assert scores["weak"].mean() > 0.98
    assert scores["contrast"].median() > 0.8
    top_axis = co.pl.boundary_contrast(adata, "edited", show=False).child_axes[0]
    left, merged, right = (int(label.get_text()[:-1]) for label in top_axis.get_xticklabels()[3:])
    assert min(left, right) >= 98
    assert merged <= 2


def test_min_separation_is_configurable_and_missing_embedding_is_undetermined(six_blobs):
    adata = co.tl.cluster_stability(six_blobs, "truth", min_separation=1, copy=True)
    assert set(co.get.cluster_stability(adata, "truth")["verdict"]) == {"continuous"}
    assert "fell by at least 100%" in co.get.methods(adata, "truth")
    del adata.obsm["X_pca"]
    co.tl.cluster_stability(adata, "truth")
    assert set(co.get.cluster_stability(adata, "truth")["verdict"]) == {"undetermined"}


def test_single_batch_clusters_are_flagged(six_blobs):
    adata = six_blobs.copy()
    adata.obs["batch"] = np.where(adata.obs["truth"] == 2, "x", np.resize(["x", "y"], 3000))
    co.tl.cluster_stability(adata, "truth", batch_key="batch")
    assert co.get.summary(adata, "truth")["single_batch"] == ["2"]
    adata.obs["batch"] = "x"
    assert not co.get.cluster_stability(adata, "truth")["single_batch"].any()


def test_mismatched_resolution_is_rejected(pbmc):
    run_leiden(pbmc, resolution=0.2, key_added="coarse")
    for call in (co.tl.cluster_stability, co.get.cluster_stability):
        with pytest.raises(ValueError, match=r"like='coarse'.*check_resolution=False"):
            call(pbmc, "coarse")
    assert "do not repeat" in co.pl.coassoc_heatmap(pbmc, "coarse", show=False).get_title("left")
    co.tl.cluster_stability(pbmc, "coarse", check_resolution=False)
    assert "Take care" in co.get.summary(pbmc, "coarse")["conclusion"][-1]


def test_the_summary_counts_all_cells_and_quotes_names(cells):
    run_leiden(cells, resolution=0.1, restrict_to=("kind", ["a", "b"]))
    co.tl.consensus_runs(cells, n_runs=8, like="leiden_R")
    first, *rest = co.get.summary(cells, "leiden_R")["conclusion"]
    assert "hold 83% of the 300 cells" in first
    assert rest[0].endswith('groups "a-b,0", "a-b,1".')
