"""Embeddings, graphs, labels and expression, read from an AnnData or MuData and validated."""
