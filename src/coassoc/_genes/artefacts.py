"""Groups that have no identity of their own: damaged cells, and doublets.

If a share s of a group's cells express a gene, its *rate* is -log(1 - s). Rates fall in proportion to depth,
and add up in a doublet, whatever the normalisation. So the rates of an artefact are a weighted sum of those
of other groups, and those of a real type are not.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._stability.separation import MIN_CELLS
from .covariates import MIN_TECHNICAL_AUC
from .markers import compute_cohens_d
from .moments import Moments

MIN_SHARE = 0.1  # a gene is informative from here, and a group's own if it exceeds the fit by as much
THINNING_TOLERANCE = 1.25  # genes that are expressed in bursts fall less than the depth does
SATURATED_SHARE = 0.95  # above it, a rate is only a lower bound
MIN_OWN_GENES = 3
MIN_OWN_EFFECT = 1  # Cohen's d over every group that explains it
MIN_TYPE_EFFECT = 1.5  # Cohen's d between the two parents of doublets
MAX_REFERENCES = 100  # the largest groups
QUALITY_FOLD = 2  # between the medians of damaged cells and of their source
MIN_MITOCHONDRIAL_SHARE = 0.1
MIN_DOUBLET_DEPTH = 1.3  # times that of the parents
MIN_PARENT_WEIGHT = 0.25


class Artefact(NamedTuple):
    group: int
    cause: str  # "damaged", "doublets" or "sample"
    first: int  # the group that it derives from, or is a copy of
    second: int = -1  # the other parent of doublets
    covariate: str = ""
    level: float = np.nan  # the weight of the second parent


class DetectionRates:
    def __init__(self, moments: Moments, n_cells: np.ndarray, gene_mask: np.ndarray) -> None:
        """`moments` were measured on `n_cells` of each group. Only the genes of `gene_mask` count."""
        is_large = n_cells >= MIN_CELLS
        is_measured = np.isfinite(moments.share).all(axis=0)
        is_informative = gene_mask & is_measured & (moments.share[is_large] >= MIN_SHARE).any(axis=0)
        self.moments = Moments(*(values[:, is_informative] for values in moments))
        self.n_cells = n_cells
        self.share = self.moments.share * (n_cells / (n_cells + 1))[:, None]  # keeps the rates finite
        self.rates = -np.log1p(-self.share)
        self.groups = np.flatnonzero(is_large & is_informative.any())

    def estimate_depth(self) -> np.ndarray:
        """Of each group, up to a factor, for data without a count of molecules."""
        return np.asarray(self.rates[:, self.share.mean(axis=0) < 0.5].sum(axis=1))

    def _compute_effect(self, group: int, other: int) -> np.ndarray:
        return compute_cohens_d(self.moments.select_groups(group), self.moments.select_groups(other))

    def explain_group(self, group: int, is_reference: np.ndarray, tolerance: float = 1) -> np.ndarray | None:
        """Each group's part of the fitted weights, from 0 to 1; None if `group` has genes of its own."""
        references = self.groups[is_reference[self.groups]]
        references = references[np.argsort(-self.n_cells[references], kind="stable")[:MAX_REFERENCES]]
        if not len(references):
            return None
        share = self.share[group]
        # A rare gene, and one that nearly every cell expresses, say little about the weights.
        precision = np.sqrt((1 - share) / (share + MIN_SHARE / 2))
        design = self.rates[references] * precision
        fitted = _solve_nonnegative(design @ design.T, design @ (self.rates[group] * precision))
        limit = -np.expm1(-tolerance * fitted @ self.rates[references])
        middle = (share + limit) / 2
        noise = 3 / np.sqrt(self.n_cells[group])
        is_own = share > limit + MIN_SHARE + noise * np.sqrt(middle * (1 - middle))
        is_own &= ~(self.moments.share[references[fitted > 0]] > SATURATED_SHARE).any(axis=0)
        if is_own.sum() >= MIN_OWN_GENES or not fitted.any():
            return None
        # In deep data a marker is detected everywhere, and only its level shows it.
        effects = [self._compute_effect(group, other) for other in references[fitted > 0]]
        is_own |= np.min(effects, axis=0) > MIN_OWN_EFFECT + noise
        return (
            None
            if is_own.sum() >= MIN_OWN_GENES
            else np.bincount(references, fitted / fitted.sum(), len(self.n_cells))
        )

    def are_different_types(self, first: int, second: int) -> bool:
        effect = self._compute_effect(first, second)
        return bool(min(np.sum(sign * effect >= MIN_TYPE_EFFECT) for sign in (1, -1)) >= MIN_OWN_GENES)


def _solve_nonnegative(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Non-negative least squares from the normal equations, so that its time does not grow with the genes."""
    factor = np.linalg.cholesky(gram + (1e-9 * np.trace(gram) + 1e-12) * np.eye(len(gram)))
    return np.asarray(nnls(factor.T, np.linalg.solve(factor, products))[0])


def find_damaged(rates: DetectionRates, quality: np.ndarray, covariate: str) -> list[Artefact]:
    """The groups that those of much higher `quality` explain. NaN exempts a group."""
    artefacts = []
    for group in rates.groups.tolist():
        weights = rates.explain_group(group, quality > QUALITY_FOLD * quality[group], THINNING_TOLERANCE)
        if weights is not None:
            artefacts.append(Artefact(group, "damaged", int(weights.argmax()), covariate=covariate))
    return artefacts


def convert_mitochondrial_share(share: np.ndarray) -> np.ndarray:
    """A quality for `find_damaged`. All low shares count as equally good."""
    return np.asarray(1 / np.maximum(share, MIN_MITOCHONDRIAL_SHARE / QUALITY_FOLD))


def find_doublets(rates: DetectionRates, depth: np.ndarray, batch_auc: np.ndarray) -> list[Artefact]:
    """The groups that two much shallower, different types of their own batches explain."""
    artefacts = []
    for group in rates.groups.tolist():
        weights = rates.explain_group(group, (depth < depth[group]) & (batch_auc[group] < MIN_TECHNICAL_AUC))
        if weights is None or depth[group] < MIN_DOUBLET_DEPTH * weights @ np.nan_to_num(depth):
            continue
        first = int(weights.argmax())
        others = [
            other for other in np.flatnonzero(weights).tolist() if rates.are_different_types(first, other)
        ]
        if (level := weights[others].sum()) >= MIN_PARENT_WEIGHT:
            artefacts.append(
                Artefact(group, "doublets", first, others[weights[others].argmax()], level=level)
            )
    return artefacts
