"""Groups of cells on an embedding."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._adata import arrays, groups
from .._base.errors import MissingInputError
from . import _style as style

MAX_POINTS = 100_000
MAX_LABELS = 80


def require_basis(adata: AnnData, basis: str | None) -> str:
    if not (basis := basis or arrays.find_default_basis(adata)):
        raise MissingInputError("There is no embedding to draw on. Run `sc.tl.umap`, or pass `basis=`.")
    return basis


def draw_points(
    ax: Axes, points: np.ndarray, codes: np.ndarray, rgb: np.ndarray, basis: str, alpha: float = 1
) -> None:
    step = 1 + len(points) // MAX_POINTS
    x, y = points[::step].T
    size = min(20, 30_000 / len(x) + 0.3)
    ax.scatter(x, y, size, facecolors=rgb[codes[::step]], linewidths=0, alpha=alpha, rasterized=True)
    ax.set(xticks=[], yticks=[], xlabel=f"{basis} 1", ylabel=f"{basis} 2")


def compute_centres(points: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
    """The median coordinates, indexed by group code."""
    return pd.DataFrame(points).groupby(codes).median().drop(-1, errors="ignore")


def label_groups(ax: Axes, points: np.ndarray, grouping: groups.Grouping) -> None:
    centres = compute_centres(points, grouping.codes)
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "0.4", "linewidth": 0.5}
    size = style.fit_font_size(2 * len(centres)) + 1
    for code, (x, y) in centres.dropna().iloc[:MAX_LABELS].iterrows():
        ax.text(x, y, str(grouping.names[code]), ha="center", va="center", fontsize=size, bbox=box, zorder=5)
