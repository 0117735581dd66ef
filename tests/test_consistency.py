"""Every view of a labelling follows the same runs, data and options, and no call loses a label."""

import html
import json
import re
from pathlib import Path

import anndata as ad
import numpy as np
import oracle
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from prepare import call_without_warnings, run_leiden, simulate_blobs, write_and_read

import coassoc as co
from coassoc import cli


def read_report(adata, groupby=None, **options):
    co.report.write(adata, "report.html", groupby, overwrite=True, title="data", **options)
    return html.unescape(Path("report.html").read_text(encoding="utf-8"))


def parse_verdicts(page):
    table = re.search(r'(?s)<table id="clusters">.*?</table>', page)[0]
    return dict(re.findall(r"<tr><td>(.*?)</td><td>(\w+)</td>", table))


def rename_groups(labels):
    return labels.cat.rename_categories(lambda name: f"type {name}")


def restore_order(adata):
    """`add_runs` needs the cells in the order of the earlier runs."""
    return adata[adata.obs_names.str[4:].astype(int).argsort()].copy()


def apply_random_step(adata, groupby, options, rng):
    """Return the object and the current labelling. `options` receives what is given to a tool."""
    match rng.integers(8):
        case 0:
            options["min_jaccard"] = float(rng.choice([0.55, 0.85]))
            co.tl.cluster_stability(adata, groupby, min_jaccard=options["min_jaccard"])
        case 1:
            options["batch_key"] = "donor"
            co.tl.cluster_stability(adata, groupby, batch_key="donor")
        case 2:
            adata.obs[f"{groupby}_named"] = rename_groups(adata.obs[groupby])
            groupby += "_named"
        case 3:
            co.tl.merge_clusters(adata, groupby)
            groupby += "_merged"
        case 4:
            adata = restore_order(adata)
            co.tl.add_runs(adata, 2)
        case 5:
            adata = adata[rng.permutation(adata.n_obs)].copy()
        case 6:
            adata = write_and_read(adata, "step.h5ad")
        case 7:
            adata = restore_order(adata)
            co.tl.consensus_runs(adata, like="leiden", n_runs=8, rng=int(rng.integers(99)))
    return adata, groupby


@pytest.mark.parametrize("seed", range(8))
def test_all_views_agree_after_random_edits_and_calls(cells, seed):
    rng = np.random.default_rng(seed)
    adata, groupby, options = run_leiden(cells, resolution=2.5), "leiden", {}
    co.tl.consensus_runs(adata, n_runs=8)
    labels = {}
    for _ in range(7):
        adata, groupby = apply_random_step(adata, groupby, options, rng)
        labels[groupby] = adata.obs[groupby].astype(str).sort_index()
        assert all(adata.obs[name].astype(str).sort_index().equals(labels[name]) for name in labels)

    table = co.get.cluster_stability(adata, groupby)
    verdicts = table["verdict"].astype(str).to_dict()
    codes = oracle.get_codes(adata, groupby)
    assert_allclose(table["jaccard"], oracle.compute_jaccard(adata.obsm["consensus_runs"], codes))
    assert table.equals(co.get.cluster_stability(adata, groupby, **{"min_jaccard": 0.75} | options))
    assert ("single_batch" in table) == ("batch_key" in options)
    summary = co.get.summary(adata, groupby)
    assert {name: verdict for verdict, names in summary["verdicts"].items() for name in names} == verdicts
    methods = co.get.methods(adata, groupby)
    assert f"Jaccard index of {options.get('min_jaccard', 0.75)} or more" in methods
    page = read_report(adata, groupby)
    assert parse_verdicts(page) == verdicts
    assert methods in page
    merged = [name for parts in summary["merges"].values() for name in parts]
    assert set(table.index[table["next_step"].str.startswith("merge")]) == set(merged)

    call_without_warnings(adata.write_h5ad, "in.h5ad")
    arguments = ["report", "in.h5ad", "-o", "command.html", "--groupby", groupby, "--title", "data"]
    assert CliRunner().invoke(cli.commands, arguments, catch_exceptions=False).exit_code == 0
    assert html.unescape(Path("command.html").read_text(encoding="utf-8")) == page


def test_the_command_and_the_api_summarize_the_same_labelling(cells):
    call_without_warnings(cells.write_h5ad, "in.h5ad")
    arguments = "run in.h5ad -o out.h5ad --n-runs 6 --min-jaccard 0.6 --batch-key donor --json -q"
    summary = json.loads(CliRunner().invoke(cli.commands, arguments, catch_exceptions=False).stdout)
    assert summary["groupby"] == "leiden"
    assert summary == co.get.summary(call_without_warnings(ad.read_h5ad, "out.h5ad"))


def test_default_groupby_is_the_repeated_clustering_until_a_partition_is_made(cells):
    co.tl.consensus_runs(cells, n_runs=6)
    cells.obs = cells.obs.rename(columns={"leiden": "mine"})
    assert co.get.summary(cells)["groupby"] == "mine"
    co.tl.consensus_partition(cells)
    assert co.get.summary(cells)["groupby"] == "consensus"


def test_options_of_a_getter_hold_for_that_call_only(pbmc):
    default = co.get.cluster_stability(pbmc, "leiden")
    strict = co.get.cluster_stability(pbmc, "leiden", min_jaccard=1)
    assert (strict["verdict"] == "unstable").sum() > (default["verdict"] == "unstable").sum()
    assert parse_verdicts(read_report(pbmc, "leiden", min_jaccard=1)) == strict["verdict"].to_dict()
    assert co.get.cluster_stability(pbmc, "leiden").equals(default)


