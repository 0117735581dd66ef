"""The results of passes over all pairs. Only these are stored for reuse, with a digest of their inputs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._adata import arrays
from .._matrix.labelling import remap_codes
from .._storage import ownership, slots
from .._storage.checksums import hash_column
from .._storage.transaction import Transaction

if TYPE_CHECKING:
    from .analysis import Analysis

MAX_STORED_GROUPS = 500  # the mean C between more groups is too large a table for `uns`


def hash_inputs(analysis: Analysis, *others: Any) -> str:
    return analysis.stored.hash_inputs(analysis.grouping.codes, analysis.options.min_support, *others)


def choose_prefix(analysis: Analysis, key_added: str | None, scores: tuple[str, ...]) -> str:
    """The prefix of the columns for `scores`, if the call may write them."""
    if key_added is not None:
        return slots.check_key(key_added)
    prefix = slots.get_score_prefix(analysis.stored.key, analysis.grouping.name)
    for score in scores:
        ownership.choose_column(analysis.stored, f"{prefix}_{score}")
    return prefix


def list_columns(analysis: Analysis) -> dict[str, Any]:
    scores = analysis.cell_scores
    return {
        "contrast": scores.contrast,
        "margin": scores.margin,
        "rival": analysis.grouping.decode_labels(scores.rival),
    }


def _hash_columns(analysis: Analysis, columns: dict[str, Any]) -> str:
    """The cache is the columns themselves, so their values count as inputs. Rivals are stored by name."""
    names = analysis.grouping.names.astype(str).tolist()
    coarse_groups = [] if analysis.stored.is_tree else np.flatnonzero(analysis.is_coarse).tolist()
    return hash_inputs(analysis, names, *map(hash_column, columns.values()), *coarse_groups)


def write_columns(analysis: Analysis, transaction: Transaction, prefix: str) -> None:
    columns = list_columns(analysis)
    for score, values in columns.items():
        ownership.write_column(analysis.stored, transaction, f"{prefix}_{score}", values)
    entry = {
        "inputs": _hash_columns(analysis, columns),
        "prefix": prefix,
        "min_support": analysis.options.min_support,
    }
    analysis.stored.set_result("contrast", analysis.grouping.name, entry)
    store_mean_c(analysis)


def read_columns(analysis: Analysis) -> dict[str, Any] | None:
    """As `list_columns`, from `obs`; None unless they are current. Format 2 pooled a tree's runs."""
    adata, grouping = analysis.adata, analysis.grouping
    entry = analysis.stored.get_result("contrast", grouping.name)
    names = {score: f"{entry.get('prefix')}_{score}" for score in slots.CELL_SCORES}
    if (
        not entry
        or analysis.stored.is_tree
        or analysis.level
        or not all(name in adata.obs.columns for name in names.values())
    ):
        return None
    columns = {score: arrays.read_column(adata, name, "groupby") for score, name in names.items()}
    if entry.get("inputs") != _hash_columns(analysis, columns):
        return None
    rivals = columns.pop("rival").astype("category").cat
    indices = grouping.names.astype(str).get_indexer(rivals.categories.astype(str))
    numbers = {score: values.to_numpy(float, na_value=np.nan) for score, values in columns.items()}
    return numbers | {"rival": grouping.decode_labels(remap_codes(rivals.codes, indices))}


def store_mean_c(analysis: Analysis) -> None:
    if len(analysis.grouping) <= MAX_STORED_GROUPS and not analysis.stored.is_tree:
        entry = {"inputs": hash_inputs(analysis), "values": analysis.mean_c}
        analysis.stored.set_result("mean_c", analysis.grouping.name, entry)


def read_mean_c(analysis: Analysis) -> np.ndarray | None:
    entry = analysis.stored.get_result("mean_c", analysis.grouping.name)
    return np.array(entry["values"]) if entry and entry.get("inputs") == hash_inputs(analysis) else None
