"""The report in a real browser, from clicks on the page to the column in `obs`."""

import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import anndata as ad
import browsers
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from selenium.webdriver import ActionChains, Keys

import coassoc as co
from coassoc._analysis import intersections


@pytest.fixture(scope="module", params=browsers.DRIVERS)
def page(request, tmp_path_factory):
    if not browsers.is_installed(request.param):
        pytest.skip(f"needs {browsers.DRIVERS[request.param]}")
    download_directory = tmp_path_factory.mktemp("downloads")
    with browsers.start_driver(request.param, download_directory) as driver:
        driver.set_window_size(1400, 1000)
        yield browsers.ReportPage(driver, download_directory)


def open_report(page, adata, groupby="leiden", **options):
    """Without the decisions of earlier tests."""
    co.report.write(adata, "report.html", groupby, overwrite=True, **options)
    page.open("report.html")
    if page.driver.execute_script("const count = localStorage.length; localStorage.clear(); return count"):
        page.open("report.html")


def apply_export(page, adata):
    return co.tl.apply_annotations(adata, page.export_annotations(), copy=True).obs


def read_sizes(page):
    sizes = [int(text.split()[-2]) for text in page.read_texts("#groups .size")]
    return dict(zip(page.read_texts("#groups .name"), sizes, strict=True))


def parse_csv(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))


def test_decisions_reach_obs_and_survive_a_reload(page, explored):
    open_report(page, explored)
    recommended = co.get.merge_clusters(explored, "leiden").labels
    assert apply_export(page, explored)["cell_type"].tolist() == recommended.tolist()
    union = next(name for name in recommended.cat.categories if "+" in name)
    parts = explored.obs["leiden"][recommended == union].unique().tolist()
    first, second, third = [name for name in recommended.cat.categories if "+" not in name][:3]

    page.select_group(union)
    page.click("#reject")
    page.select_group(first)
    page.choose_option("#partner", second)
    page.click("#merge")

    page.replace_text("#name", "Mixed cells")
    page.replace_text("#note", "two clusters")
    page.select_group(third)
    page.click("#remove")
    page.select_group(parts[0])
    page.replace_text("#name", "A mistake")
    page.click("#undo")
    page.open("report.html")

    obs = apply_export(page, explored[::-2])
    expected = recommended.astype(str).mask(recommended == union, explored.obs["leiden"].astype(str))
    expected = expected.replace({first: "Mixed cells", second: "Mixed cells"})
    assert read_sizes(page) == expected.value_counts().to_dict()
    assert obs["cell_type"].tolist() == expected[::-2].tolist()
    assert obs["cell_type_remove"].equals(obs["leiden"] == third)
    actions = [entry["action"] for entry in page.export_annotations()["history"]]
    assert actions == ["reject", "merge", "name", "note", "remove"]
    page.select_group(parts[0])
    page.click("#accept")
    assert union in read_sizes(page)


def test_nodes_become_groups_and_only_judged_cells_have_a_verdict(page, explored):
    open_report(page, explored)
    tree = co.get.consensus_tree(explored)
    node = tree.nodes["n_cells"][tree.nodes.index.str.count(r"\.") == 2].idxmax()
    page.choose_option("#node", node)
    page.click("#take")
    assert page.read_texts("#selection .badge") == [tree.nodes["verdict"][node]]
    assert (apply_export(page, explored)["cell_type"] == node).tolist() == tree.membership[node].tolist()
    page.click("#reset")
    sizes = read_sizes(page)
    page.select_group(max(sizes, key=sizes.get))
    page.click("#split")

    labels = apply_export(page, explored)["cell_type"]
    assert read_sizes(page) == labels.value_counts().to_dict()
    assert labels.nunique() > len(sizes)
    columns = (explored.obs["leiden"], co.get.merge_clusters(explored, "leiden").labels)
    judged = pd.concat([*map(pd.get_dummies, columns), tree.membership], axis=1).to_numpy()
    badges = dict(zip(page.read_texts("#groups .name"), page.read_texts("#groups .badge"), strict=True))
    assert "not judged" in badges.values()
    for name, badge in badges.items():
        assert (judged == (labels == name).to_numpy()[:, None]).all(axis=0).any() == (badge != "not judged")


def test_import_restores_an_export_and_refuses_other_files(page, explored):
    open_report(page, explored)
    page.click("#groups button")
    page.replace_text("#name", "Named")
    exported = page.export_annotations()
    page.click("#reset")
    files = {
        "not valid JSON": "{",
        "other cells": json.dumps(exported | {"data": exported["data"] | {"ensemble": "other"}}),
        "in no group": json.dumps(exported | {"groups": exported["groups"][1:]}),
        "Imported": json.dumps(exported),
    }
    for index, (message, text) in enumerate(files.items()):
        assert "Named" not in read_sizes(page)
        path = Path(f"{index}.json").resolve()
        path.write_text(text)
        page.find("#import-file").send_keys(str(path))
        page.wait_until(lambda message=message: message in page.read_texts("#status")[0])
    assert page.export_annotations() == exported


