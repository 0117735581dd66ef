"""What an ensemble repeats, and the random draws of each run."""

from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from .._base.types import Perturbation

PERTURBATIONS = get_args(Perturbation)
_STREAMS = {"cells": 0, "features": 1, "dimensions": 2}


@dataclass(frozen=True)
class Protocol:
    """Everything that determines the labels besides the data. It is stored with them, field by field."""

    perturb: list[str]
    rng: int
    resolution: list[float]
    n_neighbors: list[int]  # as in scanpy, the cell itself counts; empty where no graph is built
    graph: str  # "stored", "induced" or "rebuild"
    graph_reason: str = ""
    algorithm: str = "leiden"
    flavor: str = "native"
    n_iterations: int = 2
    n_starts: int = 1
    directed: bool = False  # as scanpy passes the graph to leidenalg, and under its 2.0 preset to igraph
    objective_function: str = "modularity"
    use_weights: bool = True
    is_ladder: bool = False  # every run is clustered at all resolutions, and stores its microclusters
    cell_fraction: float = 1.0
    n_lots: int = 0  # the number of sampling blocks that runs draw from; 0: cells are sampled individually
    feature_fraction: float = 1.0
    refit_pca: bool = False
    like: str = ""
    neighbors_key: str = ""
    use_rep: str = ""
    n_pcs: int = 0
    metric: str = "euclidean"
    method: str = "umap"
    layer: str = ""
    obsm: str = ""  # the array whose columns are the features of the PCA, instead of genes
    zero_center: bool = True
    mask_var: str = ""
    genes: list[int] = field(default_factory=list)  # the columns in use, if not all
    stratify: str = ""
    unit: str = ""
    restrict_to: str = ""
    restrict_categories: list[str] = field(default_factory=list)

    @property
    def uses_expression(self) -> bool:
        """Whether each run computes a separate PCA. A graph built on `X` itself has none."""
        return self.use_rep != "X" and (self.refit_pca or "features" in self.perturb)

    @property
    def changes_embedding(self) -> bool:
        return self.uses_expression or bool({"features", "dimensions"} & set(self.perturb))

    @property
    def perturbed(self) -> str:
        """A display name, such as "donor + features"."""
        return " + ".join(self.unit or name if name == "cells" else name for name in self.perturb)

    def get_seed(self, run: int) -> int:
        """An odd stride through 2^31 values never repeats, and needs no knowledge of the other runs."""
        start, stride = np.random.SeedSequence(self.rng).generate_state(2).tolist()
        return int(start + run * (stride | 1)) % 2**31

    def get_resolution(self, run: int) -> float:
        return self.resolution[run % len(self.resolution)]

    def get_n_neighbors(self, run: int) -> int:
        """Advances once per cycle of resolutions, so that every combination occurs."""
        if not self.n_neighbors:
            return 0
        cycle = 1 if self.is_ladder else len(self.resolution)
        return self.n_neighbors[run // cycle % len(self.n_neighbors)]

    def create_generator(self, run: int, perturbation: str) -> np.random.Generator:
        return np.random.default_rng([self.get_seed(run), _STREAMS[perturbation]])
