"""Sections on replication, abundance and sub-clustering."""

from functools import partial
from itertools import product

import genes
import numpy as np
import pandas as pd
import report
from measure import cost
from tree import HELD, f1_table

import coassoc as co
from coassoc._stability import fold_changes

MIN_LINEAGE_CELLS = 100


def _measure_coverage(n_samples, share, is_paired, rng):
    side = np.repeat([0, 1], n_samples)
    pair = np.tile(np.arange(n_samples), 2) if is_paired else None
    is_covered = []
    for _ in range(1000):
        noise = rng.normal(0, 0.4, 2 * n_samples)
        if is_paired:  # three quarters of the variance belong to the donor
            noise = noise / 2 + rng.normal(0, 0.4 * 0.75**0.5, n_samples)[pair]
        totals = rng.integers(500, 3000, 2 * n_samples)
        counts = rng.binomial(totals, np.minimum(share * 1.5**side * np.exp(noise), 1))
        counts = np.column_stack([counts, totals - counts])
        error = fold_changes.compute_fold_changes(counts, side)[0] - np.log2(1.5)
        is_covered.append(abs(error) <= fold_changes.compute_half_widths(counts, side, pair)[0])
    return np.mean(is_covered)


def abundance_coverage(_inputs):
    rng = np.random.default_rng(0)
    for is_paired, n_samples in product((False, True), (3, 10)):
        yield {
            "design": f"{n_samples} {'pairs' if is_paired else 'against as many'}",
            **{
                f"share of {share:.1%}": f"{_measure_coverage(n_samples, share, is_paired, rng):.1%}"
                for share in (0.002, 0.02, 0.2)
            },
        }


def sample_cost(inputs):
    """On large data the runs are imported copies of ten, so abundance makes no ladder for its merges."""
    for n_cells, n_samples in ((10_000, 20), *((size, size // 2000) for size in inputs.atlas_sizes)):
        n_runs = 100 if n_cells < 50_000 else 10
        adata, runs = report.simulate_tissue(n_cells, 16, n_runs)
        if n_runs < 100:  # copies cost the getter as much as new runs
            adata.obsm["copies"] = np.tile(adata.obsm["consensus_runs"], 10)
            co.tl.import_runs(adata, adata.obsm.pop("copies"))
        adata.obs["sample"] = pd.Categorical(np.arange(n_cells) % n_samples)
        adata.obs["condition"] = pd.Categorical(np.arange(n_cells) % 2)
        calls = {
            "replication": partial(co.get.replication, adata, "leiden", batch_key="sample"),
            "abundance": partial(
                co.get.abundance, adata, "leiden", batch_key="sample", condition_key="condition"
            ),
        }
        times = {name: cost(call, 2 if n_runs == 100 else 1).seconds for name, call in calls.items()}
        yield {
            "cells": f"{n_cells:,}",
            "samples": n_samples,
            "100 runs": f"{runs.seconds:.3g}" if n_runs == 100 else "",
            **{name: f"{seconds:.3g}" for name, seconds in times.items()},
        }


def subclustering(inputs):
    for path in inputs.counts():
        adata = genes.cluster_counts(genes.read_counts(path))
        co.tl.consensus_tree(adata, batch_key="batch" if "batch" in adata.obs else None)
        nodes = [co.get.consensus_tree(adata).membership]
        sizes = adata.obs["tree_coarse"].value_counts()
        for index, name in enumerate(sizes.index[sizes >= MIN_LINEAGE_CELLS]):
            co.tl.subcluster_groups(adata, "tree_coarse", name, key_added=f"fine{index}")
            nodes.append(co.get.consensus_tree(adata, key=f"fine{index}_level1").membership)
        before, after = (
            f1_table(adata.obs["truth"], pd.concat(parts, axis=1)).max(axis=1) for parts in (nodes[:1], nodes)
        )
        yield {
            "data": path.stem,
            "nodes": f"{nodes[0].shape[1]} to {sum(part.shape[1] for part in nodes)}",
            "F1": f"{before.mean():.2f} to {after.mean():.2f}",
            "types held": f"{np.sum(before >= HELD)} to {np.sum(after >= HELD)} of {len(before)}",
        }
