"""Which cells, genes or dimensions a run draws."""

from math import comb, prod

import numpy as np

from .._base.errors import InputError

N_BLOCKS = 200  # every integer percentage is an integer number of blocks
MAX_UNBLOCKED_CELLS = 50_000  # with more, sums over pairs are slow enough to sample blocks instead
BLOCK_FRACTIONS = (0.05, 0.95)  # outside these, too few blocks would be sampled or excluded


def count_sampling_blocks(n_cells: int, fraction: float) -> int:
    """Return 0 where cells are sampled individually."""
    low, high = BLOCK_FRACTIONS
    return N_BLOCKS if n_cells > MAX_UNBLOCKED_CELLS and low <= fraction <= high else 0


class Sampler:
    """Samples `fraction` of `size` items without replacement, equally in each stratum and in whole units."""

    def __init__(
        self, size: int, fraction: float, strata: np.ndarray | None = None, units: np.ndarray | None = None
    ) -> None:
        self.units = units
        if units is not None:
            size = int(units.max()) + 1
            if strata is not None:
                cell_strata = strata
                strata = np.zeros(size, np.int64)
                strata[units] = cell_strata
                if (strata[units] != cell_strata).any():
                    raise InputError(
                        "A `unit` has cells in several groups of `stratify`. Stratify by a column that is "
                        "constant within each unit, such as the condition of a donor."
                    )
        self.size = size
        if strata is None:
            self.strata = [np.arange(size)]
        else:
            self.strata = np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1])
        # Rounding must not turn 80% of two donors into both.
        reserve = int(fraction < 1 and (units is not None or strata is None))
        self.quotas = [
            max(1, min(round(fraction * len(items)), len(items) - reserve)) for items in self.strata
        ]

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """Return a mask of the sampled items."""
        is_sampled = np.ones(self.size, bool)
        for items, quota in zip(self.strata, self.quotas, strict=True):
            excluded = generator.choice(len(items), len(items) - quota, replace=False, shuffle=False)
            is_sampled[items[excluded]] = False
        return is_sampled if self.units is None else is_sampled[self.units]

    def count_possible(self, limit: int = 10**9) -> int:
        """Count the distinct samples, up to `limit`."""
        counts = (
            comb(len(items), min(quota, len(items) - quota, 32))  # 32 of 64 or more exceeds any limit
            for items, quota in zip(self.strata, self.quotas, strict=True)
        )
        return min(limit, prod(min(limit, count) for count in counts))


class BlockSampler:
    """Assigns the cells at random to sampling blocks, and samples `fraction` of the blocks.

    A stratum is assigned round-robin to consecutive blocks. Any range of blocks is sampled in the same
    fraction, to within two blocks, so every stratum keeps its fraction to within two cells.
    """

    def __init__(self, strata: np.ndarray, n_blocks: int, fraction: float, seed: int) -> None:
        self.n_blocks = n_blocks
        self.quota = round(fraction * n_blocks)
        shuffled = np.random.default_rng([seed, n_blocks]).permutation(len(strata))
        order = shuffled[np.argsort(strata[shuffled], kind="stable")]
        self.cell_block = np.empty(len(strata), np.int16)
        self.cell_block[order] = np.arange(len(strata)) % n_blocks

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """Return a mask of the sampled cells, by the ordered pivotal method.

        Each block starts with a mass of `quota`, and is sampled if it reaches `n_blocks`. The pending block
        and the next one pool their masses, until one of the two has `n_blocks` or 0.
        """
        is_drawn = np.zeros(self.n_blocks, bool)
        pending, mass = 0, 0
        for block, uniform in enumerate(generator.random(self.n_blocks).tolist()):
            pooled = mass + self.quota
            if pooled < self.n_blocks:
                if uniform * pooled >= mass:
                    pending = block
                mass = pooled
                continue
            if uniform * (2 * self.n_blocks - pooled) < self.n_blocks - self.quota:
                is_drawn[pending], pending = True, block
            else:
                is_drawn[block] = True
            mass = pooled - self.n_blocks
        return is_drawn[self.cell_block]

    def count_possible(self, limit: int = 10**9) -> int:
        """Even the fewest blocks that a run may sample or exclude exceed the default `limit` on samples."""
        return limit
