"""Ordered maps over threads, processes or a cluster."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from . import checks, remote
from .errors import InputError
from .remote import Submit
from .types import Executor


class _SerialBlas:
    """Limits BLAS to one thread while any coassoc call is active.

    coassoc distributes work over `n_jobs` threads itself, and a threaded BLAS would round differently
    from one machine to the next. The setting is global, so the last call to exit restores it.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._n_active = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._n_active == 0:
                self._limit.enter_context(_get_pool_controller().limit(limits=1, user_api="blas"))
            self._n_active += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_active -= 1
            if self._n_active == 0:
                self._limit.close()


@cache
def _get_pool_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)

    return ThreadpoolController()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)


def count_jobs(n_jobs: int | None) -> int:
    """None means all usable cores; negative values count back from that number, as in joblib."""
    if n_jobs is not None and checks.check_integer("n_jobs", n_jobs, -4096, 4096) == 0:
        raise InputError("`n_jobs` cannot be 0. Pass a number of threads, or None for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(1, joblib.cpu_count() + 1 + (n_jobs or -1))


@dataclass(frozen=True)
class Workers:
    """Where tasks run: on `n_jobs` threads, or on the user's executor."""

    n_jobs: int = 1
    executor: Executor | None = None
    progress: bool = False

    @property
    def local(self) -> Workers:
        return Workers(self.n_jobs, None, self.progress)

    def map[Result](
        self,
        function: Callable[[Any, Any], Result],
        shared: Any,
        tasks: Sequence[Any],
        title: str | None = None,
    ) -> Iterator[Result]:
        """Yield `function(shared, task)` in the order of `tasks`, so sums never depend on timing."""
        is_hidden = not (self.progress and title and _is_interactive())
        with (
            serial_blas,
            self._open_session(function, shared, len(tasks)) as (submit, window),
            tqdm(total=len(tasks), desc=title, delay=2, disable=is_hidden, leave=False) as progress_bar,
        ):
            pending = iter(tasks)
            in_flight = deque(submit(task) for task in islice(pending, window))
            while in_flight:
                result = in_flight.popleft()()
                in_flight.extend(submit(task) for task in islice(pending, 1))
                progress_bar.update()
                yield result

    def run(self, function: Callable[[Any], object], tasks: Sequence[Any], title: str | None = None) -> None:
        """Call `function(task)` on local threads, for tasks that fill their own part of an array."""
        deque(self.local.map(lambda _, task: function(task), None, tasks, title), maxlen=0)

    def _open_session(
        self, function: Callable[[Any, Any], Any], shared: Any, n_tasks: int
    ) -> AbstractContextManager[tuple[Submit, int]]:
        if self.executor is None:
            return _open_thread_session(function, shared, min(self.n_jobs, n_tasks))
        return remote.open_session(self.executor, _run_task, (function, shared), self.n_jobs)


def _is_interactive() -> bool:
    """Whether stderr is a terminal or a notebook. In a log, every progress bar update would persist."""
    in_notebook = type(sys.stderr).__module__.startswith(("ipykernel", "marimo"))
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def _run_task[Result](job: tuple[Callable[[Any, Any], Result], Any], task: Any) -> Result:
    function, shared = job
    with serial_blas:
        return function(shared, task)


@contextmanager
def _open_thread_session(
    function: Callable[[Any, Any], Any], shared: Any, n_threads: int
) -> Iterator[tuple[Submit, int]]:
    if n_threads <= 1:
        yield (lambda task: lambda: function(shared, task)), 1
        return
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="coassoc")
    try:
        yield (lambda task: pool.submit(function, shared, task).result), 8 * n_threads
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C does not wait for running kernels


def split_range(total: int, size: int) -> list[tuple[int, int]]:
    """Split `range(total)` into (start, stop) pairs of at most `size`."""
    size = max(1, size)
    return [(start, min(start + size, total)) for start in range(0, total, size)]