@pytest.mark.parametrize("max_rows", [400, 1])
def test_genes_c_and_make_up_equal_pandas(page, explored, max_rows, monkeypatch):
    if explored.raw is None:  # scanpy's 2.0 preset has these values in a layer
        explored.X = explored.layers["log_counts"]
    else:
        explored.X = explored.raw.X
    monkeypatch.setattr(intersections, "MAX_ROWS", max_rows)
    open_report(page, explored, color="bulk_labels")
    co.tl.merge_clusters(explored, "leiden")
    labels, values = explored.obs["leiden_merged"], explored.to_df()
    masks = pd.get_dummies(labels)
    if max_rows > 1:  # with shared rows, only the sums of groups are kept
        masks = masks.join(co.get.consensus_tree(explored).membership.add_prefix("node "))
    page.replace_text("#gene", "cd79a")
    rows = [row for row in page.read_table("#gene-table")[1:] if row[0] in masks]
    assert len(rows) >= masks.shape[1] - 1
    for name, mean, share in rows:
        selected = values["CD79A"][masks[name]]
        assert_allclose(
            [float(mean), float(share[:-1]) / 100], [selected.mean(), (selected > 0).mean()], atol=0.02
        )

    matrix = np.array(parse_csv(page.download("#save-matrix", "mean-c.csv")))[1:, 1:].astype(float)
    assert_allclose(matrix, co.get.cluster_coassociation(explored, "leiden_merged"), atol=2e-4)

    name = labels.cat.categories[1]
    page.select_group(name)
    counts = explored.obs["bulk_labels"][masks[name]].value_counts()
    assert {row[0]: int(row[1]) for row in page.read_table("#make-up-0")[1:]} == counts[counts > 0].to_dict()
    page.choose_option("#second", "the rest")
    difference = values[masks[name]].mean() - values[~masks[name]].mean()
    assert page.read_table("#comparison")[1][0] in difference.nlargest(2).index


def test_points_rows_and_keys_select_everywhere(page, explored):
    explored.obsm["layout"] = np.zeros((700, 2))
    explored.obsm["layout"][:3] = [[0.5, 0.5], [1, 1], [1, 0]]
    open_report(page, explored, basis="layout")
    expected = co.get.merge_clusters(explored, "leiden").labels.iloc[0]
    page.click("#embedding .plot")  # at its centre, where the first cell lies
    assert page.read_texts("#selection-name") == page.read_texts("[aria-pressed=true] .name") == [expected]
    page.click("#tree .plot")
    assert page.read_texts("#selection-name") == [f"node {page.read_texts('#node option:checked')[0]}"]
    page.driver.execute_script("document.querySelector('#groups button').focus()")
    ActionChains(page.driver).send_keys(Keys.TAB, Keys.ENTER).perform()
    assert page.read_texts("#selection-name") == page.read_texts("#groups .name")[1:2]


def test_names_stay_text_on_the_page_and_in_exports(page, cells):
    names = [
        "=1+1",
        "$$x_1$$\x01",
        "</script><img src=x onerror=\"document.title='run'\">",
        "T細胞",
        "__proto__",
    ]
    cells.obs["<i>types"] = pd.Categorical.from_codes(np.arange(300) // 60, names)
    cells.var_names = [f"<b>{index}" for index in range(120)]
    co.tl.consensus_runs(cells, n_runs=10)
    open_report(page, cells, "<i>types", title="<b>Mine</b>")
    page.click("#groups button")
    assert (page.driver.title, page.read_texts("#groups .name")) == ("<b>Mine</b>", names)
    assert not page.read_texts("img, i, main b b, td b")
    assert [row[0] for row in parse_csv(page.download("#save-groups", "groups.csv"))] == [
        "group",
        "'=1+1",
        *names[1:],
    ]
    svg = ElementTree.fromstring(page.download("#heatmap [data-format=svg]", "heatmap.svg"))
    assert {"=1+1", "$$x_1$$", "T細胞"} <= {text.strip() for text in svg.itertext()}
    with Image.open(io.BytesIO(page.download("#heatmap [data-format=png]", "heatmap.png"))) as image:
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1)
        assert image.width == round(float(svg.get("width")) * 300 / 96)
        assert len(np.unique(np.asarray(image))) > 50
    assert apply_export(page, cells)["cell_type"].tolist() == cells.obs["<i>types"].tolist()


def test_the_page_works_without_genes_embedding_or_tree(page, cells):
    adata = ad.AnnData(
        obs=cells.obs[["leiden"]].copy(), obsp={"connectivities": cells.obsp["connectivities"]}
    )
    adata.obs.loc[adata.obs_names[:5], "leiden"] = np.nan
    co.tl.import_runs(adata, np.tile(cells.obs["leiden"].cat.codes.to_numpy()[:, None], 3))
    open_report(page, adata)
    page.select_group("0")
    page.replace_text("#name", "Named")
    expected = adata.obs["leiden"].cat.rename_categories({"0": "Named"})
    assert apply_export(page, adata)["cell_type"].equals(expected)
