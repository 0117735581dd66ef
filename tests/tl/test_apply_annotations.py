import copy
import json
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from prepare import call_without_warnings, read_report_data, write_and_read

import coassoc as co
from coassoc import cli


def build_group(name, *clusters, **fields):
    return {"name": name, "note": "", "remove": False, "members": [{"cluster": c} for c in clusters]} | fields


@pytest.fixture
def annotations(cells):
    """It names "a", joins "b" and "c", and gives `cells` its runs."""
    co.tl.consensus_runs(cells, n_runs=4)
    co.report.write(cells, "report.html", "kind")
    groups = [build_group("T/NK 細胞", "a", note="=check"), build_group("debris", "b", "c", remove=True)]
    history = [{"action": "merge", "groups": ["b", "c"], "result": ["debris"]}]
    return read_report_data()["header"] | {"groups": groups, "history": history}


def assert_is_annotated(adata):
    is_first = adata.obs["kind"] == "a"
    assert adata.obs["cell_type"].tolist() == np.where(is_first, "T/NK 細胞", "debris").tolist()
    assert adata.obs["cell_type_remove"].tolist() == (~is_first).tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_annotations_apply_to_filtered_cells_and_are_recorded(cells, annotations, encoding):
    Path("annotations.json").write_text(json.dumps(annotations, ensure_ascii=False), encoding)
    adata = cells[np.random.default_rng(0).permutation(250)[:120]].copy()  # without any "c"
    co.tl.apply_annotations(adata, "annotations.json")
    co.tl.apply_annotations(adata, "annotations.json")  # it may replace its own columns
    adata = write_and_read(adata, "annotated.h5ad")
    assert adata.n_obs == 120
    assert_is_annotated(adata)
    entry = adata.uns["coassoc"]["consensus"]["annotations"]["cell_type"]
    assert entry["groups"]["note"].tolist() == ["=check", ""]
    assert entry["history"].to_numpy().tolist() == [["merge", "b; c", "debris"]]
    assert '"debris" from "b" and "c"' in co.get.methods(adata, "cell_type")
    assert "analyst" not in co.get.methods(adata, "kind")


def test_the_command_writes_the_same_columns(cells, annotations):
    Path("annotations.json").write_text(json.dumps(annotations | {"history": []}))
    call_without_warnings(cells.write_h5ad, "in.h5ad")
    assert CliRunner().invoke(cli.commands, "annotate in.h5ad annotations.json -o out.h5ad").exit_code == 0
    assert_is_annotated(ad.read_h5ad("out.h5ad"))


def test_new_runs_are_accepted_only_if_names_identify_the_cells(cells, annotations):
    co.tl.consensus_runs(cells, n_runs=4, rng=1)
    with pytest.raises(ValueError, match="do not identify"):
        co.tl.apply_annotations(cells, annotations)
    cells.obs_names = [
        "".join(letters) for letters in np.random.default_rng(0).choice(list("ACGT"), (300, 16))
    ]
    co.report.write(cells, "report.html", "kind", overwrite=True)
    co.tl.consensus_runs(cells, n_runs=4, rng=2)
    assert_is_annotated(co.tl.apply_annotations(cells, annotations | read_report_data()["header"], copy=True))
    assert "cell_type" not in cells.obs


def swap_labels(adata, _):
    adata.obs["kind"] = adata.obs["kind"].cat.rename_categories(["b", "a", "c"])


REFUSALS = {
    "hold other cells": swap_labels,
    "had no group 'z'": lambda adata, _: adata.obs.__setitem__("kind", "z"),
    "no column 'kind'": lambda adata, _: adata.obs.pop("kind"),
    "is not an earlier result": lambda adata, _: adata.obs.__setitem__("cell_type", "mine"),
    "cell_type_remove.* exists": lambda adata, _: adata.obs.__setitem__("cell_type_remove", 1),
    "no annotations": lambda _, file: file.pop("format"),
    "later coassoc": lambda _, file: file.update(version=2),
    "missing or incomplete": lambda _, file: file.pop("groups"),
    "no group holds all cells of 'b', 'c'": lambda _, file: file["groups"].pop(),
    "in two groups": lambda _, file: file["groups"].append(build_group("again", "a")),
    'no cluster "z"': lambda _, file: file["groups"].append(build_group("new", "z")),
    "group 1 needs": lambda _, file: file["groups"][0].update(name="nul\x00"),
    "group 2 needs": lambda _, file: file["groups"][1].update(remove="no"),
    "not hexadecimal": lambda _, file: file["data"]["clusters"]["probes"].update(a="probe"),
    'entry 1 of "history"': lambda _, file: file["history"][0].update(action="undo"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_the_cause_and_changes_nothing(cells, annotations, message):
    REFUSALS[message](cells, annotations)
    obs, record = cells.obs.copy(), copy.copy(cells.uns["coassoc"]["consensus"])
    with pytest.raises(ValueError, match=message):
        co.tl.apply_annotations(cells, annotations)
    pd.testing.assert_frame_equal(cells.obs, obs)
    assert cells.uns["coassoc"]["consensus"].keys() == record.keys()


def test_a_truncated_file_is_refused(cells, annotations):
    Path("annotations.json").write_text(json.dumps(annotations)[:-20])
    with pytest.raises(ValueError, match="not valid JSON"):
        co.tl.apply_annotations(cells, "annotations.json")
