"""Checksums that travel with the cells, and prove that a value is still the one that coassoc wrote.

Each cell has a row of entries in `obsm`. An entry is a tag for the name of a slot, followed by a
checksum of the cell's value there. An entry counts wherever it stands in its row, so the proof
survives slicing, renaming and concatenation. Entries have 52 bits, because an outer join turns
them into float64.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._adata import arrays
from .._base.workers import split_range
from . import slots

CHECKSUM_BITS = 32
N_TAGS = 2**20 - 1
BLANK = np.uint64(0)
"""The checksum of a missing value."""
# These names are signed like columns. No column can have them.
LIKE = "/like"  # the labels that the runs were made for
EMBEDDING = "/embedding"  # the embedding that they read
LADDER = "/ladder"  # marks runs that are the microclusters of a tree, and mean nothing without its record
RULE = "/rule"  # after a name: the labels of a consensus partition
LABELS = "/labels"  # after a name: the labels for which options were given
PARENT = "/parent"  # the labels that a sub-clustering started from
OUTPUT = "/output"  # the labels that it wrote
USER_NAMED = "kept"  # the detail of a column that the user named, which only that name replaces


def hash_column(values: Any) -> np.ndarray:
    """Equal for equal values, whatever the order or storage type of the categories."""
    series = pd.Series(values)
    if series.dtype.kind in "fiu":  # mudata reads whole numbers as integers, and others as nullable floats
        return np.where(series.isna(), BLANK, ~series.to_numpy(np.float64, na_value=np.nan).view(np.uint64))
    labels = series.astype("category").cat
    hashes = pd.util.hash_array(labels.categories.astype(str).to_numpy(object))
    return np.asarray(np.append(hashes, BLANK)[labels.codes])


def hash_rows(matrix: np.ndarray, missing: float = 0) -> np.ndarray:
    """A checksum for each row. Columns of NaN or `missing`, which a concatenation may add, do not count."""
    weights = pd.util.hash_array(np.arange(1, matrix.shape[1] + 1)) | np.uint64(1)
    checksums = np.empty(len(matrix), np.uint64)
    for start, stop in split_range(len(matrix), 2**12):
        values = np.subtract(matrix[start:stop], missing, dtype=np.float32, order="C")
        values[np.isnan(values)] = 0
        checksums[start:stop] = values.view(np.uint32) @ weights
    return checksums


def _compute_salt(text: str) -> int:
    return int(arrays.compute_digest(text), 16)


def _compute_tag(name: str) -> int:
    return 1 + _compute_salt(name) % N_TAGS


def _compute_entries(name: str, hashes: np.ndarray, detail: str) -> np.ndarray:
    mixed = pd.util.hash_array(hashes ^ np.uint64(_compute_salt(name + detail)))
    return np.asarray((mixed % 2**CHECKSUM_BITS).astype(np.int64) + (_compute_tag(name) << CHECKSUM_BITS))


class Checksums:
    def __init__(self, entries: np.ndarray) -> None:
        self.entries = entries

    @classmethod
    def create_empty(cls, n_cells: int) -> Checksums:
        return cls(np.zeros((n_cells, 0), np.int64))

    @cached_property
    def _tags(self) -> set[int]:
        return set(pd.unique(self.entries.ravel() >> CHECKSUM_BITS).tolist())

    def __contains__(self, name: str) -> bool:
        """Whether coassoc wrote to the slot, whatever became of it since."""
        return _compute_tag(name) in self._tags

    def get_entries(self, name: str, cells: slice = slice(None)) -> np.ndarray:
        """Equal for the cells that had equal values; 0 for those without an entry."""
        entries = self.entries[cells]
        return np.asarray(
            np.where(entries >> CHECKSUM_BITS == _compute_tag(name), entries, 0).max(axis=1, initial=0)
        )

    def match_cells(self, name: str, hashes: np.ndarray, detail: str = "") -> np.ndarray:
        """The cells whose value is unmodified. One that was added later, with no value, counts too."""
        is_unmodified = (self.entries == _compute_entries(name, hashes, detail)[:, None]).any(axis=1)
        if not is_unmodified.all():
            is_unmodified |= (hashes == BLANK) & (self.get_entries(name) == 0)
        return np.asarray(is_unmodified)

    def verify_checksum(self, name: str, hashes: np.ndarray, detail: str = "") -> bool:
        return name in self and bool(self.match_cells(name, hashes, detail).all())

    def select_names(self, names: Iterable[str], *, invert: bool = False) -> Checksums:
        is_selected = np.isin(self.entries >> CHECKSUM_BITS, list(map(_compute_tag, names)), invert=invert)
        entries = np.where(is_selected, self.entries, 0)
        return Checksums(entries[:, entries.any(axis=0)])

    def with_checksum(self, name: str, hashes: np.ndarray, detail: str = "") -> Checksums:
        """With these values for the slot. They verify only for a caller who gives the same `detail`."""
        others = self.select_names([name], invert=True) if name in self else self
        return Checksums(np.column_stack([others.entries, _compute_entries(name, hashes, detail)]))

    def with_runs(self, key: str, labels: np.ndarray, fingerprints: Any) -> Checksums:
        with_labels = self.with_checksum(slots.get_runs_key(key), hash_rows(labels, missing=-1))
        return with_labels.with_checksum(slots.get_fingerprint_column(key), hash_column(fingerprints))
