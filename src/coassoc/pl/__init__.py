"""Plots. Each computes what it needs, and leaves `adata` as it is."""

from ._cells import boundary_contrast
from ._heatmap import coassoc_heatmap
from ._matrix import cluster_coassociation, coverage, distributions
from ._runs import convergence, rule_sensitivity, run_agreement
from ._samples import abundance, replication
from ._stability import cluster_boundaries, cluster_stability, ensemble_comparison
from ._sweep import resolution_sweep, resolution_tree
from ._tree import consensus_tree

__all__ = [
    "abundance",
    "boundary_contrast",
    "cluster_boundaries",
    "cluster_coassociation",
    "cluster_stability",
    "coassoc_heatmap",
    "consensus_tree",
    "convergence",
    "coverage",
    "distributions",
    "ensemble_comparison",
    "replication",
    "resolution_sweep",
    "resolution_tree",
    "rule_sensitivity",
    "run_agreement",
]
