"""Sampling blocks: sets of cells that every run includes or excludes together.

They are inferred from the labels, so they are also detected in sliced and imported runs. Seed runs have one
block, and runs that sample donors have one for each donor.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_BLOCKS = 512


class SamplingBlocks(NamedTuple):
    cell_block: np.ndarray
    support: np.ndarray  # blocks x blocks: m of any two of their cells


def _encode_patterns(labels: np.ndarray) -> np.ndarray:
    """Assign the same code, from 0, to cells that are in the same runs."""
    packed = np.packbits(labels >= 0, axis=1)
    packed = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 4)))
    codes = np.zeros(len(labels), np.int64)
    for word in packed.view(np.uint32).T:
        codes = pd.factorize((codes << 32) + word)[0]
    return codes


def find_sampling_blocks(labels: np.ndarray) -> SamplingBlocks | None:
    """Return None if there are more than `MAX_BLOCKS`, as when cells were sampled individually."""
    if _encode_patterns(labels[: 4 * MAX_BLOCKS]).max() >= MAX_BLOCKS:
        return None
    cell_block = _encode_patterns(labels)
    if cell_block.max() >= MAX_BLOCKS:
        return None
    representative = np.zeros(cell_block.max() + 1, np.int64)
    representative[cell_block] = np.arange(len(labels))
    is_sampled = (labels[representative] >= 0).astype(float)
    return SamplingBlocks(cell_block.astype(np.int16), is_sampled @ is_sampled.T)
