"""Density gaps are robust to reordering, doublets and cell selection."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from prepare import build_embedded_adata, run_leiden, simulate_blobs
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import coassoc as co
from coassoc._stability import separation


def build_labelled_adata(points, truth):
    """Return an AnnData whose only run equals `truth`, so that verdicts depend only on separation."""
    adata = oracle.build_adata_with_runs(np.asarray(truth)[:, None], truth)
    adata.obsm["X_pca"] = points
    return adata


def project_points(points, truth):
    first, second = (separation.summarise_group(points, np.flatnonzero(truth == side)) for side in (0, 1))
    return np.concatenate(separation.project_groups(points, first, second, 1))


def test_projection_matches_cross_validated_discriminant():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1], 100)
    points = rng.normal(size=(200, 3)) @ [[1, 0.6, 0], [0, 1, 0.6], [0, 0, 1]] + np.outer(truth, [2, 0, 0])
    expected = cross_val_predict(
        LinearDiscriminantAnalysis(), points, truth, cv=LeaveOneOut(), method="decision_function"
    )
    assert np.corrcoef(project_points(points, truth), expected)[0, 1] > 0.998


def test_projection_does_not_separate_noise():
    truth = np.repeat([0, 1], 40)
    noise = np.random.default_rng(0).normal(size=(20, 80, 50))
    in_sample = LinearDiscriminantAnalysis().fit(noise[0], truth).decision_function(noise[0])
    assert roc_auc_score(truth, in_sample) > 0.9
    assert np.mean([roc_auc_score(truth, project_points(points, truth)) for points in noise]) < 0.55


@pytest.mark.parametrize(("distance", "verdict"), [(2, "continuous"), (3, "continuous"), (5, "distinct")])
def test_separation_matches_relative_density_decrease(distance, verdict):
    truth, points = np.repeat([0, 1], 3000), np.random.default_rng(0).normal(size=(6000, 5))
    points[:, 0] += distance * truth
    table = co.get.cluster_stability(build_labelled_adata(points, truth), "groups")
    expected = 1 - 2 * norm.pdf(distance / 2) / (norm.pdf(0) + norm.pdf(distance))
    assert_allclose(table["separation"], max(expected, 0), atol=0.17)
    assert table["verdict"].tolist() == [verdict] * 2


def test_small_groups_are_rarely_classified_as_continuous():
    verdicts = []
    for seed in range(20):
        truth, points = np.repeat([0, 1], 15), np.random.default_rng(seed).normal(size=(30, 5))
        points[:, 0] += 5 * truth
        verdicts += co.get.cluster_stability(build_labelled_adata(points, truth), "groups")[
            "verdict"
        ].tolist()
    assert verdicts.count("continuous") <= 0.1 * len(
        verdicts
    )  # the significance level of the confidence interval
    assert "undetermined" in verdicts


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_are_independent_of_cell_order(monkeypatch, dtype):
    monkeypatch.setattr(separation, "MAX_FITTED_CELLS", 40)
    monkeypatch.setattr(separation, "MAX_COUNTED_CELLS", 70)
    adata = run_leiden(simulate_blobs([100] * 4, 4.7))
    adata.obsm["X_pca"] = adata.obsm["X_pca"].astype(dtype)
    co.tl.consensus_runs(adata, n_runs=10)
    for seed in range(3):
        shuffled = adata[np.random.default_rng(seed).permutation(400)]
        for table in (co.get.cluster_stability, co.get.cluster_boundaries):
            assert_frame_equal(table(shuffled, "leiden"), table(adata, "leiden"), atol=1e-12, rtol=0)


def test_doublets_do_not_change_verdicts_of_adjacent_groups():
    rng = np.random.default_rng(0)
    truth, points = np.repeat([0, 1, 2], [600, 600, 40]), rng.normal(size=(1240, 10))
    points[:, 0] += np.concatenate([np.zeros(600), np.full(600, 14), rng.uniform(1, 13, 40)])
    adata = build_labelled_adata(points, truth)
    table = co.get.cluster_stability(adata, "groups")
    assert table["verdict"].tolist() == ["distinct", "distinct", "continuous"]
    assert table["island"][0] != table["island"][1]
    assert table["island"][2] == table["island"][table["neighbor"][2]]
    assert co.get.cluster_boundaries(adata, "groups")["fringe"].dropna().tolist() == [2, 2]
    assert not co.get.summary(adata, "groups")["forced"]


def test_large_adjacent_group_is_continuous():
    rng = np.random.default_rng(0)
    truth, points = np.repeat([0, 1], [600, 300]), rng.normal(size=(900, 10))
    points[600:, 0] += rng.uniform(1, 13, 300)
    assert (
        co.get.cluster_stability(build_labelled_adata(points, truth), "groups")["verdict"].tolist()
        == ["continuous"] * 2
    )


def test_filtering_weak_cells_creates_no_gap_and_subsets_preserve_verdicts():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 10))
    points[:, 0] += np.repeat([0, 2.4, 14, 28, 42], [450, 450, 200, 200, 200])
    adata = build_embedded_adata(points, np.digitize(points[:, 0], [1.2, 8, 21, 35]))
    co.tl.consensus_runs(adata, n_runs=40, resolution=0.5)
    full_result = co.get.cluster_stability(adata, "truth")["verdict"]
    assert full_result.tolist() == ["continuous"] * 2 + ["distinct"] * 3
    high_margin = adata[co.get.boundary_contrast(adata, "truth")["margin"] >= 0.7]
    table = co.get.cluster_stability(high_margin, "truth")
    assert "distinct" not in table["verdict"][:2].tolist()
    assert table["verdict"][2:].tolist() == ["distinct"] * 3
    reimported = co.tl.import_runs(high_margin, np.array(high_margin.obsm["consensus_runs"]), copy=True)
    assert set(co.get.cluster_stability(reimported, "truth")["verdict"]) == {"distinct"}
    for cells in (adata.obs["truth"].isin([0, 1, 3]), rng.random(1500) < 0.8):
        part = co.get.cluster_stability(adata[cells], "truth")["verdict"]
        assert part.tolist() == full_result[part.index].tolist()


def test_rare_type_near_curved_trajectory_is_distinct():
    rng = np.random.default_rng(0)
    angle, points = rng.uniform(0, np.pi / 2, 800), rng.normal(size=(840, 20))
    points[:, :2] += np.vstack([14 * np.column_stack([np.cos(angle), np.sin(angle)]), [[22, -4]] * 40])
    table = co.get.cluster_stability(build_labelled_adata(points, np.repeat([0, 1], [800, 40])), "groups")
    assert table["verdict"][1] == "distinct"


def test_curved_trajectory_is_continuous():
    rng = np.random.default_rng(0)
    position, points = rng.uniform(-1, 1, 3000), rng.normal(size=(3000, 3))
    # A U-shaped trajectory, split at its midpoint.
    points[:, 0] += 8 * np.clip(5 * position, -1, 1)
    points[:, 1] += 40 * np.maximum(abs(position) - 0.2, 0)
    table = co.get.cluster_stability(build_labelled_adata(points, (position > 0).astype(int)), "groups")
    assert table["verdict"].tolist() == ["continuous"] * 2
