"""Utilities shared by all layers: argument checks, limits and the executor."""
