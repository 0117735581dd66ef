"""Store new runs in place of the old ones of their key, and decide what outlives those."""

from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from .._adata import arrays, gene_samples, groups
from .._base.errors import CoassocError
from .._matrix.ensemble import Ensemble
from .._runs.protocol import Protocol
from . import ownership, record, slots
from .checksums import EMBEDDING, LABELS, LADDER, LIKE
from .store import StoredEnsemble
from .transaction import Transaction

# The other options, such as `min_support`, suit particular runs, and survive `add_runs` only.
PERSISTENT_OPTIONS = (
    "batch_key",
    "min_jaccard",
    "min_separation",
    "max_p_value",
    "merge_jaccard",
    "merge_annotation",
)


def remove_runs(old: StoredEnsemble, transaction: Transaction, used_graph: str = "") -> list[str]:
    """Remove the runs, and their unmodified scores and exports. Return the label columns, which stay."""
    adata = old.adata
    names = [name for name in adata.obs.columns if isinstance(name, str) and name in old.checksums]
    for name in names:
        is_stale = name.endswith(slots.SCORE_SUFFIXES) or name == slots.get_fingerprint_column(old.key)
        if is_stale and ownership.is_unmodified_result(old, name):
            transaction.remove("obs", name)
    for kind, exports in slots.get_pair_keys(old.key).items():
        with suppress(CoassocError):  # without usable runs, nothing shows that coassoc wrote them
            for name in set(exports) - {used_graph, *ownership.list_foreign_exports(old, kind)}:
                transaction.remove("obsp", name)
    if ownership.has_unmodified_ladder(old):
        transaction.remove("obsm", slots.get_ladder_key(old.key))
    # The checksums stay, so that a later call can still replace its own labels.
    transaction.remove("obsm", slots.get_runs_key(old.key))
    transaction.edit_mapping(slots.UNS).pop(record.quote_name(old.key), None)
    return [name for name in names if not name.endswith(slots.SCORE_SUFFIXES)]


def store_runs(
    old: StoredEnsemble,
    transaction: Transaction,
    labels: np.ndarray,
    protocol: Protocol | None,
    entries: dict[str, Any],
    *,
    is_extension: bool = False,
) -> StoredEnsemble:
    """The caller saves the result. `is_extension` says that the new runs include the old ones."""
    adata, key = old.adata, old.key
    new = StoredEnsemble(adata, key, old.workers)
    new.runs = Ensemble(labels, 1, old.workers)
    new.protocol = protocol
    cell_hashes = gene_samples.hash_cell_names(adata)
    new.fingerprint = f"{arrays.compute_digest(new.cells_digest, cell_hashes)}-{new.runs.n_runs}"
    new.record = _select_persistent_entries(old, is_extension=is_extension) | entries
    versions = [*new.record.get("version", "").split(" and "), version("coassoc")]  # `add_runs` can add one
    new.record |= {
        "format_version": record.FORMAT_VERSION,
        "version": " and ".join(dict.fromkeys(filter(None, versions))),
        "fingerprint": new.fingerprint,
        "n_cells": adata.n_obs,
        "cells_digest": new.cells_digest,
        "runs": entries["runs"].assign(n_cells=new.runs.cells_per_run, n_clusters=new.runs.clusters_per_run),
    }
    if protocol:
        new.record["protocol"] = asdict(protocol)

    columns = set(remove_runs(old, transaction, protocol.neighbors_key if protocol else ""))
    if protocol and not is_extension:  # a column that the new runs read is the user's from now on
        columns -= {protocol.like, protocol.stratify, protocol.unit, protocol.restrict_to}
    if old.is_tree and not new.is_tree:  # no other call may replace a tree's columns
        columns -= set(slots.get_tree_columns(key).values())
    signatures = [*columns, *(name + LABELS for name in new.list_results("options"))]
    signatures += [LIKE] if is_extension else []
    fingerprints = pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [new.fingerprint])
    new.checksums = old.checksums.select_names(signatures).with_runs(key, new.runs.labels, fingerprints)
    if (hashes := new.hash_embedding()) is not None:
        new.checksums = new.checksums.with_checksum(EMBEDDING, hashes)
    if new.is_tree:
        new.sign_values(LADDER, np.ones(adata.n_obs))
    elif protocol and protocol.like and not (is_extension or new.sweep_name):
        new.sign_values(LIKE, groups.read_grouping(adata, protocol.like, limit=np.inf).labels)
    transaction.set("obsm", slots.get_runs_key(key), new.runs.labels)
    transaction.set("obs", slots.get_fingerprint_column(key), fingerprints)
    return new


def _select_persistent_entries(old: StoredEnsemble, *, is_extension: bool) -> dict[str, Any]:
    names = ["options", "colors", "batch_key", "annotations"]
    if is_extension:
        names += ["version", "merges", "validation"]
    entries = {name: old.record[name] for name in names if name in old.record}
    if is_extension and old.sweep_name:
        entries["sweep"] = {"name": old.sweep_name}
    for name, merge in entries.get("merges", {}).items():
        entries["merges"][name] = {"n_runs": old.runs.n_runs} | merge
    for name, options in entries.get("options", {}).items() if not is_extension else ():
        entries["options"][name] = {key: value for key, value in options.items() if key in PERSISTENT_OPTIONS}
    return entries
