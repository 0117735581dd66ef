"""Plots of each cell's margin and contrast."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes

from .._adata import arrays, groups
from .._adata.accessors import public_function
from .._analysis.analysis import Analysis
from .._base import checks
from .._base.types import Executor
from .._matrix.cell_scores import WEAK_MARGIN
from .._matrix.labelling import count_group_sizes
from .._storage import slots
from . import _embedding
from . import _style as style
from ._embedding import MAX_POINTS

POINTS_PER_GROUP = 400


@public_function
def boundary_contrast(
    adata: AnnData,
    groupby: str | None = None,
    *,
    basis: str | None = None,
    score: Literal["margin", "contrast", "rival"] = "margin",
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Each cell's margin and contrast, sorted within its group. Weak cells have their rival's colour.

    Every group gets the same width. Large groups are drawn at evenly spaced ranks, weak cells apart.

    Parameters
    ----------
    basis
        Draw on this embedding instead, such as `"umap"`.
    score
        What colours the embedding: `"margin"`, `"contrast"`, or `"rival"` for the weak cells' rivals.

    Examples
    --------
    >>> ax = co.pl.boundary_contrast(adata, "leiden", show=False)
    >>> ax = co.pl.boundary_contrast(adata, "leiden", basis="umap", show=False)
    """
    checks.check_choice("score", score, slots.CELL_SCORES)
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, min_support=min_support)
    return style.finalize([draw_contrast(analysis, basis, score, ax)], show)


def draw_contrast(
    analysis: Analysis, basis: str | None = None, score: str = "margin", ax: Axes | None = None
) -> Axes:
    adata, grouping = analysis.adata, analysis.grouping
    points = None if basis is None else arrays.read_basis(adata, basis)
    scores = analysis.cells
    rgb = style.get_colors(adata, grouping)
    if points is None:
        (ax,) = style.create_axes(ax, (float(np.clip(3.5 + 0.3 * len(grouping), 6, 14)), 4))
        _draw_by_group(ax, scores, grouping, rgb)
    else:
        (ax,) = style.create_axes(ax, (5.8, 5))
        _draw_on_embedding(ax, scores, grouping, rgb, points, score)
        ax.set(xticks=[], yticks=[], xlabel=f"{basis} 1", ylabel=f"{basis} 2")
    return ax


def _subsample(count: int, limit: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int)


def _draw_by_group(ax: Axes, scores: pd.DataFrame, grouping: groups.Grouping, rgb: np.ndarray) -> None:
    margin, contrast, weak = (scores[name].to_numpy() for name in ("margin", "contrast", "weak"))
    k = len(grouping)
    scored = np.flatnonzero(np.isfinite(margin))
    order = scored[np.lexsort((-margin[scored], grouping.codes[scored]))]
    positions = []
    drawn = []
    percentages = []
    ends = np.cumsum(count_group_sizes(grouping.codes[order], k))
    for g, cells in enumerate(np.split(order, ends[:-1])):
        n_strong = len(cells) - weak[cells].sum()
        limit = min(POINTS_PER_GROUP, MAX_POINTS // k)
        ranks = np.concatenate(
            [_subsample(n_strong, limit), n_strong + _subsample(len(cells) - n_strong, limit)]
        )
        positions.append(g - 0.42 + 0.84 * (ranks + 0.5) / max(1, len(cells)))
        drawn.append(cells[ranks])
        percentages.append(f"{1 - n_strong / len(cells):.0%}" if len(cells) else "n/a")
    x, cells = np.concatenate(positions), np.concatenate(drawn)
    contrast_color = "0.8"
    margin_color = "0.25"
    size = 9 if k <= 25 else 5
    ax.scatter(x, contrast[cells], size / 2, contrast_color, linewidths=0, rasterized=True)
    ax.scatter(
        x[~weak[cells]], margin[cells[~weak[cells]]], size / 2, margin_color, linewidths=0, rasterized=True
    )
    x = x[weak[cells]]
    cells = cells[weak[cells]]
    rivals = rgb[scores["rival"].cat.codes.to_numpy()[cells]]
    ax.scatter(x, margin[cells], 1.6 * size, facecolors=rivals, linewidths=0, rasterized=True)
    low = min(-0.05, np.fmin.reduce(np.append(margin, contrast), initial=0) - 0.05)
    height = 0.045 * (1 - low)
    ax.bar(range(k), height, 0.92, low - height, color=rgb[:-1], linewidth=0)
    ax.axhline(WEAK_MARGIN, color="0.4", linewidth=0.7, linestyle="--")
    ax.axhline(0, color="0.4", linewidth=0.5)
    ax.vlines(np.arange(1, k) - 0.5, low, 1.03, color="0.9", linewidth=0.5, zorder=0)
    ax.set(
        xlim=(-0.5, k - 0.5), ylim=(low - height, 1.03), xlabel=grouping.name, ylabel="margin and contrast"
    )
    style.label_ticks(ax.xaxis, grouping.names)
    top_axis = ax.secondary_xaxis("top")
    top_axis.spines["top"].set_visible(False)
    top_axis.tick_params(length=0)
    style.label_ticks(top_axis.xaxis, percentages)
    top_axis.tick_params(labelrotation=90 if k > 30 else 0, labelsize=style.fit_font_size(k, 8) - 1)
    top_axis.set_xlabel("weak cells", fontsize=style.FONT_SIZE, loc="right")
    entries = {
        "contrast": style.make_handle(contrast_color),
        "margin": style.make_handle(margin_color),
        "weak, in its rival's colour": style.make_handle(rgb[0]),
    }
    style.add_top_legend(ax, entries, height=1.11 if k > 30 else 1.08)


def _draw_on_embedding(
    ax: Axes, scores: pd.DataFrame, grouping: groups.Grouping, rgb: np.ndarray, points: np.ndarray, score: str
) -> None:
    cells = _subsample(len(points), MAX_POINTS)
    margin = scores["margin"].fillna(np.inf).to_numpy()
    cells = cells[np.argsort(-margin[cells], kind="stable")]  # weak cells on top
    options: dict[str, Any] = {"s": min(30, 40_000 / len(cells) + 0.3), "linewidths": 0, "rasterized": True}
    if score == "rival":
        rivals = np.where(scores["weak"], scores["rival"].cat.codes, -1)[cells]
        ax.scatter(points[cells, 0], points[cells, 1], facecolors=rgb[rivals], **options)
        entries = {grouping.names[g]: style.make_handle(rgb[g]) for g in np.unique(rivals[rivals >= 0])[:80]}
        style.add_side_legend(ax, entries | {"not weak": style.make_handle(rgb[-1])}, 22, title="rival")
    else:
        palette = colormaps["RdYlBu"].with_extremes(bad="lightgray")
        values = scores[score].to_numpy()[cells]
        image = ax.scatter(
            points[cells, 0],
            points[cells, 1],
            c=values,
            cmap=palette,
            vmin=0,
            vmax=1,
            plotnonfinite=True,
            **options,
        )
        style.add_colorbar(ax, image, f"{score} (0 or less in dark red)")
    _embedding.label_groups(ax, points, grouping)
    style.set_title(ax, f"{grouping.name}: {scores['weak'].mean():.1%} of cells are weak")
