"""`coassoc run` and `coassoc report` match the API, and a usage error prints one line."""

import inspect
import json
import re
import sys
from pathlib import Path

import anndata as ad
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_array_equal
from prepare import call_without_warnings, compute_neighbors, write_and_read
from scipy import sparse

import coassoc as co
from coassoc import cli
from coassoc.cli import _writer


@pytest.fixture
def run_command(monkeypatch, capsys):
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    verbosity = sc.settings.verbosity

    def invoke_cli(line):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["coassoc", *line.split()])
        try:
            cli.main()
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    yield invoke_cli
    sc.settings.verbosity = verbosity


@pytest.mark.parametrize(
    ("source", "target"), [("h5ad", "h5ad"), ("zarr", "zarr"), ("h5ad", "zarr"), ("zarr", "h5ad")]
)
def test_run_preserves_the_input_and_equals_the_api(cells, run_command, source, target):
    cells.raw, cells.layers["counts"], cells.uns["note"] = cells, sparse.csr_matrix(cells.X), {"who": "me"}
    write_and_read(cells, f"in.{source}")
    line = (
        f"run in.{source} -o out.{target} --groupby leiden --n-runs 5 --perturb "
        "cells,features --pairs neighbors --json"
    )
    write_and_read(ad.AnnData(cells.X[:2]), f"out.{target}")
    exit_code, stdout, _ = run_command(f"{line} --force")
    output = call_without_warnings(ad.read_zarr if target == "zarr" else ad.read_h5ad, f"out.{target}")
    co.tl.consensus_runs(cells, n_runs=5, perturb=["cells", "features"])
    assert (exit_code, json.loads(stdout)) == (0, co.get.summary(cells, "leiden"))
    assert_array_equal(output.obsm["consensus_runs"], cells.obsm["consensus_runs"])
    for matrix in (output.X, output.raw.X, output.layers["counts"].toarray()):
        assert_array_equal(matrix, cells.X)
    assert (output.uns["note"], set(output.varm)) == ({"who": "me"}, {"PCs"})
    assert {"kind", "consensus", "leiden_margin"} <= set(output.obs)
    assert "consensus_knn_support" in output.obsp
    assert {path.name for path in Path().iterdir()} == {f"in.{source}", f"out.{target}"}


