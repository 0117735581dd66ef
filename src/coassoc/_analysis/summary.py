"""The findings of an analysis, as plain values and sentences."""

from collections.abc import Iterator
from typing import Any

from .._base import prose
from .._matrix.cell_scores import WEAK_MARGIN
from .._stability.verdicts import VERDICTS
from . import ladders
from .advice import describe_artefact
from .analysis import MAX_NAMES, Analysis
from .methods import describe_validation_input

VERDICT_MEANINGS = {
    "distinct": "recovered by the runs, with a gap in density to each neighbour",
    "continuous": "recovered, but running into a neighbour without a gap",
    "undetermined": "with a gap too close to call, or without the cells, runs or embedding to judge",
    "subdivided": "cut by the runs into pieces that stay inside",
    "unstable": "not recovered",
}


def _list_groups(names: list[str]) -> str:
    return ("group " if len(names) == 1 else "groups ") + prose.join_quoted(names, MAX_NAMES)


def _write_conclusion(summary: dict[str, Any]) -> Iterator[str]:
    perturbed = f" (perturbed: {summary['perturb']})" if summary["perturb"] else ""
    runs = f"{summary['n_runs']} runs{perturbed}"
    if summary["own_scales"]:
        runs += ", each at a ladder of resolutions,"
    in_parts = (
        f" ({n_parted} of them in parts)" if (n_parted := len(summary["verdicts"]["subdivided"])) else ""
    )
    yield (
        f"{runs} recover {summary['n_recovered']} of the {summary['n_groups']} groups of "
        f'"{summary["groupby"]}"{in_parts}, which hold {summary["share_recovered"]:.0%} of '
        f"the {summary['n_cells']:,} cells."
    )
    if summary["forced"]:
        yield f"The partition looks forced: {summary['forced']}."
    if summary["merges"]:
        yield f"Recommended merges: {prose.join_quoted(summary['merges'], MAX_NAMES)}."
    for verdict, names in summary["verdicts"].items():
        if names:
            yield f"{verdict.capitalize()} ({VERDICT_MEANINGS[verdict]}): {_list_groups(names)}."
    yield (
        f"Weak cells (their own group leads another by less than {WEAK_MARGIN:g}): "
        f"{summary['n_weak_cells']:,}."
    )
    if summary["single_batch"]:
        yield (
            f'Mostly from a single batch of "{summary["batch_key"]}": '
            f"{_list_groups(summary['single_batch'])}."
        )
    if others := [name for name in summary["few_batches"] if name not in summary["single_batch"]]:
        yield f'From far fewer batches of "{summary["batch_key"]}" than expected: {_list_groups(others)}.'
    phrases = summary["replication"]
    for phrase in dict.fromkeys(phrases.values()):
        yield (
            f"With each sample clustered alone, {phrase}: "
            f"{_list_groups([name for name in phrases if phrases[name] == phrase])}."
        )
    if summary["artefacts"]:
        flags = [f'"{name}" looks like {cause}' for name, cause in summary["artefacts"].items()]
        yield f"Flagged: {prose.join_truncated(flags, MAX_NAMES, '; ')}."
    if validation := summary["validation"]:
        yield (
            f"Held-out genes validate {validation['n_validated']} of the {validation['n_boundaries']} "
            f"boundaries, using {validation['input']}."
        )
        for kind, text in (("not_validated", "Not validated"), ("untested", "Untested")):
            if pairs := [f'"{first}" | "{second}"' for first, second in validation[kind]]:
                yield f"{text}: {prose.join_truncated(pairs, MAX_NAMES)}."
    if summary["n_cells_in_no_run"]:
        yield f"{summary['n_cells_in_no_run']:,} cells are in no run."
    if summary["perturb"] not in ("", "seed") and 2 * summary["n_distinct_draws"] <= summary["n_runs"]:
        yield f"The runs rest on only {summary['n_distinct_draws']} distinct draws."
    yield from summary["cautions"]


def _list_merges(analysis: Analysis) -> dict[str, list[str]]:
    """The parts of each recommended union."""
    merged_names = analysis.merges.merged_names
    return {
        name: parts.index.astype(str).tolist()
        for name, parts in merged_names.groupby(merged_names, sort=False)
    }


def _summarize_validation(analysis: Analysis) -> dict[str, Any]:
    if not analysis.validation:
        return {}
    table = analysis.boundaries
    pairs = table[["first", "second"]].astype(str).to_numpy()
    is_tested = table["n_splits"] > 0
    return {
        "input": describe_validation_input(analysis.validation.entry),
        "n_boundaries": len(table),
        "n_validated": int(table["is_validated"].sum()),
        "not_validated": pairs[is_tested & ~table["is_validated"]].tolist(),
        "untested": pairs[~is_tested].tolist(),
    }


def summarize_analysis(analysis: Analysis) -> dict[str, Any]:
    stored, evidence, n_cells = analysis.stored, analysis.evidence, analysis.adata.n_obs
    analysis.check_protocol()
    n_weak_cells = int(analysis.cells["weak"].sum())  # first, since this pass gives the mean C too
    stability = analysis.stability
    table = stability.groups
    names = analysis.grouping.names.astype(str)
    is_recovered = stability.is_recovered | (table["verdict"] == "subdivided").to_numpy()
    runs, protocol = stored.runs, stored.protocol
    if analysis.uses_own_scales and analysis.ladder and protocol and not stored.is_tree:
        runs, protocol = analysis.ladder.microclusters, ladders.derive_protocol(protocol)
    summary = {
        "key": stored.key,
        "groupby": analysis.grouping.name,
        "n_cells": n_cells,
        "n_groups": len(names),
        "n_recovered": int(is_recovered.sum()),
        "n_runs": runs.n_runs,
        "is_tree": stored.is_tree,
        "own_scales": analysis.uses_own_scales,
        "n_distinct_draws": stored.count_distinct_draws() if runs is stored.runs else runs.n_runs,
        "perturb": protocol.perturbed if protocol else "",
        "verdicts": {verdict: names[table["verdict"] == verdict].tolist() for verdict in VERDICTS},
        "share_recovered": stability.count_cells(is_recovered) / n_cells,
        "share_distinct": stability.count_cells(stability.is_distinct) / n_cells,
        "forced": stability.explain_forced(),
        "n_weak_cells": n_weak_cells,
        "n_cells_in_no_run": int((~stored.runs.observed).sum()),
        "batch_key": analysis.options.batch_key,
        "few_batches": names[table["few_batches"]].tolist() if "few_batches" in table else [],
        "single_batch": names[table["single_batch"]].tolist() if "single_batch" in table else [],
        "technical": evidence.technical[["first", "second", "covariate"]].astype(str).to_numpy().tolist(),
        "artefacts": {str(row.group): describe_artefact(row) for row in evidence.artefacts.itertuples()},
        "replication": analysis.replication_phrases,
        "gene_matrix": evidence.features.description if evidence.features else "",
        "validation": _summarize_validation(analysis),
        "resolution_conflict": analysis.mismatch.reason if analysis.mismatch else "",
        "merges": _list_merges(analysis),
        "min_support": analysis.options.min_support,
        "replaced_embedding": stored.replaced_embedding,
        "cautions": analysis.cautions,
    }
    return summary | {"conclusion": list(_write_conclusion(summary))}
