"""C and m themselves: blocks, means, distributions and coverage."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._adata import arrays, groups
from .._adata.accessors import public_function
from .._analysis.analysis import Analysis
from .._base import checks
from .._base.arithmetic import divide_or_nan
from .._base.limits import require_memory
from .._base.types import CellSelection, Executor
from .._matrix import blocks, estimates
from .._storage import slots
from .._storage.store import Store, StoredEnsemble
from ..results import Coverage, Distributions, MonteCarloError


@public_function
def coassociation(
    adata: AnnData,
    rows: CellSelection = None,
    cols: CellSelection = None,
    *,
    min_support: int = 1,
    key: str | None = None,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Any dense block of C and m.

    Parameters
    ----------
    rows
        Cell names, positions, a mask or a slice. By default, all cells.
    cols
        Likewise.

    Returns
    -------
    C as float64, NaN where undefined, and m as int32.

    Examples
    --------
    >>> C, m = co.get.coassociation(adata, [0, 1, 2])
    >>> C.shape
    (3, 700)
    """
    ensemble = Store(adata, n_jobs).open_ensemble(key).get_ensemble(min_support)
    return blocks.compute_dense(
        ensemble, groups.select_cells(adata, rows, "rows"), groups.select_cells(adata, cols, "cols")
    )


@public_function
def coassociation_error(
    adata: AnnData,
    rows: CellSelection = None,
    cols: CellSelection = None,
    *,
    confidence: float = 0.95,
    min_support: int = 1,
    key: str | None = None,
    n_jobs: int | None = None,
) -> MonteCarloError:
    """How far a block of C could move with more runs of the same protocol on the same data.

    This is Monte Carlo error. It says nothing of new biological samples.

    Parameters
    ----------
    rows
        As in :func:`coassociation`.
    cols
        Likewise.
    confidence
        The level of the interval.

    Returns
    -------
    `standard_error`, which is sqrt(C (1 - C) / m), and Wilson's interval from `low` to `high`.
    At C = 1, m = 1 the standard error is 0, but the 95% interval reaches down to 0.21.

    Examples
    --------
    >>> error = co.get.coassociation_error(adata, [0], [1, 2])
    >>> bool((error.low < error.high).all())
    True
    """
    ensemble = Store(adata, n_jobs).open_ensemble(key).get_ensemble(min_support)
    confidence = checks.check_number("confidence", confidence, 0, 0.999999, strict=True)
    rows = groups.select_cells(adata, rows, "rows")
    cols = groups.select_cells(adata, cols, "cols")
    require_memory(
        64 * len(rows) * len(cols), f"The error of {len(rows):,} x {len(cols):,} pairs", "Name fewer `rows`."
    )
    values, support = blocks.compute_dense(ensemble, rows, cols)
    error = np.sqrt(values * (1 - values) / np.maximum(support, 1))
    return MonteCarloError(error, *blocks.compute_wilson_interval(values, support, confidence))


