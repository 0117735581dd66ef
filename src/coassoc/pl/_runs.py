"""Plots of how the runs agree and converge, and of how a partition depends on its rule."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .. import get
from .._adata.accessors import public_function
from .._analysis.analysis import Analysis
from .._matrix.heatmap import order_groups
from . import _style as style


@public_function
def convergence(
    adata: AnnData,
    groupby: str | None = None,
    *,
    precision: float = 0.05,
    key: str | None = None,
    n_jobs: int | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """Standard errors by the number of runs, carried on to `precision`; and each group's Jaccard. Two panels.

    Parameters
    ----------
    precision
        The target standard error.

    Examples
    --------
    >>> axes = co.pl.convergence(adata, "leiden", show=False)
    """
    result = get.convergence(adata, groupby, precision=precision, key=key, n_jobs=n_jobs)
    errors, estimates = axes = style.create_axes(ax, (9.5, 3.5), 2)
    n_runs = result.table.index[-1]
    for column, name, color in (
        ("c_error", "C of contested pairs", style.WITHIN_COLOR),
        ("jaccard_error", "least certain Jaccard", style.BETWEEN_COLOR),
    ):
        if (required := result.runs_needed[column]) is not None:
            errors.plot(result.table[column], marker=".", color=color, label=f"{name}: {required:,} runs")
            x = np.geomspace(n_runs, max(required, n_runs), 20)
            errors.plot(x, result.table[column].iloc[-1] * np.sqrt(n_runs / x), color=color, linestyle=":")
    errors.axhline(precision, color="0.4", linewidth=0.7, linestyle="--", label=f"precision {precision:g}")
    errors.set(ylabel="standard error", ylim=(0, None))
    style.add_legend(errors)
    if result.jaccard.shape[1]:
        grouping = Analysis(adata, groupby, key).grouping
        rgb = style.get_colors(adata, grouping)
        for g, color in enumerate(rgb[:-1]):
            estimates.plot(result.jaccard.iloc[:, g], color=color, linewidth=1)
        if len(grouping) <= 30:
            entries = dict(zip(grouping.names, map(style.make_handle, rgb), strict=False))
            style.add_side_legend(estimates, entries, 15)
        estimates.set(ylabel="Jaccard index so far", ylim=(0, 1.02))
    else:
        estimates.plot(result.table["pac"], marker=".", color="black")
        estimates.set_ylabel("PAC so far")
    for panel in axes:
        panel.set(xlabel="runs", xlim=(1, max(3, panel.get_xlim()[1])))
        style.set_log_scale(panel.xaxis)
    return style.finalize(axes, show)


@public_function
def run_agreement(
    adata: AnnData,
    *,
    key: str | None = None,
    n_jobs: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """The adjusted Rand index of each two runs, with like runs together. Blocks are rival solutions.

    Examples
    --------
    >>> ax = co.pl.run_agreement(adata, show=False)
    """
    result = get.run_agreement(adata, key=key, n_jobs=n_jobs)
    order = order_groups(result.ari.clip(0).to_numpy())
    values = result.ari.to_numpy()[np.ix_(order, order)]
    (ax,) = style.create_axes(ax, (5.4, 4.5))
    image = style.draw_matrix(ax, values, cmap="viridis", vmin=min(0.9, np.nanmin(values)))
    style.add_colorbar(ax, image, "adjusted Rand index")
    ax.set(xticks=[], yticks=[], xlabel="runs", ylabel="runs")
    style.set_title(ax, f"mean ARI {result.mean_ari:.2f}, mean VI {result.mean_vi:.2f} nats")
    return style.finalize([ax], show)


@public_function
def rule_sensitivity(
    adata: AnnData,
    *,
    method: Literal["threshold", "hierarchical"] = "threshold",
    key: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    **options: Any,
) -> list[Axes] | None:
    """Cluster count, loss and chaining over thresholds or over `n_clusters`. Three panels.

    Parameters
    ----------
    method
        `"threshold"` or `"hierarchical"`.
    options
        Passed to :func:`coassoc.get.rule_sensitivity`.

    Examples
    --------
    >>> axes = co.pl.rule_sensitivity(adata, show=False)
    """
    table = get.rule_sensitivity(adata, method=method, key=key, **options)
    counts, losses, chaining = axes = style.create_axes(ax, (11, 3.2), 3)
    # The partition is constant from each threshold down to the next lower one.
    line: dict[str, Any] = {
        "drawstyle": "steps-pre" if method == "threshold" else "default",
        "marker": ".",
        "markersize": 3,
    }
    counts.plot(table["n_clusters"], color="black", **line)
    counts.set_ylabel("clusters")
    if table["n_clusters"].max() > 100:
        style.set_log_scale(counts.yaxis)
    losses.plot(table["loss"], color="black", **line)
    losses.set(ylabel="loss", ylim=(0, None))
    best = table["loss"].idxmin()
    losses.axvline(best, color="0.4", linewidth=0.7, linestyle="--")
    style.set_title(losses, f"least loss at {best:.3g}")
    chaining.plot(table["min_c"], color=style.WITHIN_COLOR, label="lowest C of a joined pair", **line)
    if "share_below" in table:
        chaining.plot(
            table["share_below"],
            color=style.BETWEEN_COLOR,
            label="share of joined pairs below the threshold",
            **line,
        )
    chaining.set(ylabel="chaining", ylim=(-0.02, 1.02))
    style.add_legend(chaining, loc="lower left", bbox_to_anchor=(0, 1))
    for panel in axes:
        panel.set_xlabel("threshold" if method == "threshold" else "clusters asked for")
    return style.finalize(axes, show)
