"""The tree of groups that persist: those of the default cut, their unions, and their parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from .._matrix.labelling import count_group_sizes, remap_codes
from .._stability.separation import MIN_CELLS
from . import tree_cut
from .ladder import Ladder
from .selection import CANDIDATE_COST, Dendrogram

ROOT = "root"
MIN_PERSISTENCE = 0.5  # of a distinct node
DUPLICATE_OVERLAP = 0.8  # nested nodes that share this much of their cells are one group
REMAINDER = 0.2  # of a node; if its persistent parts leave more, the rest is a part too


def get_parent(name: str) -> str:
    """Names show descent: "B.2.1" lies in "B.2", which lies in "B"."""
    return "" if name == ROOT else name.rpartition(".")[0] or ROOT


def list_ancestors(name: str) -> list[str]:
    """From the root down to the node itself."""
    return [*list_ancestors(get_parent(name)), name] if name else []


def get_sort_key(name: str) -> tuple[int, ...]:
    """Each node comes before its children, and those before its next sibling."""
    if name == ROOT:
        return ()
    letters, *numbers = name.split(".")
    return (len(letters), *map(ord, letters), 0, *map(int, numbers))


def list_nodes(leaves: Iterable[str]) -> list[str]:
    return sorted({name for leaf in leaves for name in list_ancestors(leaf)}, key=get_sort_key)


def map_leaves(nodes: Iterable[str], leaves: Iterable[str]) -> np.ndarray:
    """Nodes x leaves."""
    lineages = [set(list_ancestors(leaf)) for leaf in leaves]
    return np.array([[node in lineage for lineage in lineages] for node in nodes], bool)


def _format_letters(number: int) -> str:
    prefix = _format_letters(number // 26 - 1) if number >= 26 else ""
    return prefix + ascii_uppercase[number % 26]


class Tree(NamedTuple):
    leaf: np.ndarray  # of each cell; -1 for one in no run
    leaves: list[str]
    cut: list[str]
    coarse: list[str]


def _list_candidates(dendrogram: Dendrogram) -> np.ndarray:
    """Highest score first."""
    nodes = np.flatnonzero(dendrogram.scores >= CANDIDATE_COST)
    return nodes[np.argsort(-dendrogram.scores[nodes], kind="stable")]


def _drop_duplicates(
    candidates: Iterable[np.ndarray], whole: np.ndarray, sizes: np.ndarray
) -> list[np.ndarray]:
    """Masks of atoms that are nested or disjoint. Of near copies, the first is kept."""
    retained = [whole]
    for mask in candidates:
        size = sizes[mask].sum()
        shared = [sizes[mask & other].sum() / max(size, sizes[other].sum()) for other in retained]
        if size >= MIN_CELLS and max(shared) < DUPLICATE_OVERLAP:
            retained.append(mask)
    return retained[1:]


@dataclass
class _Parts:
    """Divides the groups of the cut into leaves, on atoms."""

    dendrogram: Dendrogram
    leaf_of_atom: np.ndarray
    unions: list[set[int]] = field(default_factory=list)  # of leaves
    n_leaves: int = 0

    def divide(self, atoms: np.ndarray, inside: list[np.ndarray]) -> set[int]:
        """`inside` holds the persistent parts of `atoms`, at any depth. Return the leaves."""
        sizes = self.dendrogram.sizes[: len(atoms)]
        if not inside:
            self.leaf_of_atom[atoms] = self.n_leaves
            self.n_leaves += 1
            return {self.n_leaves - 1}
        inside = sorted(inside, key=lambda mask: -sizes[mask].sum())
        child = np.full(len(atoms), -1)
        nested: list[list[np.ndarray]] = []
        for mask in inside:
            if (owner := child[mask].max()) >= 0:
                nested[owner].append(mask)
            else:
                child[mask] = len(nested)
                nested.append([])
        remainder = atoms & (child < 0)
        if len(nested) == 1 or sizes[remainder].sum() >= max(MIN_CELLS, REMAINDER * sizes[atoms].sum()):
            child[remainder] = len(nested)
            nested.append([])
        child = self.dendrogram.fill_labels(child, atoms)
        leaves = set().union(*(self.divide(child == k, parts) for k, parts in enumerate(nested)))
        self.unions.append(leaves)
        return leaves


def _dissolve_small_leaves(ladder: Ladder, leaf: np.ndarray, parent_group: np.ndarray) -> np.ndarray:
    """The votes can leave a few cells in a leaf. They join the most similar large leaf of their group."""
    is_large = count_group_sizes(leaf, len(parent_group)) >= MIN_CELLS
    is_target = (parent_group[:, None] == parent_group) & is_large
    is_moved = ~is_large & is_target.any(axis=1)
    if not is_moved.any():
        return leaf
    similarity = ladder.compute_mean_c(ladder.count_overlaps(leaf, len(parent_group)))
    closest = np.where(is_target, similarity, -1).argmax(axis=1)
    return remap_codes(leaf, np.where(is_moved, closest, np.arange(len(parent_group))))


def _build_leaves(
    ladder: Ladder, dendrogram: Dendrogram, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[set[int]]]:
    """Each cell's leaf, each leaf's group of the cut, and the nodes between the two as sets of leaves."""
    is_labelled = groups >= 0
    n_atoms = len(dendrogram.similarity)
    n_groups = groups.max() + 1
    group_of_atom = dendrogram.count_overlaps(groups).argmax(axis=1)
    sizes = dendrogram.sizes[:n_atoms]
    masks = dendrogram.members[_list_candidates(dendrogram)].toarray() > 0
    parts = _Parts(dendrogram, np.full(n_atoms, -1))
    parent_group: list[int] = []
    nearest = np.zeros((n_groups, n_atoms), np.int64)
    for group in range(n_groups):
        group_mask = group_of_atom == group
        lies_inside = (masks & group_mask) @ sizes >= DUPLICATE_OVERLAP * (masks @ sizes)
        leaves = parts.divide(
            group_mask, _drop_duplicates(masks[lies_inside] & group_mask, group_mask, sizes)
        )
        parent_group += [group] * len(leaves)
        # A cell can be in another group than most of its atom.
        known = np.where(group_mask, parts.leaf_of_atom, -1)
        nearest[group] = (
            dendrogram.fill_labels(known, np.ones(n_atoms, bool)) if len(leaves) > 1 else min(leaves)
        )
    leaf = np.where(is_labelled, nearest[groups, dendrogram.atom], -1)
    if len(parent_group) > n_groups:
        leaf = tree_cut.reassign_cells(ladder, leaf, np.array(parent_group))
        leaf = _dissolve_small_leaves(ladder, leaf, np.array(parent_group))
    return leaf, np.array(parent_group), parts.unions


def _find_lineages(dendrogram: Dendrogram, groups: np.ndarray, islands: list[set[int]]) -> Iterator[set[int]]:
    """Persistent unions of the groups of the cut. Those that cut across an island are left out."""
    sizes = count_group_sizes(groups)
    nodes = _list_candidates(dendrogram)
    retained = [set(range(len(sizes))), *islands]
    for node, counts in zip(
        nodes, dendrogram.members[nodes] @ dendrogram.count_overlaps(groups), strict=True
    ):
        members = set(np.flatnonzero(2 * counts > sizes).tolist())
        size = sizes[list(members)].sum()
        if len(members) < 2 or counts[list(members)].sum() < DUPLICATE_OVERLAP * max(
            size, dendrogram.sizes[node]
        ):
            continue
        related = [other for other in retained if other & members]
        is_nested = all(other <= members or members <= other for other in related)
        shared = [
            sizes[list(other & members)].sum() / sizes[list(other | members)].sum() for other in related
        ]
        if is_nested and max(shared) < DUPLICATE_OVERLAP:
            retained.append(members)
            yield members


def _name_nodes(nodes: set[frozenset[int]], sizes: np.ndarray) -> dict[frozenset[int], str]:
    """For nested sets of leaves. Larger siblings come first."""
    names: dict[frozenset[int], str] = {}
    n_children: dict[str, int] = {}
    deepest = dict.fromkeys(range(len(sizes)), "")
    for node in sorted(nodes, key=lambda node: (-sizes[list(node)].sum(), min(node))):
        parent = deepest[min(node)]
        number = n_children[parent] = n_children.get(parent, 0) + 1
        names[node] = {"": ROOT, ROOT: _format_letters(number - 1)}.get(parent, f"{parent}.{number}")
        deepest |= dict.fromkeys(node, names[node])
    return names


def build_tree(ladder: Ladder, dendrogram: Dendrogram, groups: np.ndarray, island: np.ndarray) -> Tree:
    """`groups` is the default cut, and `island` numbers the island of each of its groups."""
    leaf, parent_group, unions = _build_leaves(ladder, dendrogram, groups)
    sizes = count_group_sizes(leaf, len(parent_group))
    present = frozenset(np.flatnonzero(sizes).tolist())  # the votes can empty a leaf

    def collect_leaves(members: Iterable[int]) -> frozenset[int]:
        return present & frozenset(np.flatnonzero(np.isin(parent_group, list(members))).tolist())

    islands = [set(np.flatnonzero(island == number).tolist()) for number in np.unique(island)]
    of_cut = [collect_leaves([group]) for group in range(len(island))]
    of_coarse = [collect_leaves(members) for members in islands]
    nodes = {present, *of_cut, *of_coarse, *map(collect_leaves, _find_lineages(dendrogram, groups, islands))}
    nodes |= {present & frozenset(leaves) for leaves in unions} | {frozenset([index]) for index in present}
    names = _name_nodes(nodes - {frozenset()}, sizes)
    leaves = sorted((names[frozenset([index])] for index in present), key=get_sort_key)
    position = [
        leaves.index(names[frozenset([index])]) if index in present else -1
        for index in range(len(parent_group))
    ]
    cuts = (sorted((names[node] for node in chosen), key=get_sort_key) for chosen in (of_cut, of_coarse))
    return Tree(remap_codes(leaf, position), leaves, *cuts)


def compute_cut_codes(leaf: np.ndarray, leaves: list[str], nodes: list[str]) -> np.ndarray:
    """Each cell's position among disjoint `nodes` that hold all leaves."""
    return remap_codes(leaf, map_leaves(nodes, leaves).argmax(axis=0))