@public_function
def cluster_coassociation(
    adata: AnnData,
    groupby: str | None = None,
    *,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """The mean C between each two groups, and on the diagonal within each.

    Returns
    -------
    Groups x groups, NaN where no pair is defined.

    Examples
    --------
    >>> means = co.get.cluster_coassociation(adata, "leiden")
    >>> bool(means.loc["0", "0"] > means.loc["0", "1"])
    True
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, min_support=min_support)
    return pd.DataFrame(analysis.mean_c, analysis.grouping.names, analysis.grouping.names)


def _compute_overlap(first: np.ndarray, second: np.ndarray) -> Any:
    fractions = [divide_or_nan(counts, counts.sum(axis=-1, keepdims=True)) for counts in (first, second)]
    return np.minimum(*fractions).sum(axis=-1)


@public_function
def distributions(
    adata: AnnData,
    groupby: str | None = None,
    *,
    bins: int = 20,
    exact: bool = False,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
) -> Distributions:
    """The distributions of C within and between groups, over all defined pairs.

    Where there is no labelling to take, all cells are one group.

    Parameters
    ----------
    bins
        The number of equal bins. Each is named by its upper edge, which it includes; C = 0 has one more.
    exact
        Count all pairs above 100,000 cells too, instead of scaling up about four million random ones.

    Returns
    -------
    `overall` has a row per bin: the pairs `within` and `between` groups, and the `cdf` of all pairs.
    `within` and `between` are groups x bins. `groups` has each group's `mean_within`, `mean_between`
    and `overlap`: the area that its two normalised histograms share. `overlap` is that for all pairs,
    and `pac` the share of pairs with 0.1 < C <= 0.9. The means are always exact. For a sample of
    pairs, `pac_error` is the standard error of `pac`, and a group's `share_error` bounds that of any
    bin's share; otherwise both are 0.

    Examples
    --------
    >>> found = co.get.distributions(adata, "leiden")
    >>> float(found.overall["cdf"].iloc[-1])
    1.0
    """
    analysis = Analysis(
        adata, groupby, key, n_jobs=n_jobs, executor=executor, min_support=min_support, allow_unlabelled=True
    )
    grouping = analysis.grouping
    bins = checks.check_integer("bins", bins, 1, 1000)
    result = estimates.compute_histograms(analysis.ensemble, grouping.codes, len(grouping), bins, exact=exact)
    within = result.within.sum(axis=0)
    between = result.between.sum(axis=0) // 2
    edges = pd.Index(result.edges, name="C")
    cdf = divide_or_nan(np.cumsum(within + between), (within + between).sum())
    by_group = {
        "mean_within": divide_or_nan(result.within_total, result.within.sum(axis=1)),
        "mean_between": divide_or_nan(result.between_total, result.between.sum(axis=1)),
        "overlap": _compute_overlap(result.within, result.between),
        "share_error": result.share_error,
    }
    return Distributions(
        pd.DataFrame({"within": within, "between": between, "cdf": cdf}, edges),
        pd.DataFrame(result.within, grouping.names, edges),
        pd.DataFrame(result.between, grouping.names, edges),
        pd.DataFrame(by_group, grouping.names),
        float(_compute_overlap(within, between)),
        result.pac,
        result.pac_error,
    )


def _check_matrices(stored: StoredEnsemble, names: Sequence[str], *, all_pairs: bool) -> dict[str, bool]:
    values, support = (sparse.csr_matrix(arrays.load_array(stored.adata.obsp[name])) for name in names)
    values = values.copy()
    undefined = np.isnan(values.data)
    in_range = ((values.data >= 0) & (values.data <= 1)) | (undefined & all_pairs)
    values.data[undefined] = -1
    n_runs = stored.ensemble.n_runs - stored.ensemble.absences
    mask = (support.diagonal() > 0) | all_pairs
    return {
        "symmetric": (values != values.T).nnz == 0 and (support != support.T).nnz == 0,
        "in_range": bool(in_range.all() and support.data.max(initial=0) <= stored.ensemble.n_runs),
        "diagonal": bool(
            ((values.diagonal() == np.where(n_runs, 1, -1)) & (support.diagonal() == n_runs))[mask].all()
        ),
    }


@public_function
def coverage(
    adata: AnnData,
    groupby: str | None = None,
    *,
    thin: int = 10,
    min_support: int | None = None,
    key: str | None = None,
    n_jobs: int | None = None,
) -> Coverage:
    """What C rests on: how many runs hold each pair, each cell and each group.

    Parameters
    ----------
    thin
        A defined pair with fewer runs than this is thinly supported.

    Returns
    -------
    An object with these attributes.

    `support`, `n_cells_counted`
        The number of pairs with each m. Above 30,000 cells, of all pairs among 30,000 random cells.
    `share_undefined`, `share_thin`
        Of those pairs.
    `cells_in_no_run`
        Their names.
    `inclusion`
        For each group, the mean share of runs that hold its cells.
    `n_distinct_draws`, `n_possible_draws`
        How many different samples of the data the runs saw (1 if only the seed varies); and, for
        samples of cells or units, how many there are, up to a billion.
    `checks`
        For each pair of matrices in `obsp`: whether they are `symmetric`, `in_range`, and right on
        the `diagonal`.

    Examples
    --------
    >>> found = co.get.coverage(adata, "leiden")
    >>> found.share_undefined, found.n_distinct_draws
    (0.0, 50)
    """
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, min_support=min_support, allow_unlabelled=True)
    stored, ensemble, grouping = analysis.stored, analysis.ensemble, analysis.grouping
    min_support = analysis.options.min_support
    histogram, n_counted = blocks.compute_support_histogram(ensemble)
    n_thin = histogram[min_support : checks.check_integer("thin", thin, 1)].sum()
    absences = (np.bincount(grouping.codes + 1, weights)[1:] for weights in (ensemble.absences, None))
    validity = {
        names[0]: _check_matrices(stored, names, all_pairs=pairs == "all")
        for pairs, names in slots.get_pair_keys(stored.key).items()
        if all(name in adata.obsp for name in names)
    }
    n_possible = int(stored.record.get("n_possible_draws", -1))
    return Coverage(
        pd.Series(histogram, name="n_pairs").rename_axis("m"),
        n_counted,
        float(divide_or_nan(histogram[:min_support].sum(), histogram.sum())),
        float(divide_or_nan(n_thin, histogram.sum())),
        adata.obs_names[~ensemble.observed],
        pd.Series(1 - np.divide(*absences) / ensemble.n_runs, grouping.names, name="inclusion"),
        stored.count_distinct_draws(),
        n_possible if n_possible > 0 else None,
        pd.DataFrame(list(validity.values()), list(validity), ["symmetric", "in_range", "diagonal"]),
    )
