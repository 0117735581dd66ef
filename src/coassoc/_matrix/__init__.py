"""Sums and blocks of C and m, computed from the matrix of labels."""
