import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from oracle import build_adata_with_runs, generate_random_runs, get_codes, is_same_partition
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import coassoc as co
from coassoc._partition import hierarchy


@pytest.mark.parametrize("linkage", hierarchy.LINKAGES)
def test_hierarchical_equals_scipy(linkage):
    labels = generate_random_runs(2, 300, 25, 8, 0.6)[0]
    adata, matrix = build_adata_with_runs(labels), oracle.compute_coassociation(labels)
    merges = scipy_hierarchy.linkage(squareform(1 - matrix), linkage)
    curve = co.get.rule_sensitivity(adata, method="hierarchical", linkage=linkage)
    for k in (1, 5, 8, 14):
        co.tl.consensus_partition(adata, method="hierarchical", n_clusters=k, linkage=linkage)
        assert is_same_partition(get_codes(adata), scipy_hierarchy.fcluster(merges, k, "maxclust"))
        assert curve["loss"][k] == pytest.approx(oracle.compute_loss(matrix, get_codes(adata)))
    co.tl.consensus_partition(adata, method="hierarchical", height=0.555, linkage=linkage)
    assert is_same_partition(get_codes(adata), scipy_hierarchy.fcluster(merges, 0.555, "distance"))


def test_approximate_hierarchy_is_reported_and_matches_exact(monkeypatch):
    adata = build_adata_with_runs(generate_random_runs(3, 1200, 30, 9, 0.4)[0])
    co.tl.consensus_partition(adata, method="hierarchical", n_clusters=9, key_added="exact")
    for name, value in {"MAX_EXACT_CELLS": 600, "N_ATOMS": 200, "CHECK_CELLS": 500}.items():
        monkeypatch.setattr(hierarchy, name, value)
    co.tl.consensus_partition(adata, method="hierarchical", n_clusters=9)
    rule = co.get.consensus_partition(adata).rule
    assert (rule["exact"], rule["n_atoms"]) == (False, 200)
    assert min(rule["ari_with_exact"], adjusted_rand_score(adata.obs["exact"], adata.obs["consensus"])) > 0.95
    assert "near-identical" in co.get.methods(adata)


def test_weighted_linkage_equals_scipy_on_repeated_points():
    rng = np.random.default_rng(0)
    points, sizes = rng.normal(size=(40, 1)), rng.integers(1, 6, 40)
    actual = hierarchy.compute_average_linkage(np.abs(points - points.T), sizes.astype(float))
    assert_allclose(actual[:, 2], scipy_hierarchy.linkage(points.repeat(sizes, axis=0), "average")[-39:, 2])
    assert scipy_hierarchy.is_valid_linkage(actual)


def test_hierarchical_requires_fill_undefined_for_undefined_pairs():
    adata = build_adata_with_runs([[0, -1], [-1, 0], [1, 1]])
    with pytest.raises(ValueError, match=r"1 pairs .*fill_undefined"):
        co.tl.consensus_partition(adata, method="hierarchical", n_clusters=2)
    co.tl.consensus_partition(adata, method="hierarchical", n_clusters=2, fill_undefined=1)
    assert get_codes(adata).tolist() == [0, 0, 1]
