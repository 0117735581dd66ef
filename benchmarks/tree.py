"""Sections on the consensus tree, and on the recommended resolution."""

from collections import defaultdict
from functools import partial
from itertools import combinations

import datasets
import numpy as np
import pandas as pd
import panel
import peers
from measure import cost
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import coassoc as co
from coassoc.tl._tree import RESOLUTIONS

HELD = 0.8  # the F1 from which a group counts as a published type


def f1_table(truth, membership):
    """Types of ten or more cells x groups, on the labelled cells."""
    types = pd.get_dummies(truth[truth.notna()]).astype(float)
    types, groups = types.loc[:, types.sum() >= 10].to_numpy(), np.asarray(membership, float)[truth.notna()]
    return 2 * types.T @ groups / (types.sum(axis=0)[:, None] + groups.sum(axis=0))


def scores(truth, labels):
    labels = pd.Series(np.asarray(labels), truth.index)
    best = f1_table(truth, pd.get_dummies(labels)).max(axis=1)
    ari = adjusted_rand_score(truth.dropna(), labels[truth.notna()])
    return {"ARI": ari, "F1": best.mean(), "types held": np.mean(best >= HELD), "groups": labels.nunique()}


def measure_tree(adata):
    """Of the tree at the default seed. Also each Leiden cluster's persistence, and whether it is a type."""
    datasets.leiden(adata, resolution=0.5, out="obs.fixed")
    co.tl.consensus_tree(adata)
    truth, membership = adata.obs["truth"], co.get.consensus_tree(adata).membership
    cuts = [co.tl.consensus_tree(adata, rng=seed, copy=True).obs["tree"] for seed in range(1, 4)]
    agreements = [adjusted_rand_score(*pair) for pair in combinations([adata.obs["tree"], *cuts], 2)]
    persistence = co.get.cluster_stability(adata, "leiden", key="tree")["persistence"]
    is_type = f1_table(truth, pd.get_dummies(adata.obs["leiden"])).max(axis=0) >= HELD
    return {
        **scores(truth, adata.obs["tree"]),
        "held by a node": np.mean(f1_table(truth, membership).max(axis=1) >= HELD),
        "least lead in F1": scores(truth, adata.obs["tree"])["F1"] - scores(truth, adata.obs["fixed"])["F1"],
        "nodes": membership.shape[1],
        "two seeds": np.mean(agreements),
        "worst two seeds": min(agreements),
    }, np.column_stack([persistence, is_type])


def _halves_and_all(found):
    """`found` has a list for each half."""
    return [*found.items(), ("all", [item for items in found.values() for item in items])]


def tree_quality(inputs):
    found = {
        half: [measure_tree(datasets.clustered(adata)) for _, adata in panel.sets(paths)]
        for half, paths in panel.halves(inputs.panel).items()
    }
    for half, results in _halves_and_all(found)[-1:] if found else []:
        table, (persistence, is_type) = (
            pd.DataFrame([row for row, _ in results]),
            np.vstack([c for _, c in results]).T,
        )
        yield {
            "half": half,
            **table.mean().map("{:.3g}".format),
            "least lead in F1": f"""{table["least lead in F1"].min():.2f}""",
            "worst two seeds": f"{table['worst two seeds'].min():.2f}",
            "AUC of persistence": f"{roc_auc_score(is_type, persistence):.3f}",
        }


def _clusterings(adata):
    co.tl.consensus_tree(adata)
    yield "the default cut", adata.obs["tree"]
    yield "the coarse cut", adata.obs["tree_coarse"]
    co.tl.resolution_sweep(adata)
    sweep = co.get.resolution_sweep(adata)
    yield "our recommended resolution", sweep.partitions.get(sweep.recommended, np.zeros(adata.n_obs))
    yield "chooseR's rule, on our sweep", sweep.partitions[peers.chooser_rule(adata, sweep)]
    peer = peers.scstability_sweep(adata, RESOLUTIONS, 20 if adata.n_obs < 5000 else 5)
    yield "scstability", peer.reference_labels[peer.recommend()]
    yield "HDBSCAN", HDBSCAN(min_cluster_size=10, copy=True).fit_predict(adata.obsm["X_pca"])
    for resolution in RESOLUTIONS:
        datasets.leiden(adata, resolution=resolution, out="obs.fixed")
        yield f"Leiden at {resolution:g}", adata.obs["fixed"]


