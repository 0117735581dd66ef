"""The nodes of a tree, and the table of a sweep."""

from anndata import AnnData

from .._adata.accessors import public_function
from .._analysis.sweeps import SweepAnalysis
from .._analysis.trees import TreeAnalysis
from .._storage import slots
from .._storage.store import Store
from ..results import ConsensusTree, Sweep


@public_function
def consensus_tree(adata: AnnData, *, key: str = slots.TREE_KEY, n_jobs: int | None = None) -> ConsensusTree:
    """The nodes of :func:`coassoc.tl.consensus_tree`, and the cells in each.

    Parameters
    ----------
    key
        The tree.

    Returns
    -------
    `membership` is cells x nodes, and boolean. `nodes` has a row per node, each before its children:

    `parent`, `n_cells`
        The children of a node share out all its cells.
    `persistence`
        The range of resolutions over which it comes back, in doublings.
    `resolution`, `resolution_low`, `resolution_high`
        The resolution that recovers it best, and the lowest and highest that recover it at all.
    `jaccard`, `union_jaccard`, `split_rate`, `merge_rate`
        As in :func:`cluster_stability`, at its best resolution.
    `neighbor`, `separation`, `separation_low`, `separation_high`, `verdict`
        Likewise, for the weakest boundary that leads out of it.
    `batch`, `few_batches` and the like
        Likewise, with `batch_key` or `unit`.
    `in_cut`, `in_coarse`
        Whether the default cut, and the coarse one, have it.

    Examples
    --------
    >>> co.tl.consensus_tree(adata)
    >>> nodes = co.get.consensus_tree(adata).nodes
    >>> int(nodes["n_cells"][nodes["in_cut"]].sum())
    700
    """
    analysis = TreeAnalysis(Store(adata, n_jobs), key)
    return ConsensusTree(analysis.nodes, analysis.membership)


@public_function
def resolution_sweep(
    adata: AnnData,
    *,
    key: str = slots.SWEEP_KEY,
    n_jobs: int | None = None,
) -> Sweep:
    """The results of :func:`coassoc.tl.resolution_sweep`.

    Parameters
    ----------
    key
        The name of the sweep.

    Returns
    -------
    `recommended` is the resolution with the highest `score`, or None where no
    resolution has two islands: no discrete structure was found. `partitions` is cells x resolutions,
    and `verdicts` has one for each resolution and cluster. `table` has a row per resolution:

    `key`
        The name of its ensemble and partition.
    `n_clusters`, `n_distinct`, `n_islands`
        Clusters; those called distinct; and sets of clusters with a density gap all round.
    `pac`
        The share of pairs with 0.1 < C <= 0.9.
    `jaccard`
        The mean over cells of their cluster's Jaccard index.
    `share_stable`, `share_distinct`
        The share of cells in recovered, and in distinct, clusters.
    `silhouette`
        chooseR's score: the median over clusters of the mean silhouette on 1 - C.
    `inconsistency`
        scICE's coefficient; 1 means that all runs agree.
    `persistence`
        The doublings of the resolution over which its clusters come back in the sweep, summed with
        the square root of their share of the cells.
    `score`
        The sum over its clusters of their score in the sweep, less the cost of a group.
    `n_few_batches`
        With `batch_key` or `unit`: the clusters that rest on few batches.

    Examples
    --------
    >>> co.tl.resolution_sweep(adata, [0.2, 1.0], n_runs=20)
    >>> co.get.resolution_sweep(adata).table["key"].tolist()
    ['sweep_0.2', 'sweep_1']
    """
    sweep = SweepAnalysis(Store(adata, n_jobs), key)
    return Sweep(sweep.table, sweep.recommended, sweep.partitions, sweep.verdicts)
