"""Tools that judge a labelling, score its cells and merge its groups."""

from typing import Any

import numpy as np
from anndata import AnnData

from .._adata import arrays, groups
from .._adata.accessors import public_function
from .._analysis import ladders, recommendation, scores, validation
from .._analysis.analysis import Analysis
from .._analysis.methods import describe_validation_input
from .._analysis.options import record_options
from .._base import checks, log
from .._base.errors import InputError
from .._base.limits import MAX_RUNS
from .._base.types import Executor, Seed
from .._genes.held_out import N_SPLITS
from .._stability import agreement
from .._storage import ownership, record, slots
from .._storage.transaction import Transaction


@public_function
def cluster_stability(
    adata: AnnData,
    groupby: str | None = None,
    *,
    batch_key: str | None = None,
    consistency: bool = False,
    min_jaccard: float | None = None,
    min_separation: float | None = None,
    max_p_value: float | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    check_resolution: bool | None = None,
    min_support: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Judge each group, and each boundary between neighbouring groups.

    A verdict asks two things: do the runs recover the group, and does a gap in density separate it?
    Leiden slices a continuum the same way each time, so recovery alone would mislead.

    An option that you leave out keeps the value that you last gave for this labelling, or for one that it
    derives from. The defaults are `min_jaccard=0.75`, `min_separation=0.65` and `max_p_value=0.1`.

    Parameters
    ----------
    batch_key
        A column of `obs`. Groups that rest on few of its values are flagged. By default, the column that
        any earlier call named, or the runs' `unit`.
    consistency
        Also score each cell by how alike its clusters are in any two runs. Time grows with runs squared.
    min_jaccard
        A group is recovered from this mean Jaccard index.
    min_separation
        A gap is a fall in density of this share, from a group's centre towards a neighbour.
    max_p_value
        The chance that a separation lies below its interval, and likewise above.
    use_rep
        The embedding in which to seek gaps. By default, that of the runs.
    n_pcs
        The number of its columns to use.
    check_resolution
        Refuse a clustering that the runs do not repeat, and judge an annotation at each group's own scale.
        With False, any labelling is judged by the runs as they are.
    key_added
        The prefix of the consistency column, as in :func:`boundary_contrast`.

    Returns
    -------
    Records the options, and every later result on the labelling follows them, also after renaming and
    merging. In `uns["coassoc"][key]["stability"]` is a copy of the tables of
    :func:`coassoc.get.cluster_stability` and :func:`coassoc.get.cluster_boundaries`, for other programs to
    read. Writes `obs["{key_added}_consistency"]` on request.

    Examples
    --------
    >>> co.tl.cluster_stability(adata, "leiden", consistency=True)
    >>> bool(adata.obs["leiden_consistency"].between(0, 1).all())
    True
    """
    analysis = Analysis(
        adata, groupby, key, n_jobs=n_jobs, executor=executor, batch_key=batch_key, min_jaccard=min_jaccard,
        min_separation=min_separation, max_p_value=max_p_value, use_rep=use_rep, n_pcs=n_pcs,
        check_resolution=check_resolution, min_support=min_support,
    )  # fmt: skip
    stored, grouping = analysis.stored, analysis.grouping
    transaction = Transaction(adata, copy=copy)
    prefix = scores.choose_prefix(analysis, key_added, ("consistency",) if consistency else ())
    start = log.info(f"judging the groups of {grouping.name!r}")
    stored.set_result("stability", grouping.name, {"prefix": prefix, **_copy_tables(analysis)})
    scores.store_mean_c(analysis)
    if consistency:
        is_labelled = grouping.codes >= 0
        values = np.full(adata.n_obs, np.nan)
        values[is_labelled] = agreement.compute_consistency(analysis.ensemble.subset(is_labelled))
        ownership.write_column(stored, transaction, f"{prefix}_consistency", values)
    analysis.log_cautions()
    log.info("    finished", time=start, deep="read the table with `co.get.cluster_stability`")
    return _commit_analysis(analysis, transaction)


@public_function
def boundary_contrast(
    adata: AnnData,
    groupby: str | None = None,
    *,
    min_support: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Score how firmly each cell belongs to its group.

    A cell's item consensus with a group is its mean C with that group's other cells. Its *contrast*
    is that with its own group minus its mean C with all cells outside. Its *rival* is the other group
    with its highest item consensus, and its *margin* the lead over that. Below 0.5, it is weak. For the
    margin in a merged or `subdivided` group, the clusters of a run that lie inside that group count as one.

    Parameters
    ----------
    key_added
        The prefix of the columns. By default `groupby`, after `{key}_` for an ensemble other than the
        default. Columns of your own are replaced only if named here.

    Returns
    -------
    Writes `obs["{key_added}_contrast"]`, `obs["{key_added}_margin"]` and `obs["{key_added}_rival"]`.

    Examples
    --------
    >>> co.tl.boundary_contrast(adata, "leiden")
    >>> weak = adata[adata.obs["leiden_margin"] < 0.5]
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, min_support=min_support)
    transaction = Transaction(adata, copy=copy)
    prefix = scores.choose_prefix(analysis, key_added, slots.CELL_SCORES)
    start = log.info(f"computing the boundary contrast of {analysis.grouping.name!r}")
    scores.write_columns(analysis, transaction, prefix)
    log.info("    finished", time=start, deep=f"added `.obs['{prefix}_contrast']`, `_margin` and `_rival`")
    return _commit_analysis(analysis, transaction)


@public_function
def merge_clusters(
    adata: AnnData,
    groupby: str | None = None,
    *,
    min_jaccard: float | None = None,
    merge_annotation: bool | None = None,
    key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Make the recommended merges: those that `next_step` and the report advise.

    A group's *score* says how well it comes back across subsamples and resolutions. Groups are merged where
    their union scores better than they do, after a cost for each group. No merge crosses a valley in
    density, no single cell moves, and merging again changes nothing.

    Parameters
    ----------
    groupby
        The clustering in `obs` that the runs repeat.
    min_jaccard
        Two groups that both reach this mean Jaccard index in the runs, whole or in parts, stay apart. By
        default the value last given, or 0.75.
    merge_annotation
        Merge named types that no one clustering made. Otherwise they are refused.
    key_added
        The column to write; by default `"{groupby}_merged"`. One of your own is replaced only if named here.

    Returns
    -------
    Writes `obs[key_added]` and its colours. Untouched groups keep their names and colours, and the others are
    named like "2+7", or "2+" after the largest of many parts. :func:`coassoc.get.merge_clusters` lists the
    merges with their evidence.

    Examples
    --------
    >>> co.tl.merge_clusters(adata, "leiden")
    >>> bool(adata.obs["leiden_merged"].nunique() <= adata.obs["leiden"].nunique())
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
    stored, groupby = analysis.stored, analysis.grouping.name
    transaction = Transaction(adata, copy=copy)
    default_name = slots.get_merged_column(stored.key, groupby)
    name = ownership.choose_column(stored, default_name, key_added)
    if not analysis.allows_merges:
        raise InputError(
            f"`obs[{groupby!r}]` is an annotation, and merging could join types that you told apart. "
            "Merge your clustering instead, or pass `merge_annotation=True`."
        )
    start = log.info(f"merging the groups of {groupby!r}")
    plan = analysis.merges
    ownership.write_column(stored, transaction, name, plan.labels, is_default_name=name == default_name)
    _write_colors(analysis, transaction, name)
    stored.set_result("merges", name, recommendation.build_merge_entry(analysis))
    if name != groupby:  # its next steps may change
        _refresh_stored_tables(analysis)
    log.info("    finished", time=start, deep=f"made {len(plan.table)} merges and added `.obs[{name!r}]`")
    return _commit_analysis(analysis, transaction)


@public_function
def validate_boundaries(
    adata: AnnData,
    groupby: str | None = None,
    *,
    n_splits: int = N_SPLITS,
    batch_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    rng: Seed = 0,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test whether each boundary is more than noise, on genes that played no part in drawing it.

    Each split clusters the cells anew on half of the genes, and measures how well the other half tells the
    two sides of a boundary apart. A validated boundary is not noise. It may still part two states of one
    type, or two batches. Up to 15,000 cells are read, equally many of each group. The boundaries after the
    recommended merges are tested too.

    The genes are those of your PCA. If the embedding cannot be refitted from them, as after Harmony or scVI,
    a PCA of the 2,000 most variable genes is used, centred within each batch. It takes 50 features or more.

    Parameters
    ----------
    n_splits
        The number of random halves.
    batch_key
        The batches to centre where the embedding cannot be refitted. By default the column that an earlier
        call named, or one of a usual name.
    layer
        Take the variable genes of this matrix, instead of those of your PCA.
    use_raw
        Likewise take them from `raw`, or from `X` if False.

    Returns
    -------
    Records the results. :func:`coassoc.get.cluster_boundaries` and the other tables, the summary, the methods
    and the report then show them, for as long as both groups of a boundary keep their cells.

    Examples
    --------
    >>> co.tl.validate_boundaries(adata, "leiden")
    >>> bool(co.get.cluster_boundaries(adata, "leiden")["is_validated"].any())
    True
    """
    n_splits = checks.check_integer("n_splits", n_splits, 1, MAX_RUNS)
    seed = checks.resolve_seed(rng)
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, batch_key=batch_key)
    transaction = Transaction(adata, copy=copy)
    start = log.info(f"validating the boundaries of {analysis.grouping.name!r} on held-out genes")
    entry = validation.validate_boundaries(analysis, n_splits, seed, layer, use_raw)
    if not entry["is_refitted"] and layer is None and use_raw is None:
        log.warning(
            "The embedding cannot be refitted from the genes. The test used "
            f"{describe_validation_input(entry)}."
        )
    _refresh_stored_tables(analysis)
    log.info("    finished", time=start, deep="read the results with `co.get.cluster_boundaries`")
    return _commit_analysis(analysis, transaction)


