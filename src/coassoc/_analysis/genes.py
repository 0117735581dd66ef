"""The expression of the groups of a labelling, from a sample of their cells. It needs no runs."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from .._adata import arrays, gene_samples, usual_columns
from .._adata.gene_values import Features
from .._genes import markers
from .._genes.covariates import Covariate, Kind
from .._genes.moments import Moments
from .._matrix.labelling import count_group_sizes
from .._stability.separation import MIN_CELLS
from .._storage.store import Store

MAX_CELLS, MAX_CELLS_PER_GROUP = 30_000, 1_000
MIN_VARIANCE = 1e-10  # below it, a gene is constant but for rounding
DETECTED = "genes detected"
MARKER_COLUMNS = ["group", "gene", "effect", "share", "share_rest"]


class GroupExpression:
    def __init__(
        self,
        store: Store,
        codes: np.ndarray,
        features: Features | None,
        max_cells: int = MAX_CELLS,
        max_quota: int = MAX_CELLS_PER_GROUP,
    ) -> None:
        self.adata = store.adata
        self._sampler = store.sampler
        self.workers = store.workers.local
        self.features = features
        self.sizes = count_group_sizes(codes)
        self.cells = store.sampler.sample_cells(codes, max_cells, max_quota)
        self.codes = codes[self.cells]

    @cached_property
    def sample(self) -> gene_samples.GeneSample | None:
        return self.read_cells(self.cells) if self.features else None

    def read_cells(self, cells: np.ndarray) -> gene_samples.GeneSample:
        assert self.features is not None
        return self._sampler.read_genes(self.features, cells)

    @cached_property
    def moments(self) -> Moments | None:
        if self.sample is None:
            return None
        moments = Moments.from_matrix(self.sample.matrix, self.codes, self.workers)
        return moments if self.sample.has_zeros else moments._replace(share=moments.share * np.nan)

    def select_variable_genes(self, n_genes: int) -> np.ndarray:
        """Those of most variance in the sample, among the genes without missing values."""
        assert self.sample is not None
        matrix = self.sample.matrix
        variance = Moments.from_matrix(matrix, np.zeros(matrix.shape[0], np.int64), self.workers).variance[0]
        variance[matrix.indices[np.isnan(matrix.data)]] = 0
        return np.sort(markers.select_top_genes(variance - MIN_VARIANCE, n_genes))

    def read_covariate(self, name: str, kind: Kind) -> Covariate:
        values = arrays.read_column(self.adata, name, "covariates").iloc[self.cells]
        return Covariate(
            name,
            kind,
            values.astype("category").cat.remove_unused_categories() if kind == "batch" else values,
        )

    def find_measurement(self, kind: Kind) -> Covariate | None:
        """The first numeric column of a usual name."""
        covariates = (
            self.read_covariate(name, kind) for name in usual_columns.find_columns(self.adata, kind)
        )
        return next(
            (
                covariate
                for covariate in covariates
                if covariate.is_numeric and covariate.values.notna().any()
            ),
            None,
        )

    @cached_property
    def depth(self) -> Covariate | None:
        """From `obs`, or else from the genes."""
        if (covariate := self.find_measurement("depth")) or not (self.sample and self.sample.has_zeros):
            return covariate
        if self.sample.total is not None:
            return Covariate("total counts", "depth", pd.Series(self.sample.total))
        return Covariate(DETECTED, "depth", pd.Series(self.sample.n_detected))

    @cached_property
    def mitochondrial_share(self) -> Covariate | None:
        """From 0 to 1; from `obs`, or else from the genes."""
        if covariate := self.find_measurement("mitochondria"):
            return covariate._replace(values=covariate.values / (100 if covariate.values.max() > 1 else 1))
        features, sample = self.features, self.sample
        if not (features and sample and features.is_mitochondrial.any()) or features.scale == "scaled":
            return None
        return Covariate(
            "mitochondrial share", "mitochondria", pd.Series(sample.compute_share(features.is_mitochondrial))
        )

    def compute_log_depth(self) -> np.ndarray:
        """Of each sampled cell; the median where it is missing, and 0 if there is none."""
        depth = (
            self.depth.values.to_numpy(float, na_value=np.nan) if self.depth else np.zeros(len(self.cells))
        )
        log_depth = pd.Series(np.log1p(np.maximum(depth, 0))).replace(np.inf, np.nan)
        return np.asarray(log_depth.fillna(log_depth.median()))

    def note_matrix(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs["matrix"] = self.features.description if self.features else ""
        return table

    def _list_markers(
        self, name: object, group: Moments, rest: Moments, rivals: np.ndarray, n_genes: int
    ) -> Iterable[tuple[object, ...]]:
        """`rivals` has the means of other groups."""
        assert self.features is not None
        effect = markers.compute_naming_effect(group, rest, np.fmax.reduce(rivals, initial=-np.inf))
        genes = markers.select_top_genes(effect, n_genes)
        columns = self.features.names[genes], effect[genes], group.share[genes], rest.share[genes]
        return [(name, *row) for row in zip(*columns, strict=True)]

    def tabulate_markers(
        self, names: pd.Index, n_genes: int, unions: np.ndarray | None = None
    ) -> pd.DataFrame:
        """The genes that name each group, or each union of a mask of unions x groups."""
        rows: list[tuple[object, ...]] = []
        if moments := self.moments:
            unions = np.eye(len(self.sizes), dtype=bool) if unions is None else unions
            inside, outside = (
                moments.pool_groups(mask * self.sizes.astype(float)) for mask in (unions, ~unions)
            )
            for index, name in enumerate(names):
                rivals = moments.mean[~unions[index] & (self.sizes >= MIN_CELLS)]
                group, rest = inside.select_groups(index), outside.select_groups(index)
                rows += self._list_markers(name, group, rest, rivals, n_genes)
        table = pd.DataFrame(rows, columns=MARKER_COLUMNS)
        return self.note_matrix(table.assign(group=pd.Categorical(table["group"], names.rename(None))))

    def tabulate_pair_markers(self, pairs: Iterable[tuple[int, int]], n_genes: int) -> pd.DataFrame:
        """The genes that name the first group of each pair, with the second as the only rest."""
        rows: list[tuple[object, ...]] = []
        if moments := self.moments:
            for first, second in pairs:
                group, rest = moments.select_groups(first), moments.select_groups(second)
                rows += self._list_markers(first, group, rest, rest.mean[None], n_genes)
        return self.note_matrix(pd.DataFrame(rows, columns=MARKER_COLUMNS))
