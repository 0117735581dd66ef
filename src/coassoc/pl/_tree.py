"""The plot of a consensus tree."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from .._adata.accessors import public_function
from .._analysis.trees import TreeAnalysis
from .._storage import slots
from .._storage.store import Store
from . import _nodes
from . import _style as style

CUT_COLOR = "0.91"


@public_function
def consensus_tree(
    adata: AnnData,
    *,
    color: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
    key: str = slots.TREE_KEY,
    n_jobs: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """The tree, with a row for each node. The rows of the default cut are shaded.

    A branch is as long as its node's persistence. A marker's shape is the verdict, and its size the cells.

    Parameters
    ----------
    color
        A column of `obs` or a gene. A node shows its most frequent label, or its mean.
        By default, the verdict.
    key
        The tree.

    Examples
    --------
    >>> co.tl.consensus_tree(adata)
    >>> ax = co.pl.consensus_tree(adata, color="bulk_labels", show=False)
    """
    store = Store(adata, n_jobs)
    values = None if color is None else _nodes.read_values(store, color, layer, use_raw, gene_symbols)
    return style.finalize([draw_tree(TreeAnalysis(store, key), color, values, ax)], show)


def draw_tree(
    tree: TreeAnalysis, color: str | None, values: pd.Series | None, ax: Axes | None = None
) -> Axes:
    adata = tree.analysis.adata
    nodes = tree.nodes
    n = len(tree.nodes)
    masks = list(tree.membership.to_numpy().T)
    pitch = float(np.clip(7 / n, 0.105, 0.26))  # inches
    size = min(style.FONT_SIZE - 1, 52 * pitch)
    (ax,) = style.create_axes(ax, (5.2, 1.5 + n * pitch))
    notes = [f"{count:,} cells" for count in nodes["n_cells"]]
    if values is None:
        colors = np.array([to_rgb(style.VERDICT_COLORS[verdict]) for verdict in nodes["verdict"]])
    elif values.dtype.kind in "fiu":
        colors = _nodes.color_by_mean(ax, values, masks, str(color))
    else:
        colors, labels = _nodes.color_by_label(adata, str(color), masks)
        notes = [f"{note}: {label}" if label else note for note, label in zip(notes, labels, strict=True)]
    for row in np.flatnonzero(nodes.get("few_batches", [])):
        notes[row] += f" ({nodes['batch_share'].iloc[row]:.0%} from {nodes['batch'].iloc[row]})"

    ends = _draw_branches(ax, nodes)
    areas = (72 * pitch) ** 2 * (0.16 + 0.7 * np.sqrt(nodes["n_cells"] / nodes["n_cells"].iloc[0])).to_numpy()
    verdicts = nodes["verdict"].to_numpy()
    entries = _nodes.draw_nodes(ax, ends, np.arange(n), areas, colors, verdicts, is_by_verdict=values is None)
    for row in np.flatnonzero(nodes["in_cut"]):
        ax.axhspan(row - 0.46, row + 0.46, color=CUT_COLOR, linewidth=0, zorder=0)
    style.add_top_legend(ax, entries | {"default cut": Patch(color=CUT_COLOR)}, 3)
    ax.set(ylim=(n - 0.3, -0.7), xlabel="persistence (doublings of the resolution)")
    ax.margins(x=0.05)
    ax.spines["left"].set_visible(False)
    right_axis = ax.secondary_yaxis("right")
    right_axis.spines["right"].set_visible(False)
    for axis, texts in ((ax.yaxis, list(nodes.index)), (right_axis.yaxis, notes)):
        axis.set_ticks(range(n), texts, fontsize=size)
        axis.set_tick_params(length=0)
        style.fit_figure(ax, texts, size)
        for label, is_cut in zip(axis.get_ticklabels(), nodes["in_cut"], strict=True):
            label.set(color="black" if is_cut else "0.4")
    return ax


def _draw_branches(ax: Axes, nodes: pd.DataFrame) -> np.ndarray:
    """Return the x coordinate of each branch's end. The root has no branch."""
    parents = nodes.index.get_indexer(nodes["parent"])
    ends = np.zeros(len(nodes))
    for row, parent in enumerate(parents[1:], 1):
        ends[row] = ends[parent] + nodes["persistence"].iloc[row]
    rows = np.arange(1, len(nodes))
    starts = ends[parents[1:]]
    ax.hlines(rows, starts, ends[1:], color="0.25", linewidth=1)
    ax.vlines(starts, parents[1:], rows, color="0.6", linewidth=0.6)
    return ends
