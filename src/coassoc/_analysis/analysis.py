"""One object that answers every question about a labelling. Getters, plots, texts and pages are its views."""

from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import gene_values, groups
from .._base import log, prose
from .._base.errors import InputError, ProtocolMismatchError
from .._base.limits import MAX_GROUPS
from .._base.types import Executor
from .._base.workers import serial_blas
from .._matrix import sums
from .._matrix.cell_scores import Scores, compute_scores, is_weak
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import count_group_sizes
from .._protocol import protocol_check
from .._stability import batches
from .._stability.evaluation import StabilityResult, evaluate_groups
from .._stability.gaps import GapTest
from .._stability.matches import Matches, join_inner_clusters, match_runs
from .._storage import lineage, slots
from .._storage.lineage import Origin, Relation
from .._storage.store import Store, StoredEnsemble
from .._tree import tree_verdicts
from .._tree.ladder import Ladder
from . import advice, ladders, levels, recommendation, replication, scores
from .embeddings import Embedding, choose_embedding
from .evidence import Evidence
from .options import GivenOptions, Options, check_options, find_recorded_options
from .validation import Validation

MAX_NAMES = 12  # in a sentence


class Analysis:
    """The ensemble, protocol, embedding and options of a labelling, and each result that follows from them.

    It lives for one call, so nothing in it can be out of date. With `allow_unlabelled`, all cells are one
    group where there is no labelling to take. `parent` is an analysis of the same object, whose cut-offs and
    `batch_key` this one inherits. `outer_of` lists the levels that an enclosing analysis has dealt with.
    """

    def __init__(
        self,
        adata: AnnData | Store,
        groupby: str | groups.Grouping | None = None,
        key: str | StoredEnsemble | None = None,
        *,
        n_jobs: int | None = None,
        executor: Executor | None = None,
        parent: Analysis | None = None,
        max_groups: float = MAX_GROUPS,
        allow_unlabelled: bool = False,
        outer_of: tuple[str, ...] = (),
        **options: Unpack[GivenOptions],
    ) -> None:
        self.given_options = check_options(options)
        self.store = adata if isinstance(adata, Store) else Store(adata, n_jobs, executor)
        self.adata = self.store.adata
        self._parent = parent
        stored = self.store.open_ensemble(key) if isinstance(key, str) else key
        if groupby is None:
            stored = stored or self.store.open_ensemble(None)
            groupby = _choose_groupby(stored, allow_unlabelled=allow_unlabelled)
        if not isinstance(groupby, groups.Grouping):
            groupby = groups.read_grouping(self.adata, groupby, limit=max_groups)
        self.grouping = groupby
        self._outer_of = outer_of
        self.level = self._find_level(stored)
        if self.level:
            stored = self.level.outer.stored
        self.stored: StoredEnsemble = stored or self.store.open_ensemble(self._find_key())

    def _find_level(self, stored: StoredEnsemble | None) -> levels.Level | None:
        """None if the caller named the tree of a level, which then judges alone."""
        codes = self.grouping.codes
        found = None if stored and stored.is_level else lineage.find_level(self.store, codes, self._outer_of)
        return (
            levels.Level(self, found, stored)
            if found and levels.mark_inner_groups(found, codes).any()
            else None
        )

    def derive_analysis(
        self, grouping: groups.Grouping, key: str | StoredEnsemble | None, level_key: str
    ) -> Analysis:
        return Analysis(
            self.store,
            grouping,
            key,
            parent=self._parent,
            outer_of=(*self._outer_of, level_key),
            **self.given_options,
        )

    def _find_key(self) -> str | None:
        """The ensemble that made the labelling, or was made for it."""
        keys = [origin.stored.key for origin in self.origins if origin.kind != "options"]
        return next(iter(keys), None)

    @cached_property
    def origins(self) -> list[Origin]:
        return lineage.find_origins(self.store, self.grouping) if self.grouping.name else []

    @cached_property
    def history(self) -> list[Origin]:
        """The labellings of this ensemble that it is, or is a union of. The closest comes first."""
        return [
            origin
            for origin in self.origins
            if origin.stored is self.stored and origin.kind != "options" and origin.relation >= Relation.UNION
        ]

    @cached_property
    def rule(self) -> dict[str, Any]:
        """The rule that made the labelling; empty unless it is a consensus partition, perhaps renamed."""
        for origin in self.history[:1]:
            if origin.kind == "partition" and origin.relation is Relation.SAME:
                return dict(self.stored.get_result("partitions", origin.name).get("rule", {}))
        return {}

    @cached_property
    def options(self) -> Options:
        inherited = self._parent.options.cutoffs._asdict() if self._parent else {}
        recorded = find_recorded_options(self.store, self.stored, self.origins)
        if self._parent and self._parent.options.batch_key:
            recorded["batch_key"] = self._parent.options.batch_key
        if not self.level:
            return Options(**inherited | recorded | self.given_options)
        own = {name: value for name, value in recorded.items() if value != ""}
        options = self.level.outer.options = self.level.outer.options._replace(**own | self.given_options)
        return options

    @cached_property
    def ensemble(self) -> Ensemble:
        return self.stored.get_ensemble(self.options.min_support)

    @cached_property
    def embedding(self) -> Embedding | None:
        return choose_embedding(self.stored, self.options.use_rep, self.options.n_pcs)

    @cached_property
    def gap_test(self) -> GapTest:
        moves = None if self.stored.has_original_cells else self.stored.record.get("moves")
        points = self.embedding.load_points(self.store) if self.embedding else None
        return GapTest(points, self.options.cutoffs, self.stored.runs, moves)

    @cached_property
    def mismatch(self) -> protocol_check.ProtocolMismatch | None:
        if self.level:
            return self.level.outer.mismatch
        return protocol_check.find_mismatch(self.stored, self.grouping, self.origins)

    def check_protocol(self) -> None:
        if self.options.check_resolution and self.mismatch and self.mismatch.is_refusal:
            reason, way_out, _ = self.mismatch
            raise ProtocolMismatchError(
                f"{reason[0].upper()}{reason[1:]}, so sound clusters would look unstable. "
                f"{way_out}, or pass `check_resolution=False`."
            )

    @cached_property
    def is_annotation(self) -> bool:
        if self.level:
            return self.level.outer.is_annotation
        return protocol_check.is_annotation(self.stored, self.grouping, self.history)

    @property
    def allows_merges(self) -> bool:
        return self.options.merge_annotation or not self.is_annotation

    @cached_property
    def ladder(self) -> Ladder | None:
        """The same data at many resolutions; None if that cannot be made."""
        return self.level.outer.ladder if self.level else ladders.load_ladder(self.stored)

    @cached_property
    def uses_own_scales(self) -> bool:
        """Whether each group is judged on the ladder, at the resolution that suits it."""
        if self.stored.is_tree:
            return True
        return self.options.check_resolution and self.is_annotation and self.ladder is not None

    @cached_property
    def matches(self) -> Matches:
        return match_runs(self.ensemble, self.grouping.codes)

    @cached_property
    def is_coarse(self) -> np.ndarray:
        """The groups that are meant to hold several clusters of a run: merged and subdivided ones."""
        cutoffs, codes = self.options.cutoffs, self.grouping.codes
        is_coarse = cutoffs.is_subdivided(self.matches.average_statistics(cutoffs.min_jaccard))
        for origin in self.history:
            if origin.relation is Relation.UNION and origin.signature in self.stored.checksums:
                first_cells = np.unique(
                    self.stored.checksums.get_entries(origin.signature), return_index=True
                )[1]
                is_coarse |= count_group_sizes(codes[first_cells], len(self.grouping)) > 1
        return is_coarse

    @cached_property
    def plain_scores(self) -> Scores:
        """From C of the runs as they are."""
        return compute_scores(self.ensemble, self.grouping.codes, len(self.grouping))

    @cached_property
    def cell_scores(self) -> Scores:
        """A cell of a coarse group is not weak just because the runs cut that group more finely."""
        if self.level:
            return self.level.combine_scores()
        if self.stored.is_tree:
            return self._ladder_evaluation[1]
        plain, codes = self.plain_scores, self.grouping.codes
        if not self.is_coarse.any():
            return plain
        joined_runs = join_inner_clusters(self.ensemble, self.matches, self.is_coarse)
        joined = compute_scores(joined_runs, codes, len(self.grouping), self.is_coarse)
        gain = np.nan_to_num(joined.cohesion - plain.cohesion)
        return plain._replace(margin=np.where(gain > 0, np.round(plain.margin + gain, 12), plain.margin))

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Each cell's group, contrast, margin and rival, and whether it is weak."""
        columns = scores.read_columns(self) or scores.list_columns(self)
        columns["weak"] = is_weak(columns["margin"])
        return pd.DataFrame({"group": self.grouping.labels, **columns}, self.adata.obs_names)

    @cached_property
    def mean_c(self) -> np.ndarray:
        """Groups x groups."""
        if (stored_means := scores.read_mean_c(self)) is not None:
            return stored_means
        if "plain_scores" in vars(self):  # the same pass over the pairs gave it
            return self.plain_scores.between_groups
        return sums.sum_by_group(self.ensemble, self.grouping.codes, len(self.grouping)).mean

    @cached_property
    def _ladder_evaluation(self) -> tuple[StabilityResult, Scores]:
        assert self.ladder is not None
        with serial_blas:
            return tree_verdicts.evaluate_groups(
                self.ladder, self.grouping.codes, self.gap_test, self.options.min_support
            )

    @cached_property
    def evaluation(self) -> StabilityResult:
        """With groups under their codes, and before the runs' scope is considered."""
        self.check_protocol()
        if self.level:
            return self.level.combine_evaluations()
        if self.uses_own_scales:
            return self._ladder_evaluation[0]
        return evaluate_groups(self.grouping.codes, self.matches, self.mean_c, self.gap_test)

    @cached_property
    def _has_mixed_scales(self) -> bool:
        return protocol_check.has_mixed_scales(self.stored)

    @cached_property
    def is_out_of_scope(self) -> np.ndarray:
        """The groups that these runs do not recover, and cannot be expected to: other runs made them."""
        if level := self.level:
            return level.combine_groups(level.outer.is_out_of_scope, np.zeros(len(level.inner_groups), bool))
        is_lost = ~self.evaluation.is_recovered & self.evaluation.groups["jaccard"].notna().to_numpy()
        if not (is_lost.any() and self.options.check_resolution) or self._has_mixed_scales:
            return np.asarray(is_lost & self.options.check_resolution)
        return is_lost & (
            False if self.history else protocol_check.find_subclusters(self.stored, self.grouping)
        )

    def tabulate_batches(self, codes: np.ndarray, unions: np.ndarray | None = None) -> pd.DataFrame:
        """A row for each group of `codes`, or of `unions` x groups. No columns without batches."""
        if not self.options.batch_key:
            return pd.DataFrame(index=range(codes.max() + 1 if unions is None else len(unions)))
        batch = groups.read_grouping(self.adata, self.options.batch_key, "batch_key")
        counts = batches.count_by_batch(codes, codes.max() + 1, batch.codes)
        table = batches.describe_batches(counts if unions is None else unions @ counts, counts.sum(axis=0))
        return table.assign(
            batch=pd.Categorical.from_codes(table["batch"], batch.names.astype(str).rename(None))
        )

    @cached_property
    def stability(self) -> StabilityResult:
        """The tables of groups and boundaries, with groups under their names."""
        grouping = self.grouping
        batch_table = self.tabulate_batches(grouping.codes)  # first, so that a wrong column is refused early
        table, boundaries, cutoffs = self.evaluation
        table = table.assign(
            **{name: grouping.decode_labels(table[name].to_numpy()) for name in ("rival", "neighbor")}
        )
        table.loc[self.is_out_of_scope, "verdict"] = "undetermined"
        is_affected = self.is_out_of_scope[boundaries[["first", "second"]].to_numpy()].any(axis=1)
        ends = ("first", "second", "fringe")
        boundaries = boundaries.assign(
            **{name: grouping.decode_labels(boundaries[name].to_numpy()) for name in ends}
        )
        boundaries.loc[is_affected & (boundaries["verdict"] == "unstable"), "verdict"] = "undetermined"
        return StabilityResult(table.join(batch_table).set_axis(grouping.names), boundaries, cutoffs)

    @cached_property
    def validation(self) -> Validation:
        return Validation(self)

    @cached_property
    def boundaries(self) -> pd.DataFrame:
        return self.validation.extend_pairs(self.stability.boundaries)

    @cached_property
    def advice(self) -> list[advice.Advice]:
        """For each group. It needs the merges, and so the ladder."""
        return advice.list_advice(self)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table of groups, with the evidence from genes and the next steps."""
        table = self.validation.extend_groups(self.stability.groups, self.boundaries)
        causes = self.evidence.artefacts.set_index("group")["cause"].reindex(self.grouping.labels.categories)
        return table.assign(artefact=causes.array, next_step=[step.text for step in self.advice])

    @cached_property
    def merge_table(self) -> pd.DataFrame:
        return self.validation.extend_pairs(self.merges.table, ("group", "partner"))

    @cached_property
    def merges(self) -> recommendation.MergePlan:
        return recommendation.plan_merges(self)

    @cached_property
    def merged(self) -> Analysis:
        """Of the labelling after the recommended merges, as if `tl.merge_clusters` had written it."""
        labels = self.merges.labels
        name = slots.get_merged_column(self.stored.key, self.grouping.name)
        grouping = groups.create_grouping(
            name, labels.codes.astype(np.int64), labels.categories.astype(str).tolist()
        )
        merged = Analysis(self.store, grouping, self.stored)
        merged.options, merged.ladder, merged.mismatch = self.options, self.ladder, self.mismatch
        merged.is_annotation = self.is_annotation
        merged.merges = recommendation.plan_no_merges(merged)  # merging again changes nothing
        merged.evidence = Evidence(merged, self.evidence.features)
        return merged

    @cached_property
    def evidence(self) -> Evidence:
        """From the default matrix, unless `select_genes` chose another."""
        return Evidence(self, gene_values.select_features(self.store.source))

    @cached_property
    def replication(self) -> pd.DataFrame | None:
        """Over the samples of `batch_key`; None without two of them, or without data to cluster."""
        if not (self.options.batch_key and replication.can_replicate(self)):
            return None
        samples = groups.read_grouping(self.adata, self.options.batch_key, "batch_key")
        return replication.tabulate_replication(self, samples) if len(samples) > 1 else None

    @cached_property
    def replication_phrases(self) -> dict[str, str]:
        table = self.replication
        return {} if table is None else replication.describe_replication(table, self.options.batch_key)

    def select_genes(self, layer: str | None, use_raw: bool | None, gene_symbols: str | None) -> None:
        self.evidence = Evidence(
            self, gene_values.select_features(self.store.source, layer, use_raw, gene_symbols)
        )

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the verdicts."""
        cautions = []
        if replaced := self.stored.replaced_embedding:
            cautions.append(f'"{replaced}" was replaced after the runs. Repeat them')
        if self.is_out_of_scope.any():
            names = prose.join_quoted(self.grouping.names[self.is_out_of_scope], MAX_NAMES)
            cause = (
                "they look like sub-clusters from other runs. Judge them in the object that was sub-clustered"
            )
            if self._has_mixed_scales:
                cause = "the runs are at several resolutions. Import repeats of one protocol"
            cautions.append(f"these runs cannot judge {names}, since {cause}")
        if self.mismatch:
            cautions.append(self.mismatch.reason)
        return [f"Take care: {caution}." for caution in cautions]

    def log_cautions(self) -> None:
        """For results that have no place for them, such as tables."""
        for caution in self.cautions:
            log.warning(caution)


def _choose_groupby(stored: StoredEnsemble, *, allow_unlabelled: bool) -> str | groups.Grouping:
    """A consensus partition that the user asked for; or else the clustering that the runs repeat."""
    is_automatic = stored.get_result("partitions", stored.key).get("is_automatic", False)
    repeated = lineage.find_repeated_column(stored)
    if stored.has_partition and not (is_automatic and repeated):
        return stored.key
    if repeated:
        return repeated
    if allow_unlabelled:
        return groups.create_grouping("", np.zeros(stored.adata.n_obs, np.int64), ["all cells"])
    raise InputError(
        f"The ensemble {stored.key!r} repeats no column of `obs`, and has no consensus partition yet. "
        "Run `co.tl.consensus_partition`, or name a labelling with `groupby=`."
    )
