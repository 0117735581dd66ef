"""The section on merging clusters."""

import datasets
import numpy as np
import pandas as pd
import panel
from tree import HELD, f1_table, scores

import coassoc as co


def _measure_merge(adata, resolution):
    datasets.leiden(adata, resolution=resolution)
    co.tl.consensus_runs(adata)
    co.tl.merge_clusters(adata, "leiden")
    truth, labellings = adata.obs["truth"], (adata.obs["leiden"], adata.obs["leiden_merged"])
    before, after = (f1_table(truth, pd.get_dummies(labels)).max(axis=1) for labels in labellings)
    n_lost = np.sum((before >= HELD) & (after < 0.7))
    return *(scores(truth, labels) for labels in labellings), n_lost, np.sum(before >= HELD)


def merging(inputs):
    paths = [path for half in panel.halves(inputs.panel).values() for path in half]
    results = {1: [], 2: []}
    for _, adata in panel.sets(paths):
        datasets.neighbors(adata)
        for resolution, rows in results.items():
            rows.append(_measure_merge(adata, resolution))
    for resolution, rows in results.items() if paths else ():
        before, after, n_lost, n_held = zip(*rows, strict=True)
        before, after = pd.DataFrame(before), pd.DataFrame(after)
        yield {
            "resolution": resolution,
            **{name: f"{before[name].mean():.3g} to {after[name].mean():.3g}" for name in before},
            "worst change in F1": f"{(after['F1'] - before['F1']).min():.2f}",
            "types lost": f"{sum(n_lost)} of {sum(n_held)}",
        }
