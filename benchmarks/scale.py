"""Sections on large data. Each yields the rows of a table."""

from functools import partial
from unittest import mock

import datasets
import numpy as np
import peers
from matplotlib import pyplot as plt
from measure import cost, timed

import coassoc as co
from coassoc._runs import execution, sampling


def _pipeline(adata, groupby="leiden"):
    return {
        "runs": partial(co.tl.consensus_runs, adata),
        "partition": partial(co.tl.consensus_partition, adata),
        "contrast": partial(co.tl.boundary_contrast, adata, groupby),
        "stability": partial(co.tl.cluster_stability, adata, groupby),
        "heatmap": lambda: co.pl.coassoc_heatmap(adata, groupby, show=False).figure.canvas.draw(),
    }


def _worst_error(adata):
    """Of C, m and contrast on sampled rows, against plain NumPy."""
    labels, codes, errors = adata.obsm["consensus_runs"], adata.obs["leiden"].cat.codes.to_numpy(), []
    rows = np.random.default_rng(0).choice(adata.n_obs, 10, replace=False)
    for cell, values, support in zip(rows, *co.get.coassociation(adata, rows), strict=True):
        both = (labels >= 0) & (labels[cell] >= 0)
        expected = ((labels == labels[cell]) & both).sum(axis=1) / both.sum(axis=1)
        own = codes == codes[cell]
        contrast = (expected[own].sum() - 1) / (own.sum() - 1) - expected[~own].mean()
        errors += [abs(values - expected).max(), abs(support - both.sum(axis=1)).max()]
        errors.append(abs(adata.obs["leiden_contrast"].iloc[cell] - contrast))
    return max(errors)


def atlas(inputs):
    for n_cells in inputs.atlas_sizes:
        adata, seconds = datasets.atlas(n_cells, seed=1), {}
        once = cost(partial(datasets.clustered, adata))

        def everything(adata=adata, seconds=seconds):
            for step, call in _pipeline(adata).items():
                seconds[step] = f"{timed(call):.3g}"

        total = cost(everything)
        yield {
            "cells": f"{n_cells:,}",
            **seconds,
            "all": f"{total.seconds:.3g}",
            "GB": f"{total.gigabytes:.2f}",
            "scanpy once": f"{once.seconds:.3g}",
            "its GB": f"{once.gigabytes:.2f}",
            "all over scanpy": f"{total.seconds / once.seconds:.2f}",
            "worst error": f"{_worst_error(adata):.0e}",
        }


def hard_cases(inputs):
    (_, typical), (_, many) = inputs.pick("atlas 30000", "risom_mibi70k")
    diffuse = datasets.clustered(datasets.structureless("round", 30_000, 0))
    cases = {"atlas of 30,000": (typical, 100), "the same, 1,000 runs": (typical, 1000)}
    cases |= {"diffuse: one Gaussian of 30,000": (diffuse, 100), "risom_mibi70k at resolution 8": (many, 100)}
    datasets.leiden(many, resolution=8)
    for name, (adata, n_runs) in cases.items():
        costs = _costs(adata, "leiden", n_runs=n_runs)
        row = {"case": name, "clusters": adata.obs["leiden"].nunique()}
        yield (
            row
            | {step: f"{c.seconds:.3g}" for step, c in costs.items()}
            | {"GB": f"{max(c.gigabytes for c in costs.values()):.2f}"}
        )


def _costs(adata, groupby, **options):
    steps = _pipeline(adata, groupby) | {"runs": partial(co.tl.consensus_runs, adata, **options)}
    costs = {step: cost(call) for step, call in steps.items()}
    plt.close("all")
    return costs


