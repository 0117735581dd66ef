"""Tasks on other processes. Each worker receives the shared data once."""

import os
import socket
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from .errors import InputTypeError
from .types import Executor

Function = Callable[[Any, Any], Any]
Submit = Callable[[Any], Callable[[], Any]]
"""Starts a task and returns a function that waits for its result."""
Session = Iterator[tuple[Submit, int]]

MIN_WINDOW = 64  # tasks in flight
MAX_RESENDS = 3  # of the shared data, for one task

_worker_cache: dict[str, Any] = {}


def check_executor(executor: object) -> None:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InputTypeError(
            "`executor` must be a dask.distributed.Client or a concurrent.futures executor, "
            f"not {executor!r}."
        )


@contextmanager
def open_session(executor: Executor, function: Function, shared: Any, n_jobs: int) -> Session:
    """Yield a function that submits tasks to `executor`, and the number of tasks to keep in flight."""
    futures: set[Any] = set()

    def start(*call: Any, **options: Any) -> Callable[[], Any]:
        future = executor.submit(*call, **options)
        futures.add(future)

        def get_result() -> Any:
            value = future.result()
            futures.discard(future)
            return value

        return get_result

    try:
        if hasattr(executor, "scatter"):
            yield from _open_dask_session(executor, start, function, shared)
        elif isinstance(executor, ThreadPoolExecutor):
            yield (lambda task: start(function, shared, task)), max(MIN_WINDOW, n_jobs)
        else:
            yield from _open_process_session(start, function, shared, max(MIN_WINDOW, n_jobs))
    finally:
        for future in list(futures):
            future.cancel()


class _OpaquePayload:
    """Dask cannot inspect it, so it never spills the data or delays tasks to avoid a transfer."""

    def __init__(self, function: Function, shared: Any) -> None:
        self.function, self.shared = function, shared


def _run_payload(payload: _OpaquePayload, task: Any) -> Any:
    return payload.function(payload.shared, task)


def _open_dask_session(client: Any, start: Callable[..., Any], function: Function, shared: Any) -> Session:
    """New workers fetch the data from their peers. If all workers with a copy die, it is sent again."""

    def scatter_payload() -> Any:
        client.submit(int, pure=False).result()  # waits for a worker, and scales up an adaptive cluster
        return client.scatter(_OpaquePayload(function, shared), broadcast=True, hash=False)

    scattered = scatter_payload()

    def submit(task: Any, n_resends: int = 0) -> Callable[[], Any]:
        task_payload = scattered
        wait = start(_run_payload, task_payload, task, pure=False)

        def get_result() -> Any:
            nonlocal scattered
            try:
                return wait()
            except CancelledError:
                if n_resends == MAX_RESENDS:
                    raise
                if scattered is task_payload:
                    scattered = scatter_payload()
                return submit(task, n_resends + 1)()

        return get_result

    try:
        yield submit, max(MIN_WINDOW, 4 * sum(client.nthreads().values()))
    finally:
        scattered.release()


class _CacheMiss(NamedTuple):
    """The response of a worker that has not received the shared data yet."""

    worker: tuple[str, int]


def _run_cached(function: Function, token: str, task: Any) -> Any:
    shared = _worker_cache.get(token)
    return _CacheMiss((socket.gethostname(), os.getpid())) if shared is None else function(shared, task)


def _cache_and_run(function: Function, token: str, task: Any, shared: Any) -> Any:
    # A plain executor cannot be notified that a job has ended, so the next job's data evicts the old.
    _worker_cache.clear()
    _worker_cache[token] = shared
    return function(shared, task)


def _open_process_session(start: Callable[..., Any], function: Function, shared: Any, window: int) -> Session:
    """`concurrent.futures` cannot broadcast or address a worker, so `shared` is sent after a cache miss."""
    token = uuid.uuid4().hex
    last_transfer: dict[tuple[str, int], int] = {}
    transfer_clock = 0

    def run_task(task: Any) -> Any:
        nonlocal transfer_clock
        while True:
            submitted_at = transfer_clock
            response = start(_run_cached, function, token, task)()
            if not isinstance(response, _CacheMiss):
                return response
            # Another task may be transferring the data already; only a later cache miss needs a resend.
            if last_transfer.get(response.worker, -1) < submitted_at:
                last_transfer[response.worker] = transfer_clock = transfer_clock + 1
                try:
                    return start(_cache_and_run, function, token, task, shared)()
                finally:
                    transfer_clock += 1

    wait_pool = ThreadPoolExecutor(window)
    try:
        yield (lambda task: wait_pool.submit(run_task, task).result), window
    finally:
        wait_pool.shutdown(wait=False, cancel_futures=True)
