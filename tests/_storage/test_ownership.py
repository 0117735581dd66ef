"""User-written values are preserved, and no result is stale."""

import anndata as ad
import mudata
import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from prepare import call_without_warnings, compute_neighbors, write_and_read
from scipy import sparse

import coassoc as co

COLUMNS = [
    "consensus",
    "linked",
    "kind_contrast",
    "kind_margin",
    "kind_rival",
    "x_contrast",
    "x_margin",
    "x_rival",
]


EXPORTS = ["consensus_coassociation", "consensus_support", "consensus_knn_coassociation"]


TOOLS = [
    (co.tl.consensus_runs, {"n_runs": 4, "resolution": 1}),
    (co.tl.consensus_runs, {"n_runs": 5, "resolution": 1, "rng": 1}),
    (co.tl.add_runs, {"n_runs": 1}),
    (co.tl.import_runs, {"labels": ["kind", "donor"]}),
    (co.tl.consensus_partition, {}),
    (co.tl.consensus_partition, {"method": "threshold", "threshold": 0.9, "key_added": "linked"}),
    (co.tl.boundary_contrast, {"groupby": "kind"}),
    (co.tl.boundary_contrast, {"groupby": "kind", "key_added": "x"}),
    (co.tl.cluster_stability, {"groupby": "kind"}),
    (co.tl.coassociation, {}),
]


class SimulatedUser:
    """Applies random operations to `adata`, and records the cell IDs written to each slot."""

    def __init__(self, adata, seed):
        self.adata, self.rng, self.written = adata, np.random.default_rng(seed), {}
        adata.obs["id"] = np.arange(adata.n_obs)

    def choose_option(self, options):
        return options[self.rng.integers(len(options))]

    def record_write(self, attribute, name, cells=slice(None)):
        self.written.setdefault((attribute, name), set()).update(self.adata.obs["id"].to_numpy()[cells])

    def get_user_values(self):
        user_values, present = {}, set(self.adata.obs["id"])
        for (attribute, name), cells in self.written.items():
            if cells & present and name in getattr(self.adata, attribute):
                value = getattr(self.adata, attribute)[name]
                user_values[attribute, name] = np.array(
                    value.toarray() if sparse.issparse(value) else value
                ).astype(str)
        return user_values

    def slice_and_reorder(self):
        count = self.adata.n_obs - self.rng.integers(12)
        self.adata = self.adata[self.rng.permutation(self.adata.n_obs)[:count]].copy()

    def concatenate_subsets(self):
        options = {
            "join": self.choose_option(["inner", "outer"]),
            "uns_merge": self.choose_option([None, "first"]),
        }
        self.adata = call_without_warnings(ad.concat, [self.adata[50:], self.adata[:50]], **options)
        self.written = {slot: cells for slot, cells in self.written.items() if slot[0] in ("obs", "obsm")}

    def rename_cells(self):
        self.adata.obs_names = self.rng.permutation(self.adata.n_obs).astype(str)

    def save_and_reload(self):
        self.adata = write_and_read(self.adata, "saved.h5ad")

    def edit_one_cell(self):
        if not (names := [name for name in COLUMNS if name in self.adata.obs]):
            return
        values, cell = (
            self.adata.obs[name := self.choose_option(names)].copy(),
            self.rng.integers(self.adata.n_obs),
        )
        others = values[values != values.iloc[cell]].dropna()
        if len(others) and ("obs", name) not in self.written:
            values.iloc[cell] = others.iloc[0]
            self.adata.obs[name] = values
            self.record_write("obs", name, [cell])

    def write_column(self):
        name = self.choose_option(COLUMNS)
        self.adata.obs[name] = pd.Categorical(self.rng.integers(3, size=self.adata.n_obs).astype(str))
        self.adata.uns[f"{name}_colors"] = ["red", "green", "blue"]
        self.record_write("obs", name)
        self.record_write("uns", f"{name}_colors")

    def write_matrix(self):
        name, n_cells = self.choose_option([*EXPORTS, "consensus_runs"]), self.adata.n_obs
        if name == "consensus_runs":
            self.adata.obsm[name] = self.rng.integers(3, size=(n_cells, 4), dtype=np.int16)
        else:
            self.adata.obsp[name] = sparse.csr_matrix(self.rng.random((n_cells, n_cells)).round(1))
        self.record_write("obsm" if name == "consensus_runs" else "obsp", name)

    def delete_user_values(self):
        for attribute, name in self.written:
            if name in getattr(self.adata, attribute):
                del getattr(self.adata, attribute)[name]
        self.written = {}

    def change_inputs(self):
        if self.rng.random() < 0.5:
            self.adata.obsm["X_pca"] = self.rng.permutation(self.adata.obsm["X_pca"])
        else:
            self.adata.obs["kind"] = np.roll(self.adata.obs["kind"].astype(str), 7)

    def call_tool(self):
        tool, options = self.choose_option(TOOLS)
        before = self.get_user_values()
        try:
            tool(self.adata, **options)
        except ValueError, KeyError:
            succeeded = False
        else:
            succeeded = True
            named = [name for name in COLUMNS if name.split("_")[0] == options.get("key_added")]
            self.written = {
                slot: cells for slot, cells in self.written.items() if slot not in [("obs", n) for n in named]
            }
        after = self.get_user_values()
        for slot in before.keys() & self.written.keys():
            assert_array_equal(after[slot], before[slot], err_msg=str(slot))
        return succeeded


