"""Whether each group replicates over samples, and whether a change survives another clustering."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from .._adata import designs
from .._adata.accessors import public_function
from .._analysis.abundance import match_runs, tabulate_abundance
from .._analysis.analysis import Analysis
from .._analysis.replication import tabulate_replication


@public_function
def replication(
    adata: AnnData,
    groupby: str | None = None,
    *,
    batch_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Cluster each sample alone, and see whether it shows each group.

    Each sample gets its own PCA of the variable genes, so an integration plays no part. Without genes, the
    embedding is used as it is. Up to 3,000 cells of a sample are clustered, and rare groups are kept whole.

    Parameters
    ----------
    batch_key
        The column of donors or samples. By default the one that an earlier call named.

    Returns
    -------
    A row for each `group` and `batch`, with its `n_cells` there. `jaccard` is the group's match with a
    cluster of that sample, at the resolution that suits it. `union_jaccard` is that with the coarse clusters
    inside it, up to resolution 0.5. `marker_correlation` compares its marker effects with those in the other
    samples. It `is_found` if either index exceeds 0.6 and its share of the sample, unless the correlation is
    under 0.5. With under ten cells inside or outside the group, all three are NaN.

    Examples
    --------
    >>> table = co.get.replication(adata, "leiden", batch_key="phase")
    >>> n_found = table.groupby("group")["is_found"].sum()
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, batch_key=batch_key)
    samples = designs.read_complete_column(analysis.adata, analysis.options.batch_key, "batch_key")
    analysis.select_genes(layer, use_raw, None)
    return tabulate_replication(analysis, samples)


@public_function
def matched_runs(adata: AnnData, groupby: str | None = None, *, key: str | None = None) -> pd.DataFrame:
    """Each run's labels in the names of your groups, so that any statistic can be repeated over the runs.

    Each cluster of a run takes the name of the group that holds most of it. A group that is finer than the
    runs is then missing from many; for such a labelling, pass the `key` of a tree.

    Returns
    -------
    Cells x runs, categorical. A cell that a run lacks is NaN.

    Examples
    --------
    >>> co.get.matched_runs(adata, "leiden").shape
    (700, 50)
    """
    analysis = Analysis(adata, groupby, key)
    columns = dict(enumerate(map(analysis.grouping.decode_labels, match_runs(analysis))))
    return pd.DataFrame(columns, analysis.adata.obs_names).rename_axis(columns="run")


@public_function
def abundance(
    adata: AnnData,
    groupby: str | None = None,
    *,
    condition_key: str,
    batch_key: str | None = None,
    conditions: Sequence[str] | None = None,
    pair_key: str | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Each group's change in share between two conditions, and whether it depends on the clustering.

    Samples are the replicates, never cells. Shares add up to 1, so a rise of one group lowers all others; for
    a model of that, use scCODA. For changes within a continuum, use Milo.

    Parameters
    ----------
    condition_key
        The column of conditions. Each sample must lie in one.
    batch_key
        The column of samples. By default the one that an earlier call named.
    conditions
        The reference, and the condition to compare with it. By default the column's two categories, in order.
    pair_key
        For a paired design, the column that links the samples of the two conditions, such as the donor.

    Returns
    -------
    A row per group, with these columns.

    `n_cells`, `share_first`, `share_second`
        Its cells in the two conditions, and the mean over each one's samples of its share.
    `log2_fold_change`
        Of the second share over the first. An absent group counts as half a cell.
    `sample_low`, `sample_high`
        A 95% interval over samples. It is NaN with one sample in a condition, and `attrs["note"]` says so.
    `run_low`, `run_high`, `sign_agreement`
        The range of the change over 95% of the runs, and the share of runs in which it has the same sign.
    `pooled_log2_fold_change`
        That of the group together with all that it runs into, is to be merged with, or is flagged
        as a copy of in another sample.
    `depends_on_clustering`
        Under 90% of the runs agree on the sign, or the pooled change is under half of its own.

    Examples
    --------
    >>> adata.obs["sample"] = [f"sample {index % 6}" for index in range(adata.n_obs)]
    >>> adata.obs["treated"] = adata.obs["sample"] > "sample 2"
    >>> table = co.get.abundance(adata, "leiden", batch_key="sample", condition_key="treated")
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, batch_key=batch_key, **options)
    design = designs.read_design(
        analysis.adata, analysis.options.batch_key, condition_key, conditions, pair_key
    )
    return tabulate_abundance(analysis, design)
