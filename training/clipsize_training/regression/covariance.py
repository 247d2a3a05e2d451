"""Sandwich covariances: valid when errors differ in variance, and when neighbouring rows share them."""

import numpy as np

from clipsize.arrays import Floats, Ints
from clipsize_training.regression.design import Design


def newey_west_meat(design: Design, residuals: Floats, lags: int = 0) -> Floats:
    """Σᵢⱼ max(1 − |i − j|/(lags + 1), 0)·sᵢsⱼᵀ, where the score sᵢ is row i times its residual.

    With no lags this is White's estimator. For a weighted fit, pass weight × residual.
    Two rows lie together in lags + 1 − |i − j| windows of lags + 1 rows, so the sum is the Gram
    matrix of the scores' moving sums, and costs the same for any number of lags.
    """
    window = lags + 1
    meat = np.zeros((design.width, design.width))
    totals = np.zeros((design.width, window))  # running totals of the scores, at the latest rows
    for rows in design.chunks():
        sums = design[rows].columns(residuals[rows])
        if lags:
            sums[:, 0] += totals[:, -1]
            totals = np.concatenate([totals[:, -window:], np.cumsum(sums, axis=1)], axis=1)
            sums = totals[:, window:] - totals[:, :-window]
        meat += sums @ sums.T
    past_the_end = totals[:, -1:] - totals[:, -window:-1]
    return (meat + past_the_end @ past_the_end.T) / window


def block_scores(design: Design, residuals: Floats, blocks: Ints, count: int) -> Floats:
    """Scores summed within each of `count` blocks, (count, width). Those of two sets of rows add."""
    totals = np.zeros((count, design.width))
    for rows in design.chunks():
        block = blocks[rows]
        starts = np.flatnonzero(np.diff(block, prepend=-1))
        runs = np.add.reduceat(design[rows].columns(residuals[rows]), starts, axis=1)
        np.add.at(totals, block[starts], runs.T)
    return totals


def sandwich(bread: Floats, meat: Floats) -> Floats:
    return bread @ meat @ bread.T
