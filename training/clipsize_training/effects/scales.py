"""Squeezing a column onto [−1, 1], so that neither a long tail nor a stray value rules a spline."""

from dataclasses import dataclass

import numpy as np

from clipsize.arrays import Floats, Ints

SHARES = np.linspace(0, 1, 101)
FENCE = 1.6  # times as far from the median as the 1% and 99% points
PLAIN_BONUS = 0.05  # log-likelihood a row, by which another scale must beat the plain one


@dataclass(frozen=True)
class Scale:
    """For each column, asinh((x − anchor)/spread), mapped from [start, end] and held beyond."""

    anchor: Floats
    spread: Floats
    start: Floats
    end: Floats

    @classmethod
    def of(cls, columns: Floats, straightness: float) -> "Scale":
        """The plain scale, unless a logarithmic one makes a column more nearly normal, as in Box–Cox.

        The plain spread is `straightness` times the interquartile range.
        """
        points = np.sort(columns, axis=0)[np.round(SHARES * (len(columns) - 1)).astype(int)]
        least, low, median, high, greatest = points[::25]
        width = np.where(high > low, high - low, np.where(greatest > least, (greatest - least) / 4, 1.0))
        anchors = np.array([median, median, *[least] * 3, *[greatest] * 3])
        spreads = np.outer([straightness, 0.5, *[1, 1 / 4, 1 / 16] * 2], width)
        ratios = (points[:, None] - anchors) / spreads
        bent = np.arcsinh(ratios)
        stretch = np.log(spreads * np.hypot(ratios[1:-1], 1)).mean(axis=0)
        misfit = np.log(bent[1:-1].std(axis=0) + 1e-300) + stretch
        misfit[0] -= np.where(high > low, PLAIN_BONUS, np.inf)
        best = misfit.argmin(axis=0), np.arange(columns.shape[1])
        first, second, middle, next_to_last, last = bent[[0, 1, 50, -2, -1]][:, *best]
        start = np.where(second < middle, np.maximum(first, middle + FENCE * (second - middle)), first)
        end = np.where(
            next_to_last > middle, np.minimum(last, middle + FENCE * (next_to_last - middle)), last
        )
        return cls(anchors[best], spreads[best], start, np.maximum(end, start + 1e-9))

    def __getitem__(self, which: Ints) -> "Scale":
        return Scale(self.anchor[which], self.spread[which], self.start[which], self.end[which])

    def __call__(self, values: Floats) -> Floats:
        bent = np.arcsinh((values - self.anchor) / self.spread)
        return np.asarray(np.clip((bent - self.start) * (2 / (self.end - self.start)) - 1, -1, 1))

    def grid(self, low: float, high: float, count: int) -> Floats:
        """Values of a single column that are evenly spaced on its scale."""
        start, end = np.arcsinh((np.array([low, high]) - self.anchor) / self.spread)
        return np.asarray(
            np.r_[low, self.anchor + self.spread * np.sinh(np.linspace(start, end, count)[1:-1]), high]
        )
