"""Find the graph and resolution that reproduce a labelling, by trying them.

The count of misfit cells preselects the candidates. A few seeds of the clustering then decide.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._base.workers import Workers
from .._runs import clustering, graphs
from .._runs.graphs import Graph
from .._runs.protocol import Protocol
from .._stability import label_overlap
from . import misfit

# Resolutions in common use.
RESOLUTION_GRID = (
    0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8,
    1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0, 20.0,
)  # fmt: skip
N_SEEDS = 4
MAX_GRAPHS = 3
AGREEMENT_TOLERANCE = 0.04  # by which label-seed agreement may be lower than seed-seed agreement
MAX_SEED_SHORTFALL = 0.3  # the largest shortfall attributed to an atypical seed
MAX_MERGE_RATIO = 1.5  # clusters of a seed for each group


@dataclass
class Candidate:
    """A graph that may have been clustered, and how. `codes` are the labels of its nodes."""

    protocol: Protocol
    graph: Graph
    codes: np.ndarray
    is_unusual: bool = False
    _trials: dict[tuple[float, int], np.ndarray] = field(default_factory=dict)

    @cached_property
    def misfit(self) -> misfit.Misfit:
        return misfit.measure_on_graph(
            clustering.apply_weighting(self.graph, self.protocol), self.codes, self.protocol
        )

    @cached_property
    def resolutions(self) -> list[float]:
        if self.protocol.objective_function == "modularity":
            return list(RESOLUTION_GRID)
        density = clustering.apply_weighting(self.graph, self.protocol).weights.sum() / self.graph.n_nodes**2
        density *= 1 if self.protocol.directed else 2
        return [float(f"{resolution * (density or 1):.2g}") for resolution in RESOLUTION_GRID]

    @cached_property
    def min_misfit(self) -> float:
        """A non-default setting is penalised, so that it must fit clearly better than the default."""
        min_misfit = min(map(self.misfit.count, self.resolutions))
        return 1.25 * min_misfit + 2 if self.is_unusual else min_misfit

    @property
    def is_optimum(self) -> bool:
        """Whether almost no cell would move, at some resolution."""
        return any(map(self.misfit.is_optimum, self.resolutions))

    @cached_property
    def _clusterer(self) -> clustering.Clusterer:
        if self.graph.n_nodes <= graphs.MAX_CACHED_CELLS:
            return clustering.build_clusterer(self.graph, self.protocol)
        order = graphs.order_by_locality(self.graph)
        cluster = clustering.build_clusterer(graphs.induce_subgraph(self.graph, order), self.protocol)
        inverse = np.argsort(order)
        return lambda resolution, seed: cluster(resolution, seed)[inverse]

    def run_trials(
        self, resolutions: Iterable[float], n_seeds: int, workers: Workers
    ) -> list[list[np.ndarray]]:
        """For each resolution, the labels of the first seeds."""
        tasks = [[(resolution, seed) for seed in range(n_seeds)] for resolution in resolutions]
        missing = [task for row in tasks for task in row if task not in self._trials]
        results = workers.local.map(lambda cluster, task: cluster(*task), self._clusterer, missing)
        self._trials.update(zip(missing, results, strict=True))
        return [[self._trials[task] for task in row] for row in tasks]


class Fit(NamedTuple):
    candidate: Candidate
    resolution: float
    is_guess: bool
    agreement: float  # of the labels with the seeds
    between_seeds: float
    merged_agreement: float  # after joining the seeds' clusters as the labels join them
    clusters_per_group: float
    allows_merges: bool = False

    @property
    def shortfall(self) -> float:
        return self.between_seeds - (self.merged_agreement if self.allows_merges else self.agreement)

    @property
    def tolerance(self) -> float:
        """The lower the agreement between seeds, the noisier an estimate from a few of them."""
        return AGREEMENT_TOLERANCE + 0.15 * (1 - self.between_seeds)

    @property
    def reproduces(self) -> bool:
        """Labels from an atypical seed are accepted if their misfit still determines the resolution."""
        if self.shortfall <= self.tolerance:
            return True
        misfits = self.candidate.misfit
        is_best = misfits.count(self.resolution) <= min(map(misfits.count, self.candidate.resolutions))
        return (
            is_best
            and misfits.determines_resolution(self.resolution)
            and self.shortfall <= MAX_SEED_SHORTFALL
        )

    def with_merges(self, max_ratio: float) -> Fit:
        return self._replace(allows_merges=1 < self.clusters_per_group <= max_ratio)


def measure_fit(candidate: Candidate, resolution: float, workers: Workers, *, is_guess: bool = False) -> Fit:
    (seeds,) = candidate.run_trials([resolution], N_SEEDS, workers)
    codes = candidate.codes
    seeds = [np.where(codes >= 0, labels.astype(np.int64), -1) for labels in seeds]
    tables = [label_overlap.Overlaps(codes, labels) for labels in seeds]
    return Fit(
        candidate,
        resolution,
        is_guess,
        agreement=float(np.mean([table.agreement for table in tables])),
        between_seeds=float(np.mean(label_overlap.compare_consecutive(seeds))),
        merged_agreement=float(np.mean([table.merged_agreement for table in tables])),
        clusters_per_group=float(np.mean([table.clusters_per_group for table in tables])),
    )


def select_plausible(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the candidates with the lowest misfit, best first."""
    ranked = sorted(candidates, key=lambda candidate: candidate.min_misfit)
    close = [entry for entry in ranked if misfit.is_within_noise(entry.min_misfit, ranked[0].min_misfit)]
    usual = [entry for entry in close if not entry.is_unusual]
    return (close if close[0].is_unusual else usual)[:MAX_GRAPHS]


