"""Read the input of a command without loading `X`. The output is a patched copy of the file."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anndata as ad
from anndata import AnnData

from .._base.errors import CoassocError, InputError
from . import _links, _patch, _stores
from ._stores import Group


class DataFile:
    def __init__(self, path: Path, adata: AnnData, *, is_mudata: bool) -> None:
        self.path = path
        self.adata = adata
        self.is_mudata = is_mudata
        self._snapshot = _patch.take_snapshot(adata)

    def check_output_format(self, output: Path) -> None:
        """mudata identifies an h5mu file by its header, which only a bytewise copy preserves."""
        is_h5mu = self.is_mudata and _stores.is_hdf5(self.path)
        suffix = output.suffix.lower()
        if (suffix == ".h5mu") != is_h5mu:
            raise InputError("The output is an .h5mu if, and only if, the input is one. Name another path.")
        if self.is_mudata and suffix == ".h5ad":
            raise InputError(f"{self.path} is a MuData store, so the output must end in .zarr or .zarr.zip.")

    def compute_patch(self) -> _patch.Patch:
        return _patch.compute_patch(self._snapshot, self.adata)


def _open_matrix(element: Any) -> Any:
    if element is None or element.attrs.get("encoding-type") == "null":
        return None
    return ad.io.sparse_dataset(element) if _stores.is_group(element) else element


def _open_entries(group: Group) -> dict[str, Any]:
    """The unread children of a mapping by key. With `compat="0.14"`, the keys are not the child names."""

    def read_only_keys(read: Any, _name: str, element: Any, iospec: Any) -> Any:
        return read(element) if element is group else element

    return ad.experimental.read_dispatched(group, read_only_keys)


def _read_slots(group: Group, slots: tuple[str, ...]) -> dict[str, Any]:
    return {slot: ad.io.read_elem(group[slot]) for slot in slots if slot in group}


def _open_anndata(group: Group) -> AnnData:
    slots = _read_slots(group, ("var", *_patch.MODIFIABLE_SLOTS))
    if "layers" in group:
        slots["layers"] = {
            name: _open_matrix(layer) for name, layer in _open_entries(group["layers"]).items()
        }
    if _stores.is_group(raw := group.get("raw")) and "X" in raw:
        slots["raw"] = {"X": _open_matrix(raw["X"]), "var": ad.io.read_elem(raw["var"])}
    return AnnData(_open_matrix(group.get("X")), **slots)


def _convert_float_labels(mdata: AnnData) -> None:
    """mudata reads whole numbers as integers, so that a group is named "1" rather than "1.0"."""
    for name, column in mdata.obs.select_dtypes("floating").items():
        converted = column.convert_dtypes()
        if converted.dtype.kind == "i":
            mdata.obs[name] = converted


def _open_mudata(path: Path, root: Group) -> AnnData:
    """The API treats any object with `mod` as a MuData, so mudata need not be installed."""
    groups = _open_entries(root["mod"])
    order = root["mod"].attrs.get("mod-order", list(groups))
    if not set(order) <= groups.keys():  # mudata also ignores an order that names a deleted modality
        order = list(groups)
    mdata = AnnData(**_read_slots(root, _patch.MODIFIABLE_SLOTS))
    _convert_float_labels(mdata)
    mdata.mod = {name: _open_anndata(groups[name]) for name in order}
    modality_cells = {name for modality in mdata.mod.values() for name in modality.obs_names}
    if mdata.mod and modality_cells != set(mdata.obs_names):
        # mudata would add or drop rows on read, so the results would not match the cells.
        raise InputError(
            f"The `obs_names` of {path} differ from those of its modalities. "
            "Call `mdata.update()` and save it again."
        )
    return mdata


def _open_data(path: Path, root: Group) -> AnnData:
    if "obs" not in root:
        raise InputError(f"{path} contains no AnnData or MuData. Save one with its `write` method.")
    if _stores.is_mudata(root):
        return _open_mudata(path, root)
    if _stores.has_legacy_layout(root):
        return _stores.read_anndata(path, root)
    return _open_anndata(root)


@contextmanager
def open_data_file(path: Path, *, follow_links: bool = True) -> Iterator[DataFile]:
    with ExitStack() as stack:
        try:
            root = stack.enter_context(_stores.open_store(path))
            _links.check_links(path, allow_external=follow_links)
            with warnings.catch_warnings():
                # A user of the command cannot act on warnings about legacy layouts or future defaults.
                warnings.simplefilter("ignore", FutureWarning)
                warnings.simplefilter("ignore", ad.OldFormatWarning)
                adata = _open_data(path, root)
        except CoassocError, MemoryError, PermissionError:
            raise
        except Exception as error:
            raise InputError(
                f"{path} cannot be read with anndata {version('anndata')} and zarr {version('zarr')}. "
                "If newer versions wrote it, upgrade these. Otherwise it is corrupt: save it again. "
                f"({type(error).__name__}: {error})"
            ) from error
        yield DataFile(path, adata, is_mudata=_stores.is_mudata(root))
