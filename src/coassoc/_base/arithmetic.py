"""Division with NaN for a zero denominator, and ceiling division."""

from typing import Any

import numpy as np


def divide_or_nan(numerator: Any, denominator: Any) -> Any:
    """Divide elementwise, with NaN where `denominator` is not positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator > 0, np.true_divide(numerator, denominator), np.nan)


def ceil_div[Integer: (int, np.ndarray)](numerator: Integer, denominator: int) -> Integer:
    return (numerator + denominator - 1) // denominator
