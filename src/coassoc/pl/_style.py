"""Shared plotting helpers: axes, colours, legends and labels."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib import colors, ticker
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.cm import ScalarMappable
from matplotlib.image import AxesImage
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text
from scanpy import settings

from .._adata import groups
from .._base.errors import InputError

VERDICT_COLORS = {  # they differ in lightness too, for red-green colour blindness
    "distinct": "#009E73",
    "continuous": "#56B4E9",
    "undetermined": "#999999",
    "subdivided": "#E69F00",
    "unstable": "#882255",
}
VERDICT_MARKERS = dict(zip(VERDICT_COLORS, "osD^X", strict=True))
WITHIN_COLOR = "#1f5fa8"
BETWEEN_COLOR = "#D55E00"
MUTED_COLOR = "#c4c4c4"
UNDEFINED_COLOR = "#f2c879"
FONT_SIZE = 9
_FIGURE_GID = "coassoc-figure"
# These have no glyph, and most are invalid in SVG. Newlines are allowed.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def escape_text(name: object) -> str:
    """Escape control characters, so that names which differ only in them remain distinguishable."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(name))


def create_axes(ax: Axes | Sequence[Axes] | None, size: tuple[float, float], count: int = 1) -> list[Axes]:
    """Return a row of `count` axes: new if `ax` is None, otherwise `ax` or insets of it."""
    if ax is None:
        axes = list(
            plt.subplots(1, count, figsize=size, layout="constrained", squeeze=False, gid=_FIGURE_GID)[1][0]
        )
    elif not isinstance(ax, Axes):
        if len(axes := list(np.ravel(np.array(ax, object)))) != count:
            raise InputError(f"`ax` must be one Axes, or {count} of them, not {len(axes)}.")
    elif count > 1:
        ax.set_axis_off()
        axes = [ax.inset_axes(((k + 0.2) / count, 0, 0.75 / count, 1)) for k in range(count)]
    else:
        axes = [ax]
    for panel in axes:
        panel.grid(visible=False)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=FONT_SIZE)
        for text in (panel.xaxis.label, panel.yaxis.label):
            text.set_fontsize(FONT_SIZE + 1)
    return axes


def fit_figure(ax: Axes, names: Iterable[object], size: float, *, vertical: bool = False) -> None:
    """Enlarge a figure from `create_axes` to fit `names`, so that its axes do not shrink."""
    if (figure := ax.get_figure(root=True)) and figure.get_gid() == _FIGURE_GID:
        extra = (
            np.clip(max((len(escape_text(name)) for name in names), default=0) - 4, 0, 150) * 0.55 * size / 72
        )
        figure.set_size_inches(figure.get_size_inches() + ((0, extra) if vertical else (extra, 0)))


def finalize(axes: Sequence[Axes], show: bool | None) -> Any:
    for panel in axes:
        for text in panel.findobj(Text):  # render names such as "$x_1$" literally
            text.set(text=escape_text(text.get_text()), parse_math=False, usetex=False)
    if settings.autoshow if show is None else show:
        plt.show()
        return None
    return axes[0] if len(axes) == 1 else list(axes)


def set_title(ax: Axes, text: str, **options: Any) -> None:
    ax.set_title(text, fontsize=FONT_SIZE + 1, loc="left", **options)


def fit_font_size(n_labels: int, inches: float = 5) -> float:
    return float(np.clip(60 * inches / max(n_labels, 1), 5, FONT_SIZE))


def label_ticks(axis: Axis, names: Sequence[object], positions: np.ndarray | None = None) -> None:
    """One tick per name; above 150 `names`, an evenly spaced subset."""
    step = 1 + len(names) // 151
    labels = [escape_text(name) for name in names][::step]
    ticks = np.arange(len(names)) if positions is None else np.asarray(positions)
    is_x = isinstance(axis, XAxis)
    figure = axis.axes.get_figure(root=True)
    assert figure is not None
    width, height = axis.axes.get_position().size * figure.get_size_inches()
    inches = width if is_x else height
    size = fit_font_size(len(labels), inches)
    is_crowded = is_x and max(map(len, labels)) * 0.7 * size * len(labels) > 72 * inches
    axis.set_ticks(ticks[::step], labels, fontsize=size, rotation=90 if is_crowded else 0)
    fit_figure(axis.axes, labels if is_crowded or not is_x else [], size, vertical=is_x)


