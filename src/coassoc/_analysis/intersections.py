"""The intersections of groups with the leaves of a tree, and sums from which any union of them follows."""

from functools import cached_property

import numpy as np
import pandas as pd

from .._matrix import sums
from .._matrix.labelling import count_group_sizes, remap_codes
from .._stability.batches import count_by_batch
from .analysis import Analysis
from .genes import GroupExpression

MAX_ROWS = 400
MAX_GENE_ENTRIES = 5_000_000  # rows x genes
MAX_GENE_CELLS = 40_000


class Intersections:
    """`group`, `leaf`, `sizes` and `row` have an entry for each intersection. A leaf is -1 outside the tree.

    Sums of genes and of C are kept by *row*. Where there are too many intersections, the smallest share the
    row of their group's largest. That keeps the sums of every union of groups.
    """

    def __init__(self, analysis: Analysis, leaf: np.ndarray | None) -> None:
        self.analysis = analysis
        codes = analysis.grouping.codes
        leaf = np.full(len(codes), -1) if leaf is None else leaf
        stride = leaf.max() + 2
        keys, inverse = np.unique((codes * stride + leaf + 1)[codes >= 0], return_inverse=True)
        self.of_cell = np.full(len(codes), -1)
        self.of_cell[codes >= 0] = inverse
        self.group, self.leaf = keys // stride, keys % stride - 1
        self.sizes = count_group_sizes(self.of_cell)
        self.row = self._assign_rows()
        self.row_of_cell = remap_codes(self.of_cell, self.row)

    def _assign_rows(self) -> np.ndarray:
        features = self.analysis.evidence.features
        n_rows = min(MAX_ROWS, MAX_GENE_ENTRIES // len(features.names)) if features else MAX_ROWS
        sizes = pd.Series(self.sizes)
        largest = sizes.groupby(self.group).idxmax().to_numpy()
        required = np.union1d(largest, sizes.groupby(self.leaf).idxmax())
        optional = sizes.drop(required).nlargest(max(0, n_rows - len(required))).index
        has_row = sizes.index.isin([*required, *optional])
        return np.asarray((np.cumsum(has_row) - 1)[np.where(has_row, sizes.index, largest[self.group])])

    @cached_property
    def expression(self) -> GroupExpression:
        analysis = self.analysis
        return GroupExpression(
            analysis.store, self.row_of_cell, analysis.evidence.features, MAX_GENE_CELLS, MAX_GENE_CELLS
        )

    def compute_pair_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows x rows: the mean C, and the share of the pairs that are defined."""
        sizes = count_group_sizes(self.row_of_cell)
        by_row = sums.sum_by_group(self.analysis.ensemble, self.row_of_cell, len(sizes))
        n_pairs = np.outer(sizes, sizes) - np.diag(sizes)
        return np.nan_to_num(by_row.mean), by_row.n_pairs / np.maximum(n_pairs, 1)

    def count_labels(self, codes: np.ndarray) -> np.ndarray:
        """Intersections x labels."""
        return count_by_batch(self.of_cell, len(self.sizes), codes)
