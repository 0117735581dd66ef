"""The data shared by all runs of a protocol."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._base.types import ClusteringFunction
from . import clustering
from .graphs import AnyGraph
from .neighbors import Neighbors, Space
from .pca import Expression
from .protocol import Protocol
from .sampling import BlockSampler, Sampler


@dataclass
class Source:
    """The checked data that a protocol reads."""

    n_cells: int
    adjacency: AnyGraph = None
    space: Space | None = None
    expression: Expression | None = None
    strata: np.ndarray | None = None
    units: np.ndarray | None = None
    clustered: np.ndarray | None = None  # the mask of `restrict_to`
    function: ClusteringFunction | None = None
    digest: str = ""  # runs can only be added while this stays the same

    def create_sampler(self, protocol: Protocol) -> Sampler | BlockSampler:
        strata = self.strata
        if self.clustered is not None and self.units is None:
            strata = np.unique(self.clustered + 2 * (0 if strata is None else strata), return_inverse=True)[1]
        if protocol.n_lots:
            strata = np.zeros(self.n_cells, np.int8) if strata is None else strata
            return BlockSampler(strata, protocol.n_lots, protocol.cell_fraction, protocol.rng)
        return Sampler(self.n_cells, protocol.cell_fraction, strata, self.units)


@dataclass
class Job:
    """The state shared by all runs. It is sent once to each worker."""

    protocol: Protocol
    source: Source
    sampler: Sampler | BlockSampler
    sweep: list[float] | None
    knn: Neighbors | None = None  # in the full data, with enough neighbours for any subsample
    order: np.ndarray | None = None  # the cell at each index of `source` and `knn`, if renumbered
    bound_scale: float | None = None  # of the search in each run's own embedding
    clusterers: dict[int, tuple[np.ndarray, clustering.Clusterer]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """One worker may pass the job on to another, which prepares its own clusterers."""
        return vars(self) | {"clusterers": {}}
