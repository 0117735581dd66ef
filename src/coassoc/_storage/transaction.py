"""Writes to an AnnData, gathered first and then made all together or not at all."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from .._base.errors import InputError

_ABSENT = object()


class Transaction:
    def __init__(self, adata: AnnData, *, copy: bool = False) -> None:
        if adata.isbacked and (copy or adata.is_view):
            what = "copied" if copy else "changed through a view"
            raise InputError(
                f"A backed AnnData cannot be {what}. Pass the whole object, or `adata.to_memory()`."
            )
        if hasattr(adata, "mod") and adata.is_view and not copy:
            raise InputError("A view of a MuData cannot be changed. Call its `.copy()` first.")
        self.adata, self.copy = adata, copy
        self._pending: dict[tuple[str, str], Any] = {}

    def set(self, attribute: str, name: str, value: Any) -> None:
        self._pending[attribute, name] = value

    def remove(self, attribute: str, name: str) -> None:
        self._pending[attribute, name] = _ABSENT

    def edit_mapping(self, name: str) -> dict[str, Any]:
        """A writable copy of a mapping in `uns`: the old one may be shared with the parent of a view."""
        current = self._pending.get(("uns", name), self.adata.uns.get(name, {}))
        if not isinstance(current, Mapping):
            raise InputError(f"`uns[{name!r}]` holds something else than results of coassoc. Rename it.")
        self._pending["uns", name] = copied = dict(current)
        return copied

    def commit(self) -> AnnData | None:
        adata = self.adata.copy() if self.copy else self.adata
        if adata.is_view:
            adata.uns = dict(adata.uns)  # an assignment gives a view data of its own
        undo = []
        try:
            for (attribute, name), value in sorted(
                self._pending.items(), key=lambda item: item[1] is _ABSENT
            ):
                undo.append((attribute, name, _get_element(adata, attribute, name)))
                _set_element(adata, attribute, name, value)
        except BaseException:
            for entry in reversed(undo):
                _set_element(adata, *entry)
            raise
        return adata if self.copy else None


def _get_element(adata: AnnData, attribute: str, name: str) -> Any:
    container = getattr(adata, attribute)
    return container[name] if name in (container.columns if attribute == "obs" else container) else _ABSENT


def _set_element(adata: AnnData, attribute: str, name: str, value: Any) -> None:
    container = getattr(adata, attribute)
    if value is not _ABSENT:
        container[name] = value
    elif _get_element(adata, attribute, name) is _ABSENT:
        return
    elif hasattr(container, "__delitem__"):
        del container[name]
    else:  # a lazily read table
        adata.obs = container[[other for other in container.columns if other != name]]
