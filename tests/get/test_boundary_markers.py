import anndata as ad
import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prepare import preprocess_counts, simulate_counts
from scipy import sparse
from sklearn.metrics import roc_auc_score

import coassoc as co


def simulate_three_types(seed=0):
    """Return a count matrix of three types with 300 cells each."""
    rng = np.random.default_rng(seed)
    return rng.poisson(np.repeat(rng.gamma(0.3, 4, (3, 400)), 300, axis=0))


def test_depth_artifact_is_flagged_and_low_depth_type_is_not():
    counts, rng = simulate_three_types(), np.random.default_rng(1)
    counts[:150] = rng.binomial(counts[:150], 0.15)
    counts[600:] = rng.binomial(counts[600:], 0.4)
    adata = preprocess_counts(counts, resolution=0.3)
    assert adata.obs["leiden"].nunique() == 4
    halves = set(adata.obs["leiden"].iloc[[0, 200]])
    flagged = co.get.summary(adata, "leiden")["technical"]
    assert [({first, second}, name) for first, second, name in flagged] == [(halves, "total_counts")]
    ax = co.pl.cluster_boundaries(adata, "leiden", show=False)
    assert [len(lines.get_segments()) for lines in ax.collections if lines.get_label() == "technical"] == [1]


def test_doublet_cluster_is_flagged():
    counts = simulate_three_types()
    adata = preprocess_counts(np.vstack([counts, counts[:60] + counts[300:360]]), resolution=0.3)
    (row,) = co.get.boundary_markers(adata, "leiden").doublets.itertuples()
    assert row.group == adata.obs["leiden"].iloc[-1]
    assert {row.first, row.second} == set(adata.obs["leiden"].iloc[[0, 300]])
    adata.obs["batch"] = np.arange(960) < 300  # cells of different batches cannot form a doublet
    assert co.get.boundary_markers(adata, "leiden").doublets.empty


def get_flagged_rows(adata):
    return co.get.cluster_stability(adata, "leiden").dropna(subset="artefact")


def test_damaged_cells_are_flagged_by_their_mitochondrial_genes():
    counts = simulate_counts(np.repeat([0, 1, 2, 0], [200, 200, 200, 80]))
    means = np.where(np.arange(680) < 600, 1, 10)[:, None] * np.geomspace(0.1, 30, 12)
    counts[:, -12:] = np.random.default_rng(0).poisson(means)
    var = pd.DataFrame(index=[f"{'mt-' * (index >= 588)}G{index}" for index in range(600)])
    adata = preprocess_counts(counts, var=var, resolution=0.3)
    (row,) = get_flagged_rows(adata).itertuples()
    assert (row.Index, row.verdict) == (adata.obs["leiden"].iloc[-1], "distinct")
    assert f'damaged cells of "{adata.obs["leiden"].iloc[0]}" (see "mitochondrial share")' in row.next_step


@pytest.mark.parametrize("has_depth_column", [True, False])
def test_a_mixed_type_is_doublets_only_at_twice_the_depth(has_depth_column):
    counts = simulate_counts(np.repeat(range(3), 200))
    sums = counts[:80] + counts[200:280]
    for values, expected in ((sums, ["doublets"]), (np.random.default_rng(0).binomial(sums, 0.5), [])):
        adata = preprocess_counts(np.vstack([counts, values]), resolution=0.8)
        if not has_depth_column:
            del adata.obs["total_counts"]
        assert adata.obs["leiden"].nunique() == 4
        assert get_flagged_rows(adata)["artefact"].tolist() == expected


def test_a_shallow_type_is_not_flagged_where_every_gene_is_detected():
    types = np.repeat(range(3), 150)
    adata = preprocess_counts(
        simulate_counts(types, np.array([40_000, 8000, 8000])[types], 3), resolution=0.3
    )
    assert adata.obs["leiden"].nunique() == 3
    assert get_flagged_rows(adata).empty


@pytest.mark.parametrize("has_genes", [True, False])
def test_types_split_by_sample_are_paired_and_private_types_are_not(has_genes):
    types, is_second = np.repeat([0, 1, 2, 3, 0, 1, 2, 4], 60), np.arange(480) >= 240
    counts = simulate_counts(types)
    counts[is_second, 500:540] *= 6
    adata = preprocess_counts(counts, pd.DataFrame({"plate": is_second}).rename(index=str), resolution=0.5)
    adata = adata if has_genes else adata[:, :0].copy()
    flags = co.get.boundary_markers(adata, "leiden", batch_key="plate").artefacts
    labels = adata.obs["leiden"].to_numpy()[::60]
    expected = {(labels[index], labels[(index + 4) % 8], "sample") for index in (0, 1, 2, 4, 5, 6)}
    assert set(flags[["group", "first", "cause"]].itertuples(index=False)) == expected


def test_tree_has_markers_and_missing_x_gives_none(cells, overclustered):
    co.tl.consensus_tree(cells)
    assert set(co.get.boundary_markers(cells, "tree").genes["group"]) == set(cells.obs["tree"])
    assert co.get.boundary_markers(overclustered, "leiden").genes.empty


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_simulated_markers_are_sorted_by_effect_size(container):
    rng = np.random.default_rng(0)
    codes = np.repeat([0, 1], 1000)
    values = rng.normal(size=(2000, 40))
    values[codes == 0, :3] += [1, 3, 2]
    values[:, 3] = 5 * (values[:, 3] + 0.5 * (codes == 0))  # a large difference, but a small effect
    values[:, 4] = 0.01 * (
        codes == 0
    )  # a negligible difference with zero variance: unregularized Cohen's d is infinite
    runs = oracle.build_adata_with_runs(codes[:, None], codes)
    adata = ad.AnnData(np.zeros_like(values), runs.obs, uns=runs.uns, obsm=dict(runs.obsm))
    adata.layers["log"] = container(values)
    adata.obsm["X_pca"] = values[:, :3]
    adata.var["symbol"] = "gene " + adata.var_names
    genes = co.get.boundary_markers(adata, "groups", n_genes=4, layer="log", gene_symbols="symbol").genes
    genes = genes[genes["group"] == 0]
    assert genes["gene"].tolist() == ["gene 1", "gene 2", "gene 0", "gene 3"]
    # Each gene's variance is regularized by adding 0.1 times the median variance.
    assert_allclose(genes["effect"], [3 / 1.1**0.5, 2 / 1.1**0.5, 1 / 1.1**0.5, 0.5], atol=0.1)


def test_means_shares_and_covariates_equal_pandas_and_scikit_learn(cells):
    cells.obs["age"] = np.random.default_rng(0).integers(9, size=300) + cells.obs["kind"].cat.codes
    co.tl.consensus_runs(cells, n_runs=10)
    markers = co.get.boundary_markers(cells, "kind", covariates="age")
    means = cells.to_df().groupby(cells.obs["kind"], observed=True).mean()
    shares = (cells.to_df() > 0).groupby(cells.obs["kind"], observed=True).mean()
    assert len(markers.genes) >= 40
    for row in markers.genes.itertuples():
        sides = [row.group, row.versus]
        assert_allclose([row.mean, row.mean_versus], means.loc[sides, row.gene], rtol=1e-5)
        assert_allclose([row.share, row.share_versus], shares.loc[sides, row.gene])
    ages = markers.covariates.query("covariate == 'age'")
    assert len(ages) >= 2
    for row in ages.itertuples():
        pair_obs = cells.obs[cells.obs["kind"].isin([row.first, row.second])]
        assert row.auc == pytest.approx(roc_auc_score(pair_obs["kind"] == row.higher, pair_obs["age"]))
