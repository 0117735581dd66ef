"""What a call may replace: its own unmodified output, or what `key_added` names. Labels are never deleted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .._adata import arrays
from .._base.errors import InputError
from .._base.types import Sparse
from .._matrix import blocks
from . import record, slots
from .checksums import RULE, USER_NAMED, hash_column, hash_rows
from .store import StoredEnsemble
from .transaction import Transaction


def is_unmodified_result(stored: StoredEnsemble, name: str, details: tuple[str, ...] = ("",)) -> bool:
    if name not in stored.adata.obs.columns or name not in stored.checksums:
        return False
    hashes = hash_column(arrays.read_column(stored.adata, name, "key_added"))
    return any(stored.checksums.verify_checksum(name, hashes, detail) for detail in details)


def choose_column(
    stored: StoredEnsemble, default: str, key_added: str | None = None, details: tuple[str, ...] = ("",)
) -> str:
    """The column to write, if the call may write it."""
    if key_added is not None:
        return slots.check_column_name(stored.adata, key_added)
    if default in stored.adata.obs.columns and not is_unmodified_result(stored, default, details):
        raise InputError(
            f"`obs[{default!r}]` exists and is not an earlier result of this call, or was edited since. "
            "Rename it, or pass `key_added=`: another name keeps it, and for a single result the same name "
            "replaces it."
        )
    return default


def write_column(
    stored: StoredEnsemble, transaction: Transaction, name: str, values: Any, *, is_default_name: bool = True
) -> None:
    """The column's earlier history and scores end here, unless it keeps its values."""
    if name in stored.adata.obs.columns and not name.endswith(slots.SCORE_SUFFIXES):
        if not np.array_equal(
            hash_column(values), hash_column(arrays.read_column(stored.adata, name, "key_added"))
        ):
            _remove_scores(stored, transaction, name)
        stored.remove_result("merges", name)
        stored.remove_result("partitions", name)
        stored.remove_result("annotations", name)
        stored.checksums = stored.checksums.select_names([name + RULE], invert=True)
    transaction.set("obs", name, values)
    stored.sign_values(name, values, "" if is_default_name else USER_NAMED)


def _remove_scores(stored: StoredEnsemble, transaction: Transaction, groupby: str) -> None:
    default = slots.get_score_prefix(stored.key, groupby)
    prefixes = {stored.get_result(kind, groupby).get("prefix", default) for kind in ("contrast", "stability")}
    for name in (prefix + suffix for prefix in prefixes | {default} for suffix in slots.SCORE_SUFFIXES):
        if is_unmodified_result(stored, name) and name != slots.get_tree_columns(stored.key)["confidence"]:
            transaction.remove("obs", name)


def list_foreign_exports(stored: StoredEnsemble, kind: str) -> list[str]:
    """The slots of one kind of export that hold anything else than C and m of these runs."""
    obsp = stored.adata.obsp
    names = slots.get_pair_keys(stored.key)[kind]
    present = {name: arrays.load_array(obsp[name]) for name in names if name in obsp}
    if not present or not all(map(sparse.issparse, present.values())):
        return list(present)
    if kind == "all":
        expected = blocks.compute_all_pairs(stored.ensemble)
    else:
        expected = blocks.compute_on_edges(stored.ensemble, present.get(names[1], present.get(names[0])))
    pairs = zip(names, expected, strict=True)
    return [name for name, matrix in pairs if name in present and not _is_equal(present[name], matrix)]


def _is_equal(matrix: Sparse, other: Sparse) -> bool:
    first = matrix.tocsr().sorted_indices()
    second = other.sorted_indices()
    parts = ("indptr", "indices", "data")
    return all(np.array_equal(getattr(first, part), getattr(second, part), equal_nan=True) for part in parts)


def has_unmodified_ladder(stored: StoredEnsemble) -> bool:
    name = slots.get_ladder_key(stored.key)
    if name not in stored.checksums or name not in stored.adata.obsm:
        return False
    labels = arrays.load_array(stored.adata.obsm[name])
    is_matrix = not sparse.issparse(labels) and labels.ndim == 2 and labels.dtype.kind in "if"
    return is_matrix and stored.checksums.verify_checksum(name, hash_rows(labels, missing=-1))


def _has_unmodified_runs(stored: StoredEnsemble) -> bool:
    name = slots.get_runs_key(stored.key)
    labels = arrays.load_array(stored.adata.obsm[name])
    if sparse.issparse(labels) or labels.ndim != 2 or labels.dtype.kind not in "if":
        return False
    is_unmodified = stored.checksums.match_cells(name, hash_rows(labels, missing=-1))
    if is_unmodified.all():
        return name in stored.checksums
    if not is_unmodified_result(stored, slots.get_fingerprint_column(stored.key)):
        return False
    # An inner join truncates all objects to the fewest runs. Only those that had no more can be checked.
    fingerprints = arrays.read_column(stored.adata, slots.get_fingerprint_column(stored.key), "key").astype(
        str
    )
    is_complete = np.asarray(fingerprints.str.endswith(f"-{labels.shape[1]}"))
    return bool(is_complete.any() and is_unmodified[is_complete].all())


def check_runs_replaceable(stored: StoredEnsemble, transaction: Transaction, imported: Any = None) -> None:
    """Call it before the work. A matrix that is being `imported` from its own slot is always replaceable."""
    key = slots.check_key(stored.key)
    stored.check_checksums_slot()
    entry = transaction.edit_mapping(slots.UNS).get(record.quote_name(key), {})
    has_runs = slots.get_runs_key(key) in stored.checksums
    if not (isinstance(entry, Mapping) and (not entry or "format_version" in entry or has_runs)):
        raise InputError(f"`uns['coassoc'][{key!r}]` is your own. Rename it, or pass another `key_added=`.")
    advice = "is your own, or was edited. Rename or delete it, or pass another `key_added=`."
    labels = stored.adata.obsm.get(slots.get_runs_key(key))
    if labels is not None and labels is not imported and not _has_unmodified_runs(stored):
        raise InputError(f"`obsm[{slots.get_runs_key(key)!r}]` {advice}")
    fingerprint = slots.get_fingerprint_column(key)
    if fingerprint in stored.adata.obs.columns and not is_unmodified_result(stored, fingerprint):
        raise InputError(f"`obs[{fingerprint!r}]` {advice}")
