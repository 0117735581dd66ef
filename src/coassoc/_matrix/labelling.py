"""Small operations on `codes`: an integer for each cell, and -1 for an unlabelled cell."""

import numpy as np


def count_group_sizes(codes: np.ndarray, n_groups: int = 0) -> np.ndarray:
    """Count the cells in each group, for at least `n_groups` groups."""
    return np.bincount(codes + 1, minlength=n_groups + 1)[1:]


def remap_codes(codes: np.ndarray, new_codes: np.ndarray | list[int]) -> np.ndarray:
    """Give each cell the new code of its group. A cell without a group keeps -1."""
    return np.asarray(np.append(new_codes, -1)[codes])


def sort_cells_by_group(codes: np.ndarray, n_groups: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the labelled cells sorted by group, and the `n_groups + 1` offsets of the groups."""
    sizes = np.bincount(codes + 1, minlength=(n_groups or 0) + 1)
    sort_keys = codes.astype(np.int16) if len(sizes) < 2**15 else codes  # sorted by radix
    return np.argsort(sort_keys, kind="stable")[sizes[0] :], np.cumsum(sizes) - sizes[0]


def renumber_by_size(codes: np.ndarray) -> np.ndarray:
    """Renumber groups by descending size, ties by their first cell."""
    sizes = count_group_sizes(codes)
    first_cell = np.full(len(sizes) + 1, len(codes))
    np.minimum.at(first_cell, codes, np.arange(len(codes)))
    largest_first = np.lexsort((first_cell[:-1], -sizes))
    return remap_codes(codes, np.argsort(largest_first))
