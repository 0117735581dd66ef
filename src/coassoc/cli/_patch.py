"""Compute the changes that a job made to an AnnData, and apply them to a store."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import anndata as ad
import pandas as pd
from anndata import AnnData, WriteCompat
from anndata.acc import A

from .._base.errors import InputError
from ._stores import Group

MODIFIABLE_SLOTS = ("obs", "obsm", "obsp", "uns")
# The encodings of `compat="0.14"`, which name children by position and store the keys separately.
INDEXED_ENCODINGS = (("dict", "0.2.0"), ("dataframe", "0.3.0"))

type EntriesBySlot = dict[str, dict[str, Any]]


class Patch(NamedTuple):
    obs_names: pd.Index
    written: EntriesBySlot
    removed: dict[str, list[str]]


def take_snapshot(adata: AnnData) -> EntriesBySlot:
    """Arrays are not copied, because tools replace them and never modify them in place."""
    return {slot: _copy_entries(getattr(adata, slot)) for slot in MODIFIABLE_SLOTS}


def _copy_entries(container: Any) -> dict[str, Any]:
    if isinstance(container, pd.DataFrame):
        return dict(container.items())  # pandas copies on write
    return {
        name: _copy_entries(value) if isinstance(value, Mapping) else value
        for name, value in container.items()
    }


def _is_equal(old: Any, new: Any) -> bool:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return old.keys() == new.keys() and all(_is_equal(old[name], new[name]) for name in old)
    if isinstance(old, pd.Series) and isinstance(old.dtype, pd.CategoricalDtype):
        # `equals` ignores the order of the categories.
        return bool(old.equals(new) and old.cat.categories.equals(new.cat.categories))
    if isinstance(old, pd.Series | pd.DataFrame):
        return bool(old.equals(new))
    return old is new


def compute_patch(snapshot: EntriesBySlot, adata: AnnData) -> Patch:
    written, removed = {}, {}
    for slot, old in snapshot.items():
        new = dict(getattr(adata, slot).items())
        written[slot] = {
            name: new[name] for name in new if not (name in old and _is_equal(old[name], new[name]))
        }
        removed[slot] = [name for name in old if name not in new]
    index_name = adata.obs_names.name or "_index"
    if index_name in written["obs"]:
        raise InputError(f"The index of `obs` is stored as {index_name!r}, so no column can have that name.")
    return Patch(adata.obs_names, written, removed)


def apply_patch(root: Group, patch: Patch) -> None:
    adata = AnnData(**patch.written | {"obs": pd.DataFrame(patch.written["obs"], patch.obs_names)})
    if _get_encoding(root, "obs") == ("dataframe", "0.1.0"):
        # Early h5mu files have this encoding, in which `update` would write unreadable categoricals.
        _rewrite_slot(root, "obs", [])
    for slot in MODIFIABLE_SLOTS:
        if patch.removed[slot]:
            _remove_entries(root, slot, patch.removed[slot])
        accessors = [getattr(A, slot)[name] for name in patch.written[slot]]
        # The validation would reject the root of a MuData, and `adata` has no variables.
        ad.io.update(root, adata, accessors, compat=_get_compat(root, slot), validate_toplevel=False)


def _get_encoding(root: Group, slot: str) -> tuple[str | None, str | None]:
    attributes = root[slot].attrs if slot in root else {}
    return attributes.get("encoding-type"), attributes.get("encoding-version")


def _get_compat(root: Group, slot: str) -> WriteCompat:
    return WriteCompat("0.14") if _get_encoding(root, slot) in INDEXED_ENCODINGS else WriteCompat.DEFAULT


def _remove_entries(root: Group, slot: str, names: list[str]) -> None:
    """`anndata.io.update` cannot remove entries."""
    if _get_encoding(root, slot) in INDEXED_ENCODINGS:
        _rewrite_slot(root, slot, names)  # the positions of the remaining children change
        return
    for name in names:
        if f"{slot}/{name}" in root:  # anndata moves the graphs of old files from uns to obsp on read
            del root[slot][name]
    if slot == "obs":
        attributes = root[slot].attrs
        attributes["column-order"] = [name for name in attributes["column-order"] if name not in names]


def _rewrite_slot(root: Group, slot: str, removed_names: list[str]) -> None:
    container = ad.io.read_elem(root[slot])
    for name in removed_names:
        del container[name]
    ad.io.write_elem(root, slot, container, compat=_get_compat(root, slot))
