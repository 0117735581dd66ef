"""The documented size limits, and the memory available to this process."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from .errors import InputError

MAX_CELLS = 50_000_000
MAX_EDGES = 2**31  # stored entries of a graph: offsets are 32 bits wide
MAX_RUNS = 5_000
MAX_RESOLUTIONS = 100
MAX_CLUSTERS = 32_767  # in one run: labels are int16
MAX_GROUPS = 5_000  # in a labelling that gets a row or column per group

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def _read_cgroup_free_bytes() -> Iterator[int]:
    """Yield the free bytes under each cgroup memory limit of this process; containers and SLURM set these."""
    if not CGROUP_MEMBERSHIP.exists():
        return
    for line in CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers == "":
            root = CGROUP_ROOT
            limit_file = "memory.max"
            usage_keys = ("anon", "shmem")
        elif "memory" in controllers.split(","):
            root = CGROUP_ROOT / "memory"
            limit_file = "memory.limit_in_bytes"
            usage_keys = ("total_rss", "total_shmem")
        else:
            continue
        cgroup_path = Path(group.lstrip("/"))
        for directory in (root / level for level in (cgroup_path, *cgroup_path.parents)):
            try:
                limit = int((directory / limit_file).read_text())
                usage = dict(entry.split() for entry in (directory / "memory.stat").read_text().splitlines())
            except OSError, ValueError:  # no such level, or its limit is "max"
                continue
            yield limit - sum(int(usage.get(name, 0)) for name in usage_keys)


def _read_free_address_space() -> Iterator[int]:
    """Yield the free bytes under `ulimit -v`, where the system enforces it."""
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms


def get_available_memory() -> int:
    limits = [psutil.virtual_memory().available, *_read_cgroup_free_bytes(), *_read_free_address_space()]
    return max(0, min(limits))


def require_memory(n_bytes: float, task: str, remedy: str) -> None:
    """Raise `MemoryError` before `task` starts if `n_bytes` exceeds the available memory."""
    if n_bytes > 2**24 and n_bytes > (free := get_available_memory()):
        raise MemoryError(
            f"{task} would need {n_bytes / 1e9:,.2f} GB, but {free / 1e9:,.2f} GB are available. {remedy}"
        )


def require_label_memory(n_cells: int, n_runs: int) -> None:
    if not 1 <= n_cells <= MAX_CELLS:
        raise InputError(
            f"There are {n_cells:,} cells; coassoc takes 1 to {MAX_CELLS:,}. Check the subsetting."
        )
    require_memory(4 * n_cells * n_runs, f"{n_runs:,} runs of {n_cells:,} cells", "Use fewer runs.")
