"""The tables that the page shows without a script, as text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from .._analysis.analysis import Analysis
from .._analysis.sweeps import SweepAnalysis
from .._analysis.trees import TreeAnalysis

MAX_ROWS = 2_000
HEADINGS = {  # a column that a table has is shown, in this order
    "group": "cluster",
    "node": "node",
    "batch": "sample",
    "first": "cluster",
    "second": "neighbour",
    "partner": "joins",
    "merged": "in",
    "verdict": "verdict",
    "resolution": "resolution",
    "n_cells": "cells",
    "n_clusters": "clusters",
    "n_distinct": "distinct clusters",
    "persistence": "persistence",
    "score": "score",
    "merged_score": "score of the union",
    "jaccard": "Jaccard",
    "jaccard_low": "from",
    "jaccard_high": "to",
    "consensus": "mean C",
    "separation": "separation",
    "separation_low": "from",
    "separation_high": "to",
    "neighbor": "towards",
    "marker_correlation": "marker correlation",
    "is_found": "found again",
    "held_out_auc": "held-out AUC",
    "is_validated": "validated",
    "in_cut": "in the cut",
    "next_step": "next step",
}


class Table(NamedTuple):
    id: str
    title: str
    note: str
    headings: list[str]
    rows: list[list[str]]


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.2f}"
    return "" if pd.isna(value) else str(value)


def _build_table(identifier: str, title: str, note: str, frame: pd.DataFrame) -> Table:
    columns = [name for name in HEADINGS if name in frame]
    if len(frame) > MAX_ROWS:
        note += f" The first {MAX_ROWS:,} of {len(frame):,} rows are listed."
    values = frame[columns].head(MAX_ROWS).astype(object).to_numpy()
    rows = [[_format_value(value) for value in row] for row in values]
    return Table(identifier, title, note, [HEADINGS[name] for name in columns], rows)


def _explain_merges(analysis: Analysis) -> str:
    if not analysis.allows_merges:
        return "None. These are named types, which are merged only on request."
    if analysis.merge_table.empty:
        return "None."
    valley = ", and no valley in density parts them" if analysis.embedding else ""
    reason = f"These clusters score too little to stay apart{valley}."
    return f"A score from 0 to 1 says how well a group comes back. {reason}"


def list_tables(
    analysis: Analysis, tree: TreeAnalysis | None, sweep: SweepAnalysis | None
) -> Iterator[Table]:
    note = (
        "The Jaccard index says how closely the best cluster of a repeat matches the group; 1 is exactly. "
        "Separation is the share by which cells thin out towards the closest neighbour. Each has its "
        "interval."
    )
    yield _build_table(
        "clusters",
        "Clusters",
        note,
        analysis.table.drop(columns="batch", errors="ignore").rename_axis("group").reset_index(),
    )
    note = "Between neighbours. A validated one is not noise, but it may part two states of one type."
    yield _build_table("boundaries", "Boundaries", note, analysis.boundaries)
    yield _build_table("merges", "Recommended merges", _explain_merges(analysis), analysis.merge_table)
    if analysis.replication is not None:
        note = "Each sample was clustered alone, and its markers compared with those of the other samples."
        yield _build_table("replication", "Replication", note, analysis.replication)
    if tree:
        yield _build_table(
            "nodes",
            "Nodes of the tree",
            "Each is judged at the resolution that suits it.",
            tree.nodes.drop(columns="batch", errors="ignore").reset_index(),
        )
    if sweep:
        yield _build_table("sweep", "Resolution", f"The sweep {sweep.conclusion}.", sweep.table.reset_index())
