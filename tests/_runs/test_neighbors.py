import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from prepare import build_embedded_adata, capture_run_graphs, compute_neighbors, get_protocol
from scipy.spatial.distance import cdist

from coassoc._base.workers import Workers
from coassoc._runs import neighbors as search


def test_rows_with_too_few_neighbors_are_searched_again(cells):
    cells.obs["region"] = pd.qcut(cells.obsm["X_pca"][:, 3], 4, labels=False)
    for graph, is_sampled in capture_run_graphs(cells, unit="region", cell_fraction=0.75, n_runs=4):
        assert abs(graph - compute_neighbors(cells[is_sampled].copy()).obsp["connectivities"]).max() < 1e-4


def test_graphs_with_duplicate_cells_match_scanpy():
    points = np.random.default_rng(0).normal(size=(400, 5))
    points[:60], points[60:70] = 9, points[70:80]
    adata = build_embedded_adata(points)
    for graph, is_sampled in capture_run_graphs(adata):
        expected = compute_neighbors(adata[is_sampled].copy(), use_rep="X_pca").obsp["connectivities"]
        n_copies = is_sampled[:60].sum()
        assert (graph[:n_copies].data == 1).all()
        assert np.diff(graph.indptr).min() >= 14
        assert not graph.diagonal().any()
        # Duplicates tie for the last neighbor, so compare only the total weight.
        assert graph[n_copies:].sum() == pytest.approx(expected[n_copies:].sum(), rel=0.005)
    assert get_protocol(adata, "spied")["graph"] == "rebuild"


@pytest.mark.parametrize("offset", [0, 1e4, 1e6])
def test_exact_search_matches_cdist_at_large_offsets(offset):
    points = np.random.default_rng(0).normal(size=(2000, 6)).astype(np.float32)
    points[:300] += offset
    actual = search.Space(points).search(10, Workers(2))
    np.testing.assert_allclose(actual.distances, np.sort(cdist(points, points), axis=1)[:, 1:11], rtol=1e-5)


def test_approximate_search_is_accurate_and_independent_of_thread_count(monkeypatch):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(6000, 8)) + 4 * rng.normal(size=(12, 8))[rng.integers(12, size=6000)]).astype(
        np.float32
    )
    exact = search.Space(points).search(15, Workers(2))
    monkeypatch.setattr(search, "MAX_EXACT_CELLS", 1000)
    monkeypatch.setattr(search, "N_CANDIDATES", 100)
    serial, parallel = (search.Space(points).search(15, Workers(n_jobs)) for n_jobs in (1, 2))
    assert_array_equal(serial.indices, parallel.indices)
    assert np.mean(serial.distances <= exact.distances[:, -1:]) > 0.985
