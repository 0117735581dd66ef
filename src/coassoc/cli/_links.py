"""Validate links to other files, and inline their data in a copy so that no write reaches those files."""

import os
from collections.abc import Iterator
from pathlib import Path

import h5py

from .._base.errors import InputError

BLOCK_BYTES = 2**26


def check_links(path: Path, *, allow_external: bool) -> None:
    """Reject links that cannot be copied, or that would pull another file into the copy."""
    external_links = []
    if path.is_dir():
        external_links = list(_walk_directory(path, []))
    elif h5py.is_hdf5(path):
        with h5py.File(path, "r") as root:
            external_links = list(_walk_group(root, str(path), []))
    if external_links and not allow_external:
        raise InputError(
            f"{external_links[0]} links to data outside {path}. Pass --follow-links to copy that data "
            "into the output."
        )


def _walk_directory(directory: Path, ancestors: list[Path]) -> Iterator[str]:
    """Yield the symbolic links that leave the store."""
    ancestors = [*ancestors, directory.resolve()]
    if ancestors[-1] in ancestors[:-1]:
        raise InputError(f"The link {directory} forms a cycle. Remove it.")
    for entry in list(os.scandir(directory)):
        path = Path(entry.path)
        if entry.is_symlink() and not path.exists():
            raise InputError(f"{path} links to {path.readlink()}, which is missing. Fix or remove the link.")
        if entry.is_symlink() and not path.resolve().is_relative_to(ancestors[0]):
            yield str(path)
        if entry.is_dir():
            yield from _walk_directory(path, ancestors)


def _walk_group(group: h5py.Group, group_path: str, ancestors: list[h5py.Group]) -> Iterator[str]:
    """Yield the elements whose data are in other files."""
    if group in ancestors:
        raise InputError(f"The link {group_path} forms a cycle. Remove it.")
    for name in group:
        element = group.get(name)
        link = group.get(name, getlink=True)
        path = f"{group_path}/{name}"
        if element is None:
            target = f"{link.path} in {link.filename}" if isinstance(link, h5py.ExternalLink) else link.path
            raise InputError(f"{path} links to {target}, which is missing. Fix or remove the link.")
        if isinstance(link, h5py.ExternalLink) or _has_external_values(element):
            yield path
        if isinstance(element, h5py.Group):
            yield from _walk_group(element, path, [*ancestors, group])


def _has_external_values(element: h5py.HLObject) -> bool:
    return isinstance(element, h5py.Dataset) and bool(element.is_virtual or element.external)


def inline_external_data(source: h5py.Group, destination: h5py.Group, *, is_external: bool = False) -> None:
    """In `destination`, a copy of `source`, replace each link to another file with its data.

    `is_external` means that `source` is itself in another file, into which its soft links then point.
    """
    for name, element in source.items():
        link = source.get(name, getlink=True)
        is_soft_link = isinstance(link, h5py.SoftLink)
        if is_soft_link and not is_external:
            continue
        is_external_link = is_soft_link or isinstance(link, h5py.ExternalLink)
        if _has_external_values(element):
            del destination[name]
            _copy_values(element, destination, name)
        elif is_external_link:
            del destination[name]
            destination.copy(element, name)
        if isinstance(element, h5py.Group):
            inline_external_data(element, destination[name], is_external=is_external or is_external_link)


def _copy_values(dataset: h5py.Dataset, group: h5py.Group, name: str) -> None:
    """`Group.copy` would copy only the paths of the files that store the values."""
    copy = group.create_dataset(name, dataset.shape, dataset.dtype)
    copy.attrs.update(dataset.attrs)
    if not dataset.shape:
        copy[()] = dataset[()]
        return
    block_rows = 1 + BLOCK_BYTES * len(dataset) // max(1, dataset.nbytes)
    for start in range(0, len(dataset), block_rows):
        copy[start : start + block_rows] = dataset[start : start + block_rows]
