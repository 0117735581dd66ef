"""Reference implementations in plain NumPy, and generators of random ensembles."""

from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd

import coassoc as co


def count_pairs(labels):
    is_sampled = labels >= 0
    same_cluster = sum((run[:, None] == run) & (run >= 0) for run in labels.T)
    return np.asarray(same_cluster), is_sampled.astype(int) @ is_sampled.T.astype(int)


def compute_coassociation(labels, min_support=1):
    same_cluster, support = count_pairs(labels)
    return np.where(support >= min_support, same_cluster / np.maximum(support, 1), np.nan)


def compute_finite_mean(values):
    values = np.asarray(values, float)
    defined = values[np.isfinite(values)]
    return defined.sum() / defined.size if defined.size else np.nan


def mask_diagonal(matrix):
    return np.where(np.eye(len(matrix), dtype=bool), np.nan, matrix)


def compute_item_consensus(matrix, codes):
    others, groups = mask_diagonal(matrix), np.unique(codes[codes >= 0])
    return np.array(
        [
            [compute_finite_mean(row[codes == g]) if cell_group >= 0 else np.nan for g in groups]
            for row, cell_group in zip(others, codes, strict=True)
        ]
    )


def compute_contrast(matrix, codes):
    rows = zip(mask_diagonal(matrix), codes, strict=True)
    return np.array(
        [
            compute_finite_mean(row[codes == cell_group])
            - compute_finite_mean(row[(codes != cell_group) & (codes >= 0)])
            if cell_group >= 0
            else np.nan
            for row, cell_group in rows
        ]
    )


def get_defined_pairs(matrix, codes):
    """Return C and the two group codes for each defined pair of labelled cells."""
    first, second = np.triu_indices(len(matrix), 1)
    is_retained = np.isfinite(matrix[first, second]) & (codes[first] >= 0) & (codes[second] >= 0)
    return matrix[first, second][is_retained], codes[first][is_retained], codes[second][is_retained]


def compute_loss(matrix, codes):
    values, first, second = get_defined_pairs(matrix, codes)
    return np.where(first == second, 1 - values, values).sum()


def compute_jaccard(labels, codes):
    def compute_best_jaccard(run, group):
        run, members = run[(run >= 0) & (codes >= 0)], codes[(run >= 0) & (codes >= 0)] == group
        return max(
            (((run == c) & members).sum() / ((run == c) | members).sum() for c in set(run[members])),
            default=np.nan,
        )

    return np.array(
        [
            compute_finite_mean([compute_best_jaccard(run, group) for run in labels.T])
            for group in np.unique(codes[codes >= 0])
        ]
    )


def compute_consistency(labels):
    scores = [np.full(len(labels), np.nan)]
    for a, b in combinations(labels.T, 2):
        common = (a >= 0) & (b >= 0)
        in_a, in_b = (a[:, None] == a) & common, (b[:, None] == b) & common
        larger = np.maximum(np.maximum(in_a.sum(axis=1), in_b.sum(axis=1)), 1)
        scores.append(np.where(common, (in_a & in_b).sum(axis=1) / larger, np.nan))
    return np.array([compute_finite_mean(cell) for cell in np.transpose(scores)])


def enumerate_partitions(n):
    """Return every partition of `n` cells, one per row."""
    partitions = [[0]]
    for _ in range(n - 1):
        partitions = [[*prefix, k] for prefix in partitions for k in range(max(prefix) + 2)]
    return np.array(partitions)


def is_same_partition(first, second):
    return np.array_equal(pd.factorize(np.asarray(first))[0], pd.factorize(np.asarray(second))[0])


def generate_random_runs(seed, n_cells, n_runs, n_clusters, noise=0.2, absent_fraction=0.2):
    """Return noisy, relabelled copies of one partition. `noise` moves cells to adjacent clusters only."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_clusters, size=n_cells)
    steps = rng.integers(-1, 2, (n_cells, n_runs)) * (rng.random((n_cells, n_runs)) < noise)
    labels = np.column_stack([rng.permutation(n_clusters)[(truth + step) % n_clusters] for step in steps.T])
    labels[rng.random(labels.shape) < absent_fraction] = -1
    labels[0] = np.maximum(labels[0], 0)  # no run is empty
    return labels, truth


def build_adata_with_runs(labels, codes=None):
    """Return an AnnData with `labels` as its runs and `codes` as `obs["groups"]`."""
    adata = ad.AnnData(obs=pd.DataFrame(index=[f"cell{i}" for i in range(len(labels))]))
    if codes is not None:
        adata.obs["groups"] = pd.Categorical.from_codes(codes, range(max(codes) + 1))
    co.tl.import_runs(adata, np.asarray(labels))
    return adata


def get_codes(adata, name="consensus"):
    return adata.obs[name].cat.codes.to_numpy()


def is_recovered(labels, is_member):
    """Return whether the mean Jaccard index is >= 0.75 and the split and merge rates are <= 0.5."""
    is_split, is_merged = [], []
    for run in labels.T:
        members = run[is_member & (run >= 0)]
        if len(members):
            majority_cluster = np.bincount(members).argmax()
            overlap = (members == majority_cluster).sum()
            is_split.append(overlap < 0.75 * len(members))
            is_merged.append(overlap < 0.75 * (run == majority_cluster).sum())
    return (
        compute_jaccard(labels, 1 - is_member)[0] >= 0.75
        and max(np.mean(is_split), np.mean(is_merged)) <= 0.5
    )


def join_inner_clusters(labels, codes, group):
    """In each run, give one label to the clusters whose labelled cells are mostly in `group`."""
    joined = labels.astype(int)
    for run in joined.T:
        inner = [
            c
            for c in set(run[(run >= 0) & (codes == group)])
            if np.mean(codes[(run == c) & (codes >= 0)] == group) > 0.5
        ]
        run[np.isin(run, inner)] = labels.max() + 1
    return joined
