import numpy as np
import pytest
from prepare import capture_run_graphs, compute_neighbors


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_neighbors": 7, "n_pcs": 5},
        {"metric": "cosine"},
        {"metric": "correlation"},
        {"metric": "manhattan"},
        {"method": "gauss"},
        {"use_rep": "X"},
        {"use_rep": "X_harmony"},
    ],
    ids=str,
)
@pytest.mark.parametrize("fraction", [0.8, 0.1])
def test_subsample_graphs_match_scanpy(cells, options, fraction):
    cells.obsm["X_harmony"] = cells.obsm["X_pca"][:, ::-1] * np.arange(1, 11, dtype=np.float32)
    for graph, is_sampled in capture_run_graphs(compute_neighbors(cells, **options), cell_fraction=fraction):
        assert is_sampled.sum() == 300 * fraction
        assert (
            abs(graph - compute_neighbors(cells[is_sampled].copy(), **options).obsp["connectivities"]).max()
            < 1e-4
        )


def test_seed_runs_use_the_stored_graph(cells):
    for graph, is_sampled in capture_run_graphs(cells, perturb="seed"):
        assert is_sampled.all()
        assert (graph != cells.obsp["connectivities"]).nnz == 0
