import numpy as np
import oracle
import pytest
from numpy.testing import assert_array_equal
from prepare import compute_neighbors, get_protocol, run_leiden

import coassoc as co


@pytest.mark.parametrize(("n_cells", "message"), [(0, "no cells"), (1, "single cell")])
def test_fewer_than_two_cells_are_rejected(cells, n_cells, message):
    with pytest.raises(ValueError, match=message):
        co.tl.consensus_runs(cells[:n_cells].copy())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_runs": 10**6}, "between 1 and 5,000"),
        ({"n_runs": 2.5}, "whole number"),
        ({"cell_fraction": 80}, "at most 1"),
        ({"resolution": float("nan")}, "`resolution` must be above 0"),
        ({"resolution": []}, "`resolution` must be a number"),
        ({"perturb": "genes"}, "'features'"),
        ({"perturb": "seed", "unit": "donor"}, 'Add "cells"'),
        ({"like": "types"}, "no column 'types'"),
        ({"objective_function": "cpm"}, "'CPM'"),
        ({"use_rep": "X_scvi"}, "no embedding 'X_scvi'"),
        ({"n_pcs": 99}, "99 or more columns"),
        ({"n_neighbors": 1}, "between 2 and"),
        ({"metric": "warp"}, "`metric` must be one of"),
        ({"neighbors_key": "other"}, "no graph 'other'"),
        ({"restrict_to": ("kind", ["z"])}, "no cells in 'z'"),
        ({"graph": "induced", "perturb": "features"}, "rules out"),
        ({"perturb": "features", "layer": "counts"}, "no layer 'counts'"),
        ({"layer": "counts"}, "need a PCA in each run"),
        ({"n_starts": 0}, "n_starts"),
        ({"n_starts": 2, "flavor": "igraph"}, "n_starts"),
        ({"n_jobs": 0}, "cannot be 0"),
        ({"executor": "cluster"}, "`executor` must be"),
        ({"key_added": "a/b"}, 'without "/"'),
    ],
    ids=str,
)
def test_invalid_options_are_rejected(cells, options, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        co.tl.consensus_runs(cells, **options)


@pytest.mark.parametrize(
    "perturb", ["seed", "cells", "features", "dimensions", ["cells", "features", "dimensions"]], ids=str
)
def test_runs_depend_only_on_the_seed(cells, perturb):
    def compute_labels(**options):
        return co.tl.consensus_runs(cells, perturb=perturb, resolution=[3, 4], copy=True, **options).obsm[
            "consensus_runs"
        ]

    expected = compute_labels(n_runs=6, n_jobs=1, rng=5)
    assert expected.dtype == np.int16
    assert_array_equal(compute_labels(n_runs=6, n_jobs=3, rng=5), expected)
    assert not np.array_equal(compute_labels(n_runs=6, rng=6), expected)
    co.tl.consensus_runs(cells, perturb=perturb, resolution=[3, 4], n_runs=3, rng=5)
    co.tl.add_runs(cells, 3)
    assert_array_equal(cells.obsm["consensus_runs"], expected)
    assert co.get.runs(cells)["seed"].nunique() == 6


@pytest.mark.parametrize("rng", [None, 2**80, np.random.default_rng(0), np.random.RandomState(0)], ids=type)
def test_any_seed_is_recorded(cells, rng):
    co.tl.consensus_runs(cells, n_runs=2, rng=rng)
    co.tl.consensus_runs(cells, n_runs=2, rng=get_protocol(cells)["rng"], key_added="again")
    assert_array_equal(cells.obsm["again_runs"], cells.obsm["consensus_runs"])
    assert get_protocol(cells)["rng"] < 2**63


def test_runs_use_the_recorded_clustering_parameters(cells):
    run_leiden(run_leiden(cells, resolution=0.2), resolution=0.5, key_added="leiden_0.5")
    for options, expected in [({}, 0.2), ({"like": "leiden_0.5"}, 0.5), ({"resolution": 2}, 2)]:
        co.tl.consensus_runs(cells, n_runs=1, **options)
        assert co.get.runs(cells)["resolution"][0] == expected
    del cells.obs["leiden"]
    run_leiden(cells, resolution=0.7, key_added="other")
    with pytest.raises(ValueError, match=r"Several clusterings.*like="):
        co.tl.consensus_runs(cells)
    cells.uns.clear()
    del cells.obs["leiden_0.5"]
    cells.obsp = {}
    co.tl.consensus_runs(cells, n_runs=1, key_added="bare")
    assert [get_protocol(cells, "bare")[name] for name in ("resolution", "use_rep", "n_neighbors")] == [
        [1],
        "X_pca",
        [15],
    ]


def test_runs_find_the_graph_that_was_clustered(pbmc):
    compute_neighbors(pbmc, n_pcs=4, key_added="few")
    co.tl.consensus_runs(pbmc, n_runs=1)
    assert get_protocol(pbmc)["neighbors_key"] == "neighbors"
    co.tl.consensus_runs(run_leiden(pbmc, neighbors_key="few"), n_runs=1)
    assert (get_protocol(pbmc)["neighbors_key"], get_protocol(pbmc)["n_pcs"]) == ("few", 4)


def test_list_options_are_cycled_across_runs(cells):
    co.tl.consensus_runs(cells, n_runs=5, resolution=[0.5, 1], n_neighbors=[10, 20])
    assert co.get.runs(cells)[["resolution", "n_neighbors"]].to_numpy().tolist() == [
        [0.5, 10],
        [1, 10],
        [0.5, 20],
        [1, 20],
        [0.5, 10],
    ]


def test_restrict_to_matches_scanpy(cells):
    options = {"restrict_to": ("kind", ["a", "c"]), "resolution": 1.5}
    co.tl.consensus_runs(cells, n_runs=1, perturb="seed", flavor="igraph", **options)
    run_leiden(cells, random_state=co.get.runs(cells)["seed"][0], **options)
    run, is_selected = cells.obsm["consensus_runs"][:, 0], (cells.obs["kind"] != "b").to_numpy()
    assert_array_equal(run >= 0, is_selected)
    assert oracle.is_same_partition(run[is_selected], cells.obs["leiden_R"][is_selected])
    co.tl.consensus_runs(cells, n_runs=10, like="leiden_R")
    assert ((cells.obsm["consensus_runs"] >= 0).sum(axis=0) == 160).all()
    assert co.get.cluster_stability(cells, "leiden_R")["verdict"]["b"] == "undetermined"
