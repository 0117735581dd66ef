"""Jaccard indices, separation and verdicts, on plain arrays."""
