"""Sections on time and memory. Each yields the rows of a table."""

import inspect
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import peers
from matplotlib import pyplot as plt
from measure import Cost, beside, cost, loop, timed
from scipy.spatial.distance import cdist

import coassoc as co
from coassoc._base.workers import Workers
from coassoc._runs.neighbors import Space
from coassoc.tl._tree import RESOLUTIONS


def runs(inputs):
    for name, adata in inputs.pick(
        "zheng_sorted", "stephenson10k_pca", "cytof_pbmc30k", "risom_mibi70k", "atlas 100000"
    ):
        few, repeats = (10, 3) if adata.n_obs <= 10_000 else (4, 2 if adata.n_obs <= 30_000 else 1)
        co.tl.consensus_runs(adata, n_runs=1)
        ours = cost(partial(co.tl.consensus_runs, adata), repeats)
        row = partial(beside, "100 subsample runs", name, ours)
        yield row("scanpy loop", loop(partial(peers.subsample_loop, adata), few, 100))
        # Its first clustering is of all cells, and counts as one more step.
        yield row(
            "scstability", loop(lambda n, adata=adata: peers.scstability_sweep(adata, [1.0], n - 1), few, 101)
        )
        row = partial(
            beside, "100 seed runs", name, cost(partial(co.tl.consensus_runs, adata, perturb="seed"), repeats)
        )
        yield row("scanpy loop", loop(partial(peers.seed_loop, adata), few, 100))
        yield row("igraph, 2 processes", Cost(peers.igraph_seconds(adata, 2 * few) * 50 / few, np.nan))
        yield row("crest-sc", loop(peers.crest_runs(adata), 4 * few, 100))


def features(inputs):
    protocols = {
        "feature runs": ({"perturb": "features"}, 1, 0.8),
        "runs of cells and features": ({"perturb": ["cells", "features"]}, 0.8, 0.8),
        "subsample runs with a new PCA": ({"refit_pca": True}, 0.8, 1),
    }
    sets = dict(inputs.pick("pbmc3k", "zheng_sorted", "paul15"))
    if "zheng_sorted" in sets:
        sets["zheng_sorted, scaled"] = datasets.scaled(sets["zheng_sorted"])
    for name, adata in sets.items():
        co.tl.consensus_runs(adata, perturb="features", n_runs=1)
        for work, (options, *fractions) in protocols.items():
            ours = cost(partial(co.tl.consensus_runs, adata, **options), 2)
            theirs = loop(partial(peers.pca_loop, adata, *fractions), 8, 100)
            yield beside(f"100 {work}", name, ours, "scanpy loop", theirs)


def dimensions(inputs):
    names = ("zheng_sorted", "stephenson10k_pca", "cytof_pbmc30k", "risom_mibi70k", "atlas 100000")
    for name, adata in inputs.pick(*names):
        repeats = 3 if adata.n_obs <= 10_000 else 1
        ours, subsamples = (
            cost(partial(co.tl.consensus_runs, adata, perturb=perturb), repeats).seconds
            for perturb in ("dimensions", "cells")
        )
        yield {
            "data": name,
            "100 dimension runs": f"{ours:.3g}",
            "100 subsample runs": f"{subsamples:.3g}",
            "ratio": f"{ours / subsamples:.1f}",
        }


def statistics(inputs):
    for name, adata in inputs.pick("stephenson10k_pca", "atlas 10000"):
        co.tl.consensus_runs(adata)
        labels, codes = adata.obsm["consensus_runs"], adata.obs["leiden"].cat.codes.to_numpy()
        ours = cost(partial(co.tl.coassociation, adata, pairs="all", copy=True), 3)
        yield beside(
            "C and m, all pairs", name, ours, "NumPy", cost(partial(peers.one_hot_products, labels), 2)
        )
        ours = cost(partial(co.tl.boundary_contrast, adata, "leiden"), 3)
        yield beside(
            "boundary contrast", name, ours, "NumPy", cost(partial(peers.group_means, labels, codes), 2)
        )
    for name, adata in inputs.pick("pbmc3k", "stephenson10k_pca"):
        theirs = loop(lambda n, adata=adata: peers.scstability_sweep(adata, RESOLUTIONS, n - 1), 4, 51)
        yield beside(
            "sweep, 10 x 50 runs", name, cost(partial(co.tl.resolution_sweep, adata)), "scstability", theirs
        )


def salso(inputs):
    for name, adata in inputs.pick("pbmc3k", "kang_ifnb", "stephenson10k_pca", "atlas 10000"):
        co.tl.consensus_runs(adata, perturb="seed")
        ours = cost(partial(co.tl.consensus_partition, adata, refine_splinters=False), 2)
        seconds, adata.obs["salso"] = peers.salso(adata.obsm["consensus_runs"])
        losses = co.get.partition_comparison(adata, ["consensus", "salso"])["loss"]
        row = beside("least Binder loss", name, ours, "salso", Cost(seconds, np.nan))
        yield row | {"loss over salso's": f"{losses['consensus'] / losses['salso']:.6f}"}


