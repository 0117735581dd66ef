"""The ensembles of an AnnData: their labels, fingerprints, checksums and records."""

from functools import cached_property
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._adata import arrays, multimodal
from .._adata.gene_samples import CellSampler
from .._base import checks, log, remote
from .._base.errors import InputError, MissingInputError
from .._base.limits import MAX_CLUSTERS, MAX_RUNS
from .._base.types import Executor
from .._base.workers import Workers, count_jobs
from .._matrix.ensemble import Ensemble
from .._runs.protocol import Protocol
from .._stability import dropped_cells
from .._stability.boundaries import Points
from .._tree.ladder import Ladder
from . import migration, record, slots
from .checksums import EMBEDDING, LADDER, RULE, Checksums, hash_column, hash_rows
from .transaction import Transaction


class StoredEnsemble:
    """The slots of one key, read on first use. Changes to `record` and `checksums` are written by `save`."""

    def __init__(self, adata: AnnData, key: str, workers: Workers) -> None:
        self.adata = adata
        self.key = key
        self.workers = workers

    @cached_property
    def fingerprint(self) -> str:
        """Empty unless all cells have the same one."""
        name = slots.get_fingerprint_column(self.key)
        values = (
            arrays.read_column(self.adata, name, "key").unique() if name in self.adata.obs.columns else []
        )
        return str(values[0]) if len(values) == 1 and pd.notna(values[0]) else ""

    @cached_property
    def _unverified_record(self) -> dict[str, Any]:
        return record.read_record(self.adata, self.key)

    @cached_property
    def record(self) -> dict[str, Any]:
        if self._unverified_record.get("fingerprint") == self.fingerprint:
            return migration.migrate_record(self._unverified_record)
        # `ad.concat` drops the record, or takes that of another object.
        return {"format_version": record.FORMAT_VERSION, "fingerprint": self.fingerprint}

    @cached_property
    def protocol(self) -> Protocol | None:
        return record.parse_protocol(self.record)

    @property
    def is_tree(self) -> bool:
        return "ladder" in self.record

    @property
    def is_level(self) -> bool:
        """Whether it is the tree of a sub-clustering, which holds only the cells of one lineage."""
        return "level" in self.record

    @property
    def sweep_name(self) -> str:
        return str(self.record.get("sweep", {}).get("name", ""))

    @property
    def has_partition(self) -> bool:
        """Whether `obs[key]` was made from these runs. It may have been edited since."""
        is_recorded = (
            self.is_tree or self.key + RULE in self.checksums or self.get_result("partitions", self.key)
        )
        return self.key in self.adata.obs.columns and bool(is_recorded)

    @cached_property
    def _stored_checksums(self) -> Checksums | None:
        """None if the slot is empty, or holds something else."""
        entries = arrays.load_array(self.adata.obsm.get(slots.get_checksums_key(self.key), ()))
        if sparse.issparse(entries) or entries.ndim != 2 or entries.dtype.kind not in "if":
            return None
        if entries.dtype.kind == "f":  # an outer join fills up with NaN
            entries = np.where(np.abs(entries) < 2**53, entries, 0)
        checksums = Checksums(entries.astype(np.int64, copy=False))
        return checksums if slots.get_runs_key(self.key) in checksums else None

    @cached_property
    def checksums(self) -> Checksums:
        if self._unverified_record.get("format_version") != 1 and self._stored_checksums:
            return self._stored_checksums
        return migration.derive_checksums(self.adata, self.key, self._unverified_record)

    def check_checksums_slot(self) -> None:
        if slots.get_checksums_key(self.key) in self.adata.obsm and not self._stored_checksums:
            raise InputError(
                f"`obsm[{slots.get_checksums_key(self.key)!r}]` was not written by coassoc. Rename or "
                "delete it."
            )

    @cached_property
    def runs(self) -> Ensemble:
        """The validated matrix; for a tree, the microclusters of each subsample."""
        key = self.key
        way_out = f"call `co.tl.import_runs(adata, adata.obsm['{key}_runs'])`"
        if slots.get_runs_key(key) not in self.adata.obsm:
            raise MissingInputError(
                f"There is no ensemble {key!r} (`obsm['{key}_runs']`). Run `co.tl.consensus_runs` or "
                "`co.tl.import_runs`, or pick one with `key=`: there are "
                f"{checks.format_values(slots.list_ensembles(self.adata))}."
            )
        if slots.get_fingerprint_column(key) not in self.adata.obs.columns:
            raise InputError(
                f"`obs[{slots.get_fingerprint_column(key)!r}]` is missing, so nothing shows that all cells "
                f"are from the same runs. If they are, {way_out}."
            )
        if not self.fingerprint:
            raise InputError(
                f"The cells are not all from one ensemble (`obs[{slots.get_fingerprint_column(key)!r}]` is "
                "mixed or has missing values), as after concatenating unrelated objects. Run "
                "`co.tl.consensus_runs` on the whole."
            )
        labels = arrays.load_array(self.adata.obsm[slots.get_runs_key(key)])
        is_matrix = not sparse.issparse(labels) and labels.ndim == 2 and labels.dtype.kind == "i"
        is_complete = (
            is_matrix and self.fingerprint.endswith(f"-{labels.shape[1]}") and 0 < labels.shape[1] <= MAX_RUNS
        )
        if not (is_complete and labels.min() >= -1 and labels.max() < MAX_CLUSTERS):
            raise InputError(
                f"`obsm['{key}_runs']` is no longer the matrix of labels that was stored. Delete it and run "
                f"`co.tl.consensus_runs` again, or {way_out}."
            )
        if labels.max() < 0:
            raise InputError(f"No run of the ensemble {key!r} holds any of these cells.")
        if not self.protocol and LADDER in self.checksums:
            raise InputError(
                f"The record of the tree {key!r} is lost, as after `ad.concat` without `uns_merge`. "
                "Its columns still hold; for anything else, run `co.tl.consensus_tree` again."
            )
        return Ensemble(labels, 1, self.workers)

    @cached_property
    def ladder(self) -> Ladder:
        runs = self.runs
        if not (self.is_tree and self.protocol):
            raise InputError(f"The ensemble {self.key!r} is no tree. Run `co.tl.consensus_tree`.")
        return Ladder(
            runs, self.record["ladder"]["clusters"], self.record["ladder"]["starts"], self.protocol.resolution
        )

    @cached_property
    def ensemble(self) -> Ensemble:
        """The runs; for a tree, runs from all its resolutions."""
        return self.ladder.pool_levels() if self.is_tree else self.runs

    def get_ensemble(self, min_support: int) -> Ensemble:
        if checks.check_integer("min_support", min_support, 1) == 1:
            return self.ensemble
        return Ensemble(self.ensemble.labels, min_support, self.workers)

    @cached_property
    def cells_digest(self) -> str:
        """Changes when cells are dropped or reordered, or runs added."""
        return arrays.compute_digest(self.runs.labels, self.runs.labels.shape)

    @property
    def has_original_cells(self) -> bool:
        return self.record.get("cells_digest") == self.cells_digest

    def hash_inputs(self, codes: np.ndarray, min_support: int, *others: Any) -> str:
        """Passes over all pairs are stored with this digest, and are reused only while it is the same."""
        return arrays.compute_digest(self.cells_digest, codes, int(min_support), *others)

    def hash_embedding(self) -> np.ndarray | None:
        """For each cell; None unless the runs name an embedding in `obsm`."""
        if not (self.protocol and self.protocol.use_rep in self.adata.obsm):
            return None
        values = arrays.to_dense(arrays.load_array(self.adata.obsm[self.protocol.use_rep]))
        return hash_rows(values[:, : self.protocol.n_pcs or None])

    @cached_property
    def replaced_embedding(self) -> str:
        """The name of the runs' embedding if it has other values now, and else an empty one."""
        if not self.protocol or EMBEDDING not in self.checksums or (hashes := self.hash_embedding()) is None:
            return ""
        return "" if self.checksums.verify_checksum(EMBEDDING, hashes) else self.protocol.use_rep

    def count_distinct_draws(self) -> int:
        if "draw" in self.record.get("runs", ()):
            return int(self.record["runs"]["draw"].nunique())
        return len({mask.tobytes() for mask in np.packbits(self.runs.labels >= 0, axis=0).T})

    def get_result(self, kind: str, name: str) -> dict[str, Any]:
        return dict(self.record.get(kind, {}).get(record.quote_name(name), {}))

    def list_results(self, kind: str) -> list[str]:
        return [unquote(name) for name in self.record.get(kind, {})]

    def set_result(self, kind: str, name: str, result: dict[str, Any]) -> None:
        self.record.setdefault(kind, {})[record.quote_name(name)] = result

    def remove_result(self, kind: str, name: str) -> None:
        self.record.get(kind, {}).pop(record.quote_name(name), None)

    def sign_values(self, name: str, values: Any, detail: str = "") -> None:
        self.checksums = self.checksums.with_checksum(name, hash_column(values), detail)

    def save(self, transaction: Transaction) -> None:
        self.check_checksums_slot()
        if "moves" not in self.record and self.has_original_cells:  # new runs, or those of version 1
            self.record["moves"] = dropped_cells.count_moves(self.runs)
        transaction.edit_mapping(slots.UNS)[record.quote_name(self.key)] = self.record
        transaction.set("obsm", slots.get_checksums_key(self.key), self.checksums.entries)


