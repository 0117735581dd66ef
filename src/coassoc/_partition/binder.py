"""The partition of minimum Binder loss.

A global search over atoms alternates with exact moves of single cells, for a bounded number of rounds.
"""

from typing import NamedTuple

import numpy as np

from .._base.workers import split_range
from .._kernels import partition_search
from .._matrix import atoms, blocks, sampling_block_sums, sums
from .._matrix.ensemble import Ensemble
from .._matrix.labelling import renumber_by_size

N_ATOMS = 500
N_PIVOTS = 600  # perturbations in each search chain
BATCH_SIZE = 512
TOLERANCE = 1e-7
LARGE_N_CELLS, HUGE_N_CELLS = 20_000, 200_000


class _Budget(NamedTuple):
    n_rounds: int
    max_stalled: int  # the search ends after this many consecutive rounds without progress
    min_gain: float  # for a round to count as progress
    n_clusters: int  # cells move between this many of the largest
    n_sweeps: int


class _Moves(NamedTuple):
    cells: np.ndarray
    target: np.ndarray
    gain: np.ndarray  # of each move, if it were the only one


def _choose_budget(n_cells: int, max_run_clusters: int, *, thorough: bool) -> _Budget:
    """The gain of an extra round decreases with `n_cells`, so large data gets fewer rounds."""
    n_clusters = max(200, 3 * max_run_clusters)
    if not thorough:
        n_rounds = 3 if n_cells <= HUGE_N_CELLS else 2
        return _Budget(n_rounds, max_stalled=1, min_gain=1e-6 * n_cells**2, n_clusters=n_clusters, n_sweeps=5)
    n_rounds, max_stalled = (12, 3) if n_cells <= LARGE_N_CELLS else (6, 2)
    n_clusters = max(n_clusters, 1000, 4 * 10**8 // n_cells)
    return _Budget(n_rounds, max_stalled, min_gain=1e-8 * n_cells**2, n_clusters=n_clusters, n_sweeps=30)


def minimise_loss(ensemble: Ensemble, rng: int, *, thorough: bool = True) -> np.ndarray:
    """Without `thorough`, the loss due to the arrangement of splinters is not minimised."""
    generator = np.random.default_rng(rng)
    n_cells = int(ensemble.observed.sum())
    max_run_clusters = int(ensemble.clusters_per_run.max())
    budget = _choose_budget(n_cells, max_run_clusters, thorough=thorough)
    approximate = n_cells > LARGE_N_CELLS and not thorough

    codes = ensemble.single_group_codes
    if max_run_clusters > N_ATOMS / 5:  # atoms alone would mix clusters, so start from a typical run's
        codes = np.where(ensemble.observed, ensemble.majority_clusters[:, 0] + 1, -1).astype(np.int64)
    n_stalled = 0
    for round_ in range(budget.n_rounds):
        result, delta = _search_atoms(ensemble, codes, generator, approximate=approximate)
        is_progress = delta > budget.min_gain
        if round_ == 0 or is_progress or (thorough and delta > 0):
            codes = _move_cells(ensemble, result, budget)
        n_stalled = 0 if is_progress else n_stalled + 1
        if n_stalled == budget.max_stalled:
            break
    return renumber_by_size(codes)


def _compute_gain(chunk: sums.Sums) -> np.ndarray:
    return np.asarray(2 * chunk.total - chunk.n_pairs)


def _search_atoms(
    ensemble: Ensemble, codes: np.ndarray, generator: np.random.Generator, *, approximate: bool
) -> tuple[np.ndarray, float]:
    """Rearrange the largest clusters; the rest stay as they are."""
    codes = renumber_by_size(codes)
    active_codes = np.where(codes < N_ATOMS, codes, -1)
    n_atoms = N_ATOMS + active_codes.max()
    atom, initial = atoms.split_groups(ensemble, active_codes, n_atoms, int(generator.integers(2**31)))
    k = len(initial)
    sum_between = sums.approximate_by_group if approximate else sums.sum_by_group
    between = sum_between(ensemble, atom, k)
    gain = _compute_gain(between)
    similarity = np.nan_to_num(between.mean)
    np.fill_diagonal(gain, 0)
    tolerance = TOLERANCE + 1e-11 * np.abs(gain).sum(axis=1).max()

    def run_chain(_: None, draws: tuple[np.ndarray, np.ndarray]) -> tuple[float, np.ndarray]:
        cluster = initial.copy()
        affinity = np.zeros((k + 1, k))
        np.add.at(affinity, cluster, gain)
        size = np.bincount(cluster, minlength=k + 1)
        partition = partition_search.Partition.create(gain, affinity, size, cluster)
        return partition_search.perturb_partition(partition, similarity, *draws, tolerance), cluster

    draws = [(generator.integers(k, size=N_PIVOTS), generator.uniform(0.05, 1, N_PIVOTS)) for _ in range(2)]
    delta, cluster = max(ensemble.workers.local.map(run_chain, None, draws), key=lambda result: result[0])
    if delta <= tolerance:
        return codes, 0.0
    return np.where(atom >= 0, cluster[atom], np.where(codes >= 0, codes + k + 1, -1)), delta


def _pool_small_clusters(codes: np.ndarray, max_clusters: int) -> tuple[np.ndarray, int]:
    """Renumber by size, and pool the clusters beyond `max_clusters` in a last group that no cell can join."""
    codes = renumber_by_size(codes)
    pool = min(codes.max() + 1, max_clusters)
    return np.minimum(codes, pool), int(pool)


def _mask_smallest(values: np.ndarray, count: int) -> np.ndarray:
    mask = np.zeros(len(values), bool)
    mask[np.argpartition(values, min(count, len(values)) - 1)[:count]] = True
    return np.asarray(mask & np.isfinite(values))


def _compute_affinity(chunk: sums.Sums, pool: int) -> np.ndarray:
    """Cells x groups. The pool's column represents a new singleton cluster, whose affinity is 0."""
    affinity = _compute_gain(chunk)
    affinity[:, pool] = 0
    return affinity


def _move_cells(ensemble: Ensemble, codes: np.ndarray, budget: _Budget) -> np.ndarray:
    """Move single cells while any move gains, within `budget`. `slack` is the cost of a cell's best move."""
    codes = renumber_by_size(codes)
    pooled, pool = _pool_small_clusters(codes, budget.n_clusters)
    cell_sums = sums.CellSums(ensemble, pooled)
    use_blocks = sampling_block_sums.is_faster(ensemble, pooled, pool + 1)
    slack = np.full(ensemble.n_cells, np.inf)
    target = np.zeros(ensemble.n_cells, np.int64)
    stale, drift = None, 0
    for _ in range(budget.n_sweeps):
        for cells, chunk in cell_sums.iter_chunks(pooled, pool + 1, stale):
            affinity = _compute_affinity(chunk, pool)
            rows = np.arange(len(cells))
            current = pooled[cells]
            stay_gain = np.where(current == pool, np.inf, affinity[rows, current])
            affinity[rows, current] = -np.inf
            target[cells] = affinity.argmax(axis=1)
            slack[cells] = stay_gain - affinity[rows, target[cells]]
        movable = np.flatnonzero(slack < -TOLERANCE)
        if not len(movable):
            break
        active = _mask_smallest(slack, 2 * len(movable) + 100)
        if use_blocks and active.sum() > BATCH_SIZE:
            n_moved = _move_in_bulk(
                cell_sums, codes, _Moves(movable, target[movable], -slack[movable]), budget
            )
        else:
            cells = np.flatnonzero(active)
            if not use_blocks:  # similar cells share the tiles that they read
                cells = cell_sums.layout.cells[cell_sums.layout.find_rows(active)]
            batches = [cells[slice(*span)] for span in split_range(len(cells), BATCH_SIZE)]
            n_moved = sum(_move_serially(cell_sums, codes, batch, budget) for batch in batches)
        # A move changes another cell's slack by 2 at most. A large job rereads only the likeliest of those.
        drift += 2 * n_moved
        stale = active | ((slack < drift) & _mask_smallest(slack, max(8 * len(movable), 10**8 // len(slack))))
        pooled, pool = _pool_small_clusters(codes, budget.n_clusters)
    return codes


def _list_cluster_codes(codes: np.ndarray, pooled: np.ndarray, pool: int, count: int) -> np.ndarray:
    """Return the code of each unpooled cluster, followed by unused codes, `count` in total."""
    cluster_codes = codes.max() + 1 + np.arange(count)
    is_listed = (pooled >= 0) & (pooled < pool)
    cluster_codes[pooled[is_listed]] = codes[is_listed]
    return cluster_codes


def _move_in_bulk(cell_sums: sums.CellSums, codes: np.ndarray, moves: _Moves, budget: _Budget) -> int:
    """Make all moves at once, or else the better half, until the loss falls. Update `codes` and count them.

    The loss is quadratic, so it falls by the mean of what the moves gain before and after they are made.
    """
    pooled, pool = _pool_small_clusters(codes, budget.n_clusters)
    chosen = np.argsort(-moves.gain, kind="stable")
    while len(chosen):
        trial = pooled.copy()
        trial[moves.cells[chosen]] = moves.target[chosen]
        gain = moves.gain[chosen].sum()
        for cells, chunk in cell_sums.iter_chunks(trial, pool + 1, trial != pooled):
            affinity = _compute_affinity(chunk, pool)
            rows = np.arange(len(cells))
            gain += (affinity[rows, trial[cells]] - affinity[rows, pooled[cells]]).sum()
        if gain > TOLERANCE:
            break
        chosen = chosen[: len(chosen) // 2]
    target = moves.target[chosen]
    cluster = np.where(target == pool, pool + np.arange(len(chosen)), target)
    codes[moves.cells[chosen]] = _list_cluster_codes(codes, pooled, pool, pool + len(chosen))[cluster]
    return len(chosen)


def _move_serially(cell_sums: sums.CellSums, codes: np.ndarray, cells: np.ndarray, budget: _Budget) -> int:
    """Move `cells` one by one, each given the previous moves. Update `codes` and count the moves."""
    ensemble = cell_sums.ensemble
    pooled, pool = _pool_small_clusters(codes, budget.n_clusters)
    selected = np.zeros(len(codes), bool)
    selected[cells] = pooled[cells] < pool
    if not selected.any():
        return 0
    chunks = list(cell_sums.iter_chunks(pooled, pool + 1, selected))
    cells = np.concatenate([part for part, _ in chunks])
    group_gain = np.vstack([_compute_gain(chunk) for _, chunk in chunks])
    gain = np.nan_to_num(2 * blocks.compute_dense(ensemble, cells, cells)[0] - 1)
    np.fill_diagonal(gain, 0)
    affinity = np.zeros((pool + len(cells) + 1, len(cells)))
    affinity[:pool] = group_gain.T[:pool]
    size = np.bincount(pooled[(pooled >= 0) & (pooled < pool)], minlength=len(affinity))
    cluster = pooled[cells]
    partition_search.reassign_nodes(
        partition_search.Partition.create(gain, affinity, size, cluster), TOLERANCE
    )
    codes[cells] = _list_cluster_codes(codes, pooled, pool, len(affinity))[cluster]
    return int(np.count_nonzero(cluster != pooled[cells]))