def test_second_run_in_place_removes_stale_results(cells, run_command):
    write_and_read(cells, "data.h5ad")
    with h5py.File("data.h5ad", "r+") as file:
        file.attrs["origin"] = "lab"
    assert run_command("run data.h5ad -o data.h5ad --force --n-runs 5 --pairs all --groupby kind")[0] == 0
    assert "recommends" in run_command("run data.h5ad -o data.h5ad --force --n-runs 6 --sweep 0.2,2")[1]
    output = ad.read_h5ad("data.h5ad")
    assert set(output.obsp) == {"connectivities", "distances"}
    assert "kind_margin" not in output.obs
    with h5py.File("data.h5ad") as file:
        assert file.attrs["origin"] == "lab"
    assert run_command("report data.h5ad -o report.html")[0] == 0
    assert "<summary>Resolution</summary>" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run missing.h5ad -o out.h5ad", "does not exist"),
        ("run in.h5ad", "Missing option"),
        ("run in.h5ad -o in.h5ad", "exists.*--force"),
        ("run in.h5ad -o folder.zarr --force", "never replaced"),
        ("run in.h5ad -o out.csv", "must end in"),
        ("run in.h5ad -o nowhere/out.h5ad", "missing or not writable"),
        ("run in.h5ad -o out.h5ad --report in.h5ad --force", "would replace"),
        ("run text.h5ad -o out.h5ad", "neither an h5ad"),
        ("run raw.h5ad -o out.h5ad", "normalize_total.*sc.pp.pca, sc.pp.neighbors"),
        ("run in.h5ad -o out.h5ad --groupby types", "--groupby: .* no column 'types'"),
        ("run in.h5ad -o out.h5ad --cell-fraction 80", "--cell-fraction must be"),
        ("run in.h5ad -o out.h5ad --sweep 0.1;0.2", "parted by commas"),
        ("run in.h5ad -o out.h5ad --runs text.h5ad --n-runs 5", "--n-runs is for making runs"),
        (
            "run in.h5ad -o out.h5ad --groupby leiden --like donor --resolution 5 --n-runs 4 -q",
            "--like.*--no-check-resolution",
        ),
        ("run in.h5ad -o out.h5mu", "only if, the input is one"),
        ("run cut.h5ad -o out.h5ad", "cannot be read with anndata.*upgrade"),
        ("run in.h5ad -o out.h5ad --height 0.5 --n-runs 2 -q", "--height belongs to --method"),
        ("report in.h5ad -o report.html", "no ensemble"),
    ],
)
def test_usage_error_prints_one_line_and_modifies_no_file(cells, run_command, line, message):
    write_and_read(cells, "in.h5ad")
    write_and_read(ad.AnnData(cells.X), "raw.h5ad")
    Path("text.h5ad").write_text("words")
    Path("cut.h5ad").write_bytes(Path("in.h5ad").read_bytes()[:5000])
    Path("folder.zarr").mkdir()
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    exit_code, stdout, stderr = run_command(line)
    assert (exit_code > 0, stdout) == (True, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", stderr)
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before


def test_failed_write_preserves_existing_files(cells, run_command, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    write_and_read(cells, "in.h5ad")
    for name in ("out.h5ad", "report.html"):
        Path(name).write_text("old")
    monkeypatch.setattr(_writer, "write_output", raise_disk_full)
    assert run_command("run in.h5ad -o out.h5ad --report report.html --n-runs 2 --force")[0] == 1
    assert [path.read_bytes() == b"old" for path in sorted(Path().iterdir())] == [False, True, True]


def test_an_internal_error_keeps_its_traceback(cells, run_command, monkeypatch):
    write_and_read(cells, "in.h5ad")
    monkeypatch.setattr(co.tl, "consensus_runs", lambda: None)  # the CLI's call then raises TypeError
    with pytest.raises(TypeError, match="unexpected keyword"):
        run_command("run in.h5ad -o out.h5ad")


# Parameters whose option has another name. Otherwise, two steps would share one.
RENAMED = {
    "consensus_partition": {"rng": "partition_rng", "key_added": "partition_key"},
    "boundary_contrast": {"key_added": "scores_key"},
    "cluster_stability": {"key_added": "scores_key", "use_rep": "gap_rep", "n_pcs": "gap_n_pcs"},
    "coassociation": {"neighbors_key": "pairs_neighbors_key"},
    "consensus_tree": {"key_added": "tree_key"},
    "resolution_sweep": {"resolutions": "sweep", "key_added": "sweep_key"},
}


def test_every_api_parameter_has_an_option():
    steps = ["consensus_runs", "import_runs", *RENAMED]
    for name, functions in {
        "run": [*(getattr(co.tl, step) for step in steps), co.report.write],
        "report": [co.report.write],
    }.items():
        options = {option.name for option in cli.commands.commands[name].params}
        for function in functions:
            renamed = {"executor": "scheduler", "overwrite": "force"}
            renamed |= {"key": "key_added"} if name == "run" else {}
            renamed |= RENAMED.get(function.__name__, {})
            expected = set(inspect.signature(function).parameters) - {
                "adata",
                "copy",
                "protocol_options",
                "options",
            }
            assert {renamed.get(parameter, parameter) for parameter in expected} - options == set()


def test_options_are_passed_to_their_step(cells, run_command):
    write_and_read(cells, "in.h5ad")
    line = (
        "run in.h5ad -o out.h5ad --n-runs 8 --restrict-to kind a,b --method hierarchical --height 0.6 "
        "--fill-undefined 0 --partition-key cut --scores-key s --consistency --min-jaccard 0.9 "
        "--min-separation 0.4 --max-p-value 0.2 --gap-rep X_pca --gap-n-pcs 3 --pairs auto "
        "--pairs-neighbors-key neighbors --sweep 0.5 --sweep-key scan --tree "
        "--report page.html --title Mine --basis pca -q"
    )
    assert run_command(line)[::2] == (0, "")
    co.tl.consensus_runs(cells, n_runs=8, restrict_to=("kind", ["a", "b"]))
    co.tl.consensus_partition(cells, method="hierarchical", height=0.6, fill_undefined=0, key_added="cut")
    co.tl.cluster_stability(
        cells, "cut", min_jaccard=0.9, min_separation=0.4, max_p_value=0.2, use_rep="X_pca", n_pcs=3
    )
    output = ad.read_h5ad("out.h5ad")
    assert output.obs["cut"].tolist() == cells.obs["cut"].tolist()
    assert {"s_margin", "s_consistency", "scan_0.5", "tree_coarse"} <= set(output.obs)
    tables = [co.get.cluster_stability(adata, "cut") for adata in (output, cells)]
    pd.testing.assert_frame_equal(*tables, check_dtype=False, check_index_type=False, check_categorical=False)
    assert re.search("<title>Mine.*<h2>Tree</h2>", Path("page.html").read_text(encoding="utf-8"), re.DOTALL)
    line = "run in.h5ad -o out.h5ad --force --labels kind,leiden --no-refine-splinters --partition-rng 3"
    assert "2 runs" in run_command(line)[1]


def test_few_variables_and_legacy_graphs_produce_no_warning(cells, run_command):
    write_and_read(ad.AnnData(cells.X[:, :10]), "few.h5ad")
    write_and_read(cells, "old.h5ad")
    with h5py.File("old.h5ad", "r+") as file:
        for name in ("distances", "connectivities"):
            file.move(f"obsp/{name}", f"uns/neighbors/{name}")
    for name in ("few", "old"):
        assert run_command(f"run {name}.h5ad -o {name}-out.h5ad --n-runs 3 -q")[::2] == (0, "")


def test_an_h5mu_keeps_its_modalities(cells, run_command):
    mdata = call_without_warnings(
        mudata.MuData, {"rna": cells.copy(), "adt": compute_neighbors(cells[:, :20].copy())}
    )
    mdata.obs["joint"] = cells.obs["kind"]
    call_without_warnings(mdata.write, "in.h5mu")
    exit_code, stdout, _ = run_command(
        "run in.h5mu -o out.h5mu --groupby joint --n-runs 5 --report page.html --json"
    )
    assert (exit_code, json.loads(stdout)["verdicts"]["distinct"]) == (0, ["a", "b", "c"])
    output = call_without_warnings(mudata.read_h5mu, "out.h5mu")
    assert set(output.obsm) == {"rna", "adt", "consensus_runs", "consensus_ladder", "consensus_witness"}
    assert_array_equal(output["rna"].X, cells.X)
    assert co.get.summary(output, "joint") == json.loads(stdout)


def test_imported_runs_require_no_preprocessing(run_command):
    write_and_read(ad.AnnData(obs=pd.DataFrame(index=["AAC-1", "AAG-1", "ACT-1"])), "in.h5ad")
    Path("runs.csv").write_text(",r1,r2\nAAC-1,1,T\nAAG-1,1,\nACT-1,-1,B\n")
    assert run_command("run in.h5ad -o out.h5ad --runs runs.csv")[0] == 0
    assert_array_equal(co.get.coassociation(ad.read_h5ad("out.h5ad"), 0)[1], [[2, 1, 1]])


def test_exported_tables_escape_spreadsheet_formulas(cells, run_command, tmp_path):
    cells.obs["kind"] = cells.obs["kind"].cat.rename_categories(["=1+1", "b", "é"])
    cells.raw = cells.copy()
    write_and_read(cells, tmp_path / "in.h5ad")
    arguments = "run in.h5ad -o out.h5ad --groupby kind --like leiden --n-runs 5 --merge --tables tables -q"
    assert run_command(arguments)[0] == 0
    assert pd.read_csv("tables/clusters.csv")["group"].tolist() == ["'=1+1", "b", "é"]
    assert set(pd.read_csv("tables/genes.csv")["group"]) == {"'=1+1", "b", "é"}
    written = call_without_warnings(ad.read_h5ad, "out.h5ad")
    assert written.obs["kind_merged"].tolist() == cells.obs["kind"].tolist()
    np.testing.assert_array_equal(written.raw.X, cells.X)
    assert "clusters.csv" in run_command(arguments.replace("out.h5ad", "other.h5ad"))[2]
