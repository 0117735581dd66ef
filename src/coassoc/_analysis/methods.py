"""The methods paragraph, from the records and options of an analysis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import pandas as pd

from .._base import prose
from .._genes import held_out
from .._runs.protocol import Protocol
from .._stability.verdicts import LOWER_BOUND_SHARE
from .._storage.lineage import Relation, compare_partitions
from .._tree import selection
from .._tree.ladder import CHANCE_JACCARD
from .._tree.merging import MAX_VALLEY
from . import annotations, ladders, recommendation
from .analysis import Analysis
from .levels import Level

_WEIGHTS = (
    f"averaged over resolutions with Gaussian weights (centre {selection.CENTRAL_RESOLUTION:g}, "
    f"deviation {selection.DEVIATION:g} doublings)"
)

_FLAVORS = {"native": "coassoc's implementation", "igraph": "igraph", "leidenalg": "leidenalg"}


def _format_values(values: Sequence[float]) -> str:
    return ", ".join(f"{value:g}" for value in values) + (" in turn" if len(values) > 1 else "")


def _describe_draws(protocol: Protocol) -> Iterator[str]:
    if "cells" in protocol.perturb:
        what = f'the units of "{protocol.unit}"' if protocol.unit else "the cells"
        within = f' within each group of "{protocol.stratify}"' if protocol.stratify else ""
        sampling_blocks = ""
        if protocol.n_lots:
            sampling_blocks = f" (dealt at random into {protocol.n_lots} lots, which runs take whole)"
        yield f"{protocol.cell_fraction:.0%} of {what}{within}{sampling_blocks}"
    if "features" in protocol.perturb:
        what = f"{len(protocol.genes):,} selected features" if protocol.genes else "features"
        yield f"{protocol.feature_fraction:.0%} of the {what}"
    if "dimensions" in protocol.perturb:
        yield f"{protocol.feature_fraction:.0%} of the embedding's dimensions"


def _describe_runs(protocol: Protocol) -> Iterator[str]:
    algorithm = f"the function {protocol.algorithm}"
    if protocol.flavor != "custom":
        rounds = {1: "1 iteration", -1: "until stable"}.get(
            protocol.n_iterations, f"{protocol.n_iterations} iterations"
        )
        details = _FLAVORS[protocol.flavor] + (f", {rounds}" if protocol.algorithm == "leiden" else "")
        if protocol.algorithm == "louvain" and protocol.n_iterations != 1:
            details += f", {'up to ' if protocol.n_iterations > 0 else ''}{rounds}"
        details += f", best of {protocol.n_starts} random starts" if protocol.n_starts > 1 else ""
        details += ", CPM objective" if protocol.objective_function == "CPM" else ""
        details += "" if protocol.use_weights else ", edges unweighted"
        algorithm = f"the {protocol.algorithm.capitalize()} algorithm ({details})"
    drawn = " and ".join(_describe_draws(protocol))
    data = f"{drawn}, drawn without replacement" if drawn else "all the data"
    resolutions = f"resolution {_format_values(protocol.resolution)}"
    if protocol.is_ladder:
        lowest, *_, highest = protocol.resolution
        resolutions = f"{len(protocol.resolution)} resolutions from {lowest:g} to {highest:g}"
    yield (
        f"Each run took {data}, and applied {algorithm} at {resolutions}, "
        f"with its own random seed (derived from {protocol.rng})."
    )
    if protocol.graph == "rebuild":
        space = f'"{protocol.use_rep}"'
        if protocol.uses_expression:
            space = f"{protocol.n_pcs} principal components refitted in each run"
        elif protocol.n_pcs:
            space = f"the first {protocol.n_pcs} dimensions of {space}"
        yield (
            f"The neighbour graph (k = {_format_values(protocol.n_neighbors)}, {protocol.metric} distance, "
            f"{protocol.method} weights) was built for each run from {space}."
        )
    else:
        use = "used as it is" if protocol.graph == "stored" else "cut down to the sampled cells"
        yield f"The stored neighbour graph was {use}."
    if protocol.restrict_to:
        names = ", ".join(protocol.restrict_categories)
        yield f'Only the groups {names} of "{protocol.restrict_to}" were clustered.'


def _describe_rule(rule: dict[str, Any]) -> Iterator[str]:
    if rule["method"] == "binder":
        yield (
            "The consensus partition was found by a local search "
            "for the least Binder loss over the defined pairs."
        )
        if rule["refine_splinters"]:
            yield (
                "Small groups that the runs did not reproduce were dissolved into the clusters of "
                "their cells' highest mean co-association."
            )
    elif rule["method"] == "threshold":
        yield (
            "The consensus partition is the connected components "
            f"of the pairs with co-association >= {rule['threshold']:g}."
        )
    elif rule["method"] == "best_run":
        yield (
            "The consensus partition is the run that disagreed least with the others per shared pair; "
            "cells that it lacked joined the cluster of their highest mean co-association."
        )
    else:
        cut = f"height {rule['height']:g}" if "height" in rule else f"{rule['n_clusters']} clusters at most"
        yield (
            f"The consensus partition is {rule['linkage']} linkage on one minus co-association, cut at {cut}."
        )
        if "fill_undefined" in rule:
            yield f"Any undefined pair was given a co-association of {rule['fill_undefined']:g}."
        if not rule["exact"]:
            yield (
                f"Linkage started from {rule['n_atoms']:,} groups of near-identical cells (adjusted Rand "
                f"index {rule['ari_with_exact']:.2f} with exact linkage on a sample)."
            )


def describe_fit(protocol: Protocol, fit: Mapping[str, Any]) -> str:
    graph = f'the graph "{protocol.neighbors_key}"'
    if not protocol.neighbors_key:
        columns = f"the first {protocol.n_pcs} dimensions of " if protocol.n_pcs else ""
        graph = (
            f'the {protocol.method} graph (k = {protocol.n_neighbors[0]}) of {columns}"{protocol.use_rep}"'
        )
    details = [f"at resolution {protocol.resolution[0]:g}"]
    if protocol.objective_function == "CPM":
        details.append("of the CPM objective")
    details.append(f"on {graph}" if protocol.use_weights else f"on {graph} without weights")
    settings = f"{protocol.algorithm.capitalize()} {' '.join(details)}"
    merged = ", allowing for merged clusters," if fit["allows_merges"] else ""
    figures = (
        f"agreed with it{merged} at a Jaccard index of {fit['agreement']:.2f}, "
        f"against {fit['between_seeds']:.2f} between two seeds"
    )
    if not fit["reproduces"]:
        return (
            f'No protocol that was tried reproduces "{protocol.like}". The one in use, {settings}, {figures}.'
        )
    origin = (
        "inferred by a search" if fit["origin"] == "search" else "taken from its record or name, and checked"
    )
    return f'The protocol of "{protocol.like}" was {origin}: {settings} {figures}.'


def _describe_score(runs: str) -> str:
    return (
        f"A group's score is its mean best-match Jaccard index {runs}, rescaled from "
        f"{selection.SCORE_CHANCE:g}-1 to 0-1."
    )


def _describe_selection(*, has_gap_test: bool) -> str:
    valley = f", except across a fall in density of more than {MAX_VALLEY:.0%} (lower bound)"
    return (
        "were joined by average linkage on co-association, and merged where that raised the sum of scores "
        f"less {selection.GROUP_COST:g} for each group{valley if has_gap_test else ''}"
    )


def _describe_tree(analysis: Analysis) -> Iterator[str]:
    entry = analysis.stored.record["tree"]
    yield (
        "Each resolution joined small clusters of a higher one. Candidate groups came from average linkage "
        "on the co-association pooled over all resolutions. A group's persistence is its best-match Jaccard "
        f"index, rescaled from {CHANCE_JACCARD:g}-1 to 0-1 and integrated over log2 of the resolution."
    )
    cut = f"The default cut ({len(entry['cut'])} groups) took the groups of greatest total"
    vote = "each cell then joined the group that it was clustered with most"
    if "rule" in entry:
        yield _describe_score(_WEIGHTS)
        yield f"{cut} score, less {selection.CANDIDATE_COST:g} for each; {vote}."
        yield f"Those groups {_describe_selection(has_gap_test=entry['has_gap_test'])}."
    else:  # a tree of format 2
        yield (
            f"{cut} persistence, weighted by the fourth root of their size, and set persistent rare groups "
            f"apart; {vote}."
        )


def _describe_merges(analysis: Analysis) -> Iterator[str]:
    """Those that made the labelling, and those that started from it."""
    stored, grouping = analysis.stored, analysis.grouping
    sources = {origin.name for origin in analysis.history if origin.kind == "merge"}
    for name in stored.list_results("merges"):
        entry = stored.get_result("merges", name)
        merged_codes = pd.factorize(stored.checksums.get_entries(name))[0]
        is_source = compare_partitions(merged_codes, grouping.codes) and entry["groupby"] in {
            grouping.name,
            *(origin.name for origin in analysis.history if origin.relation is Relation.SAME),
        }
        if not (name in sources or (is_source and name in stored.adata.obs.columns)):
            continue
        if "rule" in entry:
            yield from _describe_merge_by_score(f'"{name}"', entry)
        else:
            yield from _describe_merge_of_format_2(name, entry)


def _describe_merge_by_score(result: str, entry: Mapping[str, Any]) -> Iterator[str]:
    runs = {"ladder": f"in {ladders.N_SUBSAMPLES} further subsamples, {_WEIGHTS}", "tree": _WEIGHTS}
    yield _describe_score(
        runs.get(
            entry["rule"], f"in the first {entry['n_runs']} runs" if "n_runs" in entry else "in the runs"
        )
    )
    rule = _describe_selection(has_gap_test=entry["has_gap_test"])
    yield f'To obtain {result}, the clusters of "{entry["groupby"]}" {rule}.'
    if entry["rule"] != "tree":
        yield (
            f"Two clusters that both reached a mean Jaccard index of {entry['min_jaccard']:g}, whole or "
            "in parts, stayed apart."
        )
    if entry.get("keeps_rare_types"):
        yield "So did two whose best matches in the runs differed more than threefold in size."
    pairs = zip(entry["table"]["group"], entry["table"]["partner"], strict=True)
    merges = "; ".join(f"{group} was merged with {partner}" for group, partner in pairs)
    yield f"Cluster {merges}." if merges else "No cluster was merged."


def _describe_merge_of_format_2(name: str, entry: Mapping[str, Any]) -> Iterator[str]:
    table = entry["table"]
    pairs = zip(table["group"], table["partner"], strict=True)
    merges = "; ".join(f"{group} with {partner}" for group, partner in pairs) or "there was none"
    n_runs = f" in the first {entry['n_runs']} runs" if "n_runs" in entry else ""
    exception = "unless it was recovered"
    if table["separation"].notna().any():
        exception = (
            "unless a gap in density parted them or, for a recovered cluster, the runs kept them apart"
        )
    yield (
        f'To obtain "{name}", each cluster of "{entry["groupby"]}" with a mean Jaccard index under '
        f"{entry['min_jaccard']:g}{n_runs} was merged with the neighbour that it was clustered with most, "
        f"{exception} ({merges})."
    )


def _describe_criteria(analysis: Analysis) -> Iterator[str]:
    options = analysis.options
    if analysis.uses_own_scales:
        ladder = f", in {ladders.N_SUBSAMPLES} further subsamples at a ladder of resolutions"
        yield (
            "Each group was judged at the resolution that recovered it "
            f"best{'' if analysis.stored.is_tree else ladder}."
        )
    yield (
        f"A cluster counted as recovered at a mean best-match Jaccard index of {options.min_jaccard:g} or "
        "more, unless most runs split it or most merged it."
    )
    if not analysis.embedding:
        yield "There was no embedding, so gaps in density were not tested."
        return
    minimum = options.min_separation
    yield (
        "The density of cells between neighbouring clusters was estimated along a leave-one-out linear "
        f'discriminant in "{analysis.embedding.use_rep}", and its fall was taken relative to the '
        "sparser cluster, unless that was an unstable or doublet-like neighbour."
    )
    yield (
        f"A recovered cluster was called distinct if the density fell by at least {minimum:.0%} towards "
        f"every neighbour (lower {100 * (1 - options.max_p_value):g}% confidence bound at least "
        f"{LOWER_BOUND_SHARE * minimum:.0%}), and continuous if the upper bound was below {minimum:.0%} for "
        "any neighbour."
    )


def describe_validation_input(entry: Mapping[str, Any]) -> str:
    if entry["is_refitted"]:
        return f"the {entry['n_features']:,} features of the original PCA"
    centring = (
        f', centred within each batch of "{entry["batch_key"]}"'
        if entry["batch_key"]
        else ", without batch correction"
    )
    return f"a new PCA of the {entry['n_features']:,} most variable genes ({entry['matrix']}){centring}"


def _describe_validation(analysis: Analysis) -> Iterator[str]:
    entry, boundaries = analysis.validation.entry, analysis.boundaries
    yield (
        f"Boundaries between neighbouring clusters were tested on held-out genes, using {entry['n_cells']:,} "
        f"cells and {describe_validation_input(entry)}."
    )
    yield (
        f"In each of {entry['n_splits']} splits, the cells were clustered on a random half of the genes "
        f"({entry['n_pcs']} principal components, Leiden at resolution {entry['resolution']:g}), and each "
        "new cluster was assigned to the cluster that held most of it."
    )
    yield (
        "On the other half, after regressing out depth, the difference between the means of the two sides "
        "was learned on half of the cells and its AUC measured on the rest."
    )
    yield (
        f"A boundary was validated if the {held_out.CONFIDENCE:.0%} confidence interval of the AUC lay above "
        f"{held_out.MIN_AUC:g}, which held for {boundaries['is_validated'].sum()} of {len(boundaries)} "
        f"boundaries ({(boundaries['n_splits'] == 0).sum()} were not tested)."
    )


def _describe_history(analysis: Analysis) -> Iterator[str]:
    stored, options = analysis.stored, analysis.options
    for origin in analysis.history[:1]:
        # A merge of a consensus partition has that partition in its history too.
        partitions = [other for other in analysis.history if other.kind == "partition"]
        source = stored.get_result("merges", origin.name).get("groupby", origin.name)
        for partition in [other for other in partitions if other.name == source]:
            if rule := stored.get_result("partitions", partition.name).get("rule"):
                yield from _describe_rule(rule)
                if rule["min_support"] != options.min_support:
                    yield (
                        f"For the partition, a pair had to share at least {rule['min_support']} of the runs."
                    )
    if stored.is_tree:
        yield from _describe_tree(analysis)
    if analysis.grouping.name:
        yield from _describe_criteria(analysis)
        yield from _describe_merges(analysis)
        yield from _describe_validation(analysis) if analysis.validation else ()
    for origin in analysis.history[:1]:
        if origin.relation is Relation.UNION and origin.name not in ("", analysis.grouping.name):
            yield f'The groups of "{analysis.grouping.name}" are unions of those of "{origin.name}".'


def describe_further_tree(analysis: Analysis) -> str:
    """A paragraph to follow the methods of another ensemble."""
    stored = analysis.stored
    assert stored.protocol is not None
    opening = f"A consensus tree was built from {stored.runs.n_runs} further runs."
    return " ".join([opening, *_describe_runs(stored.protocol), *_describe_tree(analysis)])


def describe_recommendation(analysis: Analysis) -> str:
    """The recommended merges, unless the methods have them since they were made."""
    if not analysis.allows_merges or any(_describe_merges(analysis)):
        return ""
    return " ".join(
        _describe_merge_by_score("the recommended groups", recommendation.build_merge_entry(analysis))
    )


def _describe_level(level: Level) -> Iterator[str]:
    stored, entry = level.stored, level.stored.record["level"]
    names = prose.join_quoted(entry["groups"], len(entry["groups"]))
    centring = f', centred within each batch of "{entry["batch_key"]}"' if entry["batch_key"] else ""
    space = f'the embedding "{entry["source"]}"'
    if entry["n_genes"]:
        space = f"a new PCA of their {entry['n_genes']:,} most variable genes ({entry['source']})"
    yield (
        f'The {entry["n_cells"]:,} cells of {names} in "{entry["groupby"]}" were then sub-clustered on '
        f"{space}{centring}, by the default cut of a consensus tree of {stored.runs.n_runs} runs."
    )
    assert stored.protocol is not None
    yield from _describe_runs(replace(stored.protocol, restrict_to=""))
    if entry["depth"] == 1 and not level.outer.stored.is_tree:  # the rule is the same for all trees
        yield from _describe_tree(level.inner)
    yield "The resulting groups were judged by that tree, each at the resolution that recovered it best."


def write_methods(analysis: Analysis) -> str:
    if level := analysis.level:
        _ = analysis.options  # passes those of this labelling on to the outer one
        sentences = [write_methods(level.outer), *_describe_level(level), *_describe_merges(analysis)]
        sentences += (
            _describe_validation(analysis) if analysis.validation and not level.outer.validation else ()
        )
        return " ".join(dict.fromkeys([*sentences, *annotations.describe_decisions(analysis)]))
    stored, protocol, options = analysis.stored, analysis.stored.protocol, analysis.options
    n_present = analysis.adata.n_obs
    n_cells = stored.record.get("n_cells", n_present)
    runs_version = stored.record.get("version", version("coassoc"))
    sentences = [
        f"Clustering stability was assessed with coassoc {runs_version} "
        f"from {stored.runs.n_runs} clusterings of {n_cells:,} cells."
    ]
    if runs_version != version("coassoc"):
        sentences.append(f"The statistics of these runs were computed with version {version('coassoc')}.")
    sentences += _describe_runs(protocol) if protocol else ["The protocol of these runs is not on record."]
    if protocol and (fit := stored.record.get("fit")) and fit["origin"] != "options":
        sentences.append(describe_fit(protocol, fit))
    if stored.replaced_embedding:
        sentences.append(
            f'The runs read an earlier "{stored.replaced_embedding}", which has been replaced since.'
        )
    if analysis.mismatch:
        sentences.append(f"{analysis.mismatch.reason[0].upper()}{analysis.mismatch.reason[1:]}.")
    if n_cells != n_present:
        sentences.append(f"Results are given for {n_present:,} of those cells.")
    if protocol and protocol.unit:
        sentences.append(f"The runs cover {stored.count_distinct_draws()} distinct draws.")
    shared = "no run" if options.min_support == 1 else f"fewer than {options.min_support} runs"
    sentences.append(
        "The co-association of two cells is the share of the runs holding both that put them in one cluster; "
        f"pairs that shared {shared} were left undefined. "
        "It describes agreement under this protocol, not biological identity."
    )
    return " ".join([*sentences, *_describe_history(analysis), *annotations.describe_decisions(analysis)])
