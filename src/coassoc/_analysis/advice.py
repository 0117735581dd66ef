"""The one next step of each group, which follows from the merges, the flags and the verdict."""

from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from .._stability.verdicts import classify_gaps

if TYPE_CHECKING:
    from .analysis import Analysis


class Advice(NamedTuple):
    text: str
    versus: Any = None  # the name of the group to compare it with


def describe_artefact(artefact: Any) -> str:
    """A noun phrase for a row of `Evidence.artefacts`."""
    if artefact.cause == "damaged":
        return f'damaged cells of "{artefact.first}" (see "{artefact.covariate}")'
    if artefact.cause == "doublets":
        return f'doublets of "{artefact.first}" and "{artefact.second}"'
    return f'the same type as "{artefact.first}" in another sample (see "{artefact.covariate}")'


def _advise_on_artefact(artefact: Any) -> Advice:
    action = "treat it as" if artefact.cause == "sample" else "check it for removal: it looks like"
    return Advice(f"{action} {describe_artefact(artefact)}", artefact.first)


def _advise_on_merge(merged_name: str, validated_partner: Any, artefact: Any) -> Advice:
    text = f'merge it into "{merged_name}"'
    if artefact:
        return Advice(f"{text}, though it looks like {describe_artefact(artefact)}", artefact.first)
    if validated_partner is not None:
        return Advice(
            f'{text}, or keep it as a subtype: held-out genes tell it from "{validated_partner}"',
            validated_partner,
        )
    return Advice(text)


def _advise_on_verdict(row: Any, gap_verdict: str) -> Advice:
    if pd.isna(row.jaccard):
        return Advice("make runs that hold its cells")
    if getattr(row, "few_batches", False):
        return Advice(f'check whether it is an effect of "{row.batch}"')
    if row.verdict == "distinct":
        return Advice("name it")
    if row.verdict == "continuous":
        return Advice(f'treat its border with "{row.neighbor}" as a choice', row.neighbor)
    if row.verdict == "subdivided":
        return Advice("keep it as a coarse label")
    if gap_verdict == "distinct":
        return Advice("keep it: a gap sets it apart, though this resolution does not")
    other = row.neighbor if pd.notna(row.neighbor) else row.rival
    return (
        Advice(f'check its markers against "{other}"', other)
        if pd.notna(other)
        else Advice("check its markers")
    )


def _find_validated_partners(analysis: Analysis) -> dict[str, Any]:
    """For each group, a part of its union that a validated boundary sets apart from it."""
    if not analysis.validation:
        return {}
    rows = analysis.merge_table[analysis.merge_table["is_validated"]]
    names = {str(name): name for name in analysis.grouping.names}
    pairs = [
        *zip(rows["partner"], rows["group"], strict=True),
        *zip(rows["group"], rows["partner"], strict=True),
    ]
    return {group: names[partner] for group, partner in pairs}


def list_advice(analysis: Analysis) -> list[Advice]:
    table, _, cutoffs = analysis.stability
    merged_names = analysis.merges.merged_names
    artefacts = {row.group: row for row in analysis.evidence.artefacts.itertuples()}
    partners = _find_validated_partners(analysis)
    steps = []
    for row, gap_verdict, is_out_of_scope in zip(
        table.itertuples(), classify_gaps(table, cutoffs), analysis.is_out_of_scope, strict=True
    ):
        name = row.Index
        if name in merged_names.index:
            steps.append(
                _advise_on_merge(merged_names.loc[name], partners.get(str(name)), artefacts.get(name))
            )
        elif name in artefacts:
            steps.append(_advise_on_artefact(artefacts[name]))
        elif is_out_of_scope:
            steps.append(Advice("judge it by repeats of the clustering that made it"))
        else:
            steps.append(_advise_on_verdict(row, gap_verdict))
    return steps
