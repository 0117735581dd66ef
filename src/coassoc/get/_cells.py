"""A row for each cell."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import arrays, groups, multimodal
from .._adata.accessors import public_function
from .._analysis.analysis import Analysis
from .._base import checks
from .._base.types import Executor
from .._matrix import cell_scores
from ..results import Cells


@public_function
def cells(
    adata: AnnData, groupby: str, *, color: str | Sequence[str] = (), basis: str | None = None
) -> Cells:
    """Each cell's labels and coordinates as the plots read them, for figures of your own.

    It takes lazily read objects and MuData too.

    Parameters
    ----------
    groupby
        A labelling in `obs`.
    color
        Further labellings in `obs`.
    basis
        The embedding. By default UMAP, t-SNE, PCA or any other, whichever there is.

    Returns
    -------
    `groups` is categorical, with the groups in the order of every table. `annotations` has a categorical
    column for each `color`. `embedding` has two columns, whose name is the basis. Without an embedding
    it is None.

    Examples
    --------
    >>> co.get.cells(adata, "leiden").embedding.columns.name
    'umap'
    """
    arrays.require_anndata(adata)
    readable = multimodal.to_anndata(adata)

    def read_labels(name: str, option: str) -> pd.Categorical:
        return groups.read_grouping(readable, name, option, limit=np.inf).labels

    annotations = {name: read_labels(name, "color") for name in checks.as_list(color)}
    embedding = None
    if basis := basis or arrays.find_default_basis(readable):
        points = arrays.read_basis(readable, basis)
        embedding = pd.DataFrame(points, adata.obs_names, pd.Index([1, 2], name=basis))
    return Cells(
        pd.Series(read_labels(groupby, "groupby"), adata.obs_names, name=groupby),
        pd.DataFrame(annotations, adata.obs_names),
        embedding,
    )


@public_function
def boundary_contrast(
    adata: AnnData,
    groupby: str | None = None,
    *,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """The per-cell scores of :func:`coassoc.tl.boundary_contrast`, whether or not it has run.

    Returns
    -------
    A row per cell: its `group`, `contrast`, `margin`, `rival`, and whether it is `weak`.

    Examples
    --------
    >>> table = co.get.boundary_contrast(adata, "leiden")
    >>> weak_share = table.groupby("group", observed=True)["weak"].mean()
    """
    return Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, min_support=min_support).cells


@public_function
def item_consensus(
    adata: AnnData,
    groupby: str | None = None,
    *,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """The mean C of each cell with each group, over defined pairs, the cell itself left out.

    Returns
    -------
    Cells x groups. A cell without a label has NaN.

    Examples
    --------
    >>> usual_group = co.get.item_consensus(adata, "leiden").idxmax(axis=1)
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, min_support=min_support)
    means = cell_scores.compute_item_consensus(
        analysis.ensemble, analysis.grouping.codes, len(analysis.grouping)
    )
    return pd.DataFrame(means, adata.obs_names, analysis.grouping.names, copy=False)
