"""Validation of scalar arguments."""

from collections.abc import Collection, Iterable
from itertools import islice
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import InputError, InputTypeError


def format_values(values: Iterable[object], limit: int = 8) -> str:
    """Format the first `limit` values for a message. Only those with unprintable characters are escaped."""
    texts = [str(value) for value in islice(values, limit + 1)]
    quoted = [f"'{text}'" if text.isprintable() else repr(text) for text in texts]
    if len(quoted) > limit:
        quoted[limit] = "..."
    return ", ".join(quoted) or "none"


def check_choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"`{name}` must be one of {format_values(options)}, not {value!r}.")
    return value


def check_integer(name: str, value: object, low: int, high: float = inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(f"`{name}` must be a whole number, not {value!r}.")
    if not low <= int(value) <= high:
        expected = f"at least {low}" if high == inf else f"between {low} and {high:,}"
        raise InputError(f"`{name}` must be {expected}, not {value}.")
    return int(value)


def check_number(name: str, value: object, low: float, high: float = inf, *, strict: bool = False) -> float:
    """Validate a finite number in [low, high], or in (low, high] with `strict`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"`{name}` must be a number, not {value!r}.")
    result = float(value)
    if not (isfinite(result) and low <= result <= high) or (strict and result == low):
        expected = f"{'above' if strict else 'at least'} {low:g}" + (
            f" and at most {high:g}" if high < inf else ""
        )
        raise InputError(f"`{name}` must be {expected}, not {value}.")
    return result


def as_list(value: Any) -> list[Any]:
    """Convert a scalar or an iterable to a list."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def resolve_seed(rng: object) -> int:
    """Convert any supported `rng` argument to an integer seed that can be stored."""
    if isinstance(rng, np.random.RandomState):
        return int(rng.randint(2**31 - 1))
    if rng is None or isinstance(rng, np.random.Generator | np.random.SeedSequence | np.random.BitGenerator):
        return int(np.random.default_rng(rng).integers(2**63))
    value = check_integer("rng", rng, 0)
    return value if value < 2**63 else int(np.random.default_rng(value).integers(2**63))
