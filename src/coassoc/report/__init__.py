"""One interactive HTML file that works offline, for readers without Python."""

from ._public import show, write

__all__ = ["show", "write"]
