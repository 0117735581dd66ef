"""Colours for nodes that represent sets of cells: by an annotation, a measurement or a gene."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from .._adata import arrays, gene_values, groups
from .._matrix.labelling import count_group_sizes
from .._storage.store import Store
from . import _style as style


def read_values(
    store: Store, color: str, layer: str | None, use_raw: bool | None, gene_symbols: str | None
) -> pd.Series:
    if not isinstance(color, str) or color in store.adata.obs.columns:
        return arrays.read_column(store.adata, color, "color")
    return pd.Series(
        gene_values.read_gene(
            gene_values.select_features(store.source, layer, use_raw, gene_symbols),
            color,
            "color",
            store.adata.n_obs,
        )
    )


def color_by_mean(ax: Axes, values: pd.Series, masks: Sequence[np.ndarray], name: str) -> np.ndarray:
    numbers = pd.Series(values.to_numpy(float, na_value=np.nan))
    means = np.ma.masked_invalid([numbers[mask].mean() for mask in masks])
    scale = ScalarMappable(Normalize(), colormaps["viridis"].with_extremes(bad="lightgray"))
    colors = scale.to_rgba(means)[:, :3]
    bar = ax.figure.colorbar(
        scale, ax=ax, shrink=min(1, 2 / (ax.figure.bbox.height / ax.figure.dpi)), anchor=(0, 1), aspect=14
    )
    bar.set_label(f"mean {name}", fontsize=style.FONT_SIZE)
    bar.ax.tick_params(labelsize=style.FONT_SIZE - 1)
    style.finalize([bar.ax], show=False)
    return np.asarray(colors)


def color_by_label(adata: AnnData, name: str, masks: Sequence[np.ndarray]) -> tuple[np.ndarray, list[str]]:
    """A node gets a label's colour only if that label is the majority of its labelled cells."""
    grouping = groups.read_grouping(adata, name, "color")
    codes, labels = [], []
    for mask in masks:
        counts = count_group_sizes(grouping.codes[mask], len(grouping))
        is_majority = 2 * counts.max() > counts.sum()
        codes.append(counts.argmax() if is_majority else -1)
        labels.append(
            f'{counts.max() / counts.sum():.0%} "{grouping.names[counts.argmax()]}"' if is_majority else ""
        )
    return style.get_colors(adata, grouping)[np.array(codes)], labels


def draw_nodes(
    ax: Axes,
    x: np.ndarray,
    y: np.ndarray,
    areas: np.ndarray,
    colors: np.ndarray,
    verdicts: np.ndarray,
    *,
    is_by_verdict: bool,
) -> dict[str, Any]:
    """A marker for each node, in the shape of its verdict. Return the entries for a legend."""
    entries = {}
    for verdict, marker in style.VERDICT_MARKERS.items():
        if len(rows := np.flatnonzero(verdicts == verdict)):
            ax.scatter(
                x[rows],
                y[rows],
                areas[rows],
                colors[rows],
                marker=marker,
                edgecolors="0.15",
                linewidths=0.5,
                zorder=3,
            )
            color = style.VERDICT_COLORS[verdict] if is_by_verdict else "white"
            entries[verdict] = style.make_handle(
                color, marker=marker, markeredgecolor="0.15", markeredgewidth=0.5
            )
    return entries
