"""Every statistic of C against plain NumPy, on seeded random ensembles."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import metrics

import coassoc as co
from coassoc._matrix import blocks, pair_sums

CASES = {  # n_cells, n_runs, n_clusters, noise, absent_fraction, min_support
    "usual": (600, 20, 9, 0.2, 0.2, 1),
    "complete": (700, 8, 5, 0.3, 0, 1),
    "three runs at 30%": (300, 3, 4, 0.2, 0.7, 1),
    "over 64 runs": (270, 65, 6, 0.3, 0.2, 40),
    "over 255 runs": (40, 300, 3, 0.1, 0.02, 1),
    "over 255 clusters": (620, 5, 500, 0.3, 0.1, 2),
    "five cells": (5, 4, 2, 0.5, 0.2, 1),
    "all undefined": (30, 3, 2, 0.5, 0, 4),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    *shape, min_support = CASES[request.param]
    labels, codes = oracle.generate_random_runs(1, *shape)
    if shape[-1]:
        labels[1] = -1  # a cell in no run
    codes %= 12
    codes[2], codes[3] = -1, 12  # an unlabelled cell and a singleton group
    codes[codes >= 0] = np.unique(codes[codes >= 0], return_inverse=True)[1]
    matrix = oracle.compute_coassociation(labels, min_support)
    return SimpleNamespace(
        adata=oracle.build_adata_with_runs(labels, codes),
        labels=labels,
        codes=codes,
        matrix=matrix,
        options={"min_support": min_support},
    )


def test_coassociation_blocks_match_oracle(case):
    values, support = co.get.coassociation(case.adata, **case.options)
    assert_array_equal(values, case.matrix)
    assert_array_equal(values, values.T)
    assert_array_equal(support, oracle.count_pairs(case.labels)[1])
    block = co.get.coassociation(case.adata, ["cell4", "cell0", "cell4"], case.codes == 0, **case.options)[0]
    assert_array_equal(block, case.matrix[[4, 0, 4]][:, case.codes == 0])


def test_obsp_exports_match_oracle(case):
    adata, n = case.adata.copy(), len(case.labels)
    adata.obsp["connectivities"] = graph = sparse.random(n, n, 0.3, "csr", rng=0)
    co.tl.coassociation(adata)
    expected, support = (
        oracle.compute_coassociation(case.labels).astype(np.float32),
        oracle.count_pairs(case.labels)[1],
    )
    values, counts = adata.obsp["consensus_coassociation"], adata.obsp["consensus_support"]
    assert (values.format, values.dtype, counts.dtype) == ("csr", np.float32, np.uint16)
    assert_array_equal(values.toarray(), expected)
    assert_array_equal(counts.toarray(), support)
    assert (values.data != 0).all()
    assert not np.shares_memory(values.indices, counts.indices)
    edges = (graph + graph.T).toarray() > 0
    assert_array_equal(adata.obsp["consensus_knn_coassociation"].toarray(), np.nan_to_num(expected) * edges)
    assert_array_equal(adata.obsp["consensus_knn_support"].toarray(), support * edges)
    assert co.get.coverage(adata).checks.to_numpy().tolist() == [[True] * 3] * 2
    values.data[:2] = 3
    assert not co.get.coverage(adata).checks.loc["consensus_coassociation", "in_range"]


@pytest.mark.parametrize("symmetric_bytes", [0, pair_sums.SYMMETRIC_BYTES])
def test_cell_scores_match_oracle(case, symmetric_bytes, monkeypatch):
    monkeypatch.setattr(pair_sums, "SYMMETRIC_BYTES", symmetric_bytes)
    means = oracle.compute_item_consensus(case.matrix, case.codes)
    assert_allclose(co.get.item_consensus(case.adata, "groups", **case.options), means, atol=1e-12)
    obs = co.tl.boundary_contrast(case.adata, "groups", copy=True, **case.options).obs
    assert_allclose(obs["groups_contrast"], oracle.compute_contrast(case.matrix, case.codes), atol=1e-12)
    cells = np.arange(len(means))
    within_group_mean, means[cells, case.codes] = means[cells, case.codes], np.nan
    highest = np.fmax.reduce(means, axis=1)
    table = co.get.cluster_stability(case.adata, "groups", **case.options)
    subdivided = np.unique(case.codes[case.codes >= 0])[table["verdict"] == "subdivided"]
    labels = case.adata.obsm["consensus_runs"]
    for group in subdivided:
        labels = oracle.join_inner_clusters(labels, case.codes, group)
    joined = oracle.compute_item_consensus(oracle.compute_coassociation(labels, **case.options), case.codes)
    within_group_mean = np.where(
        np.isin(case.codes, subdivided), joined[cells, case.codes], within_group_mean
    )
    assert_allclose(obs["groups_margin"], within_group_mean - highest, atol=1e-12)
    rivals = obs["groups_rival"].cat.codes.to_numpy()
    assert_array_equal(rivals >= 0, highest > 0)
    assert_allclose(means[cells, rivals][rivals >= 0], highest[rivals >= 0], atol=1e-11)


def test_group_statistics_match_oracle(case):
    others, groups = oracle.mask_diagonal(case.matrix), range(case.codes.max() + 1)
    expected = np.array(
        [
            [oracle.compute_finite_mean(others[case.codes == g][:, case.codes == h]) for h in groups]
            for g in groups
        ]
    )
    assert_allclose(co.get.cluster_coassociation(case.adata, "groups", **case.options), expected, atol=1e-12)
    table = co.get.cluster_stability(
        co.tl.cluster_stability(case.adata, "groups", copy=True, **case.options), "groups"
    )
    assert_allclose(table["consensus"], expected.diagonal(), atol=1e-12)
    assert_allclose(table["jaccard"], oracle.compute_jaccard(case.labels, case.codes))
    assert_allclose(
        table["rival_consensus"], np.fmax.reduce(oracle.mask_diagonal(expected), axis=1), atol=1e-12
    )
    for name in ("consensus", "jaccard"):
        assert not (
            (table[f"{name}_low"] > table[name] + 1e-12) | (table[f"{name}_high"] < table[name] - 1e-12)
        ).any()


def test_loss_matches_oracle(case):
    loss_result, values = (
        co.get.partition_loss(case.adata, "groups", **case.options),
        oracle.get_defined_pairs(case.matrix, case.codes)[0],
    )
    assert loss_result.loss == pytest.approx(oracle.compute_loss(case.matrix, case.codes))
    assert loss_result.lower_bound == pytest.approx(np.minimum(values, 1 - values).sum())
    assert loss_result.n_pairs == len(values)
    for run in range(3):
        single = oracle.compute_coassociation(case.labels[:, [run]])
        assert loss_result.runs["D_b"][run] == oracle.compute_loss(single, case.codes)
        assert loss_result.runs["M_b"][run] == len(oracle.get_defined_pairs(single, case.codes)[0])


def test_loss_is_the_mean_disagreement_of_complete_runs():
    loss_result = co.get.partition_loss(
        oracle.build_adata_with_runs(*oracle.generate_random_runs(0, 300, 12, 5, absent_fraction=0)), "groups"
    )
    assert loss_result.loss == pytest.approx(loss_result.runs["D_b"].mean())


def test_distributions_match_oracle(case):
    distributions = co.get.distributions(case.adata, "groups", bins=8, **case.options)
    values, first, second = oracle.get_defined_pairs(case.matrix, case.codes)
    bins = np.searchsorted(np.arange(9) / 8, values)
    assert_array_equal(distributions.overall["between"], np.bincount(bins[first != second], minlength=9))
    for g in distributions.groups.index:
        within, between = (first == g) & (second == g), (first == g) ^ (second == g)
        assert_array_equal(distributions.within.loc[g], np.bincount(bins[within], minlength=9))
        assert_array_equal(distributions.between.loc[g], np.bincount(bins[between], minlength=9))
        assert_allclose(
            distributions.groups.loc[g, "mean_between"], oracle.compute_finite_mean(values[between])
        )
    assert_allclose(distributions.pac, oracle.compute_finite_mean((values > 0.1) & (values <= 0.9)))
    assert_allclose(distributions.overall["cdf"][0.5], oracle.compute_finite_mean(values <= 0.5))


def test_coverage_matches_oracle(case):
    coverage = co.get.coverage(case.adata, "groups", **case.options)
    support = oracle.count_pairs(case.labels)[1][np.triu_indices(len(case.labels), 1)]
    assert_array_equal(coverage.support, np.bincount(support, minlength=case.labels.shape[1] + 1))
    assert coverage.share_undefined == pytest.approx(np.mean(support < case.options["min_support"]))
    assert coverage.cells_in_no_run.tolist() == case.adata.obs_names[(case.labels < 0).all(axis=1)].tolist()
    assert coverage.inclusion[0] == pytest.approx((case.labels[case.codes == 0] >= 0).mean())


def test_coverage_of_large_data_reports_its_sample_size(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_SUPPORT_CELLS", 50)
    coverage = co.get.coverage(oracle.build_adata_with_runs(oracle.generate_random_runs(0, 200, 10, 3)[0]))
    assert (coverage.n_cells_counted, coverage.support.sum()) == (50, 50 * 49 / 2)


def test_run_agreement_matches_scikit_learn():
    labels, codes = oracle.generate_random_runs(2, 120, 7, 30, absent_fraction=0.4)
    adata = oracle.build_adata_with_runs(labels, codes)
    agreement = co.get.run_agreement(adata)
    for a, b in combinations(range(7), 2):
        first, second = labels[(labels[:, [a, b]] >= 0).all(axis=1)][:, [a, b]].T
        entropies = sum(stats.entropy(np.bincount(run)) for run in (first, second))
        assert agreement.ari.loc[b, a] == pytest.approx(metrics.adjusted_rand_score(first, second))
        assert agreement.vi.loc[a, b] == pytest.approx(
            entropies - 2 * metrics.mutual_info_score(first, second)
        )
    co.tl.cluster_stability(adata, "groups", consistency=True)
    assert_allclose(adata.obs["groups_consistency"], oracle.compute_consistency(labels))


def test_coassociation_is_invariant_to_label_names():
    labels = oracle.generate_random_runs(3, 80, 10, 6)[0]
    renamed = np.where(labels < 0, None, np.char.add("type ", (7 - labels).astype(str)).astype(object))
    assert_array_equal(
        co.get.coassociation(oracle.build_adata_with_runs(renamed))[0], oracle.compute_coassociation(labels)
    )


def test_coassociation_is_exact_with_thousands_of_clusters():
    labels = np.column_stack([np.arange(9000) // 2, (np.arange(9000) + 1) // 2])
    rows = [0, 1, 4097, 8999]
    expected = (labels[rows, None] == labels).mean(axis=2)
    adata = oracle.build_adata_with_runs(labels, np.arange(9000) // 3000)
    assert_array_equal(co.get.coassociation(adata, rows)[0], expected)
    assert co.get.partition_loss(adata, "groups").lower_bound == 8999 / 2


def test_rows_are_exact_where_products_of_indices_overflow():
    labels, codes = oracle.generate_random_runs(4, 50_000, 12, 40)
    actual = co.get.item_consensus(oracle.build_adata_with_runs(labels, codes), "groups").to_numpy()
    for cell in (0, 46_341, 49_999):
        is_cosampled = (labels >= 0) & (labels[cell] >= 0)
        row = np.where(
            is_cosampled.any(axis=1),
            ((labels == labels[cell]) & is_cosampled).sum(axis=1) / np.maximum(is_cosampled.sum(axis=1), 1),
            np.nan,
        )
        row[cell] = np.nan
        assert_allclose(
            actual[cell], [oracle.compute_finite_mean(row[codes == g]) for g in range(40)], atol=1e-12
        )


def test_monte_carlo_error_matches_scipy():
    error = co.get.coassociation_error(
        oracle.build_adata_with_runs([[0] * 12, [0] * 9 + [1] * 3, [0] + [-1] * 11, [-1] * 12]), 0
    )
    assert_allclose(error.standard_error[0], [0, stats.sem([1] * 9 + [0] * 3, ddof=0), 0, np.nan])
    for column, outcome in ((1, (9, 12)), (2, (1, 1))):
        assert_allclose(
            [error.low[0, column], error.high[0, column]],
            stats.binomtest(*outcome).proportion_ci(method="wilson"),
        )