def _public_calls(adata, folder):
    calls = {}
    for module in (co.tl, co.get, co.pl):
        for name in module.__all__:
            takes = inspect.signature(function := getattr(module, name)).parameters
            groupby = ["leiden"] * ("groupby" in takes and name != "consensus_partition")
            options = {"show": False} if "show" in takes else {"rows": slice(100)} if "rows" in takes else {}
            calls[f"{module.__name__[8:]}.{name}"] = partial(function, adata, *groupby, **options)
    adata.obs["sample"] = pd.Categorical(np.arange(adata.n_obs) % 6)
    adata.obs["condition"] = pd.Categorical(np.arange(adata.n_obs) % 2)
    for module in ("get", "pl"):
        calls[f"{module}.replication"] = partial(calls[f"{module}.replication"], batch_key="sample")
        calls[f"{module}.abundance"] = partial(
            calls[f"{module}.abundance"], batch_key="sample", condition_key="condition"
        )
    calls["tl.subcluster_groups"] = partial(calls["tl.subcluster_groups"], "0")
    del calls["tl.apply_annotations"]  # it needs decisions from a browser
    if adata.X is None:
        del calls["tl.validate_boundaries"]
    calls["tl.cut_tree"] = partial(co.tl.cut_tree, adata, close="A")
    calls["tl.add_runs"] = partial(co.tl.add_runs, adata, 10, copy=True)
    calls["tl.import_runs"] = lambda: co.tl.import_runs(
        adata, adata.obsm["consensus_runs"], key_added="imported"
    )
    calls["tl.resolution_sweep"] = partial(co.tl.resolution_sweep, adata, [0.3, 1], n_runs=20)
    calls["report.write"] = partial(
        co.report.write, adata, Path(folder, "report.html"), "leiden", overwrite=True
    )
    command = [
        sys.executable,
        "-m",
        "coassoc",
        "run",
        "in.h5ad",
        "-o",
        "out.h5ad",
        "--groupby",
        "leiden",
        "--force",
        "-q",
    ]
    adata.write(Path(folder, "in.h5ad"))
    calls["coassoc run"] = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
    return {name: calls[name] for name in ("tl.consensus_runs", "tl.consensus_partition")} | calls


def functions(inputs):
    rows = {}
    for name, adata in inputs.pick("yan", "pbmc3k", "atlas 100000"):
        with tempfile.TemporaryDirectory() as folder:
            for function, call in _public_calls(adata, folder).items():
                seconds, gigabytes = cost(call)
                plt.close("all")
                if name != "yan":  # the smallest only warms up
                    rows.setdefault(function, {"call": f"`{function}`"}).update(
                        {f"{name}: s": f"{seconds:.2f}", f"{name}: GB": f"{gigabytes:.2f}"}
                    )
    yield from rows.values()


def start_up(inputs):
    """Medians of whole processes, taken in turn so that a drift of the machine falls on all alike."""
    with tempfile.TemporaryDirectory() as folder:
        next(inputs.pick("stephenson10k_pca", "atlas 10000"))[1].write(Path(folder, "in.h5ad"))
        job = ["-m", "coassoc", "run", "in.h5ad", "-o", "out.h5ad", "--groupby", "leiden", "--force"]
        commands = {
            "`coassoc demo`, first use": (["-m", "coassoc", "demo", "--force"], "demo"),
            "`coassoc run`, first use": (job, "run"),
            "`coassoc run`, later": (job, "run"),
            "`import scanpy`": (["-c", "import scanpy"], "run"),
        }
        seconds = {name: [] for name in commands}
        for attempt in range(5):
            for name, (arguments, cache) in commands.items():
                environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, f"{cache}{attempt}"))}
                options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
                seconds[name].append(timed(partial(subprocess.run, [sys.executable, *arguments], **options)))
    for name, values in seconds.items():
        ratio = np.median(values) / np.median(seconds["`import scanpy`"])
        yield {"process": name, "seconds": f"{np.median(values):.2f}", "over `import scanpy`": f"{ratio:.2f}"}


def _searches(adata):
    """Each returns lists that start with the cell itself."""
    points = adata.obsm["X_pca"]

    def ours():
        return np.column_stack([np.arange(len(points)), Space(points).search(33, Workers(2)).indices])

    def scanpys():
        datasets.neighbors(adata)
        return adata.obsp["distances"].indices.reshape(adata.n_obs, -1)

    return {"coassoc": ours, **peers.neighbor_searches(points, 34), "sc.pp.neighbors, k = 15": scanpys}


def neighbors(inputs):
    for name, adata in inputs.pick("risom_mibi70k", "atlas 100000"):
        rows = np.arange(0, adata.n_obs, 200)
        distances = cdist(adata.obsm["X_pca"][rows], adata.obsm["X_pca"])
        reach = np.partition(distances, 14)[:, 14:15] * (1 + 1e-6)
        for library, search in _searches(adata).items():
            start = time.perf_counter()
            found = search()[rows, 1:15].astype(int)
            row = {"data": name, "search": library, "seconds": f"{time.perf_counter() - start:.3g}"}
            yield row | {"recall of 14": f"{np.mean(np.take_along_axis(distances, found, 1) <= reach):.4f}"}
