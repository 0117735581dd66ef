"""The genes of one lineage: the embedding in which it is sub-clustered, and whether its parts are noise."""

from itertools import combinations
from typing import Any

import numpy as np

from .._adata import designs
from .._base.errors import InputError
from .._genes import held_out
from .._runs.pca import Expression
from . import gene_space
from .analysis import Analysis
from .genes import GroupExpression


class Lineage:
    """`points` are the coordinates of the selected cells, and `description` is for the record."""

    def __init__(self, analysis: Analysis, is_selected: np.ndarray) -> None:
        self._store, features, batch_key = (
            analysis.store,
            analysis.evidence.features,
            analysis.options.batch_key,
        )
        cells, codes = np.flatnonzero(is_selected), np.where(is_selected, 0, -1)
        self._genes = GroupExpression(
            self._store, codes, features, gene_space.CHUNK_CELLS, gene_space.CHUNK_CELLS
        )
        self._columns = (
            self._genes.select_variable_genes(gene_space.N_VARIABLE_GENES) if features else np.zeros(0, int)
        )
        self._batch = np.zeros(len(codes), np.int64)
        self.description: dict[str, Any] = {
            "n_genes": len(self._columns),
            "n_cells": len(cells),
            "batch_key": "",
        }
        if features and len(self._columns):
            if batch_key:
                self._batch = designs.read_complete_column(analysis.adata, batch_key, "batch_key").codes
            self.points = gene_space.embed_cells(self._genes, cells, self._batch, self._columns)
            self.description |= {"source": features.description, "batch_key": batch_key}
        elif analysis.embedding:
            self.points = analysis.embedding.load_points(self._store).values[cells]
            self.description["source"] = analysis.embedding.use_rep
        else:
            raise InputError("Sub-clustering needs genes or an embedding, and there is neither. Add one.")

    def has_structure(self, parts: np.ndarray, seed: int) -> bool:
        """Whether held-out genes validate any boundary between `parts`, where there are enough to hold out.

        Uneven depth alone gives slices that come back in every run.
        """
        genes = self._genes
        if parts.max() == 0 or not genes.sample or len(self._columns) < held_out.MIN_FEATURES:
            return bool(parts.max() > 0)
        rows = np.flatnonzero(parts[genes.cells] >= 0)
        batch = self._batch[genes.cells[rows]]
        values = gene_space.center_batches(genes.sample.matrix[rows][:, self._columns], batch)
        expression = Expression(values, min(gene_space.N_PCS, len(self._columns) // 2), is_isolated=True)
        data = held_out.HeldOutData(
            expression, parts[genes.cells[rows]], genes.compute_log_depth()[rows], batch
        )
        pairs: list[held_out.Pair] = list(combinations([(part,) for part in range(parts.max() + 1)], 2))
        return bool(
            held_out.validate_pairs(data, pairs, held_out.N_SPLITS, seed, self._store.workers)[
                "is_validated"
            ].any()
        )
