"""Numbers and tables. Nothing here changes `adata`, and all of it speaks of the cells that it has now."""

from ._cells import boundary_contrast, cells, item_consensus
from ._genes import boundary_markers, cluster_markers
from ._matrix import cluster_coassociation, coassociation, coassociation_error, coverage, distributions
from ._partition import consensus_partition, partition_comparison, partition_loss, rule_sensitivity
from ._runs import convergence, ensemble_comparison, ensembles, run_agreement, runs
from ._samples import abundance, matched_runs, replication
from ._stability import (
    cluster_boundaries,
    cluster_stability,
    merge_clusters,
    methods,
    summary,
)
from ._tree import consensus_tree, resolution_sweep

__all__ = [
    "abundance",
    "boundary_contrast",
    "boundary_markers",
    "cells",
    "cluster_boundaries",
    "cluster_coassociation",
    "cluster_markers",
    "cluster_stability",
    "coassociation",
    "coassociation_error",
    "consensus_partition",
    "consensus_tree",
    "convergence",
    "coverage",
    "distributions",
    "ensemble_comparison",
    "ensembles",
    "item_consensus",
    "matched_runs",
    "merge_clusters",
    "methods",
    "partition_comparison",
    "partition_loss",
    "replication",
    "resolution_sweep",
    "rule_sensitivity",
    "run_agreement",
    "runs",
    "summary",
]