def assert_results_current(adata):
    """Compare the results with the oracle. Return False if `cluster_stability` rejects `adata`."""
    try:
        table = co.get.cluster_stability(adata, "kind", check_resolution=False)
    except ValueError, KeyError:
        return False
    labels, codes = adata.obsm["consensus_runs"], adata.obs["kind"].astype("category").cat.codes.to_numpy()
    matrix = oracle.compute_coassociation(labels)
    assert_allclose(
        co.get.boundary_contrast(adata, "kind")["contrast"],
        oracle.compute_contrast(matrix, codes),
        atol=1e-12,
    )
    minimal_adata = ad.AnnData(
        obs=adata.obs[["kind"]].copy(), obsm={"X_pca": adata.obsm["X_pca"]}, obsp=dict(adata.obsp)
    )
    co.tl.import_runs(minimal_adata, labels)
    expected = co.get.cluster_stability(minimal_adata, "kind", check_resolution=False)
    # Imported runs have no ladder, so their merges may differ.
    assert_frame_equal(table.drop(columns="next_step"), expected.drop(columns="next_step"))
    for name in {"consensus", "linked"} & set(adata.obs):
        try:
            loss = co.get.consensus_partition(adata, name).loss
        except ValueError:
            continue
        assert loss == pytest.approx(oracle.compute_loss(matrix, oracle.get_codes(adata, name)))
    return True


@pytest.mark.parametrize("seed", range(12))
def test_random_operations_preserve_user_values_and_give_current_results(cells, seed):
    user = SimulatedUser(compute_neighbors(cells[::2].copy()), seed)
    for tool, options in [TOOLS[0], *TOOLS[4:]]:
        tool(user.adata, **options)
    actions = [
        user.slice_and_reorder, user.concatenate_subsets, user.rename_cells, user.save_and_reload,
        user.edit_one_cell, user.edit_one_cell, user.write_column, user.write_matrix,
        user.delete_user_values, user.change_inputs,
    ]  # fmt: skip
    result_count = successful_call_count = 0
    for _ in range(12):
        user.choose_option(actions)()
        result_count += assert_results_current(user.adata)
        successful_call_count += user.call_tool() + user.call_tool()
    assert min(result_count, successful_call_count) > 0


@pytest.fixture
def evaluated(cells):
    co.tl.consensus_runs(cells, n_runs=8)
    co.tl.consensus_partition(cells)
    co.tl.boundary_contrast(cells, "leiden")
    co.tl.cluster_stability(cells, "leiden")
    co.tl.coassociation(cells)
    return cells


def test_unmodified_results_are_replaced_after_concatenation_and_subsetting(evaluated):
    adata = call_without_warnings(ad.concat, [evaluated[200:], evaluated[:150]], index_unique="-")
    adata = write_and_read(adata[adata.obs["kind"] != "c"].copy(), "lineage.zarr")
    co.tl.consensus_runs(adata, n_runs=3, resolution=1)
    assert list(adata.obs) == ["kind", "donor", "leiden", "consensus_ensemble", "consensus"]
    co.tl.consensus_partition(adata)
    assert co.get.consensus_partition(adata).n_clusters == adata.obs["consensus"].nunique()


