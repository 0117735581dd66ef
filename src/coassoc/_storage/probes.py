"""Check that a label still names the same cells, without their names and after some were dropped.

The probes of a group are the few cells whose names have the lowest hashes. Only a limit for those hashes and
one further byte of each are kept. Every cell that is under the limit now must have one of those bytes.
"""

import numpy as np

from .._matrix.labelling import sort_cells_by_group

N_PROBES = 16
LIMIT_SHIFT = np.uint64(40)  # the limit has 24 bits, which is too few to look a barcode up


def _split_hashes(hashes: np.ndarray, codes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each group, the high bits and the low byte of its cells' hashes."""
    cells, offsets = sort_cells_by_group(codes)
    return [(part >> LIMIT_SHIFT, part.astype(np.uint8)) for part in np.split(hashes[cells], offsets[1:-1])]


def create_probes(hashes: np.ndarray, codes: np.ndarray) -> list[str]:
    """For each group, the limit and the bytes in hexadecimal."""
    probes = []
    for ranks, checks in _split_hashes(hashes, codes):
        limit = int(np.partition(ranks, N_PROBES)[N_PROBES]) | 0xF if len(ranks) > N_PROBES else 2**24 - 1
        probes.append(f"{limit:06x}{np.unique(checks[ranks <= limit]).tobytes().hex()}")
    return probes


def check_probes(hashes: np.ndarray, codes: np.ndarray, probes: list[str]) -> list[np.ndarray]:
    """For each group, whether each of its cells under the limit was in it. ValueError for a damaged probe."""
    return [
        np.isin(checks[ranks <= int(probe[:6], 16)], list(bytes.fromhex(probe[6:])))
        for (ranks, checks), probe in zip(_split_hashes(hashes, codes), probes, strict=True)
    ]
