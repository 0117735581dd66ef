"""Fixtures for the tests and for the examples in docstrings."""

import warnings
from pathlib import Path

import anndata as ad
import matplotlib
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib import pyplot as plt
from prepare import cluster_cells, run_leiden, simulate_blobs
from threadpoolctl import threadpool_limits

import coassoc as co
from coassoc._base.processes import reduce_gc_frequency

matplotlib.use("Agg")
reduce_gc_frequency()
threadpool_limits(1, "blas")  # the test workers use all cores, and idle BLAS threads busy-wait
SHARED = Path(__file__).parent.parent / "shared"


@pytest.fixture(scope="session")
def _pbmc():
    with warnings.catch_warnings(action="ignore"):
        adata = sc.datasets.pbmc68k_reduced()
    co.tl.consensus_runs(cluster_cells(adata), n_runs=50)
    co.tl.consensus_partition(adata)
    return adata


@pytest.fixture
def pbmc(_pbmc):
    """scanpy's 700 PBMCs with a graph, `leiden`, 50 runs and their partition."""
    return _pbmc.copy()


@pytest.fixture(scope="session")
def _cells():
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2], [150, 100, 50])
    rates = rng.gamma(1, 1, (3, 120))[kind] * rng.gamma(8, 1 / 8, (300, 120))
    obs = {
        "kind": pd.Categorical.from_codes(kind, ["a", "b", "c"]),
        "donor": pd.Categorical(rng.choice(list("vwxyz"), 300)),
    }
    adata = ad.AnnData(
        np.log1p(rng.poisson(rates)).astype(np.float32), pd.DataFrame(obs, [f"cell{i}" for i in range(300)])
    )
    with sc.settings.override(preset=sc.Preset.ScanpyV1):  # the tests expect the key "X_pca"
        sc.pp.pca(adata, n_comps=10)
    return cluster_cells(adata)


@pytest.fixture
def cells(_cells):
    """300 simulated cells of three types, with X, PCA, graph and `leiden`, but no runs."""
    return _cells.copy()


@pytest.fixture(scope="session")
def _overclustered():
    adata = run_leiden(simulate_blobs([500, 400, 20], 12), resolution=2)
    co.tl.consensus_runs(adata, n_runs=30)
    return adata


@pytest.fixture
def overclustered(_overclustered):
    """Two large types that `leiden` overclusters and one rare type, with 30 runs."""
    return _overclustered.copy()


@pytest.fixture(scope="session")
def _explored(_pbmc):
    adata = run_leiden(_pbmc.copy(), resolution=3)
    co.tl.consensus_runs(adata, n_runs=20)
    co.tl.consensus_tree(adata, n_runs=20)
    return adata


@pytest.fixture
def explored(_explored):
    """scanpy's 700 PBMCs with a tree, and a `leiden` that has recommended merges."""
    return _explored.copy()


@pytest.fixture(params=list(sc.Preset), ids=str)
def preset(request):
    """Run the test under each of scanpy's presets."""
    with sc.settings.override(preset=request.param):
        yield request.param


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("requires the ../shared directory of real data and reference outputs")
    return SHARED


@pytest.fixture(autouse=True)
def _isolate_test(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("doctest_namespace").update(co=co, adata=request.getfixturevalue("pbmc"))
    yield
    plt.close("all")
