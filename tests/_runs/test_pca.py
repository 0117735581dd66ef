import numpy as np
import pytest
import scanpy as sc
from anndata.acc import A
from prepare import build_embedded_adata, capture_run_graphs, compute_neighbors, get_protocol
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import coassoc as co
from coassoc._runs import pca

MATRICES = {
    "dense": np.asarray,
    "sparse": sparse.csr_matrix,
    "scaled zeros": lambda values: (values * (values > 1.2) - 0.3) * np.linspace(1, 2, 120, dtype=np.float32),
    "tiny": lambda values: values * np.float32(1e-25),
    "of rank four": lambda values: np.tile(values[:, :4], 30),
    "with the weakest genes last": lambda values: values * np.geomspace(1, 0.01, 120, dtype=np.float32),
    "one dominant gene": lambda values: values * np.float32([300] + [1] * 119),
}


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize(("n_cells", "first_gene"), [(300, 20), (240, 0), (100, 20), (300, 113), (6, 20)])
def test_pca_of_a_subset_has_the_exact_variances(cells, kind, n_cells, first_gene):
    matrix = MATRICES[kind](cells.X)
    rows, genes = np.sort(np.random.default_rng(0).permutation(300)[:n_cells]), np.arange(first_gene, 120)
    actual = pca.Expression(matrix, 10).compute_pca(rows, genes).var(axis=0, dtype=float)
    values = sparse.csr_matrix(matrix).toarray()[rows][:, genes].astype(float)
    exact = np.linalg.eigvalsh(np.cov(values.T, bias=True))[::-1][:10]
    np.testing.assert_allclose(actual / actual[0], exact / exact[0], rtol=0.03, atol=1e-7)


def test_feature_runs_use_recorded_pca_and_reject_integrated_embeddings(cells):
    cells.layers["kept"], cells.X = sparse.csc_matrix(cells.X), None
    cells.var["chosen"] = np.arange(120) % 3 > 0
    sc.pp.pca(cells, n_comps=10, use=A.layers["kept"], mask=A.var["chosen"], out=A.obsm["X_pca"])
    co.tl.consensus_runs(
        compute_neighbors(cells, use_rep="X_pca"), n_runs=4, perturb="features", resolution=0.3
    )
    assert (get_protocol(cells)["layer"], len(get_protocol(cells)["genes"])) == ("kept", 80)
    assert co.get.runs(cells)["draw"].nunique() == 4
    assert adjusted_rand_score(cells.obsm["consensus_runs"][:, 0], cells.obs["kind"]) > 0.95
    cells.obsm["X_scvi"] = np.random.default_rng(0).normal(size=(300, 10))
    for adata in (compute_neighbors(cells, use_rep="X_scvi"), build_embedded_adata(cells.obsm["X_pca"])):
        with pytest.raises(ValueError, match='perturb="dimensions"'):
            co.tl.consensus_runs(adata, perturb="features")


def test_feature_runs_sample_columns_of_x_for_a_graph_on_x(cells):
    markers = compute_neighbors(cells[:, :20].copy())
    co.tl.consensus_runs(markers, n_runs=3, perturb="features")
    assert (get_protocol(markers)["use_rep"], co.get.runs(markers)["draw"].nunique()) == ("X", 3)


@pytest.mark.parametrize("kind", ["dense", "sparse", "scaled zeros"])
def test_uncentered_pca_has_the_singular_values(cells, kind):
    matrix = MATRICES[kind](cells.X)
    rows, genes = np.arange(240), np.arange(20, 120)
    scores = pca.Expression(matrix, 10, zero_center=False).compute_pca(rows, genes)
    expected = np.linalg.svdvals(sparse.csr_matrix(matrix).toarray()[rows][:, genes])[:10]
    np.testing.assert_allclose(np.linalg.norm(scores, axis=0), expected, rtol=0.02)


@pytest.mark.parametrize("zero_center", [True, False])
@pytest.mark.parametrize("slot", ["X", "obsm"])
def test_refitted_pca_uses_recorded_parameters(cells, slot, zero_center):
    rng = np.random.default_rng(0)
    # Three high-variance axes. Without centering, the offset replaces the third component.
    cells.X = (rng.normal(size=(300, 3)) * [4, 3, 2] @ rng.normal(size=(3, 120)) + 20).astype(np.float32)
    cells.obsm["protein"] = (rng.normal(size=(300, 3)) * [4, 3, 2] @ rng.normal(size=(3, 20)) + 20).astype(
        "f4"
    )
    use = A.X if slot == "X" else A.obsm["protein"]
    sc.pp.pca(cells, n_comps=3, use=use, zero_center=zero_center, out=A.obsm["X_pca"])
    del compute_neighbors(cells, use=A.obsm["X_pca"]).obs["leiden"]
    (graph, _), _ = capture_run_graphs(cells, perturb="features", feature_fraction=1)
    assert abs(graph - cells.obsp["connectivities"]).sum() < 0.1 * graph.sum()


def test_explicit_layer_overrides_pca_and_reports_a_conflict(cells):
    cells.layers["noise"] = np.random.default_rng(0).permuted(cells.X, axis=0)
    co.tl.consensus_runs(cells, n_runs=6, perturb="features", layer="noise")
    assert get_protocol(cells)["layer"] == "noise"
    assert "do not repeat" in co.get.summary(cells, "leiden")["resolution_conflict"]
