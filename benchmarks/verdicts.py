"""Sections on how well the verdicts hold."""

import anndata as ad
import datasets
import numpy as np
import pandas as pd
import panel
import scanpy as sc
from scipy import sparse

import coassoc as co

RECOVERED = ["distinct", "continuous", "undetermined"]


def _table(adata, groupby="leiden", **options):
    co.tl.consensus_runs(adata, **options)
    return co.get.cluster_stability(adata, groupby)


def _verdicts_of_old_labels(adata, seed):
    """Also whether a default call refuses them, because the new graph does not reproduce them."""
    try:
        return _table(adata, rng=seed)["verdict"], False
    except ValueError:
        co.tl.cluster_stability(adata, "leiden", check_resolution=False)
        return co.get.cluster_stability(adata, "leiden")["verdict"], True


def repeatability(inputs):
    """Each subset keeps the labels, and gets a new graph and new runs."""
    for half, paths in panel.halves(inputs.panel).items():
        tables = []
        n_flipped = n_same_order = n_refused = 0
        for _, adata in panel.sets(paths):
            tables.append(table := _table(datasets.clustered(adata)))
            orders = [np.random.default_rng(seed).permutation(adata.n_obs) for seed in range(5)]
            shuffled = co.get.cluster_stability(adata[orders[0]].copy(), "leiden")
            numbers = table.select_dtypes("number").columns
            n_same_order += shuffled.drop(columns=numbers).equals(
                table.drop(columns=numbers)
            ) and np.allclose(shuffled[numbers], table[numbers], rtol=0, atol=1e-12, equal_nan=True)
            subsets = [adata[order[: round(0.9 * len(order))]].copy() for order in orders]
            for subset in subsets:
                datasets.neighbors(subset)
            judged = [_verdicts_of_old_labels(subset, seed) for seed, subset in enumerate(subsets)]
            verdicts = pd.concat([column for column, _ in judged], axis=1)
            n_refused += sum(is_refused for _, is_refused in judged)
            n_flipped += ((verdicts == "distinct").any(axis=1) & (verdicts == "continuous").any(axis=1)).sum()
        table = pd.concat(tables)
        recovered = table["verdict"][table["verdict"].isin(RECOVERED) & (table["n_cells"] >= 20)]
        yield {
            "half": half,
            "same table in another order": f"{n_same_order} of {len(paths)}",
            "subsets refused": f"{n_refused} of {5 * len(paths)}",
            "clusters": len(table),
            "both distinct and continuous": f"{n_flipped / len(table):.1%}",
            "recovered, of 20 or more cells": len(recovered),
            **{verdict: f"{np.mean(recovered == verdict):.0%}" for verdict in RECOVERED},
        }


def _distinct_types(counts):
    """The types most of whose cells are in a distinct cluster, of which they make up most."""
    adata = counts.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, n_comps=50)
    verdicts = _table(datasets.clustered(adata))["verdict"]
    overlaps = pd.crosstab(adata.obs["truth"], adata.obs["leiden"])
    homes = overlaps.idxmax(axis=1)
    return {
        name
        for name, home in homes.items()
        if verdicts[home] == "distinct"
        and 2 * overlaps.loc[name, home] > max(overlaps.loc[name].sum(), overlaps[home].sum())
    }


def doublets(inputs):
    """A doublet is the sum of the counts of two random cells."""
    for path in inputs.counts():
        stored = ad.read_h5ad(path)
        counts = ad.AnnData(sparse.csr_matrix(stored.X), stored.obs[["truth"]].astype(str))
        counts.obs["truth"] = counts.obs["truth"].where(~counts.obs["truth"].isin(["", "nan"]))
        before, kept = _distinct_types(counts), []
        for seed in range(3):
            first, second = np.random.default_rng(seed).integers(
                counts.n_obs, size=(2, round(0.08 * counts.n_obs))
            )
            sums = ad.AnnData(counts.X[first] + counts.X[second])
            kept.append(before & _distinct_types(ad.concat([counts, sums], join="outer", index_unique="-")))
        yield {
            "data": path.stem,
            "distinct types": len(before),
            "still distinct, three draws": ", ".join(str(len(types)) for types in kept),
            "lost": ", ".join(sorted(before - set.intersection(*kept))),
        }


def intervals(inputs):
    """How often the intervals of 40 ensembles of 50 runs hold the value of all 2,000 runs."""
    for name, adata in inputs.pick("cellbench_5cl", "pbmc3k", "paul15"):
        whole = _table(adata, n_runs=2000)
        tables = []
        for part in np.hsplit(adata.obsm["consensus_runs"], 40):
            co.tl.import_runs(adata, part, key_added="part")
            tables.append(co.get.cluster_stability(adata, "leiden", key="part"))
        row = {"data": name}
        for column in ("consensus", "jaccard"):
            holds = [
                whole[column].between(table[f"{column}_low"], table[f"{column}_high"]) for table in tables
            ]
            row[f"{column}: mean, worst cluster"] = (
                f"{np.mean(holds):.1%}, {np.mean(holds, axis=0).min():.0%}"
            )
        yield row
