"""Walk-forward validation: fit on the past, skip a block, score what follows. Time is never shuffled."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.regression.blocks import Blocks, sum_covariance
from clipsize_training.regression.gram import Gram

FOLDS = 4


@dataclass(frozen=True)
class Fold:
    """Blocks to fit on and to score. The one between them is the purge and the embargo."""

    past: slice
    held_out: slice


def folds(blocks: int) -> list[Fold]:
    """Together they score the last two thirds of the blocks."""
    bounds = np.linspace(blocks / 3, blocks, FOLDS + 1).round().astype(int).tolist()
    return [Fold(slice(0, start - 1), slice(start, end)) for start, end in pairwise(bounds)]


def walk_forward(blocks: Blocks, fit: Callable[[Gram], Floats]) -> list[Floats]:
    """The coefficients that each fold learns from its past."""
    return [fit(blocks[fold.past].total()) for fold in folds(len(blocks))]


def held_out_errors(blocks: Blocks, by_fold: list[Floats]) -> Floats:
    """The squared error of each scored block, under its fold's coefficients."""
    pairs = zip(folds(len(blocks)), by_fold, strict=True)
    return np.concatenate([blocks[fold.held_out].squared_errors(fitted) for fold, fitted in pairs])


def held_out(by_block: Floats) -> Floats:
    """The entries of the blocks that are scored."""
    return by_block[folds(len(by_block))[0].held_out.start :]


def advantage(errors: Floats, rival_errors: Floats) -> float:
    """By how many standard errors the first has the lower sum (Diebold and Mariano's statistic)."""
    gains = rival_errors - errors
    # Without the floor, rounding would decide between two exact fits.
    floor = 1e-7 * max(errors.sum(), rival_errors.sum(), 0.0) + 1e-6
    return float(gains.sum() / (np.sqrt(sum_covariance(gains[:, None])[0, 0]) + floor))
