"""Hierarchical clustering of 1 - C."""

from typing import NamedTuple, get_args

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._base.errors import InputError
from .._base.limits import require_memory
from .._base.types import Linkage
from .._matrix import atoms, blocks, sums
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import count_group_sizes, remap_codes, renumber_by_size

LINKAGES = get_args(Linkage)
MAX_EXACT_CELLS = 15_000
N_ATOMS = 3_000
CHECK_CELLS = 5_000


class Tree(NamedTuple):
    leaf: np.ndarray  # of each cell: itself, or its atom
    merges: np.ndarray  # SciPy's linkage matrix
    exact: bool

    def cut(self, n_clusters: int | None, height: float | None = None) -> np.ndarray:
        flat = np.zeros(1, np.int64)
        if len(self.merges) and height is not None:
            flat = hierarchy.fcluster(self.merges, height + 1e-12, "distance")  # 1 - 7/10 must pass 0.3
        elif len(self.merges):
            flat = hierarchy.fcluster(self.merges, n_clusters, "maxclust")
        return renumber_by_size(remap_codes(self.leaf, flat))

    @property
    def rank(self) -> np.ndarray:
        """The index of each cell's leaf in the dendrogram."""
        ranks = np.argsort(hierarchy.leaves_list(self.merges)) if len(self.merges) else np.zeros(1, np.int64)
        return remap_codes(self.leaf, ranks)


def _require_defined(n_undefined: int, fill: float | None) -> float:
    if n_undefined and fill is None:
        raise InputError(
            f"{n_undefined:,} pairs of cells are undefined, and linkage needs them all. Add runs, name the C "
            'to assume for them (`fill_undefined=0`), or use `method="binder"`, which leaves them out.'
        )
    return fill or 0.0


def build_tree(ensemble: Ensemble, linkage: str, fill: float | None) -> Tree:
    cells = np.flatnonzero(ensemble.observed)
    if len(cells) > MAX_EXACT_CELLS:
        return build_atom_tree(ensemble, linkage, fill)
    require_memory(9 * len(cells) ** 2, f"Linkage of {len(cells):,} cells", 'Use `method="binder"`.')
    condensed = blocks.compute_dissimilarities(ensemble, cells)
    undefined = np.isnan(condensed)
    condensed[undefined] = 1 - _require_defined(int(undefined.sum()), fill)
    merges = hierarchy.linkage(condensed, linkage) if len(cells) > 1 else np.empty((0, 4))
    return Tree(np.where(ensemble.observed, np.cumsum(ensemble.observed) - 1, -1), merges, True)


def build_atom_tree(ensemble: Ensemble, linkage: str, fill: float | None) -> Tree:
    leaf = atoms.split_groups(ensemble, ensemble.single_group_codes, N_ATOMS)[0]
    sizes = count_group_sizes(leaf)
    between = sums.sum_by_group(ensemble, leaf, len(sizes))
    n_pairs = np.outer(sizes, sizes)
    undefined = n_pairs - np.diag(sizes) - between.n_pairs
    filled = between.total + undefined * _require_defined(int(undefined.sum()) // 2, fill)
    distances = np.maximum(1 - filled / n_pairs, 0)
    if linkage == "average" or len(sizes) == 1:
        return Tree(leaf, compute_average_linkage(distances, sizes.astype(float)), False)
    return Tree(leaf, hierarchy.linkage(squareform(distances, checks=False), linkage), False)


def compute_average_linkage(distances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Nearest-neighbour chain. SciPy's cannot start from leaves of unequal size."""
    n = len(sizes)
    np.fill_diagonal(distances, np.inf)
    merges: list[tuple[float, ...]] = []
    chain: list[int] = []
    node = np.arange(n)
    height = np.zeros(n)
    n_leaves = np.ones(n)
    while len(merges) < n - 1:
        chain = chain or [int(sizes.argmax())]
        a = chain[-1]
        b = int(distances[a].argmin())
        if len(chain) == 1 or distances[a, b] < distances[a, chain[-2]]:
            chain.append(b)
            continue
        a, b = chain.pop(), chain.pop()
        height[a] = max(distances[a, b], height[a], height[b])
        n_leaves[a] = n_leaves[a] + n_leaves[b]
        merges.append((node[a], node[b], height[a], n_leaves[a]))
        mean = (sizes[a] * distances[a] + sizes[b] * distances[b]) / (sizes[a] + sizes[b])
        distances[a] = distances[:, a] = mean
        distances[b] = distances[:, b] = np.inf
        node[a] = n + len(merges) - 1
        sizes[a] = sizes[a] + sizes[b]
        sizes[b] = 0
    table = np.array(merges).reshape(-1, 4)
    order = np.argsort(table[:, 2], kind="stable")
    table[:, :2] = np.concatenate([np.arange(n), n + np.argsort(order)])[table[:, :2].astype(int)]
    return np.asarray(table[order])


def compare_with_exact(
    ensemble: Ensemble, codes: np.ndarray, linkage: str, fill: float | None, height: float | None
) -> float:
    """The ARI between `codes` and exact linkage of a sample of the cells, cut the same way."""
    from sklearn.metrics import adjusted_rand_score

    observed = np.flatnonzero(ensemble.observed)
    sample = np.sort(
        np.random.default_rng(0).choice(observed, min(len(observed), CHECK_CELLS), replace=False)
    )
    exact = build_tree(ensemble.subset(sample), linkage, fill).cut(len(np.unique(codes[sample])), height)
    return float(adjusted_rand_score(exact, codes[sample]))
