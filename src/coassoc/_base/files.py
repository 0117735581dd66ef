"""Atomic writes of files and zarr stores."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def require_writable(path: Path, *, overwrite: bool) -> None:
    if path.exists() and not (path.is_file() or (path.suffix.lower() == ".zarr" and is_zarr(path))):
        raise FileExistsError(f"{path} is a directory or device, which is never replaced. Name another path.")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} exists. Name another path, or pass `overwrite=True`.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise PermissionError(
            f"The directory {path.parent.absolute()} is missing or not writable. Name another path."
        )


def _copy_permissions(old: Path, new: Path) -> None:
    if hasattr(os, "chown"):
        status = old.stat()
        with suppress(PermissionError):  # changing the group requires membership
            os.chown(new, -1, status.st_gid)
        with suppress(PermissionError):  # changing the owner requires root
            os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)


def _preserve_permissions(old: Path, new: Path) -> None:
    """In a zarr store, a new entry inherits from the root directory or the root metadata file."""
    if old.is_dir() != new.is_dir():
        # File and directory modes are not interchangeable, so only owner-only access is preserved.
        if not old.stat().st_mode & 0o077:
            new.chmod(new.stat().st_mode & 0o700)
        return
    if new.is_dir():
        metadata = old / "zarr.json" if (old / "zarr.json").is_file() else old / ".zgroup"
        for entry in list(new.rglob("*")):
            template = old / entry.relative_to(new)
            if not template.exists() or template.is_dir() != entry.is_dir():
                template = old if entry.is_dir() else metadata
            _copy_permissions(template, entry)
    _copy_permissions(old, new)


def _restrict_permissions(source: Path, copy: Path) -> None:
    """Limit read access to `copy` to that of `source`. For a store, the root directory's mode applies."""
    status = source.stat()
    # Reading from a directory requires both the r and x bits.
    allowed = status.st_mode & (status.st_mode << 2) if source.is_dir() else status.st_mode
    if copy.stat().st_gid != status.st_gid and not allowed & stat.S_IROTH:
        with suppress(PermissionError):  # changing the group requires membership
            os.chown(copy, -1, status.st_gid)
    has_same_group = copy.stat().st_gid == status.st_gid
    mask = stat.S_IRWXU | stat.S_ISGID
    mask |= stat.S_IRWXG if allowed & (stat.S_IRGRP if has_same_group else stat.S_IROTH) else 0
    mask |= stat.S_IRWXO if allowed & stat.S_IROTH else 0
    copy.chmod(copy.stat().st_mode & mask)


@contextmanager
def write_atomically(path: Path, *, overwrite: bool, source: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, renamed to `path` on success. `source` limits its read permissions."""
    require_writable(path, overwrite=overwrite)
    with TemporaryDirectory(prefix=".coassoc-", dir=path.parent) as directory:
        temporary_path = Path(directory, "new", path.name)
        backup_path = Path(directory, "old")
        temporary_path.parent.mkdir()
        try:
            yield temporary_path
        except OSError as error:
            if error.errno in NO_SPACE_ERRNOS:
                reason = os.strerror(error.errno)
                raise OSError(
                    f"There is no room for {path.name} ({reason}). Free some, or write elsewhere."
                ) from error
            raise
        require_writable(path, overwrite=overwrite)
        if path.exists():
            _preserve_permissions(path, temporary_path)
        if source:
            _restrict_permissions(source, temporary_path)
        try:
            if path.exists() and temporary_path.is_dir():  # directories cannot be replaced atomically
                path.rename(backup_path)
            temporary_path.replace(path)
        finally:
            if os.path.lexists(backup_path) and not path.exists():
                backup_path.rename(path)
