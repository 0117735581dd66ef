import igraph
import numpy as np
import oracle
import pytest
from prepare import compute_run_labels, run_leiden

import coassoc as co


def test_custom_algorithm_is_used_and_validated(cells):
    def raise_error(adjacency, *, resolution, seed):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError, match="passed as `algorithm`"):
        co.tl.consensus_runs(cells, algorithm=raise_error)
    with pytest.raises(ValueError, match="each of the run's 240 cells"):
        co.tl.consensus_runs(cells, algorithm=lambda adjacency, **_: [0, 1])
    assert "coassoc" not in cells.uns
    cluster_by_degree = lambda adjacency, **_: np.where(np.diff(adjacency.indptr) > 20, "hub", "leaf")  # noqa: E731
    assert compute_run_labels(cells, algorithm=cluster_by_degree).max() == 1
    with pytest.raises(ValueError, match="Pass `algorithm=`"):
        co.tl.add_runs(cells, 1)


@pytest.mark.parametrize("flavor", ["igraph", "leidenalg"])
@pytest.mark.parametrize("n_iterations", [2, -1])
def test_library_flavors_equal_scanpy(pbmc, flavor, n_iterations, preset):
    co.tl.consensus_runs(
        pbmc, n_runs=3, perturb="seed", flavor=flavor, n_iterations=n_iterations, resolution=2.5
    )
    for run, seed in enumerate(co.get.runs(pbmc)["seed"]):
        run_leiden(pbmc, flavor=flavor, n_iterations=n_iterations, resolution=2.5, random_state=seed)
        assert oracle.is_same_partition(pbmc.obsm["consensus_runs"][:, run], pbmc.obs["leiden"])


@pytest.mark.parametrize("algorithm", ["leiden", "louvain"])
def test_more_starts_and_iterations_raise_modularity(pbmc, algorithm):
    network = igraph.Graph.Weighted_Adjacency(pbmc.obsp["connectivities"].tocoo(), mode="upper")

    def compute_modularities(**options):
        labels = compute_run_labels(
            pbmc, n_runs=12, perturb="seed", algorithm=algorithm, resolution=2, **options
        )
        return np.array([network.modularity(run, "weight", resolution=2) for run in labels.T])

    single = compute_modularities(n_iterations=1)
    iterated = compute_modularities(n_iterations=10)
    restarted = compute_modularities(n_iterations=10, n_starts=10)
    assert (single <= iterated + 1e-6).all()
    assert (iterated <= restarted + 1e-6).all()
    assert single.mean() < iterated.mean() < restarted.mean()


def test_louvain_runs_of_version_0_3_are_extended_with_one_iteration(pbmc):
    expected = compute_run_labels(pbmc, n_runs=6, algorithm="louvain", resolution=2)
    compute_run_labels(pbmc, n_runs=3, algorithm="louvain", resolution=2)
    protocol = pbmc.uns["coassoc"]["consensus"]["protocol"]
    pbmc.uns["coassoc"]["consensus"]["format_version"] = 2
    del protocol["n_starts"]
    protocol["n_iterations"] = 2
    co.tl.add_runs(pbmc, 3)
    np.testing.assert_array_equal(pbmc.obsm["consensus_runs"], expected)
