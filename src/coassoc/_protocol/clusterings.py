"""Heuristics that derive a labelling's parameters from records and names. The results are unverified."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import arrays, groups, scanpy_params
from .._base import checks
from .._base.errors import InputError
from .._storage import slots

_TOOL = re.compile(r"leiden|louvain|snn_res|seurat_clusters|sub\.cluster", re.IGNORECASE)
_SEURAT = re.compile(r"snn_res|seurat_clusters|sub\.cluster", re.IGNORECASE)
_RESOLUTION = re.compile(r"(?:res(?:olution)?|leiden|louvain|_r)[\s_.=-]*(\d+(?:[._]\d+)?)", re.IGNORECASE)
_SUBCLUSTER = re.compile(r"(.+)([,_])(\d+)")  # scanpy writes "3,0", and Seurat "3_0"
_NUMBER = r"\d+([,_]\d+)*"


class Tool(NamedTuple):
    """A clustering function, with its defaults."""

    name: str
    algorithm: str
    use_weights: bool


LEIDEN = Tool("Leiden", "leiden", use_weights=True)
SCANPY_LOUVAIN = Tool("sc.tl.louvain", "louvain", use_weights=False)
RAPIDS_LOUVAIN = Tool("rsc.tl.louvain", "louvain", use_weights=True)
SEURAT = Tool("FindClusters", "louvain", use_weights=True)


def read_resolutions(adata: AnnData, name: str) -> list[float]:
    """rapids-singlecell records a list, muon one for each modality, and `sc.tl.louvain` None for 1."""
    recorded = scanpy_params.read_params(adata, name)
    if "resolution" not in recorded:
        return [1.0] if name == "louvain" and recorded else []
    value = 1.0 if recorded["resolution"] is None else recorded["resolution"]
    values = np.ravel(list(value.values()) if isinstance(value, Mapping) else value)
    if values.dtype.kind not in "if":
        return []
    return [float(item) for item in values if 0 < item <= 1e6]


def has_record(adata: AnnData, name: str) -> bool:
    return bool(read_resolutions(adata, name))


def is_numbered(grouping: groups.Grouping) -> bool:
    """Whether the groups are 0, 1, 2, ... or 1, 2, 3, ..., as clustering tools number them."""
    names = set(grouping.names.astype(str))
    return any(names == {str(number + start) for number in range(len(names))} for start in (0, 1))


def has_digit_labels(adata: AnnData, name: str) -> bool:
    """Whether a categorical's labels are numbers written as text, as scanpy and R write them."""
    labels = arrays.read_column(adata, name, "like").dropna().unique()
    return len(labels) > 0 and all(isinstance(label, str) and label.isdigit() for label in labels)


def _has_numeric_labels(adata: AnnData, name: str) -> bool:
    labels = pd.Index(arrays.read_column(adata, name, "like").dropna().unique()).astype(str)
    return 0 < len(labels) < adata.n_obs and np.mean(labels.str.fullmatch(_NUMBER)) > 0.5


def is_declared(adata: AnnData, name: str) -> bool:
    """Whether a record or `name` identifies the column as a graph clustering."""
    return has_record(adata, name) or (bool(_TOOL.search(name)) and _has_numeric_labels(adata, name))


def _list_columns(adata: AnnData) -> list[str]:
    return [name for name in adata.obs.columns if isinstance(name, str)]


def _list_declared(adata: AnnData) -> list[str]:
    return [
        name
        for name in _list_columns(adata)
        if not name.endswith(slots.SCORE_SUFFIXES) and is_declared(adata, name)
    ]


def find_default(adata: AnnData, *, restricted: bool, strict: bool) -> str:
    """Return the default for `like`, or "". With `strict`, conflicting resolutions raise."""
    names = _list_declared(adata)
    preferred = ["leiden", "seurat_clusters"]
    if restricted:
        preferred.insert(0, "leiden_R")
    for name in preferred:
        if name in names:
            return name
    names = [name for name in names if identify_tool(adata, [name]) is LEIDEN] or names
    if strict and len({tuple(guess_resolutions(adata, [name])[:1]) for name in names}) > 1:
        raise InputError(
            f"Several clusterings are on record: {checks.format_values(names)}. "
            "Say which to repeat with `like=`, or pass `resolution=`."
        )
    return names[0] if names else ""


def list_aliases(adata: AnnData, grouping: groups.Grouping) -> list[str]:
    """Return `grouping.name`, then the names of declared clusterings with an identical partition."""
    aliases = [grouping.name]
    if not has_record(adata, grouping.name):
        partition = pd.factorize(grouping.codes)[0]
        for name in _list_declared(adata):
            other = pd.factorize(groups.read_grouping(adata, name, limit=np.inf).codes)[0]
            if name != grouping.name and np.array_equal(partition, other):
                aliases.append(name)
    return aliases


