"""anndata's accessors, such as `A.obs["leiden"]` or the string "obs.leiden", as plain keys."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from anndata.acc import A, AdRef, GraphAcc, LayerAcc, MetaAcc, MultiAcc, RefAcc

from .._base.docs import with_shared_options
from .._base.errors import InputTypeError

_OBS_OPTIONS = (
    "groupby", "like", "stratify", "unit", "batch_key", "covariates", "labels", "labellings", "color",
    "key_added", "condition_key", "pair_key",
)  # fmt: skip
# The slots that each option may point to.
_SLOTS = dict.fromkeys(_OBS_OPTIONS, ("obs",)) | {
    "use_rep": ("obsm", "layers"),
    "basis": ("obsm",),
    "neighbors_key": ("obsp",),
    "layer": ("layers",),
    "mask_var": ("var",),
    "gene_symbols": ("var",),
}


def _locate_element(accessor: AdRef | RefAcc) -> tuple[str, str]:
    """Return the slot and key. `X` is the layer "", and a modality's key has a prefix: "rna:X_pca"."""
    match accessor:
        case AdRef(acc=MetaAcc(dim=slot) as frame, idx=str(key)):
            scope = frame.scope
        case MultiAcc(dim=axis, k=key, scope=scope):
            slot = f"{axis}m"
        case GraphAcc(dim=axis, k=key, scope=scope):
            slot = f"{axis}p"
        case LayerAcc(k=key, scope=scope):
            slot = "layers"
        case _:
            return "", ""
    return slot, f"{scope.mod}:{key}" if scope else key or ""


def _parse_accessor(adata: Any, option: str, value: Any) -> Any:
    """Parse a string as an accessor unless it is an existing key. `key_added` is always literal."""
    if not isinstance(value, str) or "." not in value or option == "key_added":
        return value
    if any(value in getattr(adata, slot, ()) for slot in _SLOTS[option]):
        return value
    return A.resolve(value, strict=False) or value


def _resolve_option(adata: Any, option: str, value: Any) -> dict[str, Any]:
    """Return the arguments equivalent to `option=value`, with accessors replaced by keys."""
    if isinstance(value, list | tuple) and any(isinstance(item, str | AdRef) for item in value[:1]):
        return {option: [_resolve_option(adata, option, item)[option] for item in value]}
    accessor = _parse_accessor(adata, option, value)
    if not isinstance(accessor, AdRef | RefAcc):
        return {option: value}
    slot, key = _locate_element(accessor)
    if option == "color" and slot != "obs":  # `color` accepts any vector along `obs`
        return {option: accessor}
    if slot not in _SLOTS[option]:
        slots = " or ".join(f"`{name}`" for name in _SLOTS[option])
        raise InputTypeError(f"`{option}` must point to an element of {slots}, not to {accessor!r}.")
    if (option, slot) == ("use_rep", "layers"):
        return {option: "X", "layer": key} if key else {option: "X"}
    return {option: key}


def public_function[**Options, Result](function: Callable[Options, Result]) -> Callable[Options, Result]:
    """Add accessor support to a function of `tl`, `get` or `pl`, and complete its docstring."""
    parameters = inspect.signature(function).parameters
    positional = [name for name, option in parameters.items() if option.kind is option.POSITIONAL_OR_KEYWORD]

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Result:
        arguments = dict(zip(positional, args, strict=False))
        if len(args) > len(positional) or arguments.keys() & kwargs.keys():
            return function(*args, **kwargs)  # raises Python's own TypeError
        arguments |= kwargs
        adata = arguments.get("adata")
        for option in [name for name in _SLOTS if name in arguments]:
            arguments |= _resolve_option(adata, option, arguments[option])
        match arguments.get("restrict_to"):
            case (column, categories):
                arguments["restrict_to"] = _resolve_option(adata, "groupby", column)["groupby"], categories
        return function(**arguments)  # type: ignore[call-arg]

    return with_shared_options(wrapper)