def test_renamed_merges_keep_their_history(overclustered):
    co.tl.merge_clusters(overclustered, "leiden")
    overclustered.obs["cell_type"] = rename_groups(overclustered.obs["leiden_merged"])
    co.tl.add_runs(overclustered, 2)
    assert 'To obtain "leiden_merged"' in co.get.methods(overclustered, "cell_type")


def test_renaming_does_not_disable_the_protocol_check(pbmc):
    co.tl.consensus_runs(run_leiden(pbmc, resolution=3), n_runs=6, resolution=0.2)
    pbmc.obs["cell_type"] = rename_groups(pbmc.obs["leiden"])
    with pytest.raises(ValueError, match="do not repeat"):
        co.get.cluster_stability(pbmc, "cell_type")


def test_tree_and_sweep_use_the_embedding_of_the_clustering():
    adata = simulate_blobs([300] * 4, 14)
    del adata.obsp, adata.uns["neighbors"]
    adata.obs["seurat_clusters"] = adata.obs["truth"]
    adata.obsm["X_harmony"] = adata.obsm["X_pca"]
    adata.obsm["X_pca"] = adata.obsm["X_harmony"] + 12 * np.eye(30)[10 + np.arange(1200) % 3]
    co.tl.consensus_runs(adata, like="seurat_clusters", n_runs=4)
    co.tl.consensus_tree(adata, n_runs=10)
    co.tl.resolution_sweep(adata, [0.5], n_runs=4)
    assert all(
        oracle.is_same_partition(adata.obs[name], adata.obs["truth"]) for name in ("tree", "sweep_0.5")
    )


@pytest.mark.parametrize("options", [{}, {"perturb": "features"}])
def test_the_report_shows_a_tree_of_the_same_data(cells, options):
    adata = co.tl.consensus_runs(cells, n_runs=4, copy=True, **options)[::-1].copy()
    co.tl.consensus_tree(adata, n_runs=6)
    assert "<h2>Tree</h2>" in read_report(adata, "leiden")


def test_a_partition_does_not_replace_the_cut_of_a_tree(cells):
    co.tl.consensus_tree(cells, n_runs=6)
    with pytest.raises(ValueError, match="key_added"):
        co.tl.consensus_partition(cells, key="tree")


def test_the_report_survives_a_deleted_tree_column_and_a_missing_coordinate(cells):
    co.tl.consensus_runs(cells, n_runs=4)
    co.tl.consensus_tree(cells, n_runs=6)
    del cells.obs["tree_leaf"]
    cells.obsm["X_umap"] = cells.obsm["X_pca"][:, :2].copy()
    cells.obsm["X_umap"][0] = np.nan
    page = read_report(cells, "leiden")
    assert "The consensus tree is left out" in page
    assert "For 299 cells" in page


def test_no_gap_test_is_claimed_without_an_embedding(cells):
    run_leiden(cells, resolution=3)
    adata = ad.AnnData(obs=cells.obs[["leiden"]], obsp={"connectivities": cells.obsp["connectivities"]})
    co.tl.consensus_runs(adata, n_runs=8)
    co.tl.merge_clusters(adata, "leiden")
    for groupby in ("leiden", "leiden_merged"):
        page = read_report(adata, groupby)
        assert "gaps in density were not tested" in page
        assert not re.search("no valley|fall in density of|was estimated along", page)


def test_methods_cite_the_version_that_made_the_runs(pbmc):
    pbmc.uns["coassoc"]["consensus"]["version"] = "0.0.7"
    assert "coassoc 0.0.7" in co.get.methods(pbmc, "leiden")


def test_copied_subclusters_get_no_confident_verdict():
    adata = run_leiden(simulate_blobs([300, 200, 200], 14), resolution=0.3)
    co.tl.consensus_runs(adata, n_runs=8)
    parts = np.where(adata.obsm["X_pca"][:, 5] > 0, "T0", "T1")
    adata.obs["cell_type"] = pd.Categorical(np.where(adata.obs["leiden"] == "0", parts, adata.obs["leiden"]))
    verdicts = co.get.cluster_stability(adata, "cell_type")["verdict"].to_dict()
    assert verdicts == {"1": "distinct", "2": "distinct", "T0": "undetermined", "T1": "undetermined"}
    assert "sub-clusters" in co.get.summary(adata, "cell_type")["cautions"][0]


def test_imported_runs_of_several_resolutions_get_no_confident_verdict(pbmc):
    names = [f"leiden_{resolution}" for resolution in (0.1, 0.5, 2.0, 4.0)]
    for name in names:
        run_leiden(pbmc, resolution=float(name[7:]), key_added=name)
    co.tl.import_runs(pbmc, names)
    verdicts = set(co.get.cluster_stability(pbmc, "leiden_2.0")["verdict"])
    assert "undetermined" in verdicts
    assert not verdicts & {"unstable", "subdivided"}


def test_merging_again_keeps_edited_colors_and_works_on_a_lazy_object(overclustered):
    overclustered.uns["leiden_colors"] = dict.fromkeys(overclustered.obs["leiden"].cat.categories, "red")
    co.tl.merge_clusters(overclustered, "leiden")
    expected = overclustered.uns["leiden_merged_colors"] = list(overclustered.uns["leiden_merged_colors"])[
        ::-1
    ]
    call_without_warnings(overclustered.write_h5ad, "in.h5ad")
    lazy = call_without_warnings(ad.experimental.read_lazy, "in.h5ad")
    for adata in (overclustered, lazy):
        co.tl.merge_clusters(adata, "leiden")
        assert np.asarray(adata.uns["leiden_merged_colors"]).tolist() == expected
