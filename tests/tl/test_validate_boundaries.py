import anndata as ad
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from prepare import cluster_cells, get_embedding, preprocess_counts, simulate_counts, write_and_read
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import coassoc as co
from coassoc._genes.held_out import measure_held_out_auc

TYPES = np.repeat([0, 1, 2], [500, 200, 100])


@pytest.fixture(scope="module")
def _sliced():
    obs = pd.DataFrame({"truth": TYPES}).rename(index=str)
    counts = simulate_counts(TYPES, 1000 * np.random.default_rng(0).lognormal(0, 0.5, 800), fold_change=4)
    return preprocess_counts(counts, obs, resolution=2)


@pytest.fixture
def sliced(_sliced):
    """Three types of uneven depth, which `leiden` slices."""
    return _sliced.copy()


def assert_only_types_are_validated(adata):
    table = co.get.cluster_boundaries(adata, "leiden")
    truth = adata.obs.groupby("leiden")["truth"].median()
    is_real = truth[table["first"]].to_numpy() != truth[table["second"]].to_numpy()
    is_tested = table["n_splits"] > 0
    assert min((is_tested & is_real).sum(), (is_tested & ~is_real).sum()) >= 3
    assert table["is_validated"][is_tested & is_real].mean() > 0.8
    assert not table["is_validated"][~is_real | ~is_tested].any()


def test_auc_equals_regressing_every_gene():
    rng = np.random.default_rng(0)
    is_first, depth, batch = np.arange(90) < 40, rng.normal(size=90), rng.integers(3, size=90)
    values = rng.normal(size=(90, 25)) + 0.2 * is_first[:, None] + depth[:, None] ** 2
    design = np.column_stack([depth, depth**2, np.eye(3)[batch]])
    halves = [slice(0, None, 2), slice(1, None, 2)]
    residuals = [values[h] - LinearRegression().fit(design[h], values[h]).predict(design[h]) for h in halves]
    areas = []
    for training, test in ((0, 1), (1, 0)):
        means = pd.DataFrame(residuals[training]).groupby(is_first[halves[training]]).mean()
        areas.append(roc_auc_score(is_first[halves[test]], residuals[test] @ means.diff().iloc[1]))
    assert measure_held_out_auc(values, is_first, depth, batch) == pytest.approx(np.mean(areas))


def test_types_are_validated_and_slices_are_not(sliced):
    co.tl.validate_boundaries(sliced, "leiden")
    assert_only_types_are_validated(sliced)
    assert "features of the original PCA" in co.get.methods(sliced, "leiden")
    assert not co.get.merge_clusters(sliced, "leiden").table["is_validated"].any()
    co.tl.merge_clusters(sliced, "leiden")
    table = co.get.cluster_boundaries(sliced, "leiden_merged")
    assert table["first"].str.contains("+", regex=False).any()
    assert (table["n_splits"] > 0).all()


def test_an_integrated_embedding_uses_genes_centred_within_batches(sliced):
    sliced.obs["donor"] = np.arange(800) % 2
    sliced.obsm["X_integrated"] = get_embedding(sliced, "pca").copy()
    sliced.X = sliced.X.toarray()
    sliced.X[::2] += np.random.default_rng(0).uniform(size=(3, 600))[TYPES[::2]]  # it differs between types
    sliced.uns.pop("pca")
    co.tl.validate_boundaries(sliced, "leiden")
    assert_only_types_are_validated(sliced)
    assert 'centred within each batch of "donor"' in co.get.methods(sliced, "leiden")


def test_results_follow_the_cells_of_both_groups(sliced):
    co.tl.validate_boundaries(sliced, "truth", n_splits=2, n_jobs=1)
    expected = co.get.cluster_boundaries(sliced, "truth")
    repeated = co.tl.validate_boundaries(sliced[::-1], "truth", n_splits=2, n_jobs=2, copy=True)
    assert_frame_equal(co.get.cluster_boundaries(repeated, "truth"), expected)
    adata = write_and_read(sliced[::-1].copy(), "validated.h5ad")
    adata.obs["named"] = adata.obs["truth"].map({0: "a", 1: "b", 2: "c"})
    assert co.get.cluster_boundaries(adata, "named")["held_out_auc"].equals(expected["held_out_auc"])
    assert co.get.cluster_stability(adata, "named")["is_validated"].all()
    subset = adata[1:]  # without one cell of "c"
    assert co.get.cluster_boundaries(subset, "named")["is_validated"].tolist() == [True, False, False]
    assert co.get.summary(subset, "named")["validation"]["untested"] == [["a", "c"], ["b", "c"]]


def test_a_merge_across_a_validated_boundary_offers_subtypes(pbmc):
    co.tl.consensus_runs(cluster_cells(pbmc, resolution=3), n_runs=20)
    before = co.get.merge_clusters(pbmc, "leiden").labels
    co.tl.validate_boundaries(pbmc, "leiden")
    merges = co.get.merge_clusters(pbmc, "leiden")
    assert merges.labels.equals(before)
    steps = co.get.cluster_stability(pbmc, "leiden")["next_step"]
    rows = merges.table[merges.table["is_validated"]]
    assert len(rows)
    assert set(steps.index[steps.str.contains("subtype")]) == {*rows["group"], *rows["partner"]}


@pytest.mark.parametrize(("n_genes", "message"), [(0, "no expression matrix"), (25, "There are 25")])
def test_too_few_features_are_refused(sliced, n_genes, message):
    adata = ad.AnnData(sliced.X[:, :n_genes], sliced.obs, obsm=dict(sliced.obsm), uns=sliced.uns)
    with pytest.raises(ValueError, match=message):
        co.tl.validate_boundaries(adata, "leiden")
    assert "validation" not in adata.uns["coassoc"]["consensus"]
