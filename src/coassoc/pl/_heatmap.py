"""The heatmap of C between cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex
from scanpy.plotting.legacy import palettes
from scipy.optimize import isotonic_regression

from .._adata import arrays
from .._adata import groups as labellings
from .._adata.accessors import public_function
from .._analysis import trees
from .._analysis.analysis import Analysis
from .._base import checks
from .._base.arithmetic import ceil_div
from .._base.errors import CoassocError
from .._base.types import Executor
from .._matrix import heatmap
from .._storage.lineage import compare_partitions
from .._tree import tree
from . import _style as style

STRIP_SIZE = 0.025
MAX_LABELS = 75
MAX_LEGEND_ENTRIES = 20
LEGEND_ROWS = 22
STRIP_PALETTES = (("Set3", "Dark2"), ("tab20b",), ("Dark2", "Pastel1", "Accent"))


@public_function
def coassoc_heatmap(
    adata: AnnData,
    groupby: str | None = None,
    *,
    groups: Sequence[str | int] | None = None,
    color: str | Sequence[str] = (),
    support: bool = False,
    n_pixels: int = 800,
    cmap: str = "Blues",
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """C as a heatmap, with related groups adjacent and sub-blocks kept together.

    Where there is no labelling to take, it orders the cells itself. The title says when
    the partition looks forced. For a tree, C is pooled over its resolutions, and every node is outlined.

    Parameters
    ----------
    groups
        Zoom to these groups.
    color
        Further columns of `obs`, each drawn as a strip in a palette of its own, unless you chose its colours.
    support
        Draw m instead of C.
    n_pixels
        The side of the picture. With more cells than this, a pixel is the mean of its pairs.
    cmap
        The colour map.

    Examples
    --------
    >>> ax = co.pl.coassoc_heatmap(adata, "leiden", color="phase", show=False)
    """
    analysis = Analysis(
        adata, groupby, key, n_jobs=n_jobs, executor=executor, min_support=min_support, allow_unlabelled=True
    )
    options: dict[str, Any] = {
        "groups": groups,
        "color": color,
        "support": support,
        "n_pixels": n_pixels,
        "cmap": cmap,
    }
    return style.finalize([draw_heatmap(analysis, ax=ax, **options)], show)


def _find_hierarchy(analysis: Analysis) -> tree.Tree | None:
    """The tree, if each group of the labelling is a contiguous range of its leaves."""
    try:
        hierarchy = trees.read_tree(analysis.stored)
    except CoassocError:
        return None
    codes = analysis.grouping.codes
    in_leaf_order = codes[np.unique(hierarchy.leaf, return_index=True)[1]]
    is_contiguous = np.count_nonzero(np.diff(in_leaf_order[in_leaf_order >= 0])) < len(analysis.grouping)
    return (
        hierarchy
        if analysis.grouping.name and is_contiguous and compare_partitions(codes, hierarchy.leaf)
        else None
    )


def draw_heatmap(
    analysis: Analysis,
    *,
    groups: Sequence[str | int] | None = None,
    color: str | Sequence[str] = (),
    support: bool = False,
    n_pixels: int = 800,
    cmap: str = "Blues",
    ax: Axes | None = None,
) -> Axes:
    adata, stored, ensemble, grouping = analysis.adata, analysis.stored, analysis.ensemble, analysis.grouping
    n_pixels = checks.check_integer("n_pixels", n_pixels, 10, 5000)
    selected = (
        np.arange(len(grouping)) if groups is None else labellings.select_codes(grouping, groups, "groups")
    )
    strips = {
        name: _build_strip(adata, name, k)
        for k, name in enumerate(checks.as_list(() if color is None else color))
    }
    codes = pd.Index(selected).get_indexer(grouping.codes)
    hierarchy = _find_hierarchy(analysis)
    if hierarchy:  # the leaves are in the order of the tree
        codes = pd.factorize(np.where(codes >= 0, hierarchy.leaf, np.nan), sort=True)[0]
    cells = heatmap.order_cells(ensemble, codes, codes.max() + 1, keep_order=bool(hierarchy))
    values = heatmap.compute_pixels(ensemble, cells, n_pixels, support=support)
    heading = f"{len(cells):,} cells, {ensemble.n_runs} runs"
    if stored.is_tree:
        heading += f" from {len(stored.ladder.resolutions)} resolutions"
    elif analysis.mismatch:
        heading += "\nThese runs do not repeat this clustering"
    elif grouping.name and (forced := analysis.stability.explain_forced()):
        heading += f"\nLooks forced: {forced}"

    (ax,) = style.create_axes(ax, (7.7, 6.2))
    n = len(cells)
    vmax = ensemble.n_runs if support else 1
    image = style.draw_matrix(
        ax, values, vmax, cmap, extent=(0, n, n, 0), interpolation="auto", interpolation_stage="data"
    )
    ax.set(xticks=[], yticks=[])
    style.add_colorbar(
        ax, image, "runs with both cells (m)" if support else "co-association (C)", (1.03, 0.72, 0.025, 0.28)
    )
    if grouping.name:
        rgb = style.get_colors(adata, grouping)[grouping.codes]
        _draw_strip(
            ax.inset_axes((-1.3 * STRIP_SIZE, 0, STRIP_SIZE, 1)), rgb[cells], len(values), vertical=True
        )
        _label_groups(ax, grouping.names, grouping.codes[cells])
    if hierarchy:
        _outline_nodes(ax, hierarchy.leaves, hierarchy.leaf[cells])
    legends = {"": {"undefined": style.UNDEFINED_COLOR}} if np.isnan(values).any() else {}
    for level, (name, (rgb, entries)) in enumerate(strips.items()):
        strip = ax.inset_axes((0, 1 + STRIP_SIZE * (0.3 + 1.2 * level), 1, STRIP_SIZE))
        _draw_strip(strip, rgb[cells], len(values), vertical=False)
        strip.text(1.01, 0.5, name, transform=strip.transAxes, va="center", fontsize=style.FONT_SIZE - 1)
        legends[name] = entries
    _draw_legends(ax, {name: entries for name, entries in legends.items() if entries})
    style.set_title(ax, heading, y=1 + STRIP_SIZE * (0.3 + 1.2 * len(strips)))
    return ax


def _draw_legends(ax: Axes, legends: dict[str, dict[Any, Any]]) -> None:
    """One legend with a heading for each strip, in as many columns as full-size text needs."""
    labels: list[str] = []
    handles, headings = [], []
    for name, entries in legends.items():
        if name:
            headings.append(len(labels))
            handles.append(style.make_handle("none"))
            labels.append(name)
        handles += [style.make_handle(color, marker="s") for color in entries.values()]
        labels += entries
    if not labels:
        return
    n_columns = 1 + (len(labels) - 1) // LEGEND_ROWS
    size = style.FONT_SIZE - 1
    layout: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 0.69), "ncols": n_columns}
    legend = ax.legend(handles, labels, frameon=False, fontsize=size, handletextpad=0.2, **layout)
    for position in headings:
        legend.get_texts()[position].set_fontweight("bold")
    style.fit_figure(ax, [f"{label}    " * n_columns for label in labels], size)


def _list_colors(colormap: str) -> list[Any]:
    palette = plt.get_cmap(colormap)
    # tab20b lists four tones of one hue in a row.
    order = np.argsort(np.arange(palette.N) % 4, kind="stable")
    return list(palette(order)[:, :3])


def _choose_colors(adata: AnnData, grouping: labellings.Grouping, position: int) -> np.ndarray:
    """scanpy gives every column the same palette, so a strip would be confused with the groups."""
    rgb = style.get_colors(adata, grouping)
    defaults = [*palettes.default_20, *palettes.default_28, *palettes.default_102, *_list_colors("tab10")]
    if set(map(to_hex, labellings.read_stored_colors(adata, grouping.name))) <= set(map(to_hex, defaults)):
        names = STRIP_PALETTES[position % len(STRIP_PALETTES)]
        rgb[:-1] = np.resize([color for name in names for color in _list_colors(name)], (len(grouping), 3))
    return rgb


def _build_strip(adata: AnnData, name: str, position: int) -> tuple[np.ndarray, dict[Any, Any]]:
    """Each cell's colour, and the entries for the legend."""
    values = arrays.read_column(adata, name, "color")
    if values.dtype.kind in "fiu":
        numbers = np.ma.masked_invalid(values.to_numpy(float, na_value=np.nan))
        palette = plt.get_cmap("viridis")
        extremes = {}
        if numbers.count():
            extremes = {f"{numbers.min():.3g}": palette(0.0), f"{numbers.max():.3g}": palette(1.0)}
        return palette.with_extremes(bad="lightgray")(Normalize()(numbers))[:, :3], extremes
    grouping = labellings.read_grouping(adata, name, "color")
    rgb = _choose_colors(adata, grouping, position)
    entries = dict(zip(grouping.names.astype(str), rgb, strict=False))
    return rgb[grouping.codes], entries if len(grouping) <= MAX_LEGEND_ENTRIES else {}