def growth(inputs):
    cases = {
        "six large clusters": (lambda n: datasets.blobs([n // 6] * 6, 9, 0, n_dims=10), 0.2),
        "diffuse: one Gaussian": (lambda n: datasets.blobs([n], 0, 0, n_dims=10), 1),
    }
    for name, (simulate, resolution) in cases.items():
        first = None
        for n_cells in inputs.atlas_sizes:
            adata = simulate(n_cells)
            # One run of all cells stands for the user's clustering.
            co.tl.consensus_runs(adata, n_runs=1, perturb="seed", key_added="once", resolution=resolution)
            adata.obs["once"] = adata.obsm["once_runs"][:, 0].astype(str)
            costs = _costs(adata, "once", resolution=resolution)
            after = sum(one.seconds for step, one in costs.items() if step != "runs")
            first = first or after
            yield {
                "case": name,
                "cells": f"{n_cells:,}",
                "clusters": adata.obs["once"].nunique(),
                **{step: f"{one.seconds:.3g}" for step, one in costs.items()},
                "growth after the runs": f"{after / first:.1f}",
            }


def five_million(_inputs):
    adata = datasets.atlas(5_000_000, seed=1)
    costs = _costs(adata, "truth", resolution=1, n_runs=20)
    yield {"": "seconds"} | {step: f"{one.seconds:.3g}" for step, one in costs.items()}
    yield {"": "GB"} | {step: f"{one.gigabytes:.1f}" for step, one in costs.items()}


def _describe(adata):
    """C among 2,000 cells, and the verdicts."""
    cells = np.random.default_rng(0).choice(adata.n_obs, 2000, replace=False)
    return co.get.coassociation(adata, cells, cells)[0], co.get.cluster_stability(adata, "leiden")


def _outcome(adata, **options):
    return _describe(co.tl.consensus_runs(adata, copy=True, **options))


def _differences(pairs):
    """Means over pairs of outcomes."""
    rows = [
        (
            np.sqrt(np.nanmean(np.square(first[0] - second[0]))),
            np.mean(np.abs(first[1]["jaccard"] - second[1]["jaccard"])),
            np.mean(first[1]["verdict"] != second[1]["verdict"]),
        )
        for first, second in pairs
    ]
    return np.mean(rows, axis=0)


def _beside_seeds(name, shortcut, plain):
    between = _differences((first, second) for first in shortcut for second in plain)
    within = _differences((plain[k], plain[k - 1]) for k in range(len(plain)))
    formats = {"RMS of C": ".4f", "Jaccard of a group": ".4f", "verdicts": ".1%"}
    columns = zip(formats.items(), between, within, strict=True)
    return {"data": name} | {
        column: f"{ours:{style}} / {seeds:{style}}" for (column, style), ours, seeds in columns
    }


def lots(inputs):
    for name, adata in inputs.pick("stephenson10k_pca", "risom_mibi70k", "atlas 100000"):
        designs = {name: {}, f"{name}, stratified": {"stratify": "leiden"}}
        for label, options in list(designs.items())[: 2 if adata.n_obs < 100_000 else 1]:
            outcomes = []
            for threshold, seeds in ((0, (0, 1, 2)), (np.inf, (3, 4, 5))):
                with mock.patch.object(sampling, "MAX_UNBLOCKED_CELLS", threshold):
                    outcomes.append([_outcome(adata, rng=seed, **options) for seed in seeds])
            yield _beside_seeds(label, *outcomes)


def own_embeddings(inputs):
    """Our PCA against scanpy's, and our search with misses against an exact one."""
    for name, adata in inputs.pick("zheng_sorted"):
        for label, data in {name: adata, f"{name}, scaled": datasets.scaled(adata)}.items():
            ours = [_outcome(data, perturb=["cells", "features"], n_runs=60, rng=seed) for seed in range(3)]
            loops = (peers.pca_loop(data, 0.8, 0.8, 60, 60 * seed) for seed in range(3))
            theirs = [_describe(co.tl.import_runs(data, runs, copy=True)) for runs in loops]
            yield _beside_seeds(f"{label}: cells and features", ours, theirs)
    for name, adata in inputs.pick("stephenson10k_pca", "cytof_pbmc30k"):
        ours = [_outcome(adata, perturb="dimensions", rng=seed) for seed in range(3)]
        with mock.patch.object(execution, "MAX_RUN_EXACT_CELLS", np.inf):
            exact = [_outcome(adata, perturb="dimensions", rng=seed) for seed in range(3, 6)]
        yield _beside_seeds(f"{name}: dimensions", ours, exact)
