"""The genes that name groups, and those that tell neighbours apart."""

from collections.abc import Sequence
from typing import Unpack

import pandas as pd
from anndata import AnnData

from .._adata import gene_values, groups
from .._adata.accessors import public_function
from .._analysis import trees
from .._analysis.analysis import Analysis
from .._analysis.genes import GroupExpression
from .._analysis.options import GivenOptions
from .._base import checks, log
from .._base.types import Executor
from .._storage import slots
from .._storage.store import Store
from ..results import BoundaryMarkers


@public_function
def cluster_markers(
    adata: AnnData,
    groupby: str | None = None,
    *,
    n_genes: int = 10,
    nodes: bool = False,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The genes that name each group: high in it, and low in the rest and in the most similar other group.

    It reads up to 1,000 cells of each group, and needs no runs. There are no p-values, since the groups came
    from the same data.

    Parameters
    ----------
    n_genes
        The most genes for each group.
    nodes
        List the genes of every node of the tree that `groupby` names, but the root.

    Returns
    -------
    A row for each `group` and `gene`, best first. `effect` is Cohen's d, times the share of the group's mean
    that is specific to it. `share` and `share_rest` are the shares of cells that express the gene, in the
    group and outside it. `attrs["matrix"]` says which matrix was read.

    Examples
    --------
    >>> markers = co.get.cluster_markers(adata, "bulk_labels", n_genes=3)
    >>> "CD79A" in markers.loc[markers["group"] == "CD19+ B", "gene"].tolist()
    True
    """
    n_genes = checks.check_integer("n_genes", n_genes, 1)
    store = Store(adata, n_jobs)
    features = gene_values.select_features(store.source, layer, use_raw, gene_symbols)
    if features:
        log.info(f"taking markers from {features.description}")
    else:
        log.warning("`adata` has no expression matrix, so there are no markers. Add `X`, `raw` or a layer.")
    if nodes:
        hierarchy = trees.read_tree(store.get_ensemble(groupby or slots.TREE_KEY))
        return trees.tabulate_node_markers(
            hierarchy, GroupExpression(store, hierarchy.leaf, features), n_genes
        )
    grouping = Analysis(store).grouping if groupby is None else groups.read_grouping(store.adata, groupby)
    return GroupExpression(store, grouping.codes, features).tabulate_markers(grouping.names, n_genes)


@public_function
def boundary_markers(
    adata: AnnData,
    groupby: str | None = None,
    *,
    n_genes: int = 10,
    covariates: str | Sequence[str] = (),
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[GivenOptions],
) -> BoundaryMarkers:
    """What each boundary between neighbouring groups rests on: genes, or something technical.

    It reads up to 1,000 cells of each group. There are no p-values, since the groups came from the same data.

    Parameters
    ----------
    n_genes
        The number of genes for each boundary and direction.
    covariates
        Further columns of `obs`. Depth, mitochondrial share, doublet score and batch are found
        by their usual names.

    Returns
    -------
    Four tables.

    `genes`
        For each `group` and neighbour (`versus`), the genes that are highest in the group: the `effect`
        (Cohen's d), and on either side the `mean` and the `share` of cells that express it.
        `attrs["matrix"]` says which matrix was read.
    `covariates`
        For each boundary (`first`, `second`) and `covariate`, the `auc` with which it alone separates the
        two, from 0.5 to 1, and the group in which it is `higher`. The boundary is `technical` from 0.9,
        if one of its groups is flagged as an artefact of the other for that cause.
    `artefacts`
        Each flagged `group`, and the `cause`: `damaged` cells of `first`, `doublets` of `first` and `second`,
        or the same type as `first` in another `sample`. `covariate` shows it. `level` is the weight of the
        second parent of doublets, or the correlation with the group in the other sample.
    `doublets`
        The rows of those that are doublets.

    Examples
    --------
    >>> genes = co.get.boundary_markers(adata, "leiden").genes
    >>> genes.groupby(["group", "versus"], observed=True).size().max().item()
    10
    """
    n_genes = checks.check_integer("n_genes", n_genes, 1)
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, **options)
    analysis.select_genes(layer, use_raw, gene_symbols)
    evidence = analysis.evidence
    return BoundaryMarkers(
        evidence.tabulate_genes(n_genes),
        evidence.tabulate_covariates(checks.as_list(covariates)),
        evidence.doublets,
        evidence.artefacts,
    )
