"""A consensus partition in `obs`, with its rule and its loss on record."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import groups
from .._base.arithmetic import divide_or_nan
from .._matrix import estimates, pair_statistics
from .._matrix.labelling import count_group_sizes
from .._storage import ownership
from .._storage.checksums import RULE
from .._storage.store import Store, StoredEnsemble
from .._storage.transaction import Transaction
from .options import record_options


def measure_partition(
    stored: StoredEnsemble, name: str, codes: np.ndarray, rule: dict[str, Any]
) -> dict[str, Any]:
    """The loss of a partition and, under the threshold rule, its chaining. `codes` are by size."""
    threshold = [rule["threshold"]] if "threshold" in rule else []
    digest = stored.hash_inputs(codes, rule["min_support"], threshold)
    if (entry := stored.get_result("partitions", name)).get("inputs") == digest:
        return entry
    ensemble = stored.get_ensemble(rule["min_support"])
    if not threshold:
        return {"inputs": digest, **estimates.compute_loss(ensemble, codes)._asdict()}
    split = pair_statistics.compute_by_group(ensemble, codes, threshold)
    count = split.statistics.n_pairs[:, 0]
    chaining = {
        "n_cells": count_group_sizes(codes),
        "min_c": np.where(count, split.statistics.minimum[:, 0], np.nan),
        "share_below": 1 - divide_or_nan(split.statistics.n_at_least[:, 0, 0], count),
    }
    loss = estimates.Loss(split.loss, split.lower_bound, split.n_pairs)
    return {
        "inputs": digest,
        **loss._asdict(),
        "chaining": pd.DataFrame(chaining, np.arange(len(count)).astype(str)),
    }


def write_partition(
    stored: StoredEnsemble, transaction: Transaction, name: str, codes: np.ndarray, rule: dict[str, Any]
) -> None:
    labels = groups.create_grouping(name, codes).labels
    entry = measure_partition(stored, name, codes, rule) | {"rule": rule, "is_automatic": False}
    ownership.write_column(
        stored, transaction, name, labels, is_default_name=name == stored.key and not stored.is_tree
    )
    stored.sign_values(name + RULE, labels)
    stored.set_result("partitions", name, entry)
    if rule["min_support"] > 1 or "min_support" in stored.get_result("options", name):
        record_options(stored, name, labels, {"min_support": rule["min_support"]})


def mark_automatic(adata: AnnData, key: str) -> None:
    """Record that the user did not ask for `obs[key]`, so that `groupby=None` does not mean it."""
    stored = Store(adata).open_ensemble(key)
    stored.set_result("partitions", key, stored.get_result("partitions", key) | {"is_automatic": True})
    transaction = Transaction(adata)
    stored.save(transaction)
    transaction.commit()
