"""Threads, processes and Dask clusters give the local result and do not modify global state."""

import io
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import threadpoolctl
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from prepare import posix_only, write_and_read

import coassoc as co
from coassoc._base import workers
from coassoc._runs import execution


@pytest.mark.parametrize(
    ("stream", "is_shown"),
    [({}, False), ({"isatty": lambda _: True}, True), ({"__module__": "ipykernel.iostream"}, True)],
)
def test_progress_bars_appear_only_in_terminals_and_notebooks(monkeypatch, stream, is_shown):
    original_tqdm = workers.tqdm
    monkeypatch.setattr(workers, "tqdm", lambda **options: original_tqdm(**options | {"delay": 0}))
    monkeypatch.setattr(sys, "stderr", type("Stream", (io.StringIO,), stream)())
    workers.Workers(progress=True).run(abs, [1, 2], "counting")
    assert ("counting" in sys.stderr.getvalue()) == is_shown


def run_pipeline(adata, **execution_options):
    adata = co.tl.consensus_runs(adata, n_runs=16, resolution=2, copy=True, **execution_options)
    co.tl.consensus_partition(adata, **execution_options)
    scores = co.get.item_consensus(adata, **execution_options).to_numpy()
    return np.hstack(
        [
            adata.obsm["consensus_runs"],
            scores,
            np.full((len(scores), 1), co.get.partition_loss(adata, **execution_options).loss),
        ]
    )


def run_script(text):
    Path("script.py").write_text(textwrap.dedent(text))
    return subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=600, check=True
    ).stdout


def test_concurrent_threads_match_serial_result(pbmc):
    expected = run_pipeline(pbmc, n_jobs=1)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(run_pipeline, [pbmc, pbmc.copy()]):
            assert_array_equal(result, expected)
        assert_array_equal(run_pipeline(pbmc, executor=pool), expected)


def test_process_pool_matches_local_result(pbmc):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(run_pipeline(pbmc, executor=pool), run_pipeline(pbmc))


def test_runs_are_reproducible_after_fork_and_without_main_guard(cells):
    write_and_read(cells, "data.h5ad")
    stdout = run_script("""
        import multiprocessing, os
        import anndata, coassoc as co

        multiprocessing.set_start_method("spawn")
        adata = anndata.read_h5ad("data.h5ad")

        def fingerprint(**options):
            return co.tl.consensus_runs(adata, copy=True, **options).obs["consensus_ensemble"].iloc[0]

        before = fingerprint(perturb=["cells", "features"], n_runs=4)
        if hasattr(os, "fork"):
            if not (child := os.fork()):
                os._exit(fingerprint(perturb=["cells", "features"], n_runs=4) != before)
            assert os.waitpid(child, 0)[1] == 0
        print(len({fingerprint(flavor="igraph", perturb="seed", n_runs=340, n_jobs=n) for n in (1, 2)}))
    """)
    assert stdout == "1\n"


@threadpoolctl.threadpool_limits.wrap(limits=2, user_api="blas")
def test_global_state_is_unchanged_and_blas_is_serial(cells):
    def get_global_state():
        threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return pickle.dumps((np.random.get_state(), random.getstate())), threads  # noqa: NPY002

    def count_threads(adjacency, **_):
        thread_counts.extend(
            pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"
        )
        return np.zeros(adjacency.shape[0])

    run_pipeline(cells)
    before, thread_counts = get_global_state(), []
    run_pipeline(cells)
    for options in ({"flavor": "igraph"}, {"flavor": "leidenalg"}, {"algorithm": count_threads}):
        co.tl.consensus_runs(cells, n_runs=2, **options)
    assert get_global_state() == before
    assert set(thread_counts) == {1}


@pytest.fixture
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@posix_only
def test_dask_result_is_unchanged_by_worker_failure(pbmc, client, tmp_path):
    assert_array_equal(run_pipeline(pbmc, executor=client), run_pipeline(pbmc))
    target_pid, calls = min(client.run(os.getpid).values()), tmp_path / "calls"

    def cluster_by_seed(adjacency, *, resolution, seed):
        if os.getpid() == target_pid:
            with calls.open("a") as log:
                log.write(".")
            if calls.read_text() == "...":
                os.kill(target_pid, signal.SIGKILL)
        return (np.diff(adjacency.indptr) + seed) // 5

    remote, local = (
        co.tl.consensus_runs(pbmc, n_runs=60, algorithm=cluster_by_seed, executor=e, copy=True)
        for e in (client, None)
    )
    assert calls.read_text() == "..."
    assert_array_equal(remote.obsm["consensus_runs"], local.obsm["consensus_runs"])
    write_and_read(pbmc, "in.h5ad")
    command = ["run", "in.h5ad", "-o", "out.h5ad", "--n-runs", "4", "--scheduler", client.scheduler.address]
    assert "4 runs" in subprocess.check_output([sys.executable, "-m", "coassoc", *command], text=True)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@posix_only
def test_dask_result_is_unchanged_by_failure_of_all_workers(pbmc, client, tmp_path):
    pids, marker = list(client.run(os.getpid).values()), tmp_path / "killed"

    def cluster_by_seed(adjacency, *, resolution, seed):
        if os.getpid() == min(pids):
            marker.touch()
            for pid in sorted(pids, reverse=True):
                os.kill(pid, signal.SIGKILL)
        return (np.diff(adjacency.indptr) + seed) // 5

    remote, local = (
        co.tl.consensus_runs(pbmc, n_runs=60, algorithm=cluster_by_seed, executor=e, copy=True)
        for e in (client, None)
    )
    assert marker.exists()
    assert_array_equal(remote.obsm["consensus_runs"], local.obsm["consensus_runs"])


def test_joblib_works_after_runs_in_processes(cells, monkeypatch):
    monkeypatch.setattr(execution, "MIN_PROCESS_LABELS", 0)
    co.tl.consensus_runs(cells, n_runs=2, perturb="seed", flavor="igraph", n_jobs=2)
    assert joblib.Parallel(2)(joblib.delayed(abs)(value) for value in (-1, -2)) == [1, 2]
