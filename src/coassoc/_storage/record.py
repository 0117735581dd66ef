"""The record of an ensemble in `uns`."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any, get_args
from urllib.parse import quote

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import arrays
from .._base.errors import InputError
from .._runs.protocol import Protocol
from . import slots

FORMAT_VERSION = 3


def quote_name(name: str) -> str:
    """Files cannot hold "/" in a key, nor a key of dots."""
    if "/" in name or "%" in name or not name.strip("."):
        return quote(name, safe="").replace(".", "%2E")
    return name


def _find_record(adata: AnnData, key: str) -> Mapping[str, Any]:
    records = adata.uns.get(slots.UNS)
    record = records.get(quote_name(key)) if isinstance(records, Mapping) else None
    return record if isinstance(record, Mapping) else {}


def is_from_later_version(adata: AnnData, key: str) -> bool:
    return bool(arrays.load_uns_entry(_find_record(adata, key).get("format_version", 0)) > FORMAT_VERSION)


def read_record(adata: AnnData, key: str) -> dict[str, Any]:
    """A copy of whatever is on record under the key. It may describe other runs than those in `obsm`."""
    if is_from_later_version(adata, key):
        raise InputError(
            f"The ensemble {key!r} was stored by a later version of coassoc. Upgrade the package."
        )
    return dict(arrays.load_uns_entry(_find_record(adata, key)))


def convert_table(table: pd.DataFrame) -> pd.DataFrame:
    """A copy that `uns` can store, for other programs to read."""
    table = table.set_axis(table.index.astype(str).rename(None))
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.rename_categories(str)
    return table


def parse_protocol(record: Mapping[str, Any]) -> Protocol | None:
    """None for imported runs, and where the record is lost. An option that it lacks has its default."""
    stored = record.get("protocol", {})
    values: dict[str, Any] = {}
    for field in fields(Protocol):
        if field.name not in stored:
            if field.default is MISSING and field.default_factory is MISSING:
                return None
        elif item_types := get_args(field.type):
            values[field.name] = [item_types[0](item) for item in np.ravel(stored[field.name])]
        else:
            values[field.name] = field.type(stored[field.name])  # type: ignore[operator]
    return Protocol(**values)
