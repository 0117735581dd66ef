"""Plots of verdicts and boundaries."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from .. import get
from .._adata import arrays
from .._adata.accessors import public_function
from .._analysis.analysis import Analysis
from .._analysis.options import GivenOptions
from .._base.types import Executor
from . import _embedding
from . import _style as style

LINE_STYLES: dict[str, dict[str, Any]] = {
    "gap": {"color": "0.45", "linewidth": 0.8, "linestyle": ":"},
    "too close to call": {"color": "0.25", "linewidth": 1.2, "linestyle": "--"},
    "continuous": {"color": "#0072B2", "linewidth": 3, "linestyle": "-"},
    "technical": {"color": "#D55E00", "linewidth": 2, "linestyle": (0, (4, 1, 1, 1))},
}


def _format_note(row: Any) -> str:
    parts = [row.verdict, f"{row.n_cells:,} cells"]
    if row.verdict == "continuous":
        parts[0] += f" with {row.neighbor}"
    if row.split_rate >= 0.1:
        parts.append(f"splits {row.split_rate:.0%}")
    if row.merge_rate >= 0.1:
        parts.append(f"merges {row.merge_rate:.0%} (rival {row.rival})")
    if getattr(row, "few_batches", False):
        parts.append(f"{row.batch_share:.0%} from {row.batch}")
    return ", ".join(parts)


@public_function
def cluster_stability(
    adata: AnnData,
    groupby: str | None = None,
    *,
    basis: str | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    **options: Unpack[GivenOptions],
) -> Axes | None:
    """The table of :func:`coassoc.get.cluster_stability` at a glance.

    Parameters
    ----------
    basis
        Draw the verdicts on this embedding instead, such as `"umap"`.

    Examples
    --------
    >>> ax = co.pl.cluster_stability(adata, "leiden", show=False)
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, **options)
    analysis.log_cautions()
    return style.finalize(
        [draw_jaccard(analysis, ax) if basis is None else draw_verdicts(analysis, basis, ax)], show
    )


def draw_verdicts(analysis: Analysis, basis: str, ax: Axes | None = None) -> Axes:
    points = arrays.read_basis(analysis.adata, basis)
    verdicts = analysis.stability.groups["verdict"]
    rgb = to_rgba_array([*(style.VERDICT_COLORS[verdict] for verdict in verdicts), "lightgray"])
    (ax,) = style.create_axes(ax, (5.4, 5.2))
    _embedding.draw_points(ax, points, analysis.grouping.codes, rgb, basis)
    _embedding.label_groups(ax, points, analysis.grouping)
    style.add_top_legend(ax, style.make_verdict_entries(verdicts), 5)
    return ax


def draw_jaccard(analysis: Analysis, ax: Axes | None = None) -> Axes:
    table = analysis.stability.groups
    k = len(table)
    rows = np.arange(len(table))
    (ax,) = style.create_axes(ax, (5, min(1.5 + k * (0.26 if k <= 30 else 0.13), 22)))
    colors = [style.VERDICT_COLORS[verdict] for verdict in table["verdict"]]
    ax.hlines(rows, 0, 1, color="0.93", linewidth=0.6, zorder=0)
    ax.axvline(analysis.options.min_jaccard, color="0.4", linewidth=0.7, linestyle="--")
    ax.hlines(rows, table["jaccard_low"], table["jaccard_high"], colors=colors, linewidth=2)
    ax.scatter(table["jaccard"], rows, 42 if k <= 30 else 20, colors, zorder=3, linewidths=0)
    ax.scatter(table["consensus"], rows, 40, "black", marker="|", linewidths=1, zorder=4)
    ax.set(xlim=(0, 1.02), ylim=(k - 0.4, -0.6), ylabel=table.index.name)
    ax.set_xlabel("Jaccard index with the runs' clusters, and its 95% interval")
    style.label_ticks(ax.yaxis, table.index)
    notes = [_format_note(row) for row in table.itertuples()]
    right_axis = ax.secondary_yaxis("right")
    right_axis.spines["right"].set_visible(False)
    style.label_ticks(right_axis.yaxis, notes)
    right_axis.tick_params(length=0, labelsize=style.FONT_SIZE - 1 if k <= 30 else 6)
    entries = style.make_verdict_entries(table["verdict"])
    style.add_top_legend(ax, entries | {"mean C within": style.make_handle("black", marker="|")}, 3)
    return ax


