"""Read AnnData elements as validated in-memory arrays."""

import hashlib
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import AdRef
from scipy import sparse

from .._base import checks
from .._base.errors import InputError, InputTypeError, MissingInputError
from .._base.limits import MAX_EDGES, require_memory
from .._base.types import Matrix, Sparse

MAX_MAGNITUDE = 1e15  # squared distances must fit float32


def require_anndata(adata: Any) -> None:
    if not (isinstance(adata, AnnData) or hasattr(adata, "mod")):
        raise InputTypeError(f"`adata` must be an AnnData or a MuData, not a {type(adata).__name__}.")
    if adata.n_obs == 0:
        raise InputError("`adata` has no cells. Check the subsetting.")


def compute_digest(*parts: Any) -> str:
    """Hash the content of arrays, sparse matrices and scalars."""
    hasher = hashlib.sha256()
    for part in parts:
        buffers = [part]
        if sparse.issparse(part):  # the digest is independent of entry order and index dtype
            matrix = part if part.has_sorted_indices else part.sorted_indices()
            buffers = [
                matrix.indptr.astype(np.int64),
                matrix.indices.astype(np.int32, copy=False),
                matrix.data,
            ]
        for buffer in buffers:
            hasher.update(
                np.ascontiguousarray(buffer).data if isinstance(buffer, np.ndarray) else repr(buffer).encode()
            )
    return hasher.hexdigest()[:16]


def load_array(element: Any) -> Any:
    """Return a NumPy array or a sparse matrix. `element` may be backed, lazy or a DataFrame."""
    if hasattr(element, "to_memory"):
        element = element.to_memory()
    if hasattr(element, "compute"):
        element = element.compute()
    return element if sparse.issparse(element) else np.asarray(element)


def to_dense(matrix: Matrix) -> np.ndarray:
    return np.asarray(cast(Sparse, matrix).toarray() if sparse.issparse(matrix) else matrix)


def load_uns_entry(value: Any) -> Any:
    """Load a possibly lazy `uns` entry recursively, converting NumPy scalars to Python scalars."""
    if hasattr(value, "to_memory"):
        return value.to_memory()
    if isinstance(value, Mapping):
        return {name: load_uns_entry(item) for name, item in value.items()}
    if hasattr(value, "compute"):
        value = value.compute()
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value


def read_column(adata: AnnData, name: object, option: str, axis: str = "obs") -> pd.Series:
    frame = getattr(adata, axis)
    if isinstance(name, AdRef) and name.dims == {axis} and name in adata:
        return pd.Series(load_array(adata[name]), getattr(adata, f"{axis}_names"))
    if isinstance(name, AdRef):
        raise MissingInputError(f"`{option}`: {name!r} is no vector along `{axis}` of this object.")
    if not isinstance(name, str):
        raise InputTypeError(
            f"`{option}` must be the name of a column of `{axis}`, not a {type(name).__name__}."
        )
    if name not in frame.columns:
        raise MissingInputError(
            f"`{option}`: `{axis}` has no column {name!r}. It has {checks.format_values(frame.columns, 20)}."
        )
    values = frame[name] if isinstance(frame, pd.DataFrame) else frame[[name]].to_memory()[name]
    if isinstance(values, pd.DataFrame):
        raise InputError(f"`{axis}` has several columns named {name!r}. Rename them.")
    return values


def _check_values(values: np.ndarray, name: str) -> None:
    if values.dtype.kind not in "fiub":
        raise InputTypeError(f"`{name}` must hold real numbers, but its type is {values.dtype}.")
    if values.size and not -MAX_MAGNITUDE < float(values.min()) <= float(values.max()) < MAX_MAGNITUDE:
        raise InputError(
            f"`{name}` has values that are NaN, infinite or beyond {MAX_MAGNITUDE:g}. "
            "Drop those cells or compute it again."
        )


def _to_csr(matrix: Matrix, name: str) -> Sparse:
    matrix = sparse.csr_matrix(matrix)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"`{name}` is not a valid sparse matrix: {error}. Compute it again.") from None
    _check_values(matrix.data, name)
    return matrix


def read_graph(adata: AnnData, slot: str) -> Sparse:
    """Return CSR with finite, non-negative weights. It may share memory with `obsp`: do not mutate it."""
    matrix = _to_csr(load_array(adata.obsp[slot]), f"obsp[{slot!r}]")
    if matrix.data.min(initial=0) < 0:
        raise InputError(
            f"`obsp[{slot!r}]` has negative weights, which modularity cannot use. Set them to 0."
        )
    if matrix.nnz >= MAX_EDGES:
        raise InputError(
            f"`obsp[{slot!r}]` has {matrix.nnz:,} edges; the limit is {MAX_EDGES:,}. Use fewer neighbours."
        )
    return matrix if matrix.dtype.kind == "f" else matrix.astype(np.float32)


