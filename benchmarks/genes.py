"""Sections on the evidence from genes: markers, held-out validation and flags."""

from functools import partial
from itertools import product

import anndata as ad
import datasets
import numpy as np
import pandas as pd
import scanpy as sc
from measure import cost
from scipy import sparse

import coassoc as co

MIN_TYPE_CELLS = 30
MIN_FLAGGED_CELLS = 10
N_DAMAGED_CELLS = 100


def read_counts(path):
    stored = ad.read_h5ad(path)
    obs = stored.obs.filter(["truth", "batch"]).astype(str).replace("", np.nan)
    obs["artefact"] = np.where(stored.obs.get("doublet", [False] * stored.n_obs), "doublets", "")
    return ad.AnnData(sparse.csr_matrix(stored.X, dtype=np.float32), obs, stored.var[[]])


def cluster_counts(counts, *, is_scaled=False, resolution=1):
    adata = counts.copy()
    adata.obs["total_counts"] = np.ravel(adata.X.sum(axis=1))
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=min(2000, adata.n_vars))
    if is_scaled:
        adata.raw = adata.copy()
        sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, n_comps=30)
    datasets.neighbors(adata)
    datasets.leiden(adata, resolution=resolution)
    co.tl.consensus_runs(adata, n_runs=20)
    return adata


