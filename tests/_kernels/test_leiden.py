import igraph
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import coassoc as co


@pytest.mark.parametrize(
    ("algorithm", "resolution"), [("leiden", 0.3), ("leiden", 1), ("leiden", 4), ("louvain", 1)]
)
def test_native_modularity_matches_igraph(pbmc, algorithm, resolution):
    graph = pbmc.obsp["connectivities"]
    network, quality = igraph.Graph.Weighted_Adjacency(sparse.triu(graph).tocsr(), "upper"), {}
    for flavor in ("igraph", "native"):
        co.tl.consensus_runs(
            pbmc, n_runs=40, perturb="seed", algorithm=algorithm, flavor=flavor, resolution=resolution
        )
        runs = pbmc.obsm["consensus_runs"].T
        quality[flavor] = np.mean([network.modularity(run.tolist(), "weight", resolution) for run in runs])
    assert quality["native"] == pytest.approx(quality["igraph"], abs=0.002)
    for run in runs if algorithm == "leiden" else []:
        assert csgraph.connected_components(graph.multiply(run[:, None] == run).toarray())[0] == run.max() + 1


def test_native_gives_the_same_coassociation_as_scanpy(pbmc):
    matrices = []
    for rng, flavor in enumerate(["igraph", "igraph", "native"]):
        co.tl.consensus_runs(pbmc, n_runs=120, perturb="seed", flavor=flavor, rng=rng, resolution=2)
        matrices.append(co.get.coassociation(pbmc)[0])
    assert np.linalg.norm(matrices[2] - matrices[0]) < 2 * np.linalg.norm(matrices[1] - matrices[0])