def _list_cpm_variants(candidate: Candidate) -> list[Candidate]:
    """No record names the objective, or says whether the graph was directed, which doubles CPM's penalty."""
    base = candidate.protocol
    variants = [
        replace(base, objective_function="CPM", directed=d) for d in (base.directed, not base.directed)
    ]
    return [Candidate(variant, candidate.graph, candidate.codes) for variant in variants if variant != base]


def try_guesses(
    candidates: Sequence[Candidate], guesses: Sequence[float], workers: Workers, *, may_be_cpm: bool
) -> list[Fit]:
    """The fits that were tried. They end with the first that reproduces the labels, if one does."""
    attempts = [(candidate, guess) for guess in guesses for candidate in candidates]
    if may_be_cpm and guesses:
        attempts += [(cpm, guesses[0]) for candidate in candidates for cpm in _list_cpm_variants(candidate)]
    fits: list[Fit] = []
    for position, (candidate, guess) in enumerate(attempts):
        if position >= len(candidates) and not _is_plausible(candidate, guess):
            continue
        fits.append(measure_fit(candidate, guess, workers, is_guess=True))
        if fits[-1].reproduces:
            break
    return fits


def _is_plausible(candidate: Candidate, resolution: float) -> bool:
    is_in_range = candidate.resolutions[0] <= resolution <= candidate.resolutions[-1]
    return is_in_range and misfit.is_within_noise(candidate.misfit.count(resolution), candidate.min_misfit)


def search_resolution(candidate: Candidate, workers: Workers) -> Fit:
    """A coarse pass over the values that the misfit allows, then a fine one around the best."""
    grid = [resolution for resolution in candidate.resolutions if _is_plausible(candidate, resolution)]
    if not candidate.is_optimum:  # the misfit is uninformative
        grid = candidate.resolutions

    def select_best(resolutions: list[float], n_seeds: int) -> float:
        agreements = np.array(
            [
                np.mean([label_overlap.Overlaps(candidate.codes, labels).agreement for labels in seeds])
                for seeds in candidate.run_trials(resolutions, n_seeds, workers)
            ]
        )
        counts = np.array([candidate.misfit.count(resolution) for resolution in resolutions])
        excess = (counts - counts.min()) / np.sqrt(1 + counts.min())  # in units of its noise
        scores = agreements - AGREEMENT_TOLERANCE * excess * candidate.is_optimum
        near_best = np.array(resolutions)[scores >= scores.max() - 0.005]
        return float(near_best[len(near_best) // 2])

    if len(grid) > 5:
        step = 1 + len(grid) // 7
        middle = grid.index(select_best(grid[step // 2 :: step], 1))
        grid = grid[max(0, middle - 2) : middle + 3]
    return measure_fit(candidate, select_best(grid, 2), workers)


def find_fit(
    tiers: Sequence[Callable[[], list[Candidate]]],
    guesses: Sequence[float],
    workers: Workers,
    *,
    may_search: bool,
    may_be_cpm: bool,
    was_edited: bool,
) -> Fit | None:
    """The first fit that reproduces the labels, or else the closest.

    A later tier of graphs is only built if the earlier ones fail. `was_edited` says that the labels
    are no longer numbered as a clustering tool wrote them, so that merged clusters are to be expected.
    """
    fits: list[Fit] = []
    min_misfit = np.inf
    for build in tiers:
        if not (candidates := build()):
            continue
        candidates = select_plausible(candidates)
        if not candidates[0].is_optimum:
            if candidates[0].min_misfit > min_misfit / 2:
                continue
            candidates = candidates[:1]
        min_misfit = candidates[0].min_misfit
        guessed = try_guesses(candidates, guesses, workers, may_be_cpm=may_be_cpm)
        merged = [fit.with_merges(MAX_MERGE_RATIO) for fit in guessed] if was_edited else []
        fits += guessed + merged
        if accepted := next((fit for fit in guessed + merged if fit.reproduces), None):
            return accepted
        for candidate in candidates if may_search or len(candidates) > 1 else []:
            fits.append(search_resolution(candidate, workers))
            if fits[-1].reproduces:
                return _prefer_guess(fits[-1], fits)
    merged = [fit.with_merges(np.inf if was_edited else MAX_MERGE_RATIO) for fit in fits if fit.is_guess]
    if accepted := next((fit for fit in merged if fit.reproduces), None):
        return accepted
    return _prefer_guess(max(fits, key=lambda fit: fit.agreement), fits) if fits else None


def _prefer_guess(best: Fit, fits: list[Fit]) -> Fit:
    """Prefer a guess within tolerance: on unstable data a search always scores slightly higher by chance."""
    guessed = [fit for fit in fits if fit.is_guess and fit.agreement >= best.agreement - best.tolerance]
    return max(guessed, key=lambda fit: fit.agreement, default=best)
