"""Format the attributes of a result for a terminal or a notebook."""

from collections.abc import Mapping
from html import escape

import numpy as np
import pandas as pd

MAX_ROWS = 10
MAX_COLUMNS = 20


def _format_summary(value: object) -> str:
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index | np.ndarray):
        shape = " x ".join(f"{length:,}" for length in value.shape)
        return f"{type(value).__name__} of {shape}"
    if isinstance(value, float):
        return f"{value:.4g}"
    return repr(value)


def format_text(title: str, attributes: Mapping[str, object]) -> str:
    lines = [f"    {name}: {_format_summary(value)}" for name, value in attributes.items()]
    return "\n".join([title, *lines])


def format_html(title: str, attributes: Mapping[str, object]) -> str:
    """Tables are collapsible, and only the first is expanded."""
    parts = [f"<b>{title}</b>"]
    state = "open"
    for name, value in attributes.items():
        heading = f"<code>.{name}</code>: {escape(_format_summary(value))}"
        if isinstance(value, pd.DataFrame | pd.Series):
            table = pd.DataFrame(value).to_html(
                max_rows=MAX_ROWS, max_cols=MAX_COLUMNS, float_format="{:.3g}".format
            )
            parts.append(f"<details {state}><summary>{heading}</summary>{table}</details>")
            state = ""
        else:
            parts.append(f"<div>{heading}</div>")
    return f"<div>{''.join(parts)}</div>"
