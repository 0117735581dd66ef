"""Complete a protocol so that it reproduces the user's clustering. Explicit options take precedence."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from .._adata import groups
from .._base.workers import Workers
from .._runs.protocol import Protocol
from .._stability import label_overlap
from . import clusterings, fitting, sources
from .candidates import Candidates
from .request import Request


class Inference(NamedTuple):
    """`protocol` names the stored graph, or else the embedding and k; neither if nothing was tried."""

    protocol: Protocol
    fit: dict[str, Any]  # stored in the ensemble's record


def _find_default_like(
    adata: AnnData, request: Request, protocol: Protocol, *, strict: bool, is_swept: bool
) -> str:
    name = clusterings.find_default(adata, restricted=request.restrict_to is not None, strict=strict)
    if name or not (strict or is_swept):
        return name
    undeclared = [name for name in adata.obs.columns if is_undeclared_clustering(adata, name, protocol)]
    return undeclared[0] if len(undeclared) == 1 else ""


def is_undeclared_clustering(adata: AnnData, name: object, protocol: Protocol) -> bool:
    """Whether a column is numbered consecutively and is near a local optimum on a stored graph."""
    if (
        not isinstance(name, str)
        or str(adata.obs[name].dtype) != "category"
        or not clusterings.has_digit_labels(adata, name)
    ):
        return False
    grouping = groups.read_grouping(adata, name, limit=np.inf)
    if len(grouping) == 1 or not clusterings.is_numbered(grouping):
        return False
    stored = Candidates(
        adata, Request(use_weights=True), protocol, grouping.codes, None, Workers()
    ).list_stored()
    return any(candidate.is_optimum for candidate in stored)


class _ProtocolSearch:
    def __init__(
        self, adata: AnnData, request: Request, protocol: Protocol, workers: Workers, *, is_fixed: bool
    ) -> None:
        self.adata = adata
        self.request = request
        self.workers = workers
        self.is_fixed = is_fixed
        self.needs_like = False
        self.grouping = groups.read_grouping(adata, protocol.like, "like", limit=np.inf)
        self.names = clusterings.list_aliases(adata, self.grouping)
        self.guesses = clusterings.guess_resolutions(adata, self.names)
        self.tool = clusterings.identify_tool(adata, self.names)
        algorithm = request.algorithm if isinstance(request.algorithm, str) else self.tool.algorithm
        use_weights = self.tool.use_weights if request.use_weights is None else request.use_weights
        trial = replace(protocol, algorithm=algorithm, flavor="native", use_weights=use_weights)
        # One start is sufficient to identify the protocol.
        self.trial = Request().set_iterations(trial, is_seurat=False)

    def find_fit(self, protocol: Protocol, *, may_search: bool) -> fitting.Fit | None:
        request = self.request
        cells = sources.get_restriction_mask(self.adata, protocol)
        candidates = Candidates(self.adata, request, protocol, self.grouping.codes, cells, self.workers)
        stored = candidates.list_stored()

        def fit_tiers(*tiers: Callable[[], list[fitting.Candidate]]) -> fitting.Fit | None:
            return fitting.find_fit(
                tiers,
                self.guesses or protocol.resolution[:1],
                self.workers,
                may_search=may_search,
                may_be_cpm=request.objective_function != "modularity" and protocol.algorithm == "leiden",
                was_edited=not clusterings.is_numbered(self.grouping),
            )

        if request.neighbors_key is not None or request.graph == "induced" or (stored and not may_search):
            return fit_tiers(lambda: stored)
        fit = fit_tiers(
            lambda: stored, lambda: candidates.build_graphs(is_seurat=self.tool is clusterings.SEURAT)
        )
        if fit is None or request.like is not None:
            return fit
        # Without an explicit `like`, reject a poor fit and a fit on a graph that was since replaced.
        is_built = bool(stored) and not fit.candidate.protocol.neighbors_key
        self.needs_like = is_built and fit.reproduces
        is_poor = not (fit.reproduces or fit.candidate.is_optimum)
        if not (is_built or (self.guesses and is_poor)):
            return fit
        candidate = fitting.select_plausible(stored)[0] if stored else fit.candidate
        return fitting.measure_fit(candidate, (self.guesses or [1.0])[0], self.workers, is_guess=True)

    def run(self) -> tuple[Protocol, fitting.Fit | None]:
        """Select between all cells and a sub-clustering, and return that protocol and its fit."""
        may_search = not self.is_fixed
        if self.trial.restrict_to:
            return self.trial, self.find_fit(self.trial, may_search=may_search)
        labels, is_certain = clusterings.detect_subclusters(self.adata, self.grouping)
        restricted = replace(self.trial, restrict_to=self.grouping.name, restrict_categories=labels)
        if is_certain:
            return restricted, self.find_fit(restricted, may_search=may_search)
        full_fit = self.find_fit(self.trial, may_search=may_search)
        sub_fit = (
            self.find_fit(restricted, may_search=False) if full_fit and labels and self.guesses else None
        )
        if full_fit and sub_fit:
            baseline = min(full_fit.agreement, self._measure_subset_agreement(full_fit, restricted))
            if sub_fit.agreement > baseline + fitting.AGREEMENT_TOLERANCE:
                return restricted, sub_fit
        return self.trial, full_fit

    def _measure_subset_agreement(self, fit: fitting.Fit, restricted: Protocol) -> float:
        is_selected = np.asarray(sources.get_restriction_mask(self.adata, restricted))
        codes = np.where(is_selected, self.grouping.codes, -1)
        (seeds,) = fit.candidate.run_trials([fit.resolution], fitting.N_SEEDS, self.workers)
        return float(np.mean([label_overlap.Overlaps(codes, labels).agreement for labels in seeds]))


def _select_resolution(fit: fitting.Fit | None, guesses: list[float], initial: Protocol) -> float:
    if fit is None or initial.flavor == "custom":  # trials do not apply to a custom function
        return (guesses or [1.0])[0]
    fitted = fit.candidate.protocol
    if fitted.objective_function == "CPM" and initial.flavor == "leidenalg" and not fitted.directed:
        return fit.resolution / 2
    return fit.resolution


def _apply_options(result: Protocol, initial: Protocol, resolution: float, *, is_swept: bool) -> Protocol:
    """Return `result` with the flavor and resolution of `initial` restored."""
    result = replace(
        result,
        flavor=initial.flavor,
        directed=result.directed or initial.flavor == "leidenalg",
        resolution=initial.resolution or [resolution],
    )
    if is_swept or result.resolution != [resolution]:  # an explicit resolution is not on the CPM scale
        result = replace(result, objective_function=initial.objective_function)
    if initial.flavor == "custom":
        return replace(
            result,
            algorithm=initial.algorithm,
            use_weights=initial.use_weights,
            objective_function="modularity",
        )
    return replace(result, algorithm="leiden") if initial.flavor == "leidenalg" else result


def infer_protocol(
    adata: AnnData, request: Request, initial: Protocol, workers: Workers, *, is_swept: bool
) -> Inference:
    """`is_swept`: the caller supplies the resolutions."""
    has_resolution = is_swept or bool(initial.resolution)
    like = request.like
    if like is None and not (
        like := _find_default_like(adata, request, initial, strict=not has_resolution, is_swept=is_swept)
    ):
        protocol = replace(initial, resolution=initial.resolution or [1.0])
        return Inference(request.set_iterations(protocol, is_seurat=False), {})
    is_fixed = has_resolution or initial.flavor == "custom"
    search = _ProtocolSearch(adata, request, replace(initial, like=like), workers, is_fixed=is_fixed)
    # A single group, as after subsetting to a cluster, cannot identify a protocol.
    result, fit = search.run() if len(search.grouping) > 1 else (search.trial, None)
    resolution = _select_resolution(fit, search.guesses, initial)
    result = _apply_options(fit.candidate.protocol if fit else result, initial, resolution, is_swept=is_swept)
    result = request.set_iterations(result, is_seurat=search.tool is clusterings.SEURAT)
    if fit is None:
        return Inference(result, {})
    has_other_graph = bool(result.neighbors_key and request.graph_options)
    is_overridden = (
        is_swept or initial.flavor == "custom" or result.resolution != [resolution] or has_other_graph
    )
    origin = "record" if fit.is_guess else "search"
    return Inference(
        result,
        {
            "origin": "options" if is_overridden else origin,
            "is_deliberate": is_overridden or is_fixed or request.neighbors_key is not None,
            "is_named": request.like is not None,
            "needs_like": search.needs_like,
            "reproduces": bool(fit.reproduces),
            "is_optimum": bool(fit.candidate.misfit.is_optimum(fit.resolution)),
            "agreement": fit.between_seeds - fit.shortfall,
            "between_seeds": fit.between_seeds,
            "allows_merges": bool(fit.allows_merges),
        },
    )
