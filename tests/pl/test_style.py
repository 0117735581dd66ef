"""Requirements common to all plots."""

import io
import re
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import oracle
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import coassoc as co

NAMES = ["CD4+ T <naive>", "$x_1$", "=A1", r"_a\$b & $\frac"]


@pytest.mark.parametrize("name", co.pl.__all__)
def test_plots_accept_axes_preserve_labels_and_have_no_side_effects(cells, name):
    cells.obs["$g$"] = pd.Categorical.from_codes(np.arange(300) // 75, NAMES)
    cells.obs["sample"] = pd.Categorical(np.arange(300) % 4)
    cells.obs["condition"] = pd.Categorical.from_codes(np.arange(300) % 2, ["control", "treated"])
    options = {
        "replication": {"batch_key": "sample"},
        "abundance": {"batch_key": "sample", "condition_key": "condition"},
    }.get(name, {})
    co.tl.consensus_runs(cells, n_runs=10, resolution=2)
    co.tl.resolution_sweep(cells, [0.5, 2], n_runs=4)
    co.tl.consensus_tree(cells, n_runs=4)
    before, settings = repr(cells), dict(matplotlib.rcParams)
    accepts_groupby = name not in (
        "consensus_tree",
        "resolution_sweep",
        "resolution_tree",
        "rule_sensitivity",
        "run_agreement",
    )
    figure, ax = plt.subplots()
    axes = getattr(co.pl, name)(cells, *["$g$"] * accepts_groupby, ax=ax, show=False, **options)
    assert np.ravel(axes)[0].figure is figure
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    texts = {element.text for element in ET.fromstring(svg.getvalue()).findall(".//{*}text")}
    if name == "replication":  # its labels end with the number of samples
        texts = {re.sub(r" \(\d of 4\)$", "", text or "") for text in texts}
    assert texts >= set(NAMES) if accepts_groupby else texts
    assert (repr(cells), dict(matplotlib.rcParams), len(plt.get_fignums())) == (before, settings, 1)


def test_show_displays_the_complete_figure_and_returns_none(pbmc, monkeypatch):
    shown_offsets = []
    monkeypatch.setattr(
        plt, "show", lambda: shown_offsets.append(plt.gcf().axes[0].collections[2].get_offsets())
    )
    assert co.pl.cluster_stability(pbmc) is None
    (offsets,) = shown_offsets
    expected = oracle.compute_jaccard(pbmc.obsm["consensus_runs"], oracle.get_codes(pbmc))
    np.testing.assert_allclose(offsets[:, 0], expected)
