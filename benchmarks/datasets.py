"""Inputs for the benchmarks: simulated atlases, and real files prepared the usual way."""

import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc


def atlas(n_cells, *, seed=0, n_dims=50):
    """Simulate the PCA of a tissue: lineages of nested types, continua and rare types."""
    rng = np.random.default_rng(seed)
    spectrum = 1 / np.sqrt(1 + np.arange(n_dims) / 3)
    types = []  # centre, direction of the continuum, share of cells
    for _lineage in range(6):
        root = rng.normal(size=n_dims) * spectrum * 6
        for _ in range(rng.integers(2, 5)):
            length = 10 if rng.random() < 0.5 else 0
            centre = root + rng.normal(size=n_dims) * spectrum * 0.9
            types.append((centre, rng.normal(size=n_dims) * spectrum * length, rng.lognormal(0, 0.7)))
    total = sum(share for *_, share in types)
    for share in (0.001, 0.002, 0.005):
        types.append((rng.normal(size=n_dims) * spectrum * 6, np.zeros(n_dims), share * total))
    shares = np.array([share for *_, share in types])
    truth = rng.choice(len(types), size=n_cells, p=shares / shares.sum())
    points = np.empty((n_cells, n_dims), np.float32)
    for index, (centre, direction, _) in enumerate(types):
        size = int((truth == index).sum())
        programmes = rng.normal(size=(8, n_dims)) * spectrum * 0.4
        points[truth == index] = (
            centre
            + rng.uniform(-0.5, 0.5, (size, 1)) * direction
            + rng.normal(size=(size, 8)) @ programmes
            + rng.normal(size=(size, n_dims)) * 0.5
        )
    return embedded(points, truth)


def embedded(points, truth):
    obs = pd.DataFrame({"truth": pd.Categorical(truth.astype(str))}, index=np.arange(len(points)).astype(str))
    return ad.AnnData(obs=obs, obsm={"X_pca": points.astype(np.float32)})


SHAPES = ("round", "elongated", "line", "arc", "branches", "helix")


def structureless(shape, n_cells, seed):
    """One continuum. The number of dimensions and the noise change with the seed."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_cells, (30, 10, 2)[seed % 3]))
    along, length = rng.uniform(size=n_cells), (20, 60)[seed % 2]
    if shape == "elongated":
        points[:, 0] *= length / 4
    elif shape == "line":
        points[:, 0] += length * along
    elif shape == "arc":
        points[:, :2] += length / np.pi * np.column_stack([np.cos(np.pi * along), np.sin(np.pi * along)])
    elif shape == "branches":
        angle = 2 * np.pi / 3 * rng.integers(3, size=n_cells)
        points[:, :2] += length / 2 * along[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    elif shape == "helix":
        turn = 3 * np.pi * along
        points = np.column_stack([points, rng.normal(size=n_cells)])
        points[:, :3] += length / 6 * np.column_stack([np.cos(turn), np.sin(turn), 3 * along])
    return embedded(points, np.zeros(n_cells, int))


def blobs(sizes, distance, seed, n_dims=30):
    """Unit-variance blobs whose centres are all `distance` apart."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(truth), n_dims))
    return embedded(noise + np.eye(n_dims)[truth] * distance / np.sqrt(2), truth)


def real(path: Path):
    """Read a file whose `uns["x_kind"]` says what X holds, and bring it to an embedding."""
    adata = ad.read_h5ad(path)
    kind = adata.uns["x_kind"]
    if kind == "markers":
        adata.X = adata.X.toarray()
        adata.obsm["X_pca"] = adata.X.copy()  # peers read this slot; the markers are used as they are
    elif kind != "none":
        if kind == "counts":
            sc.pp.normalize_total(adata, target_sum=1e4)
        if kind != "lognorm":
            sc.pp.log1p(adata)
        sc.pp.highly_variable_genes(adata, n_top_genes=2000)
        sc.pp.pca(adata, n_comps=50)
    return adata


def scaled(adata):
    """The variable genes at unit variance, and so dense, with a new PCA and clustering."""
    adata = adata[:, adata.var["highly_variable"]].copy()
    sc.pp.scale(adata, max_value=10)
    adata.X = adata.X.astype(np.float32)
    sc.pp.pca(adata, n_comps=50)
    return clustered(adata)


def neighbors(adata):
    """Run `sc.pp.neighbors` on `X_pca`, whatever the number of variables."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        sc.pp.neighbors(adata, use="obsm.X_pca")


def leiden(adata, **options):
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2, **options)


def clustered(adata):
    neighbors(adata)
    leiden(adata)
    return adata


def nested(seed, n_dims=30):
    """Round types of 20 to 20,000 cells, in five lineages. Sisters lie 7 apart, and lineages 14."""
    rng = np.random.default_rng(seed)
    lineages = [[20_000, 5_000], [3_000, 300, 60], [1_000, 1_000], [100, 40], [20]]
    sizes = np.concatenate(lineages)
    lineage = np.repeat(np.arange(len(lineages)), [len(types) for types in lineages])
    centres = (12 * np.eye(n_dims)[lineage] + 7 * np.eye(n_dims)[5 + np.arange(len(sizes))]) / np.sqrt(2)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return embedded(centres[truth] + rng.normal(size=(len(truth), n_dims)), truth)


def simulate_weak_types(seed, n_cells=4000, n_types=14, n_dims=30):
    """Overlapping types of unequal size and spread, in four lineages. The signal rises with `seed % 3`."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 1, n_types)
    truth = rng.choice(n_types, n_cells, p=shares / shares.sum())
    lineages = rng.normal(size=(4, n_dims))[rng.integers(4, size=n_types)]
    centres = (0.5, 0.6, 0.7)[seed % 3] * (rng.normal(size=(n_types, n_dims)) + 0.8 * lineages)
    noise = rng.normal(size=(n_cells, n_dims)) * rng.uniform(0.8, 1.2, (n_types, n_dims))[truth]
    return embedded(centres[truth] + noise * rng.lognormal(0, 0.15, (n_cells, 1)), truth)
