"""Markers and quality flags, on plain arrays."""
