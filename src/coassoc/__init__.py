"""Co-association and consensus clustering for single-cell data."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import get, pl, report, results, tl, utils

__all__ = ["get", "pl", "report", "results", "tl", "utils"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line and worker processes start without scanpy.
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
