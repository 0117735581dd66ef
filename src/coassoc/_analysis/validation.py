"""Validate the boundaries of a labelling, store the results, and find them again.

A result belongs to two sets of cells. So it holds for any labelling that has those two groups, under any
names, and for none once a cell has left or joined either.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._base.workers import serial_blas
from .._genes import held_out
from .validation_inputs import read_validation_input

if TYPE_CHECKING:
    from .analysis import Analysis

COLUMNS = ["held_out_auc", "held_out_auc_low", "held_out_auc_high", "n_splits", "is_validated"]


def _hash_groups(analysis: Analysis) -> np.ndarray:
    """A digest of the names of each group's cells."""
    digests = np.zeros(len(analysis.grouping) + 1, np.uint64)
    np.add.at(digests, analysis.grouping.codes, analysis.store.sampler.name_hashes)
    return digests[:-1].view(np.int64)


def _get_pairs(table: pd.DataFrame, names: pd.Index, ends: tuple[str, str]) -> np.ndarray:
    return np.column_stack([names.astype(str).get_indexer(table[end].astype(str)) for end in ends])


def _list_pairs(analysis: Analysis) -> list[held_out.Pair]:
    """The boundaries before and after the recommended merges, and the pairs that those join."""
    ends, names = ("first", "second"), analysis.grouping.names
    codes = [
        *_get_pairs(analysis.stability.boundaries, names, ends).tolist(),
        *_get_pairs(analysis.merges.table, names, ("group", "partner")).tolist(),
    ]
    pairs = [[(code,) for code in pair] for pair in codes]
    if len(analysis.merges.table):
        merged, members = analysis.merged, analysis.merges.members
        unions = _get_pairs(merged.stability.boundaries, merged.grouping.names, ends)
        pairs += [[tuple(sorted(members[code])) for code in pair] for pair in unions]
    return sorted({tuple(sorted(pair)) for pair in pairs})


def validate_boundaries(
    analysis: Analysis, n_splits: int, seed: int, layer: str | None, use_raw: bool | None
) -> dict[str, Any]:
    """Store the entry in the record, and return it."""
    with serial_blas:
        data, description = read_validation_input(analysis, layer, use_raw)
    names = analysis.grouping.names
    pairs = _list_pairs(analysis)
    table = held_out.validate_pairs(data, pairs, n_splits, seed, analysis.store.workers)
    digests = _hash_groups(analysis)
    for side, end in enumerate(("first", "second")):
        table[f"{end}_digest"] = np.array([digests[list(pair[side])].sum() for pair in pairs], np.int64)
    earlier = analysis.stored.record.get("validation", {}).values()
    entry = description | {
        "n_splits": n_splits,
        "rng": seed,
        "resolution": held_out.choose_resolution(len(names), len(data.codes)),
        "order": 1 + max((other["order"] for other in earlier), default=0),
        "table": table.rename(index=str),
    }
    analysis.stored.set_result("validation", analysis.grouping.name, entry)
    return entry


class Validation:
    """The stored results that hold for the groups of an analysis. False if there are none."""

    def __init__(self, analysis: Analysis) -> None:
        self.names = analysis.grouping.names
        self.entry: dict[str, Any] = {}  # the latest one that has a result
        self._results: dict[frozenset[int], tuple[Any, ...]] = {}
        entries = sorted(
            analysis.stored.record.get("validation", {}).values(), key=lambda entry: entry["order"]
        )
        digests = pd.Index(_hash_groups(analysis) if entries else [])
        for entry in entries if digests.is_unique else ():
            table = entry["table"]
            first, second = (digests.get_indexer(table[f"{end}_digest"]) for end in ("first", "second"))
            for *pair, row in zip(first, second, table[COLUMNS].itertuples(index=False), strict=True):
                if min(pair) >= 0:
                    self._results[frozenset(pair)] = row
                    self.entry = entry

    def __bool__(self) -> bool:
        return bool(self._results)

    def extend_pairs(self, table: pd.DataFrame, ends: tuple[str, str] = ("first", "second")) -> pd.DataFrame:
        """Add the results to a table of pairs of groups."""
        if not self:
            return table
        untested = (np.nan, np.nan, np.nan, 0, False)
        rows = [self._results.get(frozenset(pair), untested) for pair in _get_pairs(table, self.names, ends)]
        return table.join(
            pd.DataFrame(rows, table.index, COLUMNS).astype(self.entry["table"][COLUMNS].dtypes)
        )

    def extend_groups(self, table: pd.DataFrame, boundaries: pd.DataFrame) -> pd.DataFrame:
        """Add each group's lowest AUC, and whether all its `boundaries` are validated."""
        if not self:
            return table
        sides = pd.concat(
            [boundaries.assign(code=boundaries[end].cat.codes) for end in ("first", "second")]
        ).groupby("code")
        codes = range(len(table))
        return table.assign(
            held_out_auc=sides["held_out_auc"].min().reindex(codes).to_numpy(),
            is_validated=sides["is_validated"].all().reindex(codes, fill_value=False).to_numpy(),
        )