def parse_resolution(name: str) -> list[float]:
    """The resolution in a name such as "leiden_0.5", if it has one."""
    return [float(text.replace("_", ".")) for text in _RESOLUTION.findall(name)[-1:]]


def guess_resolutions(adata: AnnData, names: list[str]) -> list[float]:
    """Return candidate resolutions, most likely first."""
    guesses: list[float] = []
    for name in names:
        recorded = read_resolutions(adata, name)
        named = parse_resolution(name)
        guesses += recorded + named if len(recorded) == 1 else named + recorded
    for name in names:  # up to scanpy 1.9, every call wrote its record under the name of the tool
        if tool := _TOOL.search(name):
            guesses += read_resolutions(adata, tool[0].lower())
    return [resolution for resolution in dict.fromkeys(guesses) if resolution > 0]


def identify_tool(adata: AnnData, names: list[str]) -> Tool:
    """The tool that made a clustering, from the first of its `names` that has a record or names one."""
    for name in names:
        recorded = scanpy_params.read_params(adata, name)
        if "leiden" in name.lower():
            return LEIDEN
        if _SEURAT.search(name):
            return SEURAT
        if "louvain" in name.lower():  # for a list of resolutions, rapids writes one record under "louvain"
            recorded = recorded or scanpy_params.read_params(adata, "louvain")
        elif not has_record(adata, name):
            continue
        elif "n_iterations" in recorded and "threshold" not in recorded:
            return LEIDEN
        return RAPIDS_LOUVAIN if "threshold" in recorded else SCANPY_LOUVAIN
    subclusters = _find_named_subclusters(adata, groups.read_grouping(adata, names[0], "like", limit=np.inf))
    return SEURAT if any("," not in labels[0] for labels in subclusters) else LEIDEN


def _find_named_subclusters(adata: AnnData, grouping: groups.Grouping) -> list[list[str]]:
    """Each set of labels like "3,0" and "3,1". A label "0,5" without siblings is a manual merge."""
    siblings: dict[tuple[str, str], dict[int, str]] = {}
    for label in grouping.names.astype(str):
        if match := _SUBCLUSTER.fullmatch(label):
            siblings.setdefault((match[1], match[2]), {})[int(match[3])] = label
    return [
        list(labels.values())
        for (parent, separator), labels in siblings.items()
        if len(labels) > 1
        and (0 in labels if separator == "," else min(labels) <= 1 and _is_group(adata, parent))
    ]


def _is_group(adata: AnnData, label: str) -> bool:
    """Whether `label` can be the parent of "{label}_0". Names such as "cluster_0" have no parent."""
    dtypes = (adata.obs[name].dtype for name in _list_columns(adata))
    categories = (dtype.categories for dtype in dtypes if isinstance(dtype, pd.CategoricalDtype))
    return bool(re.fullmatch(_NUMBER, label)) or any(label in names for names in categories)


def find_nested_subclusters(adata: AnnData, grouping: groups.Grouping) -> list[str]:
    """Return the smallest set of groups that subdivide groups of an otherwise identical column."""
    is_nested = np.ones(len(grouping), bool)
    for name in _list_columns(adata):
        values = arrays.read_column(adata, name, "like") if str(adata.obs[name].dtype) == "category" else None
        if values is None or len(values.cat.categories) >= len(grouping):
            continue
        parents = values.cat.codes.to_numpy().astype(np.int64) + 1
        parent_of = np.zeros(len(grouping) + 1, np.int64)
        parent_of[grouping.codes] = parents
        is_split = np.bincount(parent_of[:-1])[parent_of[:-1]] > 1
        if np.array_equal(parent_of[grouping.codes], parents) and 0 < is_split.sum() < is_nested.sum():
            is_nested = is_split
    return [] if is_nested.all() else grouping.names[is_nested].astype(str).tolist()


def detect_subclusters(adata: AnnData, grouping: groups.Grouping) -> tuple[list[str], bool]:
    """Return the groups that `restrict_to` may have produced, and whether their names confirm it."""
    named = _find_named_subclusters(adata, grouping)
    nested = find_nested_subclusters(adata, grouping)
    if len(named) == 1 and not set(named[0]) < set(nested):
        return named[0], True
    if nested:
        return nested, bool(named) or grouping.name.endswith("_R")
    if named:
        raise InputError(
            f"`obs[{grouping.name!r}]` was sub-clustered more than once. Say which cells with `restrict_to=`."
        )
    is_partial = grouping.codes.min() < 0
    return (grouping.names.astype(str).tolist() if is_partial else []), False