def _refresh_stored_tables(analysis: Analysis) -> None:
    name = analysis.grouping.name
    if entry := analysis.stored.get_result("stability", name):
        analysis.stored.set_result("stability", name, entry | _copy_tables(analysis))


def _copy_tables(analysis: Analysis) -> dict[str, Any]:
    return {
        "options": analysis.options._asdict(),
        "table": record.convert_table(analysis.table),
        "boundaries": record.convert_table(analysis.boundaries),
    }


def _write_colors(analysis: Analysis, transaction: Transaction, name: str) -> None:
    """Each merged group gets the colour of its largest part, unless the user chose colours for the column."""
    stored = analysis.stored
    # Subsetting drops the colours of unused groups, so a subsequence of the recorded ones is unedited.
    recorded = iter(stored.get_result("colors", name).get("values", ()))
    present = arrays.load_uns_entry(analysis.adata.uns.get(f"{name}_colors", []))
    if name == analysis.grouping.name or all(color in recorded for color in present):
        palette = groups.get_colors(analysis.adata, analysis.grouping)
        colors = [palette[members[0]] for members in analysis.merges.members]
        transaction.set("uns", f"{name}_colors", colors)
        stored.set_result("colors", name, {"values": list(colors)})


def _commit_analysis(analysis: Analysis, transaction: Transaction) -> AnnData | None:
    record_options(analysis.stored, analysis.grouping.name, analysis.grouping.labels, analysis.given_options)
    if "ladder" in vars(analysis):  # this call needed it
        ladders.store_ladder(analysis.stored, transaction, analysis.ladder)
    analysis.stored.save(transaction)
    return transaction.commit()
