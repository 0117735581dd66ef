import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from oracle import build_adata_with_runs, generate_random_runs, get_codes, is_same_partition
from scipy.sparse import csgraph
from sklearn.metrics import adjusted_rand_score

import coassoc as co


def test_refinement_removes_spurious_clusters_and_preserves_a_rare_type():
    labels, truth = generate_random_runs(0, 20_000, 30, 8, noise=0.05)
    labels[1:21] = np.where(labels[1:21] < 0, -1, 8)
    labels[21:60] = np.random.default_rng(0).integers(8, size=(39, 30))
    adata = build_adata_with_runs(labels)
    co.tl.consensus_partition(adata, refine_splinters=False, key_added="bare")
    co.tl.consensus_partition(adata)
    codes = get_codes(adata)
    assert adata.obs["bare"].nunique() > 30
    assert np.flatnonzero(codes == 8).tolist() == list(range(1, 21))
    assert codes.max() == 8
    assert is_same_partition(codes[60:], truth[60:])


def test_runs_without_structure_give_no_more_clusters_than_a_run():
    adata = build_adata_with_runs(np.random.default_rng(0).integers(6, size=(900, 20)))
    co.tl.consensus_partition(adata)
    assert adata.obs["consensus"].nunique() <= 6
    assert co.get.summary(adata)["forced"]


@pytest.mark.parametrize(("absent_fraction", "min_support"), [(0, 1), (0.3, 1), (0.6, 3)])
def test_threshold_components_chaining_and_sensitivity_match_oracle(absent_fraction, min_support):
    labels = generate_random_runs(1, 600, 10, 60, 0.6, absent_fraction)[0]
    adata, matrix = build_adata_with_runs(labels), oracle.compute_coassociation(labels, min_support)
    curve = co.get.rule_sensitivity(adata, min_support=min_support)
    for threshold, row in curve.iterrows():
        co.tl.consensus_partition(adata, method="threshold", threshold=threshold, min_support=min_support)
        codes, partition = get_codes(adata), co.get.consensus_partition(adata)
        assert is_same_partition(
            codes[codes >= 0], csgraph.connected_components(matrix >= threshold)[1][codes >= 0]
        )
        values, first, second = oracle.get_defined_pairs(matrix, codes)
        joined, largest = values[first == second], values[(first == 0) & (second == 0)]
        assert_allclose(
            row,
            [codes.max() + 1, oracle.compute_loss(matrix, codes), joined.min(), np.mean(joined < threshold)],
            atol=1e-9,
        )
        assert_allclose(
            partition.chaining.loc["0"],
            [(codes == 0).sum(), largest.min(), np.mean(largest < threshold)],
            atol=1e-12,
        )
        assert partition.loss == pytest.approx(row["loss"])
    counts = [csgraph.connected_components(matrix >= t)[0] for t in np.unique(matrix[matrix > 0])]
    assert len(curve) == len(set(counts))  # the curve has one row per distinct partition


def test_best_run_minimizes_the_disagreement_rate():
    labels = generate_random_runs(4, 150, 8, 4, 0.4, 0.3)[0]
    adata = build_adata_with_runs(labels)
    co.tl.consensus_partition(adata, method="best_run")
    single_run_matrices = [oracle.compute_coassociation(run[:, None]) for run in labels.T]
    rates = [
        sum(oracle.compute_loss(other, run) for other in single_run_matrices)
        / sum(
            len(oracle.get_defined_pairs(other, run)[0])
            for other in single_run_matrices
            if other is not run_matrix
        )
        for run, run_matrix in zip(labels.T, single_run_matrices, strict=True)
    ]
    assert co.get.consensus_partition(adata).rule["run"] == np.argmin(rates)
    best, matrix = labels[:, np.argmin(rates)], oracle.compute_coassociation(labels)
    closest = [np.argmax([oracle.compute_finite_mean(row[best == k]) for k in range(4)]) for row in matrix]
    assert is_same_partition(get_codes(adata), np.where(best < 0, closest, best))


def test_best_run_separates_cells_with_zero_coassociation_to_all_clusters():
    adata = build_adata_with_runs([[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 0], [-1, 2, 2], [-1, 2, -1]])
    co.tl.consensus_partition(adata, method="best_run")
    codes = get_codes(adata)
    assert codes[4] == codes[5] not in codes[:4]


def test_comparison_uses_common_cells():
    labels, codes = generate_random_runs(5, 100, 10, 4)
    codes[:30] = -1
    adata = build_adata_with_runs(labels, codes)
    co.tl.consensus_partition(adata)
    table = co.get.partition_comparison(adata, ["groups", "consensus"])
    assert table["n_pairs"].nunique() == 1
    assert table["loss"]["consensus"] == pytest.approx(
        oracle.compute_loss(oracle.compute_coassociation(labels), np.where(codes < 0, -1, get_codes(adata)))
    )
    assert table["ari_groups"]["consensus"] == pytest.approx(
        adjusted_rand_score(codes[30:], get_codes(adata)[30:])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, 'belongs to `method="threshold"`'),
        ({"method": "threshold"}, "`threshold` must be a number"),
        ({"method": "threshold", "threshold": 70}, "at most 1"),
        ({"method": "hierarchical"}, "one of `n_clusters` and `height`"),
        ({"method": "kmeans"}, "must be one of"),
        ({"key_added": "consensus_ensemble"}, "identifies an ensemble"),
    ],
)
def test_invalid_partition_options_are_rejected(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        co.tl.consensus_partition(build_adata_with_runs([[0], [1]]), **options)
