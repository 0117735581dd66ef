"""Check that the runs reproduce a clustering. Verdicts from a different protocol would be invalid."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._adata import groups
from .._matrix.labelling import count_group_sizes
from .._runs.protocol import Protocol
from .._stability import label_overlap
from .._stability.separation import MIN_CELLS
from .._storage import lineage
from .._storage.checksums import LIKE, hash_column
from .._storage.lineage import Origin, Relation
from .._storage.store import StoredEnsemble
from . import clusterings, inference
from .fitting import AGREEMENT_TOLERANCE, MAX_MERGE_RATIO

N_COMPARED_RUNS = 10  # the first runs, compared with the labels
MAX_SHORTFALL = 0.2  # largest agreement gap attributable to the seed or minor subsetting
MIN_UNCHANGED = 0.98  # fraction of cells; the rest may have been relabelled manually
MAX_SCALE_RATIO = 2  # ratio of cluster counts between runs of one protocol
_NUMBERED_NAME = re.compile(r"(.*\D)(\d+)")


class ProtocolMismatch(NamedTuple):
    reason: str
    remedy: str
    is_refusal: bool


def _is_repeated_labelling(stored: StoredEnsemble, grouping: groups.Grouping) -> bool:
    """Whether `grouping` is the runs' reference labelling, possibly renamed, merged or subset."""
    if LIKE not in stored.checksums:
        return False
    table = label_overlap.Overlaps(grouping.codes, pd.factorize(stored.checksums.get_entries(LIKE))[0])
    if table.agreement >= MIN_UNCHANGED:
        return True
    if table.merged_agreement < MIN_UNCHANGED:
        return False
    if not clusterings.is_numbered(grouping):
        return True
    # A new, coarser clustering looks like a merge. But after a merge, each group keeps the name of a part.
    has_old_name = stored.checksums.match_cells(LIKE, hash_column(grouping.labels))
    is_same_column = stored.protocol is None or stored.protocol.like == grouping.name
    return is_same_column and bool(np.isin(np.arange(len(grouping)), grouping.codes[has_old_name]).all())


def _measure_agreement(
    stored: StoredEnsemble, codes: np.ndarray, *, may_be_merged: bool
) -> tuple[float, np.ndarray]:
    """Return the mean agreement of `codes` with the first runs, and of each run with adjacent runs."""
    step = 1 + stored.runs.n_cells // label_overlap.MAX_CELLS
    codes = codes[::step]
    runs = [np.where(codes >= 0, run, -1) for run in stored.runs.labels[::step, :N_COMPARED_RUNS].T]
    with_labels = []
    for table in (label_overlap.Overlaps(codes, run) for run in runs):
        allows_merges = may_be_merged and table.clusters_per_group <= MAX_MERGE_RATIO
        with_labels.append(table.merged_agreement if allows_merges else table.agreement)
    between_runs = np.array(label_overlap.compare_consecutive(runs))
    return float(np.mean(with_labels)), (between_runs + np.roll(between_runs, 1)) / 2


def _find_disagreement(
    stored: StoredEnsemble, grouping: groups.Grouping, *, may_be_merged: bool
) -> tuple[float, float] | None:
    """Return agreement with and between the runs, or None if the labels are within the runs' range."""
    subsets = [grouping.codes]
    if labels := clusterings.find_nested_subclusters(stored.adata, grouping):  # also checked separately
        is_inside = np.isin(grouping.codes, groups.select_codes(grouping, labels, "groupby"))
        subsets.append(np.where(is_inside, grouping.codes, -1))
    for codes in subsets:
        with_labels, between_runs = _measure_agreement(stored, codes, may_be_merged=may_be_merged)
        if with_labels < min(between_runs.min(), between_runs.mean() - AGREEMENT_TOLERANCE):
            return with_labels, float(between_runs.mean())
    return None


def _find_clustering(stored: StoredEnsemble, grouping: groups.Grouping) -> groups.Grouping | None:
    """Return the partition under a name that identifies a graph clustering; None for an annotation."""
    adata = stored.adata
    for name in clusterings.list_aliases(adata, grouping):
        if clusterings.is_declared(adata, name):
            return groups.read_grouping(adata, name)
    is_named = "cluster" in grouping.name.lower() and clusterings.is_numbered(grouping)
    if is_named or inference.is_undeclared_clustering(adata, grouping.name, Protocol([], 0, [], [], "")):
        return grouping
    return None


