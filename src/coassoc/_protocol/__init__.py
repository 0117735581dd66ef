"""Infer and verify the protocol of a clustering, from other tools' records and by search."""
