import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from prepare import (
    build_embedded_adata,
    call_without_warnings,
    get_tick_labels,
    preprocess_counts,
    read_report_data,
    run_leiden,
    simulate_counts,
)
from scipy import stats

import coassoc as co
from coassoc import cli
from coassoc._stability import fold_changes

DESIGN = {"batch_key": "sample", "condition_key": "condition"}


def add_samples(adata, sample):
    """Samples 0 to 3 are controls, and 4 to 7 are the same donors after a treatment."""
    adata.obs["sample"] = sample
    adata.obs["donor"] = sample % 4
    adata.obs["condition"] = np.where(sample < 4, "control", "treated")
    return adata


@pytest.fixture(scope="module")
def _study():
    """Type 0 is a continuum along which the treatment shifts the cells. It triples the odds of type 1."""
    rng = np.random.default_rng(0)
    sample = np.repeat(np.arange(8), 300)
    truth = np.where(
        rng.uniform(size=2400) < np.where(sample < 4, 0.05, 0.14), 1, 2 * (np.arange(2400) % 5 == 0)
    )
    points = rng.normal(size=(2400, 10)) + 30 * np.eye(10)[truth + 1]
    points[truth == 0, 0] += (
        30 * np.where(sample < 4, rng.beta(1, 1.7, 2400), rng.beta(1.7, 1, 2400))[truth == 0]
    )
    adata = add_samples(run_leiden(build_embedded_adata(points, truth), resolution=0.4), sample)
    co.tl.consensus_runs(adata, n_runs=20)
    return adata


@pytest.fixture
def study(_study):
    return _study.copy()


def test_matched_runs_equal_a_majority_vote(pbmc):
    matched = co.get.matched_runs(pbmc, "leiden")
    for run, labels in enumerate(pbmc.obsm["consensus_runs"].T):
        names = pd.crosstab(labels, pbmc.obs["leiden"]).idxmax(axis=1).drop(-1)
        assert (
            matched[run].astype(object).fillna("").tolist()
            == names.astype(str).reindex(labels, fill_value="").tolist()
        )


def test_a_distinct_change_holds_and_slices_of_a_shift_are_marked(study):
    table = co.get.abundance(study, "leiden", **DESIGN)
    truth = study.obs.groupby("leiden")["truth"].first()
    shares = pd.crosstab(study.obs["sample"], study.obs["leiden"], normalize="index")
    assert_allclose(table["log2_fold_change"], np.log2(shares[4:].mean() / shares[:4].mean()))
    (changed,) = table[truth == 1].itertuples()
    assert (changed.sign_agreement, changed.depends_on_clustering) == (1, False)
    assert 0 < changed.sample_low < changed.run_low == pytest.approx(changed.run_high)
    slices = table[(truth == 0) & (table["log2_fold_change"].abs() > 1)]
    assert len(slices) >= 2
    assert slices["depends_on_clustering"].all()
    reversed_table = co.get.abundance(study, "leiden", conditions=["treated", "control"], **DESIGN)
    assert_allclose(reversed_table["sample_high"], -table["sample_low"])


@pytest.mark.parametrize("is_paired", [False, True])
def test_intervals_equal_scipy_on_relative_shares(is_paired):
    counts = np.random.default_rng(0).integers(10**5, 10**6, (10, 3))
    side, pair = np.repeat([0, 1], 5), np.tile(np.arange(5), 2)
    shares = counts / counts.sum(axis=1, keepdims=True)
    first, second = (values / values.mean(axis=0) for values in (shares[:5], shares[5:]))
    result = stats.ttest_rel(second, first) if is_paired else stats.ttest_ind(second, first, equal_var=False)
    actual = fold_changes.compute_half_widths(counts, side, pair if is_paired else None)
    assert_allclose(actual, result.confidence_interval().high / np.log(2))


def test_the_interval_over_samples_covers_at_its_rate():
    rng = np.random.default_rng(0)
    side = np.repeat([0, 1], 6)
    shares = 0.0005 * 2.0 ** side[:, None] * rng.lognormal(0, 0.4, (12, 600))  # each group is one study
    counts = rng.poisson(100_000 * shares)
    counts = np.column_stack([counts, 200_000 - counts.sum(axis=1)])
    errors = np.abs(fold_changes.compute_fold_changes(counts, side) - 1)
    assert 0.92 < np.mean(errors <= fold_changes.compute_half_widths(counts, side, None)) < 0.98


