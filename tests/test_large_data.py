"""Code paths for large data, tested with lowered size thresholds."""

from itertools import combinations

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from prepare import capture_run_graphs, compute_neighbors, run_leiden, simulate_blobs, write_and_read
from sklearn.metrics import adjusted_rand_score

import coassoc as co
from coassoc._matrix import estimates, pair_sums, sampling_block_sums
from coassoc._matrix.ensemble import Ensemble
from coassoc._partition import binder
from coassoc._protocol import candidates, misfit
from coassoc._runs import execution, graphs, sampling
from coassoc._runs import neighbors as search
from coassoc._stability import label_overlap
from coassoc.pl import _embedding


@pytest.fixture
def block_sampling(monkeypatch):
    """Force block sampling, and remove the pairwise sum functions so that calling them fails."""
    monkeypatch.setattr(sampling, "MAX_UNBLOCKED_CELLS", 0)
    monkeypatch.setattr(sampling_block_sums, "PAIR_COST", 10**12)
    for name in ("sum_by_cell", "sum_by_row", "sum_by_group"):
        monkeypatch.delattr(pair_sums, name)


@pytest.fixture
def large_data_thresholds(block_sampling, monkeypatch):
    for module, name in [
        (graphs, "MAX_CACHED_CELLS"),
        (search, "MAX_EXACT_CELLS"),
        (execution, "MAX_RUN_EXACT_CELLS"),
        (estimates, "MAX_EXACT_CELLS"),
        (candidates, "MAX_SMALL_CELLS"),
        (binder, "LARGE_N_CELLS"),
        (binder, "HUGE_N_CELLS"),
    ]:
        monkeypatch.setattr(module, name, 100)
    for module, name in [(misfit, "MAX_CELLS"), (label_overlap, "MAX_CELLS"), (_embedding, "MAX_POINTS")]:
        monkeypatch.setattr(module, name, 1000)
    monkeypatch.setattr(search, "N_CANDIDATES", 100)
    monkeypatch.setattr(execution, "N_RUN_CANDIDATES", 100)
    monkeypatch.setattr(binder, "BATCH_SIZE", 50)
    monkeypatch.setattr(estimates, "N_PAIRS", 50_000)


@pytest.fixture(scope="module")
def _tissue():
    return run_leiden(simulate_blobs([1200, 700, 400, 60], 9), resolution=0.3)


@pytest.fixture
def tissue(_tissue):
    return _tissue.copy()


def generate_block_runs(seed, n_cells, n_runs, n_blocks, absent_fraction):
    labels, codes = oracle.generate_random_runs(seed, n_cells, n_runs, 6, 0.4, 0)
    rng = np.random.default_rng(seed)
    is_absent = rng.random((n_blocks, n_runs)) < absent_fraction
    is_absent[0] = False
    labels[is_absent[rng.permutation(n_cells) % n_blocks]] = -1
    return labels, codes


@pytest.mark.parametrize(
    ("n_runs", "n_blocks", "absent_fraction", "min_support"),
    [(20, 30, 0.2, 1), (70, 9, 0.3, 35), (3, 40, 0.6, 1), (8, 1, 0, 1), (3, 1, 0, 4)],
)
def test_sampling_block_sums_match_oracle(
    block_sampling, monkeypatch, n_runs, n_blocks, absent_fraction, min_support
):
    monkeypatch.setattr(estimates, "MAX_EXACT_CELLS", 0)
    monkeypatch.setattr(estimates, "N_PAIRS", 1000)
    labels, codes = generate_block_runs(0, 400, n_runs, n_blocks, absent_fraction)
    codes[2], codes[3] = -1, 6  # an unlabelled cell and a singleton group
    adata, matrix = (
        oracle.build_adata_with_runs(labels, codes),
        oracle.compute_coassociation(labels, min_support),
    )
    options, others = {"min_support": min_support}, oracle.mask_diagonal(matrix)
    actual = co.get.item_consensus(adata, "groups", **options)
    assert_allclose(actual, oracle.compute_item_consensus(matrix, codes), atol=1e-12)
    between = [
        [oracle.compute_finite_mean(others[codes == g][:, codes == h]) for h in range(7)] for g in range(7)
    ]
    assert_allclose(co.get.cluster_coassociation(adata, "groups", **options), between, atol=1e-12)
    loss = co.get.partition_loss(adata, "groups", **options)
    assert loss.loss == pytest.approx(oracle.compute_loss(matrix, codes))
    assert loss.n_pairs == len(oracle.get_defined_pairs(matrix, codes)[0])
    co.tl.boundary_contrast(adata, "groups", **options)
    assert_allclose(adata.obs["groups_contrast"], oracle.compute_contrast(matrix, codes), atol=1e-12)


