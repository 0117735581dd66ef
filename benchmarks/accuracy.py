"""Sections on what the results are worth. Each yields the rows of a table."""

from itertools import combinations

import datasets
import numpy as np
import peers
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.metrics import adjusted_rand_score

import coassoc as co
from coassoc._partition import hierarchy


def _modularity_and_connected(graph, labels):
    edges, strength = graph.tocoo(), np.ravel(graph.sum(axis=1, dtype=float))
    inside = labels[edges.row] == labels[edges.col]
    kept = sparse.coo_array((edges.data[inside], (edges.row[inside], edges.col[inside])), graph.shape)
    quality = (
        kept.sum(dtype=float) / strength.sum()
        - np.square(np.bincount(labels, strength) / strength.sum()).sum()
    )
    return quality, csgraph.connected_components(kept)[0] == labels.max() + 1


def leiden(inputs):
    """Flavor "igraph" gives scanpy's partitions exactly, as the tests show, and takes two processes."""
    for name, adata in inputs.pick("pbmc3k", "paul15", "kang_ifnb", "zheng_sorted", "stephenson10k_pca"):
        cells, matrices, found = np.arange(0, adata.n_obs, 1 + adata.n_obs // 2000), {}, {}
        for flavor, count in (("igraph", 3), ("native", 3)):
            for rng in range(count):
                co.tl.consensus_runs(
                    adata, n_runs=60, perturb="seed", flavor=flavor, rng=rng + 10 * (flavor == "native")
                )
                matrices.setdefault(flavor, []).append(co.get.coassociation(adata, cells, cells)[0])
            found[flavor] = np.mean(
                [
                    _modularity_and_connected(adata.obsp["connectivities"], run)
                    for run in adata.obsm["consensus_runs"].T
                ],
                axis=0,
            )
        between = np.mean([np.mean((a - b) ** 2) for a in matrices["native"] for b in matrices["igraph"]])
        within = np.mean([np.mean((a - b) ** 2) for a, b in combinations(matrices["igraph"], 2)])
        yield {
            "data": name,
            "modularity less igraph's": f"{found['native'][0] - found['igraph'][0]:+.5f}",
            "runs with all clusters connected": f"{found['native'][1]:.0%}",
            "RMS of C, over that between scanpy ensembles": f"{np.sqrt(between / within):.2f}",
        }


def _disagreement(partitions):
    return np.mean([1 - adjusted_rand_score(a, b) for a, b in combinations(partitions, 2)])


def partitions(inputs):
    ratios = []
    for name, adata in inputs.pick(*inputs.real):
        singles, found, excess = peers.seed_loop(adata, 4).T, [], []
        for rng in range(3):
            co.tl.consensus_runs(adata, rng=rng)
            co.tl.consensus_partition(adata)
            found.append(adata.obs["consensus"].cat.codes)
            excess.append((found[-1].max() + 1, co.get.runs(adata)["n_clusters"].max()))
        ratios.append(_disagreement(found) / _disagreement(singles) if _disagreement(singles) else np.nan)
        truth = [
            np.mean([adjusted_rand_score(adata.obs["truth"], p) for p in each]) for each in (found, singles)
        ]
        yield {
            "data": name,
            "clusters / most in a run": ", ".join(f"{ours}/{most}" for ours, most in excess),
            "1 - ARI, two consensus partitions": f"{_disagreement(found):.3f}",
            "two seeds": f"{_disagreement(singles):.3f}",
            "ratio": f"{ratios[-1]:.2f}",
            "ARI with published labels": f"{truth[0]:.3f}",
            "of one run": f"{truth[1]:.3f}",
        }
    yield {"data": "median", "ratio": f"{np.nanmedian(ratios):.2f}"}


def linkage(inputs):
    exact_cells = hierarchy.MAX_EXACT_CELLS
    for name, adata in inputs.pick("stephenson10k_pca", "atlas 10000"):
        co.tl.consensus_runs(adata)
        k = int(co.get.runs(adata)["n_clusters"].median())
        for method in hierarchy.LINKAGES:
            for limit, column in ((hierarchy.CHECK_CELLS, "atoms"), (exact_cells, "exact")):
                hierarchy.MAX_EXACT_CELLS = limit
                co.tl.consensus_partition(
                    adata, method="hierarchical", n_clusters=k, linkage=method, key_added=column
                )
            agreement = adjusted_rand_score(adata.obs["atoms"], adata.obs["exact"])
            yield {
                "data": name,
                "linkage": method,
                "clusters": k,
                "ARI of atoms with exact": f"{agreement:.3f}",
            }


def continua(_inputs):
    sizes = [1000] * 10 + [3000] * 6 + [10_000] * 3 + [30_000]
    for shape in datasets.SHAPES:
        verdicts = []
        for seed, n_cells in enumerate(sizes):
            adata = datasets.clustered(datasets.structureless(shape, n_cells, seed))
            co.tl.consensus_runs(adata)
            verdicts += co.get.cluster_stability(adata, "leiden")["verdict"].tolist()
        yield {
            "shape": shape,
            "clusters": len(verdicts),
            "recovered": f"{np.isin(verdicts, ['distinct', 'continuous', 'undetermined']).mean():.1%}",
            "called distinct": f"{verdicts.count('distinct') / len(verdicts):.1%}",
        }


def planted(_inputs):
    for sizes, distance in (([500] * 6, 6), ([2000, 20], 10), ([5000, 100], 10)):
        n_distinct = n_right = 0
        for seed in range(5):
            adata = datasets.clustered(datasets.blobs(sizes, distance, seed))
            co.tl.consensus_runs(adata)
            verdicts = co.get.cluster_stability(adata, "leiden")["verdict"]
            homes = adata.obs.groupby("truth", observed=True)["leiden"].agg(lambda labels: labels.mode()[0])
            n_distinct += all(
                verdicts[home] == "distinct" for home in (homes if len(sizes) > 2 else homes[1:])
            )
            co.tl.resolution_sweep(adata)
            sweep = co.get.resolution_sweep(adata)
            n_right += sweep.table["n_clusters"].get(sweep.recommended) == len(sizes)
        yield {
            "cells": str(sizes),
            "distance": distance,
            "seeds with all (or the rare one) distinct": f"{n_distinct} of 5",
            "recommended count is right": f"{n_right} of 5",
        }
