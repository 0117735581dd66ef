"""Format lists of names for use in sentences."""

from collections.abc import Iterable


def join_truncated(texts: list[str], limit: int, separator: str = ", ") -> str:
    suffix = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return separator.join(texts[:limit]) + suffix


def join_quoted(names: Iterable[object], limit: int) -> str:
    """Quote each name, since names are often numbers and may contain commas."""
    return join_truncated([f'"{name}"' for name in names], limit)