def test_runs_without_sampling_blocks_remain_exact(monkeypatch):
    monkeypatch.setattr(sampling_block_sums, "PAIR_COST", 10**12)
    monkeypatch.setattr(estimates, "MAX_EXACT_CELLS", 0)
    labels, codes = oracle.generate_random_runs(0, 900, 30, 5)
    assert Ensemble(labels).sampling_blocks is None
    loss_result = co.get.partition_loss(oracle.build_adata_with_runs(labels, codes), "groups")
    values = oracle.get_defined_pairs(oracle.compute_coassociation(labels), codes)[0]
    assert (loss_result.lower_bound, loss_result.lower_bound_error) == (
        pytest.approx(np.minimum(values, 1 - values).sum()),
        0,
    )


def test_sampled_pairs_are_within_their_stated_error(block_sampling, monkeypatch):
    monkeypatch.setattr(estimates, "MAX_EXACT_CELLS", 0)
    monkeypatch.setattr(estimates, "N_PAIRS", 40_000)
    labels, codes = generate_block_runs(1, 900, 20, 30, 0.2)
    codes[:12] = 6
    adata = oracle.build_adata_with_runs(labels, codes)
    sampled, exact = (co.get.partition_loss(adata, "groups", exact=exact) for exact in (False, True))
    assert (
        0
        < abs(sampled.lower_bound - exact.lower_bound)
        < 4 * sampled.lower_bound_error
        < exact.lower_bound / 20
    )
    sampled, exact = (co.get.distributions(adata, "groups", exact=exact) for exact in (False, True))
    assert 0 < abs(sampled.pac - exact.pac) < 4 * sampled.pac_error < 0.02
    assert (exact.pac_error, exact.groups["share_error"].max()) == (0, 0)
    means = ["mean_within", "mean_between"]
    assert_allclose(sampled.groups[means], exact.groups[means])
    for actual, expected in ((sampled.within, exact.within), (sampled.between, exact.between)):
        assert_array_equal(actual.sum(axis=1), expected.sum(axis=1))
        assert (
            (actual - expected).abs().max(axis=1) / expected.sum(axis=1) < 4 * sampled.groups["share_error"]
        ).all()
    assert "from a sample" in co.pl.distributions(adata, "groups", show=False)[1].get_title(loc="left")


@pytest.mark.parametrize("seed", range(3))
def test_batched_moves_match_the_loss_of_sequential_moves(request, monkeypatch, seed):
    labels, _ = generate_block_runs(seed, 1500, 12, 20, 0.2)
    matrix, runs = oracle.compute_coassociation(labels), Ensemble(labels)
    monkeypatch.setattr(binder, "N_ATOMS", 12)  # so that the result depends mainly on single-cell moves
    sequential_loss = oracle.compute_loss(matrix, binder.minimise_loss(runs, 0))
    request.getfixturevalue("block_sampling")
    monkeypatch.setattr(binder, "BATCH_SIZE", 0)
    assert oracle.compute_loss(matrix, binder.minimise_loss(runs, 0)) == pytest.approx(
        sequential_loss, rel=1e-3
    )


@pytest.mark.parametrize("fraction", [0.8, 0.63, 0.05])
def test_block_sampling_is_stratified_and_unbiased(fraction):
    sizes = np.array([1, 3, 10, 57, 420, 2509])
    strata = np.random.default_rng(0).permutation(np.repeat(np.arange(6), sizes))
    sampler, generator = sampling.BlockSampler(strata, 200, fraction, 0), np.random.default_rng(0)
    draws = np.array([sampler.draw(generator) for _ in range(1500)])
    assert (draws.sum(axis=1) == round(3000 * fraction)).all()
    assert all(np.abs(np.bincount(strata, draw) - fraction * sizes).max() < 2 for draw in draws)
    assert np.abs(draws.mean(axis=0) - fraction).max() < 4.5 * np.sqrt(fraction * (1 - fraction) / 1500)
    assert len({draw.tobytes() for draw in draws}) == 1500


def test_block_sampling_supports_restrict_to_add_runs_and_reloading(block_sampling, tissue):
    options = {"restrict_to": ("truth", ["0", "3"]), "stratify": "truth", "resolution": 0.3}
    expected = co.tl.consensus_runs(tissue, n_runs=6, copy=True, **options).obsm["consensus_runs"]
    assert_allclose(
        pd.DataFrame(expected >= 0).groupby(tissue.obs["truth"].to_numpy()).sum().T,
        [[960, 0, 0, 48]] * 6,
        atol=1,
    )
    co.tl.consensus_runs(tissue, n_runs=2, **options)
    tissue = write_and_read(tissue, "runs.h5ad")
    co.tl.add_runs(tissue, 4)
    assert_array_equal(tissue.obsm["consensus_runs"], expected)
    assert "200 lots" in co.get.methods(tissue)


