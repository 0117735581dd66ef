"""A consensus tree in an AnnData. Each cell's leaf is a column, and the names of the leaves are the tree."""

from functools import cached_property

import numpy as np
import pandas as pd

from .._adata import groups
from .._base import checks
from .._base.errors import InputError, MissingInputError
from .._base.workers import serial_blas
from .._matrix.labelling import remap_codes
from .._stability.gaps import GapTest
from .._storage import ownership, slots
from .._storage.store import Store, StoredEnsemble
from .._storage.transaction import Transaction
from .._tree import tree, tree_cut, tree_verdicts
from .analysis import Analysis
from .genes import GroupExpression


def label_cells(hierarchy: tree.Tree, nodes: list[str]) -> pd.Categorical:
    """Each cell's node, among disjoint `nodes` that hold all leaves."""
    return pd.Categorical.from_codes(tree.compute_cut_codes(hierarchy.leaf, hierarchy.leaves, nodes), nodes)


def find_gap_test(store: Store, stored: StoredEnsemble) -> GapTest:
    return Analysis(store, groups.create_grouping("", stored.runs.single_group_codes), stored).gap_test


def write_tree(stored: StoredEnsemble, transaction: Transaction, gap_test: GapTest) -> tree.Tree:
    ladder = stored.ladder
    with serial_blas:
        dendrogram = tree_cut.link_atoms(ladder)
        codes, island = tree_cut.compute_default_cut(ladder, dendrogram, gap_test)
        hierarchy = tree.build_tree(ladder, dendrogram, codes, island)
        values = {
            "cut": label_cells(hierarchy, hierarchy.cut),
            "coarse": label_cells(hierarchy, hierarchy.coarse),
            "leaf": label_cells(hierarchy, hierarchy.leaves),
            "confidence": ladder.compute_confidence(codes),
        }
    for kind, name in slots.get_tree_columns(stored.key).items():
        ownership.write_column(stored, transaction, name, values[kind])
    stored.record["tree"] = {
        "cut": hierarchy.cut,
        "coarse": hierarchy.coarse,
        "rule": "score",
        "has_gap_test": gap_test.points is not None,
    }
    return hierarchy


def read_tree(stored: StoredEnsemble) -> tree.Tree:
    """The tree of the cells that remain."""
    if slots.get_runs_key(stored.key) not in stored.adata.obsm:
        raise MissingInputError(
            f"There is no tree {stored.key!r}. Run `co.tl.consensus_tree`, or name one with `key=`."
        )
    _ = stored.ladder
    name = slots.get_tree_columns(stored.key)["leaf"]
    if not ownership.is_unmodified_result(stored, name):
        raise InputError(
            f"`obs[{name!r}]` holds the tree, and is gone or was edited. Restore it, or make a new tree."
        )
    grouping = groups.read_grouping(stored.adata, name, "key")
    names = grouping.names.astype(str)
    leaves = sorted(names, key=tree.get_sort_key)
    nodes = set(tree.list_nodes(leaves))
    cuts = (
        [str(node) for node in stored.record["tree"][kind] if node in nodes] for kind in ("cut", "coarse")
    )
    return tree.Tree(remap_codes(grouping.codes, pd.Index(leaves).get_indexer(names)), leaves, *cuts)


def check_nodes(hierarchy: tree.Tree, option: str, names: object) -> list[str]:
    nodes = tree.list_nodes(hierarchy.leaves)
    requested = [str(name) for name in checks.as_list(names)]
    if unknown := [name for name in requested if name not in nodes]:
        raise InputError(
            f"`{option}`: the tree has no node {checks.format_values(unknown)}. It has "
            f"{checks.format_values(nodes, 30)}."
        )
    return requested


class TreeAnalysis:
    """The nodes of a tree, under the options of its default cut."""

    def __init__(self, store: Store, key: str, parent: Analysis | None = None) -> None:
        self.hierarchy = read_tree(store.get_ensemble(key))
        labels = label_cells(self.hierarchy, self.hierarchy.cut)
        cut = groups.create_grouping(key, labels.codes.astype(np.int64), self.hierarchy.cut)
        self.analysis = Analysis(store, cut, key, parent=parent)

    @cached_property
    def leaf_membership(self) -> np.ndarray:
        return tree.map_leaves(tree.list_nodes(self.hierarchy.leaves), self.hierarchy.leaves)

    @cached_property
    def nodes(self) -> pd.DataFrame:
        analysis, hierarchy = self.analysis, self.hierarchy
        with serial_blas:
            table = tree_verdicts.evaluate_nodes(analysis.stored.ladder, hierarchy, analysis.gap_test)
        table.insert(0, "parent", [tree.get_parent(node) or None for node in table.index])
        table = table.join(
            analysis.tabulate_batches(hierarchy.leaf, self.leaf_membership).set_axis(table.index)
        )
        table = table.assign(
            in_cut=table.index.isin(hierarchy.cut), in_coarse=table.index.isin(hierarchy.coarse)
        )
        return table.rename_axis("node")

    @cached_property
    def membership(self) -> pd.DataFrame:
        """Cells x nodes."""
        by_leaf = np.vstack([self.leaf_membership.T, np.zeros(len(self.nodes), bool)])
        return pd.DataFrame(
            by_leaf[self.hierarchy.leaf], self.analysis.adata.obs_names, self.nodes.index, copy=False
        )


def tabulate_node_markers(hierarchy: tree.Tree, leaves: GroupExpression, n_genes: int) -> pd.DataFrame:
    nodes = pd.Index(tree.list_nodes(hierarchy.leaves)[1:])
    return leaves.tabulate_markers(
        nodes, n_genes, tree.map_leaves(nodes, hierarchy.leaves).reshape(-1, len(hierarchy.leaves))
    )
