"""Open the storage formats of AnnData and MuData: an HDF5 file, a zarr directory or a zipped zarr."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import anndata as ad
import h5py
import zarr
from anndata import AnnData
from zarr.storage import ZipStore

from .._base import files
from .._base.errors import InputError

type Group = h5py.Group | zarr.Group


def is_hdf5(path: Path) -> bool:
    return path.is_file() and h5py.is_hdf5(path)


def find_zip_root(path: Path) -> str:
    """The store's path in the archive: empty, or the directory that `zip -r` includes."""
    with zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(name) for name in archive.namelist()]
    group_paths = [member.parent.parts for member in members if member.name in ("zarr.json", ".zgroup")]
    if not group_paths:
        raise InputError(f"{path} is a zip file without a zarr store. Extract it, and pass the data file.")
    root_parts = min(group_paths, key=len)
    return "/".join(root_parts)


@contextmanager
def open_store(path: Path) -> Iterator[Group]:
    """Yield the read-only root group."""
    if is_hdf5(path):
        with h5py.File(path, "r") as root:
            yield root
    elif files.is_zarr(path):
        yield zarr.open_group(path, mode="r", use_consolidated=False)
    elif path.is_file() and zipfile.is_zipfile(path):
        with ZipStore(path, mode="r") as store:
            yield zarr.open_group(store, path=find_zip_root(path), mode="r", use_consolidated=False)
    else:
        raise InputError(
            f"{path} is neither an h5ad file nor a zarr store. Save the data with `adata.write`."
        )


def is_group(element: Any) -> bool:
    return isinstance(element, h5py.Group | zarr.Group)


def is_mudata(root: Group) -> bool:
    """mudata's own readers also ignore `encoding-type`, whose value differs between its versions."""
    return "mod" in root


def has_legacy_layout(root: Group) -> bool:
    """An AnnData written before anndata 0.8 has no encoding metadata."""
    return not is_mudata(root) and root.attrs.get("encoding-type") != "anndata"


def read_anndata(path: Path, root: Group) -> AnnData:
    """Load all elements, including `X`."""
    return ad.read_h5ad(path) if is_hdf5(path) else ad.read_zarr(root)
