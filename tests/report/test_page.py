"""What the file of the report holds, without a browser."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from prepare import call_without_warnings, compute_neighbors, read_report_data
from scipy import sparse

import coassoc as co


def read_visible_text():
    markup = re.sub(r"(?s)<(style|script).*?</\1>", "", Path("report.html").read_text(encoding="utf-8"))
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def test_recommendation_is_readable_without_scripts(explored):
    explored.uns["title"] = "Blood of donor A"
    co.report.write(explored, "report.html", "leiden")
    with pytest.raises(FileExistsError):
        co.report.write(explored, "report.html", "leiden")
    text = read_visible_text()
    assert text.startswith("Blood of donor A")
    co.tl.merge_clusters(explored, "leiden")
    before, after = (co.get.cluster_stability(explored, name) for name in ("leiden", "leiden_merged"))
    assert len(after) < len(before)
    for name in after.index:
        source = "leiden" if name in before.index else "leiden_merged"
        row = (before if name in before.index else after).loc[name]
        markers = co.get.cluster_markers(explored, source, n_genes=6)
        genes = ", ".join(markers["gene"][markers["group"] == name])
        assert f"{name} {row['verdict']} {row['n_cells']} cells {genes}" in text
    assert all(step in text for step in before["next_step"])


def test_page_holds_no_barcodes_and_only_named_columns(explored):
    explored.obs["donor"] = np.where(np.arange(700) % 2, "Ada Private", "Bob Private")
    explored.obs["diagnosis"] = "Confidential"
    co.report.write(explored, "report.html", "leiden")
    page = Path("report.html").read_text(encoding="utf-8")
    assert not any(
        text in page for text in ("Ada Private", "Confidential", "CD19+ B", *explored.obs_names[::20])
    )
    co.report.write(explored, "report.html", "leiden", batch_key="donor", color="bulk_labels", overwrite=True)
    assert [annotation["name"] for annotation in read_report_data()["annotations"]] == [
        "bulk_labels",
        "donor",
    ]


def test_a_flagged_column_that_was_not_named_has_numbered_samples(cells):
    is_second = np.arange(300) % 2 == 1
    cells.X[is_second, :20] += 3
    cells.obs["sample"] = np.where(is_second, "Ada Private", "Bob Private")
    cells.obs["split"] = cells.obs["kind"].astype(str) + is_second.astype(int).astype(str)
    co.tl.consensus_runs(cells, n_runs=5)
    co.report.write(cells, "report.html", "split")
    assert "Private" not in str(data := read_report_data()) + read_visible_text()
    assert [annotation["labels"] for annotation in data["annotations"]] == [["sample 1", "sample 2"]]


def test_a_notebook_shows_the_whole_page(pbmc):
    co.report.write(pbmc, "report.html", "leiden")
    source = re.search('srcdoc="([^"]*)"', co.report.show("report.html")._repr_html_())[1]
    assert html.unescape(source) == Path("report.html").read_text(encoding="utf-8")


EDGE_CASES = {
    "numbered batches": lambda adata: adata.obs.__setitem__("batch", np.arange(300) % 2 / 2),
    "no batches": lambda adata: adata.obs.__setitem__("sample", np.nan),
    "depth as text": lambda adata: adata.obs.__setitem__("n_counts", "many"),
    "missing depth": lambda adata: adata.obs.__setitem__("n_counts", pd.array([1, None, 3] * 100, "Int64")),
    "missing values": lambda adata: adata.X.__setitem__((0, 0), np.nan),
    "scaled": lambda adata: sc.pp.scale(adata, zero_center=True),
    "whole numbers": lambda adata: setattr(adata, "X", sparse.csr_matrix(adata.X.astype(np.int16))),
    "one gene name": lambda adata: setattr(adata, "var_names", ["same"] * 120),
    "no embedding": lambda adata: adata.obsm.pop("X_pca"),
    "one group": lambda adata: adata.obs.__setitem__("kind", "all"),
    "numbers": lambda adata: adata.obs.__setitem__("kind", adata.obs["kind"].cat.codes),
    "lone and unlabelled cells": lambda adata: adata.obs.__setitem__(
        "kind", ["x", None, *adata.obs["kind"][2:]]
    ),
}


@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_case_objects_have_an_entry_for_each_group(cells, case):
    co.tl.consensus_runs(cells, n_runs=5)
    call_without_warnings(EDGE_CASES[case], cells)
    co.tl.merge_clusters(cells, "kind", merge_annotation=True)
    assert cells.obs["kind_merged"].isna().equals(cells.obs["kind"].isna())
    co.report.write(cells, "report.html", "kind", color="donor")
    sizes = [entry["size"] for entry in read_report_data()["entries"] if entry["kind"] == "cluster"]
    assert sorted(sizes) == sorted(cells.obs["kind"].value_counts())


def test_report_omits_a_sweep_computed_before_integration(cells):
    co.tl.resolution_sweep(cells, [0.5, 1], n_runs=4)
    cells.obsm["X_integrated"] = cells.obsm["X_pca"][:, :6].copy()
    co.tl.consensus_runs(compute_neighbors(cells, use_rep="X_integrated"), n_runs=4)
    co.report.write(cells, "report.html", "kind", key="consensus")
    page = Path("report.html").read_text(encoding="utf-8")
    assert ("<summary>Resolution</summary>" in page, "made from other data" in page) == (False, True)


@pytest.mark.parametrize("color", ["missing", "percent_mito"])
def test_invalid_color_is_rejected(pbmc, color):
    with pytest.raises((KeyError, ValueError), match=color):
        co.report.write(pbmc, "report.html", "leiden", color=color)
