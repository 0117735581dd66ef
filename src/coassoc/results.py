"""What the getters return where one table is not enough. Each prints as a list of its attributes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._base import display

__all__ = [
    "BoundaryMarkers",
    "Cells",
    "ConsensusTree",
    "Convergence",
    "Coverage",
    "Distributions",
    "Merges",
    "MonteCarloError",
    "PartitionLoss",
    "PartitionRecord",
    "RunAgreement",
    "Sweep",
]


class _Result:
    def __repr__(self) -> str:
        return display.format_text(type(self).__name__, vars(self))

    def _repr_html_(self) -> str:
        return display.format_html(type(self).__name__, vars(self))


@dataclass(frozen=True, repr=False)
class BoundaryMarkers(_Result):
    """What each boundary rests on: see :func:`coassoc.get.boundary_markers`."""

    genes: pd.DataFrame
    covariates: pd.DataFrame
    doublets: pd.DataFrame
    artefacts: pd.DataFrame


@dataclass(frozen=True, repr=False)
class PartitionRecord(_Result):
    """The rule and the loss of a consensus partition: see :func:`coassoc.get.consensus_partition`."""

    rule: dict[str, Any]
    n_clusters: int
    loss: float
    lower_bound: float
    n_pairs: int
    chaining: pd.DataFrame | None
    lower_bound_error: float


@dataclass(frozen=True, repr=False)
class ConsensusTree(_Result):
    """The nodes of a tree and their cells: see :func:`coassoc.get.consensus_tree`."""

    nodes: pd.DataFrame
    membership: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Convergence(_Result):
    """How the estimates settle with more runs: see :func:`coassoc.get.convergence`."""

    table: pd.DataFrame
    jaccard: pd.DataFrame
    precision: float
    runs_needed: dict[str, int | None]


@dataclass(frozen=True, repr=False)
class Coverage(_Result):
    """The runs behind each pair, cell and group: see :func:`coassoc.get.coverage`."""

    support: pd.Series
    n_cells_counted: int
    share_undefined: float
    share_thin: float
    cells_in_no_run: pd.Index
    inclusion: pd.Series
    n_distinct_draws: int
    n_possible_draws: int | None
    checks: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Distributions(_Result):
    """The distributions of C: see :func:`coassoc.get.distributions`."""

    overall: pd.DataFrame
    within: pd.DataFrame
    between: pd.DataFrame
    groups: pd.DataFrame
    overlap: float
    pac: float
    pac_error: float


@dataclass(frozen=True, repr=False)
class PartitionLoss(_Result):
    """Binder's loss of a labelling: see :func:`coassoc.get.partition_loss`."""

    loss: float
    lower_bound: float
    n_pairs: int
    runs: pd.DataFrame
    lower_bound_error: float


@dataclass(frozen=True, repr=False)
class Sweep(_Result):
    """The table and the recommendation of a sweep: see :func:`coassoc.get.resolution_sweep`."""

    table: pd.DataFrame
    recommended: float | None
    partitions: pd.DataFrame
    verdicts: pd.Series


@dataclass(frozen=True, repr=False)
class RunAgreement(_Result):
    """The agreement of each two runs: see :func:`coassoc.get.run_agreement`."""

    ari: pd.DataFrame
    vi: pd.DataFrame
    mean_ari: float
    mean_vi: float


@dataclass(frozen=True, repr=False)
class Merges(_Result):
    """The merged labels and the evidence for each merge: see :func:`coassoc.get.merge_clusters`."""

    labels: pd.Series
    table: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Cells(_Result):
    """Labels and coordinates of the cells: see :func:`coassoc.get.cells`."""

    groups: pd.Series
    annotations: pd.DataFrame
    embedding: pd.DataFrame | None


class MonteCarloError(NamedTuple):
    """The standard error of C and its interval: see :func:`coassoc.get.coassociation_error`."""

    standard_error: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __repr__(self) -> str:
        return display.format_text("MonteCarloError", self._asdict())

    def _repr_html_(self) -> str:
        return display.format_html("MonteCarloError", self._asdict())