def test_one_sample_in_a_condition_gives_no_interval_and_says_why(study):
    table = co.get.abundance(study[study.obs["sample"] > 2], "leiden", **DESIGN)
    assert table["sample_low"].isna().all()
    assert table["run_low"].notna().all()
    assert "only one" in table.attrs["note"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_key": "donor"}, "more than one value.*pair_key"),
        ({"batch_key": "partial"}, "missing values"),
        ({"batch_key": None}, "`batch_key=`"),
        ({"condition_key": "donor"}, "Name two of them"),
        ({"conditions": ["control", "other"]}, "Name two of them"),
        ({"pair_key": "sample"}, "only one of the two conditions"),
    ],
)
def test_invalid_designs_are_refused(study, options, message):
    study.obs["partial"] = study.obs["sample"].where(study.obs["sample"] > 0)
    with pytest.raises(ValueError, match=message):
        co.get.abundance(study, "leiden", **DESIGN | options)


def test_the_command_and_the_plot_show_the_table(study):
    table = co.get.abundance(study, "leiden", pair_key="donor", **DESIGN)
    call_without_warnings(study.write_h5ad, "in.h5ad")
    arguments = "abundance in.h5ad -o out.csv --batch-key sample --condition-key condition --pair-key donor"
    assert CliRunner().invoke(cli.commands, arguments, catch_exceptions=False).exit_code == 0
    assert_allclose(pd.read_csv("out.csv")["sample_low"], table["sample_low"])
    ax = co.pl.abundance(study, "leiden", pair_key="donor", show=False, **DESIGN)
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], table[["sample_low", "sample_high"]])


def test_private_and_integrated_groups_stand_out():
    """The group "forced" joins other types in each donor, and "noise" is a random half of a type."""
    donor = np.repeat(["x", "y", "z"], 200)
    types = np.concatenate([np.repeat([0, 1, last], [100, 60, 40]) for last in (2, 3, 4)])
    types[:30] = 5
    names = np.array(["common", "second", "forced", "forced", "forced", "private"])[types]
    names = np.where((types == 0) & (np.arange(600) % 2 == 0), "noise", names)
    obs = pd.DataFrame({"donor": donor, "type": names}).rename(index=str)
    adata = preprocess_counts(simulate_counts(types), obs)
    table = co.get.replication(adata, "type", batch_key="donor")
    assert table["n_cells"].tolist() == pd.crosstab(names, donor).to_numpy().ravel().tolist()
    assert table["jaccard"].isna().equals(table["n_cells"] == 0)
    n_found = table.groupby("group")["is_found"].sum().to_dict()
    assert n_found == {"common": 0, "forced": 0, "noise": 0, "private": 1, "second": 3}
    assert table["jaccard"][table["group"] == "forced"].min() > 0.9
    pd.testing.assert_frame_equal(co.get.replication(adata[::-1], "type", batch_key="donor", n_jobs=1), table)

    phrase = "found again in 1 of 3 donors (2 with too few cells to tell)"
    assert any(
        phrase in sentence for sentence in co.get.summary(adata, "type", batch_key="donor")["conclusion"]
    )
    co.report.write(adata, "report.html", "type", batch_key="donor")
    assert {entry["name"]: entry["replication"] for entry in read_report_data()["entries"]}[
        "private"
    ] == phrase
    ax = co.pl.replication(adata, "type", batch_key="donor", show=False)
    assert get_tick_labels(ax.yaxis)[-2:] == ["private (1 of 3)", "second (3 of 3)"]


def test_replication_without_genes_uses_the_embedding(study):
    study.obs["sample"] = study.obs["sample"].mask(np.arange(2400) < 3, 99)
    table = co.get.replication(study, "truth", batch_key="sample").query("group == 2")
    assert table["is_found"].tolist() == [True] * 8 + [False]
    assert table["marker_correlation"].isna().all()