def _draw_strip(ax: Axes, rgb: np.ndarray, n_pixels: int, *, vertical: bool) -> None:
    starts = ceil_div(np.arange(n_pixels) * len(rgb), n_pixels)
    blended = np.clip(np.add.reduceat(rgb, starts) / np.diff(starts, append=len(rgb))[:, None], 0, 1)
    ax.imshow(blended[:, None] if vertical else blended[None], aspect="auto", interpolation="nearest")
    ax.set_axis_off()


def _outline_nodes(ax: Axes, leaves: list[str], leaf: np.ndarray) -> None:
    for leaf_mask in tree.map_leaves(tree.list_nodes(leaves)[1:], leaves):
        if len(indices := np.flatnonzero(leaf_mask[leaf])):
            corner = (indices[0], indices[0])
            side = len(indices)
            ax.add_patch(
                plt.Rectangle(corner, side, side, fill=False, linewidth=0.5, edgecolor=style.BETWEEN_COLOR)
            )


def _label_groups(ax: Axes, names: pd.Index, codes: np.ndarray) -> None:
    """Outline and label the largest blocks, offsetting labels that would overlap."""
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    sizes = np.diff(starts, append=len(codes))
    labelled = np.sort(np.argsort(-sizes, kind="stable")[:MAX_LABELS])
    centres = 1 - (starts + sizes / 2)[labelled][::-1] / len(codes)
    offsets = min(0.032, 1 / len(labelled)) * np.arange(len(labelled))
    positions = np.clip(isotonic_regression(centres - offsets).x, 0.005, 0.995 - offsets[-1]) + offsets
    arrow = {
        "arrowstyle": "-",
        "linewidth": 0.4,
        "color": "0.4",
        "relpos": (1, 0.5),
        "shrinkA": 0,
        "shrinkB": 0,
    }
    style.fit_figure(ax, names, style.fit_font_size(len(labelled), 6))
    for block, centre, position in zip(labelled[::-1], centres, positions, strict=True):
        ax.annotate(
            str(names[codes[starts[block]]]),
            (-1.3 * STRIP_SIZE, centre),
            (-3.2 * STRIP_SIZE, position),
            xycoords="axes fraction",
            ha="right",
            va="center",
            fontsize=style.fit_font_size(len(labelled), 6),
            arrowprops=arrow,
        )
        corner = (starts[block], starts[block])
        ax.add_patch(
            plt.Rectangle(corner, sizes[block], sizes[block], fill=False, linewidth=0.4, edgecolor="0.25")
        )
