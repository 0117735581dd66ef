"""Copy the input to the format of the output, preserving the encoding of every element."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import zarr

from . import _links, _stores
from ._stores import Group


@contextmanager
def open_copy(source: Path, destination: Path) -> Iterator[Group]:
    """Yield the writable root group of a copy. The suffix of `destination` selects its format."""
    if destination.name.lower().endswith((".h5ad", ".h5mu")):
        root = _copy_to_hdf5(source, destination)
        yield root
        root.close()  # not after an error: HDF5 can crash as it closes a file that it failed to write
        return
    is_zipped = destination.suffix.lower() == ".zip"
    directory = destination.with_name("store") if is_zipped else destination
    yield _copy_to_zarr(source, directory)
    zarr.consolidate_metadata(directory)
    if is_zipped:
        with zipfile.ZipFile(destination, "w", strict_timestamps=False) as archive:
            for path in sorted(filter(Path.is_file, directory.rglob("*"))):
                archive.write(path, path.relative_to(directory))


def _copy_to_hdf5(source: Path, destination: Path) -> h5py.File:
    with _stores.open_store(source) as source_root:
        if _stores.is_hdf5(source) and not _stores.has_legacy_layout(source_root):
            shutil.copyfile(source, destination)
            root = h5py.File(destination, "r+")
            _links.inline_external_data(source_root, root)
        else:
            root = h5py.File(destination, "w")
            _convert_store(source, source_root, root)
    return root


def _copy_to_zarr(source: Path, directory: Path) -> zarr.Group:
    with _stores.open_store(source) as source_root:
        if _stores.is_hdf5(source) or _stores.has_legacy_layout(source_root):
            _convert_store(source, source_root, zarr.open_group(directory, mode="w"))
        elif source.is_dir():
            shutil.copytree(source, directory, copy_function=shutil.copyfile)  # follows symbolic links
            for path in (directory, *filter(Path.is_dir, directory.rglob("*"))):  # the input may be read-only
                path.chmod(path.stat().st_mode | 0o700)
        else:
            extraction_directory = directory.with_name("extracted")
            with zipfile.ZipFile(source) as archive:
                archive.extractall(extraction_directory)
            (extraction_directory / _stores.find_zip_root(source)).rename(directory)
    return zarr.open_group(directory, mode="r+", use_consolidated=False)


def _convert_store(source: Path, source_root: Group, root: Group) -> None:
    if _stores.has_legacy_layout(source_root):
        ad.io.write_elem(root, "/", _stores.read_anndata(source, source_root))
    else:
        _convert_group(source_root, root)


def _convert_group(source: Group, destination: Group) -> None:
    """Copy array by array, since anndata would choose new encodings for composite elements."""
    for name in source:
        element = source[name]
        if _stores.is_group(element):
            _convert_group(element, destination.create_group(name))
        elif element.attrs.get("encoding-type") == "numeric-scalar":
            ad.io.write_elem(destination, name, element[()])  # `read_elem` would discard the dtype
        else:
            # For a single array, `compat` only enables the encoding of accessors.
            ad.io.write_elem(destination, name, ad.io.read_elem(element), compat="0.14")
    destination.attrs.update({name: _convert_to_json(value) for name, value in source.attrs.items()})


def _convert_to_json(attribute: Any) -> Any:
    if isinstance(attribute, np.ndarray | np.generic):
        attribute = attribute.tolist()
    if isinstance(attribute, list):
        return [_convert_to_json(item) for item in attribute]
    return attribute.decode() if isinstance(attribute, bytes) else attribute
