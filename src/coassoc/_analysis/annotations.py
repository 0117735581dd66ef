"""Describe the data for a file of annotations, and turn such a file into a label for each cell."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._adata import groups
from .._base import checks, prose
from .._base.errors import InputError
from .._storage import annotation_file, probes, slots
from .._storage.annotation_file import AnnotationFile, Labelling, Member
from .._storage.lineage import Relation, compare_partitions
from .._storage.store import Store, StoredEnsemble
from .analysis import Analysis

MAX_LISTED = 50  # names in a sentence of the methods
WAY_OUT = "Apply them to the object that the report was written from, or write a new report."


def create_header(analysis: Analysis, tree_key: str) -> dict[str, Any]:
    """The entries of a file that identify its data. `tree_key` is empty without a tree."""
    hashes = analysis.store.sampler.name_hashes

    def describe_labelling(grouping: groups.Grouping) -> dict[str, Any]:
        values = probes.create_probes(hashes, grouping.codes)
        return {"column": grouping.name, "probes": dict(zip(grouping.names.astype(str), values, strict=True))}

    leaves = (
        groups.read_grouping(analysis.adata, slots.get_tree_columns(tree_key)["leaf"]) if tree_key else None
    )
    data = {
        "key": analysis.stored.key,
        "ensemble": analysis.stored.fingerprint,
        "clusters": describe_labelling(analysis.grouping),
        "leaves": describe_labelling(leaves) if leaves else None,
    }
    return {"format": annotation_file.FORMAT, "version": annotation_file.VERSION, "data": data}


def _create_mismatch_error(cause: str) -> InputError:
    return InputError(f"The annotations are for other data: {cause}. {WAY_OUT}")


def _read_labelling(store: Store, labelling: Labelling, *, has_same_runs: bool) -> groups.Grouping:
    """Refuse it unless each label names cells that it named in the report."""
    adata, column = store.adata, labelling.column
    if column not in adata.obs.columns:
        raise _create_mismatch_error(f"`obs` has no column {column!r}")
    grouping = groups.read_grouping(adata, column, "annotations")
    names = grouping.names.astype(str)
    if unknown := [name for name in names if name not in labelling.probes]:
        raise _create_mismatch_error(
            f"the report had no group {checks.format_values(unknown)} in `obs[{column!r}]`"
        )
    try:
        results = probes.check_probes(
            store.sampler.name_hashes, grouping.codes, [labelling.probes[name] for name in names]
        )
    except ValueError:
        raise annotation_file.create_damage_error(f'the "probes" of {column!r} are not hexadecimal') from None
    if changed := [name for name, matches in zip(names, results, strict=True) if not matches.all()]:
        raise _create_mismatch_error(
            f"in `obs[{column!r}]`, {checks.format_values(changed)} hold other cells than in the report"
        )
    # Running numbers are the names of any data set's cells, so they prove nothing.
    are_numbered = adata.obs_names[:1000].str.replace(r"\d", "", regex=True).nunique() == 1
    if not has_same_runs and (are_numbered or not any(map(len, results))):
        raise _create_mismatch_error(
            "the runs are not those of the report, and the cells' names do not identify them"
        )
    return grouping


def _describe_member(member: Member) -> str:
    if member.leaves is None:
        return f'"{member.cluster}"'
    leaves = ", ".join(leaf or "none" for leaf in member.leaves)
    return f'"{member.cluster}" within the tree\'s leaves {leaves}'


def _assign_cells(
    file: AnnotationFile, clusters: groups.Grouping, leaves: groups.Grouping | None
) -> np.ndarray:
    """Each cell's position in `file.groups`; -1 for a cell without a cluster."""
    cluster_names = pd.Index(list(file.clusters.probes))
    leaf_names = pd.Index([*(file.leaves.probes if file.leaves else ()), ""]).unique()
    owner = np.full((len(cluster_names), len(leaf_names)), -1)
    for position, group in enumerate(file.groups):
        for member in group.members:
            columns = leaf_names.get_indexer(leaf_names if member.leaves is None else member.leaves)
            if member.cluster not in cluster_names or (columns < 0).any():
                raise annotation_file.create_damage_error(
                    f"the report had no cluster {_describe_member(member)}"
                )
            row = owner[cluster_names.get_loc(member.cluster)]
            if (row[columns] >= 0).any():
                raise annotation_file.create_damage_error(
                    f"the cluster {_describe_member(member)} is in two groups"
                )
            row[columns] = position
    leaf = leaf_names.get_indexer([*leaves.names.astype(str), ""])[leaves.codes] if leaves else -1
    positions = owner[cluster_names.get_indexer(clusters.names.astype(str))[clusters.codes], leaf]
    if len(missing := np.unique(clusters.codes[(clusters.codes >= 0) & (positions < 0)])):
        raise annotation_file.create_damage_error(
            f"no group holds all cells of {checks.format_values(clusters.names[missing])}"
        )
    return np.where(clusters.codes >= 0, positions, -1)


