"""The options of `tl.consensus_runs` that determine the protocol, and their validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from .._adata import scanpy_params
from .._base import checks
from .._base.errors import InputError, InputTypeError
from .._base.types import (
    Algorithm,
    ClusteringFunction,
    Flavor,
    GraphMethod,
    GraphUse,
    Metric,
    Objective,
    Perturbation,
    Seed,
)
from .._runs import graphs
from .._runs.neighbors import METRICS
from .._runs.protocol import PERTURBATIONS, Protocol

GRAPH_OPTIONS = ("use_rep", "n_pcs", "n_neighbors", "metric", "graph_method")
SEURAT_STARTS = 10  # the defaults of `FindClusters`
SEURAT_ITERATIONS = 10


def check_resolutions(name: str, values: Any) -> list[float]:
    return [
        checks.check_number(name, value, 0, 1e6, strict=True) for value in checks.as_list(values) or [values]
    ]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options as passed. None means that the value is inferred from records and data."""

    perturb: Perturbation | Sequence[Perturbation] = "cells"
    like: str | None = None
    resolution: float | Sequence[float] | None = None
    cell_fraction: float = 0.8
    feature_fraction: float = 0.8
    stratify: str | None = None
    unit: str | None = None
    refit_pca: bool = False
    graph: GraphUse = "auto"
    neighbors_key: str | None = None
    use_rep: str | None = None
    n_pcs: int | None = None
    n_neighbors: int | Sequence[int] | None = None
    metric: Metric | None = None
    graph_method: GraphMethod | None = None
    layer: str | None = None
    mask_var: str | np.ndarray | None = None
    restrict_to: tuple[str, Sequence[str]] | None = None
    algorithm: Algorithm | ClusteringFunction | None = None
    objective_function: Objective | None = None
    use_weights: bool | None = None
    flavor: Flavor = "native"
    n_iterations: int | None = None
    n_starts: int | None = None
    rng: Seed = 0

    @property
    def graph_options(self) -> list[str]:
        """The names of the set options that require a graph other than the stored one."""
        return [name for name in GRAPH_OPTIONS if getattr(self, name) is not None]

    def check_n_neighbors(self) -> list[int]:
        if self.n_neighbors is None:
            return []
        values = checks.as_list(self.n_neighbors) or [self.n_neighbors]
        return [checks.check_integer("n_neighbors", k, 2, 1000) for k in values]

    def build_protocol(self) -> Protocol:
        """Build a protocol from the options alone: no graph yet, and a resolution only if one was passed."""
        self._check_graph()
        return Protocol(
            rng=checks.resolve_seed(self.rng),
            resolution=[] if self.resolution is None else check_resolutions("resolution", self.resolution),
            n_neighbors=[],
            graph=checks.check_choice("graph", self.graph, get_args(GraphUse)),
            **self._parse_perturbation(),
            **self._parse_clustering(),
            **self._parse_restriction(),
        )

    def set_iterations(self, protocol: Protocol, *, is_seurat: bool) -> Protocol:
        """Return `protocol` with its starts and iterations, whose defaults depend on the algorithm."""
        n_starts, n_iterations = 1, 2
        if protocol.algorithm == "louvain" and protocol.flavor != "native":  # igraph's cannot be iterated
            return replace(protocol, n_iterations=1)
        if protocol.algorithm == "louvain":
            n_starts, n_iterations = (SEURAT_STARTS, SEURAT_ITERATIONS) if is_seurat else (1, 1)
        return replace(
            protocol,
            n_starts=int(self.n_starts or n_starts),
            n_iterations=int(self.n_iterations or n_iterations),
        )

    def _check_graph(self) -> None:
        self.check_n_neighbors()
        checks.check_integer("n_pcs", self.n_pcs or 0, 0)
        checks.check_choice("metric", self.metric or "euclidean", METRICS)
        checks.check_choice("graph_method", self.graph_method or "umap", graphs.METHODS)

    def _parse_perturbation(self) -> dict[str, Any]:
        requested = {
            checks.check_choice("perturb", name, PERTURBATIONS)
            for name in checks.as_list(self.perturb) or [None]
        }
        # Every run has its own seed, so "seed" is listed only where nothing else changes.
        perturb = [name for name in PERTURBATIONS if name in requested - {"seed"}] or ["seed"]
        for name in ("stratify", "unit", "refit_pca"):
            if getattr(self, name) and "cells" not in perturb:
                raise InputError(f'`{name}` applies to subsamples of cells. Add "cells" to `perturb`.')
        cell_fraction = checks.check_number("cell_fraction", self.cell_fraction, 0, 1, strict=True)
        feature_fraction = checks.check_number("feature_fraction", self.feature_fraction, 0, 1, strict=True)
        return {
            "perturb": perturb,
            "cell_fraction": cell_fraction if "cells" in perturb else 1.0,
            "feature_fraction": feature_fraction if {"features", "dimensions"} & requested else 1.0,
            "refit_pca": bool(self.refit_pca) or {"cells", "features"} <= requested,
            "stratify": self.stratify or "",
            "unit": self.unit or "",
        }

    def _parse_clustering(self) -> dict[str, Any]:
        flavor = checks.check_choice("flavor", self.flavor, get_args(Flavor))
        objective = self.objective_function or "modularity"
        checks.check_choice("objective_function", objective, get_args(Objective))
        if callable(self.algorithm):
            algorithm = getattr(self.algorithm, "__name__", type(self.algorithm).__name__)
            flavor = "custom"
        else:
            algorithm = checks.check_choice("algorithm", self.algorithm or "leiden", get_args(Algorithm))
        if (algorithm, flavor) == ("louvain", "leidenalg"):
            raise InputError('leidenalg has no Louvain. Use `flavor="native"` or `"igraph"`.')
        if (algorithm, flavor, objective) == ("louvain", "igraph", "CPM"):
            raise InputError('igraph has no Louvain for CPM. Use `flavor="native"`.')
        if (
            self.n_iterations is not None
            and checks.check_integer("n_iterations", self.n_iterations, -1, 1000) == 0
        ):
            raise InputError("`n_iterations` cannot be 0. Use 2, or -1 to iterate until convergence.")
        if (
            self.n_starts is not None
            and checks.check_integer("n_starts", self.n_starts, 1, 100) > 1
            and flavor != "native"
        ):
            raise InputError(f'`n_starts={self.n_starts}` needs `flavor="native"`. Leave one of them out.')
        return {
            "algorithm": algorithm,
            "flavor": flavor,
            "directed": flavor == "leidenalg" or scanpy_params.is_preview_preset(),
            "objective_function": objective,
            "use_weights": self.use_weights is None or bool(self.use_weights),
        }

    def _parse_restriction(self) -> dict[str, Any]:
        if self.restrict_to is None:
            return {}
        if not isinstance(self.restrict_to, tuple | list) or len(self.restrict_to) != 2:
            raise InputTypeError(
                '`restrict_to` must be a column and its categories, such as `("leiden", ["0", "3"])`.'
            )
        column, categories = self.restrict_to
        return {"restrict_to": column, "restrict_categories": [str(c) for c in checks.as_list(categories)]}
