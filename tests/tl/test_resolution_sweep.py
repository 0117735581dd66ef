import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from prepare import run_leiden, simulate_continuum
from sklearn.metrics import silhouette_samples

import coassoc as co


@pytest.mark.parametrize("shape", ["round", "elongated", "line", "arc"])
def test_continuum_has_no_distinct_clusters(shape):
    adata = run_leiden(simulate_continuum(shape, 0))
    co.tl.consensus_runs(adata, n_runs=20)
    summary = co.get.summary(adata, "leiden")
    assert not summary["verdicts"]["distinct"]
    assert "looks forced" in summary["conclusion"][1]
    assert "Looks forced" in co.pl.coassoc_heatmap(adata, "leiden", show=False).get_title("left")
    co.tl.resolution_sweep(adata, [0.05, 0.3, 1], n_runs=12)
    assert co.get.resolution_sweep(adata).recommended is None


def test_sweep_statistics_and_ensembles_match_oracle(cells):
    co.tl.resolution_sweep(cells, [2, 0.5], n_runs=12, rng=3)
    co.tl.consensus_runs(cells, resolution=2, n_runs=12, rng=3)
    labels, codes = cells.obsm["consensus_runs"], oracle.get_codes(cells, "sweep_2")
    assert_array_equal(cells.obsm["sweep_2_runs"], labels)
    row, matrix = co.get.resolution_sweep(cells).table.loc[2], oracle.compute_coassociation(labels)
    values = oracle.get_defined_pairs(matrix, codes)[0]
    assert row["pac"] == pytest.approx(np.mean((values > 0.1) & (values <= 0.9)))
    assert row["jaccard"] == pytest.approx(oracle.compute_jaccard(labels, codes)[codes].mean())
    co.tl.resolution_sweep(cells, [3], n_runs=12, perturb="seed")
    assert_array_equal(oracle.get_codes(cells, "sweep_2"), codes)
    assert "sweep_2_runs" not in cells.obsm
    matrix, codes = (
        oracle.compute_coassociation(cells.obsm["sweep_3_runs"]),
        oracle.get_codes(cells, "sweep_3"),
    )
    widths = pd.Series(silhouette_samples(1 - matrix, codes, metric="precomputed"))
    assert_allclose(
        co.get.resolution_sweep(cells).table["silhouette"], [widths.groupby(codes).mean().median()]
    )


def test_inconsistency_matches_element_centric_similarity(cells):
    """By the definitions of Gates et al. 2019, with personalised PageRank, and of scICE."""
    co.tl.resolution_sweep(cells, [3], n_runs=6, perturb="seed")
    affinities = []
    for run in cells.obsm["sweep_3_runs"].T:
        same_cluster = run[:, None] == run
        steps = same_cluster / same_cluster.sum(axis=1, keepdims=True)
        affinities.append(0.1 * np.linalg.inv(np.eye(300) - 0.9 * steps))
    similarity = [[1 - abs(a - b).sum(axis=1).mean() / (2 * 0.9) for a in affinities] for b in affinities]
    assert np.min(similarity) < 0.99
    assert co.get.resolution_sweep(cells).table["inconsistency"][3] == pytest.approx(1 / np.mean(similarity))
