"""Results of earlier format versions, in the form of the present one. Nothing here changes `adata`."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._adata import arrays, groups
from . import record, slots
from .checksums import LIKE, RULE, USER_NAMED, Checksums, hash_column

_VERSION_2_DEFAULTS = {
    "min_jaccard": 0.75, "min_separation": 0.65, "max_p_value": 0.1, "min_support": 1, "use_rep": "",
    "n_pcs": 0, "batch_key": "", "check_resolution": True,
}  # fmt: skip
_VERSION_2_MERGE_JACCARD = 0.9


def migrate_record(old: dict[str, Any]) -> dict[str, Any]:
    if old.get("format_version") == 1:
        old = _migrate_version_1(old)
    return _migrate_version_2(old) if old.get("format_version") == 2 else old


def _migrate_version_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """Its cached figures lack the present digest of their inputs, and so are computed again."""
    new = {name: value for name, value in old.items() if name not in ("columns", "foreign_partition")}
    new["stability"] = {}
    for name, entry in old.get("stability", {}).items():
        # The cut-offs of the dip test say nothing about the present estimate of separation.
        options = {
            key: value for key, value in entry["options"].items() if key not in ("min_dip", "max_p_value")
        }
        new["stability"][name] = {**entry, "options": options, "options_of_version_1": entry["options"]}
    return new | {"format_version": 2, "data_digest": old.get("source_digest", ""), "version": "0.1.0"}


def _migrate_version_2(old: Mapping[str, Any]) -> dict[str, Any]:
    """Gather the options that were spread over the results, and infer the release that made the runs."""
    new = {**old, "format_version": 3}
    protocol = old.get("protocol", {})
    if protocol.get("algorithm") == "louvain" and "n_starts" not in protocol:
        new["protocol"] = protocol | {"n_iterations": 1}  # Louvain ignored the recorded number
    if protocol:  # each release added fields
        new["version"] = (
            "0.3.0" if "n_lots" in protocol else "0.2.0" if "use_weights" in protocol else "0.1.0"
        )
    options: dict[str, dict[str, Any]] = {}
    for kind in ("partitions", "contrast", "stability"):
        for name, entry in old.get(kind, {}).items():
            given = entry.get("options") or {"min_support": entry.get("rule", entry).get("min_support", 1)}
            # Defaults were stored too. They must not override what a labelling inherits.
            options.setdefault(name, {}).update(
                {key: value for key, value in given.items() if value != _VERSION_2_DEFAULTS.get(key)}
            )
    for entry in old.get("merges", {}).values():
        if entry["min_jaccard"] != _VERSION_2_MERGE_JACCARD:
            options.setdefault(record.quote_name(entry["groupby"]), {})["merge_jaccard"] = entry[
                "min_jaccard"
            ]
    colors = {name: {"values": entry["colors"]} for name, entry in old.get("merges", {}).items()}
    return new | {"options": options, "colors": colors}


def derive_checksums(adata: AnnData, key: str, old: Mapping[str, Any]) -> Checksums:
    """Version 1 had none. Its fingerprint verifies the runs, and marks in its record for the columns."""
    if slots.get_fingerprint_column(key) not in adata.obs.columns:
        return Checksums.create_empty(adata.n_obs)
    fingerprints = arrays.read_column(adata, slots.get_fingerprint_column(key), "key")
    distinct = pd.Index(fingerprints.dropna().unique()).astype(str)
    if not (len(distinct) and distinct.str.fullmatch(r"[0-9a-f]{16}-\d+").all()):
        return Checksums.create_empty(adata.n_obs)
    labels = _read_runs(adata, key, distinct)
    checksums = Checksums.create_empty(adata.n_obs).with_runs(key, labels, fingerprints)
    if like := _find_repeated_labels(adata, labels, old):
        checksums = checksums.with_checksum(LIKE, hash_column(like.labels))
    if key in adata.obs.columns and not old.get("foreign_partition", False):
        checksums = checksums.with_checksum(key, hash_column(fingerprints), "not proven")
    for quoted, mark in old.get("columns", {}).items():
        if (name := unquote(quoted)) not in adata.obs.columns:
            continue
        values = arrays.read_column(adata, name, "key")
        agrees, is_proof = _compare_with_mark(adata, values, mark)
        # Version 1 let a partition take the place of the clustering that the runs repeat.
        detail = USER_NAMED if name == old.get("protocol", {}).get("like") else ""
        if agrees and is_proof:
            checksums = checksums.with_checksum(name, hash_column(values), detail)
        if agrees and (partition := old.get("partitions", {}).get(quoted)):
            checksums = checksums.with_checksum(
                name + RULE, hash_column(values), partition["partition_digest"]
            )
    return checksums


def _find_repeated_labels(
    adata: AnnData, labels: np.ndarray, old: Mapping[str, Any]
) -> groups.Grouping | None:
    """The clustering that the runs were made for, unless it changed after its verdicts were stored."""
    name = old.get("protocol", {}).get("like", "")
    evaluated = old.get("stability", {}).get(record.quote_name(name))
    if not evaluated or "digest" not in evaluated or name not in adata.obs.columns:
        return None
    like = groups.read_grouping(adata, name, limit=np.inf)
    is_sliced = arrays.compute_digest(labels, labels.shape) != old["cells_digest"]
    return (
        like
        if is_sliced or evaluated["digest"] == arrays.compute_digest(old["cells_digest"], like.codes)
        else None
    )


def _read_runs(adata: AnnData, key: str, fingerprints: pd.Index) -> np.ndarray:
    """The matrix, if it has as many runs as a fingerprint says."""
    labels = arrays.load_array(adata.obsm.get(slots.get_runs_key(key), np.zeros(0)))
    is_matrix = not sparse.issparse(labels) and labels.ndim == 2 and labels.dtype.kind in "if"
    if is_matrix and fingerprints.str.endswith(f"-{labels.shape[1]}").any():
        return np.asarray(labels)
    return np.zeros((adata.n_obs, 0))


def _compare_with_mark(adata: AnnData, values: pd.Series, mark: Mapping[str, Any]) -> tuple[bool, bool]:
    """Whether a column agrees with its mark, and whether the mark speaks of every cell."""
    if values.dtype == np.float64:
        hashes = np.nan_to_num(values.to_numpy(), nan=np.inf).view(np.uint64)
    else:
        hashes = hash_column(values)
    if arrays.compute_digest(hashes) == mark["digest"]:
        return True, True
    cells = pd.util.hash_array(adata.obs_names.to_numpy(object), categorize=False)
    probed = np.isin(cells, mark["probe_cells"])
    known = set(zip(mark["probe_cells"].tolist(), mark["probe_values"].tolist(), strict=True))
    present = set(zip(cells[probed].tolist(), hashes[probed].tolist(), strict=True))
    agrees = bool(present) and present <= known
    return agrees, bool(probed.all()) and adata.obs_names.is_unique
