"""The four-cell examples of the method, and the outputs of ConsensusClusterPlus and fpc."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import build_adata_with_runs, get_codes, is_same_partition

import coassoc as co

PAIRS, FIRST_THREE, LAST_THREE = [0, 0, 1, 1], [0, 0, 0, 1], [0, 1, 1, 1]


def test_five_runs_give_known_coassociation():
    adata = build_adata_with_runs(np.transpose([PAIRS, PAIRS, FIRST_THREE, LAST_THREE, PAIRS]))
    values, support = co.get.coassociation(adata)
    assert_array_equal(values, [[1, 0.8, 0.2, 0], [0.8, 1, 0.4, 0.2], [0.2, 0.4, 1, 0.8], [0, 0.2, 0.8, 1]])
    assert (support == 5).all()


def test_eight_runs_give_known_threshold_partitions():
    adata = build_adata_with_runs(np.transpose([PAIRS] * 4 + [FIRST_THREE] * 2 + [LAST_THREE] * 2))
    assert_array_equal(
        co.get.coassociation(adata)[0][np.triu_indices(4, 1)], [0.75, 0.25, 0, 0.5, 0.25, 0.75]
    )
    co.tl.consensus_partition(adata, method="threshold", threshold=0.7)
    assert adata.obs["consensus"].tolist() == ["0", "0", "1", "1"]
    co.tl.consensus_partition(adata, method="threshold", threshold=0.5)
    assert co.get.consensus_partition(adata).chaining.loc["0"].tolist() == [4, 0, 0.5]


def test_incomplete_runs_give_known_coassociation_and_support():
    adata = build_adata_with_runs(np.transpose([[0, 0, 1, -1], [0, 1, -1, 1], [0, -1, 0, 1], [-1, 0, 0, 1]]))
    values, support = (matrix[np.triu_indices(4, 1)] for matrix in co.get.coassociation(adata))
    assert_array_equal(values, [0.5, 0.5, 0, 0.5, 0.5, 0])
    assert (support == 2).all()


def test_coassociation_is_a_fraction_of_support_and_nan_without_support():
    adata = build_adata_with_runs([[0] * 12 + [-1], [0] * 9 + [1] * 3 + [-1], [-1] * 12 + [0]])
    assert_array_equal(co.get.coassociation(adata, 0)[0], [[1, 0.75, np.nan]])


def test_threshold_and_height_are_inclusive():
    adata = build_adata_with_runs([[0] * 10, [0] * 7 + [1] * 3])
    for rule in ({"method": "threshold", "threshold": 0.7}, {"method": "hierarchical", "height": 0.3}):
        co.tl.consensus_partition(adata, **rule)
        assert adata.obs["consensus"].nunique() == 1


@pytest.fixture
def reference(shared):
    reference_directory = shared / "reference" / "consensusclusterplus"
    return {path.stem: pd.read_csv(path, index_col=0) for path in reference_directory.glob("*.csv")}


def test_results_match_consensusclusterplus_and_fpc(reference):
    adata = ad.AnnData(obs=reference["classes"])
    co.tl.import_runs(adata, reference["runs"])
    assert_allclose(co.get.coassociation(adata)[0], reference["consensus_matrix"], atol=1e-9)
    assert_allclose(co.get.item_consensus(adata, "cluster"), reference["item_consensus"], atol=1e-9)
    assert_allclose(
        co.get.cluster_stability(adata, "cluster")[["consensus", "jaccard"]], reference["clusters"], atol=1e-9
    )
    co.tl.consensus_partition(adata, method="hierarchical", n_clusters=6)
    assert is_same_partition(get_codes(adata), adata.obs["cluster"])
