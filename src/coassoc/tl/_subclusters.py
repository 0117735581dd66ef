"""Look closer at one lineage."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.accessors import public_function
from .._adata.groups import Grouping, select_codes
from .._analysis import trees
from .._analysis.analysis import Analysis
from .._analysis.embeddings import prepare_points
from .._analysis.ladders import CELL_FRACTION
from .._analysis.lineage_space import Lineage
from .._base import checks, log
from .._base.errors import InputError
from .._base.limits import MAX_RUNS, require_label_memory
from .._base.types import Executor, Seed
from .._base.workers import serial_blas
from .._matrix.labelling import renumber_by_size
from .._protocol.planning import Plan
from .._runs.job import Source
from .._runs.neighbors import Space
from .._runs.protocol import Protocol
from .._stability.gaps import GapTest
from .._stability.separation import MIN_CELLS
from .._storage import ownership, slots
from .._storage.checksums import EMBEDDING, OUTPUT, PARENT, hash_rows
from .._storage.store import StoredEnsemble
from .._storage.transaction import Transaction
from .._tree import ladder_runs, tree
from .._tree.ladder import POOLED_LEVELS
from ._execution import record_runs

N_NEIGHBORS = 15


@public_function
def subcluster_groups(
    adata: AnnData,
    groupby: str,
    groups: str | Sequence[str],
    *,
    batch_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    n_runs: int = 60,
    rng: Seed = 0,
    key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cut one lineage more finely, in a space of its own.

    It selects the variable genes of these cells anew, makes a new PCA and builds their tree. Without genes it
    uses the embedding. The lineage stays whole unless held-out genes validate a boundary between its parts.
    The call can be repeated on its own result.

    Parameters
    ----------
    groupby
        The labelling in `obs` to refine.
    groups
        Its groups to sub-cluster, together.
    batch_key
        The PCA is centred within these batches. By default the column that an earlier call named.
    n_runs
        The number of subsamples of the tree.
    key_added
        The column to write; by default `"{groupby}_fine"`. One of your own is replaced only if named here.

    Returns
    -------
    Writes `obs[key_added]`, with the finer groups named like "T,0" among the unchanged others. Every call on
    that labelling judges each group by the runs of its own level. The lineage's tree has the key
    `"{key_added}_level1"`, and its embedding is `obsm["{key_added}_level1_pca"]`. The number counts the
    levels.

    Examples
    --------
    >>> co.tl.subcluster_groups(adata, "leiden", ["0", "1"], key_added="fine", n_runs=20)
    >>> table = co.get.cluster_stability(adata, "fine")
    """
    require_label_memory(adata.n_obs, checks.check_integer("n_runs", n_runs, 1, MAX_RUNS // POOLED_LEVELS))
    analysis = Analysis(adata, groupby, key, n_jobs=n_jobs, executor=executor, batch_key=batch_key)
    store, grouping = analysis.store, analysis.grouping
    selected = select_codes(grouping, groups, "groups")
    is_selected = np.isin(grouping.codes, selected)
    if is_selected.sum() < 2 * MIN_CELLS:
        raise InputError(
            f"`groups` hold {is_selected.sum()} cells, and sub-clustering needs {2 * MIN_CELLS}. Name "
            "more groups."
        )
    transaction = Transaction(adata, copy=copy)
    depth = 1 + (analysis.level.stored.record["level"]["depth"] if analysis.level else 0)
    default_name = f"{slots.get_score_prefix(slots.DEFAULT_KEY, groupby)}_fine"
    old = store.get_ensemble(
        slots.get_level_key(default_name if key_added is None else slots.check_key(key_added), depth)
    )
    name = ownership.choose_column(old, default_name, key_added)
    _check_slots(old, transaction)

    start = log.info(f"sub-clustering {is_selected.sum():,} cells of {groupby!r}")
    analysis.select_genes(layer, use_raw, None)
    seed = checks.resolve_seed(rng)
    with serial_blas:
        lineage = Lineage(analysis, is_selected)
        stored, hierarchy = _build_level(
            analysis, old, transaction, is_selected, lineage.points, n_runs, seed
        )
        parts = tree.compute_cut_codes(hierarchy.leaf, hierarchy.leaves, hierarchy.cut)
        has_structure = lineage.has_structure(parts, seed)
    labels = _refine_labels(grouping, selected, parts) if has_structure else grouping.labels
    ownership.write_column(stored, transaction, name, labels, is_default_name=name == default_name)
    stored.record["level"] = lineage.description | {
        "groupby": groupby,
        "groups": grouping.names.astype(str)[selected].tolist(),
        "depth": depth,
    }
    stored.sign_values(PARENT, grouping.labels)
    stored.sign_values(OUTPUT, labels)
    stored.save(transaction)
    outcome = f"found {len(hierarchy.cut)} groups" if has_structure else "found no structure"
    log.info("    finished", time=start, deep=f"{outcome} and added `.obs[{name!r}]`")
    return transaction.commit()


def _check_slots(old: StoredEnsemble, transaction: Transaction) -> None:
    ownership.check_runs_replaceable(old, transaction)
    for column in slots.get_tree_columns(old.key).values():
        ownership.choose_column(old, column)
    name = slots.get_level_embedding_key(old.key)
    if name in old.adata.obsm and (not old.is_level or old.replaced_embedding):
        raise InputError(
            f"`obsm[{name!r}]` is your own, or was edited. Rename it, or pass another `key_added=`."
        )


def _build_level(
    analysis: Analysis,
    old: StoredEnsemble,
    transaction: Transaction,
    is_selected: np.ndarray,
    points: np.ndarray,
    n_runs: int,
    seed: int,
) -> tuple[StoredEnsemble, tree.Tree]:
    """The tree of the selected cells, stored as one of all cells whose runs lack the others."""
    embedding_key = slots.get_level_embedding_key(old.key)
    source = Source(len(points), space=Space(points))
    protocol = Protocol(
        ["cells"], seed, [], [N_NEIGHBORS], "rebuild", cell_fraction=CELL_FRACTION, use_rep=embedding_key
    )
    protocol = ladder_runs.convert_protocol(protocol, source)
    runs = ladder_runs.execute_ladder(protocol, source, n_runs, analysis.store.workers)
    labels = np.full((len(is_selected), n_runs), -1, np.int16)
    labels[is_selected] = runs.microclusters.labels
    embedding = np.zeros((len(is_selected), points.shape[1]), np.float32)
    embedding[is_selected] = points
    ladder = {"clusters": runs.clusters, "starts": runs.starts}
    stored = record_runs(
        old,
        transaction,
        Plan(protocol, source, {}, ""),
        runs.microclusters._replace(labels=labels),
        ladder=ladder,
    )
    transaction.set("obsm", embedding_key, embedding)
    stored.checksums = stored.checksums.with_checksum(EMBEDDING, hash_rows(embedding))
    gap_test = GapTest(prepare_points(embedding, "euclidean"), analysis.options.cutoffs, stored.runs)
    return stored, trees.write_tree(stored, transaction, gap_test)


def _refine_labels(grouping: Grouping, selected: np.ndarray, parts: np.ndarray) -> pd.Categorical:
    """The `parts` take the position of the first selected group, under names like scanpy's."""
    names = grouping.names.astype(str)
    prefix = "-".join(names[selected])
    while names.str.startswith(f"{prefix},").any():
        prefix = f"({prefix})"
    part_names = [f"{prefix},{index}" for index in range(parts.max() + 1)]
    codes = np.where(parts >= 0, len(names) + renumber_by_size(parts), grouping.codes)
    labels = pd.Categorical.from_codes(codes, [*names, *part_names])
    order = [*names[: selected[0]], *part_names, *names[selected[0] :]]
    return labels.reorder_categories(order).remove_unused_categories()
