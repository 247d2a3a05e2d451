"""Blocks of consecutive rows, which stay together in every fold, resample and standard error."""

from numbers import Integral
from typing import Literal

import numpy as np

from clipsize.arrays import Bools, Floats, Ints
from clipsize.errors import ClipsizeError

BlockSize = int | Literal["auto"]
FEWEST_BLOCKS = 4


def blocks_of(rows: int, block_size: BlockSize) -> Ints:
    """Each row's block. "auto" makes few, long blocks, so that it holds however long the memory is."""
    if block_size == "auto":
        count = min(rows, max(20, round(rows ** (1 / 3))))
    elif isinstance(block_size, Integral) and (block_size == 1 or 1 < block_size <= rows // FEWEST_BLOCKS):
        count = rows // block_size
    else:
        longest = max(rows // FEWEST_BLOCKS, 1)
        raise ClipsizeError(f"block_size must be 'auto' or from 1 to {longest} rows, not {block_size!r}.")
    return np.arange(rows) * count // rows


def shuffled_positions(blocks: Ints, random: np.random.Generator, treated: Bools | None = None) -> Floats:
    """Each row's place, from 0 up to 1, once the blocks are shuffled: within its arm, if there are arms.

    A range of places then holds whole blocks, but for one at either end, and its share of each arm.
    """
    order = np.argsort(random.permutation(blocks[-1] + 1)[blocks], kind="stable")
    positions = np.empty(len(blocks))
    for rows in [order] if treated is None else [order[treated[order]], order[~treated[order]]]:
        positions[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
    return positions


def folds_of(blocks: Ints, count: int, seed: int, treated: Bools | None = None) -> Ints:
    return (shuffled_positions(blocks, np.random.default_rng(seed), treated) * count).astype(np.int64)


def std_error_of_sum(influences: Floats, blocks: Ints) -> float:
    """The standard error of an estimate whose error is the sum of its rows' influences."""
    totals = np.bincount(blocks, influences)
    return float(np.sqrt(len(totals) * totals.var(ddof=1)))
