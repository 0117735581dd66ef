"""Convert externally computed runs to a label matrix."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._base import checks
from .._base.errors import InputError
from .._base.limits import MAX_RUNS, require_label_memory
from .._matrix.labelling import remap_codes
from .._runs.clustering import compact_labels
from . import arrays


def _to_frame(adata: AnnData, labels: Any) -> tuple[pd.DataFrame, np.ndarray | slice]:
    """Return a frame with one column per run, and the cell index of each row."""
    is_list = isinstance(labels, list | tuple | pd.Index)
    if isinstance(labels, str) or (is_list and all(isinstance(name, str) for name in labels)):
        columns = {name: arrays.read_column(adata, name, "labels").array for name in checks.as_list(labels)}
        return pd.DataFrame(columns), slice(None)
    if not isinstance(labels, pd.DataFrame):
        array = np.asarray(labels, object) if isinstance(labels, list | tuple) else labels
        if not isinstance(array, np.ndarray) or array.ndim != 2 or len(array) != adata.n_obs:
            raise InputError(
                "`labels` must be a DataFrame, a list of `obs` columns, "
                f"or a dense array of {adata.n_obs:,} cells x runs; "
                f"got a {type(labels).__name__} of shape {np.shape(array)}."
            )
        return pd.DataFrame(array), slice(None)
    names = labels.index.astype(str)
    if names.equals(adata.obs_names.astype(str)) and names.is_unique:
        return labels, slice(None)
    for argument, index in (("`labels`", names), ("`adata`", adata.obs_names)):
        if not index.is_unique:
            raise InputError(
                f"Cell names are duplicated in {argument}: "
                f"{checks.format_values(index[index.duplicated()].unique())}. "
                "Make them unique, or pass an array in the order of the cells."
            )
    cells = adata.obs_names.get_indexer(names)
    if (cells < 0).any():
        remedy = f"Its cells are named {checks.format_values(adata.obs_names, 3)}. Rename or drop those rows."
        if labels.columns.astype(str).isin(adata.obs_names).mean() > 0.5:
            remedy = "The cells seem to be the columns: transpose the table."
        unknown = names[cells < 0]
        raise InputError(
            f"{len(unknown):,} rows of the runs name no cell of the data: "
            f"{checks.format_values(unknown, 5)}. {remedy}"
        )
    return labels, cells


def _encode_run(values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    numbers = [
        float(v) for v in distinct if isinstance(v, int | float | np.number) and not isinstance(v, bool)
    ]
    if any(not np.isfinite(v) or v % 1 for v in numbers):
        raise InputError(f"The run {values.name!r} holds measurements, not cluster labels. Drop that column.")
    # NFC merges labels that differ only in composed versus decomposed accents.
    normalized = [unicodedata.normalize("NFC", v) if isinstance(v, str) else v for v in distinct]
    merged, _ = pd.factorize(pd.Series([None if v == -1 else v for v in normalized], dtype=object))
    return remap_codes(codes, merged)


def build_label_matrix(adata: AnnData, labels: Any) -> tuple[np.ndarray, list[str]]:
    """Return the int16 cells x runs matrix and the run names."""
    frame, cells = _to_frame(adata, labels)
    if not 1 <= frame.shape[1] <= MAX_RUNS:
        raise InputError(f"`labels` has {frame.shape[1]:,} runs (columns); coassoc takes 1 to {MAX_RUNS:,}.")
    require_label_memory(adata.n_obs, frame.shape[1])
    by_run = np.full((frame.shape[1], adata.n_obs), -1, np.int16)
    for row, (name, values) in zip(by_run, frame.items(), strict=True):
        codes = _encode_run(values)
        if not (is_sampled := codes >= 0).any():
            raise InputError(f"The run {name!r} holds no cell. Drop that column.")
        codes[is_sampled] = compact_labels(codes[is_sampled])
        row[cells] = codes
    return np.ascontiguousarray(by_run.T), [str(name) for name in frame.columns]
