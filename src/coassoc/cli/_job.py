"""The steps of `coassoc run`, and which option goes to which."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from anndata import AnnData

from .. import tl
from .._adata import groups
from .._analysis import partitions
from .._analysis.analysis import Analysis
from .._analysis.summary import summarize_analysis
from .._analysis.sweeps import SweepAnalysis
from .._base import checks
from .._base.errors import InputError, MissingInputError
from .._base.types import NOT_FOR_TREES
from .._storage import lineage, ownership, slots
from .._storage.store import Store
from . import _runs_table

type Options = dict[str, Any]


def _pop_options(options: Options, *names: str, **renamed: str) -> Options:
    """Remove one step's options. Those that were not given are left to the defaults of the API."""
    parameters = {name: name for name in names} | renamed
    return {parameter: options.pop(option) for parameter, option in parameters.items() if option in options}


class Job:
    """`execution` has the options `n_jobs` and `executor`, which every step takes."""

    def __init__(
        self, options: Options, *, key: str, sweep_key: str, tree_key: str, execution: Options
    ) -> None:
        self.execution = execution
        self.key = key
        self.sweep_key = sweep_key
        self.tree_key = tree_key
        options = {name: value for name, value in options.items() if value is not None}
        self.partition = _pop_options(
            options,
            *("method", "refine_splinters", "threshold", "n_clusters", "height", "linkage", "fill_undefined"),
            rng="partition_rng",
            key_added="partition_key",
        )
        self.stability = _pop_options(
            options,
            *("consistency", "min_jaccard", "min_separation", "max_p_value", "check_resolution"),
            use_rep="gap_rep",
            n_pcs="gap_n_pcs",
        )
        self.scores = _pop_options(options, key_added="scores_key")
        self.export = _pop_options(options, "pairs", neighbors_key="pairs_neighbors_key")
        self.support = _pop_options(options, "min_support")
        self.merge = _pop_options(
            options, "merge_annotation", min_jaccard="merge_jaccard", key_added="merge_key"
        )
        self.partition_key = self.partition.get("key_added", key)
        self.groupby = options.pop("groupby", None) or (self.partition_key if self.partition else None)
        self.batch_key = options.pop("batch_key", None)
        self.table = options.pop("runs", None)
        self.columns = options.pop("labels", None)
        self.resolutions = options.pop("sweep", None)
        self.has_merge = options.pop("merge") or bool(self.merge)
        self.has_validation = options.pop("validate")
        self.has_tree = options.pop("tree")
        self.protocol = options  # all that is left

    def check_arguments(self, adata: AnnData) -> None:
        """Before the runs, so that a typing error costs no time."""
        if self.table and self.columns:
            raise InputError("--runs and --labels both name the runs. Leave one out.")
        if (self.table or self.columns) and self.protocol and not (self.resolutions or self.has_tree):
            source = "--runs" if self.table else "--labels"
            raise InputError(
                f"`{next(iter(self.protocol))}` is for making runs, but {source} imports them. Leave one out."
            )
        store = Store(adata)
        inputs = {
            "groupby": None if self.groupby == self.partition_key else self.groupby,
            "batch_key": self.batch_key,
        }
        for option, name in inputs.items():
            if name in ("leiden", "louvain") and not any(
                str(other).endswith(name) for other in store.adata.obs
            ):
                raise MissingInputError(f"`{option}`: `obs` has no column {name!r}. First run sc.tl.{name}.")
            if name is not None:
                groups.read_grouping(store.adata, name, option)

        # Each output, and the ensemble whose earlier output it may replace.
        outputs = [
            (name, self.tree_key) for name in slots.get_tree_columns(self.tree_key).values() if self.has_tree
        ]
        outputs += [
            (key, key)
            for key in {slots.get_sweep_member_key(self.sweep_key, value) for value in self.resolutions or ()}
        ]
        names = [*{self.key, self.partition_key}, *(name for name, _ in outputs)]
        if self.has_merge:
            names.append(self.merge.get("key_added", slots.get_merged_column(self.key, self.groupby or "")))
        if collisions := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"Two results would be named {checks.format_values(collisions)}. Give one of them "
                "another key."
            )
        for name, key in outputs if "key_added" in self.partition else [*outputs, (self.key, self.key)]:
            ownership.choose_column(store.get_ensemble(key), name)

    def run(self, adata: AnnData, wait_for_kernels: Callable[[], object]) -> Analysis:
        """Add the results to `adata`, and return the analysis of the labelling that was judged."""
        if self.groupby and self.groupby != self.partition_key:
            self.protocol.setdefault("like", self.groupby)
        if self.columns:
            tl.import_runs(adata, self.columns, key_added=self.key)
        elif self.table:
            tl.import_runs(
                adata, _runs_table.read_runs_table(self.table, adata.obs_names), key_added=self.key
            )
        else:
            tl.consensus_runs(adata, **self.protocol, key_added=self.key, **self.execution)
        wait_for_kernels()

        shared = {"key": self.key, **self.support, **self.execution}
        groupby = self.groupby or _find_repeated_clustering(adata, self.key) or self.key
        tl.consensus_partition(adata, **self.partition, **shared)
        if not self.partition and groupby != self.key:
            partitions.mark_automatic(adata, self.key)
        tl.boundary_contrast(adata, groupby, **self.scores, **shared)
        tl.cluster_stability(
            adata, groupby, batch_key=self.batch_key, **self.stability, **self.scores, **shared
        )
        if self.has_validation:
            tl.validate_boundaries(
                adata, groupby, rng=self.protocol.get("rng", 0), key=self.key, **self.execution
            )
        if self.has_merge:
            tl.merge_clusters(adata, groupby, **self.merge, key=self.key, **self.execution)
        if self.export:
            export = {
                name: value for name, value in self.export.items() if (name, value) != ("pairs", "auto")
            }
            tl.coassociation(adata, **export, key=self.key, n_jobs=self.execution["n_jobs"])
        if self.resolutions:
            options = {name: value for name, value in self.protocol.items() if name != "resolution"}
            tl.resolution_sweep(
                adata, self.resolutions, **options, key_added=self.sweep_key, **self.execution
            )
        if self.has_tree:
            options = {name: value for name, value in self.protocol.items() if name not in NOT_FOR_TREES}
            tl.consensus_tree(adata, **options, key_added=self.tree_key, **self.execution)
        return Analysis(adata, groupby, self.key, **self.execution)

    def summarize(self, analysis: Analysis) -> dict[str, Any]:
        summary = summarize_analysis(analysis)
        if self.resolutions:
            sweep = SweepAnalysis(analysis.store, self.sweep_key, analysis)
            summary["recommended_resolution"] = sweep.recommended
            summary["conclusion"].append(f"The sweep {sweep.conclusion}.")
        if self.has_tree:
            columns = slots.get_tree_columns(self.tree_key)
            n_groups, n_coarse = (
                int(analysis.adata.obs[columns[kind]].nunique()) for kind in ("cut", "coarse")
            )
            summary |= {"n_tree_groups": n_groups, "n_coarse_groups": n_coarse}
            coarse = f', and gaps separate {n_coarse} in "{columns["coarse"]}"' if analysis.embedding else ""
            summary["conclusion"].append(f'The tree has {n_groups} groups in "{self.tree_key}"{coarse}.')
        return summary


def _find_repeated_clustering(adata: AnnData, key: str) -> str:
    """Empty if there is none, or if other options keep the runs from repeating it."""
    store = Store(adata)
    name = lineage.find_repeated_column(store.open_ensemble(key))
    return name if name and not Analysis(store, name, key).mismatch else ""
