"""Stored results remain valid when the AnnData is saved, subset or edited between calls."""

import anndata as ad
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from prepare import call_without_warnings, collect_results, run_leiden, write_and_read

import coassoc as co
from coassoc._storage import transaction

STEPS = [
    lambda adata: co.tl.consensus_runs(adata, n_runs=6),
    lambda adata: co.tl.add_runs(adata, 6),
    co.tl.coassociation,
    co.tl.consensus_partition,
    lambda adata: co.tl.consensus_partition(adata, method="threshold", threshold=0.9, key_added="linked"),
    lambda adata: co.tl.boundary_contrast(adata, "leiden"),
    co.tl.boundary_contrast,
    lambda adata: co.tl.cluster_stability(adata, "leiden", batch_key="donor", consistency=True),
    lambda adata: co.tl.resolution_sweep(adata, [0.5, 2], n_runs=6),
]


@pytest.fixture(scope="module")
def _analyzed(_cells):
    adata = _cells.copy()
    for step in STEPS:
        step(adata)
    return adata


@pytest.fixture
def analyzed(_analyzed):
    return _analyzed.copy()


def assert_same_results(first, second):
    for actual, expected in zip(collect_results(first), collect_results(second), strict=True):
        disabled_checks = ("check_dtype", "check_index_type", "check_categorical", "check_names")
        assert_frame_equal(actual, expected, **dict.fromkeys(disabled_checks, False))


def snapshot_state(adata):
    return repr((adata, adata.uns)), adata.obs.to_csv(), [value.tobytes() for value in adata.obsm.values()]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_saving_between_steps_preserves_results(cells, analyzed, suffix):
    adata = cells
    for index, step in enumerate(STEPS):
        step(adata)
        adata = write_and_read(adata, f"{index}.{suffix}")
    assert_same_results(adata, analyzed)
    co.tl.consensus_runs(adata, n_runs=2)
    assert {"consensus", "linked", "leiden_margin", "leiden_rival"} & set(adata.obs) == {
        "consensus",
        "linked",
    }


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_stored_results_open_lazily(analyzed, suffix):
    write_and_read(analyzed, f"done.{suffix}")
    lazy = call_without_warnings(ad.experimental.read_lazy, f"done.{suffix}")
    assert_same_results(lazy, analyzed)
    for adata in (lazy, analyzed):
        co.tl.add_runs(adata, 2)
    assert_frame_equal(co.get.runs(lazy), co.get.runs(analyzed))
    assert set(lazy.obs.columns) == set(analyzed.obs.columns)


@pytest.mark.parametrize("count", [300, 170, 5, 1])
def test_subset_and_reordered_cells_match_oracle(analyzed, count):
    subset = analyzed[np.random.default_rng(0).permutation(300)[:count]]
    labels, codes = np.asarray(subset.obsm["consensus_runs"]), oracle.get_codes(subset, "leiden")
    matrix = oracle.compute_coassociation(labels)
    table = co.get.cluster_stability(subset, "leiden")
    assert table["n_cells"].sum() == count
    assert_allclose(table["jaccard"], oracle.compute_jaccard(labels, codes))
    assert_allclose(
        co.get.boundary_contrast(subset, "leiden")["contrast"],
        oracle.compute_contrast(matrix, codes),
        atol=1e-12,
    )
    assert co.get.consensus_partition(subset).loss == pytest.approx(
        oracle.compute_loss(matrix, oracle.get_codes(subset))
    )
    assert_array_equal(co.get.runs(subset)["n_cells"], (labels >= 0).sum(axis=0))
    assert co.get.resolution_sweep(subset).table["n_clusters"][2] == subset.obs["sweep_2"].nunique()
    assert co.get.coverage(subset).checks.all(axis=None)
    with pytest.raises(ValueError, match="cells changed"):
        co.tl.add_runs(subset, 1)
    co.tl.consensus_partition(subset)
    co.tl.boundary_contrast(subset, "leiden")
    assert_allclose(subset.obs["leiden_contrast"], oracle.compute_contrast(matrix, codes), atol=1e-12)


def test_results_reflect_renamed_merged_and_dropped_categories(analyzed):
    before, rivals = (
        co.get.cluster_stability(analyzed, "leiden"),
        co.get.boundary_contrast(analyzed, "leiden")["rival"],
    )
    swapped = analyzed.obs["leiden"].cat.categories[::-1]
    analyzed.obs["leiden"] = analyzed.obs["leiden"].cat.rename_categories(swapped)
    after = co.get.cluster_stability(analyzed, "leiden")
    assert after.index.tolist() == swapped.tolist()
    assert_array_equal(after["rival"].cat.codes, before["rival"].cat.codes)
    assert_array_equal(co.get.boundary_contrast(analyzed, "leiden")["rival"].cat.codes, rivals.cat.codes)
    analyzed.obs["leiden"] = analyzed.obs["leiden"].map({"0": "merged", "1": "merged"}).astype("category")
    assert co.get.cluster_stability(analyzed, "leiden")["n_cells"].to_dict() == {
        "merged": analyzed.obs["leiden"].count()
    }


def test_new_runs_remove_stale_scores_but_keep_label_columns(analyzed):
    analyzed.obs["linked"] = analyzed.obs["linked"].cat.rename_categories(lambda name: f"type {name}")
    expected = analyzed.obs["linked"].copy()
    co.tl.consensus_runs(analyzed, n_runs=3, rng=1)
    assert [name for name in analyzed.obs if not name.startswith("sweep")] == [
        "kind",
        "donor",
        "leiden",
        "consensus_ensemble",
        "consensus",
        "linked",
    ]
    assert set(analyzed.obsp) == {"connectivities", "distances"}
    assert analyzed.obs["linked"].equals(expected)
    with pytest.raises(ValueError, match="not on record"):
        co.get.consensus_partition(analyzed, "linked")
    assert co.get.summary(analyzed)["groupby"] == "leiden"