def read_distances(adata: AnnData, slot: str) -> Sparse:
    """Negative values are accepted, because rounding produces them in cosine distances."""
    return _to_csr(load_array(adata.obsp[slot]), f"obsp[{slot!r}]")


def has_expression(adata: AnnData) -> bool:
    if adata.isbacked:
        return adata.n_vars > 0 and "X" in adata.file
    return adata.n_vars > 0 and adata.X is not None


def locate_expression(adata: AnnData, layer: str, obsm: str = "") -> tuple[str, Any]:
    """The slot and the stored matrix: `obsm[obsm]`, or else the `layer`, or else `X`."""
    if obsm and obsm not in adata.obsm:
        raise MissingInputError(
            f'The PCA was made from `obsm[{obsm!r}]`, which is missing. Use `perturb="dimensions"`.'
        )
    if layer and layer not in adata.layers:
        raise MissingInputError(
            f"There is no layer {layer!r}. The layers are {checks.format_values(filter(None, adata.layers))}."
        )
    if obsm:
        return f"obsm[{obsm!r}]", adata.obsm[obsm]
    return (f"layers[{layer!r}]", adata.layers[layer]) if layer else ("X", adata.X)


def read_expression(adata: AnnData, layer: str, genes: list[int], obsm: str = "") -> Matrix:
    """float32 cells x genes, dense or CSR."""
    name, matrix = locate_expression(adata, layer, obsm)
    matrix = load_array(matrix)
    matrix = _to_csr(matrix, name) if sparse.issparse(matrix) else matrix
    matrix = matrix[:, genes] if genes else matrix
    if not sparse.issparse(matrix):
        _check_values(matrix, name)
    return matrix.astype(np.float32, copy=False)


def read_embedding(
    adata: AnnData, use_rep: str, n_pcs: int, layer: str = "", *, allow_missing: bool = False
) -> np.ndarray:
    """Return `obsm[use_rep]` or `X`, truncated to `n_pcs` columns unless `n_pcs` is 0."""
    if use_rep == "X" and (layer or has_expression(adata)):
        points = read_expression(adata, layer, [])
        name = "X"
    elif use_rep in adata.obsm:
        points = load_array(adata.obsm[use_rep])
        name = f"obsm[{use_rep!r}]"
    else:
        raise MissingInputError(
            f"There is no embedding {use_rep!r}. `obsm` has {checks.format_values(adata.obsm)}."
        )
    if points.ndim != 2 or points.shape[1] < max(1, n_pcs):
        raise InputError(
            f"`{name}` has shape {points.shape}, but {max(1, n_pcs)} or more columns are needed."
        )
    if sparse.issparse(points):
        require_memory(
            16 * np.prod(points.shape, dtype=float), f"`{name}` as an embedding", "Run `sc.pp.pca`."
        )
        points = to_dense(points)
    points = points[:, : n_pcs or None]
    is_finite = np.ones(1, bool)
    if allow_missing and points.dtype.kind == "f":
        is_finite = np.isfinite(points).all(axis=1)
    _check_values(points if is_finite.all() or not is_finite.any() else points[is_finite], name)
    points = points if is_finite.all() else np.where(is_finite[:, None], points, np.nan)
    return np.asarray(points if points.dtype in (np.float32, np.float64) else points.astype(np.float64))


def _find_basis(adata: AnnData, name: str) -> str | None:
    """scanpy writes "X_umap", and under its 2.0 preset "umap". Either `name` matches both."""
    modality, colon, stem = name.rpartition(":")
    stem = stem.removeprefix("X_")
    keys = (name, f"{modality}{colon}X_{stem}", f"{modality}{colon}{stem}")
    return next((key for key in keys if key in adata.obsm), None)


def read_basis(adata: AnnData, name: str) -> np.ndarray:
    """Return 2D plot coordinates. Rows with non-finite values become NaN, which plots omit."""
    return read_embedding(adata, _find_basis(adata, name) or name, 2, allow_missing=True)


def find_default_basis(adata: AnnData) -> str | None:
    stems = ("umap", "UMAP", "tsne", "TSNE", "pca", "PCA")
    standard = [stem for stem in stems if _find_basis(adata, stem)]
    other_keys = [
        name
        for name, value in adata.obsm.items()
        if name.startswith(("X_", "graph_", "diffmap")) and np.prod(value.shape[1:]) > 1
    ]
    modality_keys = [
        name for stem in stems for name in adata.obsm if name.endswith((f":X_{stem}", f":{stem}"))
    ]
    return next(iter(standard + other_keys + modality_keys), None)