def label_cells(store: Store, file: AnnotationFile) -> tuple[StoredEnsemble, np.ndarray]:
    """The ensemble whose record gets the annotations, and each cell's position in `file.groups`."""
    if file.key not in store.keys:
        raise _create_mismatch_error(f"there is no ensemble {file.key!r}")
    stored = store.open_ensemble(file.key)
    has_same_runs = stored.fingerprint == file.fingerprint
    clusters = _read_labelling(store, file.clusters, has_same_runs=has_same_runs)
    # The tree is needed only if a cluster was split.
    is_split = any(member.leaves is not None for group in file.groups for member in group.members)
    leaves = (
        _read_labelling(store, file.leaves, has_same_runs=has_same_runs) if is_split and file.leaves else None
    )
    return stored, _assign_cells(file, clusters, leaves)


def build_entry(file: AnnotationFile, positions: np.ndarray) -> dict[str, Any]:
    """For the record."""
    table = pd.DataFrame(
        {
            "name": [group.name for group in file.groups],
            "note": [group.note for group in file.groups],
            "remove": [group.is_removed for group in file.groups],
            "n_cells": np.bincount(positions + 1, minlength=len(file.groups) + 1)[1:],
            "members": [" and ".join(map(_describe_member, group.members)) for group in file.groups],
        }
    )
    rows = [(action, "; ".join(before), "; ".join(after)) for action, before, after in file.history]
    history = pd.DataFrame(rows, columns=["action", "groups", "result"], dtype=str)
    return {
        "groupby": file.clusters.column,
        "groups": table.rename(index=str),
        "history": history.set_axis(history.index.astype(str)),
        "file": file.text,
    }


def _describe_entry(name: str, entry: dict[str, Any]) -> Iterator[str]:
    table, actions = entry["groups"], entry["history"]["action"].value_counts()
    yield (
        f'The groups of "{name}" were decided by an analyst in coassoc\'s report, starting from the '
        f'clusters of "{entry["groupby"]}" with the recommended merges.'
    )
    kinds = {
        "accepted {} of the recommended merges": actions.get("accept", 0),
        "rejected {} of the recommended merges": actions.get("reject", 0),
        "merged further groups in {} of the steps": actions.get("merge", 0),
        "split groups along the consensus tree in {} of the steps": actions.get("split", 0)
        + actions.get("take", 0),
    }
    if counts := [kind.format(count) for kind, count in kinds.items() if count]:
        yield f"The analyst {', '.join(counts)}."
    changed = table[table["members"] != '"' + table["name"] + '"']
    if parts := [f'"{row.name}" from {row.members}' for row in changed.itertuples()]:
        yield f"The groups were formed from the clusters as follows: {'; '.join(parts)}."
    if len(removed := table[table["remove"]]):
        names = prose.join_quoted(removed["name"].unique(), MAX_LISTED)
        yield f"The {removed['n_cells'].sum():,} cells of {names} were marked for removal."


def describe_decisions(analysis: Analysis) -> Iterator[str]:
    """Sentences for the methods, if the labelling came from a file of annotations."""
    for stored in analysis.store.ensembles:
        for name in stored.list_results("annotations"):
            is_same = (
                name in stored.checksums
                and compare_partitions(analysis.grouping.codes, stored.checksums.get_entries(name))
                is Relation.SAME
            )
            entry = stored.get_result("annotations", name)
            if is_same and (analysis.grouping.name == name or analysis.grouping.name != entry["groupby"]):
                yield from _describe_entry(name, entry)
                return
