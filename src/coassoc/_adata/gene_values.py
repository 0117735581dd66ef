"""Choose the expression matrix and the gene names that markers and plots use."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._base.errors import InputError, MissingInputError
from . import arrays

type Scale = Literal["logarithmic", "linear", "scaled"]

N_PROBES = 100  # rows, or columns of a CSC matrix, that decide the scale
MAX_LOG_VALUE = 50
MIN_NORMALIZED_FEATURES = 50  # the total of a smaller panel is no measure of depth
USUAL_LAYERS = ("lognorm", "logcounts", "log1p", "data", "normalized", "counts", "raw_counts")
USUAL_MODALITIES = ("rna", "gex")
# The names of CELLxGENE, scanpy, Bioconductor and Seurat's converters.
SYMBOL_COLUMNS = (
    "feature_name", "gene_symbols", "gene_symbol", "gene_name", "gene_names", "symbol", "features", "_index",
)  # fmt: skip
IDENTIFIER_PATTERN = r"\d+|ENS[A-Z]*\d{6,}.*|(WBGene|FBgn)\d+"


class Features(NamedTuple):
    matrix: Any  # cells x genes, as stored: it may be sparse, backed or lazy
    names: pd.Index  # symbols, where they are known
    identifiers: pd.Index  # the index of `var`
    slot: str  # such as "raw.X"
    scale: Scale
    is_mitochondrial: np.ndarray
    rows: np.ndarray | None = None  # each cell's row, if the matrix is a modality's

    @property
    def description(self) -> str:
        notes = {
            "logarithmic": "",
            "linear": ", normalised to 10,000 a cell and logged",
            "scaled": ", scaled",
        }
        return self.slot + notes[self.scale]

    def locate_cells(self, cells: np.ndarray) -> np.ndarray:
        return cells if self.rows is None else np.asarray(self.rows[cells])


def is_column_major(matrix: Any) -> bool:
    return getattr(matrix, "format", "") == "csc"


def _detect_scale(matrix: Any) -> Scale:
    axis = int(is_column_major(matrix))
    probes = np.arange(0, matrix.shape[axis], 1 + matrix.shape[axis] // N_PROBES)
    probed = arrays.load_array(matrix[:, probes] if axis else matrix[probes])
    values = np.asarray(probed.data if sparse.issparse(probed) else probed, float)
    values = values[np.isfinite(values) & (values != 0)]
    if values.min(initial=0) < 0:
        return "scaled"
    is_linear = values.max(initial=0) > MAX_LOG_VALUE or (values == np.round(values)).all()
    return "linear" if is_linear and matrix.shape[1] >= MIN_NORMALIZED_FEATURES else "logarithmic"


def _are_identifiers(names: pd.Index) -> bool:
    return bool(
        names[:: 1 + len(names) // N_PROBES].astype(str).str.fullmatch(IDENTIFIER_PATTERN).mean() > 0.5
    )


def _read_symbols(source: Any, column: str) -> pd.Index:
    """A gene without a symbol keeps its identifier."""
    symbols = arrays.read_column(source, column, "gene_symbols", "var").astype(object).to_numpy()
    return pd.Index(np.where(pd.isna(symbols) | (symbols == ""), source.var_names, symbols)).astype(str)


def _find_symbols(source: Any, column: str | None) -> pd.Index:
    if column is not None:
        return _read_symbols(source, column)
    if _are_identifiers(source.var_names):
        columns = {str(name).lower(): name for name in source.var.columns}
        for name in filter(columns.__contains__, SYMBOL_COLUMNS):
            if not _are_identifiers(symbols := _read_symbols(source, columns[name])):
                return symbols
    return pd.Index(source.var_names).astype(str)


def _find_raw_symbols(adata: AnnData, column: str | None) -> pd.Index:
    """`raw` often lacks the symbols that `var` has."""
    raw = adata.raw
    has_column = column is None or column in raw.var.columns
    symbols = _find_symbols(raw, column if has_column else None)
    if has_column and (column is not None or not _are_identifiers(symbols)):
        return symbols
    known = pd.Series(_find_symbols(adata, column), adata.var_names)
    matched = known[~known.index.duplicated()].reindex(raw.var_names)
    if matched.isna().all() and len(known) == len(symbols):  # `raw` has row numbers
        return pd.Index(known)
    return pd.Index(np.where(matched.isna(), symbols, matched)).astype(str)


def _list_matrices(adata: AnnData, layer: str | None, use_raw: bool | None) -> dict[str, Any]:
    """Those that the options allow, by slot."""
    raw = getattr(adata, "raw", None)
    if layer == "":  # the accessor `A.X`
        layer, use_raw = None, False
    if use_raw and (layer is not None or raw is None):
        raise InputError("`use_raw` needs `adata.raw`, and no `layer`. Leave one of them out.")
    if layer is not None:
        return dict([arrays.locate_expression(adata, layer)])
    matrices = {"raw.X": raw.X} if raw is not None and use_raw is not False else {}
    if not use_raw and arrays.has_expression(adata):
        matrices["X"] = adata.X
    if use_raw is None:
        matrices |= dict(
            arrays.locate_expression(adata, name) for name in USUAL_LAYERS if name in adata.layers
        )
    return {slot: matrix for slot, matrix in matrices.items() if matrix.shape[1]}


def _select_modality_features(
    mdata: Any, layer: str | None, use_raw: bool | None, gene_symbols: str | None
) -> Features | None:
    """From the RNA modality, if it has every cell."""
    for name, modality in mdata.mod.items():
        if name.lower() in USUAL_MODALITIES and modality.obs_names.is_unique:
            rows = modality.obs_names.get_indexer(mdata.obs_names)
            keys = (key and key.removeprefix(f"{name}:") for key in (layer, gene_symbols))
            features = select_features(modality, next(keys), use_raw, next(keys))
            if features and rows.min() >= 0:
                return features._replace(slot=f"mod[{name!r}].{features.slot}", rows=rows)
    return None


def select_features(
    adata: AnnData, layer: str | None = None, use_raw: bool | None = None, gene_symbols: str | None = None
) -> Features | None:
    """Unscaled values come first, then more genes, and then values that need no normalising.

    Return None if `adata` has no expression matrix.
    """
    if hasattr(adata, "mod"):
        return _select_modality_features(adata, layer, use_raw, gene_symbols)
    matrices = _list_matrices(adata, layer, use_raw)
    if not matrices:
        return None
    scales = {slot: _detect_scale(matrix) for slot, matrix in matrices.items()}
    slot = min(
        matrices,
        key=lambda slot: (scales[slot] == "scaled", -matrices[slot].shape[1], scales[slot] == "linear"),
    )
    source = adata.raw if slot == "raw.X" else adata
    names = _find_symbols(adata, gene_symbols) if source is adata else _find_raw_symbols(adata, gene_symbols)
    is_mitochondrial = np.asarray(names.str.upper().str.startswith(("MT-", "MT:")))
    if "mt" in source.var.columns:  # scanpy's tutorials make this column
        is_mitochondrial = is_mitochondrial | (arrays.read_column(source, "mt", "var", "var").to_numpy() == 1)
    return Features(matrices[slot], names, source.var_names, slot, scales[slot], is_mitochondrial)


def read_gene(features: Features | None, gene: str, option: str, n_cells: int) -> np.ndarray:
    """The values as they are stored."""
    indices = np.flatnonzero((features.names == gene) | (features.identifiers == gene) if features else [])
    if features is None or len(indices) != 1:
        raise MissingInputError(
            f"`{option}`: {gene!r} is no column of `obs`, and names {len(indices)} genes, not one."
        )
    values = arrays.to_dense(arrays.load_array(features.matrix[:, indices])).ravel()
    return np.asarray(values[features.locate_cells(np.arange(n_cells))])
