"""Short-lived processes: the command itself, and its subprocesses."""

import atexit
import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def reduce_gc_frequency() -> None:
    """Imports and compilation create millions of long-lived objects. Scanning them takes 20% of the time."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # also skip the collection at exit


@contextmanager
def spawn_module(module: str, streams: int) -> Iterator[subprocess.Popen[bytes]]:
    """Run `module` in a subprocess, which is killed when the context exits."""
    command = [sys.executable, "-P", "-W", "ignore", "-m", module]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdin=streams, stdout=streams, stderr=streams, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()
            process.wait()
