"""Labellings in `obs`, encoded as integer codes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from natsort import natsorted

from .._base import checks
from .._base.errors import InputError, MissingInputError, SelectionError
from .._base.limits import MAX_GROUPS
from .._base.types import CellSelection
from .._matrix.labelling import count_group_sizes, remap_codes
from . import arrays


@dataclass(frozen=True)
class Grouping:
    name: str
    codes: np.ndarray  # -1 for a cell without a label
    names: pd.Index  # non-empty groups only
    categories: pd.Index  # includes unused categories, which scanpy's palettes index

    def __len__(self) -> int:
        return len(self.names)

    def decode_labels(self, codes: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, self.names.rename(None))

    @property
    def labels(self) -> pd.Categorical:
        return self.decode_labels(self.codes)


def create_grouping(name: str, codes: np.ndarray, group_names: list[str] | None = None) -> Grouping:
    """Create a grouping from `codes`. `group_names` defaults to "0", "1", ..."""
    names = pd.Index(group_names or np.arange(codes.max() + 1).astype(str), name=name or None)
    return Grouping(name, codes, names, names)


def read_grouping(
    adata: AnnData, name: str, option: str = "groupby", *, limit: float = MAX_GROUPS
) -> Grouping:
    values = arrays.read_column(adata, name, option)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        if values.dtype.kind == "f" and (values.dropna() % 1 != 0).any():
            raise InputError(f"`obs[{name!r}]` holds measurements, not labels. Bin it with `pd.cut` first.")
        if values.dtype == object:
            values = values.where(values.isna(), values.astype(str))
        values = values.astype(pd.CategoricalDtype(natsorted(values.dropna().unique())))
    codes = values.cat.codes.to_numpy(np.int64)
    is_used = count_group_sizes(codes, len(values.cat.categories)) > 0
    if not is_used.any():
        raise InputError(f"`obs[{name!r}]` labels no cell: all its values are missing.")
    if is_used.sum() > limit:
        raise InputError(
            f"`obs[{name!r}]` has {is_used.sum():,} groups; the limit is {limit:,}. "
            "Set the labels of the smallest groups to NaN, or use a coarser labelling."
        )
    codes = remap_codes(codes, np.cumsum(is_used) - 1)
    return Grouping(name, codes, values.cat.categories[is_used].rename(name), values.cat.categories)


def select_codes(grouping: Grouping, selection: object, option: str) -> np.ndarray:
    """Return the codes of the groups named in `selection`."""
    names = grouping.names.astype(str)
    requested = [str(name) for name in checks.as_list(selection)]
    if (unknown := [name for name in requested if name not in names]) or not requested:
        raise InputError(
            f"`{option}` must name groups of `obs[{grouping.name!r}]`, which has "
            f"{checks.format_values(names, 20)}. It has no cells in {checks.format_values(unknown)}."
        )
    return np.flatnonzero(names.isin(requested))


def get_colors(adata: AnnData, grouping: Grouping) -> list[str]:
    """Return each group's colour: the stored one, or else scanpy's default."""
    from matplotlib import rcParams
    from matplotlib.colors import to_hex
    from scanpy.plotting.legacy import palettes

    size = len(grouping.categories)
    cycle = rcParams["axes.prop_cycle"].by_key().get("color", [])
    candidates = [read_stored_colors(adata, grouping.name), cycle, palettes.default_20, palettes.default_28]
    palette = next((option for option in candidates if len(option) >= size), palettes.default_102)
    colors = [palette[k % len(palette)] for k in grouping.categories.get_indexer(grouping.names)]
    return [str(color) if isinstance(color, str) else to_hex(color) for color in colors]


def read_stored_colors(adata: AnnData, name: str) -> list[str]:
    """Return `uns[f"{name}_colors"]`, or [] if it is not a list of colours, which scanpy also ignores."""
    from matplotlib.colors import is_color_like

    entry = arrays.load_uns_entry(adata.uns.get(f"{name}_colors", []))
    return list(entry) if np.ndim(entry) and all(map(is_color_like, entry)) else []


def select_cells(adata: AnnData, selection: CellSelection, option: str) -> np.ndarray:
    """Convert names, indices, a mask or a slice to cell indices. None selects all cells."""
    all_indices = np.arange(adata.n_obs)
    if selection is None or isinstance(selection, slice):
        return all_indices[selection or slice(None)]
    keys = np.atleast_1d(np.asarray(selection))
    if keys.size and keys.dtype.kind in "OUT":
        counts = adata.obs_names[adata.obs_names.isin(keys)].value_counts().reindex(keys, fill_value=0)
        if (counts != 1).any():
            raise MissingInputError(
                f"`{option}`: these names match no cell, or several: "
                f"{checks.format_values(counts.index[counts != 1])}."
            )
        return np.asarray(adata.obs_names.get_indexer_for(keys))
    try:
        return all_indices[keys if keys.size else []].reshape(-1)
    except IndexError as error:
        raise SelectionError(
            f"`{option}` must be names, positions or a mask of the {adata.n_obs:,} cells: {error}."
        ) from None