def set_log_scale(axis: Axis) -> None:
    set_scale = axis.axes.set_xscale if isinstance(axis, XAxis) else axis.axes.set_yscale
    set_scale("log")
    axis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def get_colors(adata: AnnData, grouping: groups.Grouping) -> np.ndarray:
    """The RGB colour of each group, as in scanpy's plots. The last row is for unlabelled cells (-1)."""
    return colors.to_rgba_array([*groups.get_colors(adata, grouping), "lightgray"])[:, :3]


def make_handle(color: Any, **options: Any) -> Line2D:
    return Line2D([], [], **{"marker": "o", "linestyle": "", "color": color, "markersize": 5, **options})


def make_verdict_entries(verdicts: Iterable[str]) -> dict[str, Line2D]:
    present = set(verdicts)
    return {verdict: make_handle(color) for verdict, color in VERDICT_COLORS.items() if verdict in present}


def add_legend(ax: Axes, entries: dict[Any, Any] | None = None, **options: Any) -> Legend:
    arguments = (list(entries.values()), [str(name) for name in entries]) if entries else ()
    style = {"frameon": False, "fontsize": FONT_SIZE - 1, "title_fontsize": FONT_SIZE, "handletextpad": 0.4}
    return ax.legend(*arguments, **style | options)


def add_side_legend(ax: Axes, entries: dict[Any, Any], n_rows: int, top: float = 1, **options: Any) -> None:
    n_columns = 1 + (len(entries) - 1) // n_rows
    add_legend(ax, entries, loc="upper left", bbox_to_anchor=(1, top), ncols=n_columns, **options)
    fit_figure(ax, [f"{name}    " * n_columns for name in entries], options.get("fontsize", FONT_SIZE - 1))


def keep_legend(ax: Axes) -> None:
    """Add the current legend as an artist, so that the next legend does not replace it."""
    if (current := ax.get_legend()) is not None:
        ax.add_artist(current).set_clip_on(False)


def add_top_legend(ax: Axes, entries: dict[Any, Any], n_columns: int = 4, height: float = 1.0) -> None:
    add_legend(
        ax,
        entries,
        loc="lower left",
        bbox_to_anchor=(0, height),
        ncols=n_columns,
        columnspacing=1,
        borderpad=0,
    )


def add_colorbar(
    ax: Axes, image: ScalarMappable, label: str, bounds: tuple[float, ...] = (1.03, 0.62, 0.03, 0.38)
) -> None:
    bar = ax.figure.colorbar(image, cax=ax.inset_axes(bounds))  # type: ignore[arg-type]
    bar.set_label(label, fontsize=FONT_SIZE)
    bar.ax.tick_params(labelsize=FONT_SIZE - 1)


def draw_matrix(
    ax: Axes, values: np.ndarray, vmax: float = 1, cmap: str = "Blues", **options: Any
) -> AxesImage:
    """NaN entries are drawn in `UNDEFINED_COLOR`."""
    palette = plt.get_cmap(cmap).with_extremes(bad=UNDEFINED_COLOR)
    ax.spines[:].set(visible=True, linewidth=0.5)
    return ax.imshow(
        values, **{"cmap": palette, "vmin": 0, "vmax": vmax, "interpolation": "nearest", **options}
    )


def draw_values(ax: Axes, values: np.ndarray, size: float, minimum: float = 0) -> None:
    for (row, column), value in np.ndenumerate(values):
        if value >= minimum:
            color = "white" if value > 0.6 else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=size, color=color)