@public_function
def cluster_boundaries(
    adata: AnnData,
    groupby: str | None = None,
    *,
    basis: str | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    **options: Unpack[GivenOptions],
) -> Axes | None:
    """The groups on an embedding, with a line for each boundary: a gap, continuous, or technical.

    Of the gaps, only each group's closest is drawn, and those that runs cross.

    Parameters
    ----------
    basis
        The embedding. By default UMAP, t-SNE, PCA or any other, whichever there is.

    Examples
    --------
    >>> ax = co.pl.cluster_boundaries(adata, "leiden", show=False)
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, **options)
    return style.finalize(
        [draw_boundaries(analysis, _embedding.require_basis(analysis.adata, basis), ax)], show
    )


def draw_boundaries(analysis: Analysis, basis: str, ax: Axes | None = None) -> Axes:
    adata, grouping = analysis.adata, analysis.grouping
    points = arrays.read_basis(adata, basis)
    table = analysis.stability.boundaries
    technical = analysis.evidence.technical
    first = table["first"].cat.codes.to_numpy()
    second = table["second"].cat.codes.to_numpy()
    flagged = set(zip(technical["first"].cat.codes, technical["second"].cat.codes, strict=True))
    cases = [
        [pair in flagged for pair in zip(first, second, strict=True)],
        table["gap"],
        analysis.options.cutoffs.is_continuous(table["separation_high"]),
    ]
    kinds = np.select(
        [np.asarray(case, bool) for case in cases], ["technical", "gap", "continuous"], "too close to call"
    )

    centres = _embedding.compute_centres(points, grouping.codes).to_numpy()
    lengths = np.linalg.norm(centres[first] - centres[second], axis=1)
    shortest = np.full(len(centres), np.inf)
    np.fmin.at(shortest, np.concatenate([first, second]), np.tile(lengths, 2))
    is_close = (lengths <= np.maximum(shortest[first], shortest[second])) | (table["consensus"] >= 0.01)
    is_drawn = np.asarray(is_close | (kinds == "continuous") | (kinds == "technical"))

    (ax,) = style.create_axes(ax, (5.4, 5.2))
    _embedding.draw_points(ax, points, grouping.codes, style.get_colors(adata, grouping), basis, alpha=0.6)
    entries = {}
    for kind, line in LINE_STYLES.items():
        if len(rows := np.flatnonzero(is_drawn & (kinds == kind))):
            segments = np.stack([centres[first[rows]], centres[second[rows]]], axis=1)
            ax.add_collection(LineCollection(list(segments), label=kind, zorder=3, **line))
            entries[kind] = Line2D([], [], **line)
    _embedding.label_groups(ax, points, grouping)
    if entries:
        style.add_top_legend(ax, entries)
    return ax


@public_function
def ensemble_comparison(
    adata: AnnData,
    groupby: str | None = None,
    keys: Sequence[str] | None = None,
    *,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    **options: Unpack[GivenOptions],
) -> Axes | None:
    """Each group's Jaccard index under each ensemble. Those that are not recovered are outlined.

    Parameters
    ----------
    keys
        The ensembles. By default, all that are not part of a sweep or a tree.

    Examples
    --------
    >>> ax = co.pl.ensemble_comparison(adata, "leiden", show=False)
    """
    table = get.ensemble_comparison(adata, groupby, keys, n_jobs=n_jobs, executor=executor, **options)
    names, ensembles = table.index.unique(0), table.index.unique(1)
    jaccard = table["jaccard"].to_numpy().reshape(len(names), -1)
    recovered = table["recovered"].to_numpy().reshape(len(names), -1)
    height = min(1.3 + len(names) * (0.28 if len(names) <= 30 else 0.14), 22)
    (ax,) = style.create_axes(ax, (2.8 + 0.9 * len(ensembles), height))
    style.add_colorbar(
        ax, style.draw_matrix(ax, jaccard, aspect="auto"), "Jaccard index", (1.05, 0.5, 0.05, 0.5)
    )
    if len(names) <= 150:
        style.draw_values(ax, jaccard, min(8, style.fit_font_size(len(names), height - 1.3)))
    for row, column in zip(*np.nonzero(~recovered), strict=True):
        outline: dict[str, Any] = {
            "fill": False,
            "edgecolor": style.VERDICT_COLORS["unstable"],
            "linewidth": 1.3,
        }
        ax.add_patch(Rectangle((column - 0.46, row - 0.42), 0.92, 0.84, **outline))
    perturbed = zip(ensembles, table["perturb"], strict=False)
    style.label_ticks(ax.xaxis, [key if key == kind else f"{key}\n({kind})" for key, kind in perturbed])
    ax.tick_params(axis="x", labelrotation=0)
    style.label_ticks(ax.yaxis, names)
    ax.set_ylabel(names.name)
    return style.finalize([ax], show)
