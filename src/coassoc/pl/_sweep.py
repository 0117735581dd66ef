"""Plots of a resolution sweep."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator
from scipy.optimize import isotonic_regression

from .._adata import groups
from .._adata.accessors import public_function
from .._analysis.sweeps import SweepAnalysis
from .._storage import slots
from .._storage.store import Store
from . import _nodes
from . import _style as style


@public_function
def resolution_sweep(
    adata: AnnData,
    *,
    key: str = slots.SWEEP_KEY,
    n_jobs: int | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """The curves of :func:`coassoc.get.resolution_sweep`, with the recommendation marked. Three panels.

    Parameters
    ----------
    key
        The name of the sweep.

    Examples
    --------
    >>> co.tl.resolution_sweep(adata, [0.2, 1.0], n_runs=20)
    >>> axes = co.pl.resolution_sweep(adata, show=False)
    """
    return style.finalize(draw_curves(SweepAnalysis(Store(adata, n_jobs), key), ax), show)


def draw_curves(sweep: SweepAnalysis, ax: Axes | Sequence[Axes] | None = None) -> list[Axes]:
    table = sweep.table.assign(
        excess=sweep.table["inconsistency"] - 1,
        relative=sweep.table["score"].clip(lower=0) / sweep.table["score"].max(),
    )
    curves = {
        "count": {"n_clusters": "clusters", "n_islands": "islands", "n_distinct": "distinct clusters"},
        "higher is firmer": {
            "jaccard": "Jaccard",
            "share_stable": "cells in stable clusters",
            "share_distinct": "cells in distinct clusters",
            "silhouette": "silhouette",
            "relative": "score, of its highest",
        },
        "lower is firmer": {"pac": "PAC", "excess": "inconsistency - 1"},
    }
    colors = ("black", style.WITHIN_COLOR, style.VERDICT_COLORS["distinct"], style.BETWEEN_COLOR, "#CC79A7")
    axes = style.create_axes(ax, (11.5, 3.7), 3)
    for panel, (label, columns) in zip(axes, curves.items(), strict=True):
        for (column, name), rgb in zip(columns.items(), colors, strict=False):
            panel.plot(table[column], marker="o", markersize=3, color=rgb, label=name)
        if sweep.recommended is not None:
            panel.axvline(sweep.recommended, color="0.4", linewidth=0.7, linestyle="--")
        style.set_log_scale(panel.xaxis)
        panel.set(xlabel="resolution", ylabel=label)
        panel.set_ylim(bottom=min(-0.02 * panel.get_ylim()[1], panel.get_ylim()[0]))
        style.add_legend(panel, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    axes[0].yaxis.set_major_locator(MaxNLocator(integer=True))
    style.set_title(axes[0], f"The sweep {sweep.conclusion}")
    return axes


@public_function
def resolution_tree(
    adata: AnnData,
    *,
    color: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    key: str = slots.SWEEP_KEY,
    n_jobs: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """How clusters split from one resolution to the next. A node's shape is its verdict.

    No single resolution suits every lineage: :func:`consensus_tree` cuts each at its own depth.
    A line stands for 10% or more of the lower cluster's cells, and a node's area for its size.

    Parameters
    ----------
    color
        A column of `obs` or a gene, in place of the verdict. A node shows its majority label, or its mean.
    key
        The name of the sweep.

    Examples
    --------
    >>> co.tl.resolution_sweep(adata, [0.2, 1.0], n_runs=20)
    >>> ax = co.pl.resolution_tree(adata, show=False)
    """
    store = Store(adata, n_jobs)
    values = None if color is None else _nodes.read_values(store, color, layer, use_raw, gene_symbols)
    return style.finalize([draw_splits(SweepAnalysis(store, key), color, values, ax)], show)


def draw_splits(
    sweep: SweepAnalysis, color: str | None = None, values: pd.Series | None = None, ax: Axes | None = None
) -> Axes:
    adata = sweep.store.adata
    levels = [member.grouping.labels for member in sweep.members.values()]
    flows = [_compute_flow(upper, lower) for upper, lower in pairwise(levels)]
    positions = _compute_positions(flows, len(levels[0].categories))
    max_clusters = sweep.table["n_clusters"].max()
    (ax,) = style.create_axes(ax, (float(np.clip(2 + 0.36 * max_clusters, 6, 18)), 1.5 + 0.62 * len(levels)))
    for depth, flow in enumerate(flows):
        upper, lower = np.nonzero(flow >= 0.1)
        lines = [
            [(positions[depth][a], depth), (positions[depth + 1][b], depth + 1)]
            for a, b in zip(upper, lower, strict=True)
        ]
        ax.add_collection(LineCollection(lines, colors="0.6", linewidths=1.8 * flow[upper, lower], zorder=1))
    scale = min(1, 40 / max_clusters) ** 2
    x = np.concatenate(positions)
    y = np.repeat(np.arange(len(levels)), list(map(len, positions)))
    masks = [level.codes == code for level in levels for code in range(len(level.categories))]
    verdicts = sweep.verdicts.to_numpy()
    if values is None:
        colors = to_rgba_array([style.VERDICT_COLORS[verdict] for verdict in verdicts])[:, :3]
    elif values.dtype.kind in "fiu":
        colors = _nodes.color_by_mean(ax, values, masks, str(color))
    else:
        colors = _nodes.color_by_label(adata, str(color), masks)[0]
        _add_color_legend(ax, adata, str(color), colors)
    areas = scale * (50 + 400 * np.mean(masks, axis=1))
    entries = _nodes.draw_nodes(ax, x, y, areas, colors, verdicts, is_by_verdict=values is None)
    names = [name for level in levels for name in level.categories] if max_clusters <= 70 else []
    for position, row, area, name in zip(x, y, areas, names, strict=False):
        offset = (0, -0.72 * np.sqrt(area) - 1)  # a name inside a small node would overflow it
        ax.annotate(
            str(name),
            (position, row),
            offset,
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize=7 * scale**0.5,
        )
    ticks = [f"{r:g} (recommended)" if r == sweep.recommended else f"{r:g}" for r in sweep.table.index]
    style.label_ticks(ax.yaxis, ticks)
    ax.set(xticks=[], ylim=(len(levels) - 0.3, -0.5), ylabel="resolution")
    ax.spines["bottom"].set_visible(False)
    style.add_top_legend(ax, entries, 5)
    return ax


def _add_color_legend(ax: Axes, adata: AnnData, name: str, colors: np.ndarray) -> None:
    grouping = groups.read_grouping(adata, name, "color")
    used = set(map(tuple, colors))
    labelled = zip([*grouping.names, "mixed"], style.get_colors(adata, grouping), strict=True)
    entries = {label: style.make_handle(rgb) for label, rgb in labelled if tuple(rgb) in used}
    style.add_side_legend(ax, entries, 30, title=name)
    style.keep_legend(ax)


def _compute_flow(upper: pd.Categorical, lower: pd.Categorical) -> np.ndarray:
    """The fraction of each `lower` cluster's cells in each `upper` cluster."""
    counts = np.zeros((len(upper.categories) + 1, len(lower.categories) + 1))
    np.add.at(counts, (upper.codes, lower.codes), 1)
    return np.asarray((counts / np.maximum(counts.sum(axis=0), 1))[:-1, :-1])


def _compute_positions(flows: list[np.ndarray], n_roots: int) -> list[np.ndarray]:
    """Order each level under its parents; then, from the bottom, centre each node over its children."""
    ranks = [np.arange(n_roots)]
    for flow in flows:
        ranks.append(np.argsort(np.lexsort((ranks[-1] @ flow, ranks[-1][flow.argmax(axis=0)]))))
    positions = [ranks[-1].astype(float)]
    for rank, flow in zip(ranks[-2::-1], flows[::-1], strict=True):
        target = (flow @ positions[0] / np.maximum(flow.sum(axis=1), 1e-9) - rank)[np.argsort(rank)]
        positions.insert(0, isotonic_regression(target).x[rank] + rank)
    return positions
