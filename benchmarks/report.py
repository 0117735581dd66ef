"""The section on the report: its size, the time to write it, and its speed in Chromium."""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import datasets
import numpy as np
import pandas as pd
from measure import cost
from scipy import sparse

import coassoc as co

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import browsers

N_GENES, COUNTS_PER_CELL, N_PROFILES = 30_000, 1_500, 20_000
# Bokeh paints in the first frame, and the second starts once that is on the screen.
TIME_CLICK = """
const [button, done] = arguments;
const start = performance.now();
button.click();
requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() - start)));
"""


def simulate_tissue(n_cells, n_types, n_runs):
    """Types in ten dimensions with counts of 30,000 genes. To save time, cells share their counts."""
    rng = np.random.default_rng(0)
    profile = rng.integers(min(N_PROFILES, n_cells), size=n_cells)
    truth = profile % n_types
    lineages = rng.normal(size=(n_types // 4, 10))[np.arange(n_types) % (n_types // 4)]
    centres = 6 * lineages + 1.6 * rng.normal(size=(n_types, 10))
    adata = datasets.embedded(centres[truth] + rng.normal(size=(n_cells, 10)), truth)
    rates = rng.lognormal(0, 2, N_GENES) * rng.lognormal(0, 0.7, (n_types, N_GENES))
    rows = np.arange(profile.max() + 1)
    genes = np.empty((len(rows), COUNTS_PER_CELL), np.int32)
    for index, row in enumerate(rates):
        genes[index::n_types] = rng.choice(N_GENES, genes[index::n_types].shape, p=row / row.sum())
    entries = (
        np.ones(genes.size, np.uint8),
        (np.repeat(rows, COUNTS_PER_CELL).astype(np.int32), genes.ravel()),
    )
    counts = sparse.csr_matrix(entries, (len(rows), N_GENES))[profile]
    adata = ad.AnnData(
        counts, adata.obs, pd.DataFrame(index=[f"GENE{k}" for k in range(N_GENES)]), obsm=adata.obsm
    )
    options = {"use_rep": "X_pca", "n_neighbors": 15}
    co.tl.consensus_runs(adata, n_runs=1, perturb="seed", resolution=1, **options)
    adata.obs["leiden"] = pd.Categorical(adata.obsm["consensus_runs"][:, 0]).rename_categories(str)
    runs = cost(partial(co.tl.consensus_runs, adata, n_runs=n_runs, like="leiden", resolution=1, **options))
    return adata, runs


def measure_page(path):
    """Seconds until it is drawn, and milliseconds for each click on a group."""
    with browsers.start_driver("chromium", path.parent) as driver:
        driver.set_window_size(1440, 1000)
        page = browsers.ReportPage(driver, path.parent)
        start = time.perf_counter()
        page.open(path)
        seconds = time.perf_counter() - start
        clicks = []
        for button in driver.find_elements("css selector", "#groups button")[:12]:
            time.sleep(0.8)
            clicks.append(driver.execute_async_script(TIME_CLICK, button))
    return seconds, clicks


def report_cost(inputs):
    for n_cells, n_types, n_runs in ((10_000, 16, 100), (inputs.atlas_sizes[-1], 100, 10)):
        adata, runs = simulate_tissue(n_cells, n_types, n_runs)
        co.tl.consensus_tree(adata, n_runs=min(n_runs, 60))
        with TemporaryDirectory() as directory:
            path = Path(directory, "report.html")
            write = partial(co.report.write, adata, path, "leiden", color="truth", overwrite=True)
            seconds = cost(write, 2 if n_runs == 100 else 1).seconds
            load_seconds, clicks = measure_page(path)
            yield {
                "cells": f"{n_cells:,}",
                "clusters": adata.obs["leiden"].nunique(),
                "MB": f"{path.stat().st_size / 1e6:.1f}",
                "written, s": f"{seconds:.3g}",
                "over 100 runs": f"{seconds / runs.seconds:.2f}" if n_runs == 100 else "",
                "shown, s": f"{load_seconds:.2f}",
                "click: median, slowest, ms": f"{np.median(clicks):.0f}, {max(clicks):.0f}",
            }
