"""Parsing of run tables in common CSV dialects."""

from pathlib import Path

import anndata as ad
import pandas as pd
import pytest

import coassoc as co
from coassoc.cli import _runs_table

CANONICAL_TABLE = ",r1,r2\nAAC-1,1,T\nAAG-1,1,\nACT-1,2,B\n"
TABLES = {
    "R": '"","r1","r2"\n"AAC-1","1","T"\n"AAG-1","1",NA\n"ACT-1","2","B"\n',
    "write.table": '"r1" "r2"\n"AAC-1" 1 "T"\n"AAG-1" 1 NA\n"ACT-1" 2 "B"\n',
    "row numbers": '"","r1","cell","r2"\n"1",1,"AAC-1","T"\n"2",1,"AAG-1",NA\n"3",2,"ACT-1","B"\n',
    "exponents": CANONICAL_TABLE.replace(",1,", ",1.000e+00,").replace(",2,", ",2E+00,"),
    "tabs": CANONICAL_TABLE.replace(",", "\t"),
    "spreadsheet": (
        "\ufeffMy runs;;;\r\n;;;\r\ncell;r1;r2;\r\nACT-1;2,0;B;\r\nAAC-1;1,0;T;\r\nAAG-1;1;#N/A;\r\n;;;\r\n"
    ),
    "untidy": "# made today, by me\ncell, r1, r2\naac-1 , 1.0, T \nAAG-1, 1, nan\n\nACT-1, 2.0, B",
}


def read_table(text):
    Path("runs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return (
        _runs_table.read_runs_table(Path("runs.csv"), pd.Index(["AAC-1", "AAG-1", "ACT-1"]))
        .sort_index()
        .to_csv(lineterminator="\n")
    )


@pytest.mark.parametrize("name", TABLES)
def test_table_dialects_parse_identically(name):
    assert read_table(TABLES[name]) == CANONICAL_TABLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CANONICAL_TABLE.encode("utf-16"), "not UTF-8"),
        (CANONICAL_TABLE[:-3], "line 4: 2 fields"),
        (CANONICAL_TABLE.replace("AAC", "XYZ"), "'XYZ-1' is no cell"),
        (CANONICAL_TABLE.replace("-1", ".1"), "No row .* has the name of one cell"),
        (",AAC-1,AAG-1\nr1,1,2\n", "a row per cell"),
        (CANONICAL_TABLE.replace("B", "t"), "two ways"),
        (CANONICAL_TABLE.replace("B", "#REF!"), "spreadsheet error"),
        (CANONICAL_TABLE.replace("B", '"B'), "quotation mark"),
        (CANONICAL_TABLE.replace("B", "T\0"), "two ways"),
        (",r1,note\nAAC-1,1,ok\nAAG-1,2,ok\n", "'note' says 'ok' for every cell"),
        ("", "is empty"),
        (",r1,percent.mt\nAAC-1,1,2.5\nAAG-1,2,0\n", "'percent.mt' holds measurements such as '2.5'"),
        (";r1;mt\nAAC-1;1;2,5\nAAG-1;2;0,1\n", "holds measurements"),
        (",r1,mt\nAAC-1,1,1e-3\nAAG-1,2,4%\n", "holds measurements"),
        (",r1\nx  y\\z,1\n", r"'x  y\\z', and cells are named like 'AAC-1'"),
    ],
)
def test_ambiguous_tables_are_rejected(text, message):
    with pytest.raises(ValueError, match=message):
        read_table(text)


def test_subcluster_labels_are_not_parsed_as_decimals():
    table = ',r1\nAAC-1,"3,0"\nAAG-1,"3,1"\nACT-1,2\n'
    assert read_table(table) == table


def test_composed_and_decomposed_unicode_labels_are_equal():
    labels = {"AAC-1": "na\u00efve", "AAG-1": "nai\u0308ve", "ACT-1": "B"}
    assert read_table(pd.DataFrame({"r1": labels}).to_csv()).count("na\u00efve") == 2
    adata = ad.AnnData(obs=pd.DataFrame({"r1": labels}))
    co.tl.import_runs(adata, ["r1"])
    assert adata.obsm["consensus_runs"].ravel().tolist() == [0, 0, 1]
