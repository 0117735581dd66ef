"""Plots of verdicts."""

import numpy as np
import oracle
import pandas as pd
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from prepare import get_embedding, get_tick_labels, simulate_blobs

import coassoc as co


def get_legend_colors(ax):
    legend = ax.get_legend()
    entries = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): to_rgb(handle.get_markerfacecolor()) for text, handle in entries}


def test_a_row_shows_the_jaccard_index_and_the_verdict(pbmc):
    ax = co.pl.cluster_stability(pbmc, "leiden", show=False)
    expected = oracle.compute_jaccard(pbmc.obsm["consensus_runs"], oracle.get_codes(pbmc, "leiden"))
    scatter = ax.collections[2]
    assert_allclose(scatter.get_offsets(), np.column_stack([expected, range(len(expected))]))
    assert get_tick_labels(ax.yaxis) == pbmc.obs["leiden"].cat.categories.tolist()
    verdicts = co.get.cluster_stability(pbmc, "leiden")["verdict"].tolist()
    assert [note.split()[0].strip(",") for note in get_tick_labels(ax.child_axes[0].yaxis)] == verdicts
    colors = get_legend_colors(ax)
    assert_allclose(scatter.get_facecolors()[:, :3], [colors[verdict] for verdict in verdicts])


def test_cells_on_an_embedding_are_colored_by_verdict(pbmc):
    ax = co.pl.cluster_stability(pbmc, "leiden", basis="umap", show=False)
    verdicts = co.get.cluster_stability(pbmc, "leiden")["verdict"][pbmc.obs["leiden"]]
    colors = get_legend_colors(ax)
    assert_allclose(ax.collections[0].get_offsets(), get_embedding(pbmc, "umap"))
    assert_allclose(ax.collections[0].get_facecolors()[:, :3], [colors[verdict] for verdict in verdicts])


def test_boundary_lines_distinguish_continuous_boundaries_from_gaps():
    adata = simulate_blobs([600, 300], 12)
    truth = oracle.get_codes(adata, "truth")
    codes = np.where(truth == 1, 2, adata.obsm["X_pca"][:, 1] > 0)
    adata.obs["groups"] = pd.Categorical(codes)
    co.tl.import_runs(adata, ["groups"])
    ax = co.pl.cluster_boundaries(adata, "groups", show=False)
    centers = np.array([np.median(adata.obsm["X_pca"][codes == group, :2], axis=0) for group in range(3)])
    lines = {collection.get_label(): collection.get_segments() for collection in ax.collections[1:]}
    assert set(lines) == {"continuous", "gap"}
    assert_allclose(lines["continuous"], [centers[:2]], rtol=1e-5)
    assert_allclose([segment[1] for segment in lines["gap"]], centers[[2] * len(lines["gap"])], rtol=1e-5)
    assert_allclose([text.get_position() for text in ax.texts], centers, rtol=1e-5)
