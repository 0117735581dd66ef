"""Shared docstring entries for the parameters common to the public functions."""

import inspect
from collections.abc import Callable
from typing import Any

_SHARED_OPTIONS = {
    "adata": "The annotated data.",
    "groupby": (
        "A labelling in `obs`. By default your consensus partition, or else the clustering that was repeated."
    ),
    "key": 'The ensemble. By default the one that the labelling derives from, or else "consensus".',
    "min_support": (
        "Pairs that share fewer runs than this are undefined. By default the value last given, or 1."
    ),
    "options": (
        "Options of :func:`coassoc.tl.cluster_stability`, such as `batch_key` or a cut-off, for this "
        "call only."
    ),
    "rng": "The seed. The same seed gives the same result for any `n_jobs` or `executor`.",
    "n_jobs": "The number of threads. By default, all cores that this process may use.",
    "executor": "A `dask.distributed.Client` or a `concurrent.futures` executor to do the heavy work on.",
    "copy": "Return a changed copy and leave `adata` as it is.",
    "layer": (
        "The matrix that holds the genes. By default the most suitable of `raw`, `X` and the usual layers."
    ),
    "use_raw": "Take the genes from `raw`, or from `X` if False.",
    "gene_symbols": (
        "The column of `var` that names the genes. By default, symbols are found for identifiers."
    ),
    "ax": "The axes to draw in.",
    "show": "Show the figure, or else return its axes. By default, as `scanpy.settings.autoshow` says.",
}
_HEADING = "Parameters\n----------\n"


def with_shared_options[Function: Callable[..., Any]](function: Function) -> Function:
    """Complete the Parameters section of a docstring, in the order of the signature."""
    text = inspect.getdoc(function) or ""
    if _HEADING not in text:
        head, marker, tail = text.partition("Returns\n---" if "Returns\n---" in text else "Examples\n---")
        text = f"{head}{_HEADING}\n\n{marker}{tail}"
    head, rest = text.split(_HEADING)
    section, _, tail = rest.partition("\n\n")
    documented: dict[str, list[str]] = {}
    for line in section.splitlines():
        if not line.startswith(" "):
            documented[line] = lines = []
        lines.append(line)
    entries = [
        "\n".join(documented.get(name) or [name, f"    {_SHARED_OPTIONS[name]}"])
        for name in inspect.signature(function).parameters
        if name in documented or name in _SHARED_OPTIONS
    ]
    function.__doc__ = head + _HEADING + "\n".join(entries) + "\n\n" + tail
    return function
