"""Plots that compare runs."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from prepare import get_tick_labels
from sklearn.metrics import adjusted_rand_score

import coassoc as co


def test_convergence_curves_match_oracle_and_extrapolate_to_the_precision():
    labels, codes = oracle.generate_random_runs(0, 150, 40, 3, noise=0.6)
    adata = oracle.build_adata_with_runs(labels, codes)
    errors, estimates = co.pl.convergence(adata, "groups", precision=0.02, show=False)
    for group, line in enumerate(estimates.lines):
        expected = [oracle.compute_jaccard(labels[:, :n_runs], codes)[group] for n_runs in line.get_xdata()]
        assert_allclose(line.get_ydata(), expected)
    assert len(estimates.lines) == 3
    measured, extrapolated = errors.lines[:2]
    assert_allclose(extrapolated.get_xydata()[0], measured.get_xydata()[-1])
    assert extrapolated.get_ydata()[-1] == pytest.approx(0.02, rel=0.01)
    assert measured.get_label().endswith(f": {extrapolated.get_xdata()[-1]:,.0f} runs")


def test_alternative_partitions_form_blocks():
    cells = np.arange(60)
    first, second = cells // 20, cells // 30
    ax = co.pl.run_agreement(oracle.build_adata_with_runs(np.transpose([first, second] * 3)), show=False)
    cross_ari = adjusted_rand_score(first, second)
    assert_allclose(ax.images[0].get_array(), np.kron([[1, cross_ari], [cross_ari, 1]], np.ones((3, 3))))
    assert ax.get_title("left").startswith(f"mean ARI {(6 + 9 * cross_ari) / 15:.2f}")


def test_each_column_is_an_ensemble_and_unrecovered_groups_are_outlined():
    codes = np.repeat([0, 1, 2], [30, 30, 40])
    adata = oracle.build_adata_with_runs(codes[:, None], codes)
    co.tl.import_runs(adata, np.maximum(codes, 1)[:, None], key_added="joined")
    ax = co.pl.ensemble_comparison(adata, "groups", show=False)
    assert [name.split()[0] for name in get_tick_labels(ax.xaxis)] == ["consensus", "joined"]
    assert_array_equal(ax.images[0].get_array(), [[1, 0.5], [1, 0.5], [1, 1]])
    assert_allclose([box.get_center() for box in ax.patches], [[1, 0], [1, 1]], atol=1e-9)
