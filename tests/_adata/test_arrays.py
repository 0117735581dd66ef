"""Each array type and storage mode gives the correct result, or an error that names the cause."""

import importlib

import anndata as ad
import numpy as np
import oracle
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_array_equal
from prepare import (
    build_embedded_adata,
    call_getters_and_plots,
    call_without_warnings,
    compute_neighbors,
    compute_run_labels,
    run_leiden,
    write_and_read,
)
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import coassoc as co


@pytest.mark.parametrize(
    "kind", [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, np.float64, np.asfortranarray]
)
def test_runs_are_independent_of_x_array_type(cells, kind):
    expected = compute_run_labels(cells, perturb="features", resolution=0.3)
    cells.X = kind(cells.X)
    assert_array_equal(compute_run_labels(cells, perturb="features", resolution=0.3), expected)


def test_integer_x_and_missing_x_are_supported(cells):
    cells.X = np.expm1(cells.X).round().astype(np.int32)
    sc.pp.pca(cells, n_comps=10, out="obsm.X_pca")
    assert (
        adjusted_rand_score(
            compute_run_labels(compute_neighbors(cells), perturb="features", resolution=0.2)[:, 0],
            cells.obs["kind"],
        )
        > 0.9
    )
    expected, cells.X = compute_run_labels(cells), None
    assert_array_equal(compute_run_labels(cells), expected)


@pytest.mark.parametrize("kind", [np.asfortranarray, sparse.csr_matrix, np.float64, pd.DataFrame])
def test_runs_are_independent_of_embedding_array_type(cells, kind):
    expected, points = compute_run_labels(cells), kind(cells.obsm["X_pca"])
    cells.obsm["X_pca"] = points.set_axis(cells.obs_names) if kind is pd.DataFrame else points
    assert_array_equal(compute_run_labels(cells), expected)


@pytest.mark.parametrize("mode", ["backed", "lazy h5ad", "lazy zarr"])
@pytest.mark.parametrize("perturb", ["seed", "cells"])
def test_backed_and_lazy_objects_never_load_x(cells, mode, perturb):
    path = "data.zarr" if "zarr" in mode else "data.h5ad"
    cells.X[:] = np.nan  # reading X would raise ValueError
    write_and_read(cells, path)
    adata = (
        ad.read_h5ad(path, backed="r")
        if mode == "backed"
        else call_without_warnings(ad.experimental.read_lazy, path)
    )
    for _ in range(2):
        assert_array_equal(
            compute_run_labels(adata, perturb=perturb), compute_run_labels(cells, perturb=perturb)
        )
        for data in (adata, cells):
            co.tl.consensus_partition(data)
            co.tl.boundary_contrast(data, "leiden")
            co.tl.coassociation(data)
    assert co.get.summary(adata, "leiden") == co.get.summary(cells, "leiden")
    assert co.pl.coassoc_heatmap(adata, color="donor", show=False).images
    with pytest.raises(ValueError, match="NaN"):
        co.tl.consensus_runs(adata, perturb="features")


def test_copying_a_backed_object_is_rejected(cells):
    write_and_read(cells, "data.h5ad")
    with pytest.raises(ValueError, match="to_memory"):
        co.tl.consensus_runs(ad.read_h5ad("data.h5ad", backed="r"), copy=True)


def test_mudata_modality_gives_identical_runs(cells):
    mdata = call_without_warnings(
        call_without_warnings(importlib.import_module, "mudata").MuData, {"rna": cells.copy()}
    )
    assert_array_equal(compute_run_labels(mdata["rna"]), compute_run_labels(cells))


def test_duplicate_cell_names_only_prevent_lookup_by_name(cells):
    expected = compute_run_labels(cells)
    call_without_warnings(setattr, cells, "obs_names", ["same"] * 300)
    assert_array_equal(compute_run_labels(cells), expected)
    co.tl.boundary_contrast(cells, "kind")
    assert call_getters_and_plots(cells, "kind", plots=False)
    with pytest.raises(KeyError, match="or several"):
        co.get.coassociation(cells, "same")


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinite"), (-1, "negative")])
def test_non_finite_values_and_negative_weights_are_rejected(cells, value, message):
    adata = cells.copy()
    adata.obsp["connectivities"].data[0] = value
    with pytest.raises(ValueError, match=f"connectivities.*{message}"):
        co.tl.consensus_runs(adata, perturb="seed")
    if value != -1:
        cells.obsm["X_pca"][0, 0] = value
        with pytest.raises(ValueError, match=f"X_pca.*{message}"):
            co.tl.consensus_runs(cells)


@pytest.mark.parametrize(("n_cells", "fraction"), [(2, 0.8), (5, 0.8), (50, 0.1), (300, 0.3)])
def test_few_cells_and_low_coverage_match_oracle(cells, n_cells, fraction):
    adata = ad.AnnData(obs=cells.obs[:n_cells].copy(), obsm={"X_pca": cells.obsm["X_pca"][:n_cells]})
    matrix = oracle.compute_coassociation(compute_run_labels(adata, cell_fraction=fraction))
    for rule in (
        {"method": "best_run"},
        {"method": "threshold", "threshold": 1},
        {"method": "hierarchical", "height": 0.5, "fill_undefined": 0},
        {},
    ):
        co.tl.consensus_partition(adata, **rule)
        assert_array_equal(adata.obs["consensus"].isna(), np.isnan(matrix.diagonal()))
        assert co.get.consensus_partition(adata).loss == pytest.approx(
            oracle.compute_loss(matrix, oracle.get_codes(adata))
        )
    assert call_getters_and_plots(adata, "donor")
    co.tl.resolution_sweep(adata, [1], n_runs=1, cell_fraction=fraction)
    co.report.write(write_and_read(adata, "data.h5ad"), "report.html")


def test_identical_cells_have_no_distinct_cluster():
    adata = run_leiden(build_embedded_adata(np.zeros((60, 3))))
    assert compute_run_labels(adata).max() >= 0
    assert not co.get.summary(adata, "leiden")["verdicts"]["distinct"]
