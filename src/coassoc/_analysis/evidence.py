"""What each boundary rests on, and which groups are artefacts, from the genes and the columns of `obs`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._adata import usual_columns
from .._adata.gene_values import Features
from .._base.workers import serial_blas
from .._genes import artefacts, markers, sample_splits
from .._genes.artefacts import Artefact
from .._genes.covariates import MIN_TECHNICAL_AUC, Covariate
from .genes import DETECTED, GroupExpression

if TYPE_CHECKING:
    from .analysis import Analysis

MAX_BATCHES = 2_000  # a column with more values is no batch, whatever its name
CAUSES = ("damaged", "doublets", "sample")


class Evidence:
    def __init__(self, analysis: Analysis, features: Features | None) -> None:
        self.analysis = analysis
        self.features = features
        self.expression = GroupExpression(analysis.store, analysis.grouping.codes, features)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        boundaries = self.analysis.stability.boundaries
        return list(zip(boundaries["first"].cat.codes, boundaries["second"].cat.codes, strict=True))

    def _name_groups(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        grouping = self.analysis.grouping
        return table.assign(
            **{name: grouping.decode_labels(table[name].to_numpy(np.int64)) for name in columns}
        )

    def tabulate_genes(self, n_genes: int) -> pd.DataFrame:
        rows = []
        sample, moments = self.expression.sample, self.expression.moments
        if self.features and sample and moments:
            for group, versus in sorted(self.pairs + [pair[::-1] for pair in self.pairs]):
                effect = markers.compute_cohens_d(moments.select_groups(group), moments.select_groups(versus))
                pair = [group, versus]
                for gene in markers.select_top_genes(effect, n_genes):
                    levels = (*moments.mean[pair, gene] + sample.baseline[gene], *moments.share[pair, gene])
                    rows.append((*pair, self.features.names[gene], effect[gene], *levels))
        columns = ["group", "versus", "gene", "effect", "mean", "mean_versus", "share", "share_versus"]
        return self.expression.note_matrix(
            self._name_groups(pd.DataFrame(rows, columns=columns), "group", "versus")
        )

    @cached_property
    def batches(self) -> list[Covariate]:
        """The column that the user named, and then those of a usual name."""
        usual = usual_columns.find_columns(self.analysis.adata, "batch")
        names = dict.fromkeys(filter(None, [self.analysis.options.batch_key, *usual]))
        covariates = (self.expression.read_covariate(name, "batch") for name in names)
        return [covariate for covariate in covariates if 1 < covariate.values.nunique() <= MAX_BATCHES]

    def _find_quality_artefacts(self) -> Iterator[Artefact]:
        expression, codes = self.expression, self.expression.codes
        if not (self.features and expression.moments and expression.depth):
            return
        # Damaged cells detect the rarer mitochondrial genes more often, which gives them no identity.
        rates = artefacts.DetectionRates(
            expression.moments, np.bincount(codes), ~self.features.is_mitochondrial
        )
        if mitochondria := expression.mitochondrial_share:
            quality = artefacts.convert_mitochondrial_share(mitochondria.compute_medians(codes))
            yield from artefacts.find_damaged(rates, quality, mitochondria.name)
        is_counted = expression.depth.name != DETECTED
        depth = expression.depth.compute_medians(codes) if is_counted else rates.estimate_depth()
        yield from artefacts.find_damaged(rates, depth, expression.depth.name)
        batch_auc = self.batches[0].estimate_all_aucs(codes) if self.batches else np.zeros((len(depth),) * 2)
        yield from artefacts.find_doublets(rates, depth, batch_auc)

    def _find_sample_splits(self) -> Iterator[Artefact]:
        """Without genes, the embedding gives the profiles."""
        expression, points = self.expression, self.analysis.gap_test.points
        for batch in self.batches:
            if expression.sample:
                yield from sample_splits.find_sample_splits(expression.sample.matrix, expression.codes, batch)
            elif points:
                yield from sample_splits.find_sample_splits(
                    points.values[expression.cells], expression.codes, batch
                )

    @cached_property
    def _all_artefacts(self) -> list[Artefact]:
        with serial_blas:
            return [*self._find_quality_artefacts(), *self._find_sample_splits()]

    @cached_property
    def artefacts(self) -> pd.DataFrame:
        """A row for each flagged group, with its first cause."""
        table = pd.DataFrame(self._all_artefacts, columns=Artefact._fields).drop_duplicates("group")
        table = table.sort_values("group", ignore_index=True).astype({"level": float, "covariate": str})
        table["cause"] = pd.Categorical(table["cause"], CAUSES)
        return self._name_groups(table, "group", "first", "second")

    @property
    def doublets(self) -> pd.DataFrame:
        rows = self.artefacts[self.artefacts["cause"] == "doublets"]
        return rows[["group", "first", "second", "level"]].reset_index(drop=True)

    def tabulate_covariates(self, names: Sequence[str] = ()) -> pd.DataFrame:
        expression = self.expression
        usual = expression.depth, expression.mitochondrial_share, expression.find_measurement("doublet score")
        covariates = {covariate.name: covariate for covariate in (*usual, *self.batches) if covariate}
        covariates |= {
            name: expression.read_covariate(name, "other") for name in names if name not in covariates
        }
        kinds = {"damaged": ("depth", "mitochondria"), "doublets": ("doublet score",), "sample": ("batch",)}
        explained = {
            (frozenset((artefact.group, source)), kind)
            for artefact in self._all_artefacts
            for source in (artefact.first, artefact.second)
            for kind in kinds[artefact.cause]
        }
        rows = []
        for first, second in self.pairs:
            for covariate in covariates.values():
                auc = covariate.compute_auc(expression.codes, first, second)
                higher = (
                    (first if auc >= 0.5 else second) if covariate.is_numeric and np.isfinite(auc) else -1
                )
                auc = max(auc, 1 - auc)
                is_technical = (
                    auc >= MIN_TECHNICAL_AUC and (frozenset((first, second)), covariate.kind) in explained
                )
                rows.append((first, second, covariate.name, covariate.kind, auc, higher, is_technical))
        columns = ["first", "second", "covariate", "kind", "auc", "higher", "technical"]
        table = pd.DataFrame(rows, columns=columns).astype({"technical": bool})
        return self._name_groups(table, "first", "second", "higher")

    @cached_property
    def technical(self) -> pd.DataFrame:
        """The rows of the covariates that explain a boundary."""
        table = self.tabulate_covariates()
        return table[table["technical"]]
