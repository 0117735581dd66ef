"""Samples, their conditions and their pairs, from columns of `obs`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._base import checks
from .._base.errors import InputError
from . import groups

MAX_SAMPLES = 5_000


class Design(NamedTuple):
    sample: np.ndarray  # of each cell
    side: np.ndarray  # of each sample: 0 or 1 for the two conditions, -1 for any other
    pair: np.ndarray | None  # of each sample
    conditions: list[str]


def read_complete_column(
    adata: AnnData, name: str, option: str, limit: float = MAX_SAMPLES
) -> groups.Grouping:
    if name == "":
        raise InputError(f"Name the column of `obs` with `{option}=`.")
    grouping = groups.read_grouping(adata, name, option, limit=limit)
    if n_missing := np.count_nonzero(grouping.codes < 0):
        raise InputError(
            f"`{option}`: `obs[{name!r}]` has missing values in {n_missing:,} cells. Give them a "
            "label, or drop them."
        )
    return grouping


def _map_samples(samples: groups.Grouping, values: groups.Grouping, way_out: str) -> np.ndarray:
    """Each sample's one value."""
    of_sample = np.empty(len(samples), np.int64)
    of_sample[samples.codes] = values.codes
    if len(mixed := np.unique(samples.codes[of_sample[samples.codes] != values.codes])):
        raise InputError(
            f"The sample {checks.format_values(samples.names[mixed])} of `obs[{samples.name!r}]` has more "
            f"than one value of `obs[{values.name!r}]`. {way_out}"
        )
    return of_sample


def _choose_conditions(column: groups.Grouping, conditions: Sequence[str] | None) -> list[str]:
    names = column.names.astype(str).tolist()
    chosen = names if conditions is None else [str(name) for name in checks.as_list(conditions)]
    if len(chosen) != 2 or chosen[0] == chosen[1] or not set(chosen) <= set(names):
        raise InputError(
            f"Two conditions are compared, and `obs[{column.name!r}]` has {checks.format_values(names)}. "
            "Name two of them in `conditions`, the reference first."
        )
    return chosen


def read_design(
    adata: AnnData, batch_key: str, condition_key: str, conditions: Sequence[str] | None, pair_key: str | None
) -> Design:
    samples = read_complete_column(adata, batch_key, "batch_key")
    column = read_complete_column(adata, condition_key, "condition_key")
    chosen = _choose_conditions(column, conditions)
    way_out = (
        "If each donor is in both conditions, pass the samples as `batch_key` and the donors as `pair_key`."
    )
    side = pd.Index(chosen).get_indexer(column.names.astype(str))[_map_samples(samples, column, way_out)]
    if pair_key is None:
        return Design(samples.codes, side, None, chosen)
    pairs = read_complete_column(adata, pair_key, "pair_key")
    pair = _map_samples(samples, pairs, "A sample must lie within one pair.")
    if len(incomplete := np.setxor1d(pair[side == 0], pair[side == 1])):
        raise InputError(
            f"`pair_key`: {checks.format_values(pairs.names[incomplete])} has only one of the two "
            "conditions. Drop its cells, or leave `pair_key` out."
        )
    return Design(samples.codes, side, pair, chosen)
