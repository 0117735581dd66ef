"""Getters that describe and compare ensembles."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

import coassoc as co


def test_every_ensemble_kind_is_listed(cells):
    assert co.get.ensembles(cells).empty
    co.tl.consensus_runs(cells, n_runs=5, perturb="seed")
    co.tl.cluster_stability(cells, "leiden")
    co.tl.resolution_sweep(cells, [0.5], n_runs=4)
    co.tl.consensus_tree(cells, n_runs=3)
    table = co.get.ensembles(cells)
    assert table["kind"].to_dict() == {"consensus": "runs", "sweep_0.5": "sweep", "tree": "tree"}
    assert table["n_runs"].tolist() == [5, 4, 3]
    assert table.loc["consensus", ["perturb", "judged", "problem"]].tolist() == ["seed", ["leiden"], ""]


def test_replaced_embedding_is_reported(cells):
    co.tl.consensus_runs(cells, n_runs=5)
    cells.obsm["X_pca"] = cells.obsm["X_pca"][::-1].copy()
    assert "X_pca" in co.get.ensembles(cells)["problem"]["consensus"]


def test_ensemble_comparison_matches_oracle(pbmc):
    co.tl.consensus_runs(pbmc, n_runs=10, unit="phase", key_added="phases")
    table = co.get.ensemble_comparison(pbmc, "leiden").xs("phases", level="ensemble")
    assert set(table["perturb"]) == {"phase"}
    assert_allclose(
        table["jaccard"], oracle.compute_jaccard(pbmc.obsm["phases_runs"], oracle.get_codes(pbmc, "leiden"))
    )


def test_convergence_predicts_the_error():
    first, second = np.hsplit(oracle.generate_random_runs(0, 200, 160, 3, noise=0.6)[0], 2)
    convergence = co.get.convergence(oracle.build_adata_with_runs(first), precision=0.02)
    difference = (oracle.compute_coassociation(first) - oracle.compute_coassociation(second))[
        np.triu_indices(200, 1)
    ]
    assert convergence.table["c_error"][80] == pytest.approx(difference.std() / np.sqrt(2), rel=0.1)
    assert convergence.runs_needed["jaccard_error"] is None


def test_predicted_run_count_achieves_the_precision():
    labels = oracle.generate_random_runs(0, 200, 1500, 3, noise=0.6)[0]
    required_run_count = co.get.convergence(
        oracle.build_adata_with_runs(labels[:, :80]), precision=0.03
    ).runs_needed["c_error"]
    first = oracle.compute_coassociation(labels[:, :required_run_count])
    second = oracle.compute_coassociation(labels[:, -required_run_count:])
    error = (first - second)[np.triu_indices(200, 1)].std() / np.sqrt(2)
    assert error == pytest.approx(0.03, rel=0.1)
