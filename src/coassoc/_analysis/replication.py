"""Cluster each sample alone, and see which groups it shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._adata import gene_samples, groups
from .._base.errors import InputError
from .._base.types import Matrix
from .._genes import replication
from .._matrix.labelling import count_group_sizes, sort_cells_by_group
from .._runs.neighbors import Space
from .._stability.batches import count_by_batch
from . import gene_space

if TYPE_CHECKING:
    from .analysis import Analysis

MAX_CELLS_PER_SAMPLE = 3_000
PLURALS = {"donor": "donors", "donor_id": "donors", "patient": "patients", "batch": "batches"}


class _Sample(NamedTuple):
    position: int
    cells: np.ndarray
    values: Matrix  # of the variable genes, or else of the embedding


def _select_cells(
    analysis: Analysis, samples: groups.Grouping, is_needed: np.ndarray
) -> dict[int, np.ndarray]:
    """Of each sample that `is_needed`. A large one is thinned, and keeps its rare groups."""
    codes, order = analysis.grouping.codes, analysis.store.sampler.order
    indices, bounds = sort_cells_by_group(np.where(codes >= 0, samples.codes, -1)[order], len(samples))
    by_sample = np.split(order[indices], bounds[1:-1])
    return {
        position: cells[gene_samples.select_first(codes[cells], MAX_CELLS_PER_SAMPLE, MAX_CELLS_PER_SAMPLE)]
        for position, cells in enumerate(by_sample)
        if is_needed[position]
    }


def _read_samples(
    analysis: Analysis, cells: dict[int, np.ndarray], columns: np.ndarray
) -> Iterator[list[_Sample]]:
    """A few samples at a time, so that memory is bounded and a file is not read once for each."""
    positions = np.array(list(cells), np.int64)
    chunk_of_sample = np.cumsum([len(cells[position]) for position in positions]) // gene_space.CHUNK_CELLS
    for chunk in np.unique(chunk_of_sample):
        members = positions[chunk_of_sample == chunk].tolist()
        rows = np.concatenate([cells[position] for position in members])
        if len(columns):
            values = sparse.vstack(
                list(gene_space.read_chunks(analysis.evidence.expression, rows, columns)), "csr"
            )
        else:
            assert analysis.gap_test.points is not None
            values = analysis.gap_test.points.values[rows]
        ends = np.cumsum([len(cells[position]) for position in members])
        yield [
            _Sample(p, cells[p], values[end - len(cells[p]) : end])
            for p, end in zip(members, ends, strict=True)
        ]


def can_replicate(analysis: Analysis) -> bool:
    return bool(analysis.evidence.features or analysis.embedding)


def tabulate_replication(analysis: Analysis, samples: groups.Grouping) -> pd.DataFrame:
    codes, n_groups, expression = (
        analysis.grouping.codes,
        len(analysis.grouping),
        analysis.evidence.expression,
    )
    columns = (
        expression.select_variable_genes(gene_space.N_VARIABLE_GENES)
        if expression.features
        else np.zeros(0, int)
    )
    if not (len(columns) or analysis.embedding):
        raise InputError("Clustering each sample needs genes or an embedding, and there is neither. Add one.")
    sizes = count_by_batch(codes, n_groups, samples.codes).T.astype(np.int64)
    is_testable = replication.mark_testable(sizes)
    jaccard, union_jaccard, share, correlation = np.full((4, *sizes.shape), np.nan)
    effects: list[list[np.ndarray]] = [[] for _ in range(n_groups)]

    def measure_sample(_: None, sample: _Sample) -> tuple[np.ndarray, np.ndarray]:
        own_codes, tested = codes[sample.cells], np.flatnonzero(is_testable[sample.position])
        points = (
            gene_space.compute_components(gene_space.choose_layout(sample.values))
            if len(columns)
            else sample.values
        )
        return replication.measure_jaccard(Space(points), own_codes, n_groups), replication.compute_effects(
            sample.values, own_codes, tested
        )

    cells = _select_cells(analysis, samples, is_testable.any(axis=1))
    for chunk in _read_samples(analysis, cells, columns):
        results = analysis.store.workers.local.map(measure_sample, None, chunk)
        for sample, (indices, sample_effects) in zip(chunk, results, strict=True):
            jaccard[sample.position], union_jaccard[sample.position] = np.where(
                is_testable[sample.position], indices, np.nan
            )
            share[sample.position] = count_group_sizes(codes[sample.cells], n_groups) / len(sample.cells)
            for group, row in zip(np.flatnonzero(is_testable[sample.position]), sample_effects, strict=True):
                effects[group].append(row)
    for group in np.flatnonzero(is_testable.any(axis=0)) if len(columns) else ():
        rows = is_testable[:, group]
        correlation[rows, group] = replication.correlate_effects(np.array(effects[group]), sizes[rows, group])
    return pd.DataFrame(
        {
            "group": analysis.grouping.decode_labels(np.repeat(np.arange(n_groups), len(samples))),
            "batch": samples.decode_labels(np.tile(np.arange(len(samples)), n_groups)),
            "n_cells": sizes.T.ravel(),
            "jaccard": jaccard.T.ravel(),
            "union_jaccard": union_jaccard.T.ravel(),
            "marker_correlation": correlation.T.ravel(),
            "is_found": replication.mark_found(
                np.maximum(jaccard, union_jaccard), share, correlation
            ).T.ravel(),
        }
    )


def describe_replication(table: pd.DataFrame, batch_key: str) -> dict[str, str]:
    """For each group, a phrase such as "found again in 7 of 8 donors"."""
    noun = PLURALS.get(batch_key.lower(), "samples")
    phrases = {}
    for name, rows in table.groupby("group"):
        phrase = f"found again in {rows['is_found'].sum()} of {len(rows)} {noun}"
        if n_untested := rows["jaccard"].isna().sum():
            phrase += f" ({n_untested} with too few cells to tell)"
        phrases[str(name)] = phrase
    return phrases