class Store:
    """All ensembles of one object, for the length of one call. `adata` is its view for reading."""

    def __init__(self, adata: AnnData, n_jobs: int | None = None, executor: Executor | None = None) -> None:
        arrays.require_anndata(adata)
        remote.check_executor(executor)
        self.source = adata
        self.adata = multimodal.to_anndata(adata)
        self.workers = Workers(count_jobs(n_jobs), executor, progress=log.is_progress_enabled())
        # The default ensemble comes first, and so wins every tie.
        self.keys = sorted(slots.list_ensembles(adata), key=lambda key: key != slots.DEFAULT_KEY)
        self.points: dict[tuple[Any, ...], Points] = {}  # the embeddings that this call has loaded
        self.sampler = CellSampler(self.adata)
        self._ensembles: dict[str, StoredEnsemble] = {}

    def get_ensemble(self, key: str) -> StoredEnsemble:
        """Without validation: the key need not have runs."""
        if key not in self._ensembles:
            self._ensembles[key] = StoredEnsemble(self.adata, key, self.workers)
        return self._ensembles[key]

    @cached_property
    def ensembles(self) -> list[StoredEnsemble]:
        """Those whose record this version can read."""
        keys = [key for key in self.keys if not record.is_from_later_version(self.adata, key)]
        return [self.get_ensemble(key) for key in keys]

    def open_ensemble(self, key: str | None) -> StoredEnsemble:
        """With validated runs. By default "consensus", or else the only one that is no sweep or level."""
        if key is None:
            others = [stored.key for stored in self.ensembles if not (stored.sweep_name or stored.is_level)]
            has_default = slots.get_runs_key(slots.DEFAULT_KEY) in self.adata.obsm
            key = others[0] if len(others) == 1 and not has_default else slots.DEFAULT_KEY
        stored = self.get_ensemble(key)
        _ = stored.runs
        return stored
