"""Plots of replication and abundance."""

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .. import get
from .._adata.accessors import public_function
from . import _style as style


@public_function
def replication(
    adata: AnnData,
    groupby: str | None = None,
    *,
    ax: Axes | None = None,
    show: bool | None = None,
    **options: Any,
) -> Axes | None:
    """Each group's Jaccard index in each sample that is clustered alone, with a dot where it is found again.

    Parameters
    ----------
    options
        Those of :func:`coassoc.get.replication`, such as `batch_key`.

    Examples
    --------
    >>> ax = co.pl.replication(adata, "leiden", batch_key="phase", show=False)
    """
    table = get.replication(adata, groupby, **options)
    groups, samples = (table[name].cat.categories for name in ("group", "batch"))
    jaccard, is_found = (table[name].to_numpy().reshape(len(groups), -1) for name in ("jaccard", "is_found"))
    (ax,) = style.create_axes(ax, (min(3.4 + 0.3 * len(samples), 18), min(1.6 + 0.28 * len(groups), 20)))
    image = style.draw_matrix(ax, jaccard, aspect="auto")
    rows, columns = np.nonzero(is_found)
    ax.scatter(columns, rows, min(22, 900 / len(samples)), "white", edgecolors="black", linewidths=0.5)
    style.label_ticks(ax.xaxis, samples)
    style.label_ticks(
        ax.yaxis,
        [f"{name} ({n} of {len(samples)})" for name, n in zip(groups, is_found.sum(axis=1), strict=True)],
    )
    style.add_colorbar(ax, image, "Jaccard index", (1.04, 0.4, 0.04, 0.6))
    entries = {
        "found again": style.make_handle("white", markeredgecolor="black"),
        "too few cells": style.make_handle(style.UNDEFINED_COLOR, marker="s"),
    }
    style.add_top_legend(ax, entries)
    return style.finalize([ax], show)


@public_function
def abundance(
    adata: AnnData,
    groupby: str | None = None,
    *,
    ax: Axes | None = None,
    show: bool | None = None,
    **options: Any,
) -> Axes | None:
    """Each group's log2 fold change, with its interval over samples and that over runs.

    Parameters
    ----------
    options
        Those of :func:`coassoc.get.abundance`, such as `condition_key` and `batch_key`.

    Examples
    --------
    >>> adata.obs["sample"] = [f"sample {index % 6}" for index in range(adata.n_obs)]
    >>> adata.obs["treated"] = adata.obs["sample"] > "sample 2"
    >>> ax = co.pl.abundance(adata, "leiden", batch_key="sample", condition_key="treated", show=False)
    """
    table = get.abundance(adata, groupby, **options)
    rows = np.arange(len(table))
    (ax,) = style.create_axes(ax, (5.6, min(1.7 + 0.3 * len(table), 22)))
    ax.axvline(0, color="0.4", linewidth=0.7, linestyle="--")
    lines: dict[str, dict[str, Any]] = {
        "sample": {"color": "0.2", "linewidth": 1.2},
        "run": {"color": style.VERDICT_COLORS["continuous"], "linewidth": 7},
    }
    entries = {}
    for zorder, (name, line) in zip((2, 1), lines.items(), strict=True):
        if table[f"{name}_low"].notna().any():
            ax.hlines(rows, table[f"{name}_low"], table[f"{name}_high"], zorder=zorder, **line)
            entries[f"95% interval over {name}s"] = Line2D([], [], solid_capstyle="butt", **line)
    for label, color, mask in (
        ("holds across clusterings", "black", ~table["depends_on_clustering"]),
        ("depends on the clustering", style.BETWEEN_COLOR, table["depends_on_clustering"]),
    ):
        marker = "o" if color == "black" else "X"
        ax.scatter(
            table["log2_fold_change"][mask], rows[mask], 34, color, marker=marker, zorder=3, linewidths=0
        )
        entries[label] = style.make_handle(color, marker=marker)
    first, second = table.attrs["conditions"]
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=f"log2 fold change of the share, {second} over {first}")
    style.label_ticks(ax.yaxis, table.index)
    style.add_top_legend(ax, entries, 2)
    return style.finalize([ax], show)
