import numpy as np
import oracle
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from prepare import call_without_warnings

import coassoc as co
from coassoc._matrix import heatmap
from coassoc._matrix.ensemble import Ensemble


@pytest.mark.parametrize("n_pixels", [37, 1000])
@pytest.mark.parametrize("absent_fraction", [0, 0.7])
def test_a_pixel_is_the_mean_of_its_pairs(n_pixels, absent_fraction):
    labels, codes = oracle.generate_random_runs(0, 520, 4, 5, absent_fraction=absent_fraction)
    adata = oracle.build_adata_with_runs(labels, codes)
    order = heatmap.order_cells(Ensemble(adata.obsm["consensus_runs"]), codes, 5)
    assert sorted(order) == list(range(520))
    assert np.count_nonzero(np.diff(codes[order])) == 4
    pixel = np.arange(520) * min(n_pixels, 520) // 520
    for support, matrix in (
        (False, oracle.compute_coassociation(labels)),
        (True, oracle.count_pairs(labels)[1]),
    ):
        plotted = co.pl.coassoc_heatmap(
            adata, "groups", n_pixels=n_pixels, support=support, show=False
        ).images[0]
        expected = (
            pd.Series(matrix[order][:, order].ravel()).groupby((pixel[:, None] * 520 + pixel).ravel()).mean()
        )
        assert_allclose(plotted.get_array().filled(np.nan).ravel(), expected, atol=1e-12)


def test_the_heatmap_orders_cells_without_a_labelling():
    labels, truth = oracle.generate_random_runs(0, 900, 30, 6, noise=0.1)
    order = heatmap.order_cells(Ensemble(labels), 0 * truth, 1)
    assert np.count_nonzero(np.diff(truth[order])) == 5
    assert co.pl.coassoc_heatmap(oracle.build_adata_with_runs(labels), show=False).images[
        0
    ].get_array().shape == (
        800,
        800,
    )


def test_heatmap_selects_groups_and_uses_scanpy_colors(pbmc):
    ax = co.pl.coassoc_heatmap(pbmc, "leiden", groups=["3"], color=["phase", "n_genes"], show=False)
    assert len(ax.images[0].get_array()) == (pbmc.obs["leiden"] == "3").sum()
    assert "leiden_colors" not in pbmc.uns
    call_without_warnings(sc.pl.legacy.umap, pbmc, color="leiden", show=False)
    assert_allclose(ax.child_axes[1].images[0].get_array()[0, 0], to_rgb(pbmc.uns["leiden_colors"][3]))
