"""The consensus tree, its cuts, and verdicts at a per-group resolution."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata as ad
import numpy as np
import oracle
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from prepare import build_embedded_adata, call_without_warnings, simulate_continuum, write_and_read
from sklearn.metrics import adjusted_rand_score

import coassoc as co
from coassoc._tree import tree

COLUMNS = ["tree_ensemble", "tree", "tree_coarse", "tree_leaf", "tree_confidence"]


@pytest.fixture(scope="module")
def _tissue():
    """A large type, two pairs of similar types, a rare type, and a linear trajectory."""
    rng = np.random.default_rng(0)
    truth = np.repeat(range(7), [900, 200, 200, 100, 60, 20, 500])
    lineage = np.array([0, 1, 1, 2, 2, 3, 4])[truth]
    points = 8 * np.eye(20)[lineage] + 4.6 * np.eye(20)[5 + truth] + rng.normal(size=(len(truth), 20))
    points[truth == 6, 19] += rng.uniform(0, 40, 500)
    adata = build_embedded_adata(points, truth)
    adata.obs["donor"] = pd.Categorical(np.where(truth == 4, 0, np.arange(len(truth)) % 6))
    co.tl.consensus_tree(adata, n_runs=20, batch_key="donor")
    return adata


@pytest.fixture
def tissue(_tissue):
    return _tissue.copy()


def get_level_labels(adata, level):
    """Decode the run labels at resolution index `level` from the stored format."""
    ladder, microclusters = adata.uns["coassoc"]["tree"]["ladder"], np.asarray(adata.obsm["tree_runs"])
    return np.where(microclusters >= 0, ladder["clusters"][level][microclusters + ladder["starts"][:-1]], -1)


def test_the_cut_finds_types_of_every_size(tissue):
    assert list(tissue.obs)[2:] == COLUMNS
    types = tissue.obs[tissue.obs["truth"] != 6]
    assert adjusted_rand_score(types["truth"], types["tree"]) > 0.98
    assert types["tree"].nunique() == 6
    assert tissue.obs["tree"][tissue.obs["truth"] == 6].nunique() > 1  # segments of the trajectory
    assert adjusted_rand_score(tissue.obs["truth"], tissue.obs["tree_coarse"]) > 0.98
    assert types["tree_confidence"].between(0, 1).all()
    assert types["tree_confidence"].median() > 0.95


@pytest.mark.parametrize("cells", [slice(None), slice(1500, 100, -3)])
def test_child_nodes_partition_their_parent(tissue, cells):
    adata = tissue[cells]
    tree_result = co.get.consensus_tree(adata)
    nodes, membership = tree_result.nodes, tree_result.membership
    assert_array_equal(membership.sum(), nodes["n_cells"])
    for parent, children in nodes.groupby("parent"):
        assert_array_equal(membership[children.index].sum(axis=1), membership[parent])
        assert parent == "root" or children.index.str.startswith(f"{parent}.").all()
    for column, flag in (("tree", "in_cut"), ("tree_coarse", "in_coarse")):
        assert_array_equal(membership.loc[:, nodes[flag]].idxmax(axis=1), adata.obs[column].astype(str))
        assert (membership.loc[:, nodes[flag]].sum(axis=1) == 1).all()


def test_persistence_matches_oracle(tissue):
    tree_result = co.get.consensus_tree(tissue)
    resolutions = np.array(tissue.uns["coassoc"]["tree"]["protocol"]["resolution"])
    runs = [get_level_labels(tissue, level) for level in range(len(resolutions))]
    for node in tree_result.nodes.index[1::3]:
        is_member, row = tree_result.membership[node].to_numpy(), tree_result.nodes.loc[node]
        jaccard = np.array(
            [[oracle.compute_jaccard(run[:, None], 1 - is_member)[0] for run in level.T] for level in runs]
        )
        baseline = np.array([max(0.6, is_member[run >= 0].mean()) for run in runs[0].T])
        assert row["persistence"] == pytest.approx(
            np.maximum((jaccard - baseline) / (1 - baseline), 0).mean(axis=1).sum() / 2
        )
        assert row["jaccard"] == pytest.approx(jaccard.mean(axis=1).max())
        recovered_resolutions = pd.Series(
            resolutions[[oracle.is_recovered(level, is_member) for level in runs]]
        )
        assert_allclose(
            row[["resolution_low", "resolution_high"]].astype(float),
            [recovered_resolutions.min(), recovered_resolutions.max()],
        )


def test_each_group_is_evaluated_at_its_own_resolution(tissue):
    table, codes = co.get.cluster_stability(tissue, "truth", key="tree"), oracle.get_codes(tissue, "truth")
    assert table["verdict"].tolist() == ["distinct"] * 7
    assert table["resolution"][6] < table["resolution"][5]
    assert table.index[table["single_batch"]].tolist() == [4]
    resolutions = list(tissue.uns["coassoc"]["tree"]["protocol"]["resolution"])
    for group in (1, 6):
        labels = get_level_labels(tissue, resolutions.index(table["resolution"][group]))
        within = oracle.mask_diagonal(oracle.compute_coassociation(labels[codes == group]))
        assert table["consensus"][group] == pytest.approx(np.nanmean(within))
        assert table["jaccard"][group] == pytest.approx(oracle.compute_jaccard(labels, codes)[group])
    nodes, cut_table = co.get.consensus_tree(tissue).nodes, co.get.cluster_stability(tissue, key="tree")
    assert_allclose(cut_table["persistence"], nodes["persistence"][cut_table.index])
    assert cut_table["verdict"].tolist() == nodes["verdict"][cut_table.index].tolist()
    with_flat_runs = co.tl.consensus_runs(tissue, n_runs=5, resolution=4, copy=True)
    assert co.get.cluster_stability(with_flat_runs, "tree").equals(cut_table)
    with pytest.raises(ValueError, match="key='tree'"):
        co.get.cluster_stability(with_flat_runs, "tree", key="consensus")


@pytest.mark.parametrize("shape", ["round", "line", "arc"])
def test_a_continuum_is_one_coarse_group(shape):
    adata = simulate_continuum(shape, 1)
    co.tl.consensus_tree(adata, n_runs=20)
    assert set(adata.obs["tree_coarse"]) == {"root"}
    assert "distinct" not in set(co.get.consensus_tree(adata).nodes["verdict"])


def test_dominant_type_is_not_split():
    truth = np.repeat([0, 1], [2000, 25])
    adata = build_embedded_adata(
        np.random.default_rng(0).normal(size=(2025, 20)) + 8 * np.eye(20)[truth], truth
    )
    co.tl.consensus_tree(adata, n_runs=20)
    assert oracle.is_same_partition(adata.obs["tree"], truth)


def test_cut_tree_opens_and_closes_nodes(tissue):
    tree_result = co.get.consensus_tree(tissue)
    nodes, default = tree_result.nodes, set(tissue.obs["tree"])
    parent = nodes["parent"][nodes["in_cut"] & (nodes["parent"] != "root")].iloc[0]
    co.tl.cut_tree(tissue, close=parent)
    assert set(tissue.obs["tree_cut"]) == {
        name for name in default if parent not in tree.list_ancestors(name)
    } | {parent}
    assert_array_equal(tissue.obs["tree_cut"] == parent, tree_result.membership[parent])
    co.tl.cut_tree(tissue, start="coarse", close="root")
    assert set(tissue.obs["tree_cut"]) == {"root"}
    co.tl.cut_tree(tissue, start="coarse", open=parent, key_added="mine")
    assert set(nodes.index[nodes["parent"] == parent]) <= {
        a for name in set(tissue.obs["mine"]) for a in tree.list_ancestors(name)
    }
    assert parent not in set(tissue.obs["mine"])
    for options, message in [
        ({"open": "Z.9"}, "no node 'Z.9'"),
        ({"open": nodes.index[-1]}, "no parts"),
        ({"open": parent, "close": parent}, "cannot be closed"),
        ({"key_added": "tree_leaf"}, "holds the tree"),
    ]:
        with pytest.raises(ValueError, match=message):
            co.tl.cut_tree(tissue, **options)
    tissue.obs["tree"] = tissue.obs["tree"].cat.rename_categories(str.lower)
    with pytest.raises(ValueError, match="edited since"):
        co.tl.consensus_tree(tissue, n_runs=2)
    del tissue.obs["tree"]
    co.tl.consensus_tree(tissue, n_runs=2)
    assert {"mine", "tree_cut"} <= set(tissue.obs)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_tree_round_trips_through_files_and_requires_its_record(tissue, suffix):
    expected = co.get.consensus_tree(tissue).nodes
    loaded = write_and_read(tissue, f"tree.{suffix}")
    for adata in (loaded, call_without_warnings(ad.experimental.read_lazy, f"tree.{suffix}"), loaded[::-1]):
        assert_frame_equal(co.get.consensus_tree(adata).nodes, expected)
    with pytest.raises(ValueError, match="record of the tree"):
        co.get.consensus_tree(call_without_warnings(ad.concat, [loaded[:50], loaded[50:]]))
    loaded.obs["tree_leaf"] = loaded.obs["tree_coarse"]
    with pytest.raises(ValueError, match="holds the tree"):
        co.get.consensus_tree(loaded)


def test_tree_accepts_protocol_options_except_resolution(cells):
    def build_tree(**options):
        return co.tl.consensus_tree(cells, n_runs=6, copy=True, **options).obs[COLUMNS]

    with ThreadPoolExecutor(2) as executor:
        assert_frame_equal(build_tree(n_jobs=1, rng=3), build_tree(executor=executor, rng=3))
    assert_array_equal(build_tree(restrict_to=("kind", ["a", "c"]))["tree"].isna(), cells.obs["kind"] == "b")
    for options in (
        {"unit": "donor"},
        {"perturb": "seed"},
        {"graph": "induced"},
        {"n_pcs": 5, "like": "leiden"},
    ):
        columns = build_tree(**options)
        assert adjusted_rand_score(columns["tree_coarse"], cells.obs["kind"]) > 0.95
        # Slices repeat better without subsampling or in few dimensions, so the cut may keep some.
        assert cells.obs["kind"].groupby(columns["tree"]).nunique().eq(1).all()
    with pytest.raises(TypeError, match="no option 'resolution'"):
        build_tree(resolution=1)


@pytest.mark.parametrize(("n_cells", "n_runs"), [(2, 3), (12, 1), (50, 5)])
def test_tree_supports_very_few_cells_and_runs(cells, n_cells, n_runs):
    adata = ad.AnnData(obs=cells.obs[:n_cells].copy(), obsm={"X_pca": cells.obsm["X_pca"][:n_cells]})
    co.tl.consensus_tree(adata, n_runs=n_runs)
    assert_array_equal(adata.obs["tree"].notna(), (adata.obsm["tree_runs"] >= 0).any(axis=1))
    co.report.write(adata, "report.html", key="tree")
    assert "<h2>Tree</h2>" in Path("report.html").read_text(encoding="utf-8")


def test_node_names_continue_and_sort_after_z():
    names = ["root", "B", "B.2", "B.10", "Z", "AA", "AA.1"]
    assert sorted(set(names), key=tree.get_sort_key) == names
    assert [tree._format_letters(index) for index in (0, 25, 26, 52)] == ["A", "Z", "AA", "BA"]


def test_plot_shows_persistence_cut_and_colors(tissue):
    tree_result = co.get.consensus_tree(tissue)
    nodes, tissue.uns["truth_colors"] = tree_result.nodes, ["red"] + ["blue"] * 6
    ax = co.pl.consensus_tree(tissue, color="truth", show=False)
    assert [label.get_text() for label in ax.get_yticklabels()] == nodes.index.tolist()
    branches = np.array(ax.collections[0].get_segments())
    assert_allclose(branches[:, 1, 0] - branches[:, 0, 0], nodes["persistence"][1:])
    assert [round(band.get_y() + 0.46) for band in ax.patches] == np.flatnonzero(nodes["in_cut"]).tolist()
    colors = {
        nodes.index[int(row)]: tuple(color[:3])
        for collection in ax.collections[2:]
        for (_, row), color in zip(collection.get_offsets(), collection.get_facecolors(), strict=True)
    }
    assert colors[tissue.obs["tree"].iloc[0]] == to_rgb("red")
    genes = ad.AnnData(tissue.obsm["X_pca"], tissue.obs, uns=tissue.uns, obsm=tissue.obsm)
    bar = co.pl.consensus_tree(genes, color="3", show=False).figure.axes[1]
    assert bar.get_ylim()[1] == pytest.approx(
        max(genes.X[tree_result.membership[node], 3].mean() for node in nodes.index)
    )


def test_the_heatmap_outlines_every_node(tissue):
    nodes = co.get.consensus_tree(tissue).nodes
    ax = co.pl.coassoc_heatmap(tissue, key="tree", show=False)
    assert [box.get_width() for box in ax.patches[-len(nodes) + 1 :]] == nodes["n_cells"][1:].tolist()
    assert "default cut" in co.get.methods(tissue, key="tree")
    assert len(co.get.runs(tissue, key="tree")) == 40


def test_a_far_lineage_of_many_types_is_distinct():
    truth = np.repeat(np.arange(10), 60)
    centres = 3 * np.eye(12)[truth] + 40 * np.eye(12)[10 + truth // 5]
    adata = build_embedded_adata(centres + np.random.default_rng(0).normal(size=(600, 12)), truth)
    co.tl.consensus_tree(adata, n_runs=10)
    nodes = co.get.consensus_tree(adata).nodes
    assert nodes["verdict"][nodes["n_cells"] == 300].tolist() == ["distinct", "distinct"]
