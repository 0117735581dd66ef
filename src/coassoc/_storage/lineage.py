"""Recognise a labelling by its partition of the cells, whatever its column and its groups are named.

The checksum of a column is equal for the cells that had equal labels. So it keeps the partition, even after
the column was renamed, sliced or deleted.
"""

from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from .._adata import arrays, groups
from . import slots
from .checksums import LABELS, LIKE, OUTPUT, PARENT, RULE, hash_column
from .store import Store, StoredEnsemble

SAMPLE_CELLS = 2_000  # most comparisons fail on a sample already

type Kind = Literal["clustering", "merge", "partition", "cut", "options"]


class Relation(IntEnum):
    """Of a labelling to a recorded one. Closer relations are higher."""

    NONE = 0
    NAME = 1  # it has the name of that column, but was edited or replaced
    UNION = 2  # each of its groups is a union of the recorded ones
    SAME = 3


class Origin(NamedTuple):
    """A recorded labelling that a labelling derives from."""

    stored: StoredEnsemble
    kind: Kind
    name: str
    relation: Relation
    signature: str  # its name among the checksums


def compare_partitions(codes: np.ndarray, recorded: np.ndarray) -> Relation:
    """`recorded` has any value for each cell. Leaving cells unlabelled counts as deriving a labelling."""
    parts = pd.factorize(recorded)[0]
    is_labelled = codes >= 0
    group_of_part = np.full(parts.max() + 1, -1)
    group_of_part[parts[is_labelled]] = codes[is_labelled]
    is_explained = group_of_part[parts] == codes
    if is_explained.all() and len(np.unique(group_of_part)) == len(group_of_part):
        return Relation.SAME
    return Relation.UNION if is_explained[is_labelled].all() else Relation.NONE


def _relate_to_signature(
    stored: StoredEnsemble, name: str, signature: str, grouping: groups.Grouping
) -> Relation:
    for cells in (slice(None, None, 1 + len(grouping.codes) // SAMPLE_CELLS), slice(None)):
        if signature in stored.checksums:
            recorded = stored.checksums.get_entries(signature, cells)
        elif signature.endswith(LABELS) and name in stored.adata.obs.columns:  # format 2 signed no options
            recorded = hash_column(arrays.read_column(stored.adata, name, "groupby").iloc[cells])
        else:
            return Relation.NONE
        if not (relation := compare_partitions(grouping.codes[cells], recorded)):
            break
    return Relation.NONE if relation is Relation.UNION and len(grouping) == 1 else relation


def _list_recorded(stored: StoredEnsemble) -> Iterator[tuple[Kind, str, str]]:
    """The kind, name and signature of each labelling that the ensemble knows."""
    if LIKE in stored.checksums:
        yield "clustering", stored.protocol.like if stored.protocol else "", LIKE
    for name in stored.list_results("merges"):
        yield "merge", name, name
    partitions = stored.list_results("partitions")
    if stored.key + RULE in stored.checksums:  # it outlives the record
        partitions = list(dict.fromkeys([stored.key, *partitions]))
    for name in partitions:
        yield "partition", name, name + RULE
    if stored.is_tree:
        columns = slots.get_tree_columns(stored.key)
        for name in (columns["cut"], columns["coarse"], columns["leaf"], *stored.list_results("cuts")):
            yield "cut", name, name
    for name in stored.list_results("options"):
        yield "options", name, name + LABELS


def find_origins(store: Store, grouping: groups.Grouping) -> list[Origin]:
    """Closest first: the same partition, then the same column name, and then the default ensemble."""
    origins = []
    for stored in store.ensembles:
        for kind, name, signature in _list_recorded(stored):
            relation = _relate_to_signature(stored, name, signature, grouping)
            if relation or (name and name == grouping.name):
                origins.append(Origin(stored, kind, name, relation or Relation.NAME, signature))
    return sorted(
        origins, key=lambda origin: (origin.relation is not Relation.SAME, origin.name != grouping.name)
    )


def find_repeated_column(stored: StoredEnsemble) -> str:
    """The column of the clustering that the runs were made for, even if it has another name now."""
    adata = stored.adata
    if stored.protocol and stored.protocol.like in adata.obs.columns and not stored.is_tree:
        return stored.protocol.like
    recorded = stored.checksums.get_entries(LIKE)
    for name in adata.obs.columns if LIKE in stored.checksums else ():
        if isinstance(name, str) and isinstance(adata.obs[name].dtype, pd.CategoricalDtype):
            codes = arrays.read_column(adata, name, "groupby").cat.codes.to_numpy()
            if compare_partitions(codes, recorded) is Relation.SAME:
                return name
    return ""


def find_level(store: Store, codes: np.ndarray, excluded: Collection[str]) -> StoredEnsemble | None:
    """The last sub-clustering that the labelling derives from, and whose finer groups it still has."""
    candidates = [
        (relation, stored.record["level"]["depth"], stored.key)
        for stored in store.ensembles
        if stored.is_level and stored.key not in excluded
        if (relation := compare_partitions(codes, stored.checksums.get_entries(OUTPUT)))
        and not compare_partitions(codes, stored.checksums.get_entries(PARENT))
    ]
    return store.get_ensemble(max(candidates)[2]) if candidates else None