def tree_and_peers(inputs):
    rows = defaultdict(partial(defaultdict, list))
    for half, paths in panel.halves(inputs.panel).items():
        for _, adata in panel.sets(paths):
            datasets.neighbors(adata)
            found = {name: scores(adata.obs["truth"], labels) for name, labels in _clusterings(adata)}
            fixed = pd.DataFrame([row for name, row in found.items() if name.startswith("Leiden")])
            found["the best of ten resolutions, by the labels"] = fixed.loc[fixed["ARI"].idxmax()].to_dict()
            for name, row in found.items():
                rows[name][half].append(row)
    for name, by_half in rows.items():
        row = {"clustering": name}
        table = pd.DataFrame([result for results in by_half.values() for result in results])
        row["all: ARI, F1"] = f"{table['ARI'].mean():.3f}, {table['F1'].mean():.3f}"
        yield row | {"groups": f"{table['groups'].mean():.0f}"}


def tree_on_simulations(inputs):
    cases = {
        shape: [datasets.structureless(shape, (1000, 3000)[seed % 2], seed) for seed in range(6)]
        for shape in datasets.SHAPES
    }
    if (control := inputs.panel / f"{panel.CONTROL}.npz").exists():
        cases[panel.CONTROL] = [panel.load(control)]
    for name, sets in cases.items():
        n_whole = n_without_distinct = n_without_structure = 0
        for adata in sets:
            co.tl.consensus_tree(adata)
            co.tl.resolution_sweep(adata)
            n_whole += adata.obs["tree_coarse"].nunique() == 1
            n_without_distinct += "distinct" not in set(co.get.consensus_tree(adata).nodes["verdict"])
            n_without_structure += co.get.resolution_sweep(adata).recommended is None
        yield {
            "data": name,
            "sets": len(sets),
            "one coarse group": n_whole,
            "no distinct node": n_without_distinct,
            "no recommended resolution": n_without_structure,
        }


def tree_on_nested_types(_inputs):
    for seed in range(3):
        adata = datasets.nested(seed)
        datasets.neighbors(adata)
        co.tl.consensus_tree(adata)
        held = []
        for resolution in 2.0 ** np.arange(-7, 4):
            datasets.leiden(adata, resolution=resolution)
            held.append(scores(adata.obs["truth"], adata.obs["leiden"])["types held"])
        cut = scores(adata.obs["truth"], adata.obs["tree"])
        yield {
            "seed": seed,
            "types held by the cut": f"{cut['types held']:.0%}",
            "its groups": cut["groups"],
            "by the best of eleven resolutions": f"{max(held):.0%}",
        }


def weak_signal(_inputs):
    for seed in range(6):
        adata = datasets.clustered(datasets.simulate_weak_types(seed))
        co.tl.consensus_runs(adata)
        co.tl.merge_clusters(adata, "leiden")
        co.tl.consensus_tree(adata)
        datasets.leiden(adata, resolution=0.5, out="obs.fixed")
        columns = {"Leiden at 0.5": "fixed", "at 1": "leiden", "merged": "leiden_merged", "the cut": "tree"}
        results = {title: scores(adata.obs["truth"], adata.obs[name]) for title, name in columns.items()}
        yield {
            "seed": seed,
            **{title: f"{row['ARI']:.2f}, {row['F1']:.2f}" for title, row in results.items()},
        }


def tree_cost(inputs):
    sets = dict(inputs.pick("zheng_sorted", "stephenson10k_pca", "risom_mibi70k"))
    sets |= {f"atlas {n_cells}": datasets.atlas(n_cells, seed=3) for n_cells in (3000, *inputs.atlas_sizes)}
    for name, adata in sets.items():
        repeats = 3 if adata.n_obs <= 10_000 else 1
        runs = cost(partial(co.tl.consensus_runs, adata, resolution=1), repeats)
        tree = cost(partial(co.tl.consensus_tree, adata), repeats)
        yield {
            "data": name,
            "100 runs, seconds": f"{runs.seconds:.3g}",
            "tree, seconds": f"{tree.seconds:.3g}",
            "ratio": f"{tree.seconds / runs.seconds:.2f}",
            "GB": f"{tree.gigabytes:.2f}",
            "its table, seconds": f"{cost(partial(co.get.consensus_tree, adata)).seconds:.2g}",
        }
