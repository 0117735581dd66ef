"""Tools. Each changes `adata` in place, or returns a changed copy with `copy=True`."""

from ._annotations import apply_annotations
from ._partition import coassociation, consensus_partition
from ._runs import add_runs, consensus_runs, import_runs
from ._stability import boundary_contrast, cluster_stability, merge_clusters, validate_boundaries
from ._subclusters import subcluster_groups
from ._tree import consensus_tree, cut_tree, resolution_sweep

__all__ = [
    "add_runs",
    "apply_annotations",
    "boundary_contrast",
    "cluster_stability",
    "coassociation",
    "consensus_partition",
    "consensus_runs",
    "consensus_tree",
    "cut_tree",
    "import_runs",
    "merge_clusters",
    "resolution_sweep",
    "subcluster_groups",
    "validate_boundaries",
]
