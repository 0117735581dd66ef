"""Time and peak memory of one call. Memory is read from Linux's /proc."""

import ctypes
import gc
import re
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # above what the process held before


def _status(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def cost(call, repeats=1):
    """The quickest of `repeats` calls."""
    costs = []
    for _ in range(repeats):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before, start = _status("VmRSS"), time.perf_counter()
        call()
        costs.append(Cost(time.perf_counter() - start, _status("VmHWM") - before))
    return min(costs)


def loop(call, done, wanted):
    """A peer that repeats one step: `call(done)` is timed and scaled to `wanted` steps."""
    measured = cost(lambda: call(done))
    return Cost(measured.seconds * wanted / done, measured.gigabytes)


def beside(work, data, ours, peer, theirs):
    return {
        "work": work,
        "data": data,
        "seconds": f"{ours.seconds:.3g}",
        "GB": f"{ours.gigabytes:.2f}",
        "peer": peer,
        "its seconds": f"{theirs.seconds:.4g}",
        "its GB": f"{theirs.gigabytes:.2f}",
        "speed-up": f"{theirs.seconds / ours.seconds:.1f}",
    }


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
