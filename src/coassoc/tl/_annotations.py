"""Bring the decisions of the report's reader back into the object."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.accessors import public_function
from .._analysis.annotations import build_entry, label_cells
from .._base import log
from .._matrix.labelling import remap_codes
from .._storage import ownership, slots
from .._storage.annotation_file import read_annotations
from .._storage.store import Store
from .._storage.transaction import Transaction


@public_function
def apply_annotations(
    adata: AnnData,
    annotations: str | PathLike[str] | Mapping[str, Any],
    *,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Write the groups and names that were decided in the report.

    Cells may have been dropped or reordered since the report was written. A file for other data, or a damaged
    one, is refused. No cell is removed.

    Parameters
    ----------
    annotations
        The `annotations.json` that the report exported, or its content.
    key_added
        The column to write; by default `"cell_type"`. One of your own is replaced only if named here.

    Returns
    -------
    Writes the names to `obs[key_added]`; groups of the same name become one. `obs["{key_added}_remove"]` is
    True for the cells that were marked for removal. The notes and the history go to
    `uns["coassoc"][key]["annotations"]`, and :func:`coassoc.get.methods` describes the decisions.

    Examples
    --------
    .. code-block:: python

        co.tl.apply_annotations(adata, "annotations.json")
        adata = adata[~adata.obs["cell_type_remove"]].copy()
    """
    file = read_annotations(annotations)
    transaction = Transaction(adata, copy=copy)
    stored, positions = label_cells(Store(adata), file)
    name = ownership.choose_column(stored, slots.ANNOTATION_KEY, key_added)
    removal_name = ownership.choose_column(stored, slots.get_removal_column(name))
    codes, names = pd.factorize(pd.Series([group.name for group in file.groups]))
    labels = pd.Categorical.from_codes(remap_codes(positions, codes), names).remove_unused_categories()
    is_removed = np.array([*(group.is_removed for group in file.groups), False])[positions]
    ownership.write_column(stored, transaction, name, labels, is_default_name=name == slots.ANNOTATION_KEY)
    ownership.write_column(stored, transaction, removal_name, is_removed)
    stored.set_result("annotations", name, build_entry(file, positions))
    stored.save(transaction)
    log.info(f"added `.obs[{name!r}]` and `.obs[{removal_name!r}]`")
    return transaction.commit()
