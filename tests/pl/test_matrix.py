"""Plots of C and m."""

import numpy as np
import oracle
from numpy.testing import assert_allclose, assert_array_equal
from prepare import get_tick_labels

import coassoc as co


def test_each_entry_is_the_mean_coassociation_of_its_groups():
    labels, codes = oracle.generate_random_runs(0, 150, 10, 5)
    ax = co.pl.cluster_coassociation(oracle.build_adata_with_runs(labels, codes), "groups", show=False)
    order = [int(name) for name in get_tick_labels(ax.xaxis)]
    assert get_tick_labels(ax.yaxis) == get_tick_labels(ax.xaxis)
    assert sorted(order) == list(range(5))
    matrix = oracle.mask_diagonal(oracle.compute_coassociation(labels))
    expected = [[oracle.compute_finite_mean(matrix[codes == g][:, codes == h]) for h in order] for g in order]
    assert_allclose(ax.images[0].get_array(), expected, atol=1e-12)


def test_histograms_cdf_and_pac_match_oracle():
    labels, codes = oracle.generate_random_runs(
        0, 150, 7, 3, noise=0.4, absent_fraction=0
    )  # no C lies on an inner edge
    overall, cumulative, _ = co.pl.distributions(
        oracle.build_adata_with_runs(labels, codes), "groups", bins=4, show=False
    )
    values, first, second = oracle.get_defined_pairs(oracle.compute_coassociation(labels), codes)
    for step_patch, pairs in zip(overall.patches, (first == second, first != second), strict=True):
        assert_allclose(step_patch.get_data().values, np.histogram(values[pairs], 4, (0, 1))[0] / pairs.sum())
    edges, cdf = cumulative.lines[0].get_data()
    assert_allclose(cdf, [np.mean(values <= edge) for edge in edges])
    assert cumulative.get_title("left") == f"PAC {np.mean((values > 0.1) & (values <= 0.9)):.3f}"


def test_support_and_inclusion_match_oracle():
    labels, codes = oracle.generate_random_runs(0, 150, 6, 3, absent_fraction=0.5)
    support, inclusion = co.pl.coverage(
        oracle.build_adata_with_runs(labels, codes), "groups", min_support=2, show=False
    )
    pair_support = oracle.count_pairs(labels)[1][np.triu_indices(150, 1)]
    shares = np.bincount(pair_support, minlength=7) / len(pair_support)
    all_pairs, undefined = (step_patch.get_data().values for step_patch in support.patches)
    assert_allclose(all_pairs, shares)
    assert_allclose(undefined, [*shares[:2], 0, 0, 0, 0, 0])
    assert support.get_title("left").startswith(f"{np.mean(pair_support < 2):.1%} undefined")
    inclusion_rates = [np.mean(labels[codes == group] >= 0) for group in range(3)]
    assert_allclose([bar.get_height() for bar in inclusion.patches], inclusion_rates)


def test_rule_sensitivity_matches_the_eight_run_example():
    runs = [[0, 0, 1, 1]] * 4 + [[0, 0, 0, 1]] * 2 + [[0, 1, 1, 1]] * 2
    adata = oracle.build_adata_with_runs(np.transpose(runs))
    counts, losses, chaining = co.pl.rule_sensitivity(adata, values=[0.5, 0.7, 0.9], show=False)
    assert_array_equal(counts.lines[0].get_xydata(), [[0.5, 1], [0.7, 2], [0.9, 4]])
    assert_allclose(losses.lines[0].get_ydata(), [3.5, 1.5, 2.5])
    assert losses.get_title("left") == "least loss at 0.7"
    assert_allclose(chaining.lines[0].get_ydata()[:2], [0, 0.75])
