"""The ensembles of a resolution sweep, each with its partition, and the recommended resolution."""

from functools import cached_property

import numpy as np
import pandas as pd

from .._adata import groups
from .._base.errors import InputError, MissingInputError
from .._matrix import estimates
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import count_group_sizes
from .._partition import splinters
from .._stability import agreement
from .._stability.matches import match_runs
from .._storage.store import Store, StoredEnsemble
from .._storage.transaction import Transaction
from .._tree import selection
from .._tree.ladder import integrate_persistence, rescale_jaccard
from . import partitions, scores
from .analysis import Analysis

DEFAULT_RULE = {"method": "binder", "min_support": 1, "refine_splinters": True, "rng": 0}


def _measure_agreement(analysis: Analysis) -> dict[str, float]:
    entry = analysis.stored.record["sweep"]
    if entry.get("inputs") == scores.hash_inputs(analysis):
        return dict(entry["row"])
    silhouette = pd.Series(analysis.plain_scores.silhouette).groupby(analysis.grouping.codes).mean()
    return {
        "pac": estimates.compute_pac(analysis.ensemble),
        "silhouette": float(silhouette.dropna().median()),
        "inconsistency": agreement.compute_inconsistency(analysis.ensemble),
    }


def _analyze_new_partition(store: Store, stored: StoredEnsemble, parent: Analysis | None = None) -> Analysis:
    grouping = groups.create_grouping(stored.key, splinters.compute_default_partition(stored.ensemble))
    return Analysis(store, grouping, stored, parent=parent, check_resolution=False)


def write_member(store: Store, stored: StoredEnsemble, transaction: Transaction) -> None:
    analysis = _analyze_new_partition(store, stored)
    partitions.write_partition(stored, transaction, stored.key, analysis.grouping.codes, dict(DEFAULT_RULE))
    stored.record["sweep"] |= {"row": _measure_agreement(analysis), "inputs": scores.hash_inputs(analysis)}
    scores.store_mean_c(analysis)


def _tabulate_member(analysis: Analysis) -> dict[str, object]:
    figures = _measure_agreement(analysis)
    stability = analysis.stability
    table = stability.groups
    return {
        "key": analysis.stored.key,
        "n_clusters": len(table),
        "n_distinct": int(stability.is_distinct.sum()),
        "n_islands": stability.n_islands,
        "pac": figures["pac"],
        "jaccard": float(np.average(table["jaccard"], weights=table["n_cells"])),
        "share_stable": stability.compute_share(stability.is_recovered),
        "share_distinct": stability.compute_share(stability.is_distinct),
        "silhouette": figures["silhouette"],
        "inconsistency": figures["inconsistency"],
        **({"n_few_batches": int(table["few_batches"].sum())} if "few_batches" in table else {}),
    }


class SweepAnalysis:
    def __init__(self, store: Store, name: str, parent: Analysis | None = None) -> None:
        members = {}
        for stored in store.ensembles:
            if stored.sweep_name != name or not stored.protocol:
                continue
            if replaced := stored.replaced_embedding:
                raise InputError(
                    f"`obsm[{replaced!r}]` was replaced after the sweep {name!r} was made, so its "
                    "resolutions do not describe these data. Run `co.tl.resolution_sweep` again."
                )
            analysis = (
                Analysis(store, stored.key, stored.key, parent=parent) if stored.has_partition else None
            )
            if not (analysis and analysis.rule):  # the partition is gone, or was edited
                analysis = _analyze_new_partition(store, stored, parent)
            members[stored.protocol.resolution[0]] = analysis
        if not members:
            raise MissingInputError(
                f"No sweep {name!r} is on record. Run `co.tl.resolution_sweep`, or name one with `key=`."
            )
        self.store = store
        self.members = dict(sorted(members.items()))

    def _score_partition(self, codes: np.ndarray) -> dict[str, float]:
        """The sweep is the ladder here. Its clusters' scores are summed as in the selection of a cut."""

        def match_groups(_: None, ensemble: Ensemble) -> list[np.ndarray]:
            matches = match_runs(ensemble, codes)
            shares = matches.n_sampled / np.bincount(matches.run, matches.n_sampled)[matches.run]
            jaccard = matches.best.jaccard
            return [matches.average_runs(values) for values in (jaccard, rescale_jaccard(jaccard, shares))]

        ensembles = [member.stored.ensemble for member in self.members.values()]
        jaccard, rescaled = np.nan_to_num(
            list(self.store.workers.local.map(match_groups, None, ensembles))
        ).T.swapaxes(0, 1)
        resolutions = np.array(list(self.members))
        doublings = np.gradient(np.log2(resolutions)) if len(resolutions) > 1 else np.ones(1)
        shares = count_group_sizes(codes) / (codes >= 0).sum()
        group_scores = selection.compute_scores(jaccard, shares, resolutions, doublings)
        return {
            "persistence": float(integrate_persistence(rescaled, doublings) @ np.sqrt(shares)),
            "score": float((group_scores - selection.GROUP_COST).sum()),
        }

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = [
            _tabulate_member(member) | self._score_partition(member.grouping.codes)
            for member in self.members.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(self.members), name="resolution"))

    @property
    def has_gap_test(self) -> bool:
        return bool((self.table["n_islands"] > 0).any())

    @property
    def recommended(self) -> float | None:
        """That of the highest score; of equals, that of the lowest resolution."""
        if not (self.table["n_islands"] > 1).any():
            return None
        return float(self.table["score"].round(6).where(self.table["n_clusters"] > 1).idxmax())

    @property
    def conclusion(self) -> str:
        if self.recommended is not None:
            return f"recommends resolution {self.recommended:g}"
        return (
            "found no discrete structure"
            if self.has_gap_test
            else "recommends nothing: gaps could not be measured"
        )

    @property
    def partitions(self) -> pd.DataFrame:
        labels = {resolution: member.grouping.labels for resolution, member in self.members.items()}
        return pd.DataFrame(labels, self.store.adata.obs_names)[self.table.index]

    @property
    def verdicts(self) -> pd.Series:
        columns = [member.stability.groups["verdict"].astype(str) for member in self.members.values()]
        return pd.concat(columns, keys=self.table.index, names=["resolution", "cluster"])
