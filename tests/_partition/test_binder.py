import numpy as np
import oracle
import pytest
from oracle import build_adata_with_runs, generate_random_runs, get_codes, is_same_partition

import coassoc as co


@pytest.mark.parametrize("seed", range(25))
def test_binder_finds_the_global_optimum(seed):
    labels = generate_random_runs(seed, 8, 3 + seed % 5, 3, noise=0.9, absent_fraction=0.3 * (seed % 2))[0]
    adata, all_partitions = build_adata_with_runs(labels), oracle.enumerate_partitions(8)
    co.tl.consensus_partition(adata, refine_splinters=False)
    matrix = np.triu(oracle.compute_coassociation(labels), 1) + np.tril(np.full((8, 8), np.nan))
    losses = np.nansum(
        np.where(all_partitions[:, :, None] == all_partitions[:, None], 1 - matrix, matrix), axis=(1, 2)
    )
    assert co.get.consensus_partition(adata).loss == pytest.approx(losses.min())


@pytest.mark.parametrize(("absent_fraction", "noise"), [(0, 0.7), (0.2, 0.7), (0.7, 0.3), (0.2, 1)])
def test_no_single_cell_move_improves_the_unrefined_optimum(absent_fraction, noise):
    labels = generate_random_runs(0, 1500, 10, 7, noise, absent_fraction)[0]
    adata = build_adata_with_runs(labels)
    co.tl.consensus_partition(adata, refine_splinters=False)
    codes, gain = (
        get_codes(adata),
        np.nan_to_num(2 * oracle.mask_diagonal(oracle.compute_coassociation(labels)) - 1),
    )
    cluster_gains = gain @ (codes[:, None] == np.arange(codes.max() + 2))
    assert (cluster_gains.max(axis=1) - cluster_gains[np.arange(1500), codes]).max() < 1e-6
    assert (np.diff(np.bincount(codes[codes >= 0])) <= 0).all()
    assert ((codes < 0) == (labels < 0).all(axis=1)).all()


def test_binder_recovers_1000_clusters():
    labels, truth = generate_random_runs(0, 8000, 20, 1000, noise=0.05, absent_fraction=0.1)
    adata = build_adata_with_runs(labels)
    co.tl.consensus_partition(adata)
    assert is_same_partition(get_codes(adata), truth)