def _simulate_noise(frequencies, sizes, depth_deviation, is_overdispersed, rng):
    """Each type is pure sampling noise around a row of `frequencies`."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    means = frequencies[truth] / frequencies[truth].sum(axis=1, keepdims=True)
    means *= 2500 * rng.lognormal(0, depth_deviation, (len(truth), 1))
    means *= rng.gamma(2, 0.5, means.shape) if is_overdispersed else 1
    counts = sparse.csr_matrix(rng.poisson(means), dtype=np.float32)
    return ad.AnnData(counts, pd.DataFrame({"truth": truth}).rename(index=str))


def validation_of_noise(inputs):
    rng = np.random.default_rng(100)
    flat = rng.lognormal(0, 1.5, (1, 2000))
    cases = {f"{n_cells:,} cells of one type": (flat, [n_cells]) for n_cells in (100, 400, 2000)}
    if (path := inputs.folder / "zheng_sorted.h5ad").exists():
        sums = read_counts(path).to_df().groupby(ad.read_h5ad(path).obs["truth"].to_numpy()).sum()
        real = sums.loc[["CD19+ B", "CD14+ Monocyte", "CD56+ NK"], sums.sum().nlargest(5000).index].to_numpy()
        cases |= {"B cells' frequencies": (real, [1500]), "beside two other types": (real, [1200, 400, 200])}
    for name, (frequencies, sizes) in cases.items():
        row = {"noise": name}
        for distribution in ("Poisson", "negative binomial"):
            results = []
            for deviation, is_scaled in product((0.4, 1), (False, True)):
                counts = _simulate_noise(frequencies, sizes, deviation, distribution != "Poisson", rng)
                adata = cluster_counts(counts, is_scaled=is_scaled, resolution=1.3)
                co.tl.validate_boundaries(adata, "leiden")
                table = co.get.cluster_boundaries(adata, "leiden")
                truth = adata.obs.groupby("leiden")["truth"].median()
                results += table["is_validated"][
                    truth[table["first"]].array == truth[table["second"]].array
                ].tolist()
            row[distribution] = f"{sum(results)} of {len(results)}"
        yield row


def validation_of_types(inputs):
    for path in inputs.counts():
        adata = cluster_counts(read_counts(path))
        co.tl.validate_boundaries(adata, "truth")
        table = co.get.cluster_boundaries(adata, "truth")
        is_large = adata.obs["truth"].value_counts() >= MIN_TYPE_CELLS
        table = table[is_large[table["first"]].to_numpy() & is_large[table["second"]].to_numpy()]
        yield {
            "data": path.stem,
            "validated": f"{table['is_validated'].sum()} of {len(table)}",
            "untested": (table["n_splits"] == 0).sum(),
            "lowest AUC": f"{table['held_out_auc'].min():.2f}",
        }


def _add_artefacts(counts, rng):
    """10% doublets within batches; cells of the largest type with 30% mitochondrial counts; shallow cells."""
    batch = counts.obs.get("batch", counts.obs["artefact"].str[:0]).to_numpy()
    first = rng.integers(counts.n_obs, size=counts.n_obs // 10)
    second = [rng.choice(np.flatnonzero(batch == label)) for label in batch[first]]
    parts = [(counts.X[first] + counts.X[second], counts.obs.iloc[first].assign(artefact="doublets"))]
    is_mitochondrial = counts.var_names.str.startswith("MT-")
    types = counts.obs["truth"].value_counts().index
    for name, depth, share in ((types[0], 1 / 3, 0.3), (types[1], 1 / 5, 0)):
        cells = rng.choice(np.flatnonzero(counts.obs["truth"] == name), N_DAMAGED_CELLS)
        values = rng.binomial(counts.X[cells].toarray().astype(int), depth)
        if share and is_mitochondrial.any():
            totals = np.ravel(counts.X[:, is_mitochondrial].sum(axis=0))
            expected = values[:, ~is_mitochondrial].sum(axis=1) * share / (1 - share)
            values[:, is_mitochondrial] = rng.poisson(np.outer(expected, totals / totals.sum()))
        parts.append((sparse.csr_matrix(values), counts.obs.iloc[cells].assign(artefact="damaged")))
    matrices, tables = zip((counts.X, counts.obs), *parts, strict=True)
    obs = pd.concat(tables, ignore_index=True).rename(index=str)
    return ad.AnnData(sparse.vstack(matrices, "csr", np.float32), obs, counts.var)


def _describe_clusters(adata):
    """Each cluster's flag, its shares of artefacts, and whether its sample's copy is of the same type."""
    shares = pd.crosstab(adata.obs["leiden"], adata.obs["artefact"], normalize="index")
    truth = adata.obs.groupby("leiden")["truth"].agg(lambda labels: labels.mode().max())
    flags = co.get.boundary_markers(adata, "leiden").artefacts.set_index("group").reindex(shares.index)
    table = shares.reindex(columns=["doublets", "damaged"], fill_value=0).assign(cause=flags["cause"])
    table["is_same_type"] = truth.reindex(flags["first"]).array == truth.array
    return table[adata.obs.groupby("leiden").size() >= MIN_FLAGGED_CELLS]


def artefact_flags(inputs):
    clusters, types = [], []
    for path in inputs.counts():
        counts = read_counts(path)
        variants = [counts, *(_add_artefacts(counts, np.random.default_rng(seed)) for seed in (1, 2))]
        for variant, resolution in product(variants, (1, 2)):
            clusters.append(_describe_clusters(cluster_counts(variant, resolution=resolution)))
        types.append(co.get.cluster_stability(cluster_counts(counts), "truth")["artefact"])
    if not clusters:
        return
    table, flags = pd.concat(clusters), pd.concat(types)
    is_clean = table["doublets"] + table["damaged"] < 0.2
    for cause in ("doublets", "damaged", "sample"):
        is_flagged = table["cause"] == cause
        hits = table["is_same_type"][is_flagged] if cause == "sample" else is_flagged[table[cause] > 0.5]
        yield {
            "flag": cause,
            "right": f"{hits.sum()} of {len(hits)}",
            "other clusters flagged": ""
            if cause == "sample"
            else f"{is_flagged[is_clean].sum()} of {is_clean.sum()}",
            "published types flagged": f"{(flags == cause).sum()} of {len(flags)}",
        }


def gene_cost(inputs):
    for name, adata in inputs.pick("pbmc3k", "zheng_sorted", "atlas 100000"):
        is_simulated = adata.X is None
        if is_simulated:
            rows = sparse.random_array((5_000, 20_000), density=0.05, format="csr", dtype=np.float32)
            matrix = rows[np.random.default_rng(0).integers(5_000, size=adata.n_obs)]
            adata = ad.AnnData(matrix, adata.obs, obsm=adata.obsm, obsp=adata.obsp, uns=adata.uns)
        repeats = 1 if is_simulated else 2
        feature_runs = partial(co.tl.consensus_runs, adata, perturb="features", key_added="features")
        calls = {
            "100 runs": partial(co.tl.consensus_runs, adata),
            "merging": partial(co.get.merge_clusters, adata, "leiden"),
            "cluster_markers": partial(co.get.cluster_markers, adata, "leiden"),
            "sc.tl.rank_genes_groups": partial(sc.tl.rank_genes_groups, adata, "leiden", method="t-test"),
            "validation": partial(co.tl.validate_boundaries, adata, "leiden"),
        }
        row = {"data": name, **{key: f"{cost(call, repeats).seconds:.3g}" for key, call in calls.items()}}
        yield row | {"100 feature runs": "" if is_simulated else f"{cost(feature_runs, repeats).seconds:.3g}"}
