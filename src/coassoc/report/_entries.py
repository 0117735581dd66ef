"""What the page says of each set of cells that was judged: a cluster, a recommended union or a node."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from .._adata import groups
from .._analysis.advice import describe_artefact
from .._analysis.analysis import MAX_NAMES, Analysis
from .._analysis.genes import GroupExpression
from .._analysis.trees import TreeAnalysis, tabulate_node_markers
from .._base import prose

N_GENES = 6

type Entry = dict[str, Any]


def _explain_verdict(row: Any) -> str:
    if pd.isna(row.jaccard):
        return "No repeat of the clustering holds its cells."
    if row.verdict == "subdivided":
        return f"{row.split_rate:.0%} of the repeats cut it into pieces, which stay inside it."
    if row.verdict == "unstable" and row.merge_rate >= row.split_rate:
        rival = f', mostly those of "{row.rival}"' if pd.notna(getattr(row, "rival", None)) else ""
        return f"{row.merge_rate:.0%} of the repeats merge it with other cells{rival}."
    if row.verdict == "unstable":
        return f"The repeats cut across it: their closest cluster matches it by {row.jaccard:.0%}."
    recovery = f"The repeats find it again, with a match of {row.jaccard:.0%}"
    if pd.isna(row.neighbor):
        return f"{recovery}. There are too few cells, or no embedding, to look for a gap."
    fall = f'cells thin out by {row.separation:.0%} towards "{row.neighbor}"'
    if row.verdict == "distinct":
        return f"{recovery}, and a gap sets it apart: {fall}."
    ending = (
        "which is no gap" if row.verdict == "continuous" else "which does not settle whether there is a gap"
    )
    return f"{recovery}, but {fall}, {ending}."


def _describe_validation(row: Any) -> str:
    if not hasattr(row, "is_validated"):
        return ""
    if pd.isna(row.held_out_auc):
        return "untested"
    return f"{'yes' if row.is_validated else 'no'} ({row.held_out_auc:.2f})"


def _list_genes(markers: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    """By the name of the group."""
    result: dict[str, list[dict[str, Any]]] = {}
    for row in markers.itertuples():
        shares = "" if pd.isna(row.share) else f"{row.share:.0%} against {row.share_rest:.0%} of cells"
        result.setdefault(str(row.group), []).append({"name": row.gene, "shares": shares})
    return result


def _list_neighbors(analysis: Analysis) -> dict[Any, list[dict[str, str]]]:
    """By the name of the group; the least separated come first."""
    result: dict[Any, list[dict[str, str]]] = {}
    for row in analysis.boundaries.sort_values("separation").itertuples():
        evidence = {
            "border": row.verdict,
            "thinning": "n/a" if pd.isna(row.separation) else f"{row.separation:.0%}",
            "validation": _describe_validation(row),
        }
        for group, other in ((row.first, row.second), (row.second, row.first)):
            result.setdefault(group, []).append({"name": str(other), **evidence})
    return result


def _describe_groups(analysis: Analysis, kind: str, members: list[list[int]]) -> Iterator[Entry]:
    """`members` lists the clusters of each group."""
    table, expression = analysis.table, analysis.evidence.expression
    genes = _list_genes(expression.tabulate_markers(table.index, N_GENES))
    pairs = [
        (code, table.index.get_loc(step.versus))
        for code, step in enumerate(analysis.advice)
        if step.versus is not None
    ]
    pair_genes = _list_genes(expression.tabulate_pair_markers(pairs, N_GENES))
    neighbors = _list_neighbors(analysis)
    artefacts = {row.group: describe_artefact(row) for row in analysis.evidence.artefacts.itertuples()}
    for code, (row, step) in enumerate(zip(table.itertuples(), analysis.advice, strict=True)):
        flags = [f"It looks like {artefacts[row.Index]}."] if row.Index in artefacts else []
        if getattr(row, "few_batches", False):
            flags.append(f'It rests on few samples: {row.batch_share:.0%} of it is from "{row.batch}".')
        yield {
            "kind": kind,
            "name": str(row.Index),
            "clusters": members[code],
            "size": row.n_cells,
            "verdict": row.verdict,
            "reason": "These repeats cannot judge it."
            if analysis.is_out_of_scope[code]
            else _explain_verdict(row),
            "step": f"{step.text[0].upper()}{step.text[1:]}.",
            "genes": genes.get(str(row.Index), []),
            "versus": None if step.versus is None else str(step.versus),
            "versusGenes": pair_genes.get(str(code), []),
            "flags": flags,
            "replication": analysis.replication_phrases.get(str(row.Index), ""),
            "neighbors": neighbors.get(row.Index, []),
        }


def describe_clusters(analysis: Analysis) -> list[Entry]:
    entries = _describe_groups(analysis, "cluster", [[code] for code in range(len(analysis.grouping))])
    colors = groups.get_colors(analysis.adata, analysis.grouping)
    return [entry | {"color": to_hex(color)} for entry, color in zip(entries, colors, strict=True)]


def _describe_merge(row: Any) -> str:
    sentence = f'"{row.group}" goes with "{row.partner}" in {row.consensus:.0%} of the repeats'
    sentence += (
        "." if pd.isna(row.separation) else f", and cells thin out by {row.separation:.0%} between them."
    )
    if getattr(row, "is_validated", False):
        sentence += " Held-out genes tell them apart, so the two may be kept as subtypes."
    return sentence


def describe_unions(analysis: Analysis, clusters: list[Entry]) -> list[Entry]:
    """The recommended merges, judged as groups of the merged labelling."""
    table, names = analysis.merge_table, analysis.grouping.names
    if table.empty:
        return []
    return [
        entry
        | {
            "color": clusters[entry["clusters"][0]]["color"],
            "proposal": (
                "Accept or reject the merge of "
                f"{prose.join_quoted(names[sorted(entry['clusters'])], MAX_NAMES)}."
            ),
            "mergeEvidence": [
                _describe_merge(row) for row in table[table["merged"] == entry["name"]].itertuples()
            ],
        }
        for entry in _describe_groups(analysis.merged, "union", analysis.merges.members)
        if len(entry["clusters"]) > 1
    ]


def describe_nodes(tree: TreeAnalysis, analysis: Analysis) -> list[Entry]:
    """Each parent comes before its children."""
    hierarchy = tree.hierarchy
    leaves = GroupExpression(analysis.store, hierarchy.leaf, analysis.evidence.features)
    genes = _list_genes(tabulate_node_markers(hierarchy, leaves, N_GENES))
    return [
        {
            "kind": "node",
            "name": row.Index,
            "parent": row.parent if pd.notna(row.parent) else None,
            "leaves": np.flatnonzero(is_inside).tolist(),
            "size": row.n_cells,
            "persistence": round(float(np.nan_to_num(row.persistence)), 2),
            "isInCut": row.in_cut,
            "verdict": row.verdict,
            "reason": _explain_verdict(row)
            if pd.notna(row.parent)
            else "The root holds all cells of the tree.",
            "genes": genes.get(row.Index, []),
        }
        for row, is_inside in zip(tree.nodes.itertuples(), tree.leaf_membership, strict=True)
    ]


def list_recommended(clusters: list[Entry], unions: list[Entry]) -> list[Entry]:
    """In the order of their first clusters."""
    merged = {code for union in unions for code in union["clusters"]}
    remaining = [entry for entry in clusters if entry["clusters"][0] not in merged]
    return sorted(remaining + unions, key=lambda entry: min(entry["clusters"]))
