"""Plots of a sweep."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from prepare import get_tick_labels

import coassoc as co


def test_sweep_plot_shows_oracle_values_and_recommendation(cells):
    co.tl.resolution_sweep(cells, [0.3, 1, 4], n_runs=6)
    counts, stability_axis, ambiguity_axis = co.pl.resolution_sweep(cells, show=False)
    keys = ["sweep_0.3", "sweep_1", "sweep_4"]
    curves = {
        line.get_label(): line for panel in (counts, stability_axis, ambiguity_axis) for line in panel.lines
    }
    assert_array_equal(curves["clusters"].get_xdata(), [0.3, 1, 4])
    assert_array_equal(curves["clusters"].get_ydata(), cells.obs[keys].nunique())
    for index, key in enumerate(keys):
        labels, codes = cells.obsm[f"{key}_runs"], oracle.get_codes(cells, key)
        values = oracle.get_defined_pairs(oracle.compute_coassociation(labels), codes)[0]
        assert curves["PAC"].get_ydata()[index] == pytest.approx(np.mean((values > 0.1) & (values <= 0.9)))
        assert curves["Jaccard"].get_ydata()[index] == pytest.approx(
            oracle.compute_jaccard(labels, codes)[codes].mean()
        )
    assert counts.get_title("left") == "The sweep recommends resolution 0.3"
    assert counts.lines[-1].get_xdata()[0] == 0.3


def test_lines_join_clusters_that_share_cells(cells):
    co.tl.resolution_sweep(cells, [0.3, 4], n_runs=6)
    ax = co.pl.resolution_tree(cells, show=False)
    names = {tuple(text.xy): text.get_text() for text in ax.texts}
    plotted = {
        (names[tuple(upper)], names[tuple(lower)]) for upper, lower in ax.collections[0].get_segments()
    }
    shares = pd.crosstab(cells.obs["sweep_0.3"], cells.obs["sweep_4"], normalize="columns").stack()
    assert plotted == set(shares.index[shares >= 0.1])
    assert len(plotted) > 3
    assert get_tick_labels(ax.yaxis) == ["0.3 (recommended)", "4"]
