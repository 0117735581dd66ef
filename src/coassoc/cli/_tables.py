"""The tables of results, as CSV files."""

import csv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from .._analysis.analysis import Analysis
from .._analysis.trees import TreeAnalysis
from .._base import files

N_GENES = 10  # for each group, and for each boundary and direction
TABLE_NAMES = (
    "clusters",
    "boundaries",
    "genes",
    "markers",
    "artefacts",
    "covariates",
    "doublets",
    "replication",
    "nodes",
)


def list_paths(directory: Path) -> dict[str, Path]:
    return {name: directory / f"{name}.csv" for name in TABLE_NAMES}


@contextmanager
def prepare_directory(directory: Path, *, overwrite: bool) -> Iterator[None]:
    """Create the directory if it is missing, and remove it again if the command fails."""
    is_new = not directory.exists()
    directory.mkdir(exist_ok=True)
    try:
        for path in list_paths(directory).values():
            files.require_writable(path, overwrite=overwrite)
        yield
    except BaseException:
        if is_new:
            directory.rmdir()
        raise


def _escape_formula(value: Any) -> Any:
    """A spreadsheet would evaluate a name that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    escaped = table.astype(object).map(_escape_formula).rename(columns=_escape_formula)
    # The byte-order mark tells Excel that this is UTF-8.
    escaped.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8-sig")


@contextmanager
def _remove_on_success(path: Path) -> Iterator[None]:
    yield
    path.unlink(missing_ok=True)


def write_tables(
    stack: ExitStack, directory: Path, analysis: Analysis, tree_key: str, *, overwrite: bool
) -> None:
    """The files appear when `stack` closes, and stale tables of an earlier output are removed."""
    tables = {
        "clusters": analysis.table.rename_axis("group").reset_index(),
        "boundaries": analysis.boundaries,
        "genes": analysis.evidence.tabulate_genes(N_GENES),
        "markers": analysis.evidence.expression.tabulate_markers(analysis.grouping.names, N_GENES),
        "artefacts": analysis.evidence.artefacts,
        "covariates": analysis.evidence.tabulate_covariates(),
        "doublets": analysis.evidence.doublets,
    }
    if analysis.replication is not None:
        tables["replication"] = analysis.replication
    if tree_key:
        tables["nodes"] = TreeAnalysis(analysis.store, tree_key, analysis).nodes.reset_index()
    for name, path in list_paths(directory).items():
        if name not in tables:
            stack.enter_context(_remove_on_success(path))
            continue
        temporary_path = stack.enter_context(files.write_atomically(path, overwrite=overwrite))
        write_csv(tables[name], temporary_path)
