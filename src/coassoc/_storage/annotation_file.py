"""The file in which the report hands back its reader's decisions. The format is in docs/storage.md."""

import json
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from .._base.errors import InputError

FORMAT = "coassoc-annotations"
VERSION = 1
MAX_BYTES = 20_000_000
ACTIONS = ("accept", "reject", "merge", "split", "take", "name", "note", "remove", "keep")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")  # HDF5 cannot store these characters


class Member(NamedTuple):
    cluster: str
    leaves: list[str] | None  # None for the whole cluster; "" is its cells outside the tree


class AnnotatedGroup(NamedTuple):
    name: str
    note: str
    is_removed: bool
    members: list[Member]


class Labelling(NamedTuple):
    column: str
    probes: dict[str, str]  # for each label: see `probes.py`


class AnnotationFile(NamedTuple):
    key: str
    fingerprint: str
    clusters: Labelling
    leaves: Labelling | None
    groups: list[AnnotatedGroup]
    history: list[tuple[str, list[str], list[str]]]  # each action, and the groups before and after it
    text: str


def create_damage_error(cause: str) -> InputError:
    return InputError(f"The annotations are damaged: {cause}. Export them from the report again.")


def _are_texts(values: Any) -> bool:
    return all(isinstance(value, str) and not _UNSTORABLE.search(value) for value in values)


def _parse_labelling(entry: Any) -> Labelling:
    match entry:
        case {"column": str(column), "probes": dict(probes)} if _are_texts(
            [column, *probes, *probes.values()]
        ):
            return Labelling(column, probes)
    raise create_damage_error('"data" does not describe the clusters and the tree')


def _parse_member(entry: Any, name: str) -> Member:
    match entry:
        case {"cluster": str(cluster), "leaves": list(leaves)} if _are_texts(leaves):
            return Member(cluster, leaves)
        case {"cluster": str(cluster)} if entry.get("leaves") is None:
            return Member(cluster, None)
    raise create_damage_error(
        f'a member of the group {name!r} needs a "cluster", and at most a list of "leaves"'
    )


def _parse_group(entry: Any, position: int) -> AnnotatedGroup:
    match entry:
        case {"name": str(name), "note": str(note), "remove": bool(is_removed), "members": list(members)}:
            if name.strip() and _are_texts([name, note]):
                return AnnotatedGroup(
                    name, note, is_removed, [_parse_member(member, name) for member in members]
                )
    raise create_damage_error(f'group {position} needs a printable "name" and "note", "remove" and "members"')


def _parse_decision(entry: Any, position: int) -> tuple[str, list[str], list[str]]:
    match entry:
        case {"action": action, "groups": list(before), "result": list(after)}:
            if action in ACTIONS and _are_texts(before + after):
                return action, before, after
    raise create_damage_error(f'entry {position} of "history" needs a known "action", "groups" and "result"')


def _read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is larger than {MAX_BYTES:,} bytes. Pass the file that the report exported."
        )
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise create_damage_error(f"{path} is not valid JSON ({error})") from None


def read_annotations(source: str | PathLike[str] | Mapping[str, Any]) -> AnnotationFile:
    content = source if isinstance(source, Mapping) else _read_json(Path(source))
    if not isinstance(content, Mapping) or content.get("format") != FORMAT:
        raise InputError(
            f'These are no annotations: "format" is not "{FORMAT}". Pass the file that the report exported.'
        )
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise InputError(
            f"The annotations have format version {version}, which is from a later coassoc. Upgrade "
            "the package."
        )
    match content:
        case {
            "version": 1,
            "data": {"key": str(key), "ensemble": str(fingerprint), "clusters": clusters} as data,
            "groups": list(groups),
            "history": list(history),
        }:
            return AnnotationFile(
                key,
                fingerprint,
                _parse_labelling(clusters),
                None if data.get("leaves") is None else _parse_labelling(data["leaves"]),
                [_parse_group(entry, position) for position, entry in enumerate(groups, 1)],
                [_parse_decision(entry, position) for position, entry in enumerate(history, 1)],
                json.dumps(content),
            )
    raise create_damage_error('"version", "data", "groups" or "history" is missing or incomplete')
