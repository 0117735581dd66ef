"""Background compilation of the kernels, for pipelines and the command line."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._base import processes

__all__ = ["compile_ahead"]


def _is_cache_empty() -> bool:
    from ._kernels import jit, pairs

    return jit.is_cache_empty(pairs.describe_pairs)


@contextmanager
def compile_ahead(n_jobs: int | None = None) -> Iterator[Callable[[], object]]:
    """After an install, compile the kernels of the statistics in a second process while the runs are made.

    Parameters
    ----------
    n_jobs
        The cores that may be used. With one, no process is started.

    Yields
    ------
    A function that waits until the kernels are ready. If the process fails, they compile as usual.

    Examples
    --------
    >>> with co.utils.compile_ahead() as wait:
    ...     co.tl.consensus_runs(adata, n_runs=10)
    ...     wait()
    """
    from ._base.workers import count_jobs

    if count_jobs(n_jobs) == 1 or not _is_cache_empty():
        yield lambda: None
        return
    with processes.spawn_module("coassoc._partition.warm_up", subprocess.DEVNULL) as process:

        def wait() -> None:
            from ._partition import warm_up

            warm_up.compile_loss()
            process.wait()

        yield wait
