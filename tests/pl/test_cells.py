import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from prepare import get_embedding, get_tick_labels

import coassoc as co


@pytest.mark.parametrize("score", ["margin", "contrast", "rival"])
def test_contrast_plot_uses_embedding_coordinates(pbmc, score):
    points = (
        co.pl.boundary_contrast(pbmc, "leiden", basis="umap", score=score, show=False)
        .collections[0]
        .get_offsets()
    )
    assert_allclose(np.sort(points, axis=0), np.sort(get_embedding(pbmc, "umap"), axis=0))


def test_cells_are_plotted_by_group_and_contrast():
    labels, codes = oracle.generate_random_runs(0, 200, 12, 4, noise=0.5)
    adata = oracle.build_adata_with_runs(labels, codes)
    ax = co.pl.boundary_contrast(adata, "groups", show=False)
    contrast, high_margin, weak = (np.asarray(collection.get_offsets()) for collection in ax.collections[:3])
    expected = oracle.compute_contrast(oracle.compute_coassociation(labels), codes)
    for group in range(4):
        plotted = contrast[contrast[:, 0].round() == group, 1]
        assert_allclose(np.sort(plotted), np.sort(expected[codes == group]))
    assert len(high_margin) + len(weak) == 200
    assert (high_margin[:, 1] >= 0.5).all()
    assert (weak[:, 1] < 0.5).all()
    shares = np.bincount(weak[:, 0].round().astype(int)) / np.bincount(codes)
    assert get_tick_labels(ax.child_axes[0].xaxis) == [f"{share:.0%}" for share in shares]
