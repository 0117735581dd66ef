"""Verdicts on a labelling, their evidence, and the text that is made from them."""

from typing import Any, Unpack

import pandas as pd
from anndata import AnnData

from .._adata.accessors import public_function
from .._analysis.analysis import Analysis
from .._analysis.methods import write_methods
from .._analysis.options import GivenOptions
from .._analysis.summary import summarize_analysis
from .._base.types import Executor
from ..results import Merges


@public_function
def cluster_stability(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[GivenOptions],
) -> pd.DataFrame:
    """Give each group a verdict, with the evidence for it and a next step.

    Returns
    -------
    A row per group, with these columns.

    `n_cells`
        Its size.
    `persistence`, `resolution`, `resolution_low`, `resolution_high`
        For an annotation, or if `key` is a tree: as in :func:`consensus_tree`. The other columns are then
        those of its best `resolution`.
    `consensus`, `consensus_low`, `consensus_high`
        The mean C within it, and a 95% Monte Carlo interval.
    `jaccard`, `jaccard_low`, `jaccard_high`
        The mean over runs of its best Jaccard index with a cluster, and its 95% interval.
    `union_jaccard`
        The same with the union of the clusters that lie mostly inside it.
    `split_rate`, `merge_rate`
        The share of runs in which its largest piece is under `min_jaccard` of it, or of that piece's cluster.
    `rival`, `rival_consensus`
        The other group with the highest mean C to it, and that mean.
    `neighbor`
        The group that it is least separated from, which decides between distinct and continuous.
    `separation`, `separation_low`, `separation_high`
        By what share the density falls between the two, and an 80% interval.
    `island`
        A number for each set of groups that run into each other, with gaps all round.
    `verdict`
        `distinct`, `continuous`, `undetermined`, `subdivided` or `unstable`.
    `batch`, `batch_share`
        With `batch_key` or `unit`: its largest batch, and that batch's share.
    `effective_batches`, `expected_batches`
        The inverse Simpson index of its batches, and that of as many random cells.
    `few_batches`, `single_batch`
        Whether it rests on far fewer batches than expected; and whether most of it is from one.
    `held_out_auc`, `is_validated`
        After :func:`coassoc.tl.validate_boundaries`: the lowest AUC of its boundaries, and whether all are
        validated.
    `artefact`
        `damaged`, `doublets` or `sample` if it is flagged: see :func:`boundary_markers`.
    `next_step`
        What to do about it. It says to merge exactly where :func:`coassoc.tl.merge_clusters` does.

    Examples
    --------
    >>> table = co.get.cluster_stability(adata, "leiden")
    >>> trusted = table.index[table["verdict"] == "distinct"]
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, **options)
    analysis.log_cautions()
    return analysis.table


@public_function
def cluster_boundaries(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[GivenOptions],
) -> pd.DataFrame:
    """The judgement of :func:`coassoc.tl.cluster_stability` on each boundary between neighbouring groups.

    Returns
    -------
    A row per boundary: the groups `first` and `second`; the `separation` of the sparser one, from
    `separation_low` to `separation_high`; their mean C (`consensus`); the share of runs that put most of
    both in one cluster (`merge_rate`); whether both have a `gap`; and a `verdict`: `unstable` if they merge
    in over a quarter of the runs, and else `distinct`, `continuous` or `undetermined`. If the density falls
    away from one group towards a sparse one that is unstable or looks like doublets, `fringe` names that,
    and the boundary is not called `continuous`.

    After :func:`coassoc.tl.validate_boundaries`, also the `held_out_auc`, its 95% interval from
    `held_out_auc_low` to `held_out_auc_high`, the `n_splits` that drew the boundary, and `is_validated`. A
    boundary that no split drew is untested: it has no AUC, and is not validated.

    Examples
    --------
    >>> boundaries = co.get.cluster_boundaries(adata, "leiden")
    >>> without_gap = boundaries[boundaries["verdict"] == "continuous"]
    """
    return Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, **options).boundaries


@public_function
def merge_clusters(
    adata: AnnData,
    groupby: str | None = None,
    *,
    min_jaccard: float | None = None,
    merge_annotation: bool | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> Merges:
    """The merges that :func:`coassoc.tl.merge_clusters` makes, whether or not it has run.

    Parameters
    ----------
    groupby
        The clustering in `obs` that the runs repeat.
    min_jaccard
        As in :func:`coassoc.tl.merge_clusters`.
    merge_annotation
        Likewise. Without it, an annotation has no merges.

    Returns
    -------
    `labels` has each cell's merged group. `table` has a row for each part of a union but the largest: the
    `group`, the larger part that it goes with most (`partner`), the name of the union (`merged`), its `score`
    and the `merged_score`, its `jaccard` index, and the mean C (`consensus`) and `separation` of the pair.
    After :func:`coassoc.tl.validate_boundaries`, it has the columns that :func:`cluster_boundaries` gains.

    Examples
    --------
    >>> found = co.get.merge_clusters(adata, "leiden")
    >>> found.labels.nunique() + len(found.table) == adata.obs["leiden"].nunique()
    True
    """
    analysis = Analysis(
        adata,
        groupby,
        key,
        n_jobs=n_jobs,
        executor=executor,
        merge_jaccard=min_jaccard,
        merge_annotation=merge_annotation,
    )
    return Merges(
        pd.Series(analysis.merges.labels, adata.obs_names, name=analysis.grouping.name), analysis.merge_table
    )


@public_function
def summary(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[GivenOptions],
) -> dict[str, Any]:
    """The findings on one labelling, in plain words and plain values that JSON can hold.

    Returns
    -------
    A dictionary with these keys.

    `conclusion`, `cautions`
        Sentences: all findings, and what limits the verdicts.
    `key`, `groupby`, `batch_key`, `min_support`, `gene_matrix`
        What was read.
    `n_runs`, `perturb`, `n_distinct_draws`, `is_tree`, `own_scales`
        The runs, and whether each group was judged at its own resolution.
    `n_cells`, `n_groups`, `n_weak_cells`, `n_cells_in_no_run`
        Counts.
    `verdicts`
        The groups under each verdict.
    `n_recovered`, `share_recovered`, `share_distinct`
        The groups that are recovered or `subdivided`, and the share of the cells in those and in distinct
        ones.
    `forced`, `resolution_conflict`, `replaced_embedding`
        Why the partition looks forced, why the runs do not repeat it, and the embedding that changed since.
        Each is empty if it does not apply.
    `merges`
        The parts of each recommended union.
    `few_batches`, `single_batch`, `replication`
        With a `batch_key`: the groups that are flagged, and in how many samples each is found again.
    `artefacts`, `technical`
        The cause of each flagged group; and each boundary that a covariate explains, with that covariate.
    `validation`
        After :func:`coassoc.tl.validate_boundaries`: its input, its counts, and the boundaries that failed or
        are untested.

    Examples
    --------
    >>> co.get.summary(adata, "leiden")["forced"]
    ''
    """
    return summarize_analysis(Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, **options))


@public_function
def methods(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str | None = None,
    **options: Unpack[GivenOptions],
) -> str:
    """A paragraph for a paper's methods section, from the recorded protocol, rule and cut-offs.

    Returns
    -------
    Plain text.

    Examples
    --------
    >>> "80% of the cells" in co.get.methods(adata)
    True
    """
    return write_methods(Analysis(adata, groupby, key, allow_unlabelled=True, **options))
