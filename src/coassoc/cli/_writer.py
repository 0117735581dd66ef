"""Write the output in a child process.

HDF5 crashes after a failed write, and zarr's threads continue to write after an error or a signal.
A process can be killed before its temporary files are removed.
"""

import os
import pickle
import re
import subprocess
import sys
import traceback
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from .._base import processes

if TYPE_CHECKING:
    from ._patch import Patch

SYSTEM_ERROR_STATUS = 3  # the exit status after an OSError or MemoryError, which is pickled to stdout


def start_process() -> AbstractContextManager[subprocess.Popen[bytes]]:
    """Start the process before the job, so that it imports anndata concurrently."""
    return processes.spawn_module(__name__, subprocess.PIPE)


def write_output(process: subprocess.Popen[bytes], source: Path, destination: Path, patch: Patch) -> None:
    """Copy `source` to `destination`, and apply `patch` to the copy."""
    try:
        assert process.stdin is not None
        with suppress(BrokenPipeError):  # the process exited early, and its status gives the cause
            pickle.dump((source, destination, patch), process.stdin)
        stdout, stderr = process.communicate()
    finally:
        process.kill()
        process.wait()
    if process.returncode == SYSTEM_ERROR_STATUS:
        raise pickle.loads(stdout)
    if process.returncode < 0:
        raise OSError(f"Signal {-process.returncode} killed the writer process. Check the available memory.")
    if process.returncode:
        raise RuntimeError(f"The writer process failed:\n{stderr.decode(errors='replace')}")


def _exit_with_error(error: BaseException) -> NoReturn:
    """Exit immediately, without closing partially written files."""
    # HDF5 reports errno only within its message.
    if match := re.search(r"(?:errno = |\[Errno )(\d+)", str(error)):
        error = OSError(int(match[1]), os.strerror(int(match[1])))
    if isinstance(error, OSError | MemoryError):
        os.write(sys.stdout.fileno(), pickle.dumps(error))
        os._exit(SYSTEM_ERROR_STATUS)
    traceback.print_exception(error)
    os._exit(1)


def _main() -> None:
    processes.reduce_gc_frequency()
    from . import _copying, _patch

    # h5py writes some data only in finalizers, whose exceptions Python would ignore.
    sys.unraisablehook = lambda event: _exit_with_error(event.exc_value or RuntimeError(event.err_msg))
    try:
        source, destination, patch = pickle.load(sys.stdin.buffer)
        with _copying.open_copy(source, destination) as root:
            _patch.apply_patch(root, patch)
    except Exception as error:  # noqa: BLE001  (the parent process reports it)
        _exit_with_error(error)
    os._exit(0)  # all files are closed, and interpreter shutdown is slow


if __name__ == "__main__":
    _main()
