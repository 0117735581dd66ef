"""Types of the public options, and a few that every layer shares."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from scipy import sparse

Perturbation = Literal["seed", "cells", "features", "dimensions"]
GraphUse = Literal["auto", "rebuild", "induced"]
GraphMethod = Literal["umap", "gauss", "jaccard", "snn"]
Metric = Literal[
    "euclidean", "l2", "cosine", "correlation", "manhattan", "l1", "cityblock", "chebyshev", "canberra",
    "braycurtis",
]  # fmt: skip
Algorithm = Literal["leiden", "louvain"]
Objective = Literal["modularity", "CPM"]
Flavor = Literal["native", "igraph", "leidenalg"]
PartitionRule = Literal["binder", "hierarchical", "threshold", "best_run"]
Linkage = Literal["average", "complete", "single"]

type Seed = int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None
type CellSelection = str | int | slice | Sequence[str | int] | np.ndarray | pd.Series | None
type Sparse = sparse.csr_matrix | sparse.csr_array
type Matrix = np.ndarray | Sparse

NOT_FOR_TREES = {"resolution", "algorithm", "objective_function", "flavor", "n_iterations", "n_starts"}
"""The options of `tl.consensus_runs` that `tl.consensus_tree` sets itself."""


class ClusteringFunction(Protocol):
    """Returns a label for each node of a graph."""

    def __call__(
        self, adjacency: Sparse, /, *, resolution: float, seed: int
    ) -> Sequence[Any] | np.ndarray: ...


class Executor(Protocol):
    """A `dask.distributed.Client`, or an executor of `concurrent.futures`."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any: ...