def find_mismatch(
    stored: StoredEnsemble, grouping: groups.Grouping, origins: list[Origin]
) -> ProtocolMismatch | None:
    """None for an annotation, and for a clustering that the runs repeat. A tree covers all resolutions."""
    name = grouping.name
    if stored.is_tree or name not in stored.adata.obs.columns or len(grouping) == 1 or stored.runs.n_runs < 3:
        return None
    # Any labelling can be a union of a result's groups by chance, so only the same partition or name counts.
    results = [
        origin
        for origin in origins
        if origin.kind in ("partition", "cut") and (origin.relation is Relation.SAME or origin.name == name)
    ]
    if any(origin.stored is stored for origin in results):
        return None
    fit = stored.record.get("fit", {})
    is_repeated = _is_repeated_labelling(stored, grouping)
    if is_repeated and fit.get("reproduces", True) and fit.get("origin") != "options":
        return None
    clustering = _find_clustering(stored, grouping)
    was_clustering = is_repeated and (
        fit["is_optimum"]
        or clusterings.is_declared(stored.adata, lineage.find_repeated_column(stored) or name)
    )
    owner_key = next((origin.stored.key for origin in results if origin.name == name), "")
    if not (owner_key or clustering or was_clustering):
        return None
    may_be_merged = not clusterings.is_numbered(clustering or grouping)
    if any(
        origin.stored is stored and origin.kind == "clustering" and origin.relation is Relation.SAME
        for origin in origins
    ):
        may_be_merged = bool(fit.get("allows_merges"))
    if not (disagreement := _find_disagreement(stored, grouping, may_be_merged=may_be_merged)):
        return None
    with_labels, between_runs = disagreement
    reason = (
        f"these runs do not repeat the clustering {name!r} (they agree with it at {with_labels:.2f}, "
        f"and with each other at {between_runs:.2f})"
    )
    remedy = f"Run `co.tl.consensus_runs` with `like={name!r}`"
    if owner_key:
        remedy = f"It is the partition of another ensemble: pass `key={owner_key!r}`"
    if not is_repeated:
        is_imported = "runs" in stored.record and not stored.protocol
        return ProtocolMismatch(reason, remedy, is_refusal=not is_imported)
    if fit["is_deliberate"]:
        is_large_gap = between_runs - with_labels > MAX_SHORTFALL
        return ProtocolMismatch(reason, remedy, is_refusal=is_large_gap and not fit.get("is_named", True))
    if fit["needs_like"]:
        return ProtocolMismatch(reason, remedy, is_refusal=True)
    is_large_gap = fit["between_seeds"] - fit["agreement"] > MAX_SHORTFALL and not fit["is_optimum"]
    remedy = "No graph or embedding of the object reproduces it. Cluster again or restore its graph"
    return ProtocolMismatch(reason, remedy, is_refusal=is_large_gap and was_clustering)


def has_mixed_scales(stored: StoredEnsemble) -> bool:
    """Whether imported runs are clusterings at several resolutions, rather than repeats of one protocol."""
    if stored.protocol:
        return False
    names = stored.record.get("runs", {}).get("name", ())
    resolutions = {resolution for name in names for resolution in clusterings.parse_resolution(name)}
    if len(resolutions) > 1 and any(resolution % 1 for resolution in resolutions):  # "leiden_7" may be a seed
        return True
    runs = stored.runs
    # The inverse Simpson index is a cluster count that is robust to very small clusters.
    squares = np.bincount(runs.run_of_cluster, runs.cluster_sizes.astype(float) ** 2, runs.n_runs)
    low, high = np.quantile(runs.cells_per_run[squares > 0] ** 2.0 / squares[squares > 0], [0.1, 0.9])
    return bool(high > MAX_SCALE_RATIO * low and high > low + MAX_SCALE_RATIO)


def _mark_by_names(stored: StoredEnsemble, grouping: groups.Grouping) -> np.ndarray:
    names = grouping.names.astype(str)
    if LIKE in stored.checksums:  # some clusters keep their names and cells, and the others were replaced
        is_changed = ~stored.checksums.match_cells(LIKE, hash_column(grouping.labels))
        n_changed = np.bincount(grouping.codes + 1, is_changed)[1:]
        is_new = n_changed == np.bincount(grouping.codes + 1)[1:]
        if 1 < is_new.sum() < len(names) and not n_changed[~is_new].any():
            return np.asarray(is_new)
    by_prefix: dict[str, dict[int, str]] = {}  # such as "T0", "T1" and "T2", beside other names
    for match in filter(None, map(_NUMBERED_NAME.fullmatch, names)):
        by_prefix.setdefault(match[1], {})[int(match[2])] = match[0]
    members = [
        name
        for series in by_prefix.values()
        if 1 < len(series) < len(names) and min(series) <= 1 and max(series) - min(series) < len(series)
        for name in series.values()
    ]
    return np.asarray(names.isin(members))


def find_subclusters(stored: StoredEnsemble, grouping: groups.Grouping) -> np.ndarray:
    """Mark the groups of an underived labelling that look like sub-clusters, copied in from other runs."""
    is_marked = _mark_by_names(stored, grouping)
    # Fragments of a few cells each are no result of clustering.
    is_large = is_marked.any() and np.median(count_group_sizes(grouping.codes)[is_marked]) >= MIN_CELLS
    return np.asarray(is_marked & is_large)


def is_annotation(stored: StoredEnsemble, grouping: groups.Grouping, history: list[Origin]) -> bool:
    """Whether the groups are named types, which no one clustering made. `history` is that in `stored`."""
    is_reproduced = stored.record.get("fit", {}).get("reproduces", True)
    if len(grouping) == 1 or any(origin.kind != "clustering" or is_reproduced for origin in history):
        return False
    is_number = grouping.names.astype(str).str.fullmatch(r"[\d,_+]+")
    has_names = is_number[grouping.codes[grouping.codes >= 0]].mean() < 0.5
    if not (has_names and grouping.name in stored.adata.obs.columns) or _find_clustering(stored, grouping):
        return False
    # Imported runs have no history, so only their agreement shows which labels they repeat.
    is_imported = not stored.protocol and stored.runs.n_runs >= 3
    return not is_imported or _find_disagreement(stored, grouping, may_be_merged=False) is not None