def test_result_that_replaced_a_user_column_is_preserved_by_new_runs(evaluated):
    co.tl.consensus_partition(evaluated, key_added="donor")
    co.tl.consensus_runs(evaluated, n_runs=2, restrict_to=("consensus", ["0"]))
    assert {"donor", "consensus"} <= set(evaluated.obs)
    assert "leiden_margin" not in evaluated.obs


def test_edited_export_is_preserved(evaluated):
    edited_export = evaluated.obsp["consensus_knn_coassociation"]
    edited_export.data[edited_export.data.argmin()] = 0
    edited_export.eliminate_zeros()
    with pytest.raises(ValueError, match=r"consensus_knn_coassociation.*edited"):
        co.tl.coassociation(evaluated)
    co.tl.consensus_runs(evaluated, n_runs=2)
    assert set(evaluated.obsp) == {"connectivities", "distances", "consensus_knn_coassociation"}


@pytest.mark.parametrize("name", ["consensus_runs", "consensus_witness"])
def test_user_matrix_is_not_overwritten(cells, name):
    cells.obsm[name] = np.ones((300, 3), np.int16)
    with pytest.raises(ValueError, match=f"{name}.*Rename or delete"):
        co.tl.consensus_runs(cells, n_runs=3)


def test_edited_runs_can_be_imported_in_place(evaluated):
    evaluated.obsm["consensus_runs"][:5] = -1
    with pytest.raises(ValueError, match="was edited"):
        co.tl.consensus_runs(evaluated)
    co.tl.import_runs(evaluated, evaluated.obsm["consensus_runs"])
    assert len(co.get.coverage(evaluated).cells_in_no_run) == 5


def test_replacing_the_embedding_invalidates_verdicts_and_sweeps(evaluated):
    co.tl.resolution_sweep(evaluated, [0.5, 1], n_runs=4)
    assert co.get.summary(evaluated, "leiden")["verdicts"]["distinct"]
    evaluated.obsm["X_pca"] = np.random.default_rng(0).normal(size=(300, 10))
    summary = co.get.summary(evaluated, "leiden")
    assert (summary["verdicts"]["distinct"], summary["replaced_embedding"]) == ([], "X_pca")
    assert "replaced since" in co.get.methods(evaluated, "leiden")
    with pytest.raises(ValueError, match="replaced after the sweep"):
        co.get.resolution_sweep(evaluated)


def test_stored_options_apply_to_all_getters(cells):
    co.tl.consensus_runs(cells, n_runs=6, like="leiden", resolution=3, cell_fraction=0.5)
    co.tl.resolution_sweep(cells, [3], n_runs=6)
    assert "Jaccard index of 0.75" in co.get.methods(cells, "kind")
    assert not co.get.ensemble_comparison(cells, "kind")["recovered"].all()
    co.tl.cluster_stability(cells, "kind", min_jaccard=0.01, min_support=3)
    co.tl.cluster_stability(cells, key="sweep_3", min_jaccard=0.01)
    weak = [co.get.boundary_contrast(cells, "kind", min_support=m)["weak"].sum() for m in (1, 3)]
    assert co.get.summary(cells, "kind")["n_weak_cells"] == weak[1] != weak[0]
    assert co.get.ensemble_comparison(cells, "kind")["recovered"].all()
    assert co.get.resolution_sweep(cells).table["share_stable"][3] == 1
    assert "fewer than 3 runs" in co.get.methods(cells, "kind")


def test_scores_that_mudata_reads_as_integers_remain_replaceable(cells):
    mdata = mudata.MuData({"rna": cells})
    mdata.obs["a"] = mdata.obs["b"] = cells.obs["kind"]
    co.tl.import_runs(mdata, ["a", "b"])
    co.tl.boundary_contrast(mdata, "a")
    mdata.write("scores.h5mu")
    stored = mudata.read_h5mu("scores.h5mu")
    assert (co.get.boundary_contrast(stored, "a")["margin"] == 1).all()
    co.tl.boundary_contrast(stored, "a")
    assert (stored.obs["a_margin"] == 1).all()