def test_block_sampling_error_is_comparable_to_seed_variation(pbmc, monkeypatch):
    matrices = []
    for rng, threshold in enumerate([700, 700, 700, 0]):
        monkeypatch.setattr(sampling, "MAX_UNBLOCKED_CELLS", threshold)
        co.tl.consensus_runs(pbmc, rng=rng, resolution=2)
        matrices.append(co.get.coassociation(pbmc)[0])
    *per_cell_matrices, block_matrix = matrices
    between_seeds = np.mean(
        [np.linalg.norm(first - second) for first, second in combinations(per_cell_matrices, 2)]
    )
    assert (
        np.mean([np.linalg.norm(block_matrix - other) for other in per_cell_matrices]) < 1.3 * between_seeds
    )


@pytest.mark.parametrize(
    "options", [{}, {"graph": "induced"}, {"perturb": "seed"}, {"perturb": "dimensions"}]
)
def test_labels_are_restored_to_input_order_after_reindexing(large_data_thresholds, tissue, options):
    tissue = tissue[np.random.default_rng(0).permutation(tissue.n_obs)].copy()
    tissue.obsm["X_pca"] = (
        tissue.obsm["X_pca"] @ np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0]
    )
    serial, parallel = (
        co.tl.consensus_runs(tissue, n_runs=4, n_jobs=n, copy=True, **options) for n in (1, 2)
    )
    assert_array_equal(serial.obsm["consensus_runs"], parallel.obsm["consensus_runs"])
    for run in serial.obsm["consensus_runs"].T:
        assert adjusted_rand_score(run[run >= 0], tissue.obs["truth"][run >= 0]) > 0.98


def test_graphs_of_large_subsamples_approximate_scanpy(large_data_thresholds, tissue):
    for graph, is_sampled in capture_run_graphs(tissue):
        expected = compute_neighbors(tissue[is_sampled].copy(), use_rep="X_pca").obsp["connectivities"]
        assert abs(graph - expected).sum() < 0.02 * expected.sum()


def test_large_data_pipeline_recovers_true_types(large_data_thresholds, tissue):
    co.tl.consensus_runs(tissue, n_runs=20)
    assert tissue.uns["coassoc"]["consensus"]["protocol"]["resolution"] == [0.3]
    co.tl.consensus_partition(tissue)
    assert adjusted_rand_score(tissue.obs["consensus"], tissue.obs["truth"]) > 0.99
    co.tl.boundary_contrast(tissue, "leiden")
    matrix = oracle.compute_coassociation(tissue.obsm["consensus_runs"])
    assert_allclose(
        tissue.obs["leiden_contrast"], oracle.compute_contrast(matrix, oracle.get_codes(tissue, "leiden"))
    )
    assert set(co.get.cluster_stability(tissue, "leiden")["verdict"]) == {"distinct"}
    co.tl.consensus_tree(tissue, n_runs=10)
    assert adjusted_rand_score(tissue.obs["tree"], tissue.obs["truth"]) > 0.99
    co.tl.resolution_sweep(tissue, [0.3, 3], n_runs=8)
    assert co.get.resolution_sweep(tissue).recommended == 0.3
    co.report.write(tissue, "report.html", "leiden")


@pytest.mark.parametrize(
    ("scale", "outlier_offset", "dtype"),
    [
        (1e-30, 0, np.float32),
        (1e-200, 0, np.float64),
        (1e12, 0, np.float32),
        (1, 1e8, np.float32),
        (1, 1e12, np.float64),
        (1e-30, -1e14, np.float32),
    ],
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_dims", [10, 120])
def test_verdicts_are_invariant_to_scale_and_outliers(scale, outlier_offset, dtype, metric, n_dims):
    kind = np.arange(600) % 3
    points = scale * (12 * np.eye(n_dims)[kind] + np.random.default_rng(0).normal(size=(600, n_dims)))
    points[:2] += outlier_offset * np.array([[1], [2]])
    adata = oracle.build_adata_with_runs(np.zeros((600, 1), int), kind)
    adata.obsm["X_pca"] = points.astype(dtype)
    co.tl.consensus_runs(adata, n_runs=10, resolution=0.1, metric=metric)
    table = co.get.cluster_stability(adata, "groups")
    assert table["verdict"].tolist() == ["distinct"] * 3
    assert (table["jaccard"] > 0.98).all()
