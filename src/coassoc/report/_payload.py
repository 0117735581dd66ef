"""The arrays that the page's script reads, compressed. They hold sums and a sample, and no cell's name."""

import base64
import zlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._adata import gene_samples
from .._analysis.intersections import Intersections

MAX_POINTS = 10_000
MAX_POINT_GENES = 100  # whose values are kept for each point
MAX_GENE_BYTES = 4_700_000  # after compression
GENE_LEVELS = (255, 63, 31, 15, 7)  # the first precision that fits is used
POINT_GENE_LEVELS = 15
POSITION_MAXIMUM = 4095
MAX_UINT16 = 2**16 - 1


class Annotation(NamedTuple):
    name: str
    labels: list[str]
    codes: np.ndarray  # of each cell; -1 for none
    is_sample: bool


def _compress(values: np.ndarray) -> bytes:
    # Quantised values have few repeated sequences, so searching for those would only cost time.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(np.ascontiguousarray(values).tobytes()) + compressor.flush()


def encode_array(values: Any, dtype: str) -> str:
    return base64.b64encode(_compress(np.asarray(values).astype(dtype))).decode()


def _quantize(fractions: np.ndarray, n_levels: int) -> np.ndarray:
    """On a square-root scale, which keeps small values precise."""
    return np.asarray(np.rint(np.sqrt(np.clip(np.nan_to_num(fractions), 0, 1)) * n_levels), np.uint8)


def _describe_genes(intersections: Intersections) -> dict[str, Any] | None:
    """Means and shares are genes x rows. A mean is a fraction of its gene's `span`, above its `low`."""
    expression = intersections.expression
    features, sample, moments = expression.features, expression.sample, expression.moments
    if not (features and sample and moments):
        return None
    mean, share = moments.mean.astype(np.float32), moments.share.astype(np.float32)
    low = np.fmin.reduce(mean, initial=0)
    span = np.fmax.reduce(mean, initial=0) - low
    fractions = np.stack([(mean - low) / np.where(span, span, 1), share]).swapaxes(1, 2)
    stride = 1 + fractions.size // 500_000
    n_levels = next(
        (
            n
            for n in GENE_LEVELS
            if stride * len(_compress(_quantize(fractions[:, ::stride], n))) < MAX_GENE_BYTES
        ),
        GENE_LEVELS[-1],
    )
    means, shares = _quantize(fractions, n_levels)
    return {
        "names": features.names.tolist(),
        "levelCount": n_levels,
        "hasShares": sample.has_zeros,
        "low": encode_array(low + sample.baseline, "<f4"),
        "span": encode_array(span, "<f4"),
        "means": encode_array(means, "u1"),
        "shares": encode_array(shares, "u1"),
        "isMissing": encode_array(np.isnan(mean).T, "u1"),
    }


def _describe_point_genes(
    intersections: Intersections, cells: np.ndarray, names: list[str]
) -> dict[str, Any]:
    """Genes x points, as fractions of each gene's maximum."""
    expression = intersections.expression
    if not (expression.features and expression.sample):
        return {"genes": [], "geneValues": encode_array([], "u1")}
    first_index = {name: index for index, name in reversed(list(enumerate(expression.features.names)))}
    genes = [first_index[name] for name in names[:MAX_POINT_GENES]]
    positions = pd.Index(expression.cells).get_indexer(cells)
    values = np.nan_to_num(expression.sample.matrix[:, genes][positions].toarray().T)
    maxima = values.max(axis=1, keepdims=True, initial=1e-9)
    return {"genes": genes, "geneValues": encode_array(_quantize(values / maxima, POINT_GENE_LEVELS), "u1")}


def _describe_points(
    intersections: Intersections, coordinates: np.ndarray, annotations: list[Annotation], genes: list[str]
) -> dict[str, Any]:
    """A sample of the cells that have coordinates, with as many of a rare group as of a common one."""
    analysis, expression = intersections.analysis, intersections.expression
    is_finite = np.isfinite(coordinates[expression.cells]).all(axis=1)
    # They are the first of the cells whose genes were read, which are in a random order.
    cells = expression.cells[
        gene_samples.select_first(np.where(is_finite, expression.codes, -1), MAX_POINTS, MAX_POINTS)
    ]
    points = coordinates[cells]
    span = np.ptp(points, axis=0)
    margin = analysis.cells["margin"].to_numpy()[cells]
    return {
        "positions": encode_array(
            (points - points.min(axis=0)) / np.where(span, span, 1) * POSITION_MAXIMUM, "<u2"
        ),
        "intersection": encode_array(intersections.of_cell[cells], "<u4"),
        "margin": encode_array(np.where(np.isnan(margin), -128, np.rint(margin * 100)), "i1"),
        "labels": [encode_array(annotation.codes[cells], "i1") for annotation in annotations],
        "positionMaximum": POSITION_MAXIMUM,
        "geneLevelCount": POINT_GENE_LEVELS,
        "count": len(cells),
        **_describe_point_genes(intersections, cells, genes),
    }


def build_payload(
    intersections: Intersections,
    coordinates: np.ndarray | None,
    annotations: list[Annotation],
    genes: list[str],
) -> dict[str, Any]:
    """`genes` are those to keep for each point, most important first."""
    mean_c, share_defined = intersections.compute_pair_statistics()
    is_drawn = (
        coordinates is not None and np.isfinite(coordinates[intersections.expression.cells]).all(axis=1).any()
    )
    return {
        "intersections": {
            "cluster": intersections.group.tolist(),
            "leaf": intersections.leaf.tolist(),
            "size": intersections.sizes.tolist(),
            "row": intersections.row.tolist(),
        },
        "meanC": encode_array(np.rint(mean_c * MAX_UINT16), "<u2"),
        "definedShare": encode_array(np.ceil(share_defined * MAX_UINT16), "<u2"),
        "annotations": [
            {
                "name": annotation.name,
                "labels": annotation.labels,
                "isSample": annotation.is_sample,
                "counts": encode_array(intersections.count_labels(annotation.codes), "<u4"),
            }
            for annotation in annotations
        ],
        "genes": _describe_genes(intersections),
        "points": _describe_points(intersections, coordinates, annotations, genes)
        if coordinates is not None and is_drawn
        else None,
    }