def test_new_partition_removes_stale_scores(analyzed):
    co.tl.consensus_partition(analyzed, method="hierarchical", n_clusters=1)
    assert "consensus_margin" not in analyzed.obs
    assert "leiden_margin" in analyzed.obs


@pytest.mark.parametrize("is_subset", [False, True])
def test_user_columns_are_replaced_only_with_explicit_key_added(analyzed, is_subset):
    adata = analyzed[::2].copy() if is_subset else analyzed
    adata.obs["leiden_margin"] = 7.0
    adata.obs["consensus"] = adata.obs["consensus"].cat.rename_categories({"0": "T cells"})
    with pytest.raises(ValueError, match=r"leiden_margin.*key_added"):
        co.tl.boundary_contrast(adata, "leiden")
    assert co.get.boundary_contrast(adata, "leiden")["margin"].max() <= 1
    co.tl.import_runs(adata, ["kind", "leiden"])
    for call in (co.tl.consensus_partition, co.get.cluster_stability):
        with pytest.raises(ValueError, match=r"edited since|no consensus partition"):
            call(adata)
    assert "T cells" in set(adata.obs["consensus"])
    co.tl.consensus_partition(adata, key_added="consensus")
    assert co.get.cluster_stability(adata).index[0] == "0"


@pytest.mark.parametrize("join", ["inner", "outer"])
@pytest.mark.parametrize("uns_merge", [None, "same", "unique", "first", "only"])
def test_concatenation_preserves_one_ensemble_and_rejects_mixed_ensembles(analyzed, join, uns_merge):
    def concatenate_parts(*parts):
        return call_without_warnings(ad.concat, parts, join=join, uns_merge=uns_merge)

    first, second = analyzed[:120].copy(), analyzed[120:].copy()
    full_result = concatenate_parts(second, first)[analyzed.obs_names].copy()
    assert_allclose(
        co.get.item_consensus(full_result, "leiden"), co.get.item_consensus(analyzed, "leiden"), atol=1e-12
    )
    co.tl.consensus_partition(full_result)
    co.tl.boundary_contrast(full_result, "leiden")
    assert len(co.get.runs(write_and_read(full_result, "whole.h5ad"))) == 12
    for n_runs in (12, 5):
        co.tl.import_runs(second, np.zeros((180, n_runs), int))
        with pytest.raises(ValueError, match="not all from one ensemble"):
            co.get.coassociation(mixed := concatenate_parts(first, second))
    co.tl.consensus_runs(mixed, n_runs=2)
    assert len(co.get.runs(mixed)) == 2
    with pytest.raises((KeyError, ValueError), match=r"no ensemble|not all from one"):
        co.get.coassociation(concatenate_parts(first, ad.AnnData(second.X, obs=second.obs[[]])))


def test_runs_are_preserved_when_scanpy_writes_the_same_key(analyzed):
    before = co.get.runs(analyzed)
    run_leiden(analyzed, key_added="consensus", resolution=3)
    assert_frame_equal(co.get.runs(analyzed), before)
    with pytest.raises(ValueError, match="not on record"):
        co.get.consensus_partition(analyzed)
    co.tl.consensus_partition(analyzed, key_added="consensus")
    assert len(co.get.cluster_stability(analyzed)) == analyzed.obs["consensus"].nunique()


@pytest.mark.parametrize("index", [0, *range(2, len(STEPS))])
def test_views_never_change_their_parent(analyzed, index):
    before, view = snapshot_state(analyzed), analyzed[:200]
    STEPS[index](view)
    assert not view.is_view
    assert snapshot_state(analyzed) == before


def test_copy_does_not_modify_the_original(analyzed):
    before = snapshot_state(analyzed)
    assert "again_runs" in co.tl.consensus_runs(analyzed, n_runs=2, key_added="again", copy=True).obsm
    assert co.tl.import_runs(analyzed, ["kind"], copy=True).obsm["consensus_runs"].shape == (300, 1)
    assert snapshot_state(analyzed) == before


def test_interrupted_write_is_rolled_back(analyzed, monkeypatch):
    before, set_element, calls = snapshot_state(analyzed), transaction._set_element, iter(range(99))

    def set_element_or_interrupt(*arguments):
        if next(calls) == 3:
            raise KeyboardInterrupt
        set_element(*arguments)

    monkeypatch.setattr(transaction, "_set_element", set_element_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        co.tl.consensus_runs(analyzed, n_runs=2)
    assert snapshot_state(analyzed) == before


def test_runs_are_not_added_to_a_changed_embedding(analyzed):
    analyzed.obsm["X_pca"] = analyzed.obsm["X_pca"] + 1
    with pytest.raises(ValueError, match="data that the runs read changed"):
        co.tl.add_runs(analyzed, 1)


@pytest.mark.parametrize(
    "corrupt_labels",
    [lambda x: x[:, :3], lambda x: x.astype(float), lambda x: x - 5, lambda x: x.astype(int) + 10**6],
)
def test_corrupt_labels_are_rejected(analyzed, corrupt_labels):
    analyzed.obsm["consensus_runs"] = corrupt_labels(analyzed.obsm["consensus_runs"])
    with pytest.raises(ValueError, match="no longer the matrix"):
        co.get.coassociation(analyzed)
