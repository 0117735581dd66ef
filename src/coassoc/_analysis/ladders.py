"""The ladder that goes with plain runs. It is made when first needed, and a tool then stores it."""

from dataclasses import replace

import numpy as np

from .._adata import arrays
from .._base.errors import CoassocError
from .._base.workers import serial_blas
from .._matrix.ensemble import Ensemble
from .._protocol import sources
from .._runs import graphs
from .._runs.job import Source
from .._runs.protocol import Protocol
from .._storage import ownership, slots
from .._storage.checksums import hash_rows
from .._storage.store import StoredEnsemble
from .._storage.transaction import Transaction
from .._tree import ladder_runs
from .._tree.ladder import Ladder

N_SUBSAMPLES = 20
CELL_FRACTION = 0.8


def derive_protocol(protocol: Protocol) -> Protocol:
    """The score is calibrated for Leiden on subsamples of cells, so only the data and `rng` carry over."""
    data = ("n_neighbors", "use_weights", "neighbors_key", "use_rep", "n_pcs", "metric", "method", "layer")
    return replace(
        Protocol(["cells"], protocol.rng, [], [], "rebuild" if protocol.graph == "rebuild" else "induced"),
        **{name: getattr(protocol, name) for name in (*data, "restrict_to", "restrict_categories")},
        cell_fraction=CELL_FRACTION,
    )


def _has_same_data(stored: StoredEnsemble, protocol: Protocol) -> bool:
    """A stored graph can be verified only while the cells are those of the runs."""
    if protocol.graph == "rebuild" or not stored.has_original_cells:
        return not stored.replaced_embedding
    graph = sources.load_source(stored.adata, protocol, None)
    return graph.digest == stored.record.get("source_digest")


def _read_ladder(stored: StoredEnsemble) -> Ladder | None:
    entry = stored.record.get("merge_ladder")
    if not (entry and ownership.has_unmodified_ladder(stored)):
        return None
    labels = arrays.load_array(stored.adata.obsm[slots.get_ladder_key(stored.key)])
    if labels.dtype.kind != "i" or labels.shape[1] != len(entry["starts"]) - 1 or labels.max() < 0:
        return None
    return Ladder(
        Ensemble(labels, 1, stored.workers), entry["clusters"], entry["starts"], entry["resolutions"]
    )


def load_ladder(stored: StoredEnsemble) -> Ladder | None:
    """None for imported runs, for a clustering function of the user's, and if the runs' data are gone."""
    if stored.is_tree:
        return stored.ladder
    if not stored.protocol or stored.protocol.flavor == "custom":
        return None
    if ladder := _read_ladder(stored):
        return ladder
    protocol = derive_protocol(stored.protocol)
    try:
        if not _has_same_data(stored, stored.protocol):
            return None
        source = sources.load_source(stored.adata, protocol, None)
    except CoassocError:
        return None
    if source.clustered is not None and not source.clustered.any():
        return None
    protocol = ladder_runs.convert_protocol(protocol, source)
    # The cells are sorted by content, so that the merges do not depend on the order of the rows.
    content = stored.runs.labels if source.space is None else source.space.embedding
    order = np.argsort(hash_rows(content), kind="stable")
    source = Source(
        source.n_cells,
        adjacency=None if source.adjacency is None else graphs.induce_subgraph(source.adjacency, order),
        space=None if source.space is None else source.space.subset(order),
        clustered=None if source.clustered is None else source.clustered[order],
    )
    with serial_blas:
        runs = ladder_runs.execute_ladder(protocol, source, N_SUBSAMPLES, stored.workers)
    microclusters = Ensemble(runs.microclusters.labels[np.argsort(order)], 1, stored.workers)
    return Ladder(microclusters, runs.clusters, runs.starts, protocol.resolution)


def store_ladder(stored: StoredEnsemble, transaction: Transaction, ladder: Ladder | None) -> None:
    """It is only a cache, so a slot that holds the user's data is left alone."""
    name = slots.get_ladder_key(stored.key)
    is_writable = name not in stored.adata.obsm or ownership.has_unmodified_ladder(stored)
    if ladder and is_writable and not stored.is_tree:
        labels = ladder.microclusters.labels
        transaction.set("obsm", name, labels)
        stored.checksums = stored.checksums.with_checksum(name, hash_rows(labels, missing=-1))
        stored.record["merge_ladder"] = {
            "clusters": np.hstack(ladder.levels),
            "starts": ladder.microclusters.offsets,
            "resolutions": ladder.resolutions,
        }
