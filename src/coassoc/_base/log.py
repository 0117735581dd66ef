"""Messages follow scanpy's verbosity and log file wherever scanpy is in use.

Importing it takes longer than most jobs. So without it, and in the command, they go to Python's logger.
"""

import logging
import sys
from datetime import UTC, datetime
from typing import Any

logger = logging.getLogger("coassoc")


def _get_scanpy() -> Any:
    return None if logger.handlers else sys.modules.get("scanpy")


def is_progress_enabled() -> bool:
    scanpy = _get_scanpy()
    return bool(scanpy.settings.verbosity > 0 if scanpy else logger.isEnabledFor(logging.WARNING))


def info(message: str, *, time: datetime | None = None, deep: str | None = None) -> datetime:
    """As `scanpy.logging.info`: it returns the time, for the message that ends the step."""
    now = datetime.now(UTC)
    if scanpy := _get_scanpy():
        scanpy.logging.info(message, time=time, deep=deep)
    else:
        details = f": {deep}" if deep else ""
        duration = f" ({(now - time).total_seconds():.1f} s)" if time else ""
        logger.info(f"{message}{details}{duration}")
    return now


def warning(message: str) -> None:
    if scanpy := _get_scanpy():
        scanpy.logging.warning(message)
    else:
        logger.warning(f"WARNING: {message}")
