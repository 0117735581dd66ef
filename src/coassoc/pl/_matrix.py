"""Plots of the means, distributions and coverage of C."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from .. import get
from .._adata.accessors import public_function
from .._base.types import Executor
from .._matrix.heatmap import order_groups
from .._matrix.pair_statistics import PAC_RANGE
from . import _style as style


@public_function
def cluster_coassociation(
    adata: AnnData,
    groupby: str | None = None,
    *,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """The mean C between each two groups, with related groups adjacent.

    Examples
    --------
    >>> ax = co.pl.cluster_coassociation(adata, "leiden", show=False)
    """
    means = get.cluster_coassociation(
        adata, groupby, min_support=min_support, key=key, n_jobs=n_jobs, executor=executor
    )
    order = order_groups(means.to_numpy())
    means = means.iloc[order, order]
    size = float(np.clip(2.5 + 0.25 * len(means), 4, 8))
    (ax,) = style.create_axes(ax, (size + 1, size))
    style.add_colorbar(ax, style.draw_matrix(ax, means.to_numpy()), "mean C")
    for axis in (ax.xaxis, ax.yaxis):
        style.label_ticks(axis, means.index)
    if len(means) <= 25:
        style.draw_values(ax, means.to_numpy(), 7 if len(means) <= 15 else 6, minimum=0.005)
    style.set_title(ax, str(means.index.name))
    return style.finalize([ax], show)


@public_function
def distributions(
    adata: AnnData,
    groupby: str | None = None,
    *,
    bins: int = 20,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """C within and between groups: overall, as a CDF with the PAC, and for each group. Three panels.

    Parameters
    ----------
    bins
        As in :func:`coassoc.get.distributions`.

    Examples
    --------
    >>> axes = co.pl.distributions(adata, "leiden", show=False)
    """
    result = get.distributions(
        adata, groupby, bins=bins, min_support=min_support, key=key, n_jobs=n_jobs, executor=executor
    )
    k = len(result.groups)
    edges = result.overall.index.to_numpy()
    overall, cumulative, by_group = axes = style.create_axes(
        ax, (11.5, float(np.clip(1.2 + 0.1 * k, 3.6, 9))), 3
    )
    for band, (name, color) in enumerate(
        {"within": style.WITHIN_COLOR, "between": style.BETWEEN_COLOR}.items()
    ):
        fractions = _normalize_counts(result.overall[name].to_numpy())
        overall.stairs(fractions, edges, fill=True, alpha=0.55, color=color, label=f"{name} groups")
        rows = _normalize_counts(getattr(result, name).to_numpy())
        rgba = np.zeros((k, 2, bins, 4))  # each group has a band for either distribution
        rgba[:, band, :, :3] = to_rgb(color)
        rgba[:, band, :, 3] = np.sqrt(rows)
        by_group.imshow(
            rgba.reshape(2 * k, bins, 4), extent=(0, 1, k - 0.5, -0.5), aspect="auto", interpolation="nearest"
        )
    overall.set(xlabel="C", ylabel="share of pairs", xlim=(0, 1))
    style.add_legend(overall, loc="upper center")
    style.set_title(overall, f"overlap {result.overlap:.1%}" if np.isfinite(result.overlap) else "")
    cumulative.axvspan(*PAC_RANGE, color="0.94")
    cumulative.plot(edges, result.overall["cdf"], color="black", marker=".", markersize=3)
    cumulative.set(xlabel="C", ylabel="share of pairs up to C", xlim=(0, 1), ylim=(0, 1.02))
    note = f" ± {result.pac_error:.4f}, from a sample of pairs" if result.pac_error else ""
    style.set_title(cumulative, f"PAC {result.pac:.3f}{note}")
    by_group.hlines(np.arange(1, k) - 0.5, 0, 1, color="0.8", linewidth=0.4)
    by_group.set_xlabel("C")
    style.label_ticks(by_group.yaxis, result.groups.index)
    style.set_title(by_group, "by group (darker: more of its pairs)")
    return style.finalize(axes, show)


def _normalize_counts(counts: np.ndarray) -> np.ndarray:
    """The pairs with C = 0 are added to the first bin."""
    fractions = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    fractions[..., 1] += fractions[..., 0]
    return np.asarray(np.minimum(fractions[..., 1:], 1))


@public_function
def coverage(
    adata: AnnData,
    groupby: str | None = None,
    *,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """The distribution of m, and how often each group's cells are in a run. Two panels.

    Examples
    --------
    >>> axes = co.pl.coverage(adata, "leiden", show=False)
    """
    result = get.coverage(adata, groupby, min_support=min_support, key=key, n_jobs=n_jobs)
    width = float(np.clip(7 + 0.12 * len(result.inclusion), 9, 14))
    support, inclusion = axes = style.create_axes(ax, (width, 3.4), 2)
    fractions = result.support / max(1, result.support.sum())
    edges = np.arange(len(result.support) + 1) - 0.5
    support.stairs(fractions, edges, fill=True, color=style.WITHIN_COLOR)
    support.stairs(
        fractions.where(fractions.cumsum() <= result.share_undefined + 1e-12, 0),
        edges,
        fill=True,
        color=style.UNDEFINED_COLOR,
    )
    note = f" (among {result.n_cells_counted:,} random cells)" if result.n_cells_counted < adata.n_obs else ""
    support.set(xlabel="runs with both cells (m)", ylabel=f"share of pairs\n{note}".strip())
    support.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.set_title(
        support, f"{result.share_undefined:.1%} undefined, {result.share_thin:.1%} on under 10 runs"
    )
    inclusion.bar(range(len(result.inclusion)), result.inclusion, color=style.MUTED_COLOR)
    inclusion.set(ylim=(0, 1), ylabel="share of runs that hold a cell", xlabel=result.inclusion.index.name)
    style.label_ticks(inclusion.xaxis, result.inclusion.index)
    style.set_title(
        inclusion,
        f"cells in no run: {len(result.cells_in_no_run):,}; distinct draws: {result.n_distinct_draws}",
    )
    return style.finalize(axes, show)
